package watch_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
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

// differ says how two answers are further apart than a bound, but for rounding. Their order does not count.
func differ(got []byte, want []string, bound float64) string {
	var a, b [][]any
	if json.Unmarshal(got, &a) != nil || json.Unmarshal([]byte("["+strings.Join(want, ",")+"]"), &b) != nil {
		return "it is not JSON"
	}
	byText := func(x, y []any) int { return strings.Compare(fmt.Sprint(x[0]), fmt.Sprint(y[0])) }
	slices.SortFunc(a, byText)
	slices.SortFunc(b, byText)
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
			problem = differ(last.Rows, want, last.Bound)
		}
		o.mu.Unlock()
		if problem == "" || bell.Await(context.Background(), more, time.Second) != nil {
			break
		}
	}
	return problem
}

// TestWatchesFollowRandomUploads sends bursts of uploads while the pipeline runs. Each value must be the
// answer at its seq, with no source missing from its report,
// and the last one must be within its bound after each burst.
func TestWatchesFollowRandomUploads(t *testing.T) {
	dbtest.Parallel(t)
	for seed := range max(1, *dbtest.Seeds/2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			followRandomUploads(t, rand.New(rand.NewPCG(seed, 5)))
		})
	}
}

func followRandomUploads(t *testing.T, r *rand.Rand) {
	h, replay := openMarket(t, watch.Options{}), openMarket(t, watch.Options{})
	ctx, stop := context.WithCancel(t.Context())
	var observing sync.WaitGroup
	defer observing.Wait()
	defer stop()
	var observers []*observer
	for _, sql := range watchedQueries {
		o := &observer{Subscription: h.Subscribe(sql, []string{"0", "0.5", "40"}[r.IntN(3)], 0)}
		observers = append(observers, o)
		observing.Go(func() { o.run(ctx) })
	}
	type question struct {
		sql string
		seq schema.Seq
	}
	// answers spares the replay the queries that have been run already.
	answers := map[question]dbtest.Answer{}
	var uploads []func(*harness)
	for range 20 {
		for range 1 + r.IntN(8) {
			source, parts := randomUpload(r)
			uploads = append(uploads, func(h *harness) {
				h.Send(db.UploadOptions{Source: source, Through: new(recency.Instant(0))}, parts...)
			})
			if uploads[len(uploads)-1](h); r.IntN(20) == 0 {
				h.Flush([]manifest.Stage{manifest.Sorted, manifest.Authority}[r.IntN(2)])
			}
		}
		for _, o := range observers {
			want := h.Query(o.SQL)
			answers[question{o.SQL, h.Seq()}] = want
			if problem := o.comesNear(want.Rows); problem != "" {
				t.Fatalf("%s, at %d: %s", o.SQL, h.Seq(), problem)
			}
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
	for _, seq := range slices.Sorted(maps.Keys(bySeq)) {
		for ; replay.Seq() < seq; uploads = uploads[1:] {
			uploads[0](replay)
		}
		for _, p := range bySeq[seq] {
			want, known := answers[question{p.sql, seq}]
			if !known {
				want = replay.Query(p.sql)
			}
			if problem := differ(p.value.Rows, want.Rows, 0); problem != "" {
				t.Fatalf("%s, at %d: %s", p.sql, seq, problem)
			}
			for _, source := range reported(want.Answer.Report) {
				if p.value.Report.Relevant() <= 20 && !slices.Contains(reported(p.value.Report), source) {
					t.Fatalf("%s, at %d: the report lacks %s", p.sql, seq, source)
				}
			}
		}
	}
	t.Logf("%d values; %+v", values, h.Watches().Stats())
}
