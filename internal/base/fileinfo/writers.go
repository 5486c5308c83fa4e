package fileinfo

import (
	"os"
	"path/filepath"
)

// BeingWritten returns the real paths of the files that some program has open for writing alone. A logger or a shell
// opens a file so, and an editor that shows one does not.
// Only Linux tells, and only of this user's programs unless that is root.
func BeingWritten() map[string]bool {
	paths := map[string]bool{}
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is sound
	for _, link := range links {
		// A link's own mode is that of its descriptor.
		info, err := os.Lstat(link)
		if err != nil || info.Mode()&0o600 != 0o200 {
			continue
		}
		if path, err := os.Readlink(link); err == nil {
			paths[path] = true
		}
	}
	return paths
}
