package watch_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/watch"
)

var marketTables = []string{
	"CREATE TABLE prices (symbol TEXT PRIMARY KEY, feed TEXT, price DOUBLE, volume BIGINT, " +
		"currency TEXT) WITH (source = 'feed')",
	"CREATE TABLE fx (currency TEXT PRIMARY KEY, rate DOUBLE)",
	"CREATE TABLE holdings (owner TEXT, symbol TEXT, shares BIGINT, PRIMARY KEY (owner, symbol))",
	"CREATE TABLE packets (host TEXT, dst_port BIGINT, bytes BIGINT, took DOUBLE, ok BOOLEAN) WITH (source = 'host')",
	"CREATE TABLE perimeter (sensor TEXT PRIMARY KEY, x DOUBLE, y DOUBLE) WITH (source = 'sensor')",
}

const q1 = "SELECT sum(w.n * p.price) FROM (VALUES ('S1', 50), ('S2', 200), ('S3', 150)) w(symbol, " +
	"n) JOIN prices p USING (symbol)"

func openMarket(t *testing.T, o watch.Options) *harness {
	o.Tick = 20 * time.Millisecond
	return open(t, db.Options{Watch: o}, append(marketTables,
		"INSERT INTO prices VALUES ('S1', 'f', 10, 1, 'USD'), ('S2', 'f', 20, 2, 'USD'), ('S3', 'f', 30, 3, 'EUR'), "+
			"('S4', 'f', 40, 4, 'EUR')",
		"INSERT INTO fx VALUES ('USD', 1), ('EUR', 2)",
		"INSERT INTO holdings VALUES ('a', 'S1', 1), ('a', 'S3', 10), ('b', 'S1', 100)",
		"INSERT INTO packets VALUES ('m1', 22, 100, 0.5, true), ('m2', 80, 200, 1.5, false)",
		"INSERT INTO perimeter VALUES ('s1', 1, 0), ('s2', -1, 0), ('s3', 0, 2)")...)
}

func (h *harness) setPrice(symbol string, price any) {
	h.Send(db.UploadOptions{Source: "f"}, "prices",
		fmt.Sprintf(`{"symbol": %q, "price": %v, "volume": 1, "currency": "USD"}`, symbol, price))
}

func TestWhichQueriesCompile(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	for sql, why := range map[string]string{
		q1: "",
		"SELECT sum(h.shares * p.price * x.rate) FROM holdings h JOIN prices p USING (symbol) JOIN fx x USING " +
			"(currency)": "",
		"SELECT count(*) FROM packets WHERE dst_port = 22":                                                "",
		"SELECT pi() * (avg(x*x) - avg(x)*avg(x) + avg(y*y) - avg(y)*avg(y)) FROM perimeter":              "",
		"SELECT currency, min(price), max(-price), count(price) FROM prices GROUP BY ALL ORDER BY 1 DESC": "",
		"SELECT symbol, price, volume * 1.5 FROM prices WHERE price > 15 ORDER BY symbol":                 "",
		"SELECT host, ok, avg(took), max(bytes) / 1e3 FROM packets GROUP BY host, ok":                     "",
		"WITH w(s, n) AS (VALUES ('S1', 2)) SELECT sum(n * price ^ 2) FROM w, prices WHERE s = symbol":    "",

		"SELECT sum(abs(price)) FROM prices":                      "",
		"FROM prices":                                             "",
		"SELECT sum(price) FROM prices HAVING count(*) > 1":       "",
		"SELECT symbol, price FROM prices ORDER BY price LIMIT 2": "",
		"SELECT count(*) FROM packets GROUP BY host":              "",

		"SELECT 1":                                                                    "no table",
		"SELECT mode(price) FROM prices":                                              "only the engine",
		"SELECT sum(DISTINCT price) FROM prices":                                      "only the engine",
		"SELECT sum(price * random()) FROM prices":                                    "only the engine",
		"SELECT sum(price) FROM prices p WHERE p::TEXT > ''":                          "only the engine",
		"SELECT max(symbol) FROM prices":                                              "cannot be listed",
		"SELECT DISTINCT currency FROM prices":                                        "DISTINCT",
		"SELECT count(*) FROM packets GROUP BY took":                                  "grouped by a DOUBLE",
		"FROM packets":                                                                "from all time",
		"SELECT count(*) FROM packets JOIN prices ON host = feed":                     "no key",
		"SELECT sum(abs(price)) FROM prices, fx":                                      "more than + - * /",
		"FROM prices, fx":                                                             "star",
		"SELECT sum(price) FROM prices, fx HAVING count(*) > 1":                       "more than SELECT",
		"SELECT symbol, price FROM prices, fx ORDER BY price":                         "ordered by",
		"SELECT sum(price) FROM prices WHERE symbol IN (SELECT symbol FROM holdings)": "subquery",
		"SELECT sum(price) FROM prices LEFT JOIN fx USING (currency)":                 "join",
		"SELECT sum(price * random()) FROM prices, fx":                                "chance",
		"SELECT sum(price) FROM prices p, fx WHERE p::TEXT > ''":                      "whole row",
		"SELECT sum(price) FROM prices, fx GROUP BY fx.currency":                      "told apart",
		"SELECT count(*) FROM hitherto.sources":                                       "system table",
	} {
		compiled, got := h.Subscribe(sql, "", 0).Route()
		if compiled != (why == "") || !strings.Contains(got, why) {
			t.Errorf("%s\n got %q, want %q", sql, got, why)
		}
	}
}

