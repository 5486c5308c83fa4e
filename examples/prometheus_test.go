package examples_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

const scrapeInterval = 200 * time.Millisecond

// oddMetrics are served by each exporter, beside its own.
const oddMetrics = `# HELP odd Values that a careless receiver would change.
# TYPE odd gauge
odd{text="a \"b\"\nc\\ é",Upper="1"} -1.2345678901234567e-300
odd{text="infinite"} +Inf
odd{text="no number"} NaN
`

func TestPrometheus(t *testing.T) {
	for _, program := range []string{"prometheus", "prometheus-node-exporter"} {
		_, err := exec.LookPath(program)
		if err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") != "1" {
			t.Skip(err)
		}
	}
	t.Parallel()
	data, address, own := t.TempDir(), porttest.Address(t), porttest.Address(t)
	s := &site{t, t.TempDir(), "http://" + address}
	page, m := s.open("prometheus"), s.machine("monitor")
	running := func(program string, args ...string) (kill func()) {
		cmd := s.command(program, args...)
		start(t, cmd)
		return func() {
			check(t, cmd.Process.Kill())
			_ = cmd.Wait() // it reports only that
		}
	}
	serve := func() (kill func()) { return running(hitherto.Path(), "serve", "--data", data, "--http", address) }

	first, err := porttest.Reserve(3)
	check(t, err)
	edits := []string{
		"15s", duration(scrapeInterval), "http://hitherto:7420", s.server,
		"# authorization", "metadata_config: {send_interval: 1s}\n    queue_config: " +
			"{min_shards: 4, max_samples_per_send: 20, batch_send_deadline: 100ms, max_backoff: 100ms}\n    #",
	}
	var stops []func()
	for i, name := range []string{"db-1:9100", "web-1:9100", "web-2:9100"} {
		edits = append(edits, name, porttest.Loopback(first+i))
		page.replace(name, porttest.Loopback(first+i))
		stops = append(stops, running("prometheus-node-exporter", "--web.listen-address", porttest.Loopback(first+i),
			"--web.disable-exporter-metrics", "--collector.disable-defaults", "--collector.time",
			"--collector.textfile", "--collector.textfile.directory",
			filepath.Dir(m.write("/text/odd.prom", oddMetrics))))
	}
	kill := serve()
	running("prometheus", "--config.file", m.install("prometheus/prometheus.yml", edits...),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", own)
	p := monitoring{t, &client.Client{Server: s.server}, own}
	scraped := func(times int) {
		eventually(t, func() error {
			return s.answers(fmt.Sprintf("SELECT count(*) FROM (SELECT instance FROM metrics WHERE name = 'up' AND "+
				"value = 1 GROUP BY 1 HAVING count(*) >= %d)", times), "3")
		})
	}

	scraped(3)
	kill()
	serve()
	scraped(10)
	stops[0]()
	p.wantBehind(porttest.Loopback(first), time.Now())
	page.show("furthest_behind")
	now := time.Now().Truncate(time.Millisecond)
	eventually(t, func() error {
		return s.answers("SELECT value FROM metrics WHERE name = 'up' AND instance = '"+porttest.Loopback(first)+
			"' ORDER BY time DESC LIMIT 1", "0")
	})
	eventually(t, func() error { return p.compareSamples(now) })
	p.compareRates(now)
	eventually(t, func() error {
		return s.answers("SELECT type, help FROM metric_metadata WHERE name = 'odd'",
			"gauge,Values that a careless receiver would change.")
	})
}

func duration(d time.Duration) string { return fmt.Sprint(d.Milliseconds(), "ms") }

// monitoring is a server, and the address of the Prometheus that writes to it.
type monitoring struct {
	t *testing.T
	*client.Client
	prometheus string
}

// each scans every row into the same places, and calls visit on it.
func (m monitoring) each(sql string, params []any, visit func(), into ...any) *client.Report {
	m.t.Helper()
	rows, err := m.Query(m.t.Context(), client.Query{SQL: sql, Params: params})
	check(m.t, err)
	defer rows.Close()
	for rows.Next() {
		check(m.t, rows.Scan(into...))
		visit()
	}
	summary, err := rows.Summary()
	check(m.t, err)
	return summary.Report
}

