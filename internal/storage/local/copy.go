package local

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// No backup can mend a catalog, since it lists files that steps have replaced. So a clean shutdown leaves a copy,
// which is made from memory, and the next start removes that before it changes anything. It is a backup with no files.

func writeCopy(w io.Writer, contents backup.Contents) error {
	archive, err := backup.NewWriter(w, contents)
	if err != nil {
		return err
	}
	return archive.Finish()
}

// leaveCopy does not sync it: one that is torn counts as none.
func leaveCopy(d *datadir.Dir, contents backup.Contents) error {
	var text bytes.Buffer
	if err := writeCopy(&text, contents); err != nil {
		return err
	}
	file, err := d.Root.Open(d.Join(datadir.CatalogCopy), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(text.Bytes(), 0)
	return errors.Join(err, file.Close())
}

func removeCopy(d *datadir.Dir) error {
	err := d.Root.Remove(d.Join(datadir.CatalogCopy))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, d.Root.SyncDir(d.Path))
}

// readCopy gives no Manifest unless there is a sound one.
func readCopy(d *datadir.Dir) backup.Contents {
	text, _ := os.ReadFile(d.Join(datadir.CatalogCopy))
	contents, _ := backup.Verify(bytes.NewReader(text))
	return contents
}

// makeCatalog makes a new one. With its mark of the last upload, a log that falls short is refused.
func makeCatalog(ctx context.Context, path string, contents backup.Contents) error {
	c, err := manifest.Open(ctx, path)
	if err != nil {
		return err
	}
	return errors.Join(c.Commit(ctx, &manifest.Manifest{}, contents.Manifest.FromNothing()),
		c.MarkClosed(ctx, contents.Seq), c.Close())
}

// replaceCatalog can be done again from the copy, wherever it is broken off.
func replaceCatalog(ctx context.Context, d *datadir.Dir, scratch string, contents backup.Contents) error {
	path, made := d.Join(datadir.CatalogFile), filepath.Join(scratch, datadir.CatalogFile)
	if err := makeCatalog(ctx, made, contents); err != nil {
		return err
	}
	err := disk.Replace(d.Join(datadir.CatalogCopy), func(w io.Writer) error { return writeCopy(w, contents) })
	for _, old := range []string{path, path + manifest.LogSuffix} {
		if err == nil {
			err = errors.Join(os.RemoveAll(old), d.FS.SyncDir(d.Path))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(d.FS.Rename(made, path), d.FS.SyncDir(d.Path))
}
