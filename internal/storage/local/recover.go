package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

const advice = "hitherto check says what can be repaired"

// Recover rebuilds the state from the catalog and the write-ahead log. It deletes leftovers
// only once everything else has proved sound.
func (l *log) Recover(ctx context.Context) error {
	r, dir := l.replica, l.replica.Dir
	m, closedAt, err := l.openCatalog(ctx)
	if err != nil {
		return err
	}
	if l.renumbering {
		closedAt = 0
	}
	var found wal.Recovery
	if l.wal, found, err = wal.Open(dir.FS, dir.Join(datadir.LogDir), m.Sorted, closedAt); err != nil {
		return fmt.Errorf("%w; %s", err, advice)
	}
	if found.TornBytes > 0 {
		r.Options.Log.Warn("cut an unfinished write off the upload log", "bytes", found.TornBytes)
	}
	if err := checkCatalogKept(dir, m.Sorted+schema.Seq(len(found.Uploads))); err != nil {
		return err
	}
	st, err := r.Load(m)
	if err == nil {
		st, err = st.Replay(found.Uploads)
	}
	if err == nil {
		err = removeCopy(dir)
	}
	if err != nil {
		return err
	}
	r.Reset(st, l.release)
	l.recovered = true
	return errors.Join(r.Worker.Files.RemoveOthers(m.Files()),
		files{dir.FS}.renewCopies(ctx, r.Worker.Files, dir.Join(datadir.TablesDir), m),
		l.wal.Trim(m.Sorted, keepLogBytes))
}

func (l *log) openCatalog(ctx context.Context) (m *manifest.Manifest, closedAt schema.Seq, err error) {
	dir, path := l.replica.Dir, l.replica.Dir.Join(datadir.CatalogFile)
	if err := syncCatalog(dir.FS, path); err != nil {
		return nil, 0, err
	}
	if l.catalog, err = manifest.Open(ctx, path); err == nil {
		l.Notebook, l.catalog.InPlace = l.catalog, dir.Root.Check
		err = dir.Root.Watch(datadir.CatalogFile)
	}
	if err == nil {
		err = l.catalog.Verify(ctx)
	}
	if err == nil {
		m, closedAt, err = l.catalog.Load(ctx)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w; %s", path, err, advice)
	}
	return m, closedAt, nil
}

// syncCatalog makes sure of a commit that a killed process had written but not synced.
// SQLite takes it as it is, and recovery deletes the files that it replaced.
func syncCatalog(files disk.FS, path string) error {
	file, err := files.Open(path+manifest.LogSuffix, os.O_RDWR)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// checkCatalogKept refuses table files in a database that seems to have had no upload.
func checkCatalogKept(d *datadir.Dir, head schema.Seq) error {
	if head > 0 {
		return nil
	}
	tables := d.Join(datadir.TablesDir)
	names, err := d.FS.List(tables)
	if len(names) > 0 {
		return fmt.Errorf("%s is empty or was lost, but %s holds files", d.Join(datadir.CatalogFile), tables)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
