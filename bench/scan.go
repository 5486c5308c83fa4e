package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	_ "github.com/duckdb/duckdb-go/v2" // the peer's driver

	"github.com/hitherto-db/hitherto/client"
)

const (
	scanHosts        = 1000
	upsertsPerSecond = 10_000
	scanQuery        = "SELECT sum(value)::BIGINT FROM readings"
	seriesQuery      = "SELECT sum(value) FROM readings"
	// In scanQuery the engine only casts the sum, and in engineQuery it does all.
	engineQuery = "SELECT sum(value + 0)::BIGINT FROM readings"
)

// readings is a table whose row i belongs to host i % scanHosts.
type readings struct {
	server *server
	upload func(ctx context.Context, table, header string, rows []byte) error
	random *rand.Rand
	values []int32
	sum    int64
}

func newReadings(s setup, h *server, rows int) *readings {
	return &readings{
		server: h, upload: h.uploadPatiently, random: rand.New(rand.NewPCG(s.seed, 0)), values: make([]int32, rows),
	}
}

// put gives rows new values, in one upload.
func (r *readings) put(ctx context.Context, rows []int) error {
	var body []byte
	for _, i := range rows {
		value := r.random.Int32N(1_000_000)
		r.sum, r.values[i] = r.sum+int64(value-r.values[i]), value
		body = fmt.Appendf(body, "node-%04d,%d,%d\n", i%scanHosts, i/scanHosts, value)
	}
	return r.upload(ctx, "readings", "host,sensor,value", body)
}

