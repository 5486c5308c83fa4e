package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// SortedUnknown has Check take the log's word for where it starts.
const SortedUnknown schema.Seq = -1

// Check finds all for which Open would refuse a log, and changes nothing. It also returns the last upload that there is.
func Check(files disk.FS, dir string, sorted, acknowledged schema.Seq) (last schema.Seq, problems []error) {
	names, err := files.List(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return max(0, sorted), []error{err}
	}
	names = slices.DeleteFunc(names, notSegment)
	c := checker{sorted: sorted, last: max(0, sorted), acknowledged: acknowledged, lost: sorted == SortedUnknown}
	for i, name := range names {
		s := &segment{path: filepath.Join(dir, name)}
		if !c.lost && name > segmentName(c.last+1) {
			c.report(s, errGap(c.last+1))
		}
		if s.file, err = files.Open(s.path, os.O_RDONLY); err == nil {
			err = errors.Join(c.segment(s, i == len(names)-1), s.file.Close())
		}
		if err != nil {
			c.report(s, err)
		}
	}
	if c.last < acknowledged && !c.lost {
		c.problems = append(c.problems, errShort(dir, c.last, acknowledged))
	}
	return c.last, c.problems
}

type checker struct {
	sorted, last, acknowledged schema.Seq
	// lost is set from a problem until the next sound frame, so that the gap does not count as another.
	lost     bool
	problems []error
}

func (c *checker) report(s *segment, err error) {
	c.problems, c.lost = append(c.problems, fmt.Errorf("%s: %w", s.path, err)), true
}

// segment returns an error if it cannot go on to the end.
func (c *checker) segment(s *segment, isLast bool) error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	if err := s.readHeader(); errors.Is(err, errTorn) {
		if isLast && info.Size() <= segmentHeaderSize {
			return nil
		}
		return fmt.Errorf("its header is damaged: %w", err)
	} else if err != nil {
		return err
	}
	for s.size < info.Size() {
		uploads, err := s.readFrame()
		if err == nil {
			c.follow(s, uploads)
			continue
		}
		next, readErr := s.nextFrame(info.Size())
		if readErr != nil {
			return readErr
		}
		if unfinished := errors.Is(err, errTorn) && isLast && next == info.Size() && c.last >= c.acknowledged; !unfinished {
			c.report(s, fmt.Errorf("damaged at byte %d: %w", s.size, err))
		}
		s.size = next
	}
	return nil
}

func (c *checker) follow(s *segment, uploads []*Upload) {
	for _, u := range uploads {
		if u.Seq > c.sorted {
			if u.Seq != c.last+1 && !c.lost {
				c.report(s, errMisplaced(u.Seq, c.last+1))
			}
			c.last = u.Seq
		}
	}
	c.lost = false
}
