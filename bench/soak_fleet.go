package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

const (
	soakSenders, soakAskers, soakWatches = 32, 2, 100
	// Each upload adds two rows to events, and replaces its source's row in latest.
	// So in any snapshot the two counts here are the same.
	soakBalance = "SELECT count(*), (SELECT coalesce(2 * sum(batch), 0)::BIGINT FROM latest %s) FROM events %[1]s"
)

// soakFleet is sources that upload, and clients that check what they are told. All go on through the server's deaths.
type soakFleet struct {
	server   *server
	interval time.Duration
	// acknowledged has each source's last batch.
	acknowledged    []atomic.Int64
	answers, values atomic.Int64
}

func newSoakFleet(ctx context.Context, h *server, sources int, interval time.Duration) (*soakFleet, error) {
	h.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * soakSenders}}
	return &soakFleet{server: h, interval: interval, acknowledged: make([]atomic.Int64, sources)}, h.execAll(ctx,
		"CREATE TABLE events (host TEXT, batch BIGINT, line BIGINT) WITH (source = 'host')",
		"CREATE TABLE latest (host TEXT PRIMARY KEY, batch BIGINT) WITH (source = 'host')")
}

func soakHost(source int) string { return fmt.Sprintf("node-%05d", source) }

// start has them work until loaded ends. An upload is seen through even then.
func (f *soakFleet) start(ctx, loaded context.Context, group *errgroup.Group) {
	for sender := range soakSenders {
		group.Go(func() error { return f.keepSending(ctx, loaded, sender) })
	}
	for range soakAskers {
		group.Go(func() error { return f.keepAsking(ctx, loaded) })
	}
	for i := range soakWatches {
		group.Go(func() error { return f.keepWatching(ctx, loaded, i) })
	}
}

// persist repeats what failed for want of a server.
func persist(ctx context.Context, try func() error) error {
	for {
		err := try()
		refused, replied := errors.AsType[*client.Error](err)
		if err == nil || replied && refused.RetryAfter == 0 || ctx.Err() != nil {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (f *soakFleet) keepSending(ctx, loaded context.Context, sender int) error {
	next, pause := time.Now(), f.interval*soakSenders/time.Duration(max(soakSenders, len(f.acknowledged)))
	for source := sender; source < len(f.acknowledged) && loaded.Err() == nil; {
		batch := f.acknowledged[source].Load() + 1
		if err := persist(ctx, func() error {
			_, err := f.server.Upload(ctx, client.Upload{
				Source: soakHost(source), Stream: "soak", Batch: batch, Interval: f.interval, Parts: []client.Part{
					{Table: "events", Body: strings.NewReader(fmt.Sprintf("batch,line\n%d,0\n%[1]d,1\n", batch))},
					{Table: "latest", Body: strings.NewReader(fmt.Sprintf("batch\n%d\n", batch))},
				},
			})
			return err
		}); err != nil {
			return err
		}
		if f.acknowledged[source].Store(batch); source+soakSenders < len(f.acknowledged) {
			source += soakSenders
		} else {
			source = sender
		}
		next = next.Add(pause)
		time.Sleep(time.Until(next))
	}
	return nil
}

// keepAsking takes turns at one source's rows, fresh, and at all, stale.
func (f *soakFleet) keepAsking(ctx, loaded context.Context) error {
	for n := 0; loaded.Err() == nil; n++ {
		source := rand.IntN(len(f.acknowledged))
		q, least := client.Query{
			SQL: fmt.Sprintf(soakBalance, "WHERE host = $1"), Params: []any{soakHost(source)},
		}, 2*f.acknowledged[source].Load()
		if n%2 == 1 {
			q, least = client.Query{SQL: fmt.Sprintf(soakBalance, ""), MaxStaleness: time.Minute}, 0
		}
		var rows, want int64
		err := persist(ctx, func() error {
			_, err := f.server.queryRow(ctx, q, &rows, &want)
			return err
		})
		if err != nil || rows != want || rows < least {
			return errors.Join(err, fmt.Errorf("%v gave %d and %d, with %d acknowledged", q, rows, want, least))
		}
		f.answers.Add(1)
		time.Sleep(f.interval / 5)
	}
	return nil
}

// keepWatching follows the batches of some sources, which can only rise. It starts anew now and then, as users do.
func (f *soakFleet) keepWatching(ctx, loaded context.Context, n int) error {
	value := "sum(batch)"
	if n%10 == 0 {
		value = "abs(sum(batch))" // which does not compile, and so is run again and again
	}
	watch := client.Watch{
		SQL: "SELECT " + value + " FROM latest WHERE host LIKE $1", Params: []any{fmt.Sprintf("%%%02d", n)},
		Tolerance: client.Tolerance{Amount: 10},
	}
	for last := 0.0; loaded.Err() == nil; {
		lasting, stop := context.WithTimeout(loaded, rand.N(24*f.interval))
		var w *client.Watcher
		err := persist(lasting, func() (err error) {
			w, err = f.server.Watch(lasting, watch)
			return err
		})
		for err == nil {
			var e client.Event
			if e, err = w.Next(); e.Value == nil {
				continue
			}
			var sum float64
			if err = json.Unmarshal(e.Value.Rows[0][0], &sum); sum < last {
				err = fmt.Errorf("a watch went from %v back to %v", last, sum)
			}
			last = sum
			f.values.Add(1)
		}
		if w != nil {
			w.Close()
		}
		ended := lasting.Err() != nil
		if stop(); !ended {
			return err
		}
	}
	return ctx.Err()
}

// audit fails unless each source has every row of its acknowledged batches once, and no other.
func (f *soakFleet) audit(ctx context.Context) error {
	rows, err := f.server.Query(ctx, client.Query{
		SQL: "SELECT host, count(*), count(DISTINCT 2 * batch + line), max(batch) FROM events GROUP BY 1 ORDER BY 1",
	})
	if err != nil {
		return err
	}
	defer rows.Close()
	type tally struct {
		host                  string
		rows, distinct, batch int64
	}
	for source := range f.acknowledged {
		var got tally
		if rows.Next() {
			err = rows.Scan(&got.host, &got.rows, &got.distinct, &got.batch)
		}
		n := f.acknowledged[source].Load()
		if err := errors.Join(err, expect(got, tally{soakHost(source), 2 * n, 2 * n, n})); err != nil {
			return err
		}
	}
	_, err = rows.Summary()
	return err
}

func (f *soakFleet) String() string {
	var uploads int64
	for i := range f.acknowledged {
		uploads += f.acknowledged[i].Load()
	}
	return fmt.Sprintf("Every row of %d uploads from %d sources is there once. %d answers and %d pushes were sound",
		uploads, len(f.acknowledged), f.answers.Load(), f.values.Load())
}
