package pgwire_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func (c *conn) expectNotice(words string) {
	c.t.Helper()
	if !slices.ContainsFunc(c.notices, func(n string) bool { return strings.Contains(n, words) }) {
		c.t.Errorf("no notice has %q: %q", words, c.notices)
	}
	c.notices = nil
}

const listed = "SELECT string_agg(source, ' ' ORDER BY source) FROM (FROM recency_normal UNION ALL FROM " +
	"recency_exceptional)"

func TestRecencyReport(t *testing.T) {
	s := start(t)
	c := s.connect()
	c.expect("SELECT count(*) FROM activity", "11")
	c.refused("FROM recency_normal", "42P01")

	const q = "$q$SELECT mach_id, 0.1234::DOUBLE FROM activity WHERE mach_id IN ('m1', 'm2', 'new') ORDER BY 1 DESC; " +
		"-- two$q$"
	for sql, want := range map[string]string{
		"SELECT * FROM recencyReport(" + q + ")":                                   "m2|0.1234;m1|0.1234",
		"SELECT * FROM RECENCYREPORT(" + q + ") AS t(a varchar(9), b float)":       "m2|0.1234;m1|0.1234",
		"SELECT t.b FROM recencyReport(" + q + ") t(a text, b numeric) ORDER BY a": "0.1234;0.1234",
		"SELECT count(*) FROM recencyReport(" + q + ")":                            "2",
	} {
		c.exec("DISCARD TEMP")
		c.expect(sql, want)
		c.expectNotice("The furthest behind: new, which has never reported")
		c.expect(listed, "m1 m2 new")
	}
	c.expect("FROM recency_exceptional WHERE recency IS NULL", "new|∅")
	c.expect("SELECT source, exceptional FROM recency($$FROM activity$$) WHERE exceptional", "m2|t")
	s.connect().refused("FROM recency_normal", "42P01")

	// Rows that are made from a report are no news of its sources.
	c.exec("INSERT INTO activity SELECT source, 'idle', now() FROM recency_normal")
	c.expect("SELECT max(recency) < '2007-01-01' FROM hitherto.sources", "t")
}

// expectAlert runs a query often enough for a lookup to be one.
// Each run must send one notice with some words, or for "" none.
func (c *conn) expectAlert(sql, words string) {
	c.t.Helper()
	for range 2 {
		c.notices = nil
		c.exec(sql)
		if len(c.notices) != min(1, len(words)) || words != "" && !strings.Contains(c.notices[0], words) {
			c.t.Errorf("%s sent %q, want %q", sql, c.notices, words)
		}
	}
}

func TestQueriesTellOfSourcesThatAreBehind(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.connect()
	const m2 = "1 source is far behind: m2 has reported only through 2006-03-12 23:23:00+00"
	c.exec("CREATE TABLE wanted AS SELECT 'm1' AS name; CREATE TABLE calm (host TEXT PRIMARY KEY, " +
		"at TIMESTAMPTZ) WITH (source = 'host', time = 'at')")
	c.exec("INSERT INTO calm VALUES ('c1', '2006-03-15'), ('c2', '2006-03-15')")
	for sql, words := range map[string]string{
		"SELECT count(*) FROM activity":                                                               m2,
		"SELECT count(*) FROM activity WHERE event_time < now()":                                      m2,
		"SELECT value FROM activity WHERE mach_id >= 'm1'":                                            m2,
		"COPY activity TO STDOUT":                                                                     m2,
		"SELECT value FROM activity WHERE mach_id >= 'm3'":                                            "",
		"SELECT value FROM activity WHERE mach_id = 'm1'":                                             "",
		"SELECT value FROM activity WHERE mach_id = 'nobody'":                                         "",
		"SELECT count(*) FROM activity WHERE mach_id <> 'm2'":                                         "",
		"FROM activity WHERE mach_id IN (SELECT count::text FROM (" + endless + ") t(count)) LIMIT 0": m2,
		"FROM calm":             "",
		"FROM wanted":           "",
		"FROM pg_class":         "",
		"FROM hitherto.sources": "",
	} {
		c.expectAlert(sql, words)
	}

	c.exec("FROM recencyReport($$FROM activity WHERE mach_id = 'm3'$$)")
	c.expectAlert("FROM activity", m2)
	c.expect(listed, "m3")

	const c3 = "SELECT at FROM calm WHERE host = 'c3'"
	c.expectAlert(c3, "")
	_, err := s.db.Expect(t.Context(), []string{"c3"}, "calm")
	must(t, err)
	c.expectAlert(c3, "c3 has never reported")
	c.expectAlert("SELECT at FROM calm WHERE host = 'c1'", "")

	c.exec("INSERT INTO activity VALUES ('m2', 'idle', '2006-03-15 20:30:00')")
	c.expectAlert("SELECT count(*) FROM activity WHERE mach_id > 'm3'", "")
	reject(t, s.db, "m3")
	c.expectAlert("SELECT value FROM activity WHERE mach_id = 'm3'", "1 reject")
	c.expectAlert("SELECT value FROM activity WHERE mach_id = 'm1'", "")
	reject(t, s.db, "")
	c.expectAlert("SELECT value FROM activity WHERE mach_id = 'm1'", "1 reject")

	c.exec("SET hitherto.report = 'off'")
	c.expectAlert("FROM activity", "")
}

