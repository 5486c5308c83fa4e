// Package agent turns what a machine writes into uploads: each record exactly once, with honest heartbeats.
//
//	inputs ─pieces→ spool ─convert→ upload, with the positions as its _state
//
// Its invariants:
//
//  1. A batch and the positions after it are made durable together, first in the spool and then on the server.
//  2. A batch is never cut anew, though one that is too large goes in parts, each with the positions after it. Only when
//     the spool does not follow on from what the server holds is it given up, and reading starts again from the server's positions.
//  3. Every upload that vouches has a number, so a server that has lost batches refuses it.
//  4. An upload vouches for each table by itself, and for no later instant than all of that table's inputs had reached
//     before the next batch was spooled.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent/spool"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	mainStream = "agent"
	// centralInterval is how often a machine is expected to log something on a log server.
	centralInterval = time.Hour
)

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

type agent struct {
	*Config
	Options
	client *client.Client
}

func newAgent(c *Config, o Options) *agent {
	if o.Transport == nil {
		o.Transport = http.DefaultTransport.(*http.Transport).Clone()
	}
	// A redirect would turn an upload into a GET, whose 200 stores nothing.
	web := &http.Client{Transport: watchdog{o.Transport}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &agent{Config: c, Options: o, client: &client.Client{Server: c.server, Token: c.token, HTTP: web}}
}

// Run runs an agent until ctx ends, which is no error, or until something happens that waiting cannot mend.
func Run(ctx context.Context, c *Config, o Options) error {
	a := newAgent(c, o)
	defer a.client.HTTP.CloseIdleConnections()
	unlock, err := a.lockState()
	if err != nil {
		return err
	}
	defer unlock()

	streams, err := a.openStreams()
	if err != nil {
		return err
	}
	if o.Once {
		var errs []error
		for _, s := range streams {
			if errs = append(errs, s.run(ctx)); ctx.Err() != nil {
				return errors.New("it was interrupted; the next run goes on from here")
			}
		}
		return errors.Join(errs...)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range streams {
		group.Go(func() error { return s.run(ctx) })
	}
	return group.Wait()
}

func (a *agent) lockState() (unlock func(), err error) {
	if err := os.MkdirAll(a.state, 0o700); err != nil {
		return nil, fmt.Errorf("state: %w", err)
	}
	lock := flock.New(filepath.Join(a.state, "LOCK"))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("state: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another agent is using the state directory %s", a.state)
	}
	return func() { _ = lock.Unlock() }, nil // ending the process frees it in any case
}

// openStreams returns them with the agent's own last, once the spools have followed any change of the configuration.
func (a *agent) openStreams() ([]*stream, error) {
	if err := a.rename(); err != nil {
		return nil, fmt.Errorf("state: %w", err)
	}
	own, centrals := a.streams()
	streams := append(centrals, own) //nolint:gocritic // centrals is clipped
	a.warnOfOrphans(streams)
	for _, s := range streams {
		if err := s.open(); err != nil {
			return nil, err
		}
	}
	own.kept = own.keptNames()
	for _, c := range centrals {
		if err := errors.Join(own.handOver(c.table, c), c.handOver(c.table, own)); err != nil {
			return nil, err
		}
	}
	return streams, nil
}

// streams returns the agent's own stream, and one for each table whose rows name their own sources.
func (a *agent) streams() (own *stream, centrals []*stream) {
	own = a.newStream(a.source, mainStream)
	for _, in := range a.inputs {
		s := own
		if in.central() {
			s = own.central(schema.Fold(in.table()))
		}
		s.inputs = append(s.inputs, in)
	}
	// One whose inputs are gone goes on, since it would hold this machine's recency back.
	for _, dir := range a.spools() {
		name, _ := url.QueryUnescape(filepath.Base(dir)) // what is not escaped is no stream's
		if table, ok := strings.CutPrefix(name, own.centralPrefix()); ok && !strings.Contains(table, ":") {
			own.central(table)
		}
	}
	return own, slices.Clip(own.centrals)
}

func (s *stream) centralPrefix() string { return mainStream + ":" + s.source + ":" }

// central returns the central stream for a table, and makes it if need be.
func (s *stream) central(table string) *stream {
	if i := slices.IndexFunc(s.centrals, func(c *stream) bool { return c.table == table }); i >= 0 {
		return s.centrals[i]
	}
	// The name outlasts a change of glob, since a stream that is abandoned holds its sources back.
	name := s.centralPrefix() + table
	if len(name) > schema.MaxNameBytes/2 {
		name = mainStream + ":" + digest(name)
	}
	c := s.newStream("", name)
	c.table, c.parent, s.centrals = table, s, append(s.centrals, c)
	return c
}

func (a *agent) spools() (dirs []string) {
	parent := filepath.Join(a.state, "spool")
	entries, _ := os.ReadDir(parent) // a first run has none, and any other failure shows when a spool is opened
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(parent, entry.Name()))
	}
	return dirs
}

// warnOfOrphans tells of batches that this agent will not send, since they are another source's.
func (a *agent) warnOfOrphans(streams []*stream) {
	for _, dir := range a.spools() {
		if slices.ContainsFunc(streams, func(s *stream) bool { return s.dir == dir }) {
			continue
		}
		if orphan, err := spool.Open(dir); err == nil {
			if _, count, _ := orphan.Waiting(); count > 1 {
				a.Log.Warn("batches from an earlier configuration were never sent; run that one with --once to send them", "spool", dir)
			}
		}
	}
}
