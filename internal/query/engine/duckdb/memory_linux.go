package duckdb

import (
	"fmt"
	"os"
	"sync"
	"syscall"
)

// introduce is for whoever reads ps, and for a machine that runs out of memory. Neither is worth failing for.
func introduce() {
	_ = os.WriteFile("/proc/self/comm", []byte("hitherto-engine"), 0)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
}

// statm stays open, since to open it costs several times as much as to read it.
// The server could not have started the process without /proc.
var statm = sync.OnceValue(func() int {
	fd, _ := syscall.Open("/proc/self/statm", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	return fd
})

// usage is in bytes. data is the address space that can be written.
func usage() (resident, data int64) {
	var size, shared, text, unused int64
	var line [128]byte
	n, _ := syscall.Pread(statm(), line[:], 0)
	_, _ = fmt.Sscan(string(line[:max(n, 0)]), &size, &resident, &shared, &text, &unused, &data)
	return resident * int64(os.Getpagesize()), data * int64(os.Getpagesize())
}
