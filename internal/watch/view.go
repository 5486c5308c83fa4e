package watch

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"
)

// View is a subscription that the server keeps for itself, so that many can read its latest value.
type View struct {
	stop context.CancelFunc
	done chan struct{}

	mu      sync.Mutex
	latest  Latest
	changed chan struct{}
}

// Latest is the last event of a view that was a value or a degradation.
type Latest struct {
	Event
	// Tag is another for each value, also across restarts.
	Tag string
}

// OpenView starts a view. If its query fails, the view is degraded until that is mended. Close it after use.
func (h *Hub) OpenView(r Request) *View {
	v := &View{done: make(chan struct{}), changed: make(chan struct{})}
	var ctx context.Context
	ctx, v.stop = context.WithCancel(h.life)
	go func() {
		defer close(v.done)
		for ctx.Err() == nil {
			v.set(Latest{Event: Event{Degraded: v.follow(ctx, h, r).Error()}})
			select {
			case <-time.After(h.Tick):
			case <-ctx.Done():
			}
		}
	}()
	return v
}

func (v *View) follow(ctx context.Context, h *Hub, r Request) error {
	s, err := h.subscribe(ctx, r)
	if err != nil {
		return err
	}
	defer s.Close()
	for run, n := rand.Text()[:10], 1; ; n++ {
		e, err := s.Next(ctx)
		if err != nil {
			return err
		}
		if e != (Event{}) {
			v.set(Latest{e, fmt.Sprint(run, "-", n)})
		}
	}
}

func (v *View) set(l Latest) {
	v.mu.Lock()
	defer v.mu.Unlock()
	close(v.changed)
	v.latest, v.changed = l, make(chan struct{})
}

// Latest returns the view's state, and a channel that is closed when there is another. Just after a start, it waits for the first.
func (v *View) Latest(ctx context.Context) (Latest, <-chan struct{}, error) {
	for {
		v.mu.Lock()
		latest, changed := v.latest, v.changed
		v.mu.Unlock()
		if latest.Event != (Event{}) {
			return latest, changed, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return latest, nil, context.Cause(ctx)
		case <-v.done:
			return latest, nil, errClosed
		}
	}
}

// Done is closed when the view or its hub is.
func (v *View) Done() <-chan struct{} { return v.done }

// Close ends the view.
func (v *View) Close() {
	v.stop()
	<-v.done
}
