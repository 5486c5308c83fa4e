//go:build unix

package input

import (
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
)

// watchPipeline has bash tell, by one of the statuses below, of a line that seems to succeed.
// Its own is kept below those.
// The option pipefail would not do: it tells of only one command, and changes what && and if do.
const watchPipeline = `trap 'set -- $? "${PIPESTATUS[@]}"; [ $1 = 0 ] || exit $(($1 < 253 ? $1 : 252)); ` +
	`[ $# -gt 2 ] || exit 253; e=0; ` +
	`for s; do case $s in 0|141) ;; 1|123) e=254;; *) echo "exit status $s" >&2; exit 255;; esac; done; exit $e' EXIT; `

const (
	// noPipeline is for a line that does not end in one.
	noPipeline = 253
	// saidNo is for a pipeline with the status 1 in it, or the 123 by which xargs passes that on.
	saidNo = 254
	// failed is for one with any other status but SIGPIPE's, 141.
	failed = 255
)

var head = regexp.MustCompile(`\|\s*head\b`)

func shellCommand(ctx context.Context, line string) (*exec.Cmd, verdict) {
	if !pipe.MatchString(line) {
		return exec.CommandContext(ctx, "/bin/sh", "-c", line), byStatus
	}
	bash, err := exec.LookPath("bash")
	if err != nil {
		return exec.CommandContext(ctx, "/bin/sh", "-c", line), byOutput
	}
	options := []string{"--posix"}
	if sh, _ := filepath.EvalSymlinks("/bin/sh"); filepath.Base(sh) == "dash" {
		options = append(options, "+B", "-O", "xpg_echo") // braces and echo mean what they do there
	}
	cmd := exec.CommandContext(ctx, bash, append(options, "-c", watchPipeline+line)...)
	return cmd, func(ended error, printed, complained bool) error {
		switch status := cmd.ProcessState.ExitCode(); {
		case status == noPipeline:
			return byOutput(nil, printed, complained)
		case status != saidNo && status != failed:
			return ended
		case status == saidNo && !complained: // as grep does when nothing matches
			return nil
		case printed && head.MatchString(line): // many programs take a closed pipe for an error
			return nil
		}
		return errPipeline
	}
}

// stopAsGroup has a command that is stopped take its pipeline with it.
func stopAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
