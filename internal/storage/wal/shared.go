package wal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"path/filepath"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// Shared is a cluster's log, as one process has it.
//
// The rows that users sent are in objects, which are written before their uploads have numbers. All that the
// sequencer adds is in a frame. So whoever has the frames knows the tables and the sources,
// and needs no object for that.
// Rows that are too few to be worth an object are in the frame too.
type Shared struct {
	// Objects fetches them to their names under Dir. The frames' rows are kept in Own, on the plain Disk.
	Objects, Disk disk.FS
	Dir, Own      string

	stash stash
}

// NewBody returns an empty body. Close it after use.
func (l *Shared) NewBody() *Body { return &Body{fs: l.Objects, dir: l.Own} }

// Pack writes bodies to a new object, and returns its local path.
func (l *Shared) Pack(object string, bodies []*Body) (path string, err error) {
	s := &segment{path: filepath.Join(l.Dir, object)}
	if s.file, err = l.Objects.Open(s.path, disk.Create); err != nil {
		return "", err
	}
	err = s.writeHeader()
	w := bufio.NewWriterSize(io.NewOffsetWriter(s.file, s.size), 64<<10)
	for _, b := range bodies {
		if b.Spooled() && err == nil {
			_, err = io.Copy(w, io.NewSectionReader(b.spool.file, segmentHeaderSize+frameHeaderSize, b.spooled))
		}
		_, _ = w.Write(b.tail) // Flush reports any error
		b.object, b.offset, s.size = object, s.size, s.size+b.Size()
	}
	if err = errors.Join(err, w.Flush(), s.file.Close()); err != nil {
		return "", errors.Join(err, l.Objects.Remove(s.path))
	}
	return s.path, nil
}

// Object returns the one that Pack has put the body in, or "".
func (b *Body) Object() string { return b.object }

// Unpack forgets that, for a body that may come again. The object may be gone by then, or go with another frame.
func (b *Body) Unpack() { b.object, b.offset = "", 0 }

// EncodeFrame returns the frame for consecutive uploads, and the objects that it refers to.
// A body that is not packed must not be spooled.
func EncodeFrame(entries []Entry) (frame []byte, objects []string) {
	var places []byte
	var inline Body
	uploads := make([]*Upload, len(entries))
	for i, e := range entries {
		if e.Body.object == "" {
			inline.tail = append(inline.tail, e.Body.tail...)
		} else if !slices.Contains(objects, e.Body.object) {
			objects = append(objects, e.Body.object)
		}
		inline.chunks = inline.chunks[:0]
		for _, rows := range e.Added {
			inline.AddInMemory(rows.Table, rows.Batch)
		}
		places = binary.AppendUvarint(binary.AppendUvarint(places, uint64(1+slices.Index(objects, e.Body.object))),
			uint64(e.Body.offset))
		e.Chunks, uploads[i] = slices.Concat(e.Body.logged(), inline.chunks), e.Upload
	}
	index := encodeFrameIndex(uploads)
	frame = slices.Concat(binary.AppendUvarint(nil, uint64(len(index))), index, places, inline.tail)
	return binary.LittleEndian.AppendUint32(frame, crc32.Checksum(frame, castagnoli)), objects
}

// Take returns the uploads of a frame, and has their rows ready to be read. Drop them once they are sorted.
func (l *Shared) Take(frame []byte, objects []string) ([]*Upload, error) {
	end := len(frame) - crc32.Size
	if end < 0 || binary.LittleEndian.Uint32(frame[end:]) != crc32.Checksum(frame[:end], castagnoli) {
		return nil, errTorn
	}
	d := codec.NewDecoder(frame[:end])
	uploads, err := decodeFrameIndex(d.Bytes(d.Count()))
	if err != nil {
		return nil, err
	}
	segments := make([]*segment, len(objects))
	for i, object := range objects {
		segments[i] = &segment{path: filepath.Join(l.Dir, object), fs: l.Objects}
	}
	var inline []*Chunk
	size := 0
	for _, u := range uploads {
		object, offset := d.Uvarint(), int64(d.Uvarint())
		for i := range u.Chunks {
			c := &u.Chunks[i]
			switch c.Table {
			case schema.Streams.ID, schema.Audit.ID, schema.Revisions.ID: // from here on they are the sequencer's
				object = 0
			}
			switch {
			case object == 0:
				inline, c.offset, size = append(inline, c), int64(size), size+c.Bytes
			case object <= uint64(len(segments)):
				c.segment, c.offset, offset = segments[object-1], offset, offset+int64(c.Bytes)
			default:
				return nil, codec.ErrMalformed
			}
		}
	}
	chunks := d.Rest()
	if d.Finish() != nil || size != len(chunks) {
		return nil, codec.ErrMalformed
	} else if size == 0 {
		return uploads, nil
	}
	stashed, start, err := l.stash.add(l.Disk, l.Own, chunks)
	for _, c := range inline {
		c.segment, c.offset = stashed, start+c.offset
	}
	return uploads, err
}

// Objects returns the paths of those that have the rows of uploads, or only those for some tables. A Log has none.
func Objects(uploads []*Upload, tables ...schema.TableID) []string {
	var paths []string
	for _, u := range uploads {
		for _, c := range u.Chunks {
			if c.segment.fs != nil && (tables == nil || slices.Contains(tables, c.Table)) {
				paths = append(paths, c.segment.path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// Drop removes the local copies of whole frames' rows, which nothing may still be reading.
func (l *Shared) Drop(uploads []*Upload) error {
	err := l.DropOwn(uploads)
	for _, path := range Objects(uploads) {
		err = errors.Join(err, l.Objects.Remove(path))
	}
	return err
}

// DropOwn is Drop for a frame that was not committed, whose objects may serve another.
func (l *Shared) DropOwn(uploads []*Upload) error { return l.stash.drop(l.Disk, uploads) }

// Close removes all that is kept in Own.
func (l *Shared) Close() error { return l.stash.close(l.Disk) }
