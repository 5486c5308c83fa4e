package disktest

import (
	"os"

	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

// TempInMemory has t.TempDir give directories in memory, if there is room.
// No test can see a sync, and those of a database spend a seventh of their time on them if their files are on a disk.
func TempInMemory() {
	const memory, room = "/dev/shm", 4 << 30
	space, err := disk.OS{}.Space(memory)
	if err == nil && space.Free > room && os.Getenv("GOTMPDIR") == "" {
		_ = os.Setenv("GOTMPDIR", memory) // it fails only for a bad name
	}
}
