package query_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/trino"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// In 2005 New York's clocks skipped 2:00 to 3:00 on 3 April, and repeated 1:00 to 2:00 on 30 October.
const newYork, kolkata = "America/New_York", "Asia/Kolkata"

func (h *harness) queryIn(zone, sql string, params ...schema.Value) dbtest.Answer {
	h.T.Helper()
	a, err := h.Try(query.Request{SQL: sql, Params: params, TimeZone: zone, Report: dbtest.ListAll})
	if err != nil {
		h.T.Fatalf("%s in %s: %v", sql, zone, err)
	}
	return a
}

func (h *harness) wantRowsIn(zone, sql, want string) dbtest.Answer {
	h.T.Helper()
	a := h.queryIn(zone, sql)
	if got := strings.Join(a.Rows, " "); got != want {
		h.T.Errorf("%s in %s\n got %s\nwant %s", sql, zone, got, want)
	}
	return a
}

func TestDaysInZones(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		"CREATE TABLE hours AS FROM range(TIMESTAMPTZ '2005-04-01', TIMESTAMPTZ '2005-04-07', INTERVAL 1 HOUR) r(t)")
	const days = "SELECT %s, count(*) FROM hours WHERE t >= '2005-04-03' AND t < DATE '2005-04-05' GROUP BY 1 " +
		"ORDER BY 1"
	// One connection serves them all, so each also shows that the zone before it is gone.
	for _, c := range [][2]string{
		{newYork, `["2005-04-03T05:00:00Z",23] ["2005-04-04T04:00:00Z",24]`},
		{"", `["2005-04-03T00:00:00Z",24] ["2005-04-04T00:00:00Z",24]`},
		{"asia/KOLKATA", `["2005-04-02T18:30:00Z",24] ["2005-04-03T18:30:00Z",24]`},
		{"-5", `["2005-04-03T05:00:00Z",24] ["2005-04-04T05:00:00Z",24]`},
		{"UTC+3", `["2005-04-03T03:00:00Z",24] ["2005-04-04T03:00:00Z",24]`},
		{"<+03>-03", `["2005-04-02T21:00:00Z",24] ["2005-04-03T21:00:00Z",24]`},
		{"GMT-02:30", `["2005-04-02T21:30:00Z",24] ["2005-04-03T21:30:00Z",24]`},
		{"Etc/UTC", `["2005-04-03T00:00:00Z",24] ["2005-04-04T00:00:00Z",24]`},
	} {
		for _, day := range []string{"date_trunc('day', t)", "t::DATE::TIMESTAMPTZ", "time_bucket('1 day', t)"} {
			h.wantRowsIn(c[0], fmt.Sprintf(days, day), c[1])
		}
	}
	// At any moment these two are on different days.
	const today = "SELECT current_date = (now() AT TIME ZONE '%s')::DATE"
	for _, zone := range []string{"Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		h.wantRowsIn(zone, fmt.Sprintf(today, zone), "[true]")
	}
	_, err := h.Try(query.Request{SQL: "SELECT 1", TimeZone: "Mars/Olympus"})
	h.WantRefusal(err, refusal.BadRequest, "Mars/Olympus")
}

func TestBucketsInAZone(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for arguments, want := range map[string]string{
		"'1 month', t":                             "2005-10-01T04:00:00Z",
		"INTERVAL 1 WEEK, t":                       "2005-10-24T04:00:00Z",
		"'1 hour', t":                              "2005-10-30T05:00:00Z",
		"'48 hours', t":                            "2005-10-29T05:00:00Z",
		"'1 hour', t, INTERVAL 10 MINUTE":          "2005-10-30T05:10:00Z",
		"'1 day', t, INTERVAL 9 HOUR":              "2005-10-29T13:00:00Z",
		"'1 day', t, TIMESTAMPTZ '2005-01-01'":     "2005-10-30T04:00:00Z",
		"'1 day', t, DATE '2005-01-01'":            "2005-10-30T04:00:00Z",
		"'1 day', t, 'UTC'":                        "2005-10-30T00:00:00Z",
		"'1 day', t::TIMESTAMP":                    "2005-10-30T00:00:00Z",
		"'1 day', t::TIMESTAMP, INTERVAL 1 HOUR":   "2005-10-30T01:00:00Z",
		"'1 day', t::TIMESTAMP, DATE '2005-01-01'": "2005-10-30T00:00:00Z",
		"'1 month', t::DATE":                       "2005-10-01",
		"'1 week', t::DATE, DATE '2005-01-01'":     "2005-10-29",
		"'1 hour', TIME '10:20'":                   "10:00:00",
	} {
		h.wantRowsIn(newYork, "SELECT time_bucket("+arguments+") FROM (SELECT TIMESTAMPTZ '2005-10-30 05:30:00Z' AS t)",
			`["`+want+`"]`)
	}
	a := h.queryIn(kolkata, "SELECT time_bucket($1, $2::TIMESTAMPTZ)", schema.TextValue("1 hour"),
		schema.TextValue("2005-10-30 05:20"))
	if a.Rows[0] != `["2005-10-29T23:30:00Z"]` {
		t.Errorf("with parameters: %s", a.Rows)
	}
}

