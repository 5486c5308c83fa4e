package duckdb

import "syscall"

func introduce() {}

// usage gives the peak of resident memory, and no size of the address space.
func usage() (resident, data int64) {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // it fails only for wrong arguments
	return used.Maxrss, 0
}
