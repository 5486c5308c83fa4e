package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// benchCold measures how much of fleet's table a new server fetches from the store for one host's last hour.
func benchCold(ctx context.Context, s setup, backends *clustertest.Backends) (err error) {
	c, err := startCluster(ctx, s, backends, 1, 1)
	defer func() { err = errors.Join(err, c.stop()) }()
	if err != nil {
		return err
	}
	warm, g := &duel{setup: s, server: c.servers[0]}, newGaugeFleet(s, 1000, 20_000)
	if err := errors.Join(
		warm.server.execAll(ctx, gaugeTable),
		g.load(g.history, func(rows []byte) error { return warm.put(ctx, "gauges", gaugeHeader, rows) }),
		warm.server.Flush(ctx, client.Sorted), // which would happen within seconds
		warm.settle(ctx),
		c.addServer(ctx),
	); err != nil {
		return err
	}
	cold := c.servers[1]
	const fetched = "hitherto_cluster_fetched_bytes_total"
	started, startErr := cold.metrics(ctx)
	times, err := warm.ask([]system{cold.system(ctx, "cold"), warm.server.system(ctx, "warm")},
		newFleetQueries(s, g).lastHour().sql())
	answered, answerErr := cold.metrics(ctx)
	size, sizeErr := warm.server.tableBytes(ctx, "gauges")
	if err := errors.Join(startErr, err, answerErr, sizeErr); err != nil {
		return err
	}
	return printCells(fmt.Sprintf("One host's last hour of %d rows, on a new server", g.sent), fmt.Sprintf(
		"table MB\tfetched MB\tof which at its start\tshare of the table\tms\t\n%.2f\t%.2f\t%.2f\t%.1f%%\t%.1f\t\n",
		size/1e6, answered[fetched]/1e6, started[fetched]/1e6, 100*answered[fetched]/size, milliseconds(times[0])))
}
