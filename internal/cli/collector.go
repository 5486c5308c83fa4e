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
// So does one in which a rush of watches is opened each second, whose garbage would set the server's peak.
const largeHeap, rush = 192 << 20, 100

// paceCollector sets how often the garbage collector runs, unless GOGC is set.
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
	for percent, before := 100, 0; ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		metrics.Read(live)
		base, open, wanted := live[0].Value.Uint64()+live[1].Value.Uint64(), watches(), 100
		if base > largeHeap && live[2].Value.Uint64() < base/8 || open >= before+rush {
			wanted = 50
		}
		before = open
		if wanted != percent { // setting it stops the world
			percent = wanted
			debug.SetGCPercent(percent)
		}
	}
}
