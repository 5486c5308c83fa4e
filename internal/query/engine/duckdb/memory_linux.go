package duckdb

import (
	"fmt"
	"os"
)

// introduce is for whoever reads ps, and for a machine that runs out of memory. Neither is worth failing for.
func introduce() {
	_ = os.WriteFile("/proc/self/comm", []byte("hitherto-engine"), 0)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
}

// usage is in bytes. data is the address space that can be written.
func usage() (resident, data int64) {
	var size, shared, text, unused int64
	statm, _ := os.ReadFile("/proc/self/statm") // the server could not have started the process without /proc
	_, _ = fmt.Sscan(string(statm), &size, &resident, &shared, &text, &unused, &data)
	return resident * int64(os.Getpagesize()), data * int64(os.Getpagesize())
}
