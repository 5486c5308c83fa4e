package watch_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// watchedQueries start with their text columns, if they have any.
var watchedQueries = []string{
	q1,
	"SELECT h.owner, sum(h.shares * p.price * x.rate) FROM holdings h JOIN prices p USING (symbol) JOIN fx x USING " +
		"(currency) GROUP BY 1",
	"SELECT pi() * (avg(x*x) - avg(x)*avg(x) + avg(y*y) - avg(y)*avg(y)) FROM perimeter",
	"SELECT currency, min(price), max(2 - price), count(price), sum(volume) FROM prices GROUP BY currency ORDER " +
		"BY currency",
	"SELECT currency, count(*), count(price) FROM prices WHERE volume > 2 GROUP BY ALL",
	"SELECT symbol, price, volume * 1.5 FROM prices WHERE price > 0 OR price IS NULL",
	"SELECT sum(a.price * b.price), count(*) FROM prices a, prices b WHERE a.symbol < b.symbol AND a.currency " +
		"= b.currency",
	"SELECT sum(price) / sum(volume), sum(price * (currency = 'EUR')::INT) FROM prices WHERE feed <> 'f2'",
	"SELECT max(x), min(x - y) FROM perimeter WHERE sensor IN ('s1', 's2', 's7')",
	"SELECT sum(price) FROM prices p JOIN fx ON p.currency = fx.currency AND rate > 1",
	"SELECT 3 - avg(2 * a.x - b.x / 4) * count(*) + sum(-a.y) FROM perimeter a, " +
		"perimeter b WHERE a.sensor <= b.sensor AND b.sensor < 's3'",
	"SELECT price FROM prices WHERE symbol = 'S2'",
	"SELECT count(*) FROM packets WHERE dst_port = 22",
	"SELECT host, count(took), avg(took), max(bytes), sum(bytes * 2) FROM packets WHERE ok GROUP BY host",
	"SELECT median(x), count(*) FROM perimeter WHERE sensor LIKE 's1%' OR sensor = 's2'",
	"SELECT symbol, sum(shares) FROM holdings LEFT JOIN prices USING (symbol) WHERE price > 0 GROUP BY 1",
}

// market is a world of keyed tables, whose numbers move.
var market = world{
	open: func(t *testing.T) *harness { return openMarket(t, watch.Options{}) }, queries: watchedQueries, bursts: 20,
	step: func(r *rand.Rand, _ time.Time) func(*harness) {
		source, parts := randomUpload(r)
		return func(h *harness) { h.Send(db.UploadOptions{Source: source, Through: new(recency.Instant(0))}, parts...) }
	},
}

// world is some tables, the queries to watch on them, and what may happen next.
type world struct {
	open    func(*testing.T) *harness
	queries []string
	step    func(r *rand.Rand, now time.Time) func(*harness)
	// timed is set if the clock moves, and each query has to be compiled in the end.
	timed  bool
	bursts int
}

func timedWorld(table string) world {
	w := world{open: openTimed, timed: true, bursts: 14}
	for _, sql := range timedQueries {
		w.queries = append(w.queries, fmt.Sprintf(sql, table))
	}
	w.step = func(r *rand.Rand, now time.Time) func(*harness) { return randomTimedStep(r, table, now) }
	return w
}

// randomUpload returns a source and parts. Most only move numbers, by steps or by jumps.
func randomUpload(r *rand.Rand) (string, []string) {
	number := func() string {
		if r.IntN(25) == 0 {
			return []string{"", "", "0", "1e12", "-1e300", "NaN", "-Infinity"}[r.IntN(7)]
		}
		return fmt.Sprint(float64(r.IntN(400)-100) / []float64{8, 10, 100}[r.IntN(3)])
	}
	rarely := func(usual, other string) string { return map[bool]string{false: usual, true: other}[r.IntN(15) == 0] }
	op, n := rarely("", "delete"), r.IntN(5)+1
	switch r.IntN(8) {
	case 0:
		return "", []string{"fx", fmt.Sprintf("_op,currency,rate\n%s,%s,%s", op, []string{"USD", "EUR"}[n%2], number()),
			"holdings", fmt.Sprintf("_op,owner,symbol,shares\n%s,%c,S%d,%d", op, 'a'+n%2, n, r.IntN(9))}
	case 1, 2:
		return fmt.Sprint("m", r.IntN(4)), []string{
			"packets", fmt.Sprintf("dst_port,bytes,took,ok\n%d,%d,%s,%t", 21+n%2, r.IntN(99), number(), n > 1),
		}
	case 3, 4:
		return rarely(fmt.Sprint("s", n), fmt.Sprint("s", r.IntN(20))), []string{
			"perimeter", fmt.Sprintf("_op,x,y\n%s,%s,%s", op, number(), number()),
		}
	}
	rows := "_op,symbol,price,volume,currency"
	for range 1 + r.IntN(3) {
		n = r.IntN(5) + 1
		rows += fmt.Sprintf("\n%s,S%d,%s,%s,%s", rarely("", op), n, number(),
			rarely(fmt.Sprint(n), fmt.Sprint(r.IntN(5))), rarely([]string{"USD", "EUR"}[n%2], "EUR"))
	}
	return rarely("f", "f2"), []string{"prices", rows}
}

