package load

import (
	"errors"
	"os"
	"slices"
)

// These bound what a load stashes: rows in a temporary file, and rejects in memory.
const (
	maxStashedRows    = 1 << 30
	maxStashedRejects = 16 << 20
)

// stash keeps the batches that checking makes until they can be sent, so that no row is parsed twice.
// It is only a saving: a file whose batches are not all there is read again.
type stash struct {
	file          *os.File
	size, rejects int64
}

// stashedBatch has its rows in the stash.
type stashedBatch struct {
	batch
	offset int64
	length int
}

// put reports false if there is no room.
func (s *stash) put(b *batch) (_ stashedBatch, ok bool) {
	if s.size >= maxStashedRows || s.rejects >= maxStashedRejects {
		return stashedBatch{}, false
	}
	var err error
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "hitherto-load-"); err != nil {
			return stashedBatch{}, false
		}
		_ = os.Remove(s.file.Name()) // where an open file can be, it goes even if the load is killed
	}
	stashed := stashedBatch{*b, s.size, len(b.rows)}
	stashed.rows = nil
	_, err = s.file.WriteAt(b.rows, s.size)
	s.size, s.rejects = s.size+int64(len(b.rows)), s.rejects+int64(b.Size())
	return stashed, err == nil
}

// get reads a batch's rows back into buf.
func (s *stash) get(stashed stashedBatch, buf []byte) (*batch, error) {
	stashed.rows = slices.Grow(buf, stashed.length)[:stashed.length]
	_, err := s.file.ReadAt(stashed.rows, stashed.offset)
	return &stashed.batch, err
}

func (s *stash) clear() {
	if s.file != nil {
		_ = errors.Join(s.file.Close(), os.Remove(s.file.Name())) // it may be gone already
	}
	*s = stash{}
}
