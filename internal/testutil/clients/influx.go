package main

import (
	"context"
	"fmt"
	"time"

	influx "github.com/influxdata/influxdb-client-go/v2"
)

// The client writes a line end as \n, which InfluxDB keeps as those two characters, and so does the server.
const note = "say \"hi\",\n\\"

func sendPoints(ctx context.Context, url, token string) error {
	options := influx.DefaultOptions().SetBatchSize(batchRows).SetUseGZip(true).SetRetryInterval(1)
	client := influx.NewClientWithOptions(url, token, options)
	defer client.Close() // which sends what is still to be retried
	if _, err := client.Ping(ctx); err != nil {
		return err
	}
	health, err := client.Health(ctx)
	if err != nil || health.Status != "pass" {
		return fmt.Errorf("health %+v: %w", health, err)
	}
	writer := client.WriteAPI("org", "bucket")
	for n := range batches * batchRows {
		writer.WritePoint(influx.NewPoint("go_points",
			map[string]string{"host": fmt.Sprint("m", n%3), "disk, name": `a=b c`},
			map[string]any{"n": n, "half": float64(n) / 2, "big": uint64(n), "odd": n%2 == 1, "note": note},
			start.Add(time.Duration(n)*time.Millisecond+7)))
	}
	writer.Flush()
	return nil
}
