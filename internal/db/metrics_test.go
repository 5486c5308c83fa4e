package db_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/metric"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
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
		{"UPDATE series SET series_id = ~series_id"}, {"TRUNCATE series"},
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
		h.WriteShard(samples...)
		h.WriteShard(samples...) // a retry
	}
	h.WantRows("SELECT count(*) FROM hitherto.revisions", "[0]")
	h.WantRows(fmt.Sprintf("SELECT (epoch(recency) - %d)::INT, lateness_seconds FROM hitherto.source_tables",
		began.Unix()), "[94,0]")
	h.SetClock(h.Now().Add(15 * time.Second))
	h.WantRows("SELECT state FROM hitherto.sources", `["silent"]`)
}

// After an outage, one shard can send all that it has queued while another still waits to retry.
func TestShardsCatchUpAtTheirOwnPace(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{})
	began := h.Now()
	// send has a shard send some scrapes, which are 15 s apart, at a second.
	send := func(second int, series string, scrapes ...int) {
		h.SetClock(began.Add(time.Duration(second) * time.Second))
		for _, n := range scrapes {
			h.WriteShard(metrictest.Sample{Series: series + " instance=a", Millis: began.UnixMilli() + 15_000*int64(n)})
		}
	}
	want := func(second int) {
		t.Helper()
		h.WantRows(fmt.Sprintf("SELECT (epoch(recency) - %d)::INT, lateness_seconds, "+
			"(SELECT count(*) FROM hitherto.revisions) FROM hitherto.source_tables", began.Unix()),
			fmt.Sprintf("[%d,0,0]", second))
	}
	send(1, "x", 0)
	send(61, "x", 1, 2, 3, 4)
	send(66, "y", 0, 1, 2, 3, 4)
	want(0)
	send(77, "x", 5)
	send(78, "y", 5)
	want(75)

	// A sender that is always behind gets on all the same.
	for n := 6; n < 10; n++ {
		send(15*n+100, "x", n)
		send(15*n+101, "y", n)
	}
	want(120)
}

func TestSamplesExpire(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	began := h.Now()
	write := func(hour int, value float64) {
		h.WriteMetrics(metrictest.Sample{
			Series: "load instance=a", Millis: began.Add(time.Duration(hour) * time.Hour).UnixMilli(), Value: value,
		})
	}
	// Each has a version in the authority, and a later one.
	for value, stage := range []manifest.Stage{manifest.Authority, manifest.Sorted} {
		write(-30, float64(10+value))
		write(-1, float64(20+value))
		h.Flush(stage)
	}
	id := strings.Trim(h.Query("SELECT series_id FROM series").Rows[0], `[]"`)
	want := func(values, count string) {
		t.Helper()
		h.WantRows("SELECT value FROM metrics ORDER BY time", values)
		for range 2 { // the second time they are looked up
			ofSeries := " FROM samples WHERE name = 'load' AND instance = 'a' AND series_id = " + id
			h.WantRows("SELECT value"+ofSeries+" ORDER BY time", values)
			h.WantRows("SELECT count(*)"+ofSeries, count)
		}
	}
	h.Run("ALTER TABLE samples SET (retain = '1d')")
	want("[11] [21]", "[2]")
	h.expire()
	want("[21]", "[1]")
	write(-30, 12) // it stays until the next expiry
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged} {
		h.Flush(stage)
		want("[12] [21]", "[2]")
	}
	h.Flush(manifest.Authority)
	want("[21]", "[1]")
}

func TestDeadTargetStaysBehindUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{})
	scrape := func(instance string, up float64) {
		// The samples of one scrape are in several requests.
		h.WriteShard(h.sample("scrape_duration_seconds instance="+instance, 0.1))
		h.WriteShard(h.sample("up instance="+instance, up), h.sample("ALERTS alertname=Down instance="+instance, 1),
			h.sample("instance:load:avg5m instance="+instance, 1))
		if up == 1 {
			h.WriteShard(h.sample("load instance="+instance, 1))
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
	h.WriteShard(h.sample("up instance=dying", metric.Stale), h.sample("load instance=dead", metric.Stale))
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
	h.WriteShard(slow, h.sample("load instance=live", 2))
	h.WantRows("SELECT lateness_seconds FROM hitherto.source_tables WHERE source = 'live'", "[3]")
}
