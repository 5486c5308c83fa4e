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
	l := &Log{fs: fs, dir: dir, sealed: true, writer: bufio.NewWriterSize(nil, 1<<20)}
	var r Recovery
	names, err := fs.List(dir)
	if err != nil {
		return nil, r, err
	}
	for _, name := range names {
		if strings.HasSuffix(name, spoolSuffix) {
			if err := fs.Remove(filepath.Join(dir, name)); err != nil {
				return nil, r, err
			}
		}
	}
	names = slices.DeleteFunc(names, notSegment)
	for i, name := range names {
		if err := l.recoverSegment(&r, name, sorted, i == len(names)-1); err != nil {
			return nil, r, errors.Join(fmt.Errorf("%s: %w", filepath.Join(dir, name), err), l.Close())
		}
	}
	if last := sorted + schema.Seq(len(r.Uploads)); last < acknowledged {
		if err = errShort(dir, last, acknowledged); r.TornBytes > 0 {
			err = fmt.Errorf("%s: %w", l.last().path, err)
		}
	} else if len(l.segments) > 0 {
		// This also syncs a frame that was written whole but never acknowledged:
		// from now on queries see it, so it must not vanish in a power cut.
		last := l.last()
		err = errors.Join(last.truncate(), fs.SyncDir(dir))
		if err == nil && last.outdated && last.size == segmentHeaderSize { // it has the name that the next would get
			err = errors.Join(last.writeHeader(), last.file.Sync())
		}
		l.sealed = last.outdated
	}
	if err != nil {
		return nil, r, errors.Join(err, l.Close())
	}
	return l, r, nil
}

func notSegment(name string) bool { return !strings.HasSuffix(name, ".log") }

func errGap(from schema.Seq) error {
	return fmt.Errorf("the uploads from %d up to this segment are missing", from)
}

func errMisplaced(found, wanted schema.Seq) error {
	return fmt.Errorf("found upload %d where %d should be", found, wanted)
}

func errShort(dir string, last, acknowledged schema.Seq) error {
	return fmt.Errorf("the upload log in %s is damaged: it ends at upload %d, but %d was acknowledged", dir, last, acknowledged)
}

func (l *Log) recoverSegment(r *Recovery, name string, sorted schema.Seq, isLast bool) (err error) {
	s := &segment{path: filepath.Join(l.dir, name)}
	if s.file, err = l.fs.Open(s.path, os.O_RDWR); err != nil {
		return err
	}
	l.segments = append(l.segments, s)
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	next := func() schema.Seq { return sorted + schema.Seq(len(r.Uploads)) + 1 }
	if name > segmentName(next()) {
		return errGap(next())
	}

	err = s.readHeader()
	if errors.Is(err, errTorn) && isLast && info.Size() <= segmentHeaderSize {
		// It was never finished, perhaps for lack of room, which may still be lacking.
		l.segments = l.segments[:len(l.segments)-1]
		return errors.Join(s.file.Close(), l.fs.Remove(s.path))
	}
	for err == nil && s.size < info.Size() {
		var uploads []*Upload
		uploads, err = s.readFrame()
		for _, u := range uploads {
			switch {
			case u.Seq == next():
				r.Uploads = append(r.Uploads, u)
			case u.Seq > sorted:
				return errMisplaced(u.Seq, next())
			}
		}
	}
	if errors.Is(err, errTorn) && isLast && s.size > 0 {
		err = s.checkTornTail(info.Size())
		r.TornBytes = info.Size() - s.size
	}
	if errors.Is(err, errTorn) {
		return fmt.Errorf("damaged at byte %d, before uploads that were acknowledged: %w", s.size, err)
	}
	return err
}

// checkTornTail returns errTorn if the bad frame at s.size is not the last.
func (s *segment) checkTornTail(fileSize int64) error {
	next, err := s.nextFrame(fileSize)
	if err == nil && next < fileSize {
		return errTorn
	}
	return err
}
