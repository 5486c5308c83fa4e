package scan

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/fileinfo"
)

// Mounts says which file systems the table's rows came from.
// Without it, a disk that is away looks like files that were deleted.
type Mounts struct {
	// Device and Inode are the root's.
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
	// Points are the directories on which something was mounted, each with a slash at its end.
	Points []string `json:"points,omitempty"`
}

// Equal reports whether two say the same.
func (m Mounts) Equal(other Mounts) bool {
	return m.Device == other.Device && m.Inode == other.Inode && slices.Equal(m.Points, other.Points)
}

// Mounts returns what a later Scanner needs as Options.Mounts.
// It covers all rows that were sent, also in the middle of a pass.
func (s *Scanner) Mounts() Mounts {
	return Mounts{s.rootID.Device, s.rootID.Inode, slices.Sorted(maps.Keys(s.points))}
}

const mendMount = "; mount it again, or DELETE its rows if the files are gone for good"

var (
	errUnmounted = errors.New("the file system that was there is not mounted" + mendMount)
	errOtherRoot = errors.New("it is empty, and is not the directory that had the files" + mendMount)
)

// enter notes on which file system a directory is.
// It returns an error if the files of its rows seem to be on one that is away.
func (p *pass) enter(d directory, prefix string) error {
	mounted, hasRows := d.isMountPoint(), p.merge.isBefore(endOf(prefix))
	// If the files are still there, they were moved off their own file system.
	if hasRows && p.points[prefix] && !mounted && !has(d, p.merge.head.path[len(prefix):]) {
		return errUnmounted
	}
	if prefix == p.prefix {
		id, err := idOf(d)
		if err != nil {
			return err
		}
		// It may be inside the mount, or be bound to a mount point from outside a container.
		if hasRows && id != p.rootID && isEmpty(d) {
			return errOtherRoot
		}
		p.rootID = id
	}
	if mounted {
		p.points[prefix], p.entered[prefix] = true, true
	} else {
		delete(p.points, prefix)
	}
	return nil
}

func has(d directory, path string) bool {
	_, err := d.Lstat(filepath.FromSlash(path))
	return err == nil
}

func isEmpty(d directory) bool {
	f, err := d.openFile(".")
	if err != nil {
		return false
	}
	defer release(f)
	names, _ := f.Readdirnames(1) // what cannot be listed keeps its rows too
	return len(names) == 0
}

func idOf(d directory) (fileinfo.ID, error) {
	info, err := d.Lstat(".")
	if err != nil {
		return fileinfo.ID{}, err
	}
	return fileinfo.IDOf(d.Name(), info)
}

// isOnOwnDevice finds every mount point but one to which a part of the same file system is bound.
func (d osDirectory) isOnOwnDevice() bool {
	above := d.Name() + string(os.PathSeparator) + ".."
	info, err := os.Stat(above)
	if err != nil {
		return false
	}
	outer, outerErr := fileinfo.IDOf(above, info)
	inner, innerErr := idOf(d)
	return outerErr == nil && innerErr == nil && inner.Device != outer.Device
}
