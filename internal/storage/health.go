package storage

import (
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// Health returns why the store can acknowledge nothing until somebody steps in, or nil.
func (s *Store) Health() error {
	if s.member != nil && s.member.goneBack() {
		return ErrGoneBack
	}
	return s.checkDir()
}

func (s *Store) checkDir() error {
	if err := s.dir.root.Check(); err != nil {
		return refusal.Errorf(refusal.Unavailable, "%w", err)
	}
	return nil
}

// CacheLost is closed once the directory of a cluster's process is displaced. It had only copies, so the cure is to start again.
func (s *Store) CacheLost() <-chan struct{} { return s.cacheLost }

// keepCheckingDir tells of a displaced directory even while nothing is written.
func (s *Store) keepCheckingDir() {
	for displaced := false; await(s.life, nil, time.Second) == nil; {
		err := s.checkDir()
		switch {
		case err != nil && s.member != nil:
			close(s.cacheLost)
			return
		case err != nil && !displaced:
			s.options.Log.Error("uploads are refused; put the data directory back, or take a backup and stop this server", "data", s.dir.path, "error", err)
		case err == nil && displaced:
			s.options.Log.Info("the data directory is back", "data", s.dir.path)
		}
		displaced = err != nil
	}
}

// ErrCacheLost is for a process that ends when CacheLost is closed.
var ErrCacheLost = fmt.Errorf("%w; it was only a cache, so start this process again", disk.ErrDisplaced)
