package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// daemon is one of Debian's programs, which serves /metrics. Its server is only for requests.
type daemon struct {
	server
	dir string
}

// startDaemon puts an address and a new directory in the place of ADDRESS and DIR.
func startDaemon(ctx context.Context, s setup, command ...string) (*daemon, error) {
	port, err := porttest.Reserve(1)
	if err != nil {
		return nil, err
	}
	d := &daemon{dir: filepath.Join(s.dir, command[0])}
	d.Client = &client.Client{Server: porttest.Loopback(port)}
	for i, word := range command {
		command[i] = strings.NewReplacer("ADDRESS", d.Server, "DIR", d.dir).Replace(word)
	}
	d.process = exec.CommandContext(ctx, command[0], command[1:]...)
	if err := d.process.Start(); err != nil {
		return nil, fmt.Errorf("%w; -peers=false leaves it out", err)
	}
	if err := waitUntil(ctx, func() error { return d.get(ctx, "/metrics", io.Discard) }); err != nil {
		return nil, errors.Join(err, d.remove())
	}
	return d, nil
}

func (d *daemon) get(ctx context.Context, path string, to io.Writer) error {
	body, err := d.request(ctx, "GET", path, nil)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, body)
	return errors.Join(err, body.Close())
}

// sum adds up those of its own metrics that start so.
func (d *daemon) sum(ctx context.Context, prefix string) (total float64, err error) {
	var page strings.Builder
	err = d.get(ctx, "/metrics", &page)
	for line := range strings.SplitSeq(page.String(), "\n") {
		if strings.HasPrefix(line, prefix) {
			value, parseErr := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			total, err = total+value, errors.Join(err, parseErr)
		}
	}
	return total, err
}

func (d *daemon) remove() error {
	err := d.process.Process.Signal(syscall.SIGTERM)
	_ = d.process.Wait() // some die of the signal
	return errors.Join(err, os.RemoveAll(d.dir))
}

func startVictoriaDaemon(ctx context.Context, s setup) (*daemon, error) {
	return startDaemon(ctx, s, "victoria-metrics", "-httpListenAddr=ADDRESS", "-storageDataPath=DIR")
}

// ownMetricsLife is for how long VictoriaMetrics repeats its page of those.
const ownMetricsLife = 1100 * time.Millisecond

func startVictoria(ctx context.Context, s setup) (receiver, error) {
	d, err := startVictoriaDaemon(ctx, s)
	if err != nil {
		return receiver{}, err
	}
	return receiver{
		address: d.Server, pid: d.process.Process.Pid,
		settle: func() error { return d.get(ctx, "/internal/force_flush", io.Discard) },
		count: func() (int, error) {
			time.Sleep(ownMetricsLife)
			rows, err := d.sum(ctx, "vm_rows_added_to_storage_total")
			return int(rows), err
		},
		stop: func() error {
			if peak, known := peakMemory(d.process.Process.Pid); known {
				fmt.Printf("Peak memory of VictoriaMetrics: %d MB\n", peak/1e6)
			}
			return d.remove()
		},
	}, nil
}

const prometheusConfig = `
scrape_configs: [{job_name: node, scrape_interval: 1s, static_configs: [{targets: ['%s']}]}]
remote_write: [{url: 'http://%s/api/v1/write'}, {url: 'http://%s/api/v1/write'}]
`

// benchRealSamples has a Prometheus scrape this machine's node exporter, and write to both systems.
func benchRealSamples(ctx context.Context, s setup) (err error) {
	h, err := startServer(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	victoria, err := startVictoriaDaemon(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, victoria.remove()) }()
	scrapes := max(3, s.scaled(120))
	// So each system ends with one file. By itself, ours would take half an hour to gather a full window.
	if err := h.Pause(ctx); err != nil {
		return err
	}
	if err := scrapeNode(ctx, s, scrapes, h, victoria); err != nil {
		return err
	}

	// The two counts may differ: VictoriaMetrics stores the stale markers of a scrape that has failed.
	// So ours is checked against what Prometheus says of each scrape, to which it adds five samples of its own.
	var samples, scraped, series, bytes, seriesBytes float64
	err = errors.Join(h.Flush(ctx, client.Authority), victoria.get(ctx, "/internal/force_flush", io.Discard),
		victoria.get(ctx, "/internal/force_merge", io.Discard))
	err = errors.Join(err,
		h.scan(ctx, "SELECT count(*), sum(value + 5) FILTER (name = 'scrape_samples_scraped'), "+
			"count(DISTINCT series_id) FROM samples", &samples, &scraped, &series),
		h.scan(ctx, "SELECT sum(bytes) FILTER (table_name = 'samples'), sum(bytes) FILTER (table_name = 'series') "+
			"FROM hitherto.storage", &bytes, &seriesBytes))
	time.Sleep(3 * ownMetricsLife) // its merge runs in the background
	rows, rowsErr := victoria.sum(ctx, `vm_rows{type="storage/`)
	theirs, dataErr := victoria.sum(ctx, `vm_data_size_bytes{type="storage/`)
	index, indexErr := victoria.sum(ctx, `vm_data_size_bytes{type="indexdb`)
	if err := errors.Join(err, rowsErr, dataErr, indexErr, expect(samples, scraped)); err != nil {
		return err
	}
	return printCells(fmt.Sprintf("%.0f samples of a node exporter's %.0f series, a second apart, in one file",
		samples, series),
		fmt.Sprintf("\tbytes a sample\twith the series\t\nHitherto\t%.2f\t%.2f\t\nVictoriaMetrics\t%.2f\t%.2f\t\n",
			bytes/samples, (bytes+seriesBytes)/samples, theirs/rows, (theirs+index)/rows))
}

func scrapeNode(ctx context.Context, s setup, scrapes int, h *server, victoria *daemon) (err error) {
	exporter, err := startDaemon(ctx, s, "prometheus-node-exporter", "--web.listen-address=ADDRESS")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, exporter.remove()) }()
	config := filepath.Join(s.dir, "prometheus.yml")
	err = os.WriteFile(config, fmt.Appendf(nil, prometheusConfig, exporter.Server, h.Server, victoria.Server), 0o600)
	if err != nil {
		return err
	}
	prometheus, err := startDaemon(ctx, s,
		"prometheus", "--web.listen-address=ADDRESS", "--storage.tsdb.path=DIR", "--config.file="+config)
	if err != nil {
		return err
	}
	for done := 0.0; done < float64(scrapes) && err == nil; time.Sleep(time.Second) {
		done, err = prometheus.sum(ctx, "prometheus_target_interval_length_seconds_count")
	}
	return errors.Join(err, prometheus.remove())
}