// fill uploads every row with the pipeline running, and folds them.
func (r *readings) fill(ctx context.Context) error {
	err := r.server.execAll(ctx, "CREATE TABLE readings (host TEXT, sensor BIGINT, value BIGINT, PRIMARY KEY (host, "+
		"sensor)) WITH (source = 'host')")
	var rows []int
	for i := 0; i < len(r.values) && err == nil; i++ {
		rows = append(rows, i)
		if len(rows) == 500_000 || i == len(r.values)-1 {
			err, rows = r.put(ctx, rows), rows[:0]
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(r.server.Pause(ctx), r.server.Flush(ctx, client.Authority))
}

// sums is what the sum has been after each upload.
type sums struct {
	sync.Mutex
	all []int64
	// acknowledged is the last of them that both systems are known to have.
	acknowledged int
}

// put has a sum count as possible before its upload is sent, and as certain afterwards.
func (s *sums) put(sum int64, upload func() error) error {
	s.Lock()
	s.all = append(s.all, sum)
	s.Unlock()
	err := upload()
	s.Lock()
	defer s.Unlock()
	s.acknowledged = len(s.all) - 1
	return err
}

// contender checks that an answer is the sum after some upload.
// A fresh one must have all those that were acknowledged before it was asked for.
func (s *sums) contender(name string, fresh bool, ask func(sum *int64) error) *contender {
	return repeating(name, 1, func() error {
		var oldest int
		if fresh {
			s.Lock()
			oldest = s.acknowledged
			s.Unlock()
		}
		var sum int64
		err := ask(&sum)
		s.Lock()
		defer s.Unlock()
		if err == nil && !slices.Contains(s.all[oldest:], sum) {
			return fmt.Errorf("wrong answer: got %d, want one of %d", sum, s.all[oldest:])
		}
		return err
	})
}

// upserter returns an upload of as many random keys as are due, so that a slow one does not lower the rate.
func (r *readings) upserter(ctx context.Context) func() error {
	began, sent := time.Now().Add(-uploadEvery), 0
	return func() error {
		rows := make([]int, int(time.Since(began).Seconds()*upsertsPerSecond)-sent)
		for i := range rows {
			rows[i] = r.random.IntN(len(r.values))
		}
		sent += len(rows)
		return r.put(ctx, rows)
	}
}

// benchScan times a sum over a keyed table under steady upserts: stale, fresh, and beside ClickHouse and DuckDB.
func benchScan(ctx context.Context, d *duel) (err error) {
	h, r := d.server, newReadings(d.setup, d.server, d.scaled(20_000_000))
	r.upload = d.put
	if err := errors.Join(
		d.tellPeer("CREATE TABLE readings (host LowCardinality(String), sensor Int64, value Int64) "+
			"ENGINE = ReplacingMergeTree ORDER BY (host, sensor)"+clickHouseDurable),
		r.fill(ctx), d.tellPeer("OPTIMIZE TABLE readings FINAL"),
	); err != nil {
		return err
	}
	duck, err := openDuckDB(ctx, h)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, duck.Close()) }()

	folded, history := r.sum, &sums{all: []int64{r.sum}}
	r.upload = func(ctx context.Context, table, header string, rows []byte) error {
		return history.put(r.sum, func() error { return d.put(ctx, table, header, rows) })
	}
	ours := func(name, sql string, staleness time.Duration) *contender {
		return history.contender(name, staleness == 0, func(sum *int64) error {
			_, err := h.queryRow(ctx, client.Query{SQL: sql, MaxStaleness: staleness}, sum)
			return err
		})
	}
	contenders := []*contender{
		ours("Hitherto, stale", seriesQuery, time.Hour), ours("Hitherto, fresh", seriesQuery, 0),
		ours("Hitherto with a cast, stale", scanQuery, time.Hour), ours("Hitherto with a cast, fresh", scanQuery, 0),
		ours("Hitherto's engine, stale", engineQuery, time.Hour), ours("Hitherto's engine, fresh", engineQuery, 0),
		repeating("DuckDB on its own Parquet file, with no upserts", 1, func() error {
			var sum int64
			err := duck.QueryRowContext(ctx, scanQuery).Scan(&sum)
			return errors.Join(err, expect(sum, folded))
		}),
	}
	if d.peer != nil {
		contenders = append(contenders, history.contender("ClickHouse, FINAL", true, func(sum *int64) error {
			answer, err := d.peer.ask(scanQuery + " FINAL")
			if err == nil {
				*sum, err = strconv.ParseInt(answer, 10, 64)
			}
			return err
		}))
	}
	if err := h.Resume(ctx); err != nil {
		return err
	}
	// Timing starts once as many upserts as 1% of the keys have come, and spans several rounds of compaction.
	warmUp := time.Duration(len(r.values)) * time.Second / 100 / upsertsPerSecond
	if err := d.whileUploading(r.upserter(ctx), func() (err error) {
		time.Sleep(warmUp)
		for began := time.Now(); err == nil && time.Since(began) < 3*warmUp; {
			err = race(d.runs, contenders...)
		}
		return err
	}); err != nil {
		return err
	}
	return printTable(fmt.Sprintf("A sum over %d keyed rows, under %d upserts a second, %d times",
		len(r.values), upsertsPerSecond, len(contenders[0].times)), contenders...)
}

// openDuckDB returns a DuckDB in this process, in which readings is a file that it has made of the server's authority.
func openDuckDB(ctx context.Context, h *server) (*sql.DB, error) {
	var files []string
	q := client.Query{
		SQL: "SELECT list(file) FROM hitherto.storage WHERE table_name = 'readings' AND stage = 'authority'",
	}
	if _, err := h.queryRow(ctx, q, &files); err != nil {
		return nil, err
	}
	for i, file := range files {
		files[i] = "'" + strings.ReplaceAll(filepath.Join(h.dir, "tables", file), "'", "''") + "'"
	}
	duck, err := sql.Open("duckdb", "")
	if err != nil {
		return nil, err
	}
	_, err = duck.ExecContext(ctx, fmt.Sprintf(`SET GLOBAL parquet_metadata_cache = true;
		COPY (SELECT host, sensor, value FROM read_parquet([%s])) TO '%s' (PARQUET_VERSION V2);
		CREATE VIEW readings AS FROM '%[2]s'`, strings.Join(files, ", "), h.dir+".parquet"))
	if err != nil {
		return nil, errors.Join(err, duck.Close())
	}
	return duck, nil
}