// reject has a source send a row that does not fit.
func reject(t *testing.T, database *db.DB, source string) {
	t.Helper()
	u, err := database.NewUpload(db.UploadOptions{Source: source, Quarantine: true})
	must(t, err)
	defer u.Close()
	must(t, u.AddRows("activity", format.CSV, charset.UTF8, strings.NewReader("event_time\nsoon")))
	_, err = u.Commit(t.Context())
	must(t, err)
}

func TestReportOnEveryQuery(t *testing.T) {
	c := start(t).connect()
	c.exec("SET hitherto.report = 'joint'")
	c.exec("SELECT value FROM activity WHERE mach_id = $1", "m3")
	c.expectNotice("1 of 11 sources")
	for _, sql := range []string{
		listed, "SELECT 1", "FROM pg_class", "SHOW hitherto.report", "INSERT INTO kinds (id) VALUES (1)",
	} {
		c.exec(sql)
		c.expect(listed, "m3")
	}
	c.expect("SELECT a._seq > 0, n.* FROM recency_normal n JOIN activity a ON a.mach_id = n.source",
		"t|m3|2006-03-15 20:40:05+00")
	c.expectNotice("1 of 11 sources")
	c.exec("SET hitherto.report = 'all'; FROM kinds")
	c.expect("SELECT count(*) FROM recency_normal", "10")
	c.exec("SET hitherto.report = 'joint'; FROM activity JOIN recency_exceptional ON source = mach_id")
	c.expect("SELECT source FROM recency_exceptional", "m2")
}

func TestWaitThrough(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	c.exec("SET hitherto.wait_through = '2006-03-15T00:00:00Z'; SET hitherto.timeout = '1s'")
	c.expect("SELECT value FROM activity WHERE mach_id = 'm1'", "idle")
	if e := c.refused("FROM activity", "55000"); !strings.Contains(e.Message, `"m2" has reported only through`) {
		t.Error(e.Message)
	}
	c.exec("CREATE TABLE behind AS FROM recency_exceptional; INSERT INTO kinds (id) VALUES (1 + 1); " +
		"CREATE TABLE gone (n INT); DROP TABLE gone")
	c.expect("SELECT source FROM behind", "m2")
	c.refused("CREATE TABLE nightly AS FROM activity", "55000")
	c.refused("FROM nightly", "42P01")
	c.expect("SET hitherto.allow_incomplete = on; SELECT count(*) FROM activity", "11")
	c.expectNotice("The answer is incomplete")
}

func TestFinalAnswers(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	c.exec("CREATE TABLE hits (host TEXT, time TIMESTAMPTZ) WITH (source = 'host', time = 'time')")
	c.exec("INSERT INTO hits VALUES ('a', '2006-03-15 11:30Z'), ('a', '2006-03-15 12:30Z'), ('a', " +
		"'2006-03-15 13:00Z'), " +
		"('b', '2006-03-15 11:30Z'), ('b', '2006-03-15 12:00Z')")
	for _, zone := range []string{"UTC", "Japan", "America/Chicago"} {
		c.exec("SET TimeZone = '" + zone + "'")
		for _, bucket := range []string{
			"date_trunc('hour', time)", "floor(extract(epoch FROM time) / 3600) * 3600",
			"date_bin('1 hour', time, '2001-01-01')", "date_trunc('hour', time AT TIME ZONE 'Europe/Paris')",
		} {
			c.expect("SELECT string_agg(c::text, ' ' ORDER BY c DESC) FROM "+
				"(SELECT completeness() AS c FROM hits GROUP BY "+bucket+") shares", "1 0.5 0")
		}
		c.expect("SELECT sum(c) FROM (SELECT completeness() AS c FROM generate_series('2006-03-15 "+
			"10:00Z'::timestamptz, "+
			"'2006-03-15 14:00Z', '1 hour') g LEFT JOIN hits ON date_trunc('hour', time) = g GROUP BY g) shares", "2.5")
	}
	c.exec("SET hitherto.wait_final = on; SET hitherto.timeout = '1s'; SET hitherto.report = 'joint'")
	c.expect("SELECT count(*) FROM hits WHERE time < '2006-03-15 12:00Z'", "2")
	c.expectNotice("Final: all 2 sources have reported past 2006-03-15 06:00:00-06")
	c.refused("FROM hits WHERE time < '2006-03-15 13:00Z'", "55000")
	c.expectNotice("Not final: waiting for b (through 2006-03-15 06:00:00-06).")
	c.expect("SELECT count(*) > 0 FROM pg_class", "t")
}