func TestCompiledWatchRunsNoQueryForAnUpdate(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	sum, ssh := h.Subscribe(q1, "80", 0), h.Subscribe("SELECT count(*), sum(bytes) FROM packets WHERE dst_port = $1",
		"", 0, schema.IntValue(22))
	v := sum.Want("[[9000]]")
	if v.Bound != 80 || v.Seq != h.Seq() || v.Report.Relevant() != 1 || v.Report.Others != 5 {
		t.Errorf("got %+v", v)
	}
	ssh.Want("[[1,100]]")
	runs := h.Watches().Stats().Queries

	h.setPrice("S1", 11.5)
	sum.WantQuiet()
	h.setPrice("S1", 11.625)
	sum.Want("[[9081.25]]")
	h.setPrice("S4", 1)
	h.setPrice("new", 1)
	h.Send(db.UploadOptions{Source: "m1"}, "packets", "dst_port,bytes\n80,1")
	sum.WantQuiet()
	ssh.WantQuiet()
	h.Send(db.UploadOptions{Source: "m1"}, "packets", "dst_port,bytes\n22,5\n22,")
	ssh.Want("[[3,105]]")
	if more := h.Watches().Stats().Queries - runs; more != 0 {
		t.Errorf("%d queries were run", more)
	}

	h.Run("DELETE FROM prices WHERE symbol = 'S2'")
	sum.Want("[[5081.25]]")
}

// A deadband with too small a weight would let the value stray.
func TestLinearWatchIsPushedJustAsItLeavesItsBound(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	// Each moves by 1 for each 1 that the price of S1 does.
	var all []dbtest.Subscription
	for _, sql := range []string{
		"SELECT price FROM prices WHERE symbol = 'S1'",
		"SELECT 4 * avg(price) FROM prices",
		"SELECT sum(3 * price - price) / 2 + count(*) FROM prices",
		"SELECT -avg(-price) * count(price) FROM prices",
		"SELECT sum(a.price + b.price) / 8 FROM prices a, prices b",
	} {
		s := h.Subscribe(sql, "2.5", 0)
		s.Event()
		all = append(all, s)
	}
	// Due would not do, since its new subscriber empties the deadband.
	witness := h.Subscribe("SELECT max(price) FROM prices WHERE symbol = 'S1'", "", 0)
	witness.Want("[[10]]")
	over, cancel := context.WithCancel(t.Context())
	cancel()
	for step := 1; step <= 6; step++ {
		h.setPrice("S1", 10+step)
		witness.Want(fmt.Sprintf("[[%d]]", 10+step))
		for _, s := range all {
			if e, _ := s.Next(over); (e.Value != nil) != (step%3 == 0) {
				t.Errorf("%s: at step %d, got %v", s.SQL, step, e.Value)
			}
		}
	}
}

func TestOnlyRelevantSourcesRunAQueryAgain(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	s := h.Subscribe("SELECT avg(DISTINCT bytes) FROM packets WHERE host IN ('m1', 'm9')", "", 0)
	s.Want("[[100]]")
	runs := h.Watches().Stats().Queries
	h.Send(db.UploadOptions{Source: "m2"}, "packets", "bytes\n1")
	h.Send(db.UploadOptions{Source: "m1"})
	if s.WantQuiet(); h.Watches().Stats().Queries != runs {
		t.Error("the query was run for another source's rows, or a heartbeat")
	}
	h.Send(db.UploadOptions{Source: "m9"}, "packets", "bytes\n300")
	s.Want("[[200]]")
}