// differ says how two answers are further apart than a bound, but for rounding.
// Their order counts only with ORDER BY.
func differ(sql string, got []byte, want []string, bound float64) string {
	var a, b [][]any
	if json.Unmarshal(got, &a) != nil || json.Unmarshal([]byte("["+strings.Join(want, ",")+"]"), &b) != nil {
		return "it is not JSON"
	}
	byText := func(x, y []any) int { return strings.Compare(fmt.Sprint(x[0]), fmt.Sprint(y[0])) }
	if !strings.Contains(sql, "ORDER BY") {
		slices.SortFunc(a, byText)
		slices.SortFunc(b, byText)
	}
	near := func(x, y any) bool {
		p, isNumber := x.(float64)
		q, also := y.(float64)
		return x == y || isNumber && also && math.Abs(p-q) <= bound+1e-6*max(1, math.Abs(p))
	}
	if slices.EqualFunc(a, b, func(x, y []any) bool { return slices.EqualFunc(x, y, near) }) {
		return ""
	}
	return fmt.Sprintf("got %s, want %s within %v", got, want, bound)
}

func reported(r *report.Report) (names []string) {
	for _, e := range slices.Concat(r.Normal.Sources, r.Exceptional.Sources, r.NeverReported.Sources) {
		names = append(names, e.Source)
	}
	return names
}

// askEngine leaves nothing of a query to the server's own code.
func (h *harness) askEngine(sql string, now time.Time) dbtest.Answer {
	a, err := h.Try(query.Request{SQL: sql, Report: dbtest.ListAll, Unpruned: true, Wait: query.Wait{Now: now}})
	h.Must(err)
	return a
}

// observer keeps all the values that a subscription gets.
type observer struct {
	dbtest.Subscription
	mu     sync.Mutex
	values []*watch.Value
	more   bell.Bell
}

func (o *observer) run(ctx context.Context) {
	for {
		e, err := o.Next(ctx)
		if err != nil {
			return
		}
		if e.Value != nil {
			o.mu.Lock()
			o.values = append(o.values, e.Value)
			o.mu.Unlock()
			o.more.Ring()
		}
	}
}

// comesNear waits until the last value is within its bound of an answer.
func (o *observer) comesNear(want []string) (problem string) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
		more := o.more.Next()
		o.mu.Lock()
		if problem = "there is no value"; len(o.values) > 0 {
			last := o.values[len(o.values)-1]
			problem = differ(o.SQL, last.Rows, want, last.Bound)
		}
		o.mu.Unlock()
		if problem == "" || bell.Await(context.Background(), more, time.Second) != nil {
			break
		}
	}
	return problem
}

// TestWatchesFollowRandomUploads sends bursts of uploads while the pipeline runs. Each value must be the
// answer at its seq and instant, with no source missing from its report,
// and the last one must be within its bound after each burst.
func TestWatchesFollowRandomUploads(t *testing.T) {
	dbtest.Parallel(t)
	for seed := range max(1, *dbtest.Seeds/2) {
		for name, w := range map[string]world{
			"market": market,
			"log":    timedWorld("requests"), "keyed": timedWorld("readings"), "state": timedWorld("latest"),
		} {
			t.Run(fmt.Sprint(name, seed), func(t *testing.T) {
				t.Parallel()
				followRandomUploads(t, rand.New(rand.NewPCG(seed, 5)), w)
			})
		}
	}
}

