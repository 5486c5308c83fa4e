package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

const (
	upsertSenders = 64
	// Each source has upsertKeys jobs, and an upsert has upsertRows of them.
	upsertKeys, upsertRows = 400, 100
	// In a run, each source sends upsertRounds times.
	upsertRounds = 4

	jobColumns = "jobs (host TEXT, job BIGINT, state TEXT, cpu BIGINT, PRIMARY KEY (host, job))"
	jobCheck   = "SELECT count(*), sum(cpu)::BIGINT FROM jobs"
)

// jobRows is one upsert.
type jobRows struct {
	host string
	// batch is 0 unless the fleet numbers them.
	batch      int64
	jobs, cpus []int64
	states     []string
}

// fleet is what the sources have told one system. Each sender speaks for its own share of them.
type fleet struct {
	cpus    [][upsertKeys]int32
	randoms []*rand.Rand
	// batches, unless it is nil, has each source's last.
	batches []int64
}

func newFleet(s setup, senders int) *fleet {
	f := &fleet{cpus: make([][upsertKeys]int32, s.scaled(10_000)), randoms: make([]*rand.Rand, senders)}
	for i := range f.randoms {
		f.randoms[i] = rand.New(rand.NewPCG(s.seed, uint64(i)))
	}
	return f
}

func (f *fleet) next(rows *jobRows, source int, random *rand.Rand) {
	*rows = jobRows{fmt.Sprintf("node-%05d", source), 0, rows.jobs[:0], rows.cpus[:0], rows.states[:0]}
	if f.batches != nil {
		f.batches[source]++
		rows.batch = f.batches[source]
	}
	for i := range upsertRows {
		const stride = upsertKeys / upsertRows
		job, cpu := i*stride+random.IntN(stride), 1+random.Int32N(1_000_000)
		f.cpus[source][job] = cpu
		rows.jobs, rows.cpus = append(rows.jobs, int64(job)), append(rows.cpus, int64(cpu))
		rows.states = append(rows.states, [...]string{"idle", "running", "held"}[cpu%3])
	}
}

func (f *fleet) run(send func(sender int, rows *jobRows) error) error {
	var group errgroup.Group
	for sender, random := range f.randoms {
		group.Go(func() (err error) {
			var rows jobRows
			for range upsertRounds {
				for source := sender; source < len(f.cpus) && err == nil; source += len(f.randoms) {
					f.next(&rows, source, random)
					err = send(sender, &rows)
				}
			}
			return err
		})
	}
	return group.Wait()
}

// totals returns the answer to jobCheck.
func (f *fleet) totals() (want [2]int64) {
	for source := range f.cpus {
		for _, cpu := range f.cpus[source] {
			want = [2]int64{want[0] + int64(min(1, cpu)), want[1] + int64(cpu)}
		}
	}
	return want
}

func (f *fleet) check(ctx context.Context, conn *pgx.Conn) error {
	var got [2]int64
	err := conn.QueryRow(ctx, jobCheck).Scan(&got[0], &got[1])
	return errors.Join(err, expect(got, f.totals()))
}

// benchUpserts times small, durable upserts from many sources.
// The table stays from run to run, so more and more rows replace others.
func benchUpserts(ctx context.Context, s setup, r rivals) error {
	h := r.server
	var contenders []*contender
	if r.peer != nil {
		c, err := upsertToPostgres(ctx, s, r.peer)
		if err != nil {
			return err
		}
		contenders = append(contenders, c)
	}
	if err := h.execAll(ctx, "CREATE TABLE "+jobColumns+" WITH (source = 'host')"); err != nil {
		return err
	}
	senders, err := connectSenders(ctx, upsertSenders, h)
	if err != nil {
		return err
	}
	defer closeSenders(senders)
	f, acknowledged := newFleet(s, upsertSenders), &contender{name: "Hitherto, until acknowledged"}
	contenders = append(contenders, &contender{name: "Hitherto, until sorted", run: func() (time.Duration, error) {
		sending, err := timed(func() error {
			return f.run(func(i int, rows *jobRows) error { return senders[i].send(rows) })
		})
		sorting, sortErr := timed(func() error { return h.Flush(ctx, client.Sorted) })
		acknowledged.times = append(acknowledged.times, sending)
		return sending + sorting, errors.Join(err, sortErr, f.check(ctx, r.ours), h.Flush(ctx, client.Authority))
	}})
	if err := race(s.runs, contenders...); err != nil {
		return err
	}
	contenders = append(contenders, acknowledged)
	return printTable(fmt.Sprintf("%d upserts of %d rows from %d sources, %d at a time",
		len(f.cpus)*upsertRounds, upsertRows, len(f.cpus), upsertSenders), contenders...)
}

