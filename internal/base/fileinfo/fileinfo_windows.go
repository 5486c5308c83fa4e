package fileinfo

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Open opens a file for reading. Unlike os.Open, it leaves others free to rename and delete the file.
func Open(path string) (*os.File, error) { return open(path, windows.GENERIC_READ) }

func open(path string, access uint32) (*os.File, error) {
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	name, err := windows.UTF16PtrFromString(extended(path))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	// Without backup semantics a directory cannot be opened.
	h, err := windows.CreateFile(name, access, share, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(h), path), nil
}

// extended returns a long path in the form that is not limited to MAX_PATH.
func extended(path string) string {
	abs, err := filepath.Abs(path)
	switch {
	case err != nil, len(abs) < windows.MAX_PATH, strings.HasPrefix(abs, `\\?\`), strings.HasPrefix(abs, `\\.\`):
		return path
	case strings.HasPrefix(abs, `\\`):
		return `\\?\UNC` + abs[1:]
	}
	return `\\?\` + abs
}

// IDOf returns the ID of the file at path, which info describes.
func IDOf(path string, info fs.FileInfo) (ID, error) {
	f, err := open(path, windows.FILE_READ_ATTRIBUTES)
	if err != nil {
		return ID{}, err
	}
	defer func() { _ = f.Close() }() // nothing was written
	return IDOfFile(f, info)
}

// IDOfFile returns the ID of an open file, which info describes.
func IDOfFile(f *os.File, _ fs.FileInfo) (ID, error) {
	var d windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &d); err != nil {
		return ID{}, &fs.PathError{Op: "identify", Path: f.Name(), Err: err}
	}
	return ID{Device: uint64(d.VolumeSerialNumber), Inode: uint64(d.FileIndexHigh)<<32 | uint64(d.FileIndexLow)}, nil
}

// Unlinked reports whether an open file, which info describes, has no name left, or keeps one only until it is closed.
func Unlinked(f *os.File, _ fs.FileInfo) bool {
	var d struct { // FILE_STANDARD_INFO
		allocationSize, endOfFile int64
		links                     uint32
		deletePending, directory  bool
		_                         [2]byte
	}
	err := windows.GetFileInformationByHandleEx(windows.Handle(f.Fd()), windows.FileStandardInfo,
		(*byte)(unsafe.Pointer(&d)), uint32(unsafe.Sizeof(d)))
	return err == nil && (d.links == 0 || d.deletePending)
}

// Owner returns the name of the user who owns the file at path, which info describes, or else the user's SID.
// It returns "" if the file system does not say.
func Owner(path string, _ fs.FileInfo) string {
	security, err := windows.GetNamedSecurityInfo(extended(path), windows.SE_FILE_OBJECT,
		windows.OWNER_SECURITY_INFORMATION)
	if err != nil || security == nil {
		return ""
	}
	sid, _, err := security.Owner()
	if err != nil || sid == nil {
		return ""
	}
	return ownerName(sid.String(), func() (string, error) {
		account, _, _, err := sid.LookupAccount("")
		return account, err
	})
}

// basicInfo is FILE_BASIC_INFO.
type basicInfo struct {
	_                                   [0]int64
	created, accessed, written, changed windows.Filetime
	attributes                          uint32
	_                                   [4]byte
}

func basicInfoOf(f *os.File) (d basicInfo) {
	// After a failure no time is known.
	_ = windows.GetFileInformationByHandleEx(windows.Handle(f.Fd()), windows.FileBasicInfo, (*byte)(unsafe.Pointer(&d)),
		uint32(unsafe.Sizeof(d)))
	return d
}

func timeOf(t windows.Filetime) time.Time {
	if t == (windows.Filetime{}) {
		return time.Time{}
	}
	return time.Unix(0, t.Nanoseconds())
}

// Changed returns when the content or attributes of the file at path last changed, or on FAT when it was last written.
func Changed(path string, info fs.FileInfo) time.Time {
	f, err := open(path, windows.FILE_READ_ATTRIBUTES)
	if err != nil {
		return info.ModTime()
	}
	defer func() { _ = f.Close() }() // nothing was written
	return cmp.Or(timeOf(basicInfoOf(f).changed), info.ModTime())
}

// Born returns when an open file was made, or the zero time if its file system does not say.
func Born(f *os.File) time.Time { return timeOf(basicInfoOf(f).created) }
