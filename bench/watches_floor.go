package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

const (
	floorItems       = 1000
	exchanges        = 10
	updatesPerSecond = 10_000
	uploadRows       = 20
	uploadsPerSecond = updatesPerSecond / uploadRows
	// maxInFlight is reached only by a server that cannot keep up, which then shows in how late uploads are sent.
	maxInFlight = 256

	basketItems = 10
	// pushesPerSecond is for each watch.
	pushesPerSecond = 0.5
	// A price moves up or down by 1 to maxStep cents.
	maxStep      = 5
	stepVariance = (maxStep + 1) * (2*maxStep + 1) / 6.0
)

// cents keep the true values exact. The server is sent dollars, as floats.
type cents int64

func (c cents) dollars() float64 { return float64(c) / 100 }

type trade struct {
	item  int
	price cents
}

// priceUpload is some trades of one exchange, and what became of them.
type priceUpload struct {
	exchange int
	trades   []trade

	due, sent, acknowledged time.Time
	seq                     int64
}

// floor is a trading floor: exchanges that each report the random walks of their own items.
type floor struct {
	random  *rand.Rand
	opening [floorItems]cents
	uploads []*priceUpload
}

func newFloor(seed uint64, seconds int) *floor {
	const each = floorItems / exchanges
	f := &floor{random: rand.New(rand.NewPCG(seed, 0))}
	for i := range f.opening {
		f.opening[i] = cents(5_000 + f.random.IntN(20_000))
	}
	prices := f.opening
	for i := range seconds * uploadsPerSecond {
		u := &priceUpload{exchange: i % exchanges}
		for _, own := range f.random.Perm(each)[:uploadRows] {
			item := u.exchange*each + own
			prices[item] += cents((1 + f.random.IntN(maxStep)) * (2*f.random.IntN(2) - 1))
			u.trades = append(u.trades, trade{item, prices[item]})
		}
		f.uploads = append(f.uploads, u)
	}
	return f
}

// open makes the table, with the opening prices.
func (f *floor) open(ctx context.Context, h *server) error {
	err := h.execAll(ctx, "CREATE TABLE prices (symbol TEXT, exchange TEXT, price DOUBLE, "+
		"PRIMARY KEY (symbol)) WITH (source = 'exchange')")
	if err != nil {
		return err
	}
	body := []byte("symbol,exchange,price\n")
	for item, price := range f.opening {
		body = fmt.Appendf(body, "S%d,X%d,%.2f\n", item, item/(floorItems/exchanges), price.dollars())
	}
	return h.upload(ctx, client.Upload{}, "prices", body)
}

// run sends each upload at its time, without waiting for those before it. It calls mark before the one numbered first.
func (f *floor) run(ctx context.Context, h *server, first int, mark func() error) error {
	transport := &http.Transport{MaxIdleConnsPerHost: maxInFlight}
	defer transport.CloseIdleConnections()
	c := &client.Client{Server: h.Server, HTTP: &http.Client{Transport: transport}}
	senders, ctx := errgroup.WithContext(ctx)
	senders.SetLimit(maxInFlight)
	began := time.Now()
	for i := 0; i < len(f.uploads) && ctx.Err() == nil; i++ {
		u := f.uploads[i]
		u.due = began.Add(time.Duration(i) * time.Second / uploadsPerSecond)
		time.Sleep(time.Until(u.due))
		if i == first {
			senders.Go(mark)
		}
		senders.Go(func() error { return u.send(ctx, c) })
	}
	return senders.Wait()
}

func (u *priceUpload) send(ctx context.Context, c *client.Client) error {
	body := []byte("symbol,price\n")
	for _, t := range u.trades {
		body = fmt.Appendf(body, "S%d,%.2f\n", t.item, t.price.dollars())
	}
	u.sent = time.Now()
	receipt, err := c.Upload(ctx, client.Upload{
		Source: fmt.Sprint("X", u.exchange),
		Parts:  []client.Part{{Table: "prices", Format: client.CSV, Body: bytes.NewReader(body)}},
	})
	u.acknowledged, u.seq = time.Now(), receipt.Seq
	return err
}

// basket is a watched portfolio.
type basket struct {
	items  [basketItems]int
	shares [basketItems]int
	// bound is the greatest change that needs no push.
	bound cents
	// pushes are all that its client got, starting with the first value.
	pushes []push
}

func (f *floor) newBaskets(n int) []*basket {
	// A random walk takes k² steps to get k steps away, and overshoots by about 0.7 of one.
	const steps = basketItems * updatesPerSecond / floorItems / pushesPerSecond
	baskets := make([]*basket, n)
	for i := range baskets {
		b, variance := &basket{}, 0.0
		copy(b.items[:], f.random.Perm(floorItems))
		for j := range b.shares {
			b.shares[j] = 10 + f.random.IntN(191)
			variance += float64(b.shares[j]*b.shares[j]) * stepVariance / basketItems
		}
		b.bound = cents(math.Sqrt(variance) * (math.Sqrt(steps) - 0.7))
		baskets[i] = b
	}
	return baskets
}

func (b *basket) watch() client.Watch {
	holdings := joined(basketItems, ", ", func(i int) string {
		return fmt.Sprintf("('S%d', %d)", b.items[i-1], b.shares[i-1])
	})
	return client.Watch{
		SQL: "SELECT sum(w.n * p.price) FROM (VALUES " + holdings + ") w(symbol, n) JOIN prices p USING (symbol)",
		// With half a cent more, rounding never decides whether a push is due.
		Tolerance: client.Tolerance{Amount: b.bound.dollars() + 0.005},
	}
}
