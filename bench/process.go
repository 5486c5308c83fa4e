package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// build compiles one of the commands into dir.
func build(ctx context.Context, dir, command string, env ...string) (string, error) {
	return buildIn(ctx, "..", dir, "./cmd/"+command, env...)
}

func buildIn(ctx context.Context, module, dir, command string, env ...string) (string, error) {
	binary := filepath.Join(dir, filepath.Base(command))
	cmd := exec.CommandContext(ctx, "go", "build", "-C", module, "-o", binary, command)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", command, err, out)
	}
	return binary, nil
}

// peakMemory returns the most resident memory that a process has had, and adds that of its children.
// The figure that wait gives would not do: it starts from that of the parent, which holds all the data.
func peakMemory(pid int) (bytes int64, known bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	status, err := process.NewStatus()
	bytes = int64(status.VmHWM)
	for _, child := range children(pid) {
		more, _ := peakMemory(child) // it is 0 for one that has just ended
		bytes += more
	}
	return bytes, err == nil
}

// cpuTime returns the processor time that a running process has used, with its running children.
func cpuTime(pid int) (time.Duration, error) {
	// This is Linux's id of the process's clock. /proc counts only hundredths of a second.
	var clock unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &clock)
	used := time.Duration(clock.Nano())
	for _, child := range children(pid) {
		more, _ := cpuTime(child) // it is 0 for one that has just ended
		used += more
	}
	return used, err
}

// children returns the processes that one has started, or none where the system does not tell.
func children(pid int) (pids []int) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, thread := range threads {
		list, _ := os.ReadFile(thread)
		for field := range strings.FieldsSeq(string(list)) {
			child, _ := strconv.Atoi(field) // the system wrote it
			pids = append(pids, child)
		}
	}
	return pids
}
