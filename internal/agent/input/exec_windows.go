package input

import (
	"context"
	"os/exec"
	"syscall"
)

func shellCommand(ctx context.Context, line string) (*exec.Cmd, verdict) {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	// cmd.exe does not undo the quoting that package exec would add.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /S /C "` + line + `"`}
	if pipe.MatchString(line) {
		return cmd, byOutput
	}
	return cmd, byStatus
}

// stopAsGroup does nothing here: only the command itself is stopped.
func stopAsGroup(*exec.Cmd) {}
