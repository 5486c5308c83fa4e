// Package agent turns what a machine writes into uploads: each record exactly once, with honest heartbeats.
//
//	input ─batches, progress→ spool ─batches, progress→ sender ─rows, by convert→ server
//
// It owns the state directory, which has a spool for each stream, and joins the layers. Those are told what to do by
// package config. A batch and the positions after it are durable together, first in the spool and then on the server.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/input"
	"github.com/hitherto-db/hitherto/internal/agent/sender"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

const lockFile = "LOCK"

// Options say how to run.
type Options struct {
	// Once sends what is there, and then ends.
	Once bool
	Log  *slog.Logger
	// Transport makes the requests, if it is set.
	Transport http.RoundTripper
	// MachineID stands for the content of /etc/machine-id, if it is set.
	MachineID string
}

// Run runs an agent until ctx ends, which is no error, or until something happens that waiting cannot mend.
func Run(ctx context.Context, c *config.Config, o Options) error {
	for {
		err := runWithState(ctx, c, o)
		if !errors.Is(err, errStateGone) || ctx.Err() != nil {
			return err
		}
		o.Log.Warn("the state directory was removed; going on from the server's positions", "state", c.State)
	}
}

func runWithState(ctx context.Context, c *config.Config, o Options) error {
	env := &config.Env{Config: *c, Once: o.Once, Log: o.Log, Client: newClient(c, o.Transport)}
	defer env.Client.HTTP.CloseIdleConnections()
	if err := disk.MakeDirs(c.State, 0o700); err != nil {
		return fmt.Errorf("state: %w", err)
	}
	lock := flock.New(filepath.Join(c.State, lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return fmt.Errorf("state: %w", err)
	} else if !locked {
		return fmt.Errorf("another agent is using the state directory %s", c.State)
	}
	defer lock.Unlock() //nolint:errcheck // ending the process frees it in any case

	for {
		centrals, own, err := openStreams(env, o.MachineID)
		if err != nil {
			return fmt.Errorf("state: %w", err)
		}
		if o.Once {
			err = runOnce(ctx, centrals, own)
		} else {
			err = runTogether(ctx, c.State, slices.Concat(centrals, own))
		}
		if !errors.Is(err, sender.ErrSiblingFound) {
			return err
		}
	}
}

func run(ctx context.Context, s *sender.Stream) error {
	return s.Send(ctx, func(ctx context.Context) { input.Read(ctx, s.Env, s.Inputs, s.Spool, s.AwaitEarlier) })
}

func runTogether(ctx context.Context, state string, streams []*sender.Stream) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(stateWatcher(ctx, state))
	for _, s := range streams {
		group.Go(func() error { return run(ctx, s) })
	}
	return group.Wait()
}

// runOnce lets each stream come to its end. The agent's own speak for the central ones, and so go after them.
func runOnce(ctx context.Context, centrals, own []*sender.Stream) error {
	errs := make([]error, len(centrals)+len(own))
	for i, s := range centrals {
		errs[i] = run(ctx, s)
	}
	var running sync.WaitGroup
	for i, s := range own {
		running.Go(func() { errs[len(centrals)+i] = run(ctx, s) })
	}
	if running.Wait(); ctx.Err() != nil {
		return errors.New("it was interrupted; the next run goes on from here")
	}
	return errors.Join(errs...)
}
