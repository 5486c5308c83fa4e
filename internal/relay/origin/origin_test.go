package origin_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

const (
	q1 = "SELECT sum(w.n * p.price) FROM (VALUES ('S1', 50), ('S2', 200), ('S3', 150)) w(symbol, " +
		"n) JOIN prices p USING (symbol)"
	total = "SELECT sum(price) FROM prices"
)

func TestPaperExample(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	d1 := server.startRelay(4, prices("symbol = 'S1'", 0.5), prices("symbol = 'S3'", 0.2))
	d2 := server.startRelay(4, prices("symbol = 'S1'", 1), prices("symbol = 'S2'", 0.1))
	server.awaitLeast(q1, 75)

	plan, parts, bound := server.explain(q1, 80), map[string]string{}, 0.0
	for _, p := range plan.Cells[0].Parts {
		parts[p.Relay], bound = fmt.Sprint(p.Items, " ", p.Floor), bound+p.Bound
	}
	want := map[string]string{d1.Server: "[prices[S1].price prices[S3].price] 55", d2.Server: "[prices[S2].price] 20"}
	if !maps.Equal(parts, want) ||
		plan.Route != client.RouteRelayed || bound > 80 || bound < 79.99 {
		t.Fatalf("the plan is %+v", plan)
	}
	for _, c := range []struct {
		sql       string
		tolerance float64
		want      string
	}{
		{q1, 0, "compiled its tolerance is 0"},
		{q1, 1, "compiled the relays hold its items too loosely"},
		{q1, 50, "relayed "},
		{"SELECT sum(volume) FROM prices", 50, "compiled no relay holds any of its items"},
		{"SELECT median(price) FROM prices", 50, "any "},
	} {
		if p := server.explain(c.sql, c.tolerance); !strings.HasPrefix(fmt.Sprint(p.Route, " ", p.Why), c.want) {
			t.Errorf("%s within %v: got %+v, want %s", c.sql, c.tolerance, p, c.want)
		}
	}

	v := view(t, server.Client, q1, "80")
	d1.awaitMetric("feeds", 1)
	d2.awaitMetric("feeds", 1)
	// The prices creep the same way, so that the errors of relays and client add up.
	for step := range 60 {
		x := float64(step)
		server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', %v), ('S2', %v), ('S3', %v)",
			10+x*0.07, 20+x*0.018, 30+x*0.017)
		server.awaitBounds(v)
	}
	_, _, degradations := v.state()
	if degradations > 0 || server.metric("planned_watches") != 1 || d1.metric("feed_messages_total") < 5 ||
		d1.metric("feed_messages_total") > 30 {
		t.Errorf("the watch was degraded %d times, and d1 sent %v messages",
			degradations, d1.metric("feed_messages_total"))
	}
}

// Either jump leaves the old plan far too loose for the small step that follows it.
func TestServerEndsPlansThatNoLongerHold(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ sql, tolerance, jump, step string }{
		{"SELECT sum(price * volume) FROM prices WHERE symbol = 'S1'", "500", "10, 100000", "10.05, 100000"},
		{total, "10%", "-49, 100", "-48.5, 100"},
	} {
		server := startServer(t)
		relay := server.startRelay(4, prices("", 0.001))
		server.awaitLeast(total, 0.003)
		v := view(t, server.Client, c.sql, c.tolerance)
		relay.awaitMetric("feeds", 1)
		for _, values := range []string{c.jump, c.step} {
			server.exec("INSERT INTO prices VALUES ('S1', 'a', %s)", values)
			server.awaitBounds(v)
		}
		if sent := server.metric(`watch_messages_total{event="value"}`); sent < 2 {
			t.Errorf("%s: the server sent %v values, and so never stepped in", c.sql, sent)
		}
	}
}

// startLadder starts relays of fan-out 1, each looser than the last.
// Four fit under the server, so the ninth is at depth 3.
func startLadder(server *node, count int) (relays []*node) {
	for i := range count {
		c := 0.1 * float64(i+1)
		relays = append(relays,
			server.startRelay(1, prices("", c), wire.Hold{Table: "prices", Column: "volume", Tolerance: c * 3}))
		relays[i].awaitMetric("relay_items_within", 6)
	}
	return relays
}

func parentOf(relay *node) string { return relay.logged(`following parent="relay (\S+)"`) }