func TestWritingInAZone(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, seen TIMESTAMPTZ)")
	for text, want := range map[string]string{
		"2005-07-01":          "2005-07-01T04:00:00Z",
		"2005-04-03 02:30:00": "2005-04-03T07:30:00Z",
		"2005-10-30 01:30":    "2005-10-30T06:30:00Z",
		"1800-01-01":          "1800-01-01T04:56:02Z",
		"9999-07-01":          "9999-07-01T04:00:00Z",
	} {
		want = `["` + want + `"]`
		forms := []string{"VALUES (1, '%s')", "VALUES (0 + 1, '%s')", "SELECT 1, '%s'"}
		for _, typ := range []string{"TIMESTAMP", "TIMESTAMPTZ"} {
			forms = append(forms, "VALUES (1, "+typ+" '%s')", "SELECT 1, "+typ+" '%s'")
		}
		for _, form := range forms {
			h.queryIn(newYork, "INSERT INTO t "+fmt.Sprintf(form, text))
			h.WantRows("SELECT seen FROM t -- "+form, want)
		}
		h.queryIn(newYork, "CREATE TABLE made AS SELECT TIMESTAMP '"+text+"' AS seen")
		h.WantRows("FROM made", want)
		h.Run("DROP TABLE made")
		h.queryIn(newYork, "DELETE FROM t WHERE seen = '"+text+"'")
		h.WantRows("FROM t", "")
	}
	h.queryIn(kolkata, "INSERT INTO t VALUES (1, '2005-07-01T00:00:00Z'), (2, $1), (3, '1120176000')",
		schema.TextValue("2005-07-01 05:30:00"))
	h.queryIn(kolkata, "INSERT INTO t SELECT 4, DATE '2005-07-01'")
	h.WantRows("SELECT seen, count(*) FROM t GROUP BY 1 ORDER BY 1",
		`["2005-06-30T18:30:00Z",1] ["2005-07-01T00:00:00Z",3]`)

	h.queryIn(newYork, "CREATE TABLE checked (a TIMESTAMPTZ CHECK (a >= '2005-07-01'))")
	h.queryIn(kolkata, "ALTER TABLE checked ADD CHECK (a < '2005-08-01')")
	_, err := h.Try(query.Request{SQL: "ALTER TABLE checked ADD CHECK (a > '0001-01-01')", TimeZone: kolkata})
	h.WantRefusal(err, refusal.BadSQL, "0001-01-01")
	h.Reopen()
	h.Run("INSERT INTO checked VALUES ('2005-07-01 04:00:00'), ('2005-07-31 18:29:59')")
	h.Refuse("INSERT INTO checked VALUES ('2005-07-01 03:59:59')", refusal.BadRow, "CHECK")
	h.Refuse("INSERT INTO checked VALUES ('2005-07-31 18:30:00')", refusal.BadRow, "CHECK")

	h.Send(db.UploadOptions{Source: "m1", Quarantine: true}, "checked", `{"a": "never"}`)
	h.queryIn(newYork, "DELETE FROM hitherto.rejects WHERE hour(time) = 15")
	h.WantRows("SELECT count(*) FROM hitherto.rejects", "[0]")
}

