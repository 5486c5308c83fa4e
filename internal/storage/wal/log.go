// Package wal owns the write-ahead log, which users know as the upload log:
// the uploads that are not sorted yet, in seq order.
//
// Once Append returns, its uploads survive a crash. After a crash, each call of
// Append is either all there or not at all.
//
// One call writes one frame and syncs it before the next begins. So only the
// last frame can be torn, and a bad frame with a good one after it is damage,
// which is reported and never cut off. With a checksum per upload instead, the
// two could not be told apart: a disk may reorder the writes of one group commit.
package wal

import (
	"bufio"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const segmentBytes = 64 << 20

// Log is a write-ahead log in one directory.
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
	// Added has the rows that the sequencer has made of it.
	// The first are for schema.Streams, schema.Audit or schema.Revisions, for which no body has any.
	Added []Rows
}

// Rows are some for one table.
type Rows struct {
	Table schema.TableID
	*schema.Batch
}

// ErrLeft comes with the failure of uploads that could not be taken back either, and that the next start may find.
var ErrLeft = errors.New("they may still be on the disk")

// Append makes consecutive uploads durable. Only the first that has rows may have a spooled body.
// If it fails they are not acknowledged, and no later call succeeds until they have
// been taken back from the disk.
func (l *Log) Append(entries []Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.repair(); err != nil {
		return err
	}
	for _, e := range entries {
		for _, rows := range e.Added {
			e.Body.AddInMemory(rows.Table, rows.Batch)
		}
	}
	var end int64
	var err error
	if firstBody(entries).Spooled() {
		end, err = l.adopt(entries)
	} else {
		end, err = l.extend(entries)
	}
	if err != nil {
		if err = fmt.Errorf("write upload log: %w", err); l.repair() != nil {
			return errors.Join(err, ErrLeft)
		}
		return err
	}
	l.last().size, l.last().last, l.dirty = end, entries[len(entries)-1].Seq, false
	return nil
}

// firstBody returns the one whose rows come first in the entries' frame.
func firstBody(entries []Entry) *Body {
	return entries[max(0, slices.IndexFunc(entries, func(e Entry) bool { return e.Body.Size() > 0 }))].Body
}

func (l *Log) last() *segment { return l.segments[len(l.segments)-1] }

func (l *Log) repair() error {
	if l.dirty {
		if err := errors.Join(l.last().truncate(), l.fs.SyncDir(l.dir)); err != nil {
			return fmt.Errorf("take back a failed write: %w", err)
		}
		l.dirty = false
	}
	return nil
}

func (l *Log) extend(entries []Entry) (end int64, err error) {
	if l.sealed || l.last().size >= segmentBytes {
		// This is the last time that its removal would be noticed.
		if len(l.segments) > 0 {
			if err := l.last().file.Sync(); err != nil {
				return 0, err
			}
		}
		if err := l.addSegment(entries[0].Seq); err != nil {
			return 0, err
		}
	}
	l.dirty = true
	if end, err = l.last().writeFrame(entries, l.writer); err != nil {
		return 0, err
	}
	return end, l.last().file.Sync()
}

// adopt finishes the first body's spool as a segment. So a large upload is written once, and holds up the others for
// no longer than a small one. Both syncs come last, so that a journaling file system commits once.
func (l *Log) adopt(entries []Entry) (end int64, err error) {
	body, path := firstBody(entries), filepath.Join(l.dir, segmentName(entries[0].Seq))
	if err := body.Wait(); err != nil {
		return 0, err
	}
	if end, err = body.spool.writeFrame(entries, l.writer); err != nil {
		return 0, err
	}
	if err := l.fs.Rename(body.spool.path, path); err != nil {
		return 0, err
	}
	if len(l.segments) > 0 && l.last().path == path {
		_ = l.last().file.Close() // it had no frame, and has just been replaced
		l.segments = l.segments[:len(l.segments)-1]
	}
	body.spool.path, body.spool.last = path, entries[0].Seq-1
	l.segments, body.spool = append(l.segments, body.spool), nil
	l.sealed, l.dirty = false, true
	if err := l.last().file.Sync(); err != nil {
		return 0, err
	}
	return end, l.fs.SyncDir(l.dir)
}

func segmentName(first schema.Seq) string { return fmt.Sprintf("%020d.log", first) }

// addSegment leaves at most a file with no frames if it fails, which the next try reuses.
func (l *Log) addSegment(first schema.Seq) (err error) {
	s := &segment{path: filepath.Join(l.dir, segmentName(first)), last: first - 1}
	if s.file, err = l.fs.Open(s.path, createOrReuse); err != nil {
		return err
	}
	if err = s.writeHeader(); err == nil {
		err = errors.Join(s.file.Sync(), l.fs.SyncDir(l.dir))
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
	// Or later uploads would keep those before them on the disk until the segment was full.
	if keepBytes == 0 && len(l.segments) > 0 && l.last().size > segmentHeaderSize {
		l.sealed = true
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
