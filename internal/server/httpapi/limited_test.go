package httpapi_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func reader(limit client.Token) client.Token {
	limit.Name, limit.Role = "r", "read"
	return limit
}

// differences asks a holder of the whole database, and one with no limit at the second.
// Another with no limit goes first, so that every cache has what the holder must not get.
func (w twins) differences(limited, unlimited, twin holder) (found []string) {
	for _, a := range w.asks() {
		a.of(unlimited)
		if got, want := a.of(limited), a.of(twin); got != want {
			found = append(found, fmt.Sprintf("%s\n got %s\nwant %s", a.text, got, want))
		}
	}
	return found
}

func TestLimitedTokenSeesADatabaseOfItsOwn(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		for _, s := range []sight{sights[0], dbtest.Pick(r, sights[1:]...)} {
			t.Run(s.Tables+" "+s.Source+s.Sources, func(t *testing.T) {
				w := openTwins(t, r, s)
				limited, twin := w.whole.holder(reader(s.Token)), w.part.holder(reader(client.Token{}))
				unlimited := w.whole.holder(client.Token{Name: "all", Role: "read"})
				for range 70 {
					w.step()
				}
				// Whatever has been made of the sources by now has to follow them.
				limited.wantRows("SELECT count(*) >= 0 FROM bill_log", "[[true]]")
				watch := w.watchBoth(limited.relay, twin.relay)
				for range 30 {
					w.step()
				}
				watch()
				w.define()
				for _, difference := range w.differences(limited, unlimited, twin) {
					t.Error(difference)
				}
				w.checkClosedTables(limited)
			})
		}
	})
}

// watchBoth starts a watch on each database, and returns a function that waits for them to agree.
func (w twins) watchBoth(limited, twin server) (await func()) {
	const sql = "SELECT count(*), sum(k) FROM bill_log"
	ctx, cancel := context.WithTimeout(limited.t.Context(), time.Minute)
	watcher, err := limited.Watch(ctx, client.Watch{SQL: sql})
	limited.must(err)
	return func() {
		defer cancel()
		defer watcher.Close()
		source := strings.Fields(w.sources)[0]
		w.each(true, func(s site) { s.Send(db.UploadOptions{Source: source}, "bill_log", `{"k": 1000, "note": "1"}`) })
		want := twin.first("POST /v1/watch", dbtest.JSON(map[string]string{"sql": sql}))
		for got := ""; got != want; {
			e, err := watcher.Next()
			if err != nil {
				limited.t.Fatalf("%v\n got %s\nwant %s", err, got, want)
			} else if e.Value != nil {
				got = "200 " + normalized(dbtest.JSON(e.Value))
			}
		}
	}
}

func (w twins) checkClosedTables(limited holder) {
	for table, sql := range systemAsks {
		if sql == "" {
			limited.wantRows("SELECT count(*) FROM "+table, "[[0]]")
		}
	}
	// Sizes would count the rows of other sources.
	sized := strings.Fields(w.tables)
	if w.Source+w.Sources != "" {
		sized = []string{"ref"}
		limited.want(`"stages":{},"skipped":{"files":0,"rows":0,"bytes":0},"rows_read":0`, "POST /v1/explain",
			`{"sql": "FROM bill_log"}`)
		const hidden = "^The plan is not shown[^\n]*\n(Execution time: .*\n)?\n" +
			"The snapshot .*\n  bill_log: its files are not shown"
		for _, sql := range []string{"EXPLAIN FROM bill_log", "EXPLAIN ANALYZE SELECT count(*) FROM bill_log"} {
			if got := limited.lines(sql); !regexp.MustCompile(hidden).MatchString(got) {
				limited.t.Errorf("%s gave %s", sql, got)
			}
		}
	}
	limited.wantRows("SELECT count(*) FROM hitherto.storage WHERE table_name NOT IN "+
		"('"+strings.Join(sized, "', '")+"')", "[[0]]")
	for _, request := range []string{"GET /metrics", "GET /v1/status", "GET /v1/relay/trees"} {
		text := limited.do(request, "")
		for _, name := range strings.Fields(allTables + " " + allSources + " hitherto.audit") {
			if strings.Contains(text, `"`+name+`"`) && !w.has(name, "") && !w.has("", name) {
				limited.t.Errorf("%s tells of %s", request, name)
			}
		}
	}
}

