//go:build unix

package disk

import "golang.org/x/sys/unix"

// Space implements FS.
func (OS) Space(dir string) (Space, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	block := uint64(stat.Bsize)
	return Space{Free: int64(stat.Bavail * block), Total: int64(stat.Blocks * block)}, err
}
