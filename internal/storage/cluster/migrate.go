package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// A migration must end within migrationTime, for twice which its files are kept for it.
const migrationTime = 24 * time.Hour

// Migrated sums up what has moved.
type Migrated struct {
	Seq          schema.Seq
	Files, Bytes int64
}

// Migrate copies a data directory into a cluster that has had no upload, where it appears all at once.
// Tables, sources, batch numbers and seqs stay as they are, and so does the directory's content.
func Migrate(ctx context.Context, dir string, to Backend) (moved Migrated, err error) {
	ctx, cancel := context.WithTimeout(ctx, migrationTime)
	defer cancel()
	shared, files, err := to.connect(ctx)
	if err != nil {
		return moved, err
	}
	defer files.Close()
	defer func() { err = errors.Join(err, shared.Close()) }()
	if status, _, err := shared.Follow(ctx, catalog.Follower{After: 1 << 62, Commits: 1 << 62}); err != nil {
		return moved, err
	} else if status.Head > 0 {
		return moved, catalog.ErrNotEmpty
	}
	s, err := local.Backend{}.Open(ctx, dir, storage.Options{Paused: true})
	if err != nil {
		return moved, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.Pipeline().Flush(ctx, manifest.Sorted); err != nil {
		return moved, err
	}
	v := s.Snapshot()
	defer v.Release()
	manifest := v.Manifest()
	if err := shared.Hold(ctx, rand.Text(), catalog.TableObjects(manifest.Files()), 2*migrationTime); err != nil {
		return moved, err
	}
	copying, copyCtx := errgroup.WithContext(ctx)
	copying.SetLimit(4)
	for _, f := range manifest.Files() {
		moved.Files, moved.Bytes = moved.Files+1, moved.Bytes+f.Bytes
		copying.Go(func() error {
			lent := v.Again() // a snapshot is for one goroutine
			defer lent.Release()
			at, err := lent.Lend(copyCtx, []tablefile.File{f})
			if err != nil {
				return err
			}
			file, err := os.Open(at[0].Path)
			if err != nil {
				return err
			}
			return errors.Join(files.Put(copyCtx, catalog.TableObject(f), file, f.Bytes), file.Close())
		})
	}
	moved.Seq, err = manifest.Sorted, copying.Wait()
	if err != nil || moved.Seq == 0 {
		return moved, err
	}
	return moved, shared.Import(ctx, manifest)
}