func TestLeakIsCaught(t *testing.T) {
	t.Parallel()
	s := sights[0]
	w := openTwins(t, rand.New(rand.NewPCG(1, 0)), s)
	for range 60 {
		w.step()
	}
	w.define()
	s.Sources = "%-%"
	leaky, twin := w.whole.holder(reader(s.Token)), w.part.holder(reader(client.Token{}))
	if !slices.ContainsFunc(w.asks(), func(a ask) bool { return a.of(leaky) != a.of(twin) }) {
		t.Error("a token that sees too much passes for one that does not")
	}
}

func TestEverySystemTableIsDecided(t *testing.T) {
	for _, table := range append(schema.NewTables().All(), query.DerivedTables()...) {
		_, decided := systemAsks[table.Name]
		if !decided && !table.Hidden() {
			t.Errorf("add %s to systemAsks, which says what a token with a limit sees of it", table.Name)
		}
	}
}

func TestEveryRouteIsDecided(t *testing.T) {
	s := openSite(t)
	unlimited := s.admin.as(client.Token{Name: "all", Role: "read"})
	limited := s.holder(reader(client.Token{Tables: "t"}))
	// Those that are open to it are compared with the second database, or tell nothing of the data.
	open := append(slices.Collect(maps.Keys(routeAsks)), "POST /v1/query", "POST /v1/explain", "POST /v1/watch",
		"POST /v1/dump", "GET /{$}", "GET /console/{dir}/{file}", "GET /healthz")
	closed := []string{"POST /v1/test-alert", "POST /v1/relay/1/feed", "GET /v1/relay/1/access"}
	for _, route := range httpapi.Routes(s.DB) {
		request := strings.NewReplacer("{$}", "", "{", "", "}", "").Replace(route) + "?unknown=1"
		switch {
		case slices.Contains(open, route):
			limited.want("400 ", request, "")
		case slices.Contains(closed, route), strings.HasPrefix(unlimited.do(request, ""), "403"):
			limited.want("403 ", request, "")
		default:
			t.Errorf("add %s to routeAsks, or to those that are closed to a token with a limit", route)
		}
	}
	limited.want("cannot use Trino", "POST /v1/query", `{"sql": "SELECT 1", "engine": "trino"}`)
	limited.relay.want("403 ", "POST /v1/relay/1/feed", "{}")
	limited.relay.want("403 ", "GET /metrics", "")
}

func TestHiddenSourceCanReplaceSharedRows(t *testing.T) {
	s := openSite(t)
	s.Run("CREATE TABLE t (host TEXT, time TIMESTAMPTZ, PRIMARY KEY (time)) WITH (source = 'host', time = 'time')")
	web := s.admin.as(reader(client.Token{Sources: "web%"}))
	const row = `{"time": "2006-03-15T20:00:00Z"}`
	const ask = `{"sql": "SELECT host FROM t WHERE time < '2006-03-15 20:30Z'"}`
	s.Send(db.UploadOptions{Source: "web"}, "t", row)
	s.Send(db.UploadOptions{Source: "web"})
	s.admin.want(`"final":true`, "POST /v1/query", ask)
	web.want(`"rows":[["web"]]`, "POST /v1/query", ask)
	web.want(`"unbounded":"rows of t can always be replaced"`, "POST /v1/query", ask)
	s.Send(db.UploadOptions{Source: "db"}, "t", row)
	web.want(`"rows":[]`, "POST /v1/query", ask)
}

func TestWaitIsForOwnSources(t *testing.T) {
	s := openSite(t)
	s.Run("CREATE TABLE t (host TEXT, time TIMESTAMPTZ) WITH (source = 'host', time = 'time')")
	for _, source := range []string{"web", "db"} {
		s.Send(db.UploadOptions{Source: source}, "t", `{"time": "2006-03-15T20:00:00Z"}`)
	}
	web := s.admin.as(reader(client.Token{Sources: "web%"}))
	const ask = `{"sql": "SELECT count(*) FROM t WHERE time < '2006-03-15 20:30Z'", "wait_final": true}`
	done := make(chan string)
	go func() { done <- web.do("POST /v1/query", ask) }()
	s.Send(db.UploadOptions{Source: "web"})
	got := <-done
	if !strings.Contains(got, `"rows":[[1]]`) || !strings.Contains(got, `"final":true`) {
		t.Error(got)
	}
}

