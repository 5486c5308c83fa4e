package cli

import (
	"os"
	"os/signal"
	"syscall"
)

// notifyOfWindow relays the signals after which a screen must be drawn again, and Ctrl-Z,
// which is then left to suspend.
func notifyOfWindow(redraw, suspended chan<- os.Signal) {
	signal.Notify(redraw, syscall.SIGWINCH, syscall.SIGCONT)
	signal.Notify(suspended, syscall.SIGTSTP)
}

func suspend() error { return syscall.Kill(os.Getpid(), syscall.SIGSTOP) }
