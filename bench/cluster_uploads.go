package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

var (
	clusterParts   = flag.String("cluster", "", "uploads, batches, backlog, cold or priorities, to run only that")
	clusterSenders = flag.Int("senders", 512, "how many uploads are on their way at once in cluster")
)

// uploading is a workload for one server or several.
type uploading interface {
	// run returns the time until all are sorted.
	run(context.Context) (time.Duration, error)
	checkAndFold(context.Context) error
	describe() (title string, uploads int)
	close()
}

type newUploading func(context.Context, setup, ...*server) (uploading, error)

// numberedUpserts is the workload of upserts with a batch number in each, as agents send them,
// shared among some servers.
type numberedUpserts struct {
	servers []*server
	fleet   *fleet
	senders []sender
}

func newNumberedUpserts(ctx context.Context, s setup, servers ...*server) (_ uploading, err error) {
	u := &numberedUpserts{servers: servers, fleet: newFleet(s, *clusterSenders)}
	u.fleet.batches = make([]int64, len(u.fleet.cpus))
	if err := servers[0].execAll(ctx, "CREATE TABLE "+jobColumns+" WITH (source = 'host')"); err != nil {
		return nil, err
	}
	u.senders, err = connectSenders(ctx, *clusterSenders, servers...)
	return u, err
}

func (u *numberedUpserts) run(ctx context.Context) (time.Duration, error) {
	return timed(func() error {
		return errors.Join(u.fleet.run(func(i int, rows *jobRows) error { return u.senders[i].send(rows) }),
			u.servers[0].Flush(ctx, client.Sorted))
	})
}

func (u *numberedUpserts) close() { closeSenders(u.senders) }

func (u *numberedUpserts) describe() (title string, uploads int) {
	sources := len(u.fleet.cpus)
	return fmt.Sprintf("upserts of %d rows from %d sources, %d at a time", upsertRows, sources, *clusterSenders),
		sources * upsertRounds
}

func (u *numberedUpserts) checkAndFold(ctx context.Context) error {
	var got [2]int64
	err := u.servers[0].Flush(ctx, client.Authority)
	if err == nil {
		err = u.servers[len(u.servers)-1].scan(ctx, jobCheck, &got[0], &got[1])
	}
	return errors.Join(err, expect(got, u.fleet.totals()))
}

const batchRows, batchSenders = 20_000, 16

// largeBatches is what agents send when they have much to tell.
type largeBatches struct {
	servers []*server
	bodies  [][]byte
}

func newLargeBatches(ctx context.Context, s setup, servers ...*server) (uploading, error) {
	b := &largeBatches{servers: servers}
	for from := 0; from < s.scaled(10_000_000); from += batchRows {
		b.bodies = append(b.bodies, meterRows(from, from+batchRows))
	}
	return b, servers[0].execAll(ctx, fmt.Sprintf(meterTable, "meters"))
}

func (*largeBatches) close() {}

func (b *largeBatches) describe() (title string, uploads int) {
	return fmt.Sprintf("batches of %d rows, %d at a time", batchRows, batchSenders), len(b.bodies)
}

func (b *largeBatches) run(ctx context.Context) (time.Duration, error) {
	return timed(func() error {
		var senders errgroup.Group
		senders.SetLimit(batchSenders)
		for i, body := range b.bodies {
			senders.Go(func() error {
				return b.servers[i%len(b.servers)].uploadPatiently(ctx, "meters", meterHeader, body)
			})
		}
		return errors.Join(senders.Wait(), b.servers[0].Flush(ctx, client.Sorted))
	})
}

func (b *largeBatches) checkAndFold(ctx context.Context) error {
	var rows int
	err := b.servers[len(b.servers)-1].scan(ctx, "SELECT count(*) FROM meters", &rows)
	return errors.Join(err, expect(rows, len(b.bodies)*batchRows),
		b.servers[0].execAll(ctx, "TRUNCATE meters"), b.servers[0].Flush(ctx, client.Authority))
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

func (c *cluster) spent(ctx context.Context) (s spending, err error) {
	s.cpu = c.cpu()
	catalog, err := pgx.Connect(ctx, c.catalog)
	if err != nil {
		return s, err
	}
	defer catalog.Close(ctx) //nolint:errcheck // nothing was written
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

func benchClusterUploads(ctx context.Context, s setup, backends *clustertest.Backends) error {
	return raceCluster(ctx, s, backends, newNumberedUpserts)
}

func benchClusterBatches(ctx context.Context, s setup, backends *clustertest.Backends) error {
	return raceCluster(ctx, s, backends, newLargeBatches)
}

// raceCluster gives one workload in turn to an embedded server, and to clusters without and with workers.
func raceCluster(ctx context.Context, s setup, backends *clustertest.Backends, open newUploading) (err error) {
	h, err := startServer(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	alone, err := open(ctx, s, h)
	if err != nil {
		return err
	}
	defer alone.close()
	spent := make([]spending, 3)
	contenders := []*contender{spent[0].contender(ctx, "embedded", alone, func() (own spending, err error) {
		own.cpu[0], _ = cpuTime(h.process.Process.Pid) // or 0, as for a cluster
		return own, nil
	})}
	for i, name := range []string{"two servers", "two servers and two workers"} {
		c, failure := startCluster(ctx, s, backends, 2, 2*i)
		defer func() { err = errors.Join(err, c.stop()) }()
		if failure != nil {
			return failure
		}
		shared, failure := open(ctx, s, c.servers...)
		if failure != nil {
			return failure
		}
		defer shared.close()
		meter := func() (spending, error) { return c.spent(ctx) }
		contenders = append(contenders, spent[i+1].contender(ctx, name, shared, meter))
	}
	if err := race(s.runs, contenders...); err != nil {
		return err
	}
	title, uploads := alone.describe()
	return errors.Join(printTable(fmt.Sprintf("%d %s, until sorted", uploads, title), contenders...),
		printSpending(contenders, spent, float64(s.runs*uploads)))
}

// contender adds up what the runs of a workload spend.
func (s *spending) contender(ctx context.Context, name string, u uploading, meter func() (spending, error)) *contender {
	return &contender{name: name, run: func() (time.Duration, error) {
		before, unknown := meter()
		took, err := u.run(ctx)
		after, stillUnknown := meter()
		s.add(after, before)
		return took, errors.Join(err, unknown, stillUnknown, u.checkAndFold(ctx))
	}}
}

func printSpending(contenders []*contender, spent []spending, uploads float64) error {
	table := "\tcommits\tobjects\ttheir kB\tkB of PostgreSQL's log\tms of " + strings.Join(parts[:], "\t") + "\t\n"
	for i, s := range spent {
		amounts := []float64{
			float64(s.commits), float64(s.objects), float64(s.storeBytes) / 1e3, float64(s.walBytes) / 1e3,
		}
		for _, used := range s.cpu {
			amounts = append(amounts, milliseconds(used))
		}
		table += contenders[i].name + "\t"
		for _, amount := range amounts {
			table += fmt.Sprintf("%.3f\t", amount/uploads)
		}
		table += "\n"
	}
	return printCells("What each upload cost. Objects are those of uploads, and times are the processor's", table)
}
