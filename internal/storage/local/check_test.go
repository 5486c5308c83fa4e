package local

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/storage/datadir"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// listing has each file's time and content.
func listing(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := e.Info()
		if err == nil {
			data, _ := os.ReadFile(path) // a directory has none
			files[path] = info.ModTime().String() + string(data)
		}
		return err
	}))
	return files
}

func TestCheckNamesEveryProblemAndChangesNothing(t *testing.T) {
	s := newSite(t)
	first, _ := s.withFile("a")
	must(t, errors.Join(s.upload(row{"keyed", 2, "b"}), s.flush(manifest.Sorted)))
	second := s.replica.State().Manifest.Runs[s.Head().Tables.ByName("keyed").ID][1].Files[0]
	for _, text := range []string{"needle1", "needle2", "needle3", "needle4"} {
		must(t, s.upload(row{"keyed", 3, text}))
	}
	must(t, s.upload(row{"keyed", 4, strings.Repeat("x", 4<<20)}, row{"keyed", 4, "d"})) // which starts a segment
	if _, err := Check(t.Context(), s.path); !errors.Is(err, datadir.ErrInUse) {
		t.Errorf("beside a server it gave %v", err)
	}
	killed := t.TempDir()
	must(t, os.CopyFS(killed, os.DirFS(s.path)))
	must(t, s.close())

	const older, newer = "log/00000000000000000004.log", "log/00000000000000000008.log"
	var dir string
	remove := func(name string) { must(t, os.Remove(filepath.Join(dir, name))) }
	write := func(name, text string) { must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	spoil := func(name, at string) {
		data, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		flip(t, filepath.Join(dir, name), strings.LastIndex(string(data), at))
	}
	for _, test := range []struct {
		name, from string
		harm       func()
		want       []string
	}{
		{"sound", s.path, func() { remove(datadir.LockFile) }, nil},
		{
			"leftovers of a crash", killed, func() {
				spoil(newer, "xxx")
				write("log/a.spool", "")
				write("tables/a.parquet", "")
			}, nil,
		},
		{"all at once", s.path, func() {
			write(datadir.FormatFile, "garbage")
			spoil(older, "needle1")
			spoil(older, "needle3")
			spoil(newer, "xxx")
			remove("tables/" + first.Name)
			spoil("tables/"+second.Name, "PAR1")
		}, []string{
			"FORMAT: it is damaged", older + ": damaged at byte 20", older + ": damaged at byte",
			newer + ": damaged at byte 20",
			"table keyed: table file " + first.Name + ": it is missing",
			"table keyed: table file " + second.Name + ": it is damaged",
		}},
		{
			"gap", killed, func() {
				remove(older)
				remove(datadir.FormatFile)
			}, []string{"FORMAT: it is missing", newer + ": the uploads from 4 up to this segment are missing"},
		},
		{"short log", s.path, func() { remove(newer) }, []string{"it ends at upload 7, but 8 was acknowledged"}},
		{"header", s.path, func() { spoil(older, "HITHLOG") }, []string{older + ": its header is damaged"}},
		{"no catalog", s.path, func() { remove(datadir.CatalogFile); spoil(older, "needle2") },
			[]string{
				"catalog.sqlite: it is missing", older + ": damaged at byte", "tables: its files cannot be checked",
			}},
		{
			"not a catalog", s.path, func() {
				spoil(datadir.CatalogFile, "SQLite format")
			}, []string{"catalog.sqlite: catalog: file is not a database", "tables: its files cannot be checked"},
		},
		{
			"catalog's free list", s.path, func() {
				flip(t, filepath.Join(dir, datadir.CatalogFile), 39)
			}, []string{"catalog.sqlite: it is damaged"},
		},
		{
			"empty catalog", s.path, func() {
				write(datadir.CatalogFile, "")
				remove(older)
				remove(newer)
			}, []string{"catalog.sqlite is empty or was lost"},
		},
	} {
		dir = t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(test.from)))
		test.harm()
		before := listing(t, dir)
		checked, err := Check(t.Context(), dir)
		must(t, err)
		ok := len(checked.Problems) == len(test.want)
		for i := 0; ok && i < len(test.want); i++ {
			ok = strings.Contains(checked.Problems[i].Error(), test.want[i])
		}
		if !ok {
			t.Errorf("%s:\n got %q\nwant %q", test.name, checked.Problems, test.want)
		}
		if !maps.Equal(before, listing(t, dir)) {
			t.Errorf("%s: it changed the directory", test.name)
		}
	}
}
