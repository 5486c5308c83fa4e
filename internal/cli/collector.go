package cli

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/ballast"
)

// This much more garbage may always gather between collections.
const garbageAlways = 48 << 20

// A heap of largeHeap gets half the room for garbage if it is mostly buffers, which are quick to collect.
// So does one with manyWatches, which would otherwise take twice their memory for as long as they are open.
const largeHeap, manyWatches = 192 << 20, 2000

// paceCollector has the garbage collector run less often while the heap is small, and more often while it is large,
// unless GOGC is set.
func paceCollector(ctx context.Context, watches func() int) {
	if os.Getenv("GOGC") != "" {
		return
	}
	defer runtime.KeepAlive(ballast.New(garbageAlways))
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	live := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}, {Name: "/gc/scan/total:bytes"},
	}
	for percent := 100; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		metrics.Read(live)
		base, wanted := live[0].Value.Uint64()+live[1].Value.Uint64(), 100
		if base > largeHeap && live[2].Value.Uint64() < base/8 || watches() >= manyWatches {
			wanted = 50
		}
		if wanted != percent { // setting it stops the world
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
