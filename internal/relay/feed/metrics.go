package feed

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

// Collectors returns the counts as metrics.
func (c *Counts) Collectors() []prometheus.Collector {
	read := func(n *atomic.Int64) func() float64 { return func() float64 { return float64(n.Load()) } }
	counter := func(name, help string, n *atomic.Int64) prometheus.Collector {
		return prometheus.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, read(n))
	}
	return []prometheus.Collector{
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "hitherto_feeds", Help: "Feeds being served, to relays and to clients.",
		}, read(&c.Open)),
		counter("hitherto_feed_messages_total", "Messages sent on feeds, but for keep-alives.", &c.Messages),
		counter("hitherto_feed_readings_total", "Values in those messages.", &c.Readings),
		counter("hitherto_feed_keepalives_total", "Keep-alives sent on feeds.", &c.KeepAlives),
	}
}
