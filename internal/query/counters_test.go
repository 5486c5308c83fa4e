package query_test

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// openCounters has three series with a sample each 20 s for three minutes, in no order.
// On a, eth0 gains 1 a second and eth1 gains 10. On b, eth0 gains 100, is scraped 7 s later, and is reset once.
func openCounters(t *testing.T) *harness {
	dbtest.Parallel(t)
	return open(t, db.Options{},
		`CREATE TABLE net (host TEXT, nic TEXT, time TIMESTAMPTZ, bytes BIGINT, PRIMARY KEY (host, nic, time))
			WITH (source = 'host', time = 'time')`,
		`INSERT INTO net SELECT host, nic, TIMESTAMPTZ '2006-03-15 12:00:00Z' + to_seconds(s + shift),
			if(host = 'b' AND s >= 120, s - 100, s + 1000) * speed
		FROM range(0, 180, 20) r(s), (VALUES ('a', 'eth0', 1, 0), ('a', 'eth1', 10, 0), ('b', 'eth0', 100, 7))
			v(host, nic, speed, shift) ORDER BY hash(s, speed)`,
		"CREATE TABLE racks (host TEXT PRIMARY KEY, rack BIGINT)", "INSERT INTO racks VALUES ('a', 1), ('b', 1)")
}

const byMinute = "time_bucket(INTERVAL 1 MINUTE, time)"

func TestRateAndIncrease(t *testing.T) {
	h := openCounters(t)
	const both = "rate(bytes, time), increase(bytes, time)"
	h.Flush(manifest.Authority)
	for sql, want := range map[string]string{
		"SELECT host, nic, " + both + " FROM net GROUP BY ALL ORDER BY ALL": `["a","eth0",1,160] ` +
			`["a","eth1",10,1600] ["b","eth0",100,16000]`,
		// Series that share a group add up, and so do buckets.
		"SELECT " + both + " FROM net":                                              "[111,17760]",
		"SELECT " + both + " FROM net GROUP BY " + byMinute + " ORDER BY min(time)": "[111,4440] [111,6660] [111,6660]",
		"SELECT minute(time) AS m, " + both + " FROM net n WHERE n.host = 'a' GROUP BY m HAVING m > 0 ORDER BY 1": "" +
			"[1,11,660] [2,11,660]",
		"SELECT i FROM (SELECT " + byMinute + " AS m, increase(bytes, time) AS i FROM net GROUP BY 1) " +
			"WHERE m >= '2006-03-15 12:02:00Z'": "[6660]",
		"SELECT r.rack, rate(n.bytes, n.time) FROM net n JOIN racks r ON n.host = r.host GROUP BY r.rack": "" +
			"[1,111]",
		"SELECT rack, " + both + " FROM net JOIN racks USING (host) WHERE nic = 'eth0' GROUP BY 1": "[1,101,16160]",
		"WITH net AS (FROM net WHERE nic = 'eth0') SELECT " + both + " FROM net":                   "[101,16160]",
		"SELECT increase(v, time, (h, n)) FROM (SELECT host h, nic n, time, bytes v FROM net)":     "[17760]",
		"SELECT host FROM net GROUP BY host HAVING rate(bytes, time) > 50":                         `["b"]`,
		"SELECT increase(bytes, time) FILTER (minute(time) = 1), rate(bytes, time) FILTER (minute(time) = 1) " +
			"FROM net": "[6660,111]",
		"SELECT " + both + " FROM net WHERE time < '2006-03-15 12:00:10Z'": "[null,null]",
		"SELECT increase(v, to_timestamp(s)), rate(v, to_timestamp(s)) " +
			"FROM (VALUES (3, 5), (0, 10), (1, 20), (1, 20), (2, NULL), (NULL, 1), (5, 15)) t(s, v)": "[25,5]",
		"SELECT minute(time) AS m, increase(bytes, time) FROM net WHERE m = 1 GROUP BY m": "[1,4440]",
		// A NaN is no sample, and so no reason to take the next for a reset.
		"SELECT increase(v, to_timestamp(s)) FROM (VALUES (0, 100), (1, 101), (2, 'nan'::DOUBLE), (3, 103)) t(s, v) " +
			"GROUP BY s // 3 ORDER BY 1": "[1] [2]",
		// One process takes over from another, half way through.
		"SELECT rate(10 * s, to_timestamp(s), s // 150) FROM range(0, 300, 15) t(s)":                   "[10]",
		"SELECT increase(bytes, time, n) FROM (SELECT host, nic AS n, time, bytes FROM net)":           "[17760]",
		"SELECT i FROM (SELECT host, increase(bytes, time) AS i FROM net GROUP BY 1) WHERE host = 'a'": "[1760]",
	} {
		h.WantRows(sql, want)
	}
	h.Refuse("SELECT rate(bytes, time) FROM (SELECT time, bytes FROM net)", refusal.BadSQL, "columns host, nic")
	h.Refuse("SELECT rate(v, now()) FROM (VALUES (1), (2)) t(v)", refusal.BadSQL, "of several series")
	h.Refuse("SELECT rate(bytes, time) FROM net, range(2)", refusal.BadSQL, "of several series")
	h.Refuse("SELECT rate(bytes, time) OVER () FROM net", refusal.BadSQL, "takes no OVER")
	h.Refuse("SELECT rate(nothing, time) FROM net", refusal.BadSQL, "nothing")
}