func TestWhatATolerancePassesOver(t *testing.T) {
	dbtest.Parallel(t)
	for _, route := range []string{"", " LIMIT 10", " LIMIT 5 + 5"} {
		h := openMarket(t, watch.Options{})
		s := h.Subscribe("SELECT symbol, price FROM prices WHERE symbol < 'S2'"+route, "10%", 0)
		groups := h.Subscribe("SELECT volume, count(*) FROM prices WHERE symbol = 'S4' GROUP BY volume"+route, "100", 0)
		s.Want(`[["S1",10]]`)
		groups.Want("[[4,1]]")
		for _, step := range []struct{ price, rows string }{
			{"11", ""}, {"9", ""}, {"100", `[["S1",100]]`}, {"109", ""},
			{"null", `[["S1",null]]`}, {"0", `[["S1",0]]`}, {`"NaN"`, `[["S1","NaN"]]`},
			{`"Infinity"`, `[["S1","Infinity"]]`}, {"5", `[["S1",5]]`},
		} {
			if h.setPrice("S1", step.price); step.rows != "" {
				s.Want(step.rows)
			}
			s.WantQuiet()
		}
		h.setPrice("S0", 5)
		s.Want(`[["S0",5],["S1",5]]`)
		h.setPrice("S4", 40)
		groups.Want("[[1,1]]")
	}
}

func TestKeysAndLargeIntegersAreComparedExactly(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE jobs (job BIGINT PRIMARY KEY, n BIGINT)",
		"INSERT INTO jobs VALUES (1, 9007199254740992)")
	star, renamed, sum := h.Subscribe("FROM jobs", "5", 0), h.Subscribe("SELECT id FROM (SELECT job AS id FROM jobs)",
		"5", 0), h.Subscribe("SELECT sum(n) FROM jobs", "0", 0)
	star.Want("[[1,9007199254740992]]")
	renamed.Want("[[1]]")
	sum.Want("[[9007199254740992]]")
	h.Send(db.UploadOptions{}, "jobs", "_op,job,n\ndelete,1,\nupsert,2,9007199254740993")
	star.Want("[[2,9007199254740993]]")
	renamed.Want("[[2]]")
	sum.Want("[[9007199254740993]]")
}

func TestMaxDelayGathersChanges(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	alone, both, soon := h.Subscribe(q1, "", time.Hour), h.Subscribe(q1, "80", time.Hour), h.Subscribe(q1, "80",
		30*time.Millisecond)
	for _, s := range []dbtest.Subscription{alone, both, soon} {
		s.Want("[[9000]]")
	}
	h.setPrice("S1", 11)
	soon.Want("[[9050]]")
	both.WantQuiet()
	h.setPrice("S1", 20)
	both.Want("[[9500]]")
	alone.WantQuiet()
}

func TestSlowSubscriberGetsOnlyTheLatest(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	slow, quick := h.Subscribe(q1, "0", 0), h.Subscribe(q1, "0", 0)
	quick.Want("[[9000]]")
	for price := 11; price <= 30; price++ {
		h.setPrice("S1", price)
		quick.Want(fmt.Sprintf("[[%d]]", 8500+50*price))
	}
	slow.Want("[[10000]]")
	if slow.WantQuiet(); h.Watches().Stats().Watches != 1 {
		t.Error("equal queries do not share a watch")
	}
}

func TestSourceThatFallsBehindPushes(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	beat := func(source string) { h.Send(db.UploadOptions{Source: source, Interval: time.Minute}) }
	beat("s1")
	beat("s2")
	for _, route := range []string{"", " LIMIT 1", " LIMIT 2 - 1"} {
		s := h.Subscribe("SELECT sum(x) FROM perimeter WHERE sensor IN ('s1', 's2')"+route, "1000", 0)
		s.Want("[[0]]")
		h.SetClock(h.Now().Add(2 * time.Minute))
		beat("s1")
		h.SetClock(h.Now().Add(2 * time.Minute))
		r := s.Want("[[0]]").Report
		if r.Exceptional.Count != 1 || r.Exceptional.Sources[0].Source != "s2" {
			t.Errorf("got %+v", r)
		}
		beat("s2")
		if r := s.Want("[[0]]").Report; r.Exceptional.Count != 0 {
			t.Errorf("got %+v", r)
		}
		beat("s1")
	}
}

