package httpapi

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hitherto-db/hitherto/internal/recency"
)

// maxLateSeries keeps an outage of a large fleet from swamping Prometheus too.
const maxLateSeries = 1000

func (m databaseMetrics) sources(add sampler) {
	counts, late := m.db.LateSources()
	add(gauge, "seq", "The latest upload.", float64(m.db.Seq()), nil)
	for _, state := range []recency.State{
		recency.Expected, recency.Reporting, recency.Behind, recency.Silent, recency.Ended, recency.Retired,
	} {
		labels := prometheus.Labels{"state": string(state)}
		add(gauge, "sources", "Sources, by their state.", float64(counts[state]), labels)
	}
	for kind, rows := range m.db.LateRows() {
		add(counter, "late_rows_total", "Rows from before their source's recency.", float64(rows),
			prometheus.Labels{"table": kind.Table, "basis": string(kind.Basis)})
	}
	for table, rows := range m.db.SupersededRows() {
		add(counter, "superseded_rows_total", "Rows that were not stored, since their keys had a later time.",
			float64(rows), prometheus.Labels{"table": table})
	}
	// The series for no table is always there, so that a sum is 0 and not absent.
	rejects := map[string]int64{"": 0}
	maps.Insert(rejects, m.db.Rejected())
	for table, rows := range rejects {
		add(gauge, "rejects", "Rejects and gaps that nobody has retried or cleared.", float64(rows),
			prometheus.Labels{"table": table})
	}
	now := m.db.Now()
	for _, s := range late[:min(len(late), maxLateSeries)] {
		// One that has never vouched is at least as far behind as it has been silent.
		since := s.Recency
		if since == recency.Never {
			since = s.LastContact
		}
		const help = "The age of the recency of each source that is silent or behind, for the stalest of them."
		add(gauge, "source_lag_seconds", help, now.Sub(since.Time()).Seconds(),
			prometheus.Labels{"source": s.Name, "state": string(s.State)})
	}
}

func newRefusalCounts() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "hitherto_http_refusals_total", Help: "Requests that got an error, by its code.",
	}, []string{"code"})
}
