package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// A server that started without its tokens, views, goals or alerts would go wrong in silence. Their files are small,
// so each is kept twice. The copy is not synced, since a start makes it anew.

const copySuffix = ".copy"

var keptTwice = []*schema.Table{schema.Tokens, schema.Views, schema.Goals, schema.Alerts}

func isKeptTwice(path string) bool {
	return slices.ContainsFunc(keptTwice, func(t *schema.Table) bool {
		return strings.HasPrefix(filepath.Base(path), fmt.Sprintf("t%d_", t.ID))
	})
}

// files implements storage.Files. Each is kept where it was written.
type files struct{ disk.FS }

func (files) Pin(context.Context, []string) (func(), error) { return func() {}, nil }
func (files) AtHand(string) bool                            { return true }

func (files) Original(context.Context, string) (io.ReadCloser, error) {
	return nil, errors.ErrUnsupported
}

// Keep does without the copy if that cannot be written, as on a full disk.
func (f files) Keep(_ context.Context, path string) error {
	if !isKeptTwice(path) {
		return nil
	}
	if content, err := os.ReadFile(path); err == nil {
		_ = os.WriteFile(path+copySuffix, content, 0o600)
	}
	return nil
}

func (files) Refetch(path string) error {
	content, err := os.ReadFile(path + copySuffix)
	if err != nil {
		return errors.ErrUnsupported
	}
	return disk.Replace(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

func (f files) Remove(path string) error {
	if isKeptTwice(path) {
		err := os.Remove(path + copySuffix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return f.FS.Remove(path)
}

// renewCopies makes those of the files that are sound, or that their copies can mend, and removes any other.
func (f files) renewCopies(ctx context.Context, dir *tablefile.Dir, tables string, m *manifest.Manifest) error {
	names, err := f.List(tables)
	for _, t := range keptTwice {
		for _, file := range manifest.AllFiles(m.Runs[t.ID]) {
			names = slices.DeleteFunc(names, func(name string) bool { return name == file.Name+copySuffix })
			if dir.Verify(file, nil) == nil {
				err = errors.Join(err, f.Keep(ctx, dir.Path(file)))
			}
		}
	}
	for _, name := range names {
		if strings.HasSuffix(name, copySuffix) && isKeptTwice(name) {
			err = errors.Join(err, os.Remove(filepath.Join(tables, name)))
		}
	}
	return err
}
