package httpapi

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/recency"
)

// maxLateSeries keeps an outage of a large fleet from swamping Prometheus too.
const maxLateSeries = 1000

var (
	seqMetric     = prometheus.NewDesc("hitherto_seq", "The latest upload.", nil, nil)
	sourcesMetric = prometheus.NewDesc("hitherto_sources", "Sources, by their state.", []string{"state"}, nil)
	lagMetric     = prometheus.NewDesc("hitherto_source_lag_seconds", "The age of the recency of each source that is silent or behind, for the stalest of them.", []string{"source", "state"}, nil)
	lateMetric    = prometheus.NewDesc("hitherto_late_rows_total", "Rows from before their source's recency.", []string{"table", "basis"}, nil)
	rejectsMetric = prometheus.NewDesc("hitherto_rejects", "Rejects and gaps that nobody has retried or cleared.", []string{"table"}, nil)
)

// sourceMetrics looks at the sources when it is asked to.
type sourceMetrics struct{ db *db.DB }

func (sourceMetrics) Describe(out chan<- *prometheus.Desc) {
	out <- seqMetric
	out <- sourcesMetric
	out <- lagMetric
	out <- lateMetric
	out <- rejectsMetric
}

func (m sourceMetrics) Collect(out chan<- prometheus.Metric) {
	counts, late := m.db.LateSources()
	out <- prometheus.MustNewConstMetric(seqMetric, prometheus.GaugeValue, float64(m.db.Seq()))
	for _, state := range []recency.State{recency.Expected, recency.Reporting, recency.Behind, recency.Silent, recency.Retired} {
		out <- prometheus.MustNewConstMetric(sourcesMetric, prometheus.GaugeValue, float64(counts[state]), string(state))
	}
	for kind, rows := range m.db.LateRows() {
		out <- prometheus.MustNewConstMetric(lateMetric, prometheus.CounterValue, float64(rows), kind.Table, string(kind.Basis))
	}
	// The series for no table is always there, so that a sum is 0 and not absent.
	rejects := map[string]int64{"": 0}
	maps.Insert(rejects, m.db.Rejected())
	for table, rows := range rejects {
		out <- prometheus.MustNewConstMetric(rejectsMetric, prometheus.GaugeValue, float64(rows), table)
	}
	now := m.db.Now()
	for _, s := range late[:min(len(late), maxLateSeries)] {
		// One that has never vouched is at least as far behind as it has been silent.
		since := s.Recency
		if since == recency.Never {
			since = s.LastContact
		}
		out <- prometheus.MustNewConstMetric(lagMetric, prometheus.GaugeValue, now.Sub(since.Time()).Seconds(), s.Name, string(s.State))
	}
}

func newRefusalCounts() *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "hitherto_http_refusals_total", Help: "Requests that got an error, by its code."}, []string{"code"})
}