func TestReportsInAZone(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		"CREATE TABLE t (host TEXT, seen TIMESTAMPTZ, CHECK (host = 'late' OR seen < '2005-07-01 02:00:00')) WITH "+
			"(source = 'host')",
		"CREATE TABLE named (host TEXT) WITH (source = 'host')",
		"INSERT INTO t VALUES ('early', '2005-07-01 01:00:00'), ('late', '2005-07-01 05:00:00')",
		"INSERT INTO named VALUES ('00'), ('05'), ('20')")
	want := func(zone, sql, listed string) {
		t.Helper()
		if got := slices.Sorted(maps.Keys(h.queryIn(zone, sql).Listed())); strings.Join(got, " ") != listed {
			t.Errorf("%s in %s lists %s, not %s", sql, zone, got, listed)
		}
		h.wantRowsIn(zone, "SELECT string_agg(source, ' ' ORDER BY source) FROM recency($$"+sql+"$$)", `["`+listed+`"]`)
	}
	for _, since := range []string{
		"'2005-07-01 03:00:00'", "'2005-07-01 03:00'", "TIMESTAMP '2005-07-01 03:00:00'",
		"DATE '2005-07-01' + INTERVAL 3 HOUR",
		"greatest(TIMESTAMPTZ '2005-07-01 03:00:00', '2000-01-01')",
		"hitherto_pg_minus_timestamptz_interval_timestamptz('UTC', '2005-07-02 03:00:00', INTERVAL 1 DAY)",
	} {
		want("", "FROM t WHERE seen > "+since, "late")
		want(kolkata, "FROM t WHERE seen > "+since, "early late")
	}
	want(newYork, "FROM t WHERE seen > '2005-07-01'", "late")
	for zone, hour := range map[string]string{"": "00", kolkata: "05", newYork: "20"} {
		want(zone, "FROM named WHERE starts_with(host, strftime(to_timestamp(1120176000 + 0 * len(host)), '%H'))", hour)
	}
	want("", "FROM named WHERE hitherto_pg_cast_text_int4(host) = 5", "05")
}

func TestWaitingInAZone(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, seen TIMESTAMPTZ) WITH (source = 'host', time = 'seen')",
		"INSERT INTO t VALUES ('m1', '2005-10-30 06:00:00')")
	// With a snapshot that is kept, nothing is waited for.
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	tx.KeepSnapshot(true)
	first, err := tx.Exec(t.Context(), query.Request{SQL: "FROM t"}, 0)
	h.Must(err)
	first.Close()
	for _, c := range []struct {
		zone, through string
		incomplete    bool
	}{
		{"", "2005-10-30 01:30", false}, {newYork, "2005-10-30 00:59", false}, {newYork, "2005-10-30 01:30", true},
		{newYork, "2005-10-30T05:00Z", false}, {kolkata, "2005-10-30 11:30", false},
		{kolkata, "2005-10-30 11:31", true},
	} {
		request, _, err := query.Settings{
			TimeZone: c.zone, WaitThrough: c.through, AllowIncomplete: true,
		}.Request(h.Now())
		h.Must(err)
		request.SQL = "FROM t"
		result, err := tx.Exec(t.Context(), request, 0)
		h.Must(err)
		if (result.Answer.Missed != nil) != c.incomplete {
			t.Errorf("%+v: it is not so", c)
		}
		result.Close()
	}
}

func TestLookupsInZones(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (seen TIMESTAMPTZ PRIMARY KEY, host TEXT, "+
		"message TEXT) WITH (source = 'host', text = 'message')",
		"INSERT INTO t SELECT t, 'm1', 'disk full' FROM range(TIMESTAMPTZ '2005-10-29', TIMESTAMPTZ '2005-10-31', "+
			"INTERVAL 30 MINUTE) r(t)")
	h.Flush(manifest.Authority)
	const at = "seen = '2005-10-30 01:30:00'"
	const lookup, search = "SELECT seen FROM t WHERE " + at, "SELECT seen FROM t WHERE matches(message, 'disk') AND " +
		at
	h.Run(lookup, search)
	for zone, want := range map[string]string{
		"": "2005-10-30T01:30:00Z", newYork: "2005-10-30T06:30:00Z", kolkata: "2005-10-29T20:00:00Z",
	} {
		want = `["` + want + `"]`
		for _, sql := range []string{lookup, search} {
			if !h.wantRowsIn(zone, sql, want).Answer.Stats.LookedUp {
				t.Errorf("%s in %s is no lookup", sql, zone)
			}
		}
		if !h.wantRowsIn(zone, search+" GROUP BY 1", want).Answer.Stats.Indexed {
			t.Errorf("a search in %s uses no index", zone)
		}
	}
}

