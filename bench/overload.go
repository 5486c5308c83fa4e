package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

// flood sends one body again and again, each time as a new host's. So every upload that is lost shows in
// a count, and since the table is in the order of its sensors, every fold has to rewrite all of it.
type flood struct {
	server    *server
	body      []byte
	rows, sum int64
	senders   int
	priority  client.Priority

	hosts, acknowledged, refused atomic.Int64
}

func (f *flood) send(ctx context.Context, until time.Time) error {
	u := client.Upload{Source: fmt.Sprint("node-", f.hosts.Add(1)), Priority: f.priority}
	for {
		err := f.server.upload(ctx, u, "readings", f.body)
		refused, ok := errors.AsType[*client.Error](err)
		if !ok || refused.Status != http.StatusTooManyRequests {
			f.acknowledged.Add(1)
			return err
		}
		f.refused.Add(1)
		if time.Sleep(min(refused.RetryAfter, time.Until(until))); time.Now().After(until) {
			return nil
		}
	}
}

// offer sends up to so many uploads, one every so often or as soon after that as they are taken.
func (f *flood) offer(ctx context.Context, uploads int64, every time.Duration, until time.Time) error {
	var next atomic.Int64
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range f.senders {
		group.Go(func() (err error) {
			for n := next.Add(1); err == nil && n <= uploads && time.Now().Before(until); n = next.Add(1) {
				time.Sleep(time.Until(began.Add(time.Duration(n-1) * every)))
				err = f.send(ctx, until)
			}
			return err
		})
	}
	return group.Wait()
}

func newFlood(s setup, h *server, senders int) *flood {
	f := &flood{server: h, body: []byte("sensor,value\n"), rows: int64(s.scaled(100_000)), senders: senders}
	random := rand.New(rand.NewPCG(s.seed, 0))
	for range f.rows {
		value := random.Int64N(1_000_000)
		f.body, f.sum = fmt.Appendf(f.body, "%d,%d\n", random.Int64(), value), f.sum+value
	}
	return f
}

// measure makes the table, and returns the time in which the server takes and folds each of so many uploads.
func (f *flood) measure(ctx context.Context, uploads int64) (time.Duration, error) {
	took, err := timed(func() error {
		return errors.Join(
			f.server.execAll(ctx, "CREATE TABLE readings (host TEXT, sensor BIGINT, value BIGINT, "+
				"PRIMARY KEY (sensor, host)) WITH (source = 'host')"),
			f.offer(ctx, uploads, 0, time.Now().Add(time.Hour)), f.server.Flush(ctx, client.Authority))
	})
	return took / time.Duration(uploads), err
}

// check counts the rows, and fails unless they are those that were acknowledged.
func (f *flood) check(ctx context.Context) (count int64, _ error) {
	var sum int64
	err := f.server.scan(ctx, "SELECT count(*), coalesce(sum(value), 0)::BIGINT FROM readings", &count, &sum)
	n := f.acknowledged.Load()
	return count, errors.Join(err, expect(count, n*f.rows), expect(sum, n*f.sum))
}

// benchOverload finds how many rows a second the server can take and fold, and then offers it twice that.
func benchOverload(ctx context.Context, s setup, h *server) error {
	f := newFlood(s, h, 8)
	each, err := f.measure(ctx, 200)
	if err != nil {
		return err
	}

	end := time.Now().Add(s.trialTime())
	var table string
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return f.offer(running, 1<<62, each/2, end) })
	group.Go(func() (err error) {
		table, err = f.observe(running, s.trialTime()/4, end)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	count, err := f.check(ctx)
	if err != nil {
		return err
	}
	return printCells(fmt.Sprintf(
		"Offered %.0f rows a second for %s: twice what it took and folded. All %d acknowledged rows are there",
		2*float64(f.rows)/each.Seconds(), s.trialTime(), count), table)
}

// observe has a line for each period, with the most of each measure.
// The last runs until all is sorted and no step is due.
func (f *flood) observe(ctx context.Context, period time.Duration, end time.Time) (string, error) {
	table := "until s\trows a second\t429s\tunsorted rows\tupdate files\tall files\tdisk MB\tpeak memory MB\t\n"
	for began, drained := time.Now(), false; !drained; {
		from, acknowledged, refused := time.Now(), f.acknowledged.Load(), f.refused.Load()
		var unsorted, updates, files, disk int64
		for (time.Since(from) < period || from.After(end)) && !drained {
			time.Sleep(min(period, time.Second/2))
			status, err := f.server.Status(ctx)
			if err != nil {
				return "", err
			}
			stages := status.Tables[0].Stages
			n, size := directorySize(f.server.dir)
			unsorted, updates = max(unsorted, stages[client.Unsorted].Rows), max(updates,
				stages[client.Sorted].Files+stages[client.Merged].Files)
			files, disk = max(files, n), max(disk, size)
			resting := len(status.Running)+len(status.Refusing) == 0 &&
				(len(status.Next) == 0 || time.Until(status.Next[0].Start) > time.Second)
			drained = time.Now().After(end) && resting && stages[client.Unsorted].Rows == 0
		}
		memory, _ := peakMemory(f.server.process.Process.Pid) // it is 0 where the system does not tell
		table += fmt.Sprintf("%.0f\t%.0f\t%d\t%d\t%d\t%d\t%d\t%d\t\n", time.Since(began).Seconds(),
			float64((f.acknowledged.Load()-acknowledged)*f.rows)/time.Since(from).Seconds(),
			f.refused.Load()-refused, unsorted, updates, files, disk/1e6, memory/1e6)
	}
	return table, nil
}

func directorySize(dir string) (files, bytes int64) {
	// Files come and go meanwhile.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				files, bytes = files+1, bytes+info.Size()
			}
		}
		return nil
	})
	return files, bytes
}
