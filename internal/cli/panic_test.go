//go:build unix

package cli

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
)

// The runtime ends a process for this signal by the same way as for a panic.
func TestCrashIsNotTakenForWrongUsage(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), "sh", "-c", "ulimit -c 0; exec hitherto serve --data d --http 127.0.0.1:0")
	cmd.Dir = t.TempDir()
	log, err := cmd.StderrPipe()
	succeed(t, err)
	succeed(t, cmd.Start())
	_, err = log.Read(make([]byte, 1))
	succeed(t, err)
	succeed(t, cmd.Process.Signal(syscall.SIGABRT))
	_, err = io.Copy(io.Discard, log)
	succeed(t, err)
	if err := cmd.Wait(); cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGABRT {
		t.Errorf("it ended with %v", err)
	}
}

func TestUnitsRestartAfterEveryFailure(t *testing.T) {
	units, err := filepath.Glob("../../packaging/*.service")
	if err != nil || len(units) == 0 {
		t.Fatal("there are no units:", err)
	}
	for _, unit := range units {
		text, err := os.ReadFile(unit)
		succeed(t, err)
		has := func(pattern string) bool { return regexp.MustCompile("(?m)^" + pattern).Match(text) }
		if !has("Restart=on-failure") || !has("StartLimitIntervalSec=0") ||
			has("RestartPreventExitStatus|SuccessExitStatus") {
			t.Errorf("%s can leave a crashed process down", unit)
		}
	}
}
