//go:build unix && cgo

package scan

import (
	"errors"
	"os"
	"testing"
)

// unmount leaves an empty directory in the place of one, and returns the function that brings that back.
func (s *site) unmount(path string) (mount func()) {
	away, was := s.TempDir()+"/away", s.mounted[path]
	s.must(errors.Join(os.Rename(s.at(path), away), os.Mkdir(s.at(path), 0o700)))
	s.mounted[path] = false
	return func() {
		s.must(errors.Join(os.RemoveAll(s.at(path)), os.Rename(away, s.at(path))))
		s.mounted[path] = was
	}
}

func TestAnEmptyRootKeepsItsRowsUnlessItWasEmptied(t *testing.T) {
	s := newSite(t)
	s.create("a", "b/c")
	s.pass("a", "b/c")
	known := s.scanner.Mounts()
	mount := s.unmount(".")
	for _, mounts := range []Mounts{known, {}} {
		s.scanner, s.Mounts = nil, mounts
		s.restart()
		sent, err := s.tryPass()
		if !errors.Is(err, ErrRoot) || !errors.Is(err, errOtherRoot) || len(sent) > 0 {
			t.Fatalf("sent %q, with error %v", sent, err)
		}
	}
	mount()
	s.pass()

	s.must(errors.Join(os.Remove(s.at("a")), os.RemoveAll(s.at("b"))))
	s.restart()
	s.pass("-a", "-b/c")
}

func TestAMountPointKeepsItsRowsWhileNothingIsMounted(t *testing.T) {
	s := newSite(t)
	s.create("a", "m/a", "m/n/a", "z")
	s.mounted["m"], s.mounted["m/n"] = true, true
	s.pass("a", "m/a", "m/n/a", "z")

	mountInner, mountOuter := s.unmount("m/n"), s.unmount("m")
	s.create("m/stray")
	s.must(os.Remove(s.at("z")))
	s.pass("-z")
	s.want("unreadable", s.unreadable, "m: "+errUnmounted.Error())
	s.restart()
	s.pass()
	mountOuter()
	s.pass()
	s.want("unreadable", s.unreadable, "m/n: "+errUnmounted.Error())
	mountInner()
	s.pass()
	s.want("unreadable", s.unreadable)

	// Without rows there is nothing to wait for.
	s.unmount("m/n")
	s.exec("DELETE FROM files WHERE path LIKE '%/m/n/%'")
	s.restart()
	s.pass()
	s.want("unreadable", s.unreadable)
	s.want("mount points", s.scanner.Mounts().Points, s.Root+"/m/")
}

func TestFilesThatAreDeletedBesideMountsGo(t *testing.T) {
	s := newSite(t)
	all := []string{"emptied/a", "moved/a", "moved/b", "remade/a", "removed/a"}
	s.create(all...)
	s.mounted["emptied"], s.mounted["moved"], s.mounted["removed"] = true, true, true
	s.pass(all...)

	s.mounted["moved"] = false
	s.unmount("remade")
	s.must(errors.Join(os.Remove(s.at("emptied/a")), os.Remove(s.at("moved/b")), os.RemoveAll(s.at("removed"))))
	s.pass("-emptied/a", "-moved/b", "-remade/a", "-removed/a")
	s.want("unreadable", s.unreadable)
	s.want("mount points", s.scanner.Mounts().Points, s.Root+"/emptied/")
}

func TestMountPointsAreToldFromOtherDirectories(t *testing.T) {
	plain := t.TempDir()
	for path, want := range map[string]bool{"/dev": true, plain: false} {
		d, err := openRoot(path)
		if err != nil {
			t.Fatal(err)
		}
		got, byDevice := d.isMountPoint(), d.(osDirectory).isOnOwnDevice()
		if got != want || byDevice != want {
			t.Errorf("%s: got %v, and by its device %v", path, got, byDevice)
		}
		release(d)
	}
}
