package load

import (
	"errors"
	"os"
	"slices"
	"sync"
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
	// The cores go on checking while a batch is written. broken is set once one could not be.
	writing sync.WaitGroup
	broken  bool
}

// stashedBatch has its rows in the stash.
type stashedBatch struct {
	batch
	offset int64
	length int
}

// put reports false if there is no room. It uses the batch's rows until the next call of any method.
func (s *stash) put(b *batch) (_ stashedBatch, ok bool) {
	if !s.isWhole() || s.size >= maxStashedRows || s.rejects >= maxStashedRejects {
		return stashedBatch{}, false
	}
	if s.file == nil {
		var err error
		if s.file, err = os.CreateTemp("", "hitherto-load-"); err != nil {
			return stashedBatch{}, false
		}
		_ = os.Remove(s.file.Name()) // where an open file can be, it goes even if the load is killed
	}
	stashed := stashedBatch{*b, s.size, len(b.rows)}
	stashed.rows = nil
	s.writing.Go(func() {
		_, err := s.file.WriteAt(b.rows, stashed.offset)
		s.broken = err != nil
	})
	s.size, s.rejects = s.size+int64(len(b.rows)), s.rejects+int64(b.Size())
	return stashed, true
}

// isWhole reports whether all that was put has been written.
func (s *stash) isWhole() bool {
	s.writing.Wait()
	return !s.broken
}

// get reads a batch's rows back into buf.
func (s *stash) get(stashed stashedBatch, buf []byte) (*batch, error) {
	stashed.rows = slices.Grow(buf, stashed.length)[:stashed.length]
	_, err := s.file.ReadAt(stashed.rows, stashed.offset)
	return &stashed.batch, err
}

func (s *stash) clear() {
	s.writing.Wait()
	if s.file != nil {
		_ = errors.Join(s.file.Close(), os.Remove(s.file.Name())) // it may be gone already
	}
	*s = stash{}
}