func TestWatchOutlivesItsTable(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	sum, star := h.Subscribe("SELECT sum(rate) FROM fx", "", 0), h.Subscribe("FROM fx WHERE rate = 1", "", 0)
	sum.Want("[[3]]")
	star.Want(`[["USD",1]]`)
	h.Run("ALTER TABLE fx ADD note TEXT")
	star.Want(`[["USD",1,null]]`)
	sum.WantQuiet()
	h.Run("DROP TABLE fx")
	if e := sum.Event(); !strings.Contains(e.Degraded, "there is no table") {
		t.Fatalf("got %+v", e)
	}
	h.Run("CREATE TABLE fx (currency TEXT PRIMARY KEY, rate BIGINT)")
	sum.Want("[[null]]")
	h.Run("INSERT INTO fx VALUES ('USD', 7)")
	sum.Want("[[7]]")
}

func TestWatchOnTheTimeNeedsNoUpload(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	for _, sql := range []string{"SELECT now()", "SELECT main.Now()", "SELECT pg_conf_load_time()"} {
		s := h.Subscribe(sql, "", 0)
		if first, second := s.Event().Value, s.Event().Value; string(first.Rows) == string(second.Rows) {
			t.Errorf("got %s twice", first.Rows)
		}
	}
}

func TestLimitsOfWatches(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{MaxWatches: 2, KeptBytes: 2000})
	refused := func(sql string, code refusal.Code, text string) {
		t.Helper()
		_, err := h.Watch(t.Context(), watch.Request{SQL: sql})
		h.WantRefusal(err, code, text)
	}
	refused("DELETE FROM fx", refusal.BadRequest, "only a query")
	refused("FROM nothing", refusal.BadSQL, "no table")
	refused("SELECT nothing FROM fx", refusal.BadSQL, "nothing")
	refused("FROM range(10001)", refusal.TooLarge, "10000 rows")

	// A table that outgrows the memory for it is watched by the other route.
	s := h.Subscribe("SELECT sum(rate) FROM fx", "", 0)
	s.Want("[[3]]")
	h.Run("INSERT INTO fx SELECT 'c' || range, 1 FROM range(100)")
	s.Want("[[103]]")
	for _, why := s.Route(); !strings.Contains(why, "does not fit"); _, why = s.Route() {
		h.Must(t.Context().Err())
		time.Sleep(time.Millisecond)
	}
	stats := h.Watches().Stats()
	if stats.KeptBytes > 2000 || stats.Compiled > 0 {
		t.Errorf("got %+v", stats)
	}
	// It is compiled again as soon as that is over.
	h.awaitCompiled(s, func() { h.Run("DELETE FROM fx WHERE currency LIKE 'c%'", "INSERT INTO fx VALUES ('USD', 1)") })
	h.Subscribe("SELECT 1", "", 0)
	refused("SELECT 2", refusal.Overloaded, "2 watches")
}

func TestViews(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	add := func(name, sql string) error {
		_, err := h.AddView(t.Context(), client.View{Name: name, SQL: sql, Tolerance: client.Tolerance{Amount: 80}})
		return err
	}
	wantView := func(name, rows string) {
		t.Helper()
		v, err := h.View(t.Context(), name)
		for h.Must(err); ; {
			latest, changed, err := v.Latest(t.Context())
			h.Must(err)
			if latest.Value != nil && string(latest.Value.Rows) == rows || rows == "" && latest.Degraded != "" {
				return
			}
			select {
			case <-changed:
			case <-time.After(time.Minute):
				t.Fatalf("view %s is %+v, not %s", name, latest, rows)
			}
		}
	}
	h.Must(add("Worth", strings.Replace(q1, ") FROM", ") AS total FROM", 1)+"; -- in dollars"))
	h.Must(add("twice", "SELECT 2 * total FROM worth"))
	h.Must(add("ssh", "FROM packets WHERE host = 'm1'"))
	h.WantRefusal(add("worth", "SELECT 1"), refusal.Exists, "exists already")
	h.WantRefusal(add("prices", "SELECT 1"), refusal.Exists, "there is a table")
	h.WantRefusal(add("a.b", "SELECT 1"), refusal.BadRequest, "dot")
	h.WantRefusal(add("itself", "FROM itself"), refusal.BadSQL, "no table")
	h.Refuse("CREATE TABLE worth (n BIGINT)", refusal.BadSQL, "there is a view")
	_, err := h.Upload(db.UploadOptions{}, "hitherto.views", `{"name": "x"}`)
	h.WantRefusal(err, refusal.BadRequest, "cannot be uploaded to")

	h.Reopen()
	wantView("WORTH", "[[9000]]")
	h.setPrice("S1", 20)
	wantView("twice", "[[19000]]")

	// In SQL it is exact, its sources are reported, and its names are not the query's.
	h.setPrice("S1", 21)
	h.WantRows("WITH prices AS (SELECT 1 AS one) SELECT total, one FROM worth, prices", "[9550,1]")
	listed := h.Query("SELECT count(*) FROM ssh").Listed()
	if len(listed) != 1 || listed["m1"] == 0 {
		t.Errorf("got %v", listed)
	}

	_, err = h.RemoveView(t.Context(), "worth")
	h.Must(err)
	wantView("twice", "")
	h.Reopen()
	h.WantRows("SELECT name, tolerance FROM hitherto.views ORDER BY 1", `["ssh","80"] ["twice","80"]`)
	h.Must(add("worth", "SELECT 1 AS total"))
	wantView("twice", "[[2]]")
}