func TestTrinoTakesOnlyUTC(t *testing.T) {
	dbtest.Parallel(t)
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	foreign, err := trino.New(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	h := open(t, db.Options{Query: query.Options{Trino: foreign}}, "CREATE TABLE t (seen TIMESTAMPTZ)")
	_, err = h.Try(query.Request{SQL: "SELECT * FROM t", Engine: query.Trino, TimeZone: newYork})
	h.WantRefusal(err, refusal.BadRequest, "run the query in UTC")
}

func TestViewsStayInUTC(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, seen TIMESTAMPTZ, n BIGINT) WITH (source = 'host')",
		"INSERT INTO t VALUES ('m1', '2005-07-01 01:00:00', 1), ('m1', '2005-07-01 23:00:00', 2)")
	views := 0
	add := func(sql string) string {
		views++
		name := fmt.Sprint("v", views)
		_, err := h.AddView(t.Context(), client.View{Name: name, SQL: sql})
		h.Must(err)
		return "FROM " + name + " ORDER BY ALL"
	}
	for _, sql := range []string{
		"FROM t",
		"SELECT host, max(seen), sum(n)::TEXT, _seq FROM t GROUP BY ALL",
		"SELECT count(*) FROM t WHERE seen < now() - INTERVAL 5 MINUTE AND seen BETWEEN '2005-07-01 02:00:00Z' " +
			"AND current_timestamp",
		"SELECT (seen AT TIME ZONE 'UTC')::DATE, epoch(seen), coalesce(lag(seen) OVER (ORDER BY seen), seen) FROM t",
		"SELECT source, recency FROM hitherto.sources",
		"SELECT source FROM recency('FROM t')",
		"FROM v1 JOIN range(5) r(n) USING (n)",
	} {
		read := add(sql)
		h.wantRowsIn(newYork, read, strings.Join(h.Query(read).Rows, " "))
	}
	h.wantRowsIn(newYork, "SELECT day(seen) FROM v1 WHERE seen < '2005-07-01'", "[30]")
	for _, sql := range []string{
		"SELECT date_trunc('day', seen) FROM t",
		"SELECT time_bucket('1 day', seen) FROM t",
		"FROM t WHERE seen > '2005-07-01'",
		"FROM t WHERE seen IN ('2005-07-01', '2005-07-02')",
		"FROM t WHERE seen > now() - INTERVAL 1 DAY - INTERVAL 1 HOUR",
		"FROM t WHERE n < day(TIMESTAMPTZ '2005-07-02 00:00:00Z') + 1",
		"SELECT to_timestamp(0) AS a, day(a) + n FROM t",
		"SELECT current_date + 1, n FROM t",
		"SELECT to_json(t) FROM t",
		"SELECT concat(seen) FROM t",
		"SELECT list_transform([1], lambda x: day(seen) + x) FROM t",
		"SELECT seen FROM t UNION SELECT DATE '2005-07-01'",
		"FROM t, range(day(to_timestamp(0)))",
		"FROM t LIMIT day(to_timestamp(0))",
		"SELECT count(*) OVER (ORDER BY seen RANGE INTERVAL 1 DAY PRECEDING) FROM t",
		"FROM recency($$FROM t WHERE seen > '2005-07-01'$$)",
		"FROM v8",
	} {
		read := add(sql)
		h.Query(read)
		for _, read := range []string{read, "FROM recency('" + read + "')"} {
			if strings.Contains(sql, "recency") && strings.Contains(read, "recency") {
				continue
			}
			_, err := h.Try(query.Request{SQL: read, TimeZone: newYork})
			h.WantRefusal(fmt.Errorf("%s: %w", sql, err), refusal.BadSQL, "is defined in UTC")
		}
	}
}
