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

// This much more garbage may gather between collections: always, and for each open watch.
const garbageAlways, garbagePerWatch = 48 << 20, 10 << 10

// A heap of largeHeap that is mostly buffers is quick to collect, so it gets half the room for garbage.
const largeHeap = 192 << 20

// paceCollector has the garbage collector run less often while the heap is small or many watches are open,
// unless GOGC is set.
// Each collection goes through all their connections, and on a small machine holds pushes up meanwhile.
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
		// Setting it stops the world, so it goes in whole steps.
		base := max(1, live[0].Value.Uint64()+live[1].Value.Uint64())
		wanted := 100 * (1 + int(uint64(watches())*garbagePerWatch/base))
		if wanted == 100 && base > largeHeap && live[2].Value.Uint64() < base/8 {
			wanted = 50
		}
		if wanted != percent {
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
