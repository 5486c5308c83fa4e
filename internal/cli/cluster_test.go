//go:build unix

package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

var (
	faults    = flag.Int("faults", 8, "how many processes TestClusterLosesNothing kills or freezes")
	faultSeed = flag.Uint64("fault-seed", 1, "which ones")
)

// node is a server or a worker, which keeps its address and its cache when it is started again.
type node struct {
	*process
	role, dir string
}

type testCluster struct {
	*testing.T
	*clustertest.Backends
	catalog, store string
	nodes          []*node
}

func (c *testCluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *testCluster) start(n *node) {
	args := []string{
		n.role, "--catalog", c.catalog, "--store", c.store, "--data", n.dir, "--lease", "3s", "--cache-size", "20MB",
	}
	if n.role == "worker" {
		var err error
		n.process, err = startUntil(c.Context(), `msg=working`, args...)
		c.must(err)
		return
	}
	address := porttest.Address(c)
	if n.process != nil {
		address = strings.TrimPrefix(n.url, "http://")
	}
	started, err := startListening(c.Context(), append(args, "--workers", "0", "--http", address)...)
	c.must(err)
	n.process = started
}

// passing reports whether an error is that of a server which is away, or says that something else is.
func passing(err error) bool {
	refused, replied := errors.AsType[*client.Error](err)
	return !replied || refused.Status == http.StatusServiceUnavailable ||
		refused.Status == http.StatusTooManyRequests || refused.Code == "unavailable"
}

// persist tries the servers in turn, from one, until one succeeds or ctx ends. It returns that one.
func (c *testCluster) persist(
	ctx context.Context, servers []*client.Client, from int, try func(context.Context, *client.Client) error,
) (int, bool) {
	for i := from; ctx.Err() == nil; i++ {
		limited, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := try(limited, servers[i%len(servers)])
		if cancel(); err == nil {
			return i, true
		} else if !passing(err) {
			c.Error(err)
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return 0, false
}

// keepSending checks on the other server that each batch is there, whole and once, and that it is a duplicate there.
func (c *testCluster) keepSending(ctx context.Context, servers []*client.Client, s *sender) {
	for at, ok := 0, true; ok; at++ {
		var first, again client.Receipt
		var stored int64
		if at, ok = c.persist(ctx, servers, at, func(ctx context.Context, server *client.Client) (err error) {
			first, err = s.send(ctx, server, s.acknowledged+1)
			return err
		}); !ok {
			return
		}
		s.acknowledged++
		_, ok = c.persist(ctx, servers, at+1, func(ctx context.Context, server *client.Client) (err error) {
			stored, err = s.check(ctx, server, 0)
			if err == nil && s.acknowledged%3 == 0 {
				again, err = s.send(ctx, server, s.acknowledged)
			}
			return err
		})
		if ok && (stored != s.acknowledged || s.acknowledged%3 == 0 && (!again.Duplicate || again.Seq != first.Seq)) {
			c.Errorf("%s had batch %d acknowledged as %+v. Then %d were stored, and a retry gave %+v",
				s.name, s.acknowledged, first, stored, again)
			return
		}
	}
}

// keepSendingToEither leaves the choice of a server to the client.
func (c *testCluster) keepSendingToEither(ctx context.Context, servers *client.Client, s *sender) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		if _, err := s.send(ctx, servers, s.acknowledged+1); err == nil {
			s.acknowledged++
		} else if !passing(err) {
			c.Error(err)
			return
		}
	}
}

// keepWatching checks that no value shows an upload in one table and not in the other.
func (c *testCluster) keepWatching(ctx context.Context, servers *client.Client) {
	w, err := servers.Watch(ctx, client.Watch{MaxDelay: 200 * time.Millisecond, SQL: fmt.Sprintf(
		"SELECT count(*), (SELECT coalesce(sum(batch), 0) * %d FROM latest) FROM log", rowsPerBatch)})
	if err != nil {
		c.Error(err)
		return
	}
	defer w.Close()
	values := 0
	for e, err := w.Next(); err == nil; e, err = w.Next() {
		if e.Value == nil {
			continue
		}
		if values++; string(e.Value.Rows[0][0]) != string(e.Value.Rows[0][1]) {
			c.Errorf("a watch got %s", e.Value.Rows)
		}
	}
	if c.Logf("a watch got %d values", values); values < *faults {
		c.Error("that is too few")
	}
}