func TestCountersKeepTheirReports(t *testing.T) {
	h := openCounters(t)
	h.WantRows("SELECT increase(bytes, time), completeness() FROM net GROUP BY "+byMinute+" ORDER BY min(time)",
		"[4440,1] [6660,1] [6660,0]")
	// Later rows come first by this time, and so change the steps of earlier buckets.
	h.WantRows("SELECT DISTINCT completeness() FROM net GROUP BY "+byMinute+
		" HAVING increase(bytes, to_timestamp(-epoch(time))) >= 0", "[0]")
	// Only b has passed the bound. Its steps start from a's rows too if nothing tells the two apart.
	const until = " WHERE time < '2006-03-15 12:02:45Z' AND nic = 'eth0'"
	for name, want := range map[string]string{"host": `["a",0] ["b",1]`, "h": `["a",0.5] ["b",0.5]`} {
		h.WantRows("SELECT "+name+", completeness() FROM (SELECT host AS "+name+", time, bytes FROM net"+until+") "+
			"GROUP BY 1 HAVING increase(bytes, time, 0) > 0 ORDER BY 1", want)
	}
	// An alert goes by these shares, and so does not wait for a to judge b.
	byHost := query.Request{SQL: "SELECT host, rate(bytes, time) FROM net" + until + " GROUP BY 1"}
	result, err := h.Exec(t.Context(), byHost, 0)
	h.Must(err)
	shares, err := result.Answer.RowShares(t.Context())
	_, drainErr := dbtest.Drain(result)
	h.Must(errors.Join(err, drainErr))
	a, b := shares.Of([]schema.Value{schema.TextValue("a")}), shares.Of([]schema.Value{schema.TextValue("b")})
	if a != 0 || b != 1 {
		t.Errorf("the shares of the rows are %v and %v", a, b)
	}
	const ofOne = "FROM (SELECT host, rate(bytes, time) FROM net GROUP BY host) WHERE host = 'b'"
	if listed := h.Query(ofOne).Listed(); len(listed) != 1 {
		t.Errorf("one host's rate lists %v", listed)
	}
	const sql = "SELECT rate(bytes, time) FROM net WHERE host = 'b' AND time < '2006-03-15 12:02:00Z'"
	answer := h.Query(sql).Answer
	r := answer.Report
	if !r.Final || r.Relevant() != 1 || answer.Columns[0].Name != "rate(bytes, time)" {
		t.Errorf("got %+v for %v", r, answer.Columns)
	}
	watch := h.Subscribe("SELECT increase(bytes, time) FROM net", "", 0)
	watch.Want("[[17760]]")
	h.Run("INSERT INTO net VALUES ('a', 'eth0', '2006-03-15 12:03:00Z', 40)")
	watch.Want("[[17800]]")
}

func TestHistogramQuantile(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for buckets, want := range map[string]string{
		"('+Inf', 100), ('0.5', 20), ('2', 90), ('1', 60)":      "[0.25,0.875,2]",
		"('1', 5), ('1', 5), ('2', 8), ('3', 20), ('+Inf', 20)": "[0.2,1,2.98]",
		"('-1', 50), ('1', 100), ('Inf', 100), ('5', NULL)":     "[-1,-1,0.96]",
		"('1', 5), ('2', 10)":                                   "[null,null,null]",
		// Two series, of which the second has finer buckets, and a gap.
		"('1...2', 40), ('2...4', 10), ('1...1.5', 20), ('8...16', 30)": "[1.125,1.75,15.733333333333334]",
		"('-2...-1', 5), ('0...0', 90), ('1...2', 5)":                   "[0,0,1.8]",
		"('1', 0), ('+Inf', 0)":                                         "[null,null,null]",
	} {
		h.WantRows("SELECT histogram_quantile(0.1, le, n), histogram_quantile(0.5, le, n), "+
			"histogram_quantile(0.99, le, n) FROM (VALUES "+buckets+") b(le, n)", want)
	}
	h.Refuse("SELECT histogram_quantile(99, 1, 1)", refusal.BadSQL, "from 0 to 1")
	h.Refuse("SELECT histogram_quantile(0.5, le, 1) FROM unnest(['1', '1...2']) t(le)", refusal.BadSQL, "mixed")
}

