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
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	maxMirrors, maxReaders = 2_000, 20_000
	// viewLinger is how long a view is followed after it was last asked for.
	viewLinger = 5 * time.Minute
)

var errClosed = refusal.Errorf(refusal.Unavailable, "the relay is shutting down")

// mirrors are the watches and views that the relay follows for others. Each is followed
// with its callers' token, so that the server decides who sees what.
type mirrors struct {
	ctx     context.Context
	running sync.WaitGroup
	sent    atomic.Int64

	// mu also guards each mirror.
	mu      sync.Mutex
	open    map[mirrorKey]*mirror
	readers int
}

type mirrorKey struct{ token, view, watch string }

type mirror struct {
	key     mirrorKey
	stop    context.CancelFunc
	linger  time.Duration
	idle    *time.Timer
	readers int

	// changed is closed by the next state, or by err, which is why the mirror has ended. version counts states.
	state   wire.State
	version int
	err     error
	changed chan struct{}
}

// A Reader follows a mirror. It is not safe for concurrent use.
type Reader struct {
	all     *mirrors
	mirror  *mirror
	version int
}

// join returns a reader of the mirror with this key, once that has a state. A new mirror is kept up by follow.
func (ms *mirrors) join(ctx context.Context, key mirrorKey, linger time.Duration, follow func(context.Context, func(wire.State)) error) (*Reader, error) {
	r, err := ms.newReader(key, linger, follow)
	if err != nil {
		return nil, err
	}
	if _, err := r.await(ctx, nil); err != nil {
		r.Close()
		return nil, err
	}
	r.version = 0
	return r, nil
}

func (ms *mirrors) newReader(key mirrorKey, linger time.Duration, follow func(context.Context, func(wire.State)) error) (*Reader, error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	m := ms.open[key]
	switch {
	case ms.ctx.Err() != nil:
		return nil, errClosed
	case ms.readers >= maxReaders || m == nil && len(ms.open) >= maxMirrors:
		return nil, refusal.Errorf(refusal.Overloaded, "a relay serves at most %d clients, of %d different watches and views", maxReaders, maxMirrors)
	case m == nil:
		ctx, stop := context.WithCancel(ms.ctx)
		m = &mirror{key: key, stop: stop, linger: linger, changed: make(chan struct{})}
		ms.open[key] = m
		ms.running.Go(func() {
			ms.set(m, wire.State{}, fromServer(follow(ctx, func(s wire.State) { ms.set(m, s, nil) })))
		})
	}
	ms.readers, m.readers = ms.readers+1, m.readers+1
	return &Reader{all: ms, mirror: m}, nil
}

func (ms *mirrors) set(m *mirror, s wire.State, err error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if err != nil {
		ms.drop(m)
	}
	if ms.ctx.Err() != nil {
		err = errClosed
	}
	close(m.changed)
	m.state, m.version, m.err, m.changed = s, m.version+1, err, make(chan struct{})
}

// drop needs the lock.
func (ms *mirrors) drop(m *mirror) {
	if m.stop(); ms.open[m.key] == m {
		delete(ms.open, m.key)
	}
	if m.idle != nil {
		m.idle.Stop()
	}
}

// wait returns once ctx has ended, and all mirrors with it.
func (ms *mirrors) wait() {
	ms.mu.Lock()
	for _, m := range ms.open {
		ms.drop(m)
	}
	ms.mu.Unlock()
	ms.running.Wait()
}

// Close lets go of the mirror.
func (r *Reader) Close() {
	ms, m := r.all, r.mirror
	ms.mu.Lock()
	defer ms.mu.Unlock()
	ms.readers, m.readers = ms.readers-1, m.readers-1
	switch {
	case m.readers > 0 || m.err != nil:
	case m.idle != nil:
		m.idle.Reset(m.linger)
	default:
		m.idle = time.AfterFunc(m.linger, func() {
			ms.mu.Lock()
			defer ms.mu.Unlock()
			if m.readers == 0 {
				ms.drop(m)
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
	for m := r.mirror; ; {
		r.all.mu.Lock()
		state, version, err, changed := m.state, m.version, m.err, m.changed
		r.all.mu.Unlock()
		if version != r.version || err != nil {
			r.version = version
			return state, err
		}
		select {
		case <-changed:
		case <-beat:
			return wire.State{Degraded: state.Degraded}, nil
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
	return r.mirrors.join(ctx, mirrorKey{token: token, watch: string(key)}, 0, func(ctx context.Context, set func(wire.State)) error {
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
	})
}

// View returns how a view stands. Only the first caller waits for the server.
func (r *Relay) View(ctx context.Context, token, name string) (wire.State, error) {
	// When the stream breaks the mirror ends, and the next caller starts another.
	reader, err := r.mirrors.join(ctx, mirrorKey{token: token, view: name}, viewLinger, func(ctx context.Context, set func(wire.State)) error {
		body, err := r.callerFor(token).Open(ctx, http.MethodGet, wire.Peer{}, wire.ViewPath+url.PathEscape(name), nil, nil)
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