func TestWaitThroughIsInTheSessionsZone(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	const m1 = "SELECT value FROM activity WHERE mach_id = 'm1'" // which has reported through 20:20 in UTC
	c.exec("SET hitherto.timeout = '100ms'; SET hitherto.wait_through = '2006-03-15 15:00'; " +
		"SET TimeZone = 'America/Chicago'")
	c.refused(m1, "55000")
	c.expect("RESET hitherto.timeout; SET TimeZone = 'America/New_York'; "+m1, "idle")
}

func TestLateRowsAndRejectsAreTold(t *testing.T) {
	s := start(t)
	c := s.connect()
	const late = "INSERT INTO activity VALUES ('m1', 'busy', '2006-01-01')"
	c.exec(late)
	c.expectNotice("1 row superseded")
	c.exec("ALTER TABLE activity SET (wins = 'upload')")
	for _, sql := range []string{late, "BEGIN; " + late + "; COMMIT"} {
		c.exec(sql)
		c.expectNotice("1 row came late")
	}
	reject(t, s.db, "m3")
	const m3 = "SELECT count(*) FROM activity WHERE mach_id = 'm3'"
	c.exec("SET hitherto.wait_through = '2006-03-15T00:00:00Z'; SET hitherto.timeout = '1h'")
	c.refused(m3, "55000")
	c.expectNotice("Rows may be MISSING: 1 reject")
	c.exec("BEGIN")
	if tag := c.exec("DELETE FROM hitherto.rejects WHERE source = $1", "m3"); tag.String() != "DELETE 1" {
		t.Error(tag)
	}
	c.exec("COMMIT")
	c.expect(m3, "1")
}

func TestSessionNeverGoesBackInTime(t *testing.T) {
	s := start(t)
	writer, reader := s.connect(), s.connect()
	writer.exec("INSERT INTO kinds (id) FROM range(100000)")
	must(t, s.db.Pipeline().Flush(t.Context(), manifest.Authority))
	must(t, s.db.Pipeline().Pause(t.Context()))
	writer.exec("INSERT INTO kinds (id) FROM range(50000, 150000)")

	const stale, count = "SET hitherto.max_staleness = '1h'; SET hitherto.target_latency = '1ms'; ",
		"SELECT count(*) FROM kinds"
	reader.expect(stale+count, "100000")
	reader.expect("RESET ALL; "+count, "150000")
	reader.expect(stale+count, "150000")
	writer.expect(stale+count, "150000")
}

func TestFunctionsForMetrics(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	c.exec("CREATE TABLE net (host TEXT, time TIMESTAMPTZ, bytes BIGINT) WITH (source = 'host', time = 'time')")
	c.exec("INSERT INTO net VALUES ('a', '2006-03-15 12:00:00Z', 0), ('a', '2006-03-15 12:00:30Z', 60), " +
		"('a', '2006-03-15 12:02:30Z', 24), ('b', '2006-03-15 12:00:10Z', 5), ('b', '2006-03-15 12:00:20Z', 15)")
	c.exec("SET TimeZone = 'Asia/Kolkata'")
	c.expect("SELECT increase(bytes, time) FROM net", "94")
	c.expect("SELECT min(day) FROM (SELECT time_bucket_gapfill('1 day', time, '2006-03-14 12:00', '2006-03-16') "+
		"AS day FROM net GROUP BY 1) filled", "2006-03-14 00:00:00+05:30")
	c.expect("SELECT string_agg(concat_ws(' ', to_char(m, 'MI'), r, l, n, a), ', ' ORDER BY m) FROM "+
		"(SELECT time_bucket_gapfill('1 minute', time) AS m, coalesce(rate(bytes, time), 0) AS r, "+
		"locf(max(bytes)) AS l, count(*) AS n, round(avg(bytes)) AS a FROM net GROUP BY 1 ORDER BY 1) filled",
		"30 3 60 4 20, 31 0 60 0, 32 0.2 24 1 24")
}
