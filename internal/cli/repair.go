package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/backup/repository"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// repair replaces those of some table files that a backup has. A file never changes, so any backup's copy will do.
func repair(ctx context.Context, dir string, damaged []tablefile.File, place string) error {
	tables := filepath.Join(dir, datadir.TablesDir)
	if err := disk.MakeDirs(tables, 0o750); err != nil {
		return err
	}
	replace := func(f tablefile.File, write func(io.Writer) error) error {
		err := disk.Replace(filepath.Join(tables, f.Name), write)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, tablefile.ErrDamaged) {
			return nil // the second check names it
		}
		return confirm(err, "Took table file %s from the backup.", f.Name)
	}
	if repository.Is(place) {
		r, err := repository.Open(ctx, place)
		if err != nil {
			return err
		}
		defer r.Close()
		if _, err := chooseBackup(ctx, r, nil); err != nil {
			return fmt.Errorf("%s: %w", place, err)
		}
		for _, f := range damaged {
			if err := replace(f, func(w io.Writer) error { return r.CopyFile(ctx, w, f) }); err != nil {
				return err
			}
		}
		return nil
	}
	archive, err := openBackup(ctx, place, nil)
	if err != nil {
		return err
	}
	defer archive.Close() //nolint:errcheck // nothing was written
	_, err = backup.Read(archive, func(m backup.Member) error {
		i := slices.IndexFunc(damaged, func(f tablefile.File) bool { return f.Name == m.Name })
		if i < 0 {
			return context.Cause(ctx)
		}
		return replace(damaged[i], func(w io.Writer) error { return damaged[i].CopyFrom(w, m) })
	})
	return err
}
