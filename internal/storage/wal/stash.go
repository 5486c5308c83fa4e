package wal

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"sync"

	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const stashFileBytes = 32 << 20

// stash keeps the rows of a cluster's frames on the local disk until they are sorted.
// Many frames share a file, since making one would cost more than all else that a frame does.
type stash struct {
	mu sync.Mutex
	// The last file takes new rows.
	files []*stashFile
}

type stashFile struct {
	disk.File
	path string
	size int64
	// frames has those whose rows are still needed.
	frames map[*segment]bool
	// sealed is set once it has others too. It then takes no more, so that the next sort removes it.
	sealed bool
}

func (f *stashFile) full() bool { return f.sealed || f.size >= stashFileBytes }

// add returns a segment of their own for a frame's rows, and their offset in it.
func (s *stash) add(fs disk.FS, dir string, rows []byte) (_ *segment, offset int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.files) == 0 || s.files[len(s.files)-1].full() {
		f := &stashFile{path: filepath.Join(dir, rand.Text()+".rows"), frames: map[*segment]bool{}}
		if f.File, err = fs.Open(f.path, disk.Create); err != nil {
			return nil, 0, err
		}
		s.files = append(s.files, f)
	}
	f := s.files[len(s.files)-1]
	if _, err := f.WriteAt(rows, f.size); err != nil {
		return nil, 0, err
	}
	frame := &segment{path: f.path, file: f.File}
	offset, f.size, f.frames[frame] = f.size, f.size+int64(len(rows)), true
	return frame, offset, nil
}

// drop lets go of the frames that some uploads are from.
func (s *stash) drop(fs disk.FS, uploads []*Upload) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.files[:0]
	for _, f := range s.files {
		for _, u := range uploads {
			for _, c := range u.Chunks {
				f.sealed = f.sealed || f.frames[c.segment]
				delete(f.frames, c.segment)
			}
		}
		if len(f.frames) > 0 {
			kept = append(kept, f)
		} else {
			err = errors.Join(err, f.Close(), fs.Remove(f.path))
		}
	}
	s.files = kept
	return err
}

func (s *stash) close(fs disk.FS) error {
	for _, f := range s.files {
		clear(f.frames)
	}
	return s.drop(fs, nil)
}
