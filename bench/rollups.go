package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// Each of meterHosts has a reading a second. Row n follows from n, so that each system can make the history itself.
const (
	meterHosts  = 100
	meterStart  = 1735689600
	meterHeader = "host,time,busy,status"
	meterTable  = "CREATE TABLE %s (host TEXT, time TIMESTAMPTZ, busy DOUBLE, status BIGINT) " +
		"WITH (source = 'host', time = 'time')"
	// The sums are whole, and so the same in any order.
	hourlyMeans = "SELECT host, date_trunc('hour', time) AS hour, avg(busy) FROM %s %s GROUP BY host, hour"
)

func meterRows(from, to int) (rows []byte) {
	var at string
	for n := from; n < to; n++ {
		if n == from || n%meterHosts == 0 {
			at = time.Unix(int64(meterStart+n/meterHosts), 0).UTC().Format(time.DateTime)
		}
		rows = append(append(strconv.AppendInt(append(rows, "node-"...), int64(n%meterHosts), 10), ','), at...)
		rows = strconv.AppendInt(append(rows, ','), int64(n*7919%10007%101), 10)
		rows = append(strconv.AppendInt(append(rows, ','), int64(200+n*31%1009%4*100), 10), '\n')
	}
	return rows
}

// benchRollups asks for hourly averages with and without a rollup, beside ClickHouse's AggregatingMergeTree.
func benchRollups(ctx context.Context, d *duel) error {
	sent := d.scaled(100_000_000)
	if err := loadMeters(ctx, d, sent); err != nil {
		return err
	}
	tick := func() error {
		sent += 10 * meterHosts
		return d.put(ctx, "meters", meterHeader, meterRows(sent-10*meterHosts, sent))
	}
	ask := func(title, where, peerWhere string, systems int) question {
		ours := fmt.Sprintf(hourlyMeans, "meters", where)
		theirs := "SELECT host, hour, avgMerge(busy) FROM hourly " + peerWhere + " GROUP BY host, hour"
		return question{title, func() []string { return []string{ours, theirs}[:systems] }}
	}
	const oneHost = "WHERE host = 'node-7'"
	questions := func(systems int) []question {
		return []question{ask("every host", "", "", systems), ask("one host", oneHost, oneHost, systems)}
	}
	ours := d.server.system(ctx, "Hitherto")
	without, err := d.medians(d.runs, []system{ours}, questions(1), tick)
	if err != nil {
		return err
	}
	first, err := timed(func() error {
		var groups int
		err := d.server.execAll(ctx, "CREATE MATERIALIZED VIEW hourly AS "+fmt.Sprintf(hourlyMeans, "meters", ""))
		return errors.Join(err, d.server.scan(ctx, "SELECT count(*) FROM hourly", &groups))
	})
	if err != nil {
		return err
	}
	fmt.Printf("The view was made and first read in %.1f s\n", first.Seconds())
	systems := d.andPeer(ours)
	with, err := d.medians(40*d.runs, systems, questions(len(systems)), tick)
	if err != nil {
		return err
	}
	gains := "\twithout ms\twith ms\ttimes as fast\t\n"
	for i, q := range questions(1) {
		gains += fmt.Sprintf("%s\t%.1f\t%.1f\t%.1f\t\n", q.title, without[i][0], with[i][0], without[i][0]/with[i][0])
	}
	title := fmt.Sprintf("Hourly averages by host over %d rows, fresh, while uploads run", sent)
	return errors.Join(printCells(title, gains), printMedians("With a rollup", systems, questions(1), with))
}

func loadMeters(ctx context.Context, d *duel, rows int) error {
	err := errors.Join(d.server.execAll(ctx, fmt.Sprintf(meterTable, "meters")), d.tellPeer(
		"CREATE TABLE meters (host LowCardinality(String), time DateTime('UTC'), busy Float64, status Int64) "+
			"ENGINE = MergeTree ORDER BY (host, time)"+clickHouseDurable,
		"CREATE TABLE hourly (host LowCardinality(String), hour DateTime('UTC'), "+
			"busy AggregateFunction(avg, Float64)) "+
			"ENGINE = AggregatingMergeTree ORDER BY (host, hour)"+clickHouseDurable,
		"CREATE MATERIALIZED VIEW filling TO hourly AS "+
			"SELECT host, toStartOfHour(time) AS hour, avgState(busy) AS busy FROM meters GROUP BY host, hour"))
	const step = 2_000_000
	for from := 0; from < rows && err == nil; from += step {
		err = d.put(ctx, "meters", meterHeader, meterRows(from, min(rows, from+step)))
	}
	return errors.Join(err, d.settle(ctx))
}

// benchRollupUploads times uploads until their rows are folded, and with rollups until those have added them all up.
func benchRollupUploads(ctx context.Context, s setup, h *server) error {
	const step = 100_000
	var uploads [][]byte
	for from := 0; from < s.scaled(20_000_000); from += step {
		uploads = append(uploads, meterRows(from, from+step))
	}
	fill := func(name string, views ...string) *contender {
		return &contender{name: name, run: func() (time.Duration, error) {
			err := h.execAll(ctx, "DROP TABLE IF EXISTS meters CASCADE", fmt.Sprintf(meterTable, "meters"))
			for i, view := range views {
				err = errors.Join(err, h.execAll(ctx, fmt.Sprintf("CREATE MATERIALIZED VIEW v%d AS %s", i, view)))
			}
			began := time.Now()
			for i := 0; i < len(uploads) && err == nil; i++ {
				err = h.uploadPatiently(ctx, "meters", meterHeader, uploads[i])
			}
			err = errors.Join(err, h.Flush(ctx, client.Authority))
			for i := range views {
				var groups int
				err = errors.Join(err, h.scan(ctx, fmt.Sprintf("SELECT count(*) FROM v%d", i), &groups))
			}
			return time.Since(began), err
		}}
	}
	return compare(fmt.Sprintf("%d rows, uploaded as fast as they are taken", len(uploads)*step), s.runs,
		fill("no rollup"),
		fill("three rollups", fmt.Sprintf(hourlyMeans, "meters", ""),
			"SELECT status, time_bucket(INTERVAL 5 MINUTE, time), count(*) FROM meters GROUP BY ALL",
			"SELECT host, time::DATE, stddev(busy), approx_quantile(busy, 0.99) FROM meters GROUP BY ALL"))
}
