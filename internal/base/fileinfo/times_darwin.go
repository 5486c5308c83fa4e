package fileinfo

import (
	"io/fs"
	"os"
	"time"
)

// Changed returns when a file's content or attributes last changed: its ctime, which no program can set.
func Changed(_ string, info fs.FileInfo) time.Time { return time.Unix(stat(info).Ctimespec.Unix()) }

// Born returns when an open file was made, or the zero time if its file system does not say.
func Born(f *os.File) time.Time {
	info, err := f.Stat()
	if err != nil || stat(info).Birthtimespec.Sec <= 0 {
		return time.Time{}
	}
	return time.Unix(stat(info).Birthtimespec.Unix())
}
