package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"
)

// daemon is a server that can be killed and started again.
type daemon struct {
	name    string
	log     string // a file for its output
	command func() *exec.Cmd
	serves  func(context.Context) error
	fatal   syscall.Signal

	mu      sync.Mutex
	process *os.Process // nil while stopped
	exited  chan struct{}
}

// start does nothing to a server that is running, but wait until it serves.
func (d *daemon) start(ctx context.Context) error {
	exited, err := d.launch()
	if err != nil {
		return fmt.Errorf("start %s: %w", d.name, err)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		if err = d.serves(ctx); err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
			continue
		case <-exited:
			err = errors.New("it exited")
		case <-ctx.Done():
		}
		output, _ := os.ReadFile(d.log)
		return errors.Join(fmt.Errorf("start %s: %w\n%s", d.name, err, output[max(0, len(output)-4000):]), d.kill())
	}
}

func (d *daemon) launch() (exited <-chan struct{}, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.process != nil {
		return d.exited, nil
	}
	log, err := os.Create(d.log)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := d.command()
	cmd.Stdout, cmd.Stderr = log, log
	endWithParent(cmd.SysProcAttr, d.fatal)
	started, done := make(chan error), make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // to Linux, the parent is this thread
		defer runtime.UnlockOSThread()
		started <- cmd.Start()
		_ = cmd.Wait() // it only ever ends badly
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	d.process, d.exited = cmd.Process, done
	return done, nil
}

func (d *daemon) kill() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.process == nil {
		return nil
	}
	err := d.process.Signal(d.fatal)
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("kill %s: %w", d.name, err)
	}
	<-d.exited
	d.process = nil
	return nil
}

func (d *daemon) pid() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.process.Pid
}
