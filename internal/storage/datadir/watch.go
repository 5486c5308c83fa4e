package datadir

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// ErrLost is for a process that ends when Lost is closed.
var ErrLost = fmt.Errorf("%w; it was only a cache, so start this process again", disk.ErrDisplaced)

// Check refuses while the directory is not at its path.
func (d *Dir) Check() error {
	if err := d.Root.Check(); err != nil {
		return refusal.Errorf(refusal.Unavailable, "%w", err)
	}
	return nil
}

// Lost is closed once Watch finds a Cache displaced. It had only copies, so the cure is to start again.
func (d *Dir) Lost() <-chan struct{} { return d.lost }

// Watch tells of a displaced directory even while nothing is written, until ctx ends.
func (d *Dir) Watch(ctx context.Context, log *slog.Logger) {
	for displaced := false; bell.Sleep(ctx, time.Second) == nil; {
		err := d.Check()
		switch {
		case err != nil && d.kind == Cache:
			close(d.lost)
			return
		case err != nil && !displaced:
			log.Error("uploads are refused; put the data directory back, or take a backup and stop this server",
				"data", d.Path, "error", err)
		case err == nil && displaced:
			log.Info("the data directory is back", "data", d.Path)
		}
		displaced = err != nil
	}
}
