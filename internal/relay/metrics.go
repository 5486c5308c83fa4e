package relay

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hitherto-db/hitherto/internal/base/bell"
)

const sampleTime = 50 * time.Millisecond

// fidelity measures the share of time for which items are known to be within their tolerance.
type fidelity struct {
	uplinks atomic.Pointer[[]*uplink]
	// Both count milliseconds, once for each item.
	held, within atomic.Int64
}

// items counts those that the relay is to hold, and those that it now has within their tolerance.
func (f *fidelity) items() (held, within int64) {
	if uplinks := f.uplinks.Load(); uplinks != nil {
		for _, u := range *uplinks {
			if held += int64(len(u.Items)); u.tight() {
				within += int64(len(u.Items))
			}
		}
	}
	return held, within
}

func (f *fidelity) sample(ctx context.Context) {
	for last := time.Now(); bell.Sleep(ctx, sampleTime) == nil; {
		now := time.Now()
		held, within := f.items()
		f.held.Add(held * now.Sub(last).Milliseconds())
		// Time in which the process did not run counts against it.
		f.within.Add(within * min(now.Sub(last), 4*sampleTime).Milliseconds())
		last = now
	}
}

// Collectors returns the relay's metrics.
func (r *Relay) Collectors() []prometheus.Collector {
	gauge := func(name, help string, read func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "hitherto_relay_" + name, Help: help}, read)
	}
	counter := func(name, help string, n *atomic.Int64, per float64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: "hitherto_relay_" + name, Help: help},
			func() float64 { return float64(n.Load()) / per })
	}
	f := &r.fidelity
	return append(r.sent.Collectors(),
		counter("received_messages_total", "Messages from parents and standbys, but for keep-alives.", &r.received, 1),
		counter("watch_messages_total", "Values sent on plain watches.", &r.shared.sent, 1),
		counter("item_seconds_total", "Time for which items were to be held, added up over them.", &f.held, 1000),
		counter("item_seconds_within_total", "Time for which items were within their tolerance, added up over them.",
			&f.within, 1000),
		gauge("fidelity", "The share of time for which items were within their tolerance, since the relay started.",
			func() float64 {
				if within, held := f.within.Load(), f.held.Load(); held > 0 {
					return float64(within) / float64(held)
				}
				return 1
			}),
		gauge("items", "Items that the relay is to hold.", func() float64 {
			held, _ := f.items()
			return float64(held)
		}),
		gauge("items_within", "Items that it has within their tolerance.", func() float64 {
			_, within := f.items()
			return float64(within)
		}),
	)
}