func TestHubThatFallsBehindHoldsUpNothing(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	s := h.Subscribe(q1, "0", 0)
	s.Want("[[9000]]")
	var stall sync.Mutex
	h.Watches().Listen(func(schema.Seq, []watch.ItemValue) {
		stall.Lock()
		defer stall.Unlock()
	})
	// A few sorts keep their uploads for it. After more, it has to ask again.
	for i, sorts := range []int{3, 9} {
		runs := h.Watches().Stats().Queries
		stall.Lock()
		for n := range sorts {
			h.setPrice("S1", 100*i+n)
			h.Flush(manifest.Sorted)
		}
		stall.Unlock()
		for want := fmt.Sprintf("[[%d]]", 8500+50*(100*i+sorts-1)); string(s.Event().Value.Rows) != want; {
			continue
		}
		if asked := h.Watches().Stats().Queries > runs; asked != (sorts == 9) {
			t.Errorf("after %d sorts, asked is %t", sorts, asked)
		}
	}
}

func TestOnlyGroupGoesWhileItIsBeingListed(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	r := watch.Request{SQL: "SELECT currency, count(*) FROM prices WHERE symbol = 'new' GROUP BY 1"}
	for range 10 {
		h.setPrice("new", 1)
		runs, first := h.Watches().Stats().Queries, make(chan *watch.Subscription, 1)
		go func() {
			s, _ := h.Watch(t.Context(), r)
			first <- s
		}()
		for h.Watches().Stats().Queries == runs {
			time.Sleep(50 * time.Microsecond)
		}
		h.Send(db.UploadOptions{Source: "f"}, "prices", "_op,symbol\ndelete,new")
		s, later := <-first, h.Subscribe(r.SQL, "", 0)
		later.Want("[]")
		later.Close()
		s.Close()
	}
}

func TestFunctionCalledWithADotUsesItsColumn(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	sum, count := h.Subscribe("SELECT sum(price.abs()) FROM prices", "", 0),
		h.Subscribe("SELECT count(*) FROM prices p WHERE p.price.abs() > 15", "", 0)
	sum.Want("[[100]]")
	count.Want("[[3]]")
	h.setPrice("S1", -20)
	sum.Want("[[110]]")
	count.Want("[[4]]")
}

func TestOrderByANameThatTwoColumnsHave(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	s := h.Subscribe("SELECT symbol, price AS symbol FROM prices WHERE symbol < 'S3' ORDER BY symbol", "", 0)
	s.Want(`[["S1",10],["S2",20]]`)
	h.setPrice("S1", 25)
	s.Want(`[["S2",20],["S1",25]]`)
}

func TestStepsOfIntegerArithmeticAreExact(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE pairs (name TEXT PRIMARY KEY, a BIGINT, b BIGINT)",
		"INSERT INTO pairs VALUES ('p', 1000000000, 1000000000)")
	s := h.Subscribe("SELECT sum(a * a - b * b) FROM pairs", "", 0)
	s.Want("[[0]]")
	h.Run("INSERT INTO pairs VALUES ('p', 1000000001, 1000000000)")
	s.Want("[[2000000001]]")
}

func TestCompiledWatchFollowsAViewOfConstants(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	weigh := func(n int) {
		_, err := h.AddView(t.Context(), client.View{
			Name: "weights", SQL: fmt.Sprintf("SELECT 'S1' AS symbol, %d AS n", n),
		})
		h.Must(err)
	}
	weigh(2)
	s := h.Subscribe("SELECT sum(n * price) FROM weights JOIN prices USING (symbol)", "", 0)
	s.Want("[[20]]")
	_, err := h.RemoveView(t.Context(), "weights")
	h.Must(err)
	if e := s.Event(); !strings.Contains(e.Degraded, "there is no table") {
		t.Fatalf("got %+v", e)
	}
	weigh(3)
	s.Want("[[30]]")
}

