//go:build unix

package fileinfo

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func create(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a.log")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnOpenFileIsFollowedThroughRotation(t *testing.T) {
	path := create(t)
	f := must(Open(path))
	defer func() { _ = f.Close() }()
	id := must(IDOfFile(f, must(f.Stat())))

	rotated := path + ".1"
	if err := errors.Join(os.Rename(path, rotated), os.WriteFile(path, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	if got := must(IDOf(rotated, must(os.Stat(rotated)))); got != id {
		t.Errorf("renaming changed the ID from %v to %v", id, got)
	}
	if must(IDOf(path, must(os.Stat(path)))) == id {
		t.Error("the new file has the ID of the old one")
	}
	if Unlinked(f, must(f.Stat())) {
		t.Error("a renamed file is unlinked")
	}
	if err := os.Remove(rotated); err != nil {
		t.Fatal(err)
	}
	if !Unlinked(f, must(f.Stat())) {
		t.Error("a removed file is not unlinked")
	}
}

func TestOpenDoesNotWaitForAWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := must(Open(path)).Close(); err != nil {
		t.Fatal(err)
	}
}

func TestChangedCannotBeSetBack(t *testing.T) {
	path, past := create(t), time.Unix(1e9, 0)
	before := Changed(path, must(os.Stat(path)))
	if err := os.Chtimes(path, past, past); err != nil {
		t.Fatal(err)
	}
	got := Changed(path, must(os.Stat(path)))
	if got.Before(before) || !got.After(past) {
		t.Errorf("it went from %v to %v", before, got)
	}
}

func TestOwnerIsANameOrElseANumber(t *testing.T) {
	path := create(t)
	info := must(os.Stat(path))
	if got, want := Owner(path, info), must(user.Current()).Username; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	stat(info).Uid = 1987654321
	if got := Owner(path, info); got != "1987654321" {
		t.Errorf("an unknown user is %q", got)
	}
}
