package clustertest

import "syscall"

// endWithParent leaves no server behind a test that panics or times out.
func endWithParent(attributes *syscall.SysProcAttr, signal syscall.Signal) {
	attributes.Pdeathsig = signal
}
