package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// benchFleet asks about some hosts over some time while their rows keep coming, beside ClickHouse.
func benchFleet(ctx context.Context, d *duel) error {
	const gauge = " Float64 CODEC(Delta, ZSTD)"
	if err := errors.Join(d.server.execAll(ctx, gaugeTable), d.tellPeer(
		"CREATE TABLE gauges (host LowCardinality(String), time DateTime('UTC') CODEC(DoubleDelta, ZSTD), "+
			strings.Join(gaugeNames, gauge+", ")+gauge+") ENGINE = MergeTree ORDER BY (host, time)"+clickHouseDurable,
	)); err != nil {
		return err
	}
	g := newGaugeFleet(d.setup, 1000, 20_000)
	put := func(rows []byte) error { return d.put(ctx, "gauges", gaugeHeader, rows) }
	tick := func() error { return put(g.next(1)) }
	queries, systems := newFleetQueries(d.setup, g), d.andPeer(d.server.system(ctx, "Hitherto"))
	latest := []question{queries.lastHour(), lastPoint()}

	// The same figures are taken at a tenth of the history, and at all of it.
	var points [2][]figure
	for i, until := range []int{g.history / 10, g.history} {
		took, err := timed(func() error { return g.load(until, put) })
		if err := errors.Join(err, d.settle(ctx)); err != nil {
			return err
		}
		fmt.Printf("Both have %d rows of %d hosts after a load of %s\n", g.sent, len(g.hosts), took.Round(time.Second))
		if points[i], err = storageFigures(ctx, d); err != nil {
			return err
		}
		medians, err := d.medians(3*d.runs, systems, latest, tick)
		if err != nil {
			return err
		}
		for j, q := range latest {
			for k, s := range systems {
				points[i] = append(points[i], figure{q.title + ", " + s.name + " ms", medians[j][k]})
			}
		}
	}
	growth := "\ta tenth\tthe whole\tratio\t\n"
	for i, tenth := range points[0] {
		whole := points[1][i].value
		growth += fmt.Sprintf("%s\t%.2f\t%.2f\t%.2f\t\n", tenth.name, tenth.value, whole, whole/tenth.value)
	}
	if err := printCells("As the history grows", growth); err != nil {
		return err
	}

	questions := queries.all()
	medians, err := d.medians(2*d.runs-1, systems, questions, tick)
	if err != nil {
		return err
	}
	var stored int
	if err := errors.Join(d.server.scan(ctx, "SELECT count(*) FROM gauges", &stored), d.settle(ctx)); err != nil {
		return err
	}
	figures, err := storageFigures(ctx, d)
	var final string
	for _, f := range figures {
		final += fmt.Sprintf("%s\t%.2f\t\n", f.name, f.value)
	}
	title := fmt.Sprintf("Queries on %d rows of %d hosts, fresh, while uploads run", stored, len(g.hosts))
	return errors.Join(err, expect(stored, g.sent),
		printMedians(title, systems, questions, medians), printCells("At the end", final))
}

type figure struct {
	name  string
	value float64
}

// storageFigures gives the size of gauges, and what it has cost to compact.
func storageFigures(ctx context.Context, d *duel) ([]figure, error) {
	ours, sizeErr := d.server.tableBytes(ctx, "gauges")
	theirs, peerErr := d.peerBytes("gauges")
	metrics, err := d.server.metrics(ctx)
	var written, files float64
	for name, bytes := range metrics {
		if strings.HasPrefix(name, "hitherto_pipeline_written_bytes_total") {
			written += bytes
		}
	}
	const inFiles = "SELECT coalesce(sum(bytes), 0)::BIGINT FROM hitherto.storage WHERE stage <> 'unsorted'"
	err = errors.Join(err, sizeErr, peerErr, d.server.scan(ctx, inFiles, &files))
	return []figure{
		{"on disk, Hitherto MB", ours / 1e6},
		{"of which in files, and not the log", files / 1e6},
		{"on disk, ClickHouse MB", theirs / 1e6},
		{"written by our compaction, over the size of its files", written / files},
	}, err
}
