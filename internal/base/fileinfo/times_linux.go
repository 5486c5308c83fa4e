package fileinfo

import (
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Changed returns when a file's content or attributes last changed: its ctime, which no program can set.
func Changed(_ string, info fs.FileInfo) time.Time { return time.Unix(stat(info).Ctim.Unix()) }

// Born returns when an open file was made, or the zero time if its file system does not say.
func Born(f *os.File) time.Time {
	var s unix.Statx_t
	err := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &s)
	if err != nil || s.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(s.Btime.Sec, int64(s.Btime.Nsec))
}