func TestClusterLosesNothing(t *testing.T) {
	ctx, c, r := t.Context(), &testCluster{T: t, Backends: clustertest.For(t)}, rand.New(rand.NewPCG(*faultSeed, 0))
	var err error
	c.catalog, c.store, err = c.NewCluster(ctx)
	c.must(err)
	for _, role := range []string{"serve", "serve", "worker", "worker"} {
		n := &node{role: role, dir: t.TempDir()}
		c.start(n)
		c.nodes = append(c.nodes, n)
		defer func() { n.kill() }()
	}
	servers := []*client.Client{{Server: c.nodes[0].url}, {Server: c.nodes[1].url}}
	for i, table := range []string{
		"log (source TEXT, batch BIGINT, padding TEXT)", "latest (source TEXT PRIMARY KEY, batch BIGINT)",
	} {
		_, err := servers[i].Exec(ctx, "CREATE TABLE "+table+" WITH (source = 'source')")
		c.must(err)
	}

	loaded, stop := context.WithCancel(ctx)
	var load sync.WaitGroup
	var flushes atomic.Int64
	defer load.Wait()
	defer stop()
	senders := []*sender{{name: "a"}, {name: "b"}, {name: "c", padding: 100}, {name: "large", padding: 60_000}}
	var steady []*sender
	for _, s := range senders {
		load.Go(func() { c.keepSending(loaded, servers, s) })
	}
	for i := range 6 {
		s, either := &sender{name: fmt.Sprint("steady-", i)}, &client.Client{
			Server: c.nodes[0].url + "," + c.nodes[1].url,
		}
		steady = append(steady, s)
		load.Go(func() { c.keepSendingToEither(loaded, either, s) })
	}
	load.Go(func() { c.keepWatching(loaded, &client.Client{Server: c.nodes[0].url + "," + c.nodes[1].url}) })
	load.Go(func() {
		for n, ok := 0, true; ok; n++ {
			_, ok = c.persist(loaded, servers, n/4, func(ctx context.Context, server *client.Client) error {
				if _, err := senders[n%len(senders)].check(ctx, server, time.Hour); err != nil {
					return err
				}
				return server.Flush(ctx, []client.Stage{client.Sorted, client.Merged, client.Authority}[n%3])
			})
			flushes.Add(1)
		}
	})
	for i := range *faults {
		time.Sleep(time.Duration(300+r.IntN(1200)) * time.Millisecond)
		n := c.nodes[r.IntN(len(c.nodes))]
		if i%2 == 0 {
			n.kill()
			c.start(n)
		} else { // for long enough to lose its work, and sometimes its lease
			c.must(n.cmd.Process.Signal(syscall.SIGSTOP))
			time.Sleep(time.Duration(1000+r.IntN(4000)) * time.Millisecond)
			c.must(n.cmd.Process.Signal(syscall.SIGCONT))
		}
		switch i % 8 {
		case 2:
			c.must(c.KillPostgres())
			time.Sleep(time.Second)
			c.must(c.StartPostgres(ctx))
		case 5:
			c.must(c.KillS3())
			time.Sleep(time.Second)
			c.must(c.StartS3(ctx))
		}
	}
	stop()
	load.Wait()

	// A server with an empty cache must find all in the store, after the orphans have gone.
	c.nodes[0].kill()
	c.nodes[1].kill()
	c.awaitNoGarbage(servers[0])
	for _, s := range append(senders, steady...) {
		if c.must(s.resume(ctx, servers[0])); s.acknowledged < int64(*faults) {
			t.Errorf("%s got only to batch %d", s.name, s.acknowledged)
		}
		t.Logf("%s: %d uploads acknowledged, beside %d flushes", s.name, s.acknowledged, flushes.Load())
	}
}

// awaitNoGarbage adds orphans to any that the faults have left, and starts a server,
// which looks for them when it first leads.
func (c *testCluster) awaitNoGarbage(server *client.Client) {
	ctx := c.Context()
	objects, err := bucket.Open(ctx, c.store)
	c.must(err)
	defer objects.Close()
	for _, name := range []string{"log/1-999999", "tables/t1_orphan.parquet"} {
		c.must(objects.Put(ctx, name, strings.NewReader("x"), 1))
	}
	conn, err := pgx.Connect(ctx, c.catalog)
	c.must(err)
	defer conn.Close(ctx) //nolint:errcheck // nothing was written

	c.nodes[0].dir = c.TempDir()
	c.start(c.nodes[0])
	for deadline := time.Now().Add(90 * time.Second); ; time.Sleep(200 * time.Millisecond) {
		if err := server.Flush(ctx, client.Authority); !passing(err) {
			c.Fatal(err)
		}
		// the rows have any error
		rows, _ := conn.Query(ctx, "SELECT 'tables/' || name FROM files UNION VALUES ('CLUSTER'), ('PROGRESS')")
		listed, err := pgx.CollectRows(rows, pgx.RowTo[string])
		c.must(err)
		var stored []string
		for name, err := range objects.List(ctx, "") {
			c.must(err)
			stored = append(stored, name)
		}
		if slices.Equal(slices.Sorted(slices.Values(listed)), slices.Sorted(slices.Values(stored))) {
			return
		} else if time.Now().After(deadline) {
			c.Fatalf("the catalog lists %v, and the store has %v", listed, stored)
		}
	}
}
