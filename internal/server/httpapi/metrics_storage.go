package httpapi

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/hitherto-db/hitherto/internal/db"
)

// storageMetrics has the faults of the disk.
type storageMetrics struct{ db *db.DB }

func (m storageMetrics) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

func (m storageMetrics) Collect(out chan<- prometheus.Metric) {
	add := func(name, help string, value int) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("hitherto_storage_"+name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	full := 0
	if m.db.DiskFull() {
		full = 1
	}
	add("full", "1 while the disk has no room for uploads.", full)
	add("damaged_files", "Table files that are known to be missing or damaged.", len(m.db.Damage()))
}
