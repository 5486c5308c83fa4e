package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gofrs/flock"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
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
}

// Check verifies a data directory that no server has open, and changes nothing in it.
// What a crash leaves for the next start to clear away is no problem. An error means that it could not check.
func Check(ctx context.Context, path string) (c Checked, err error) {
	d := &dataDir{path: path, kind: dataKind}
	if _, err := os.Stat(path); err != nil {
		return c, err
	}
	// A copy of a directory may lack the file, and is then in nobody's use.
	d.lock = flock.New(d.join(lockFile), flock.SetFlag(os.O_RDONLY))
	if locked, err := d.lock.TryRLock(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return c, err
	} else if err == nil && !locked {
		return c, fmt.Errorf("data directory %s is %w; stop its server, or see what that has found with hitherto status", path, ErrInUse)
	}
	defer func() { err = errors.Join(err, d.unlock()) }()

	switch claimed, err := d.readFormat(); {
	case errors.Is(err, errForeignFormat):
		c.add(d.join(formatFile), errors.New("it is damaged, or was not written by Hitherto"))
	case err != nil:
		return c, fmt.Errorf("data directory %s: %w", path, err)
	case !claimed && d.taken() == "":
		return c, fmt.Errorf("%s is not a data directory", path)
	case !claimed:
		c.add(d.join(formatFile), errors.New("it is missing or empty"))
	}
	listed, closedAt, problems := manifest.Check(ctx, d.join(catalogFile))
	c.add(d.join(catalogFile), problems...)
	sorted := wal.SortedUnknown
	if listed != nil {
		sorted = listed.Sorted
	}
	c.Seq, problems = wal.Check(disk.OS{}, d.join(logDir), sorted, closedAt)
	c.Problems = append(c.Problems, problems...)
	if listed == nil {
		c.add(d.join(tablesDir), errors.New("its files cannot be checked without the catalog"))
		return c, context.Cause(ctx)
	}
	if err := d.checkCatalogKept(disk.OS{}, c.Seq); err != nil {
		c.Problems = append(c.Problems, err)
	}
	c.checkFiles(ctx, tablefile.NewDir(disk.OS{}, d.join(tablesDir)), listed)
	return c, context.Cause(ctx)
}

func (c *Checked) add(path string, problems ...error) {
	for _, err := range problems {
		c.Problems = append(c.Problems, fmt.Errorf("%s: %w", path, err))
	}
}

func (c *Checked) checkFiles(ctx context.Context, dir *tablefile.Dir, listed *manifest.Manifest) {
	for _, t := range listed.Tables.All() {
		for _, f := range manifest.Files(listed.Runs[t.ID]) {
			c.Files, c.Bytes = c.Files+1, c.Bytes+f.Bytes
			if err := dir.Verify(f, func(int) error { return ctx.Err() }); ctx.Err() != nil {
				return
			} else if err != nil {
				c.add("table "+t.Name, err)
			}
		}
	}
}
