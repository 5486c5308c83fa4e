package local

import (
	"context"
	"errors"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Checked is what Check has found.
type Checked struct {
	// Seq is the last upload, and Files and Bytes count the table files.
	Seq          schema.Seq
	Files, Bytes int64
	// Each of the Problems names its file.
	Problems []error
	// Damaged has the table files among them.
	Damaged []tablefile.File
}

// Check verifies a data directory that no server has open, and changes nothing in it.
// What a crash leaves for the next start to clear away is no problem. An error means that it could not check.
func Check(ctx context.Context, path string) (c Checked, err error) {
	d, problem, err := datadir.Inspect(path)
	if err != nil {
		return c, err
	}
	defer func() { err = errors.Join(err, d.Unlock()) }()
	if problem != nil {
		c.add(d.Join(datadir.FormatFile), problem)
	}
	listed, closedAt, problems := manifest.Check(ctx, d.Join(datadir.CatalogFile))
	c.add(d.Join(datadir.CatalogFile), problems...)
	sorted := wal.SortedUnknown
	if listed != nil {
		sorted = listed.Sorted
	}
	c.Seq, problems = wal.Check(d.FS, d.Join(datadir.LogDir), sorted, closedAt)
	c.Problems = append(c.Problems, problems...)
	if listed == nil {
		c.add(d.Join(datadir.TablesDir), errors.New("its files cannot be checked without the catalog"))
		return c, context.Cause(ctx)
	}
	if err := checkCatalogKept(d, c.Seq); err != nil {
		c.Problems = append(c.Problems, err)
	}
	c.checkFiles(ctx, tablefile.NewDir(d.FS, d.Join(datadir.TablesDir)), listed)
	return c, context.Cause(ctx)
}

func (c *Checked) add(path string, problems ...error) {
	for _, err := range problems {
		c.Problems = append(c.Problems, fmt.Errorf("%s: %w", path, err))
	}
}

func (c *Checked) checkFiles(ctx context.Context, dir *tablefile.Dir, listed *manifest.Manifest) {
	for _, t := range listed.Tables.All() {
		for _, f := range manifest.AllFiles(listed.Runs[t.ID]) {
			c.Files, c.Bytes = c.Files+1, c.Bytes+f.Bytes
			if err := dir.Verify(f, func([]byte) error { return ctx.Err() }); ctx.Err() != nil {
				return
			} else if err != nil {
				c.add("table "+t.Name, err)
				c.Damaged = append(c.Damaged, f)
			}
		}
	}
}