func TestWriterKeepsToItsTables(t *testing.T) {
	s := openSite(t)
	const columns = " (host TEXT, k BIGINT, PRIMARY KEY (host, k)) WITH (source = 'host')"
	s.Run("CREATE TABLE bill"+columns, "CREATE TABLE other"+columns)
	s.admin.want("200 {", "POST /v1/tables/other/rows?source=m1&stream=agent:m1:x&batch=1&interval=1m", `{"k": 1}`)
	const others = "SELECT source, recency FROM hitherto.source_tables WHERE table_name = 'other'"
	before := s.Query(others).Rows
	s.SetClock(s.Now().Add(time.Minute))

	w := s.holder(client.Token{Name: "w", Role: "write", Tables: "bill%"})
	for _, c := range [][2]string{
		{"POST /v1/tables/%s/rows?source=m1", `{"k": 2}`},
		{"POST /v1/tables/%s/rows?source=m1&create=true&on_error=abort", `{"k": 2}`},
		{"POST /v1/heartbeat?source=m1&tables=%s", ""},
		{"POST /v1/heartbeat?source=m1&tables=%s&interval=1m", ""},
		{"GET /v1/tables/%s", ""},
		{"GET /v1/tables/%s/rows?source=m1", ""},
		{"POST /v1/query", `{"sql": "INSERT INTO %s VALUES ('m1', 2)"}`},
		{"POST /v1/query", `{"sql": "CREATE TABLE IF NOT EXISTS %s (k BIGINT)"}`},
		{"POST /v1/query", `{"sql": "DESCRIBE %s"}`},
	} {
		ask := func(table string) string {
			got := w.do(strings.ReplaceAll(c[0], "%s", table), strings.ReplaceAll(c[1], "%s", table))
			return strings.ReplaceAll(got, table, "T")
		}
		hidden, missing := ask("other"), ask("absent")
		if hidden != missing || hidden[0] != '4' {
			t.Errorf("%s\n got %s\nwant %s", c, hidden, missing)
		}
	}
	w.want("403", "GET /v1/streams?source=m1&stream=agent:m1:x", "")
	w.want("403", "GET /v1/streams?stream=agent:m1:x", "")
	w.want("403", "POST /v1/heartbeat?source=m1&stream=agent:m1:x&interval=1m", "")
	w.wantRows("SHOW TABLES", fmt.Sprintf(`[["bill","owned",%q]]`, s.Tables().ByName("bill").SQL()))
	w.wantSQL("200 {", "CREATE TABLE bill_2 (k BIGINT)")
	w.want(`"rows":1`, "POST /v1/tables/bill/rows?source=m1&through=2006-03-15T20:42:00Z", `{"k": 2}`)
	w.want("200 {", "POST /v1/heartbeat?source=m2", "")
	w.want("200 {", "POST /v1/heartbeat?source=m3&stream=s&interval=1m", "")
	w.want("must name those", "POST /v1/heartbeat?source=m4&stream=s&interval=1m&through=none", "")
	s.WantRows(others, strings.Join(before, " "))
	s.WantRows("SELECT source, minute(recency) FROM hitherto.source_tables WHERE table_name = 'bill' ORDER BY 1",
		`["m1",42] ["m2",42] ["m3",42]`)

	// What it has set aside for another table must not get there by an admin's retry.
	w.want("200 {", "POST /v1/tables/hitherto.rejects/rows",
		`{"source": "m1", "table_name": "other", "fields": {"host": "m1", "k": 9}}`)
	s.admin.want(`"rows":0`, "POST /v1/rejects/retry", "")

	// Nor may its rejects count there, whether they name that table or none.
	w.want("200 {", "POST /v1/tables/hitherto.rejects/rows", `{"error": "a"}`+"\n"+`{"table_name": "bill\u0001"}`)
	w.want("partial write", "POST /write", "other,host=m1 k=1i")
	for range 2 {
		s.admin.want(`"rejected":0`, "POST /v1/query", `{"sql": "FROM other"}`)
		s.admin.want(`"rejected":1`, "POST /v1/query", `{"sql": "FROM bill"}`)
		s.Run("DELETE FROM hitherto.rejects WHERE false") // which counts them anew
	}
	s.WantRows("SELECT table_name, count(*), count(*) FILTER (error LIKE '%may not write to table _other_%') "+
		"FROM hitherto.rejects GROUP BY 1 ORDER BY 1", `["_denied",3,2] ["bill",1,0] ["bill_2",1,0]`)
}

