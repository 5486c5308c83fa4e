package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/cluster/catalog"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Check verifies a cluster's catalog, and the table files in its store. The cluster may be running.
func (b Backend) Check(ctx context.Context) (c storage.Checked, err error) {
	shared, files, err := b.connect(ctx)
	if err != nil {
		return c, err
	}
	defer files.Close()
	defer func() { err = errors.Join(err, shared.Close()) }()
	listed, _, err := shared.Load(ctx)
	if err != nil {
		return c, err
	}
	c.Seq = listed.Sorted
	c.CheckFiles(ctx, listed, func(f tablefile.File) error {
		failure := f.VerifyFrom(io.Discard, func() (io.ReadCloser, error) {
			return files.Get(ctx, catalog.TableObject(f))
		})
		if failure == nil {
			return nil
		}
		now, _, err := shared.Load(ctx)
		if err != nil {
			return err
		} else if _, still := now.Find(f.Name); !still { // a step has replaced it meanwhile
			return nil
		}
		return failure
	})
	return c, context.Cause(ctx)
}

// Repair mends what it can of that. To accept a loss, it must be the cluster's only process.
func (b Backend) Repair(ctx context.Context, remedies storage.Remedies) error {
	c, err := b.Check(ctx)
	if err != nil || len(c.Lost) == 0 {
		return err
	}
	dir, err := os.MkdirTemp("", "hitherto-repair-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is in the directory for such things
	if remedies.Spares != nil {
		err = b.takeSpares(ctx, dir, &c, remedies)
	}
	if err != nil || len(c.Lost) == 0 || !remedies.AcceptLoss {
		return err
	}
	s, err := b.Open(ctx, dir, storage.Options{Paused: true, Workers: storage.NoWorkers})
	if err != nil {
		return err
	}
	members, err := s.Pipeline().Members(ctx)
	if i := slices.IndexFunc(members, func(m storage.Member) bool { return !m.Self }); i >= 0 {
		err = fmt.Errorf("to accept a loss, stop every server and worker first; %s is running", members[i].Name)
	}
	if err == nil {
		err = s.AcceptLoss(ctx, c.Lost, false, remedies.Say)
	}
	return errors.Join(err, s.Close())
}

func (b Backend) takeSpares(ctx context.Context, dir string, c *storage.Checked, remedies storage.Remedies) error {
	shared, files, err := b.connect(ctx)
	if err != nil {
		return err
	}
	defer files.Close()
	put := func(f tablefile.File, write func(io.Writer) error) error {
		d, err := disk.NewDraft(filepath.Join(dir, f.Name))
		if err != nil {
			return err
		}
		defer d.Discard()
		if err := write(d); err != nil {
			return err
		}
		return files.Put(ctx, catalog.TableObject(f), d, f.Bytes)
	}
	err = remedies.Spares(ctx, c.Lost, 0, func(m backup.Member) error { return remedies.Replace(m, c, put) })
	return errors.Join(err, shared.Close())
}
