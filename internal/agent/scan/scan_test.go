//go:build unix && cgo

package scan

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestARowDescribesItsFile(t *testing.T) {
	s := newSite(t)
	s.write("caf\xe9", "abc")
	then := time.Date(1969, 7, 20, 20, 17, 40, 123456789, time.UTC)
	s.must(os.Chtimes(s.at("caf\xe9"), then, then))
	s.pass("caf\ufffdE9")
	s.want("row", s.column(`concat_ws(' ', path, size, modified, sha256, "text")`),
		s.Root+"/caf\ufffdE9 3 1969-07-20 20:17:40.123456+00 "+
			"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
	s.restart()
	s.pass()
	s.wantRead()
}

func TestEveryAwkwardNameHasItsOwnRow(t *testing.T) {
	s := newSite(t)
	for _, dir := range awkwardNames {
		for _, name := range awkwardNames {
			s.create(dir + "/" + name)
		}
	}
	s.wantOnlyChanges(nil, s.tree(), false)
	s.wantTableEqualsTree()
	s.restart()
	s.pass()
}

func TestAnEditThatKeepsSizeAndTimeIsSeen(t *testing.T) {
	s := newSite(t)
	s.write("a", "one")
	s.pass("a")
	s.writeKeepingTime("a", "two")
	s.restart()
	s.pass("a")
	s.wantTableEqualsTree()
}

func TestAQuietPassWritesNoIndex(t *testing.T) {
	s := newSite(t)
	s.create("a", "b/c")
	s.pass("a", "b/c")
	s.must(os.Mkdir(s.Index+".next", 0o700)) // so that it could not
	s.pass()
	s.wantRead()
}

func TestOnlyRegularFilesAreOpened(t *testing.T) {
	s := newSite(t)
	s.create("d/a")
	s.must(errors.Join(os.Symlink("d", s.at("to-d")), os.Symlink("d/a", s.at("to-a")),
		syscall.Mkfifo(s.at("fifo"), 0o600)))
	var opened []string
	s.before = func(op, path string) error {
		if op == "open" {
			opened = append(opened, path)
		}
		return nil
	}
	s.pass("d/a")
	s.want("opened", opened, "d", "d/a")
}

func TestTheStateDirectoryIsSkippedUnderALinkedRoot(t *testing.T) {
	s := newSite(t)
	s.create("a", "state/spool")
	s.Skip, s.Index = s.at("state"), s.at("state/index")
	link := filepath.Join(t.TempDir(), "link")
	s.must(os.Symlink(s.Root, link))
	s.Root = link
	s.restart()
	s.pass("a")

	s.Root = s.Skip
	s.restart()
	_, err := s.tryPass()
	wantError(t, err, "it is the agent's own state directory")
}

func TestExcludedFilesLoseTheirRows(t *testing.T) {
	s := newSite(t)
	all := []string{".git/x", "a.tmp", "b/.git/x", "b/a.tmp", "b/c/d", "b/top", "c/b/c", "top"}
	s.create(all...)
	s.pass(all...)
	s.Exclude = []string{"*.tmp", ".git/", "b/?", "./top"}
	s.restart()
	s.pass("-.git/x", "-a.tmp", "-b/.git/x", "-b/a.tmp", "-b/c/d", "-top")
}

func TestTurningTextOnAndOffTakesEffect(t *testing.T) {
	s := newSite(t)
	full := strings.Repeat("x", MaxTextBytes)
	for path, content := range map[string]string{
		"binary": "\x00", "empty": "", "full": full, "large": full + "x", "late": full[:headBytes] + "\x00",
	} {
		s.write(path, content)
	}
	s.pass("binary", "empty", "full", "large", "late")

	s.Text = true
	s.restart()
	s.pass("empty", "full")
	s.want("lengths", s.column(`length("text")`), "NULL", "0", "1048576", "NULL", "NULL")
	s.pass()
	s.wantRead()

	s.Text = false
	s.restart()
	s.pass("empty", "full")
	s.wantRead()
	s.wantTableEqualsTree()
}

func TestRestoreTakesOnlyItsOwnRows(t *testing.T) {
	s := newSite(t)
	s.Root = s.at("a_%")
	s.create("kept")
	for _, path := range []string{"", ".x/f", "0", "c/f"} {
		s.exec("INSERT INTO files (source, path) VALUES ('m1', $1)", s.Root+path)
	}
	s.exec("INSERT INTO files (source, path) VALUES ('m1', $1), ('m2', $2)", s.at("../abc/f"), s.at("theirs"))
	s.exec("INSERT INTO files (source, path, sha256) VALUES ('m1', $1, 'no hash'), ('m1', $2, NULL)", s.at("kept"),
		s.at("gone"))
	s.restart()
	s.pass("-gone", "kept")
}

func TestRestoreChecksTheTable(t *testing.T) {
	s := newSite(t)
	for _, c := range []struct {
		text           bool
		from, to, want string
	}{
		{false, `source`, `host`, ""},
		{false, `"text" TEXT`, `"note" TEXT`, ""},
		{
			true, `"text" TEXT`, `"note" TEXT`,
			`table "mine": it has no column "text"; add it with ALTER TABLE "mine" ADD COLUMN "text" TEXT`,
		},
		{false, `"changed"`, `"other"`, `it has no column "changed"`},
		{false, `BIGINT`, `DOUBLE`, `column "size" is DOUBLE, and a scan needs BIGINT`},
		{false, `("source", "path")`, `("path")`, "a scan needs the source column and path as the key"},
		{false, `("source", "path")`, `("source", "sha256")`, "a scan needs the source column and path as the key"},
	} {
		s.Text = c.text
		s.restart()
		s.exec(strings.NewReplacer(c.from, c.to, "(source =", "(source =").Replace(Table("mine").SQL()))
		if err := s.scanner.Restore(t.Context(), s.client, "mine", "m1"); c.want == "" {
			s.must(err)
		} else {
			wantError(t, err, c.want)
		}
		s.exec("DROP TABLE mine")
	}
}
