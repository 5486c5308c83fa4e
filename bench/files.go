package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// csvFile is a file for hitherto load, which infers its table, and for the peers, which are told theirs.
type csvFile struct {
	table, title string
	content      []byte
	flags        []string
	// postgres and clickHouse define the table.
	postgres, clickHouse string
	// check gives three integers, which must be the answer.
	check  string
	answer [3]int64
}

func pairsFile(s setup) csvFile {
	p := &pairs{rows: s.scaled(3_000_000)}
	f := csvFile{
		table: "pairs", title: fmt.Sprint(p.rows, " pairs"), content: []byte("k,v\n"), flags: []string{"--key", "k"},
		postgres: pairColumns, clickHouse: "pairs (k Int64, v Int64) ENGINE = ReplacingMergeTree ORDER BY k",
		check: pairCheck,
	}
	for row := range p.rows {
		f.content = p.appendRow(f.content, row, &f.answer)
	}
	return f
}

func logsFile(s setup) csvFile {
	data := makeLogs(s)
	return csvFile{
		table: "logs", title: fmt.Sprint(data.rows, " keyed log rows"), content: data.csv,
		flags:    []string{"--source-column", "host", "--time", "at", "--key", "line"},
		postgres: logColumns, clickHouse: clickHouseLogs, check: logCheck, answer: data.answer,
	}
}

// benchFiles times the commands with which people load a file.
func benchFiles(ctx context.Context, s setup) error {
	if err := onServer(pairsFile(s).race)(ctx, s); err != nil {
		return err
	}
	return onServer(logsFile(s).race)(ctx, s)
}

func (f csvFile) race(ctx context.Context, s setup, h *server) (err error) {
	path := filepath.Join(s.dir, f.table+".csv")
	if err := writeSynced(path, bytes.NewReader(f.content)); err != nil {
		return err
	}
	var contenders []*contender
	if s.peers {
		p, c, startErr := startLoadPeers(ctx, s)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, c.stop(), p.stop()) }()
		contenders = append(contenders, f.byPsql(ctx, p, path), f.byClickHouse(c, path, false),
			f.byClickHouse(c, path, true))
	}
	return compare(fmt.Sprintf("Loading %s from %d MB of CSV", f.title, len(f.content)/1e6), s.runs,
		append(contenders, f.byLoad(ctx, s, h, path))...)
}

func command(ctx context.Context, program string, args ...string) error {
	if out, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

func (f csvFile) byLoad(ctx context.Context, s setup, h *server, path string) *contender {
	args := append([]string{"load", path, "--server", h.Server, "--table", f.table}, f.flags...)
	return &contender{name: "hitherto load, until compacted", run: func() (time.Duration, error) {
		took, err := timed(func() error {
			return errors.Join(command(ctx, s.binary, args...), h.Flush(ctx, client.Authority))
		})
		if err != nil {
			return 0, err
		}
		var got [3]int64
		err = h.scan(ctx, f.check, &got[0], &got[1], &got[2])
		return took, errors.Join(err, expect(got, f.answer), h.execAll(ctx, "DROP TABLE "+f.table))
	}}
}

func (f csvFile) byPsql(ctx context.Context, p *postgres, path string) *contender {
	return loader(ctx, `psql's \copy`, p.Conn, "CREATE TABLE "+f.postgres, func() error {
		return command(ctx, "psql", "-X", p.Config().ConnString(), "-c",
			fmt.Sprintf(`\copy %s FROM '%s' CSV HEADER`, f.table, path))
	}, func() error {
		var got [3]int64
		err := p.QueryRow(ctx, f.check).Scan(&got[0], &got[1], &got[2])
		return errors.Join(err, expect(got, f.answer), p.tidy(ctx, "DROP TABLE "+f.table))
	})
}

func (f csvFile) byClickHouse(c *embedded, path string, merged bool) *contender {
	name, load := "ClickHouse, until acknowledged", []string{insertFile(f.table, path, "CSVWithNames")}
	if merged {
		name, load = "ClickHouse, until merged", append(load, "OPTIMIZE TABLE "+f.table+" FINAL")
	}
	return &contender{name: name, run: func() (time.Duration, error) {
		if _, err := c.ask("CREATE TABLE " + f.clickHouse + clickHouseDurable); err != nil {
			return 0, err
		}
		took, err := timed(func() error {
			_, err := c.ask(load...)
			return err
		})
		var got [3]int64
		err = errors.Join(err, c.askFinal(f.check, f.table, &got))
		_, dropErr := c.ask("DROP TABLE " + f.table + " SYNC")
		return took, errors.Join(err, expect(got, f.answer), dropErr)
	}}
}