func TestBoundsHoldAtAnyDepth(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	relays := startLadder(server, 9)
	if !slices.ContainsFunc(relays[4:8], func(r *node) bool {
		return r.Server == parentOf(relays[8]) && parentOf(r) != ""
	}) {
		t.Fatalf("the last relay follows %q, and is not at depth 3", parentOf(relays[8]))
	}
	var viewers []*viewer
	for _, c := range []*client.Client{
		server.Client, server.avoiding(relays[:4]...), server.avoiding(relays[:8]...), relays[8].Client,
	} {
		for sql, tolerance := range map[string]string{
			q1:    "420",
			total: "8%",
			"SELECT sector, avg(price), sum(volume), count(*) FROM prices GROUP BY sector":     "9.7",
			"SELECT min(price), max(3 - 2 * price), sum(volume * 0.25) FROM prices":            "2.6",
			"SELECT sum(price * volume) FROM prices":                                           "2000",
			"SELECT pi() * (avg(price * price) - avg(price) * avg(price)) AS area FROM prices": "150",
		} {
			viewers = append(viewers, view(t, c, sql, tolerance))
		}
	}
	server.awaitMetric("planned_watches", float64(len(viewers)))

	random := rand.New(rand.NewPCG(5, 5))
	price, volume, trend := []float64{10, 20, 30, 40}, []int{100, 200, 300, 400}, 1.0
	const steps = 100
	var planned float64
	for step := range steps {
		var rows []string
		for i := range price {
			price[i], volume[i] = price[i]+trend*0.3*random.Float64(), volume[i]+int(trend)*random.IntN(3)
			if random.IntN(100) == 0 {
				price[i], trend = price[i]+40*random.NormFloat64(), -trend
			}
			rows = append(rows, fmt.Sprintf("('S%d', '%c', %v, %d)", i+1, "aabc"[i], price[i], volume[i]))
		}
		switch phase := step * 5 / steps; {
		case phase == 3:
			rows[1] = "('S2', 'a', NULL, 7)"
		case phase == 2 && step%(steps/5) == 0:
			server.exec("DELETE FROM prices WHERE symbol = 'S4'")
			fallthrough
		case phase%2 == 0:
			rows = rows[:3]
		}
		server.exec("INSERT INTO prices VALUES %s", strings.Join(rows, ", "))
		server.awaitBounds(viewers...)
		planned += server.metric("planned_watches")
	}
	share, sent := planned/steps/float64(len(viewers)), relays[8].metric("feed_messages_total")
	t.Logf("watches had a plan %.0f%% of the time, and the deepest relay sent %v messages", 100*share, sent)
	if share < 0.25 || sent < 20 {
		t.Error("that is too little to have tested the relays")
	}
}

func TestTreesRepairThemselves(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	relays := startLadder(server, 9)
	last, alive := relays[8], slices.Clone(relays[:8])
	v := view(t, server.avoiding(relays[:8]...), total, "10")
	last.awaitMetric("feeds", 1)
	for round := range 2 {
		i := slices.IndexFunc(alive, func(r *node) bool { return r.Server == parentOf(last) })
		alive[i].kill()
		alive = slices.Delete(alive, i, i+1)
		server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', %d)", 100*(round+1))
		server.awaitBounds(v)
		eventually(t, func() error {
			parent := last.logged(`following parent="(?:relay )?([^"]+)"`)
			return unless(round == 1 && parent == "the server" ||
				slices.ContainsFunc(alive, func(r *node) bool { return r.Server == parent }), "it follows %s", parent)
		})
		last.awaitMetric("relay_items_within", 6)
	}
	// Even on its standby, the relay was within this watch's bound.
	if _, _, degradations := v.state(); degradations > 0 {
		t.Errorf("the watch was degraded %d times", degradations)
	}
	last.kill()
	server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', -100)")
	server.awaitBounds(v)
	if _, _, degradations := v.state(); degradations == 0 {
		t.Error("the watch lost its relay, and did not say so")
	}
}

func TestRelaysOutliveTheServerAndItsTables(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := startServerAt(t, dir, porttest.Address(t))
	relay := server.startRelay(4, prices("", 1))
	eventually(t, func() error { return unless(relay.logged(`prices.price: there is no table`) != "", "no warning") })
	server.exec(pricesTable)
	server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', 1), ('S2', 2)")
	server.awaitLeast(total, 2)
	viewers := []*viewer{view(t, server.Client, total, "5"), view(t, relay.Client, total, "5")}
	relay.awaitMetric("feeds", 2)

	server.kill()
	relay.awaitMetric("relay_items_within", 0)
	for _, v := range viewers {
		eventually(t, func() error { _, why, _ := v.state(); return unless(why != "", "the watch is not degraded") })
	}
	server = startServerAt(t, dir, strings.TrimPrefix(server.Server, "http://"))
	server.exec("INSERT INTO prices (symbol, price) VALUES ('S0', 50)")
	server.awaitMetric("planned_watches", 2)
	server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', 500)")
	server.awaitBounds(viewers...)
	f := relay.metric("relay_fidelity")
	if f <= 0 || f > 1 {
		t.Errorf("the relay's fidelity is %v", f)
	}

	server.exec("DROP TABLE prices")
	server.exec(pricesTable)
	server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', 7)")
	server.awaitBounds(viewers...)
	server.awaitLeast(total, 1)
}