func followRandomUploads(t *testing.T, r *rand.Rand, w world) {
	h, replay := w.open(t), w.open(t)
	ctx, stop := context.WithCancel(t.Context())
	var observing sync.WaitGroup
	defer observing.Wait()
	defer stop()
	var observers []*observer
	for _, sql := range w.queries {
		o := &observer{Subscription: h.Subscribe(sql, []string{"0", "0.5", "40"}[r.IntN(3)], 0)}
		if observers = append(observers, o); r.IntN(2) == 0 {
			_, _ = o.Formula() // after which it stays a program if it can, as for relays
		}
		observing.Go(func() { o.run(ctx) })
	}
	type question struct {
		sql   string
		steps int
		now   int64
	}
	// answers spares the replay the queries that have been run already.
	answers := map[question]dbtest.Answer{}
	// ends has the seq before the first of the steps, and after each.
	var steps []func(*harness)
	ends := []schema.Seq{h.Seq()}
	take := func(step func(*harness)) {
		step(h)
		steps, ends = append(steps, step), append(ends, h.Seq())
	}
	for range w.bursts {
		for range 1 + r.IntN(8) {
			now := h.Now()
			if w.timed && r.IntN(3) == 0 {
				now = now.Add(dbtest.Pick[time.Duration](r, 250, 1000, 1500, 2000, 7000, 40_000) * time.Millisecond)
			}
			step, stage := w.step(r, now), dbtest.Pick(r, manifest.Sorted, manifest.Authority)
			take(func(h *harness) {
				h.SetClock(now)
				step(h)
			})
			if r.IntN(20) == 0 { // in the replay too, since it has rows expire
				take(func(h *harness) { h.Flush(stage) })
			}
		}
		for _, o := range observers {
			want := h.askEngine(o.SQL, h.Now())
			answers[question{o.SQL, len(steps), h.Now().UnixMicro()}] = want
			if problem := o.comesNear(want.Rows); problem != "" {
				t.Fatalf("%s, at %d: %s", o.SQL, h.Seq(), problem)
			}
		}
	}
	for _, o := range observers {
		if w.timed {
			h.awaitCompiled(o.Subscription, func() { take(w.step(r, h.Now())) })
		}
	}
	stop()
	observing.Wait()

	type pushed struct {
		sql   string
		value *watch.Value
	}
	bySeq, values := map[schema.Seq][]pushed{}, 0
	for _, o := range observers {
		for i, v := range o.values {
			bySeq[v.Seq], values = append(bySeq[v.Seq], pushed{o.SQL, v}), values+1
			if i > 0 && v.Seq < o.values[i-1].Seq {
				t.Errorf("%s went back from %d to %d", o.SQL, o.values[i-1].Seq, v.Seq)
			}
		}
	}
	// A step may take several seqs, and the database takes some by itself. A value from between the ends of two steps
	// is that of either.
	var between []pushed
	for i := range ends {
		due := between
		between = nil
		for seq, values := range bySeq {
			if i == len(steps) || seq < ends[i+1] {
				due = append(due, values...)
				delete(bySeq, seq)
			}
		}
		for _, p := range due {
			now := cmp.Or(p.value.Now, h.Now())
			want, known := answers[question{p.sql, i, now.UnixMicro()}]
			if !known {
				want = replay.askEngine(p.sql, now)
			}
			problem := differ(p.sql, p.value.Rows, want.Rows, 0)
			if problem != "" && p.value.Seq > ends[i] && i < len(steps) {
				between = append(between, p)
				continue
			} else if problem != "" {
				t.Fatalf("%s, at %d: %s", p.sql, p.value.Seq, problem)
			}
			// The clock may have gone on since the upload, and a source that has ended by then is only counted.
			lacking := slices.DeleteFunc(reported(want.Answer.Report), func(source string) bool {
				return slices.Contains(reported(p.value.Report), source)
			})
			if p.value.Report.Relevant() <= 20 && len(lacking) > p.value.Report.Ended {
				t.Fatalf("%s, at %d: the report lacks %s", p.sql, p.value.Seq, lacking)
			}
		}
		if i < len(steps) {
			steps[i](replay)
		}
	}
	t.Logf("%d values; %+v", values, h.Watches().Stats())
}
