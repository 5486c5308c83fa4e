package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Check verifies a data directory that no server has open, and changes nothing in it.
// What a crash leaves for the next start to clear away is no problem. An error means that it could not check.
func Check(ctx context.Context, path string) (_ storage.Checked, err error) {
	d, problem, err := datadir.Inspect(path)
	if err != nil {
		return storage.Checked{}, err
	}
	defer func() { err = errors.Join(err, d.Unlock()) }()
	c := checker{dir: d}
	if problem != nil {
		c.add(datadir.FormatFile, problem)
	}
	anew := c.checkCatalog(ctx)
	if c.checkLog(); c.listed == nil {
		c.add(datadir.TablesDir, errors.New("its files cannot be checked without the catalog"))
		return c.Checked, context.Cause(ctx)
	}
	if err := checkCatalogKept(d, c.Seq); err != nil {
		c.Problems = append(c.Problems, err)
	}
	if c.Problems == nil && anew.Manifest != nil {
		c.add(datadir.CatalogFile, errors.New("it lacks commits that its copy has"))
	}
	c.checkFiles(ctx)
	return c.Checked, context.Cause(ctx)
}

type checker struct {
	// refetch is set only for a repair.
	refetch func(path string) error
	storage.Checked
	dir *datadir.Dir
	// listed is nil if the catalog cannot be read.
	listed   *manifest.Manifest
	closedAt schema.Seq
}

func (c *checker) add(name string, problems ...error) {
	for _, err := range problems {
		c.Problems = append(c.Problems, fmt.Errorf("%s: %w", c.dir.Join(name), err))
	}
}

// checkCatalog returns what it would be made anew from, which has no Manifest if it is sound, or past that.
func (c *checker) checkCatalog(ctx context.Context) (anew backup.Contents) {
	var problems []error
	c.listed, c.closedAt, problems = manifest.Check(ctx, c.dir.Join(datadir.CatalogFile))
	c.add(datadir.CatalogFile, problems...)
	copied := readCopy(c.dir)
	switch {
	case copied.Manifest != nil && (c.listed == nil || c.listed.Sorted < copied.Manifest.Sorted):
		anew = copied
	case c.listed == nil:
		c.Notes = append(c.Notes, "The catalog has no copy, which only a clean shutdown leaves. "+
			"Restore the latest backup into a new directory; the uploads since that backup are lost.")
	case problems != nil:
		anew = backup.Contents{Seq: c.closedAt, Manifest: c.listed}
	}
	if anew.Manifest != nil {
		c.Notes = append(c.Notes, "The catalog can be made anew with no loss, and with no backup.")
	}
	return anew
}

// checkLog reports whether that is sound.
func (c *checker) checkLog() bool {
	sorted := wal.SortedUnknown
	if c.listed != nil {
		sorted = c.listed.Sorted
	}
	var problems []error
	c.Seq, problems = wal.Check(c.dir.FS, c.dir.Join(datadir.LogDir), sorted, c.closedAt)
	c.Problems = append(c.Problems, problems...)
	if problems == nil || c.listed == nil {
		return problems == nil
	}
	if s, err := c.salvage(); err == nil { // or else the problems say why not
		c.Notes = append(c.Notes, s.describe())
		s.Close()
	}
	return false
}

func (c *checker) checkFiles(ctx context.Context) {
	dir := tablefile.NewDir(c.dir.FS, c.dir.Join(datadir.TablesDir))
	dir.Refetch = c.refetch
	c.CheckFiles(ctx, c.listed, func(f tablefile.File) error {
		return dir.Verify(f, func([]byte) error { return ctx.Err() })
	})
}
