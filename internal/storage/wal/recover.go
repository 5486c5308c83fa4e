package wal

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const createOrReuse = os.O_RDWR | os.O_CREATE | os.O_TRUNC

// Recovery is what Open found.
type Recovery struct {
	// Uploads are those after the sorted ones, with no gap.
	Uploads []*Upload
	// TornBytes is the size of an unfinished write that was cut off.
	TornBytes int64
}

// Open reads the log in dir. Uploads up to sorted are no longer needed, and those up to
// acknowledged are known to have been. It refuses a gap or damage, and then changes no segment.
func Open(fs disk.FS, dir string, sorted, acknowledged schema.Seq) (*Log, Recovery, error) {
	names, err := fs.List(dir)
	for _, name := range names {
		if err == nil && strings.HasSuffix(name, spoolSuffix) {
			err = fs.Remove(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return nil, Recovery{}, err
	}
	found := scan{sorted: sorted, acknowledged: acknowledged}
	found.read(fs, dir, names, os.O_RDWR)
	l := &Log{fs: fs, dir: dir, segments: found.segments, sealed: true, writer: bufio.NewWriterSize(nil, 1<<20)}
	if len(found.problems) > 0 {
		err = found.problems[0]
	} else {
		err = l.resume()
	}
	if err != nil {
		return nil, Recovery{}, errors.Join(err, l.Close())
	}
	return l, found.Recovery, nil
}

// resume clears away what a crash has left at the end of a sound log.
func (l *Log) resume() error {
	n := len(l.segments)
	if n > 0 && l.last().size == 0 {
		// It was never finished, perhaps for lack of room, which may still be lacking.
		s := l.last()
		l.segments = l.segments[:n-1]
		if err := errors.Join(s.file.Close(), l.fs.Remove(s.path)); err != nil {
			return err
		}
	}
	if len(l.segments) == 0 {
		return nil
	}
	// This also syncs a frame that was written whole but never acknowledged:
	// from now on queries see it, so it must not vanish in a power cut.
	last := l.last()
	err := errors.Join(last.truncate(), l.fs.SyncDir(l.dir))
	if err == nil && last.outdated && last.size == segmentHeaderSize { // it has the name that the next would get
		err = errors.Join(last.writeHeader(), last.file.Sync())
	}
	l.sealed = last.outdated
	return err
}

// SortedUnknown has Check take the log's word for where it starts.
const SortedUnknown schema.Seq = -1

// Check finds all for which Open would refuse a log, and changes nothing. It also returns the last upload.
func Check(fs disk.FS, dir string, sorted, acknowledged schema.Seq) (last schema.Seq, problems []error) {
	names, err := fs.List(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return max(0, sorted), []error{err}
	}
	found := scan{sorted: sorted, acknowledged: acknowledged}
	found.read(fs, dir, names, os.O_RDONLY)
	for _, s := range found.segments {
		_ = s.file.Close() // nothing was written
	}
	return found.last, found.problems
}

// scan is a reading of all of a log, which goes on after a problem.
type scan struct {
	sorted, acknowledged schema.Seq

	Recovery
	// segments are left open.
	segments []*segment
	last     schema.Seq
	problems []error
	// lost is set from a problem until the next sound frame, so that the gap does not count as another.
	lost bool
}

func (c *scan) read(fs disk.FS, dir string, names []string, flag int) {
	c.last, c.lost = max(0, c.sorted), c.sorted == SortedUnknown
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".log") })
	for i, name := range names {
		s := &segment{path: filepath.Join(dir, name)}
		if !c.lost && name > segmentName(c.last+1) {
			c.report(s, fmt.Errorf("the uploads from %d up to this segment are missing", c.last+1))
		}
		var err error
		if s.file, err = fs.Open(s.path, flag); err == nil {
			c.segments = append(c.segments, s)
			err = c.readSegment(s, i == len(names)-1)
		}
		if err != nil {
			c.report(s, err)
		}
	}
	if c.last < c.acknowledged && !c.lost {
		c.problems = append(c.problems, fmt.Errorf("the upload log in %s is damaged: %w", dir, c.errShort()))
	}
}

func (c *scan) errShort() error {
	return fmt.Errorf("it ends at upload %d, but %d was acknowledged", c.last, c.acknowledged)
}

func (c *scan) report(s *segment, err error) {
	c.problems, c.lost = append(c.problems, fmt.Errorf("%s: %w", s.path, err)), true
}

// readSegment returns an error if it cannot go on to the end. Only the very end of the log can be torn by a crash.
func (c *scan) readSegment(s *segment, isLast bool) error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	switch err := s.readHeader(); {
	case errors.Is(err, errTorn) && isLast && info.Size() <= segmentHeaderSize:
		return nil
	case errors.Is(err, errTorn):
		return fmt.Errorf("its header is damaged: %w", err)
	case err != nil:
		return err
	}
	for s.size < info.Size() {
		uploads, damage := s.readFrame(info.Size())
		if damage == nil {
			c.follow(s, uploads)
			continue
		}
		next, err := s.nextFrame(info.Size())
		if err != nil {
			return err
		}
		if errors.Is(damage, errTorn) && isLast && next == info.Size() {
			if c.last >= c.acknowledged {
				c.TornBytes = next - s.size
				return nil
			}
			damage = c.errShort()
		}
		c.report(s, fmt.Errorf("damaged at byte %d: %w", s.size, damage))
		s.size = next
	}
	return nil
}

func (c *scan) follow(s *segment, uploads []*Upload) {
	if c.lost && len(c.Uploads) == 0 && uploads[0].Seq <= c.sorted+1 { // all that is damaged has been sorted
		c.problems = slices.DeleteFunc(c.problems, func(err error) bool { return errors.Is(err, errTorn) })
	}
	for _, u := range uploads {
		if u.Seq <= c.sorted {
			continue
		}
		if u.Seq != c.last+1 && !c.lost {
			c.report(s, fmt.Errorf("found upload %d where %d should be", u.Seq, c.last+1))
		}
		c.Uploads, c.last = append(c.Uploads, u), u.Seq
	}
	c.lost = false
}
