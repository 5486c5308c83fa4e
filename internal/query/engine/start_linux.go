package engine

import (
	"os/exec"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// timerSlack is how late the process's timers may be. For some milliseconds after each request, Go's monitor thread
// would otherwise wake every 70 µs, and on a virtual machine each waking is dear.
const timerSlack = time.Millisecond

// startWithSlack passes the slack on from the calling thread, as no process can set that of its own other threads.
func startWithSlack(cmd *exec.Cmd) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Neither call is worth failing for, and 0 brings back the default.
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0, 0, 0)
	defer func() { _ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) }()
	return cmd.Start()
}
