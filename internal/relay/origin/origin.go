// Package origin is the server's side of relays. It is the root of their trees, tells each
// relay where to get its items, and plans how clients are to put watches together from them.
//
// The server alone sees true values, so it alone decides: relays and clients do as
// they are told, and say when they cannot. Nothing here outlives the process.
package origin

import (
	"context"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/relay/feed"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const (
	// tick is the unit of time of the statistics: items that move within one move together.
	tick = 50 * time.Millisecond
	// maxIdleTicks is enough of them for the statistics to have forgotten everything.
	maxIdleTicks = 10_000
)

// An Origin is safe for concurrent use.
type Origin struct {
	hub       *watch.Hub
	epoch     wire.Epoch
	node      *feed.Node
	directory *directory
	motion    motion
	// planning keeps the watches that are planned again at once from taking every core.
	planning chan struct{}

	sent feed.Counts
	// plans counts those sent, and planned the watches that have one now.
	plans, planned atomic.Int64
}

// New starts an origin. Its feeds, polls and streams end when the hub is closed.
func New(hub *watch.Hub, log *slog.Logger) *Origin {
	o := &Origin{hub: hub, epoch: wire.Epoch(1 + rand.Uint64N(1<<52)), planning: make(chan struct{}, 2)}
	node, supply := feed.NewRoot(o.epoch, &o.sent)
	o.node, o.directory = node, newDirectory(hub, o.epoch, log)
	context.AfterFunc(hub.Life(), node.Close)
	var copies []feed.Copy
	hub.Listen(func(seq schema.Seq, changes []watch.ItemValue) {
		copies = copies[:0]
		for _, c := range changes {
			copies = append(copies, feed.Copy{Item: c.Item, Value: c.Value})
		}
		supply.Set(int64(seq), copies)
		o.motion.observe(changes)
	})
	return o
}

// Wait returns once the origin has stopped. Close the hub first.
func (o *Origin) Wait() { o.directory.wait() }

// Feed opens a feed of exact values.
func (o *Origin) Feed(r wire.FeedRequest) (*feed.Feed, error) { return o.node.Open(r) }

// Poll answers a relay. Its URL must be one that others can use.
func (o *Origin) Poll(ctx context.Context, p wire.Poll) (wire.Orders, error) {
	return o.directory.poll(ctx, p)
}

// Collectors returns the origin's metrics.
func (o *Origin) Collectors() []prometheus.Collector {
	return append(o.sent.Collectors(),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "hitherto_relays", Help: "Relays that are registered."},
			func() float64 { return float64(len(o.directory.market().relays)) }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "hitherto_planned_watches", Help: "Watches that their clients now put together from feeds.",
		},
			func() float64 { return float64(o.planned.Load()) }),
		prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "hitherto_plans_total", Help: "Plans sent to clients."},
			func() float64 { return float64(o.plans.Load()) }),
	)
}

// motion learns how items move. It catches up with the clock when it is used, so an idle server does nothing.
type motion struct {
	mu         sync.Mutex
	statistics coherency.Statistics
	ticked     time.Time
}

func (m *motion) catchUp() {
	now := time.Now().Truncate(tick)
	for range min(now.Sub(m.ticked)/tick, maxIdleTicks) {
		m.statistics.Tick()
	}
	m.ticked = now
}

func (m *motion) observe(changes []watch.ItemValue) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.catchUp()
	for _, c := range changes {
		if math.IsNaN(c.Value) {
			m.statistics.Forget(c.Item)
		} else {
			m.statistics.Observe(c.Item, c.Value)
		}
	}
}

func (m *motion) of(items []coherency.Item) *coherency.Statistics {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.catchUp()
	return m.statistics.Select(items)
}