// sender writes a request and reads its reply, as PostgreSQL's driver does. The senders share
// the servers' cores, of which Go's HTTP client, with its three goroutines, would take a third.
type sender struct {
	conn          net.Conn
	replies       *bufio.Reader
	body, request []byte
}

// connectSenders shares them among some servers.
func connectSenders(ctx context.Context, n int, servers ...*server) (senders []sender, err error) {
	for i := range n {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", servers[i%len(servers)].Server)
		if err != nil {
			closeSenders(senders)
			return nil, err
		}
		senders = append(senders, sender{conn: conn, replies: bufio.NewReader(conn)})
	}
	return senders, nil
}

func closeSenders(senders []sender) {
	for _, s := range senders {
		_ = s.conn.Close() // every request has had its reply
	}
}

func (s *sender) send(rows *jobRows) error {
	s.body = append(s.body[:0], "job,state,cpu\n"...)
	for i, job := range rows.jobs {
		s.body = append(append(strconv.AppendInt(s.body, job, 10), ','), rows.states[i]...)
		s.body = append(strconv.AppendInt(append(s.body, ','), rows.cpus[i], 10), '\n')
	}
	if s.request = append(append(s.request[:0], "POST /v1/tables/jobs/rows?source="...), rows.host...); rows.batch > 0 {
		s.request = strconv.AppendInt(append(s.request, "&stream=agent&interval=10s&batch="...), rows.batch, 10)
	}
	s.request = fmt.Appendf(s.request, " HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s",
		s.conn.RemoteAddr(), len(s.body), s.body)
	for {
		if _, err := s.conn.Write(s.request); err != nil {
			return err
		}
		reply, err := http.ReadResponse(s.replies, nil)
		if err != nil {
			return err
		}
		seconds, _ := strconv.Atoi(reply.Header.Get("Retry-After"))
		err = reply.Body.Close()
		if err != nil || seconds == 0 {
			return errors.Join(err, expect(reply.StatusCode, http.StatusOK))
		}
		time.Sleep(time.Duration(seconds) * time.Second)
	}
}

// upsertToPostgres sends each upsert as one prepared statement on arrays. Its connections end with the server.
func upsertToPostgres(ctx context.Context, s setup, peer *postgres) (*contender, error) {
	const upsert = `INSERT INTO jobs SELECT $1, * FROM unnest($2::BIGINT[], $3::TEXT[], $4::BIGINT[])
		ON CONFLICT (host, job) DO UPDATE SET state = excluded.state, cpu = excluded.cpu`
	_, err := peer.Exec(ctx, "CREATE TABLE "+jobColumns)
	var conns [upsertSenders]*pgx.Conn
	for i := 0; i < len(conns) && err == nil; i++ {
		conns[i], err = pgx.ConnectConfig(ctx, peer.Config())
	}
	f := newFleet(s, upsertSenders)
	return &contender{name: "PostgreSQL", run: func() (time.Duration, error) {
		took, err := timed(func() error {
			return f.run(func(sender int, rows *jobRows) error {
				_, err := conns[sender].Exec(ctx, upsert, rows.host, rows.jobs, rows.states, rows.cpus)
				return err
			})
		})
		return took, errors.Join(err, f.check(ctx, peer.Conn), peer.tidy(ctx, "VACUUM ANALYZE"))
	}}, err
}
