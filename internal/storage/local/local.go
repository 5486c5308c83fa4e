// Package local is the backend of a store that is all in its directory, and has that to itself:
// a write-ahead log, a manifest in SQLite, table files, and workers that are goroutines.
package local

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
)

// Backend implements storage.Backend.
type Backend struct{}

// Open opens a data directory, making it if need be, and recovers it. Only one process can have it open.
func (Backend) Open(ctx context.Context, path string, options storage.Options) (*storage.Store, error) {
	s, _, err := open(ctx, path, datadir.Data, options)
	return s, err
}

func open(ctx context.Context, path string, kind datadir.Kind, options storage.Options) (*storage.Store, *log, error) {
	l := &log{}
	s, err := l.open(ctx, path, kind, options)
	return s, l, err
}

func (l *log) open(ctx context.Context, path string, kind datadir.Kind, o storage.Options) (*storage.Store, error) {
	dir, err := datadir.Open(path, kind, o.FS)
	if err != nil {
		return nil, err
	}
	l.replica = storage.NewReplica(ctx, dir, files{dir.FS}, o)
	return storage.Open(ctx, l.replica, l, newRunner(l.replica.Options))
}
