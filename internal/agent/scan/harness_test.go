//go:build unix && cgo

package scan

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

// site is a tree, a scanner of it, and a server. Paths are below the root unless they are said to be absolute.
type site struct {
	*testing.T
	Options
	client  *client.Client
	source  string
	scanner *Scanner
	// before is called ahead of each "lstat", "open", "list" and "read". An error takes the operation's place.
	before func(op, path string) error

	// mounted has the directories that are to pass for mount points.
	mounted map[string]bool

	// What the latest pass did.
	rows       bytes.Buffer
	unreadable []string
	bytesRead  map[string]int
}

func newSite(t *testing.T) *site {
	database, err := db.Open(t.Context(), t.TempDir(), db.Options{})
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(httpapi.Handler(database, "test", slog.New(slog.DiscardHandler)))
	s := &site{T: t, client: &client.Client{Server: server.URL}, source: "m1", mounted: map[string]bool{}}
	t.Cleanup(func() {
		server.Close()
		s.must(database.Close())
	})
	s.Root, s.Index = filepath.Join(t.TempDir(), "root"), filepath.Join(t.TempDir(), "index")
	s.must(os.Mkdir(s.Root, 0o700))
	s.exec(Table("").SQL())
	s.restart()
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) exec(sql string, params ...any) {
	s.Helper()
	_, err := s.client.Exec(s.Context(), sql, params...)
	s.must(err)
}

func (s *site) at(path string) string { return filepath.Join(s.Root, path) }

func (s *site) write(path, content string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.at(path)), 0o700))
	s.must(os.WriteFile(s.at(path), []byte(content), 0o600))
}

// create writes files that hold their own paths.
func (s *site) create(paths ...string) {
	s.Helper()
	for _, path := range paths {
		s.write(path, path)
	}
}

// once does something ahead of the next operation of a kind on path.
func (s *site) once(op, path string, do func()) {
	s.before = func(o, p string) error {
		if o == op && p == path {
			s.before = nil
			do()
		}
		return nil
	}
}

// fail makes every operation of a kind on path fail.
func (s *site) fail(op, path string) {
	s.before = func(o, p string) error {
		if o == op && p == path {
			return &fs.PathError{Op: op, Path: filepath.Base(path), Err: fs.ErrPermission}
		}
		return nil
	}
}

func (s *site) restart() {
	s.Helper()
	if s.scanner != nil {
		s.Mounts = s.scanner.Mounts()
	}
	var err error
	s.scanner, err = New(s.Options)
	s.must(err)
	s.scanner.maxNames = 3
	s.scanner.openRoot = func(path string) (directory, error) {
		d, err := openRoot(path)
		return watchedDirectory{d, s, "."}, err
	}
	s.must(s.scanner.Restore(s.Context(), s.client, "files", s.source))
}

func (s *site) Row(line []byte) error {
	s.rows.Write(line)
	return s.rows.WriteByte('\n')
}

func (s *site) Unreadable(path string, err error) {
	s.unreadable = append(s.unreadable, strings.TrimPrefix(path, s.Root+"/")+": "+err.Error())
}

// tryPass makes a pass and uploads its rows. It returns their paths, with a minus before those of deletes.
func (s *site) tryPass() (sent []string, _ error) {
	s.Helper()
	s.rows.Reset()
	s.unreadable, s.bytesRead = nil, map[string]int{}
	failure := s.scanner.Pass(s.Context(), s)
	for line := range bytes.Lines(s.rows.Bytes()) {
		var r struct {
			Path string
			Op   string `json:"_op"`
		}
		s.must(json.Unmarshal(line, &r))
		sent = append(sent, map[string]string{"delete": "-"}[r.Op]+strings.TrimPrefix(r.Path, s.Root+"/"))
	}
	if len(sent) > 0 {
		_, err := s.client.Upload(s.Context(), client.Upload{
			Source: s.source, Parts: []client.Part{{Table: "files", Format: client.NDJSON, Body: &s.rows}},
		})
		s.must(err)
	}
	return sent, failure
}

func (s *site) pass(want ...string) {
	s.Helper()
	sent, err := s.tryPass()
	s.must(err)
	s.want("sent", sent, want...)
}

func (s *site) want(what string, got []string, want ...string) {
	s.Helper()
	if !slices.Equal(got, want) {
		s.Fatalf("%s:\n got %q\nwant %q", what, got, want)
	}
}

func (s *site) wantRead(want ...string) {
	s.Helper()
	s.want("read", slices.Sorted(maps.Keys(s.bytesRead)), want...)
}

// column returns an expression for each of the source's rows, in the order of their paths.
func (s *site) column(expression string) (values []string) {
	s.Helper()
	rows, err := s.client.Query(s.Context(), client.Query{
		SQL: "SELECT (" + expression + ")::TEXT FROM files WHERE source = $1 ORDER BY path", Params: []any{s.source},
		Report: "off",
	})
	s.must(err)
	for rows.Next() {
		value := "NULL"
		s.must(rows.Scan(&value))
		values = append(values, value)
	}
	_, err = rows.Summary()
	s.must(err)
	return values
}

// tree returns the row that each file should have, found the plain way. It takes a file with a NUL to be binary.
func (s *site) tree() map[string]string {
	s.Helper()
	rows := map[string]string{}
	s.must(filepath.WalkDir(s.Root, func(path string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		info, err := d.Info()
		s.must(err)
		content, err := os.ReadFile(path)
		row := fmt.Sprintf("%s %d %d %d %s %x", escape(path), info.Size(), info.ModTime().UnixMicro(),
			fileinfo.Changed(path, info).UnixMicro(), fileinfo.Owner(path, info), sha256.Sum256(content))
		if s.Text && !bytes.Contains(content, []byte{0}) {
			row += " " + string(content)
		}
		rows[strings.TrimPrefix(path, s.Root+"/")] = row
		return err
	}))
	return rows
}

func (s *site) wantTableEqualsTree() {
	s.Helper()
	got := s.column(`concat_ws(' ', path, size, epoch_us(modified), epoch_us(changed), owner, sha256, "text")`)
	s.want("table", slices.Sorted(slices.Values(got)), slices.Sorted(maps.Values(s.tree()))...)
}

func (s *site) intercept(op, path string) error {
	if s.before == nil {
		return nil
	}
	return s.before(op, path)
}

type watchedDirectory struct {
	directory
	site *site
	path string
}

func (d watchedDirectory) isMountPoint() bool { return d.site.mounted[d.path] }

func (d watchedDirectory) Lstat(name string) (fs.FileInfo, error) {
	if err := d.site.intercept("lstat", filepath.Join(d.path, name)); err != nil {
		return nil, err
	}
	return d.directory.Lstat(name)
}

func (d watchedDirectory) openDirectory(name string) (directory, error) {
	path := filepath.Join(d.path, name)
	if err := d.site.intercept("open", path); err != nil {
		return nil, err
	}
	opened, err := d.directory.openDirectory(name)
	return watchedDirectory{opened, d.site, path}, err
}

func (d watchedDirectory) openFile(name string) (file, error) {
	path := filepath.Join(d.path, name)
	if err := d.site.intercept(cmp.Or(map[string]string{".": "list"}[name], "open"), path); err != nil {
		return nil, err
	}
	opened, err := d.directory.openFile(name)
	return watchedFile{opened, d.site, path}, err
}

type watchedFile struct {
	file
	site *site
	path string
}

func (f watchedFile) Read(p []byte) (int, error) {
	if err := f.site.intercept("read", f.path); err != nil {
		return 0, err
	}
	n, err := f.file.Read(p)
	f.site.bytesRead[f.path] += n
	return n, err
}
