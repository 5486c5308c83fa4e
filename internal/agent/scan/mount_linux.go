package scan

import "golang.org/x/sys/unix"

func (d osDirectory) isMountPoint() bool {
	f, err := d.Open(".")
	if err != nil {
		return d.isOnOwnDevice()
	}
	defer release(f)
	var found unix.Statx_t
	err = unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, 0, &found)
	if err != nil || found.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0 { // before Linux 5.8
		return d.isOnOwnDevice()
	}
	return found.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