func TestClientThatCannotReachRelays(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	startLadder(server, 4)
	plain := make(chan struct{}, 1)
	v := view(t, server.through(func(r *http.Request) error {
		if "http://"+r.URL.Host != server.Server {
			return errors.New("a firewall is in the way")
		} else if r.Header.Get(wire.PlansHeader) == "" {
			plain <- struct{}{}
		}
		return nil
	}), total, "6")
	eventually(t, func() error { return unless(len(plain) == 1, "it still asks for plans") })
	server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', 500)")
	server.awaitBounds(v)
}

func TestStalledClientSlowsNobody(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	relay := server.startRelay(4, prices("", 0))
	server.awaitLeast(total, 0)
	// Each message has the same item thousands of times, so the connection is soon full.
	request := fmt.Sprintf(`{"epoch": %s, "node": %s, "parts": [%s{"Terms": [{"Item": 1, "Weight": 1}]}]}`,
		relay.logged(`registered.* epoch=(\d+)`), relay.logged(`registered.* id=(\d+)`),
		strings.Repeat(`{"Terms": [{"Item": 1, "Weight": 0.1234567}]},`, 20_000))
	//nolint:noctx // closing the body ends it
	stalled, err := relay.HTTP.Post(relay.Server+wire.FeedPath, "application/json", strings.NewReader(request))
	if err != nil || stalled.StatusCode != http.StatusOK {
		t.Fatal(stalled, err)
	}
	defer stalled.Body.Close() //nolint:errcheck // nothing was written
	v := view(t, server.Client, total, "1")
	relay.awaitMetric("feeds", 2)
	for step, quiet := 1, 0; quiet < 20; step++ {
		before := relay.metric("feed_readings_total")
		server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', %[1]d), ('S2', %[1]d), ('S3', %[1]d)", step)
		server.awaitBounds(v)
		if quiet++; relay.metric("feed_readings_total") > before+1 {
			quiet = 0
		}
		if step > 500 {
			t.Fatal("the relay goes on sending to a client that reads nothing")
		}
	}
	_, _, degradations := v.state()
	if degradations > 0 || relay.metric("feeds") != 2 {
		t.Errorf("the other client was degraded %d times, and there are %v feeds", degradations, relay.metric("feeds"))
	}
}

func TestNewSourceIsReportedThroughRelays(t *testing.T) {
	t.Parallel()
	server := startServerAt(t, t.TempDir(), "127.0.0.1:0")
	server.exec("CREATE TABLE prices (symbol TEXT PRIMARY KEY, price DOUBLE, source TEXT) WITH (source = 'source')")
	server.exec("INSERT INTO prices VALUES ('S1', 10, 'first')")
	relay := server.startRelay(4, prices("", 1))
	server.awaitLeast(total, 1)
	v := view(t, server.Client, total, "5")
	relay.awaitMetric("feeds", 1)
	server.exec("INSERT INTO prices VALUES ('S1', 100, 'second')")
	server.awaitBounds(v)
	eventually(t, func() error {
		value, _, _ := v.state()
		return unless(value.Report.Relevant == 2, "%s comes with the report %+v", value.Rows, value.Report)
	})
}

// Unlike in TestTreesRepairThemselves, the watch is too tight for what the standby gives.
func TestRelayOutlivesItsParent(t *testing.T) {
	t.Parallel()
	server := startServer(t)
	relays := startLadder(server, 5)
	child, others := relays[4], relays[:4]
	i := slices.IndexFunc(others, func(r *node) bool { return r.Server == parentOf(child) })
	if i < 0 {
		t.Fatal("the last relay follows no other")
	}
	before := view(t, server.avoiding(others...), total, "1.6")
	child.awaitMetric("feeds", 1)
	others[i].kill()
	server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', 100)")
	server.awaitBounds(before)
	server.awaitMetric("relays", 4)
	eventually(t, func() error {
		parent := child.logged(`following parent="(?:relay )?([^"]+)"`)
		return unless(parent != others[i].Server, "it still follows %s", parent)
	})
	child.awaitMetric("relay_items_within", 6)

	after := view(t, server.avoiding(others...), total, "1.6")
	for step := 1; child.metric("feed_messages_total") < 10; step++ {
		if step > 1000 {
			t.Fatal("the relay serves nobody any more")
		}
		server.exec("INSERT INTO prices (symbol, price) VALUES ('S1', %v)", 100+0.7*float64(step))
		server.awaitBounds(before, after)
	}
}
