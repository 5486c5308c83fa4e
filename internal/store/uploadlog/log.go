// Package uploadlog owns the upload log: the uploads that are not sorted yet, in seq order.
//
// Once Append returns, its uploads survive a crash. After a crash, each call of
// Append is either all there or not at all.
//
// One call writes one frame and syncs it before the next begins. So only the
// last frame can be torn, and a bad frame with a good one after it is damage,
// which is reported and never cut off. With a checksum per upload instead, the
// two could not be told apart: a disk may reorder the writes of one group commit.
package uploadlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/disk"
)

const segmentBytes = 64 << 20

// Log is an upload log in one directory.
type Log struct {
	fs  disk.FS
	dir string

	mu sync.Mutex
	// segments are oldest first. Only the last is written to, unless it is sealed.
	segments []*segment
	sealed   bool
	// dirty is set while the last segment may hold part of a failed append.
	dirty  bool
	writer *bufio.Writer
}

// Entry is an upload to append, with its rows. Append fills in the upload's Chunks.
type Entry struct {
	*Upload
	Body *Body
}

// Append makes consecutive uploads durable. If it fails they are not acknowledged,
// and no later call succeeds until they have been taken back from the disk.
func (l *Log) Append(entries []Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.repair(); err != nil {
		return err
	}
	if l.sealed || l.last().size >= segmentBytes {
		if err := l.addSegment(entries[0].Seq); err != nil {
			return fmt.Errorf("new log segment: %w", err)
		}
	}
	if err := l.writeFrame(l.last(), entries); err != nil {
		l.dirty = true
		return errors.Join(fmt.Errorf("write upload log: %w", err), l.repair())
	}
	return nil
}

func (l *Log) last() *segment { return l.segments[len(l.segments)-1] }

func (l *Log) repair() error {
	if l.dirty {
		if err := l.last().truncate(); err != nil {
			return fmt.Errorf("take back a failed write: %w", err)
		}
		l.dirty = false
	}
	return nil
}

func (l *Log) writeFrame(s *segment, entries []Entry) error {
	uploads := make([]*Upload, len(entries))
	for i, e := range entries {
		e.Chunks, uploads[i] = e.Body.chunks, e.Upload
	}
	head := encodeFrameHead(uploads, s.salt)
	l.writer.Reset(io.NewOffsetWriter(s.file, s.size))
	if _, err := l.writer.Write(head); err != nil {
		return err
	}
	end := s.size + int64(len(head))
	for _, e := range entries {
		if n, err := io.Copy(l.writer, e.Body.reader()); err != nil {
			return err
		} else if n != e.Body.Size() {
			return io.ErrUnexpectedEOF
		}
		end = e.place(s, end)
	}
	if err := l.writer.Flush(); err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	s.size, s.last = end, uploads[len(uploads)-1].Seq
	return nil
}

func segmentName(first schema.Seq) string { return fmt.Sprintf("%020d.log", first) }

// addSegment leaves at most a file with no frames if it fails, which the next try reuses.
func (l *Log) addSegment(first schema.Seq) (err error) {
	s := &segment{path: filepath.Join(l.dir, segmentName(first)), last: first - 1}
	if s.file, err = l.fs.Open(s.path, createOrReuse); err != nil {
		return err
	}
	if err = s.writeHeader(); err == nil {
		err = l.fs.SyncDir(l.dir)
	}
	if err != nil {
		return errors.Join(err, s.file.Close())
	}
	l.segments, l.sealed = append(l.segments, s), false
	return nil
}

// Trim deletes the segments that hold only uploads up to through, which nothing may
// still be reading. The one being written stays while it is smaller than keepBytes,
// so that a trickle of uploads does not cost a file each.
func (l *Log) Trim(through schema.Seq, keepBytes int64) error {
	var err error
	for _, s := range l.detach(through, keepBytes) {
		err = errors.Join(err, s.file.Close(), l.fs.Remove(s.path))
	}
	return err
}

func (l *Log) detach(through schema.Seq, keepBytes int64) (detached []*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.segments) > 0 && l.segments[0].last <= through {
		if s := l.segments[0]; len(l.segments) == 1 {
			// A segment with no frame has the name that the next one would take.
			if l.dirty || s.size == segmentHeaderSize || s.size < keepBytes {
				break
			}
			l.sealed = true
		}
		detached = append(detached, l.segments[0])
		l.segments = slices.Delete(l.segments, 0, 1)
	}
	return detached
}

// Close closes the segments.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.repair()
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
