package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// soakFleet is a server, sources that send to it, and clients that check what they are told.
// All go on through the server's deaths.
type soakFleet struct {
	*server
	pg, syslog string
	webhook    *http.Server
	// Each source sends by each protocol once in an interval, and its rows are retained for some time.
	long, interval, retain time.Duration
	senders                []*soakSender
	// acknowledged has each source's last batch.
	acknowledged []atomic.Int64
	// alive is held by whoever could not tell what a kill has lost.
	alive sync.Mutex

	audited, answers, values, pages, dropped atomic.Int64
}

func startSoakFleet(ctx context.Context, s setup, long time.Duration) (*soakFleet, error) {
	h, err := newServer(s)
	if err != nil {
		return nil, err
	}
	port, err := porttest.Reserve(2)
	if err != nil {
		return nil, err
	}
	receiver, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	f := &soakFleet{
		server: h, pg: fmt.Sprint("127.0.0.1:", port), syslog: fmt.Sprint("127.0.0.1:", port+1),
		long: long, interval: min(45*time.Second, long/4), retain: max(time.Minute, long/10),
		acknowledged: make([]atomic.Int64, s.scaled(10_000)),
	}
	f.webhook = &http.Server{
		Handler:           http.HandlerFunc(func(http.ResponseWriter, *http.Request) { f.pages.Add(1) }),
		ReadHeaderTimeout: time.Minute,
	}
	go func() { _ = f.webhook.Serve(receiver) }() // checkAlerts tells if it has failed
	h.HTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	h.command = append(h.command, "--memory", soakBudget, "--pg", f.pg, "--syslog", f.syslog,
		"--alert-webhook", "http://"+receiver.Addr().String())
	if err := h.start(ctx); err != nil {
		return nil, errors.Join(err, f.webhook.Close())
	}
	if err := f.define(ctx); err != nil {
		return nil, errors.Join(err, f.stop())
	}
	return f, nil
}

// define makes the tables, most of them by a first request, and has them all forget.
func (f *soakFleet) define(ctx context.Context) error {
	const keyed = "(host TEXT, time TIMESTAMPTZ, n BIGINT, PRIMARY KEY (host, time)) " +
		"WITH (source = 'host', time = 'time')"
	err := f.execAll(ctx, "CREATE TABLE inserted "+keyed, "CREATE TABLE copied "+keyed,
		"CREATE TABLE latest (host TEXT PRIMARY KEY, time TIMESTAMPTZ, batch BIGINT) WITH (source = 'host')",
		"CREATE TABLE events (host TEXT, time TIMESTAMPTZ, sender BIGINT, batch BIGINT) "+
			"WITH (source = 'host', time = 'time')")
	f.senders = f.newSenders()
	for i := 0; err == nil && i < len(f.senders); i++ {
		err = f.senders[i].sendNext(ctx)
	}
	retain := f.retention()
	for _, s := range f.senders {
		if err == nil {
			err = f.execAll(ctx, "ALTER TABLE "+s.table+" SET (retain = "+retain+")")
		}
	}
	for _, table := range []string{"latest", "series", "metric_metadata"} {
		if err == nil {
			err = f.execAll(ctx, "ALTER TABLE "+table+" SET (history = "+retain+")")
		}
	}
	if err != nil {
		return err
	}
	return f.addAlerts(ctx)
}

func (f *soakFleet) retention() string { return fmt.Sprintf("'%.0fs'", f.retain.Seconds()) }

// start has them work until loaded ends. A request is seen through even then.
func (f *soakFleet) start(ctx, loaded context.Context, group *errgroup.Group) {
	for _, s := range f.senders {
		group.Go(func() error { return s.keepSending(ctx, loaded) })
	}
	for i := range soakWatches {
		group.Go(func() error { return f.keepWatching(ctx, loaded, i) })
	}
	group.Go(func() error { return f.keepAsking(ctx, loaded) })
	group.Go(func() error { return f.keepDefining(ctx, loaded) })
}

func (f *soakFleet) kill(ctx context.Context) error {
	f.alive.Lock()
	defer f.alive.Unlock()
	_ = f.process.Process.Kill() // Wait reports only that it was killed
	_ = f.process.Wait()
	return f.server.start(ctx)
}

func (f *soakFleet) stop() error { return errors.Join(f.server.stop(), f.webhook.Close()) }

func soakHost(source int) string { return fmt.Sprintf("node-%05d", source) }

// persist repeats what failed for want of a server, for up to a minute.
func persist(ctx context.Context, try func() error) error {
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		err := try()
		refused, replied := errors.AsType[*client.Error](err)
		_, final := errors.AsType[*pgconn.PgError](err)
		final = final || replied && refused.RetryAfter == 0
		if err == nil || final || ctx.Err() != nil || time.Since(began) > time.Minute {
			return err
		}
	}
}

// ask scans the one row of an answer, whenever the server is there to give it.
func (f *soakFleet) ask(ctx context.Context, q client.Query, dest ...any) error {
	return persist(ctx, func() error {
		_, err := f.queryRow(ctx, q, dest...)
		return err
	})
}

func (f *soakFleet) String() string {
	return fmt.Sprintf("Each of %d rows from %d sources was there once. %d answers and %d pushes were sound, "+
		"%d messages of alerts came, and %d tables were made and dropped",
		f.audited.Load(), len(f.acknowledged), f.answers.Load(), f.values.Load(), f.pages.Load(), f.dropped.Load())
}
