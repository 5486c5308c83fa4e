package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

// twins are two tables that get the same uploads. Only the second has any history.
type twins struct {
	*server
	name string
	// then is the seq after the first round.
	then int64
}

func (w *twins) tables() [2]string { return [2]string{w.name + "_without", w.name + "_with"} }

// benchHistory measures what a day of history costs, and how fast it is read.
func benchHistory(ctx context.Context, s setup, h *server) error {
	rows, keys := s.scaled(2_000_000), s.scaled(2_000_000)
	const columns = "(host TEXT, id BIGINT, time TIMESTAMPTZ, round BIGINT, load DOUBLE"
	const options = ") WITH (source = 'host', time = 'time'"
	const values = "SELECT 'node-' || id %% 1000, id, to_timestamp(1.7e9 + %[1]d * 1e5 + i // 100), %[1]d, " +
		"hash(i, %[1]d) %% 9999 / 100 FROM (SELECT i, %[2]s AS id FROM range(%[3]d) r(i))"
	log, jobs := &twins{server: h, name: "log"}, &twins{server: h, name: "jobs"}
	err := log.fill(ctx, columns+options, func(round int) string {
		return fmt.Sprintf(values, round, fmt.Sprint("i + ", round*rows), rows)
	})
	if err == nil {
		err = log.measure(ctx, s.runs, "a table with no updates", historyRounds*rows, rows)
	}
	if err == nil {
		err = jobs.fill(ctx, columns+", PRIMARY KEY (host, id)"+options, func(round int) string {
			if round == 0 {
				return fmt.Sprintf(values, round, "i", keys)
			}
			return fmt.Sprintf(values, round, fmt.Sprint("2 * i + ", round%2), keys/2)
		})
	}
	if err == nil {
		err = jobs.measure(ctx, s.runs, "a table whose keys are each written 3 times", keys, keys)
	}
	if err != nil {
		return err
	}
	return measureHeartbeats(ctx, h, s.scaled(100_000))
}

const historyRounds = 5

// fill gives both tables each round's rows, and folds them.
func (w *twins) fill(ctx context.Context, definition string, rowsOf func(round int) string) error {
	var writers []*contender
	for i, history := range []string{"0s", "1d"} {
		table, round := w.tables()[i], 0
		err := w.execAll(ctx, fmt.Sprintf("CREATE TABLE %s %s, history = '%s')", table, definition, history))
		if err != nil {
			return err
		}
		writers = append(writers, repeating(table, 1, func() error {
			done, err := w.Exec(ctx, "INSERT INTO "+table+" "+rowsOf(round))
			if round++; round == 1 {
				w.then = done.Snapshot.Seq
			}
			return errors.Join(err, w.Flush(ctx, client.Authority))
		}))
	}
	return compare("Uploading a round, and folding it", historyRounds, writers...)
}

// measure takes the numbers of rows that the tables have now, and had after the first round.
func (w *twins) measure(ctx context.Context, runs int, what string, now, then int) error {
	cells := "\tMB of rows\tMB of history\t\n"
	var fresh []*contender
	ask := func(table, asOf string, want int) *contender {
		return repeating(table, 5, func() error {
			var count int
			var average float64
			q := client.Query{SQL: "SELECT count(*), avg(load) FROM " + table + " WHERE load >= 0", AsOf: asOf}
			_, err := w.queryRow(ctx, q, &count, &average)
			return errors.Join(err, expect(count, want))
		})
	}
	for _, table := range w.tables() {
		rows, history, err := w.bytesOf(ctx, table)
		if err != nil {
			return err
		}
		cells += fmt.Sprintf("%s\t%.1f\t%.1f\t\n", table, float64(rows)/1e6, float64(history)/1e6)
		fresh = append(fresh, ask(table, "", now))
	}
	with := w.tables()[1]
	past := ask(with, strconv.FormatInt(w.then, 10), then)
	past.name = "as of the first round"
	changes := repeating("the changes since then", 1, func() error {
		var rounds int
		err := w.scan(ctx, fmt.Sprintf("SELECT count(DISTINCT round) FROM changes('%s', %d)", with, w.then), &rounds)
		return errors.Join(err, expect(rounds, historyRounds-1))
	})
	return errors.Join(printCells("The disk of "+what, cells), compare("5 fresh scans", 5*runs, fresh...),
		compare("5 scans of the past", runs, past), compare("Reading changes", runs, changes))
}

func (h *server) bytesOf(ctx context.Context, table string) (rows, history int64, _ error) {
	err := h.scan(ctx, "SELECT coalesce(sum(bytes) FILTER (stage <> 'history'), 0), "+
		"coalesce(sum(bytes) FILTER (stage = 'history'), 0) FROM hitherto.storage WHERE table_name = '"+table+"'",
		&rows, &history)
	return rows, history, err
}

// measureHeartbeats has each source send its own, as an agent does.
func measureHeartbeats(ctx context.Context, h *server, sources int) error {
	const senders, rounds = 64, 3
	fleet := &client.Client{
		Server: h.Server, HTTP: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}},
	}
	var before, after, then int64
	for round := range rounds {
		var next atomic.Int64
		var group errgroup.Group
		for range senders {
			group.Go(func() (err error) {
				for i := next.Add(1); i <= int64(sources) && err == nil; i = next.Add(1) {
					_, err = fleet.Upload(ctx, client.Upload{
						Source: fmt.Sprint("machine-", i), Stream: "agent", Interval: 10 * time.Second,
						Batch: int64(round + 1), State: fmt.Sprintf(`{"batch": "%x"}`, rand.Uint64()),
					})
				}
				return err
			})
		}
		if err := errors.Join(group.Wait(), h.Flush(ctx, client.Authority)); err != nil {
			return err
		}
		status, err := h.Status(ctx)
		if err == nil {
			_, after, err = h.bytesOf(ctx, "hitherto.sources")
		}
		if err != nil {
			return err
		}
		if round == 0 {
			before, then = after, status.Seq
		}
	}
	fmt.Printf("\nA heartbeat of one of %d sources leaves %.1f bytes of history.\n",
		sources, float64(after-before)/float64((rounds-1)*sources))
	ask := func(name string, seq func() int64) *contender {
		return repeating(name, 1, func() error {
			var count int
			q := client.Query{
				SQL: "SELECT count(*) FROM hitherto.sources WHERE source LIKE 'machine-%'", AsOf: fmt.Sprint(seq()),
			}
			_, err := h.queryRow(ctx, q, &count)
			return errors.Join(err, expect(count, sources))
		})
	}
	return compare("The sources as of the past", 5,
		ask("a new moment", func() int64 { then += int64(sources / 5); return then }),
		ask("the same again", func() int64 { return then }))
}
