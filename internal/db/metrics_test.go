package db_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

// sample is one of now.
func (h *harness) sample(series string, value float64) metrictest.Sample {
	return metrictest.Sample{Series: series, Millis: h.Now().UnixMilli(), Value: value}
}

func TestEverySampleHasItsSeries(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	scrape := func() {
		for range 2 {
			h.SetClock(h.Now().Add(time.Second))
			h.WriteMetrics(h.sample("load instance=a", 1), h.sample("load instance=b", 2))
		}
	}
	const orphans = "SELECT count(*) FROM samples ANTI JOIN series USING (name, instance, series_id)"
	for _, statements := range [][]string{
		nil, {"DROP TABLE series"}, {"DELETE FROM series WHERE instance = 'a'"},
		{"DROP TABLE samples", "DROP TABLE series"}, {"ALTER TABLE series ADD COLUMN value TEXT"},
	} {
		scrape()
		if h.Peer != nil {
			h.roam()
		}
		h.Run(statements...)
		if h.Peer != nil {
			h.roam()
		}
		h.WriteMetrics(h.sample("load instance=a", 3), h.sample("load instance=b", 4))
		h.WantRows(orphans, "[0]")
	}

	// A series that is known is not written again, until it has been away for two generations.
	const written = "SELECT instance, _seq FROM series ORDER BY 1"
	scrape()
	before := h.Query(written).Rows
	for range 3 {
		h.SetClock(h.Now().Add(61 * time.Minute))
		h.WriteMetrics(h.sample("load instance=a", 5))
	}
	last := h.WriteMetrics(h.sample("load instance=b", 6))
	h.WantRows(written, fmt.Sprintf(`%s ["b",%d]`, before[0], last.Seq))
}

// Each shard of a Prometheus sends some of the series of each scrape, and neither waits for the other.
func TestShardsDoNotClaimEachOthersSamples(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{})
	began := h.Now()
	for second := 4; second < 100; second++ {
		h.SetClock(began.Add(time.Duration(second) * time.Second))
		series, flushes := map[int]string{0: "x instance=a", 3: "y instance=a"}[second%5]
		if !flushes {
			continue
		}
		var samples []metrictest.Sample
		for back := range int64(5) {
			samples = append(samples, metrictest.Sample{Series: series, Millis: h.Now().UnixMilli() - 1000*back})
		}
		h.WriteMetrics(samples...)
		h.WriteMetrics(samples...) // a retry
	}
	h.WantRows("SELECT count(*) FROM hitherto.revisions", "[0]")
	h.WantRows(fmt.Sprintf("SELECT (epoch(recency) - %d)::INT, lateness_seconds FROM hitherto.source_tables",
		began.Unix()), "[94,0]")
	h.SetClock(h.Now().Add(15 * time.Second))
	h.WantRows("SELECT state FROM hitherto.sources", `["silent"]`)
}

func TestDeadTargetStaysBehindUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{})
	scrape := func(instance string, up float64) {
		// The samples of one scrape are in several requests.
		h.WriteMetrics(h.sample("scrape_duration_seconds instance="+instance, 0.1))
		h.WriteMetrics(h.sample("up instance="+instance, up), h.sample("ALERTS alertname=Down instance="+instance, 1),
			h.sample("instance:load:avg5m instance="+instance, 1))
		if up == 1 {
			h.WriteMetrics(h.sample("load instance="+instance, 1))
		}
	}
	began := h.Now()
	for round := range 10 {
		h.SetClock(began.Add(time.Duration(round) * 15 * time.Second))
		scrape("live", 1)
		scrape("dying", float64(min(max(6-round, 0), 1)))
		scrape("dead", 0)
	}
	since := fmt.Sprintf("SELECT source, state, (epoch(recency) - %d)::INT, (epoch(last_contact) - %[1]d)::INT "+
		"FROM hitherto.sources ORDER BY 1", began.Unix())
	h.WantRows(since, `["dead","expected",null,null] ["dying","silent",75,75] ["live","reporting",135,135]`)
	h.WantRows("SELECT instance, count(*) FROM metrics WHERE name = 'up' AND value = 0 GROUP BY 1 ORDER BY 1",
		`["dead",10] ["dying",4]`)
	listed := func(name string) string {
		return fmt.Sprint(slices.Sorted(maps.Keys(h.Query("FROM metrics WHERE name = '" + name + "'").Listed())))
	}
	up, load := listed("up"), listed("load")
	if up != "[dead dying live]" || load != "[dying live]" {
		t.Errorf("up lists %s, and load %s", up, load)
	}

	h.SetClock(h.Now().Add(15 * time.Second))
	h.WriteMetrics(h.sample("up instance=dying", metric.Stale), h.sample("load instance=dead", metric.Stale))
	h.SetClock(h.Now().Add(2 * time.Minute))
	scrape("live", 1)
	h.Must(h.EndSources(t.Context()))
	if up := listed("up"); up != "[dead live]" {
		t.Errorf("after a target is removed, up lists %s", up)
	}
	h.WantRows("SELECT count(*) FROM metrics WHERE isnan(value)", "[0]")

	// A rule that is slow to run teaches lateness all the same.
	slow := h.sample("instance:load:avg5m instance=live", 2)
	slow.Millis -= 3000
	h.WriteMetrics(slow, h.sample("load instance=live", 2))
	h.WantRows("SELECT lateness_seconds FROM hitherto.source_tables WHERE source = 'live'", "[3]")
}
