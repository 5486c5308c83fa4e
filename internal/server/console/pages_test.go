package console_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const fleetSize = 100_000

func TestHundredThousandSources(t *testing.T) {
	b := browse(t)
	s := newFleet(t, fleetSize)
	b.open(s, link("query", "sql", "SELECT count(*) FROM activity"))
	b.see(".report", "100,000 of 100,000 sources could change this answer.")
	b.want(".report .legend span", "99,989 normal", "11 far behind")
	b.want(".lane .name", "node-000000", "node-000001", "node-000002", "node-000003", "node-000004", "node-000005",
		"99,994 more")
	b.await(`all('.bins div').reduce((sum, bin) => sum + Number(bin.title.replaceAll(',', '').split(' ')[0]), ` +
		`0) === 99994`)
	b.await(`all('.report *').length < 300`)
	b.click("button", "Name more")
	b.see(".lane.shared", "99,944 more")

	s.must(s.Expect(t.Context(), "newcomer"))
	s.must(s.Retire(t.Context(), "node-000001"))
	b.click("nav a", "Sources")
	b.want(".statistic strong", "100,001", "99,999", "0", "0", "1", "0", "1")
	b.want("tbody tr:nth-child(-n+3) .name", "newcomer", "node-000000", "node-000002")
	b.see(".pager", "1–50 of 100,001")
	b.click(".histogram button", "< 7d")
	b.await(`all('tbody tr').length === 10`)
	b.click("button.statistic", "retired")
	b.want("tbody .name", "node-000001")

	b.write("input[type=search]", "%' OR 'x")
	b.click("button", "Show all sources")
	b.write("input[type=search]", "NODE-0999")
	b.see(".pager", "1–50 of 100")
	b.click("button", "Next")
	b.see(".pager", "51–100 of 100")
	b.reload()
	b.see(".pager", "51–100 of 100")
	b.open(s, link("sources", "search", "node-0999", "order", "name", "page", "7"))
	b.want("tbody tr:first-child .name", "node-099950")
	if n := s.count(&s.begun, "/v1/sources", ""); n > 0 {
		t.Errorf("the whole fleet was fetched %d times", n)
	}
}

// BenchmarkHundredThousandSources times each action until the page shows its result.
func BenchmarkHundredThousandSources(bench *testing.B) {
	b := browse(bench)
	s := newFleet(bench, fleetSize)
	s.must(s.Flush(bench.Context(), client.Authority))
	bench.Run("open", func(bench *testing.B) {
		for bench.Loop() {
			b.open(s, link("sources"))
			b.see(".pager", "1–50 of 100,000")
		}
	})
	bench.Run("search", func(bench *testing.B) {
		for i := 0; bench.Loop(); i++ {
			name := fmt.Sprintf("node-%06d", i*7919%fleetSize)
			b.write("input[type=search]", name)
			b.want("tbody .name", name)
		}
	})
	bench.Run("last page", func(bench *testing.B) {
		for i := 0; bench.Loop(); i++ {
			b.follow(link("sources", "page", fmt.Sprint(2000-i%2)))
			b.see(".pager", []string{"99,951–", "99,901–"}[i%2])
		}
	})
	bench.Run("report", func(bench *testing.B) {
		b.click("nav a", "Query")
		for i := 0; bench.Loop(); i++ {
			b.run(fmt.Sprintf("SELECT count(*) - %d FROM activity", fleetSize-i))
			b.want(".grid td", fmt.Sprint(i))
		}
	})
}

func TestPipeline(t *testing.T) {
	b := browse(t)
	s := newServer(t)
	b.open(s, link("pipeline"))
	b.see("main", "There are no goals")
	s.must(s.Pause(t.Context()))
	s.exec("CREATE TABLE files (id BIGINT PRIMARY KEY, size BIGINT)")
	for i, stage := range []client.Stage{client.Authority, client.Sorted, client.Unsorted} {
		s.exec(fmt.Sprintf("INSERT INTO files SELECT range, 1 FROM range(%d)", 3000-1000*i))
		if stage != client.Unsorted {
			s.must(s.Flush(t.Context(), stage))
		}
	}
	const goal = "SELECT sum(size) FROM files"
	s.must(s.AddGoal(t.Context(), client.Goal{
		Name: "total", SQL: goal, MaxStaleness: time.Minute, TargetLatency: time.Minute,
	}))
	b.see(".notice", "The pipeline is paused")
	b.want("[aria-label=Tables] td:nth-child(n+3):nth-child(-n+6)", "1,000", "2,000", "0", "3,000")
	b.want("[aria-label=Goals] td:nth-child(-n+5)", "total", "met", "0", "1m", "1m")

	b.click("a", "total")
	e, err := s.Explain(t.Context(), client.Query{SQL: goal})
	if s.must(err); len(e.Curve) < 3 {
		t.Fatalf("the curve is %v", e.Curve)
	}
	b.await(fmt.Sprintf(`all('.plot .point').length === %d && all('textarea')[0].value === %s`, len(e.Curve), js(goal)))
	b.see(".limit", "allows 1m")

	// Asked for three times, a query would be a goal.
	b.write("textarea", "SELECT max(size) FROM files WHERE id > $1")
	b.click("button", "Predict")
	s.await(&s.ended, 3, "/v1/explain", "max(size)")
	b.see("main", "A fresh answer is predicted to take")
	b.click("nav a", "Sources")
	for _, name := range []string{"a", "b", "c"} {
		b.write("input[type=search]", name)
		s.await(&s.ended, 2, "/v1/query", `"params":["`+name+`"`)
	}
	b.click("nav a", "Query")
	for i := range 3 {
		b.click(".catalog summary", "files")
		s.await(&s.ended, i+1, "/v1/query", "DESCRIBE")
		b.click(".catalog summary", "files")
	}
	goals, err := s.Goals(t.Context())
	if err != nil || len(goals) != 1 {
		t.Errorf("the goals are %+v, %v", goals, err)
	}
}