func TestWatchKeepsTheOrderOfAView(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	const top = "SELECT symbol FROM prices ORDER BY price DESC LIMIT 2"
	_, err := h.AddView(t.Context(), client.View{Name: "top", SQL: top})
	h.Must(err)
	view, inner := h.Subscribe("FROM top", "", 0), h.Subscribe("FROM ("+top+")", "", 0)
	view.Want(`[["S4"],["S3"]]`)
	inner.Want(`[["S4"],["S3"]]`)
	h.setPrice("S3", 50)
	view.Want(`[["S3"],["S4"]]`)
	inner.Want(`[["S3"],["S4"]]`)
}

func TestNoToleranceOnAKeyOrGroupHoweverItIsWritten(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE jobs (job BIGINT PRIMARY KEY, n BIGINT, m BIGINT)",
		"INSERT INTO jobs VALUES (1, 1, 1)")
	pushes := map[dbtest.Subscription]bool{}
	for sql, identifies := range map[string]bool{
		"SELECT j.n + 1, count(*) FROM jobs j GROUP BY n + 1":   true,
		"SELECT (n + m) * 2, count(*) FROM jobs GROUP BY n + m": true,
		"SELECT n & 7, count(*) FROM jobs GROUP BY ALL":         true,
		"FROM (SELECT n + 1, count(*) FROM jobs GROUP BY 1)":    true,
		"SELECT * RENAME (job AS id) FROM jobs":                 true,
		"SELECT COLUMNS('job') AS id FROM jobs":                 true,
		"SELECT 0.5 UNION ALL SELECT job FROM jobs":             true,
		"SELECT job.abs() FROM jobs":                            true,
		"SELECT #1 FROM jobs":                                   true,
		"SELECT m, median(n) FROM jobs GROUP BY ALL":            false,
		"SELECT m, sum(n) AS s, s * 2 FROM jobs GROUP BY m":     false,
		"FROM (SELECT m, sum(n) FROM jobs GROUP BY 1)":          false,
		"SELECT n FROM jobs UNION ALL SELECT sum(n) FROM jobs":  false,
	} {
		s := h.Subscribe(sql, "100", 0)
		s.Event()
		pushes[s] = identifies
	}
	h.Send(db.UploadOptions{}, "jobs", "_op,job,n,m\ndelete,1,,\nupsert,3,3,1")
	for s, want := range pushes {
		if _, pushed := s.Due(); pushed != want {
			t.Errorf("%s: pushed is %t", s.SQL, pushed)
		}
	}
}

func TestSlowQueriesLeaveRoomForQuickOnes(t *testing.T) {
	dbtest.Parallel(t)
	h := openMarket(t, watch.Options{})
	s := h.Subscribe(q1, "", 0)
	s.Want("[[9000]]")
	runs := h.Watches().Stats().Queries
	for i := range 8 {
		v := h.Watches().OpenView(watch.Request{
			SQL: fmt.Sprintf("SELECT sum(hash(range)) + %d FROM range(1000000000000)", i),
		})
		defer v.Close()
	}
	for h.Watches().Stats().Queries < runs+6 {
		time.Sleep(time.Millisecond)
	}
	h.Run("DELETE FROM prices WHERE symbol = 'S2'")
	s.Want("[[5000]]")
}

func TestExceptionThatCameWithAValueIsNotPushedAgain(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Watch: watch.Options{Tick: time.Hour}}, marketTables...)
	h.Send(db.UploadOptions{Source: "s1", Interval: time.Minute}, "perimeter", "x\n1")
	s := h.Subscribe("SELECT sum(x) FROM perimeter", "", 0)
	s.Want("[[1]]")
	h.Send(db.UploadOptions{Source: "s2"}, "perimeter", "x\n1")
	s.Want("[[2]]")
	h.SetClock(h.Now().Add(time.Hour))
	h.Send(db.UploadOptions{Source: "s2"}, "perimeter", "x\n2")
	if r := s.Want("[[3]]").Report; r.Exceptional.Count != 1 {
		t.Fatalf("got %+v", r)
	}
	// A row that adds nothing has the query run, and its sources looked at.
	h.Send(db.UploadOptions{Source: "s3"}, "perimeter", "x\n0")
	s.WantQuiet()
}