func TestTokenExpires(t *testing.T) {
	s := openSite(t)
	brief := s.holder(client.Token{Name: "r", Role: "read", ExpiresIn: time.Hour})
	s.admin.want(`"expires":"2006-03-15T21:41:00Z"`, "GET /v1/tokens", "")
	for body, want := range map[string]string{
		`"role": "read", "expires": "2006-01-01"`: "expired already",
		`"role": "read", "expires": "soon"`:       "such as 90d",
		`"role": "admin", "tables": "t"`:          "only a read or a write token",
		`"role": "read", "tables": "t,"`:          "empty",
	} {
		s.admin.want(want, "PUT /v1/tokens/bad", "{"+body+"}")
	}
	var watchers []*client.Watcher
	for _, at := range []server{brief.server, brief.relay} {
		watcher, err := at.Watch(t.Context(), client.Watch{SQL: "SELECT 1"})
		s.Must(err)
		defer watcher.Close()
		watchers = append(watchers, watcher)
	}
	s.SetClock(s.Now().Add(time.Hour))
	brief.want(`401 {"error":{"code":"unauthorized","message":"the token has expired`, "GET /v1/status", "")
	for _, watcher := range watchers {
		for e := (client.Event{}); !strings.Contains(e.Reason, "expired"); {
			var err error
			if e, err = watcher.Next(); err != nil {
				e.Reason = "expired"
			}
		}
	}
	if got := brief.statement("SELECT 1"); !strings.Contains(got, "expired") {
		t.Errorf("its session got %s", got)
	}
}

func TestExpiryLeavesNoServerOpen(t *testing.T) {
	h := dbtest.Open(t, db.Options{})
	only := access.Grant{Name: "a", Role: access.Admin, Expires: h.Now().Add(time.Hour)}
	secret, err := h.CreateToken(t.Context(), only)
	h.Must(err)
	h.SetClock(h.Now().Add(time.Hour))
	h.Reopen()
	for _, offered := range []string{secret, ""} {
		_, err := h.Admit(t.Context(), offered, true)
		if err == nil || !h.Guarded() {
			t.Errorf("%q was let in", offered)
		}
	}
}

func TestLimitGoesByThePresentName(t *testing.T) {
	s := openSite(t)
	s.Run("CREATE TABLE bill (k BIGINT)", "CREATE TABLE other (host TEXT, k BIGINT) WITH (source = 'host')",
		"INSERT INTO other VALUES ('m1', 7)")
	r := s.holder(reader(client.Token{Tables: "bill%"}))
	r.statement("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM bill")
	s.Run("ALTER TABLE other RENAME TO bill_2")
	// In the transaction's snapshot, its sources are still those of a hidden table.
	if got := r.statement("SELECT k FROM bill_2"); !strings.Contains(got, "there is no table") {
		t.Error(got)
	}
	r.wantRows("SELECT k FROM bill_2", "[[7]]")
	r.wantSQL(`"least_recent":{"source":"m1"`, "FROM bill_2")
	s.Run("ALTER TABLE bill_2 RENAME TO other")
	r.wantSQL("there is no table", "FROM bill_2")
	r.wantSQL("there is no table", "FROM other")
	r.wantRows("SELECT count(*) FROM hitherto.sources", "[[0]]")
}

// The engine is given a file only if all its sources are the token's. It reads the others through the store.
func TestLargeFilesAreSifted(t *testing.T) {
	s := openSite(t)
	for table, order := range map[string]string{"by_host": "host, k", "by_k": "k"} {
		s.Run("CREATE TABLE " + table + " (host TEXT, k BIGINT, note TEXT) " +
			"WITH (source = 'host', order = '" + order + "')")
		for _, hosts := range []string{"'a1', 'a2', 'a3'", "'a1', 'a1', 'a1'", "'a3', 'b1', 'a1'"} {
			s.Run("INSERT INTO " + table + " SELECT h, range, if(h = 'a2', 'classified', '1') " +
				"FROM range(9000), unnest([" + hosts + "]) t(h)")
			s.Flush(manifest.Sorted)
		}
	}
	r := s.admin.as(reader(client.Token{Sources: "_1"}))
	for _, table := range []string{"by_host", "by_k", "by_host"} {
		r.wantRows("SELECT count(*), sum(note::INT), count(DISTINCT host) FROM "+table+" WHERE note::INT = 1",
			"[[54000,54000,2]]")
		r.wantRows("SELECT host, count(*) FROM "+table+" WHERE k >= 8000 GROUP BY 1 ORDER BY 1",
			`[["a1",5000],["b1",1000]]`)
	}
}
