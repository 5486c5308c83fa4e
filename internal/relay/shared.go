package relay

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	maxShared, maxReaders = 2_000, 20_000
	// viewLinger is how long a view is followed after it was last asked for.
	viewLinger = 5 * time.Minute
)

var errClosed = refusal.Errorf(refusal.Unavailable, "the relay is shutting down")

// sharedWatches are the watches and views that the relay follows for others. Each is followed
// with its callers' token, so that the server decides who sees what.
type sharedWatches struct {
	life    context.Context
	running sync.WaitGroup
	sent    atomic.Int64

	// mu also guards the readers and the timer of each.
	mu      sync.Mutex
	open    map[sharedKey]*sharedWatch
	readers int
}

type sharedKey struct{ token, view, watch string }

type sharedWatch struct {
	key     sharedKey
	stop    context.CancelFunc
	readers int
	idle    *time.Timer
	// latest is nil until the server has answered.
	latest  atomic.Pointer[news]
	changed bell.Bell
}

// news is a state, or why there will be no more.
type news struct {
	state wire.State
	err   error
}

// A follower calls set with each state, until it fails.
type follower func(ctx context.Context, set func(wire.State)) error

// A Reader reads a shared watch. It is not safe for concurrent use.
type Reader struct {
	all   *sharedWatches
	watch *sharedWatch
	had   *news
}

// join returns a reader of the watch with this key. A new one is kept up by follow.
func (all *sharedWatches) join(key sharedKey, follow follower) (*Reader, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	w := all.open[key]
	switch {
	case all.life.Err() != nil:
		return nil, errClosed
	case all.readers >= maxReaders || w == nil && len(all.open) >= maxShared:
		return nil, refusal.Errorf(refusal.Overloaded,
			"a relay serves at most %d clients, of %d different watches and views", maxReaders, maxShared)
	case w == nil:
		ctx, stop := context.WithCancel(all.life)
		w = &sharedWatch{key: key, stop: stop}
		all.open[key] = w
		all.running.Go(func() { all.end(w, follow(ctx, func(s wire.State) { w.set(news{state: s}) })) })
	}
	all.readers, w.readers = all.readers+1, w.readers+1
	return &Reader{all: all, watch: w}, nil
}

func (w *sharedWatch) set(n news) {
	w.latest.Store(&n)
	w.changed.Ring()
}

func (all *sharedWatches) end(w *sharedWatch, why error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.drop(w)
	if why = fromServer(why); all.life.Err() != nil {
		why = errClosed
	}
	w.set(news{err: why})
}

// drop needs the lock.
func (all *sharedWatches) drop(w *sharedWatch) {
	if w.stop(); all.open[w.key] == w {
		delete(all.open, w.key)
	}
	if w.idle != nil {
		w.idle.Stop()
	}
}

// wait returns once life has ended, and all watches with it.
func (all *sharedWatches) wait() {
	all.mu.Lock()
	clear(all.open) // and no join is still starting one
	all.mu.Unlock()
	all.running.Wait()
}

// Close leaves the watch. The last to leave ends it, though a view lingers.
func (r *Reader) Close() {
	all, w := r.all, r.watch
	all.mu.Lock()
	defer all.mu.Unlock()
	all.readers, w.readers = all.readers-1, w.readers-1
	switch {
	case w.readers > 0 || all.open[w.key] != w:
	case w.key.view == "":
		all.drop(w)
	case w.idle != nil:
		w.idle.Reset(viewLinger)
	default:
		w.idle = time.AfterFunc(viewLinger, func() {
			all.mu.Lock()
			defer all.mu.Unlock()
			if w.readers == 0 {
				all.drop(w)
			}
		})
	}
}

// Next returns the latest state that the reader has not had. If none comes
// within wire.WatchBeat, it returns one with no Value, as a sign of life.
func (r *Reader) Next(ctx context.Context) (wire.State, error) {
	s, err := r.await(ctx, time.After(wire.WatchBeat))
	if s.Value != nil {
		r.all.sent.Add(1)
	}
	return s, err
}

func (r *Reader) await(ctx context.Context, beat <-chan time.Time) (wire.State, error) {
	for {
		changed, latest := r.watch.changed.Next(), r.watch.latest.Load()
		if latest != r.had || latest != nil && latest.err != nil {
			r.had = latest
			return latest.state, latest.err
		}
		select {
		case <-changed:
		case <-beat:
			return wire.State{Degraded: latest.state.Degraded}, nil
		case <-ctx.Done():
			return wire.State{}, context.Cause(ctx)
		}
	}
}

// Watch follows a watch for a caller, as a client of the server and its relays. Close the reader after use.
func (r *Relay) Watch(ctx context.Context, token string, watch client.Watch) (*Reader, error) {
	key, err := json.Marshal(watch)
	if err != nil {
		return nil, err
	}
	follow := func(ctx context.Context, set func(wire.State)) error {
		w, err := (&client.Client{Server: r.caller.Server, Token: token, HTTP: r.caller.HTTP}).Watch(ctx, watch)
		if err != nil {
			return err
		}
		defer w.Close()
		for {
			e, err := w.Next()
			s := wire.State{Degraded: e.Reason}
			if e.Value != nil {
				s.Value, err = json.Marshal(e.Value)
			}
			if err != nil {
				return err
			}
			if e.Kind != client.EventAlive {
				set(s)
			}
		}
	}
	reader, err := r.shared.join(sharedKey{token: token, watch: string(key)}, follow)
	if err != nil {
		return nil, err
	}
	// Only the first state shows that the server has accepted it. That state is still for Next to return.
	if _, err := reader.await(ctx, nil); err != nil {
		reader.Close()
		return nil, err
	}
	reader.had = nil
	return reader, nil
}

// View returns a view's state. Only the first caller waits for the server.
func (r *Relay) View(ctx context.Context, token, name string) (wire.State, error) {
	// When the stream breaks the shared watch ends, and the next caller starts another.
	key, path := sharedKey{token: token, view: name}, wire.ViewPath+url.PathEscape(name)
	reader, err := r.shared.join(key, func(ctx context.Context, set func(wire.State)) error {
		body, err := r.callerFor(token).Open(ctx, http.MethodGet, wire.Peer{}, path, nil, nil)
		if err != nil {
			return err
		}
		events := wire.ReadEvents(body, wire.WatchPatience)
		defer events.Close()
		for {
			event, data, err := events.Next()
			var s wire.State
			if event == wire.StateEvent {
				if err = json.Unmarshal(data, &s); err == nil {
					set(s)
				}
			}
			if err != nil {
				return err
			}
		}
	})
	if err != nil {
		return wire.State{}, err
	}
	defer reader.Close()
	return reader.await(ctx, nil)
}
