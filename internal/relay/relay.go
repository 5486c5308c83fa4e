// Package relay holds items at a tolerance, and serves feeds, watches and views from memory.
//
// A relay decides nothing: the server tells it where to get each item. It keeps
// nothing on disk, and never passes off a copy as closer than it is.
package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/base/retry"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
)

// A Relay is safe for concurrent use.
type Relay struct {
	config Config
	log    *slog.Logger
	caller wire.Caller

	sent     feed.Counts
	received atomic.Int64
	fidelity fidelity
	access   access
	shared   sharedWatches
	// node is nil until the relay has registered.
	node atomic.Pointer[feed.Node]

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start starts a relay, which keeps trying to reach its server until ctx ends or it is closed.
// Unless the configuration has a URL, others are told to find it at address.
func Start(ctx context.Context, config Config, address string, log *slog.Logger) *Relay {
	config.URL = wire.BaseURL(cmp.Or(config.URL, address))
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}
	r := &Relay{config: config, log: log, caller: wire.Caller{
		HTTP: &http.Client{Transport: transport}, Server: wire.BaseURL(config.Server), Token: config.Token,
		Refusal: readRefusal,
	}}
	ctx, stop := context.WithCancel(ctx)
	r.stop, r.shared.life, r.shared.open = stop, ctx, map[sharedKey]*sharedWatch{}
	r.access.accepted = cache.New[credential, time.Time](maxTokens)
	r.access.rechecks = cache.New[string, recheck](maxTokens)
	r.running.Go(func() { r.run(ctx) })
	r.running.Go(func() { r.fidelity.sample(ctx) })
	return r
}

// Close leaves the trees, and ends all feeds and watches.
func (r *Relay) Close() {
	r.stop()
	r.running.Wait()
	r.shared.wait()
	r.caller.HTTP.CloseIdleConnections()
}

// Feed opens a feed for a caller that has access.
func (r *Relay) Feed(request wire.FeedRequest) (*feed.Feed, error) {
	node := r.node.Load()
	if node == nil {
		return nil, refusal.Errorf(refusal.Unavailable, "the relay has not reached its server yet")
	}
	return node.Open(request)
}

func (r *Relay) run(ctx context.Context) {
	reg := r.register(wire.Orders{})
	defer func() { reg.end() }()
	backoff := retry.Backoff{Limit: time.Second}
	var logged []string
	warn := func(message string, problems ...string) {
		for _, p := range problems {
			if !slices.Contains(logged, p) && ctx.Err() == nil {
				r.log.Warn(message, "error", p)
			}
		}
		logged = problems
	}
	for ctx.Err() == nil {
		orders, err := r.poll(ctx, reg)
		if err != nil {
			// The links stay: each finds out for itself whether it still leads to the server.
			warn("cannot register with the server, and will try again", err.Error())
			_ = backoff.Wait(ctx, 0) // the loop sees the end
			continue
		}
		backoff.Reset()
		if orders.Epoch != reg.epoch || orders.ID != reg.id {
			reg.end()
			reg = r.register(orders)
			r.node.Store(reg.node)
			r.log.Info("registered", "server", r.caller.Server, "epoch", reg.epoch, "id", reg.id)
		}
		warn("a hold comes to nothing, and will be tried again", orders.Problems...)
		if orders.Revision != reg.revision {
			reg.obey(ctx, orders)
			r.fidelity.uplinks.Store(new(reg.uplinks))
		}
	}
}

func (r *Relay) poll(ctx context.Context, reg *registration) (orders wire.Orders, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*wire.Patience)
	defer cancel()
	body, err := r.caller.Open(ctx, http.MethodPost, wire.Peer{}, wire.PollPath, wire.Poll{
		Epoch: reg.epoch, ID: reg.id, Revision: reg.revision, Ready: reg.ready(),
		URL: r.config.URL, Fanout: r.config.Fanout, Holds: r.config.Holds,
	}, nil)
	if err == nil {
		err = readJSON(body, &orders)
	}
	return orders, err
}

// readJSON reads a body to its end, so that the connection can be used again, and closes it.
func readJSON(body io.ReadCloser, reply any) error {
	defer body.Close() //nolint:errcheck // nothing was written
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, reply)
}

// readRefusal keeps the status and the code, so that a caller can be told just what the server said.
func readRefusal(response *http.Response) error {
	var reply struct{ Error client.Error }
	if readJSON(response.Body, &reply) != nil || reply.Error.Message == "" {
		return fmt.Errorf("%s answered %s", response.Request.URL.Host, response.Status)
	}
	reply.Error.Status = response.StatusCode
	return &reply.Error
}
