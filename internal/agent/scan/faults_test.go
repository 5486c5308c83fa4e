//go:build unix && cgo

package scan

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

func TestABadRootDeletesNothing(t *testing.T) {
	s := newSite(t)
	s.create("a", "b/c")
	s.pass("a", "b/c")
	refused := func(want error) {
		t.Helper()
		sent, err := s.tryPass()
		if !errors.Is(err, ErrRoot) || !errors.Is(err, want) || len(sent) > 0 {
			t.Fatalf("sent %q, with error %v", sent, err)
		}
	}
	s.must(os.Rename(s.Root, s.Root+".away"))
	refused(fs.ErrNotExist)
	s.must(syscall.Mkfifo(s.Root, 0o600))
	refused(syscall.ENOTDIR)
	s.must(errors.Join(os.Remove(s.Root), os.Rename(s.Root+".away", s.Root)))
	s.fail("list", ".")
	refused(fs.ErrPermission)
	s.before = nil
	s.pass()
}

func TestARootThatFailsHalfWayRemembersWhatWasSent(t *testing.T) {
	s := newSite(t)
	s.create("b", "c", "d", "e")
	s.pass("b", "c", "d", "e")
	s.create("a")
	s.once("lstat", "a", func() { s.fail("list", ".") })
	sent, err := s.tryPass()
	wantError(t, err, "cannot scan "+s.Root+": permission denied")
	s.want("sent", sent, "a")
	s.before = nil
	s.must(os.Remove(s.at("a")))
	s.pass("-a")
}

func TestWhatCannotBeListedKeepsItsRows(t *testing.T) {
	for _, fault := range []string{"lstat d", "open d", "list d", "lstat d/a"} {
		t.Run(fault, func(t *testing.T) {
			s := newSite(t)
			s.create("c", "d.x", "d/a", "d/e/f", "d0")
			s.pass("c", "d.x", "d/a", "d/e/f", "d0")
			s.must(errors.Join(os.Remove(s.at("c")), os.Remove(s.at("d.x")), os.Remove(s.at("d0"))))
			op, path, _ := strings.Cut(fault, " ")
			s.fail(op, path)
			s.pass("-c", "-d.x", "-d0")
			s.want("unreadable", s.unreadable, path+": permission denied")
			s.before = nil
			s.pass()
			s.wantRead()
		})
	}
}

func TestAnUnreadableFileIsTriedInEveryPassAndSentOnce(t *testing.T) {
	for _, op := range []string{"open", "read"} {
		s := newSite(t)
		s.create("a")
		s.fail(op, "a")
		s.pass("a")
		s.want("row", s.column("(size, sha256)"), "(1, NULL)")
		for range 2 {
			s.pass()
			s.want("unreadable", s.unreadable, "a: permission denied")
			s.restart()
		}
		s.before = nil
		s.pass("a")
		s.wantTableEqualsTree()
	}
}

func TestANameMayChangeHandsInTheMiddleOfAPass(t *testing.T) {
	s := newSite(t)
	s.create("other/f")
	s.pass("other/f")
	outside := t.TempDir()
	s.must(os.WriteFile(outside+"/f", nil, 0o600))
	successors := map[string]func() error{
		"nothing": func() error { return nil },
		//nolint:unparam // others in the map can fail
		"file": func() error { s.write("x", "the successor"); return nil },
		//nolint:unparam // others in the map can fail
		"directory":      func() error { s.create("x/g"); return nil },
		"FIFO":           func() error { return syscall.Mkfifo(s.at("x"), 0o600) },
		"link":           func() error { return os.Symlink("other/f", s.at("x")) },
		"directory link": func() error { return os.Symlink("other", s.at("x")) },
		"outward link":   func() error { return os.Symlink(outside, s.at("x")) },
	}
	for _, path := range []string{"x", "x/f"} {
		for _, op := range []string{"lstat", "open"} {
			for kind, succeed := range successors {
				t.Logf("%s gives way to %s before %s", path, kind, op)
				s.must(os.RemoveAll(s.at("x")))
				s.create(path)
				s.once(op, "x", func() { s.must(errors.Join(os.RemoveAll(s.at("x")), succeed())) })
				_, err := s.tryPass()
				s.must(err)
				// What takes the place of a directory that was looked up may be left to the next pass.
				if path == "x/f" && op == "open" && (kind == "file" || kind == "directory") {
					_, err = s.tryPass()
					s.must(err)
				}
				s.want("unreadable", s.unreadable)
				s.wantTableEqualsTree()
			}
		}
	}
}

func TestADirectoryMayVanishOnceItIsOpen(t *testing.T) {
	s := newSite(t)
	s.create("d/a")
	s.pass("d/a")
	s.once("list", "d", func() { s.must(os.RemoveAll(s.at("d"))) })
	s.pass("-d/a")
	s.want("unreadable", s.unreadable)
}

func TestAFileThatChangesWhileItIsReadNeverGetsAMixedHash(t *testing.T) {
	s := newSite(t)
	reads := 0
	rewrite := func() { s.write("a", strings.Repeat(string(rune('a'+reads)), 3*chunkBytes)) }
	rewrite()
	s.before = func(op, _ string) error {
		if op == "read" {
			if reads++; reads == 2 {
				rewrite()
			}
		}
		return nil
	}
	s.pass("a")
	s.wantTableEqualsTree()

	rewrite()
	s.before = func(op, _ string) error {
		if op == "read" {
			reads++
			rewrite()
		}
		return nil
	}
	s.pass("a")
	s.want("hash", s.column("sha256"), "NULL")
	if got := s.bytesRead["a"]; got != maxAttempts*chunkBytes {
		t.Errorf("it read %d bytes before giving up", got)
	}
	s.before = nil
	s.pass("a")
	s.wantTableEqualsTree()
}

func TestAFileIsNotReadWithinATickOfItsLastChange(t *testing.T) {
	s := newSite(t)
	s.once("list", ".", func() {
		s.create("a")
		s.once("read", "a", func() {
			info, err := os.Stat(s.at("a"))
			s.must(err)
			if age := time.Since(fileinfo.Changed("", info)); age < 20*time.Millisecond {
				t.Errorf("it was read after %s", age)
			}
		})
	})
	s.pass("a")
	s.wantRead("a")
}

func TestCancellingStopsInsideAFile(t *testing.T) {
	s := newSite(t)
	s.create("huge")
	s.must(os.Truncate(s.at("huge"), 1<<30))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.once("read", "huge", cancel)
	s.bytesRead = map[string]int{}
	err := s.scanner.Pass(ctx, s)
	if !errors.Is(err, context.Canceled) || s.bytesRead["huge"] != chunkBytes || s.rows.Len() > 0 {
		t.Errorf("it read %v and sent %q, with error %v", s.bytesRead, &s.rows, err)
	}
}

type fullOutlet struct{ Outlet }

func (fullOutlet) Row([]byte) error { return syscall.ENOSPC }

func TestAfterAFailureOnlyRestoreHelps(t *testing.T) {
	s := newSite(t)
	s.create("a")
	s.pass("a")
	s.must(os.Remove(s.at("a")))
	wantError(t, s.scanner.Pass(t.Context(), fullOutlet{}), "no space left")
	wantError(t, s.scanner.Pass(t.Context(), s), "an earlier scan of "+s.Root+" broke off: no space left")
	s.must(s.scanner.Restore(t.Context(), s.client, "files", s.source))
	s.pass("-a")
}