func TestGapsAreFilled(t *testing.T) {
	h := openCounters(t)
	h.Run("DELETE FROM net WHERE host = 'a' AND minute(time) = 1 OR host = 'b' AND minute(time) = 0")
	gaps := strings.Replace(byMinute, "time_bucket", "time_bucket_gapfill", 1)
	h.WantRows("SELECT host, minute("+gaps+") AS m, count(*), min(bytes), coalesce(min(bytes), -1), locf(min(bytes)) "+
		"FROM net n GROUP BY n.host, "+gaps+" ORDER BY host, m",
		`["a",0,6,1000,1000,1000] ["a",1,0,null,-1,1000] ["a",2,6,1120,1120,1120] `+
			`["b",0,0,null,-1,null] ["b",1,3,106000,106000,106000] ["b",2,3,2000,2000,2000]`)
	const ranged = "SELECT time_bucket_gapfill(INTERVAL 1 MINUTE, time, '2006-03-15 11:59:30Z', " +
		"'2006-03-15 12:04:00Z') " +
		"AS m, rate(bytes, time) AS r FROM net WHERE host = 'a' AND time < '2006-03-15 12:02:30Z' GROUP BY ALL"
	h.WantRows("SELECT minute(m), r FROM ("+ranged+") ORDER BY m", "[59,null] [0,11] [1,null] [2,11] [3,null]")
	r := h.Query(ranged).Answer.Report
	if !r.Final || r.Relevant() != 1 {
		t.Errorf("got %+v", r)
	}
	const ofB = " FROM net WHERE host = 'b' GROUP BY 1 ORDER BY 1)"
	h.WantRows("SELECT c FROM (SELECT "+gaps+", completeness() AS c, locf(count(*))"+ofB, "[1] [0]")
	h.WantRows("SELECT c FROM (SELECT "+gaps+", completeness() AS c, sum(count(*)) OVER ()"+ofB, "[0] [0]")
	h.WantRows("SELECT max(bytes) AS host FROM net WHERE minute(time) = 2 GROUP BY net.host, "+gaps+" ORDER BY host",
		"[6000] [11600]")
	h.Refuse("SELECT locf(max(bytes)) FROM net", refusal.BadSQL, "a SELECT that groups by time_bucket_gapfill")
	// The clocks go back on the first of these days.
	zoned, err := h.Try(query.Request{TimeZone: "America/New_York", SQL: "SELECT hour(b) FROM (SELECT " +
		"time_bucket_gapfill(INTERVAL 1 DAY, time, '2006-10-29', '2006-10-31 00:30') AS b " +
		"FROM net WHERE false GROUP BY 1)"})
	h.Must(err)
	if got := strings.Join(zoned.Rows, " "); got != "[0] [0] [0]" {
		t.Errorf("the days start at the hours %s", got)
	}
	h.Refuse("SELECT "+gaps+" FROM net", refusal.BadSQL, "what its SELECT groups by")
}

func TestManualOnMetrics(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, schema.Samples.SQL(), schema.Series.SQL(), `INSERT INTO series VALUES
		('http_requests_total', 'a', 1, '{"code":"200"}'), ('http_requests_total', 'a', 2, '{"code":"500"}'),
		('http_requests_total', 'b', 3, '{}'), ('node_load1', 'a', 4, '{}'),
		('http_request_duration_seconds_bucket', 'a', 5, '{"le":"1"}'),
		('http_request_duration_seconds_bucket', 'a', 10, '{"le":"2"}'),
		('http_request_duration_seconds_bucket', 'b', 10, '{"le":"+Inf"}')`,
		`INSERT INTO samples SELECT name, instance, series_id, TIMESTAMPTZ '2006-03-15 12:00:00Z' + to_minutes(m),
			60 * m * series_id FROM series, range(11) r(m) WHERE name <> 'node_load1' OR m IN (1, 3)`)
	page, err := os.ReadFile("../../docs/metrics.md")
	h.Must(err)
	_, text, _ := strings.Cut(string(page), "## Counters")
	examples := regexp.MustCompile("(?s)```sql\n(.*?);").FindAllStringSubmatch(text, -1)
	for i, want := range []string{
		`["a",3] ["b",3]`, "[1800]", "[1.8]",
		`["2006-03-15T12:01:00Z","a",240,240,240] ["2006-03-15T12:02:00Z","a",null,0,240] ` +
			`["2006-03-15T12:03:00Z","a",720,720,720]`,
	} {
		h.WantRows(strings.ReplaceAll(examples[i][1], "now()", "TIMESTAMPTZ '2006-03-15 12:10:00Z'"), want)
	}
}
