package origin

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/base/watchdog"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const (
	maxRelays = 1000
	// regrowTime is the least time between two rearrangements, however fast rows come and go.
	regrowTime = 100 * time.Millisecond
)

// A directory knows the relays, and arranges them in trees.
type directory struct {
	life    context.Context
	hub     *watch.Hub
	epoch   wire.Epoch
	log     *slog.Logger
	running sync.WaitGroup
	// stale is signalled when the trees have to be arranged again.
	stale chan struct{}

	mu sync.Mutex
	// lastID starts from the epoch, so that a client which avoids a relay does not avoid another after a restart.
	lastID  coherency.NodeID
	members map[coherency.NodeID]*member
	offered *market
}

// A market is what relays are ready to serve. It is never modified.
type market struct {
	relays  map[coherency.NodeID]wire.Peer
	holders map[coherency.Item][]coherency.Holder
	// trees are as the relays were last told to form them.
	trees forest
	// replaced is closed when there is a newer one.
	replaced chan struct{}
}

func newDirectory(hub *watch.Hub, epoch wire.Epoch, log *slog.Logger) *directory {
	d := &directory{
		life: hub.Life(), hub: hub, epoch: epoch, log: log, stale: make(chan struct{}, 1),
		lastID: coherency.NodeID(epoch), members: map[coherency.NodeID]*member{},
		offered: &market{replaced: make(chan struct{})},
	}
	d.running.Go(d.arrange)
	return d
}

// wait returns once life has ended and nothing runs any more.
func (d *directory) wait() {
	d.mu.Lock()
	for _, m := range d.members {
		d.remove(m, watch.ErrClosed)
	}
	d.mu.Unlock()
	d.running.Wait()
}

func (d *directory) market() *market {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.offered
}

func (d *directory) poll(ctx context.Context, p wire.Poll) (wire.Orders, error) {
	m, news, err := d.checkIn(p)
	if err != nil {
		return wire.Orders{}, err
	}
	if news != nil {
		select {
		case <-news:
		case <-time.After(wire.Beat):
		case <-d.life.Done():
			return wire.Orders{}, watch.ErrClosed
		case <-ctx.Done():
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if ctx.Err() != nil {
		// A relay that was killed need not be waited for.
		d.remove(m, errors.New("it closed its connection"))
		return wire.Orders{}, ctx.Err()
	}
	orders := wire.Orders{Epoch: d.epoch, ID: m.ID, Revision: m.revision, Problems: m.problems()}
	if p.ID != m.ID || p.Revision != m.revision {
		orders.Links = m.links
	}
	return orders, nil
}

// checkIn notes a sign of life. If the relay has its latest orders, it returns a channel that is closed by the next.
func (d *directory) checkIn(p wire.Poll) (*member, <-chan struct{}, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := d.members[p.ID]
	if m == nil || p.Epoch != d.epoch {
		m, err := d.register(p)
		return m, nil, err
	}
	m.expiry.Reset(wire.Patience)
	if p.Revision != m.revision {
		return m, nil, nil
	}
	if p.Ready && m.readyRevision != m.revision {
		m.readyRevision, m.ready = m.revision, m.assigned
		bell.Signal(d.stale)
	}
	return m, m.revised.Next(), nil
}

func (d *directory) register(p wire.Poll) (*member, error) {
	switch {
	case d.life.Err() != nil:
		return nil, watch.ErrClosed
	case p.Fanout < 1 || len(p.Holds) > wire.MaxHolds ||
		slices.ContainsFunc(p.Holds, func(h wire.Hold) bool { return h.Tolerance < 0 }):
		return nil, refusal.Errorf(refusal.BadRequest,
			"a relay has a fanout from 1 up, and at most %d holds, with tolerances from 0 up", wire.MaxHolds)
	case len(d.members) >= maxRelays:
		return nil, refusal.Errorf(refusal.Overloaded, "the server has %d relays, which is its limit", maxRelays)
	}
	d.lastID++
	ctx, stop := context.WithCancel(d.life)
	m := &member{Peer: wire.Peer{ID: d.lastID, URL: p.URL}, fanout: p.Fanout, stop: stop}
	m.expiry = time.AfterFunc(wire.Patience, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.remove(m, watchdog.ErrSilent)
	})
	for _, h := range p.Holds {
		held := &hold{Hold: h}
		m.holds = append(m.holds, held)
		d.running.Go(func() { d.keep(ctx, held) })
	}
	d.members[m.ID] = m
	bell.Signal(d.stale)
	d.log.Info("a relay has joined", "relay", m.URL)
	return m, nil
}

// remove needs the lock.
func (d *directory) remove(m *member, why error) {
	if d.members[m.ID] == nil {
		return
	}
	delete(d.members, m.ID)
	m.expiry.Stop()
	m.stop()
	bell.Signal(d.stale)
	if d.life.Err() == nil {
		d.log.Warn("a relay has left", "relay", m.URL, "reason", why)
	}
}

// arrange keeps orders and the market up to date. It works outside the lock, so that no relay expires for waiting.
func (d *directory) arrange() {
	var trees forest
	for {
		select {
		case <-d.stale:
		case <-d.life.Done():
			return
		}
		demands, ready := d.demands()
		grown, err := trees.regrow(demands)
		if err != nil {
			d.log.Error("cannot arrange the relays", "error", err)
			continue
		}
		trees = grown
		offered, links := newMarket(demands, ready), make([][]wire.Link, len(demands))
		offered.trees = trees
		for i, demand := range demands {
			links[i] = trees.links(demand, offered.relays)
		}
		d.publish(demands, links, offered)
		_ = bell.Sleep(d.life, regrowTime) // the loop sees the end
	}
}

// demands returns what each relay wants, in order of ID, and what it last had in full.
func (d *directory) demands() (demands []demand, ready []tolerances) {
	d.mu.Lock()
	var holds [][]hold
	for _, id := range slices.Sorted(maps.Keys(d.members)) {
		m := d.members[id]
		demands, ready, holds = append(demands, demand{Peer: m.Peer, fanout: m.fanout}), append(ready, m.ready),
			append(holds, m.usableHolds())
	}
	d.mu.Unlock()
	for i := range demands {
		demands[i].items = tightest(holds[i])
	}
	return demands, ready
}

// newMarket offers what relays have already and are to keep.
func newMarket(demands []demand, ready []tolerances) *market {
	k := &market{
		relays: map[coherency.NodeID]wire.Peer{}, holders: map[coherency.Item][]coherency.Holder{},
		replaced: make(chan struct{}),
	}
	for i, d := range demands {
		k.relays[d.ID] = d.Peer
		for item, wanted := range d.items {
			if had, ok := ready[i][item]; ok {
				k.holders[item] = append(k.holders[item], coherency.Holder{Relay: d.ID, Tolerance: max(had, wanted)})
			}
		}
	}
	return k
}

func (d *directory) publish(demands []demand, links [][]wire.Link, offered *market) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, demand := range demands {
		m := d.members[demand.ID]
		if m != nil && !slices.EqualFunc(m.links, links[i], wire.Link.Equal) {
			m.revision, m.links, m.assigned = m.revision+1, links[i], demand.items
			m.revised.Ring()
		}
	}
	close(d.offered.replaced)
	d.offered = offered
}
