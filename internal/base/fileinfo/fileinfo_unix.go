//go:build unix

package fileinfo

import (
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// Open opens a file for reading. It does not wait for a FIFO to have a writer.
func Open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

// IDOf returns the ID of the file at path, which info describes.
func IDOf(_ string, info fs.FileInfo) (ID, error) { return idOf(info), nil }

// IDOfFile returns the ID of an open file, which info describes.
func IDOfFile(_ *os.File, info fs.FileInfo) (ID, error) { return idOf(info), nil }

// Unlinked reports whether an open file, which info describes, has no name left.
func Unlinked(_ *os.File, info fs.FileInfo) bool { return stat(info).Nlink == 0 }

// Owner returns the name of the user who owns the file at path, which info describes, or else the user's number.
func Owner(_ string, info fs.FileInfo) string {
	id := strconv.FormatUint(uint64(stat(info).Uid), 10)
	return ownerName(id, func() (string, error) {
		u, err := user.LookupId(id)
		if err != nil {
			return "", err
		}
		return u.Username, nil
	})
}

func idOf(info fs.FileInfo) ID {
	s := stat(info)
	return ID{Device: uint64(s.Dev), Inode: s.Ino} //nolint:unconvert // Dev has another type on macOS.
}

func stat(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }
