package duckdb

import (
	"fmt"
	"syscall"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
)

// The cap is on resident memory, and is checked this often while there is work. A fixed limit of the kernel's would be
// on address space, of which DuckDB's allocator keeps so much that modest queries fail after a few large ones.
const checkEvery = 4 * time.Millisecond

// DuckDB keeps the footer of every file that it has read, 8 kB or more, until its memory is full, and cannot be told
// that a file is gone. So now and then, when it has nothing else in memory, it is left with only so much for a moment.
const keptFooterBytes = 16 << 20

// work counts a request as being served, until done is called.
func (d *database) work() (done func()) {
	d.busy.RLock()
	select {
	case d.woken <- struct{}{}:
	default:
	}
	return d.busy.RUnlock
}

func (d *database) watchMemory() {
	forgot := time.Now()
	for range d.woken {
		for busy := true; busy; busy = !d.busy.TryLock() {
			time.Sleep(checkEvery)
			d.checkMemory()
		}
		if time.Since(forgot) >= d.ForgetEvery {
			d.forgetFooters()
			forgot = time.Now()
		}
		d.busy.Unlock()
	}
}

// leastRoom is enough for the stacks of the threads that can start between two checks.
const leastRoom = 1 << 30

// checkMemory ends the process at the cap. Until the next check, it also has the kernel refuse a value that alone
// would pass the cap, so that only its query fails.
func (d *database) checkMemory() {
	resident, data := usage()
	if resident > d.CapBytes {
		syscall.Exit(protocol.ExitAtCap)
	}
	var limit syscall.Rlimit
	if data > 0 && syscall.Getrlimit(syscall.RLIMIT_DATA, &limit) == nil {
		limit.Cur = min(limit.Max, uint64(data+max(d.CapBytes, leastRoom)))
		_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &limit) // the cap holds without it
	}
}

func (d *database) forgetFooters() {
	for _, limit := range []int64{keptFooterBytes, d.MemoryBytes} {
		_ = d.own.exec(fmt.Sprintf("SET GLOBAL memory_limit = '%dB'", limit)) // only the lower one can fail
	}
}
