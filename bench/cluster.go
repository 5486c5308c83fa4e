package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// cluster is servers that only serve, and workers of one thread each, on a catalog and a store of their own.
type cluster struct {
	setup
	backends *clustertest.Backends
	catalog  string
	// flags make a process a member.
	flags, serverFlags []string
	servers            []*server
	workers            []*exec.Cmd
}

// benchCluster needs PostgreSQL and SeaweedFS, which share the cores with all else.
func benchCluster(ctx context.Context, s setup) (err error) {
	backends, err := clustertest.Start(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, backends.Close()) }()
	for _, setting := range backends.Env() {
		name, value, _ := strings.Cut(setting, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	for _, part := range []struct {
		name string
		run  func(context.Context, setup, *clustertest.Backends) error
	}{
		{"uploads", benchClusterUploads}, {"batches", benchClusterBatches}, {"backlog", benchBacklog},
		{"cold", benchCold}, {"priorities", benchClusterPriorities},
	} {
		if err == nil && (*clusterParts == "" || *clusterParts == part.name) {
			err = part.run(ctx, s, backends)
		}
	}
	return err
}

// startCluster returns one that has to be stopped, after an error too. With no workers, its servers do the steps.
func startCluster(
	ctx context.Context, s setup, backends *clustertest.Backends, servers, workers int,
) (*cluster, error) {
	catalog, store, err := backends.NewCluster(ctx)
	s.dir = filepath.Join(s.dir, filepath.Base(store))
	c := &cluster{
		setup: s, backends: backends, catalog: catalog, flags: []string{"--catalog", catalog, "--store", store},
	}
	if workers > 0 {
		c.serverFlags = []string{"--workers", "0"}
	}
	for err == nil && len(c.servers) < servers {
		err = c.addServer(ctx)
	}
	for err == nil && len(c.workers) < workers {
		err = c.addWorker(ctx)
	}
	return c, err
}

func (c *cluster) addServer(ctx context.Context) error {
	own := c.setup
	own.dir = filepath.Join(c.dir, fmt.Sprint("server-", len(c.servers)))
	h, err := newServer(own)
	if err != nil {
		return err
	}
	h.command = append(append(h.command, c.flags...), c.serverFlags...)
	if err = h.start(ctx); err == nil {
		c.servers = append(c.servers, h)
	}
	return err
}

func (c *cluster) addWorker(ctx context.Context) error {
	dir := filepath.Join(c.dir, fmt.Sprint("worker-", len(c.workers)))
	worker := exec.CommandContext(ctx, c.binary,
		append([]string{"worker", "--data", dir, "--workers", "1"}, c.flags...)...)
	worker.Env = append(os.Environ(), "GOMAXPROCS=1")
	if err := worker.Start(); err != nil {
		return err
	}
	c.workers = append(c.workers, worker)
	return waitUntil(ctx, func() error {
		status, err := c.servers[0].Status(ctx)
		return errors.Join(err, expect(len(status.Members), len(c.servers)+len(c.workers)))
	})
}

func (c *cluster) stop() (err error) {
	for _, worker := range c.workers {
		err = errors.Join(err, worker.Process.Signal(syscall.SIGTERM), worker.Wait())
	}
	for _, h := range c.servers {
		err = errors.Join(err, h.end())
	}
	return errors.Join(err, os.RemoveAll(c.dir))
}

// parts names what cpu measures.
var parts = [...]string{"servers", "workers", "PostgreSQL", "S3"}

// cpu returns the processor time that each has used, or 0 where the system does not tell.
func (c *cluster) cpu() (used [len(parts)]time.Duration) {
	var pids [len(parts)][]int
	for _, h := range c.servers {
		pids[0] = append(pids[0], h.process.Process.Pid)
	}
	for _, worker := range c.workers {
		pids[1] = append(pids[1], worker.Process.Pid)
	}
	postgres, s3 := c.backends.Processes()
	pids[2], pids[3] = children(postgres), []int{s3}
	for i := range pids {
		for _, pid := range pids[i] {
			one, _ := cpuTime(pid)
			used[i] += one
		}
	}
	return used
}