func TestWatch(t *testing.T) {
	b := browse(t)
	s := newServer(t, "CREATE TABLE prices (symbol TEXT PRIMARY KEY, price BIGINT)",
		"INSERT INTO prices VALUES ('a', 100), ('b', 200)")
	b.open(s, link("watches"))
	b.see("main", "No relay has joined")
	s.must(s.AddView(t.Context(), client.View{
		Name: "worth", SQL: "SELECT sum(price) AS total FROM prices", Tolerance: client.Tolerance{Amount: 10},
	}))
	b.click(".catalog a", "worth")
	b.want(".statistic strong", "300", "0", "0", "–")
	for change := 1; change <= 3; change++ {
		s.exec(fmt.Sprintf("INSERT INTO prices VALUES ('a', %d)", 100+change))
		b.want(".statistic strong", "300", "0", fmt.Sprint(change), "100%")
	}
	// The band is 290 to 310, about the pushed line, and the true value has gone from 300 to 303.
	b.await(`(([band, exact, line]) => Math.abs(exact.height / band.height - 3 / 20) <
		0.01 && Math.abs(band.y + band.height / 2 - line.y) < 1)(
		all('.plot path').map((path) => path.getBBox()))`)
	s.exec("INSERT INTO prices VALUES ('a', 150)")
	b.want(".statistic strong", "350", "1", "4", "75%")
	b.want(".grid td", "350")

	s.cutOff()
	b.see(".notice", "Degraded")
	b.see(".outage", "The server is not answering.")
	s.away.Store(false)
	s.exec("INSERT INTO prices VALUES ('a', 9007199254740793)")
	b.want(".grid td", "9007199254740993")
	b.want(".notice, .outage")

	const hide = "Object.defineProperty(document, 'hidden', { value: %t, configurable: " +
		"true }) && document.dispatchEvent(new Event('visibilitychange'))"
	b.do(fmt.Sprintf(hide, true))
	s.awaitNone("/v1/watch")
	s.exec("INSERT INTO prices VALUES ('a', 1)")
	b.do(fmt.Sprintf(hide, false))
	b.want(".grid td", "201")

	b.click("button", "Stop")
	b.see(".badge", "stopped")
	s.awaitNone("/v1/watch")
}

func TestRelayTrees(t *testing.T) {
	b := browse(t)
	s := newServer(t, "CREATE TABLE prices (symbol TEXT PRIMARY KEY, price DOUBLE)",
		"INSERT INTO prices VALUES ('a', 1), ('b', 2)")
	for tolerance := range 5 {
		s.startRelay(wire.Hold{Table: "prices", Column: "price", Tolerance: float64(tolerance + 1)})
	}
	lost := s.startRelay(wire.Hold{Table: "absent", Column: "price"})
	b.open(s, link("watches"))
	b.see(".notice", lost+" comes to nothing")
	b.see(".tree figcaption", "2 numbersprices[a].price, prices[b].price")
	// The server feeds four, and one of those the fifth.
	b.await(`all('.tree li li').length === 5 && all('.tree li li li').length === 1`)
	b.see("main", "6 relays in 1 tree")
}

func TestKeysAndThemes(t *testing.T) {
	b := browse(t)
	b.open(newServer(t, activityTable), "")
	b.keys("/")
	b.do("document.activeElement.select()") // unlike a keyboard, chromedp types a key that the page has taken
	b.keys("SELECT 12 + 34")
	b.controlEnter()
	b.want(".grid td", "46")
	b.keys(escape)
	for i, page := range []string{"Sources", "Pipeline", "Watches"} {
		b.keys(fmt.Sprint(i + 2))
		b.want("nav [aria-current], h1", page, page)
	}
	b.keys("1")
	b.want(".grid td", "46")
	b.keys("?")
	b.see("dialog[open]", "Cancel the running query")
	b.keys(escape)
	b.want("dialog[open]")

	const dark = `getComputedStyle(document.body).backgroundColor.match(/\d+/g).every((part) => part < 50)`
	b.await("!" + dark)
	b.click("button", "Dark")
	b.reload()
	b.await(dark)

	b.follow(link("elsewhere"))
	b.see("main", "no such page")
}

func TestNoPageIsWiderThanATelephone(t *testing.T) {
	b := browse(t)
	long := strings.Repeat("long", 60)
	s := newServer(t, activityTable, "INSERT INTO activity VALUES ('"+long+"', 'idle', now())",
		"CREATE TABLE "+long+" (a TEXT)")
	b.resize(360, 700)
	for page, loaded := range map[string]string{
		"query": ".lane", "sources": "tbody tr", "pipeline": ".plot svg", "watches": ".plot svg",
	} {
		b.open(s, link(page, "sql", "SELECT host, 1 AS "+long+" FROM activity"))
		b.see(loaded, "")
		b.await(`document.documentElement.scrollWidth <= innerWidth && all('.card').every((card) => card.scrollWidth ` +
			`<= card.clientWidth)`)
	}
}
