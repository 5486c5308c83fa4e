package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Check is Load for a catalog that no process has open, with SQLite's own checks.
// The manifest is nil if it cannot be read.
//
// It works on a copy, since SQLite writes to a database that it opens after a crash, and Open migrates one.
func Check(ctx context.Context, path string) (m *Manifest, closedAt schema.Seq, problems []error) {
	dir, err := os.MkdirTemp("", "hitherto-check-")
	if err != nil {
		return nil, 0, []error{err}
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is in the directory for such things
	copied := filepath.Join(dir, "catalog")
	if err := copyFile(path, copied); errors.Is(err, fs.ErrNotExist) {
		return nil, 0, []error{errors.New("it is missing")}
	} else if err != nil {
		return nil, 0, []error{err}
	}
	err = copyFile(path+LogSuffix, copied+LogSuffix)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, 0, []error{err}
	}
	c, err := Open(ctx, copied)
	if err != nil {
		return nil, 0, []error{err}
	}
	defer c.Close() //nolint:errcheck // it is a copy
	if err := c.Verify(ctx); err != nil {
		problems = append(problems, err)
	}
	if m, closedAt, err = c.Load(ctx); err != nil {
		return nil, 0, append(problems, err)
	}
	// A bit of the header can forbid writes.
	err = c.MarkClosed(ctx, closedAt+1)
	if err != nil && problems == nil {
		problems = append(problems, err)
	}
	return m, closedAt, problems
}

// Verify has SQLite check its pages and indexes, which the checksum of the rows does not cover.
func (c *Catalog) Verify(ctx context.Context) error {
	var finding string
	err := c.transact(ctx, func(tx *transaction) { tx.each("PRAGMA integrity_check(1)", nil, &finding) })
	if err == nil && finding != "ok" {
		return fmt.Errorf("it is damaged: %s", strings.ReplaceAll(finding, "\n", " "))
	}
	return err
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o600)
}
