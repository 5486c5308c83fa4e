package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/duckdb/duckdb-go/v2" // the peer's driver

	"github.com/hitherto-db/hitherto/client"
)

const (
	scanHosts   = 1000
	updateFiles = 16
	scanQuery   = "SELECT sum(value)::BIGINT FROM readings"
)

// readings is a table whose row i belongs to host i % scanHosts.
type readings struct {
	server *server
	// peer, if it is set, is a ClickHouse that is given the same rows.
	peer   *embedded
	random *rand.Rand
	values []int32
	sum    int64
}

func newReadings(s setup, h *server, rows int) *readings {
	return &readings{server: h, random: rand.New(rand.NewPCG(s.seed, 0)), values: make([]int32, rows)}
}

// put gives rows new values, in one upload.
func (r *readings) put(ctx context.Context, rows []int) error {
	var body []byte
	for _, i := range rows {
		value := r.random.Int32N(1_000_000)
		r.sum, r.values[i] = r.sum+int64(value-r.values[i]), value
		body = fmt.Appendf(body, "node-%04d,%d,%d\n", i%scanHosts, i/scanHosts, value)
	}
	const header = "host,sensor,value"
	err := r.server.uploadPatiently(ctx, "readings", header, body)
	if err != nil || r.peer == nil {
		return err
	}
	path := r.peer.dir + ".csv"
	if err = os.WriteFile(path, append([]byte(header+"\n"), body...), 0o600); err == nil {
		_, err = r.peer.ask(fmt.Sprintf("INSERT INTO readings SELECT * FROM file('%s', CSVWithNames)", path))
	}
	return err
}

func (r *readings) tellPeer(statements ...string) (err error) {
	if r.peer != nil {
		_, err = r.peer.ask(statements...)
	}
	return err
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

// change replaces one key in a hundred, picked at random, and leaves them in sorted files.
func (r *readings) change(ctx context.Context) error {
	picked := r.random.Perm(len(r.values))[:len(r.values)/100]
	for i := range updateFiles {
		if err := r.put(ctx, picked[i*len(picked)/updateFiles:(i+1)*len(picked)/updateFiles]); err != nil {
			return err
		}
		if err := r.server.Flush(ctx, client.Sorted); err != nil {
			return err
		}
	}
	return nil
}

// benchScan times a sum over a table with 1% of its keys changed: stale beside DuckDB, and fresh beside ClickHouse.
func benchScan(ctx context.Context, s setup, h *server) (err error) {
	r := newReadings(s, h, s.scaled(20_000_000))
	if s.peers {
		if r.peer, err = startClickHouse(ctx, s); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, r.peer.stop()) }()
	}
	if err := r.tellPeer("CREATE TABLE readings (host LowCardinality(String), sensor Int64, " +
		"value Int64) ENGINE = ReplacingMergeTree ORDER BY (host, sensor)"); err != nil {
		return err
	}
	if err := errors.Join(r.fill(ctx),
		r.tellPeer("OPTIMIZE TABLE readings FINAL", "SYSTEM STOP MERGES readings")); err != nil {
		return err
	}
	folded := r.sum
	if err := r.change(ctx); err != nil {
		return err
	}
	duck, err := openDuckDB(ctx, h)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, duck.Close()) }()

	// The server may take a fresher snapshot if that costs little, as it does at a small scale.
	scan := func(name string, maxStaleness time.Duration) *contender {
		return repeating(name, 1, func() error {
			var sum int64
			summary, err := h.queryRow(ctx, client.Query{SQL: scanQuery, MaxStaleness: maxStaleness}, &sum)
			switch sorted := summary.Stats.Files.Sorted; {
			case err != nil:
				return err
			case maxStaleness == 0:
				return errors.Join(expect(sum, r.sum), expect(sorted, updateFiles))
			case sorted > 0 && s.scale < 0.1:
				return nil
			}
			return expect(sum, folded)
		})
	}
	first := scan("Hitherto, fresh, first time", 0)
	contenders := []*contender{
		repeating("DuckDB on its own Parquet file", 1, func() error {
			var sum int64
			err := duck.QueryRowContext(ctx, scanQuery).Scan(&sum)
			return errors.Join(err, expect(sum, folded))
		}),
		scan("Hitherto, stale", time.Hour),
		scan("Hitherto, fresh", 0),
	}
	if r.peer != nil {
		contenders = append(contenders, repeating("ClickHouse, FINAL", 1, func() error {
			sum, err := r.peer.ask(scanQuery + " FINAL")
			return errors.Join(err, expect(sum, fmt.Sprint(r.sum)))
		}))
	}
	if err := errors.Join(race(1, first), race(3*s.runs, contenders...)); err != nil {
		return err
	}
	return printTable(fmt.Sprintf("A sum over %d rows, with 1%% of the keys changed in %d files",
		len(r.values), updateFiles), append(contenders, first)...)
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
