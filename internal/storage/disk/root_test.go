package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRoot has a directory "log", which it watches, and a link "tables" to one elsewhere.
func newRoot(t *testing.T) (r *Root, in func(string) string, elsewhere string) {
	path, elsewhere := filepath.Join(t.TempDir(), "data"), t.TempDir()
	in = func(name string) string { return filepath.Join(path, name) }
	must(t, errors.Join(os.MkdirAll(in("log"), 0o700), os.Symlink(elsewhere, in("tables"))))
	r, err := OpenRoot(path)
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	must(t, errors.Join(r.Follow("log", "tables"), r.Watch("log")))
	return r, in, elsewhere
}

func create(t *testing.T, files FS, path string) File {
	t.Helper()
	f, err := files.Open(path, Create)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func wantNames(t *testing.T, files FS, dir string, want ...string) {
	t.Helper()
	names, err := files.List(dir)
	if err != nil || !slices.Equal(names, want) {
		t.Errorf("%s has %q, %v; want %q", dir, names, err, want)
	}
}

func TestRootDoesAsOSDoes(t *testing.T) {
	r, in, _ := newRoot(t)
	for dir, files := range map[string]FS{in("log"): r, in("tables"): r, t.TempDir(): OS{}} {
		at := func(name string) string { return filepath.Join(dir, name) }
		for _, name := range []string{"c", "a", "b"} {
			must(t, create(t, files, at(name)).Sync())
		}
		must(t, errors.Join(files.Rename(at("a"), at("d")), files.Remove(at("b")), files.SyncDir(dir)))
		wantNames(t, files, dir, "c", "d")
		if _, err := files.Open(at("c"), Create); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a second Create gave %v", err)
		}
		err := files.Remove(at("b"))
		if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), at("b")) {
			t.Errorf("a second Remove gave %v", err)
		}
		space, err := files.Space(dir)
		if err != nil || space.Total <= 0 || space.Free > space.Total {
			t.Errorf("it has the space %+v, %v", space, err)
		}
	}
}

func TestRootStaysInside(t *testing.T) {
	r, in, elsewhere := newRoot(t)
	outside := t.TempDir()
	must(t, os.Symlink(outside, in("other")))
	for _, path := range []string{filepath.Join(outside, "f"), in("other/f"), in("../f")} {
		if _, err := r.Open(path, Create); err == nil {
			t.Errorf("it made %s", path)
		}
	}
	create(t, r, in("tables/f"))
	if err := r.Rename(in("tables/f"), in("log/f")); err == nil {
		t.Error("it renamed a file across a link")
	}
	wantNames(t, OS{}, elsewhere, "f")
}

func TestNothingIsSyncedWhileItIsDisplaced(t *testing.T) {
	r, in, _ := newRoot(t)
	f, moved := create(t, r, in("log/a")), in(".")+".moved"
	must(t, errors.Join(os.Rename(in("."), moved), os.MkdirAll(in("log"), 0o700)))
	create(t, r, in("log/b"))
	wantNames(t, OS{}, in("log"))
	for _, err := range []error{r.Check(), f.Sync(), r.SyncDir(in("log"))} {
		if !errors.Is(err, ErrDisplaced) {
			t.Errorf("got %v", err)
		}
	}
	must(t, errors.Join(os.RemoveAll(in(".")), os.Rename(moved, in("."))))
	must(t, errors.Join(r.Check(), f.Sync()))
	wantNames(t, r, in("log"), "a", "b")
}

func TestFileThatIsRemovedWhileWrittenDisplacesForGood(t *testing.T) {
	r, in, _ := newRoot(t)
	f := create(t, r, in("log/a"))
	must(t, os.Remove(in("log/a")))
	for _, err := range []error{f.Sync(), create(t, r, in("log/a")).Sync(), r.Check()} {
		if !errors.Is(err, ErrDisplaced) {
			t.Errorf("got %v", err)
		}
	}
}
