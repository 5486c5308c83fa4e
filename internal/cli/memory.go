package cli

import (
	"cmp"
	"errors"
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"github.com/hitherto-db/hitherto/internal/base/bytesize"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const minMemory = 256 << 20

// budget is the memory of a process and its engine together, or 0 if each part is to have its default.
type budget int64

// memoryFlag returns what gives the budget, once the flags are read.
func memoryFlag(cmd *cobra.Command) func() budget {
	var given int64
	addFlag(cmd, "memory", "size", "the memory to keep within (default: the limit of its cgroup, if it has one)",
		func(text string) (err error) {
			given, err = bytesize.Parse(text)
			if err == nil && given < minMemory {
				return errors.New("it must be at least 256MiB")
			}
			return err
		})
	return func() budget {
		limit, err := memlimit.FromCgroup()
		if given > 0 || err != nil { // there is no limit, or no cgroup
			return budget(given)
		}
		return budget(max(limit, minMemory))
	}
}

func (b budget) part(of int64) int64 { return int64(b) / of }

// share gives a server's parts theirs. docs/operations.md lists them.
func (b budget) share(options *db.Options) {
	options.Query.MemoryBytes = cmp.Or(options.Query.MemoryBytes, b.part(4))
	options.Limits.HeldBytes, options.Watch.KeptBytes = b.part(8), b.part(8)
	options.Limits.StateBytes = b.part(8)
	b.shareStore(&options.Store)
	limitHeap(b.part(8) * 5)
}

func (b budget) shareStore(options *storage.Options) {
	options.CacheBytes = b.part(64)
	options.SortBytes = int(min(b.part(32), storage.DefaultSortBytes))
}

// limitHeap has the garbage collector work harder as the process nears a size, unless that is 0.
func limitHeap(bytes int64) {
	if bytes > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(bytes + garbageAlways) // the ballast counts, though it takes no memory
	}
}
