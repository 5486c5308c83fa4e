//go:build !linux

package scan

func (d osDirectory) isMountPoint() bool { return d.isOnOwnDevice() }
