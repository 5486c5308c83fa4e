package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

var (
	clusterParts   = flag.String("cluster", "", "uploads, backlog, cold or priorities, to run only that of cluster")
	clusterSenders = flag.Int("senders", 512, "how many uploads are on their way at once in cluster")
)

// numberedUpserts is the workload of upserts with a batch number in each, as agents send them,
// shared among some servers.
type numberedUpserts struct {
	servers []*server
	fleet   *fleet
	senders []sender
}

func newNumberedUpserts(ctx context.Context, s setup, servers ...*server) (u *numberedUpserts, err error) {
	u = &numberedUpserts{servers: servers, fleet: newFleet(s, *clusterSenders)}
	u.fleet.batches = make([]int64, len(u.fleet.cpus))
	if err := servers[0].execAll(ctx, "CREATE TABLE "+jobColumns+" WITH (source = 'host')"); err != nil {
		return nil, err
	}
	u.senders, err = connectSenders(ctx, *clusterSenders, servers...)
	return u, err
}

// run returns the time until all are sorted.
func (u *numberedUpserts) run(ctx context.Context) (time.Duration, error) {
	return timed(func() error {
		return errors.Join(u.fleet.run(func(i int, rows *jobRows) error { return u.senders[i].send(rows) }),
			u.servers[0].Flush(ctx, client.Sorted))
	})
}

func (u *numberedUpserts) checkAndFold(ctx context.Context) error {
	var got [2]int64
	err := u.servers[0].Flush(ctx, client.Authority)
	if err == nil {
		err = u.servers[len(u.servers)-1].scan(ctx, jobCheck, &got[0], &got[1])
	}
	return errors.Join(err, expect(got, u.fleet.totals()))
}

// spending is what a cluster has used up.
type spending struct {
	cpu                  [len(parts)]time.Duration
	commits, objects     int64
	walBytes, storeBytes int64
}

func (s *spending) add(after, before spending) {
	for i := range s.cpu {
		s.cpu[i] += after.cpu[i] - before.cpu[i]
	}
	s.commits, s.objects = s.commits+after.commits-before.commits, s.objects+after.objects-before.objects
	s.walBytes, s.storeBytes =
		s.walBytes+after.walBytes-before.walBytes, s.storeBytes+after.storeBytes-before.storeBytes
}

func (c *cluster) spent(ctx context.Context, catalog *pgx.Conn) (s spending, err error) {
	s.cpu = c.cpu()
	for _, h := range c.servers {
		metrics, err := h.metrics(ctx)
		if err != nil {
			return s, err
		}
		s.commits += int64(metrics["hitherto_cluster_commits_total"])
		s.objects += int64(metrics["hitherto_cluster_stored_objects_total"])
		s.storeBytes += int64(metrics["hitherto_cluster_stored_bytes_total"])
	}
	return s, catalog.QueryRow(ctx, "SELECT (pg_current_wal_lsn() - '0/0')::BIGINT").Scan(&s.walBytes)
}

func benchClusterUploads(ctx context.Context, s setup, backends *clustertest.Backends) (err error) {
	h, err := startServer(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	c, err := startCluster(ctx, s, backends, 2, 2)
	defer func() { err = errors.Join(err, c.stop()) }()
	if err != nil {
		return err
	}
	catalog, err := pgx.Connect(ctx, c.catalog)
	if err != nil {
		return err
	}
	defer catalog.Close(ctx) //nolint:errcheck // nothing was written
	alone, err := newNumberedUpserts(ctx, s, h)
	if err != nil {
		return err
	}
	defer closeSenders(alone.senders)
	shared, err := newNumberedUpserts(ctx, s, c.servers...)
	if err != nil {
		return err
	}
	defer closeSenders(shared.senders)

	var spent spending
	embedded := &contender{name: "embedded", run: func() (time.Duration, error) {
		took, err := alone.run(ctx)
		return took, errors.Join(err, alone.checkAndFold(ctx))
	}}
	clustered := &contender{name: "two servers and two workers", run: func() (time.Duration, error) {
		before, unknown := c.spent(ctx, catalog)
		took, err := shared.run(ctx)
		after, stillUnknown := c.spent(ctx, catalog)
		spent.add(after, before)
		return took, errors.Join(err, unknown, stillUnknown, shared.checkAndFold(ctx))
	}}
	if err := race(s.runs, embedded, clustered); err != nil {
		return err
	}
	sources := len(shared.fleet.cpus)
	return errors.Join(
		printTable(fmt.Sprintf("%d upserts of %d rows from %d sources, %d at a time, until sorted",
			sources*upsertRounds, upsertRows, sources, *clusterSenders), embedded, clustered),
		spent.print(float64(s.runs*sources*upsertRounds), clustered.total()))
}

func (s *spending) print(uploads float64, took time.Duration) error {
	table := "\tfor each upload\ta second\t\n"
	add := func(name string, amount float64) {
		table += fmt.Sprintf("%s\t%.3f\t%.0f\t\n", name, amount/uploads, amount/took.Seconds())
	}
	add("uploads", uploads)
	add("commits", float64(s.commits))
	add("objects of uploads", float64(s.objects))
	add("their kB", float64(s.storeBytes)/1000)
	add("kB of PostgreSQL's log", float64(s.walBytes)/1000)
	for i, part := range parts {
		add("processor ms of "+part, milliseconds(s.cpu[i]))
	}
	return printCells("What that cost the cluster", table)
}