// wantBehind checks that a stopped instance alone holds up an answer that reaches three scrapes further.
func (m monitoring) wantBehind(instance string, stopped time.Time) {
	bound := []any{stopped.Add(3 * scrapeInterval).Truncate(time.Microsecond)}
	eventually(m.t, func() error {
		r := m.each("SELECT count(*) FROM metrics WHERE name = 'node_time_seconds' AND time < $1", bound, func() {},
			new(int))
		if r.Pending.Count > 1 {
			return fmt.Errorf("pending are %+v", r.Pending)
		}
		if r.Final || r.Pending.Sources[0].Source != instance || r.Pending.Sources[0].Recency.After(stopped) {
			m.t.Fatalf("%s stopped at %v, but pending are %+v", instance, stopped, r.Pending)
		}
		return nil
	})
}

type promSeries struct {
	Metric map[string]string
	Value  [2]any
	Values [][2]any
}

func (m monitoring) ask(expression string, at time.Time) []promSeries {
	form := url.Values{"query": {expression}, "time": {at.Format(time.RFC3339Nano)}}
	request, err := http.NewRequestWithContext(m.t.Context(), http.MethodGet,
		"http://"+m.prometheus+"/api/v1/query?"+form.Encode(), nil)
	check(m.t, err)
	response, err := http.DefaultClient.Do(request)
	check(m.t, err)
	var reply struct{ Data struct{ Result []promSeries } }
	check(m.t, errors.Join(json.NewDecoder(response.Body).Decode(&reply), response.Body.Close()))
	return reply.Data.Result
}

func (m monitoring) number(text any) float64 {
	value, err := strconv.ParseFloat(text.(string), 64)
	check(m.t, err)
	return value
}

// compareSamples returns an error unless both have the same, each once.
func (m monitoring) compareSamples(until time.Time) error {
	counts := map[string]int{}
	for _, series := range m.ask(`{job="node"}[1h]`, until) {
		for _, sample := range series.Values {
			counts[fmt.Sprint(series.Metric, int64(math.Round(sample[0].(float64)*1000)), m.number(sample[1]))]++
		}
	}
	all := len(counts)
	var at time.Time
	var instance, name, labels, value string
	const sql = "SELECT time, instance, name, labels::TEXT, value::TEXT FROM metrics WHERE time <= $1"
	m.each(sql, []any{until}, func() {
		series := map[string]string{"__name__": name}
		check(m.t, json.Unmarshal([]byte(labels), &series))
		if series["instance"] != instance {
			m.t.Fatalf("%v is under %s", series, instance)
		}
		counts[fmt.Sprint(series, at.UnixMilli(), m.number(value))]--
	}, &at, &instance, &name, &labels, &value)
	maps.DeleteFunc(counts, func(_ string, surplus int) bool { return surplus == 0 })
	if all == 0 || len(counts) > 0 {
		return fmt.Errorf("of %d samples, these differ: %.2000v", all, slices.Sorted(maps.Keys(counts)))
	}
	return nil
}

// compareRates takes a window with samples near both its ends, so that Prometheus extrapolates to all of it.
// The exporters' clocks stand for a counter.
func (m monitoring) compareRates(until time.Time) {
	var first, last time.Time
	var instance string
	var rate float64
	compared := 0
	m.each("SELECT instance, min(time), max(time), rate(value, time) FROM metrics "+
		"WHERE name = 'node_time_seconds' AND time <= $1 GROUP BY instance", []any{until}, func() {
		window := duration(last.Sub(first) + scrapeInterval/2)
		theirs := m.ask(fmt.Sprintf("rate(node_time_seconds{instance=%q}[%s])", instance, window), last)
		if compared++; math.Abs(m.number(theirs[0].Value[1])/rate-1) > 1e-6 {
			m.t.Errorf("the rate of %s is %v, and Prometheus's %v", instance, rate, theirs[0].Value[1])
		}
	}, &instance, &first, &last, &rate)
	if compared != 3 {
		m.t.Errorf("there are %d rates", compared)
	}
}
