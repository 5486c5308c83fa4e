package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// shipper is a program that follows files and sends their lines on.
type shipper struct {
	startSink func(ctx context.Context, want int) (*sink, error)
	// command sends the files that match glob to the sink at address, and keeps its state in the empty directory dir.
	command func(ctx context.Context, glob, dir, address string) (*exec.Cmd, error)
}

// agentShipper runs the agent with default settings. A remote one believes that its
// server is on another machine, and so compresses, but reaches the sink as its proxy.
func agentShipper(binary string, remote bool) shipper {
	const table = "app"
	return shipper{
		startSink: func(ctx context.Context, want int) (*sink, error) { return startUploadSink(ctx, table, want) },
		command: func(ctx context.Context, glob, dir, address string) (*exec.Cmd, error) {
			server := address
			if remote {
				server = "sink.invalid"
			}
			cmd := exec.CommandContext(ctx, binary, "--server", server, "--source", "bench", "--state", dir,
				"--tail", glob, "--format", "json", "--table", table, "--time", "time")
			cmd.Env = []string{"HTTP_PROXY=http://" + address}
			return cmd, nil
		},
	}
}

// rsyslogConfig passes lines on untouched, in large batches, through a queue that is in memory and never drops one.
const rsyslogConfig = `global(workDirectory=%q processInternalMessages="on")
module(load="imfile")
template(name="raw" type="string" string="%%msg%%\n")
ruleset(name="forward" queue.type="FixedArray" queue.size="32768"
	queue.dequeueBatchSize="4096" queue.timeoutEnqueue="600000") {
	action(type="omfwd" protocol="tcp" target=%q port=%q template="raw")
}
input(type="imfile" file=%q tag="app" ruleset="forward")
`

func rsyslogShipper() (shipper, error) {
	binary, err := exec.LookPath("rsyslogd")
	if err != nil {
		if binary, err = exec.LookPath("/usr/sbin/rsyslogd"); err != nil {
			return shipper{}, errors.New("rsyslogd was not found; install it, or pass -peers=false")
		}
	}
	return shipper{
		startSink: startTCPSink,
		command: func(ctx context.Context, glob, dir, address string) (*exec.Cmd, error) {
			host, port, err := net.SplitHostPort(address)
			config := filepath.Join(dir, "rsyslog.conf")
			if err == nil {
				err = os.WriteFile(config, fmt.Appendf(nil, rsyslogConfig, dir, host, port, glob), 0o600)
			}
			return exec.CommandContext(ctx, binary, "-n", "-f", config, "-i", filepath.Join(dir, "pid")), err
		},
	}, nil
}

// shipment is what one run of a shipper cost.
type shipment struct {
	// took is from the start of the process until the last line arrived. cpu is for its whole life.
	took, cpu time.Duration
	peakBytes int64
}

// shipTimeout ends the wait for lines that were lost.
const shipTimeout = 5 * time.Minute

// ship starts a new process, which must deliver exactly so many lines.
// Once they are there it calls caughtUp, unless that is nil.
func (p shipper) ship(
	ctx context.Context, s setup, glob string, lines int, caughtUp func(pid int) error,
) (cost shipment, err error) {
	dir, err := os.MkdirTemp(s.dir, "state-")
	if err != nil {
		return cost, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	to, err := p.startSink(ctx, lines)
	if err != nil {
		return cost, err
	}
	defer func() { err = errors.Join(err, to.close(), expect(to.lines.Load(), to.want)) }()
	cmd, err := p.command(ctx, glob, dir, to.address)
	if err != nil {
		return cost, err
	}
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr = &said, &said
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return cost, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	select {
	case <-to.full:
		if cost.took = time.Since(began); caughtUp != nil {
			err = caughtUp(cmd.Process.Pid)
		}
	case <-time.After(shipTimeout):
		err = errors.New("the lines did not all arrive")
	case err := <-ended:
		return cost, errors.Join(err, fmt.Errorf("it ended early\n%s", &said))
	}
	cost.peakBytes, _ = peakMemory(cmd.Process.Pid)
	if err = errors.Join(err, cmd.Process.Signal(syscall.SIGTERM), <-ended); err != nil {
		return cost, fmt.Errorf("%w\n%s", err, &said)
	}
	cost.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return cost, nil
}
