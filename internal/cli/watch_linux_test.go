package cli

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// openTerminal returns the two ends of a new one. Close tty once a command has it.
func (s *watchedServer) openTerminal() (window, tty *os.File) {
	window, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	s.must(err)
	s.t.Cleanup(func() { s.must(window.Close()) })
	s.must(unix.IoctlSetPointerInt(int(window.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(window.Fd()), unix.TIOCGPTN)
	s.must(err)
	tty, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	s.must(err)
	return window, tty
}

func TestWatchInATerminal(t *testing.T) {
	const enter, leave, frameEnd = `\x1b\[\?1049h`, `\x1b\[\?1049l`, `\x1b\[J\x1b\[\?7h`
	s := newWatchedServer(t)
	window, tty := s.openTerminal()
	resize := func(lines uint16) {
		s.must(unix.IoctlSetWinsize(int(window.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: lines, Col: 80}))
	}
	press := func(key string) {
		_, err := window.WriteString(key)
		s.must(err)
	}

	resize(24)
	cmd := s.watch("SELECT i, price FROM prices, range(10) t(i) ORDER BY i")
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = tty, tty, tty, append(os.Environ(), "TERM=xterm")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	s.must(cmd.Start())
	s.must(tty.Close())
	screen := &output{t: t, from: window}
	screen.next(enter)
	screen.until(` 9 \|   100\r\n`)
	s.exec("INSERT INTO prices VALUES ('a', 200)")
	screen.until(` 9 \|   200\r\n`)

	resize(8)
	screen.until(` 2 \|   200\r\n\x1b\[2K … and 7 more`)

	press("\x1a")
	screen.until(leave)
	s.must(unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
	s.must(cmd.Process.Signal(syscall.SIGCONT))
	screen.until(enter)

	s.kill()
	screen.until(`\x1b\[H\x1b\[\?7l\x1b\[2KDEGRADED`)
	screen.until(frameEnd)
	press("\x03")
	screen.until(leave)
	last := screen.until(`Stopped watching at [\d:]+\.\r\n`)
	if strings.Count(last, "|   200") != 10 || !strings.Contains(last, "DEGRADED") || strings.Contains(last, "\x1b") {
		t.Errorf("it left %q, and not the whole last answer with its warning", last)
	}
	s.must(cmd.Wait())
}
