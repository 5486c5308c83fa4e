package httpapi

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

func newMetrics(own ...prometheus.Collector) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collectors.NewGoCollector())
	registry.MustRegister(own...)
	return registry
}

func engineMetrics(database *db.DB) prometheus.Collector {
	return collectors.NewProcessCollector(collectors.ProcessCollectorOpts{
		Namespace: "hitherto_engine", PidFn: func() (int, error) { return database.EnginePID(), nil },
	})
}

func (a *api) serveMetrics(w http.ResponseWriter, r *http.Request) (any, error) {
	metrics := a.metrics
	if grantOf(r).Limit().Any() {
		metrics = prometheus.NewRegistry()
		metrics.MustRegister(databaseMetrics{a.dbFor(r)})
	}
	promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil, nil
}

const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

// sampler adds a sample to a scrape.
type sampler func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels)

// databaseMetrics measures the database when it is asked to.
type databaseMetrics struct{ db *db.DB }

// Describe names none, since some come and go.
func (databaseMetrics) Describe(chan<- *prometheus.Desc) {}

func (m databaseMetrics) Collect(out chan<- prometheus.Metric) {
	under := func(prefix string) sampler {
		return func(kind prometheus.ValueType, name, help string, value float64, labels prometheus.Labels) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, nil, labels), kind, value)
		}
	}
	m.sources(under("hitherto_"))
	if m.db.Limited() { // the rest measure all of it
		return
	}
	m.backend(under("hitherto_"))
	m.storage(under("hitherto_storage_"))
	m.pipeline(under("hitherto_pipeline_"))
	m.watches(under("hitherto_watch_"))
	under("hitherto_alerts_")(counter, "failed_deliveries_total", "Requests to receivers of alerts that failed.",
		float64(m.db.Alerting().Refused.Load()), nil)
}

func (m databaseMetrics) pipeline(add sampler) {
	totals := m.db.Pipeline().Journal().Totals
	for _, kind := range []schedule.Kind{schedule.Sort, schedule.Merge, schedule.Fold, schedule.Expire} {
		labels := prometheus.Labels{"kind": string(kind)}
		add(counter, "steps_total", "Steps that were done.", float64(totals[kind].Steps), labels)
		add(counter, "seconds_total", "The time that they took.", totals[kind].Took.Seconds(), labels)
		add(counter, "written_bytes_total",
			"The size of the files that they wrote.", float64(totals[kind].Written), labels)
	}
	goals := map[schedule.Standing]int{schedule.Met: 0, schedule.AtRisk: 0, schedule.GivenUp: 0}
	for _, v := range m.db.Goals() {
		goals[v.Standing]++
	}
	for standing, count := range goals {
		add(gauge, "goals", "Goals, by how they stand.", float64(count), prometheus.Labels{"state": string(standing)})
	}
	add(gauge, "refusing", "1 while the pipeline is so far behind that uploads have to wait.",
		float64(min(1, len(m.db.Pipeline().Refusals(pace.Normal)))), nil)
	add(gauge, "refusing_low", "1 while it is so far behind that those of low priority do.",
		float64(min(1, len(m.db.Pipeline().Refusals(pace.Low)))), nil)
}

// backend has whatever the backend measures.
func (m databaseMetrics) backend(add sampler) {
	for _, meter := range m.db.Meters() {
		kind := gauge
		if meter.Counter {
			kind = counter
		}
		add(kind, meter.Name, meter.Help, meter.Value, nil)
	}
}

// storage has the faults of the disk.
func (m databaseMetrics) storage(add sampler) {
	full := 0.0
	if m.db.DiskFull() {
		full = 1
	}
	add(gauge, "full", "1 while the disk has no room for uploads.", full, nil)
	add(gauge, "state_bytes", "Memory for the senders' _state and closed streams.", float64(m.db.StateBytes()), nil)
	add(gauge, "damaged_files", "Table files that are known to be missing or damaged.",
		float64(len(m.db.Damage())), nil)
}

func (m databaseMetrics) watches(add sampler) {
	s := m.db.Watches().Stats()
	add(gauge, "subscriptions", "Open watches and views.", float64(s.Subscriptions), nil)
	for route, count := range map[string]int{"compiled": s.Compiled, "any": s.Watches - s.Compiled} {
		add(gauge, "queries", "Different queries that are watched, by route.", float64(count),
			prometheus.Labels{"route": route})
	}
	add(gauge, "mirror_bytes", "Memory for the groups and numbers of compiled watches.", float64(s.KeptBytes), nil)
	add(counter, "updates_total", "Rows that compiled watches and relays were shown.", float64(s.Updates), nil)
	add(counter, "runs_total", "Times that a watch's query was run.", float64(s.Runs), nil)
	for event, count := range map[string]int64{"value": s.Values, "alive": s.Alive, "degraded": s.Degraded} {
		add(counter, "messages_total", "Events for subscribers.", float64(count), prometheus.Labels{"event": event})
	}
	add(counter, "seconds_total", "The time of all subscriptions together.", s.WatchedSeconds, nil)
	add(counter, "out_of_bound_seconds_total", "That part of it in which one was degraded, or had a value on its way.",
		s.OutSeconds, nil)
	fidelity := 1.0
	if s.WatchedSeconds > 0 {
		fidelity -= s.OutSeconds / s.WatchedSeconds
	}
	add(gauge, "fidelity", "The share of their time in which subscriptions were within their bounds, since the start.",
		fidelity, nil)
}
