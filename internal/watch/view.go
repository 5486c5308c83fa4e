package watch

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

// View is a subscription that the server keeps for itself, so that many can read its latest value.
type View struct {
	stop context.CancelFunc
	done chan struct{}
	// latest is nil until the first event.
	latest  atomic.Pointer[Latest]
	changed bell.Bell
}

// Latest is the last event of a view that was a value or a degradation.
type Latest struct {
	Event
	// Tag is another for each value, also across restarts.
	Tag string
}

// OpenView starts a view. If its query fails, the view is degraded until that is mended. Close it after use.
func (h *Hub) OpenView(r Request) *View {
	ctx, stop := context.WithCancel(h.life)
	v := &View{stop: stop, done: make(chan struct{})}
	go func() {
		defer close(v.done)
		for err := ctx.Err(); err == nil; err = bell.Sleep(ctx, h.Tick) {
			v.set(Latest{Event: Event{Degraded: v.follow(ctx, h, r).Error()}})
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
	v.latest.Store(&l)
	v.changed.Ring()
}

// Latest returns the view's state, and a channel that is closed when there is another.
// Just after a start, it waits for the first.
func (v *View) Latest(ctx context.Context) (Latest, <-chan struct{}, error) {
	for {
		changed := v.changed.Next()
		if latest := v.latest.Load(); latest != nil {
			return *latest, changed, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return Latest{}, nil, context.Cause(ctx)
		case <-v.done:
			return Latest{}, nil, ErrClosed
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
