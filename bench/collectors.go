package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

// collector is a protocol for samples that both we and VictoriaMetrics take.
type collector struct {
	name, path string
	header     http.Header
	// requests yields the bodies that one of so many parallel senders has for some scrapes of a fleet.
	requests func(f nodeFleet, sender, senders int) iter.Seq[[]byte]
	// count returns how many samples the server has.
	count func(context.Context, *server) (int, error)
}

var collectors = []collector{remoteWrite, lineProtocol}

// collectorSenders is how many requests are in flight.
const collectorSenders = 8

func benchCollectors(ctx context.Context, s setup) error {
	for _, c := range collectors {
		if err := c.benchRate(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	err := benchManySeries(ctx, s)
	if err != nil || !s.peers {
		return err
	}
	return benchRealSamples(ctx, s)
}

// receiver is a server that has just been started, with no data.
type receiver struct {
	address string
	pid     int
	// settle returns once all samples are in its sorted files, and count says how many those are.
	settle func() error
	count  func() (int, error)
	stop   func() error
}

func (c collector) startOurs(ctx context.Context, s setup) (receiver, error) {
	h, err := startServer(ctx, s)
	if err != nil {
		return receiver{}, err
	}
	return receiver{
		address: h.Server, pid: h.process.Process.Pid, stop: h.stop,
		settle: func() error { return h.Flush(ctx, client.Sorted) },
		count:  func() (int, error) { return c.count(ctx, h) },
	}, nil
}

// benchRate gives each system a new directory for each run, so the series are new at the first scrape.
func (c collector) benchRate(ctx context.Context, s setup) error {
	f := newNodeFleet(s.seed, max(2, s.scaled(100)), 100)
	bodies := make([][][]byte, collectorSenders)
	for i := range bodies {
		bodies[i] = slices.Collect(c.requests(f, i, len(bodies)))
	}
	prepared := func(sender int) iter.Seq[[]byte] { return slices.Values(bodies[sender]) }
	var racing, settled, used []*contender
	enter := func(name string, start func(context.Context, setup) (receiver, error)) {
		sorted, cpu := &contender{name: name}, &contender{name: name}
		settled, used = append(settled, sorted), append(used, cpu)
		racing = append(racing, &contender{name: name, run: func() (_ time.Duration, err error) {
			r, err := start(ctx, s)
			if err != nil {
				return 0, err
			}
			defer func() { err = errors.Join(err, r.stop()) }()
			idle, idleErr := cpuTime(r.pid)
			took, sendErr := timed(func() error { return c.send(ctx, r.address, prepared) })
			more, settleErr := timed(r.settle)
			busy, busyErr := cpuTime(r.pid)
			sorted.times, cpu.times = append(sorted.times, took+more), append(cpu.times, busy-idle)
			count, err := r.count()
			return took, errors.Join(idleErr, sendErr, settleErr, busyErr, err, expect(count, f.samples()))
		}})
	}
	if enter("Hitherto", c.startOurs); s.peers {
		enter("VictoriaMetrics", startVictoria)
	}
	if err := race(s.runs, racing...); err != nil {
		return err
	}
	table := "\tacknowledged a second\tin files a second\tCPU ns a sample\t\n"
	for i, r := range racing {
		n := float64(f.samples())
		table += fmt.Sprintf("%s\t%.0f\t%.0f\t%.0f\t\n", r.name, n/r.median().Seconds(),
			n/settled[i].median().Seconds(), float64(used[i].median())/n)
	}
	return printCells(fmt.Sprintf("%d samples of %d series by %s", f.samples(), f.series(), c.name), table)
}

func benchManySeries(ctx context.Context, s setup) (err error) {
	f := newNodeFleet(s.seed, s.scaled(1000), 20)
	fmt.Printf("\n%d series, each scraped %d times, compacted, counted, and asked for the time of all CPUs by mode\n",
		f.series(), f.scrapes)
	h, err := startServer(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.stop()) }()
	err = remoteWrite.send(ctx, h.Server, func(sender int) iter.Seq[[]byte] {
		return remoteWrite.requests(f, sender, collectorSenders)
	})
	if err := errors.Join(err, h.Flush(ctx, client.Authority)); err != nil {
		return err
	}
	var samples, series, modes int
	var bytes float64
	err = errors.Join(h.scan(ctx, "SELECT count(*), (SELECT count(*) FROM series) FROM samples", &samples, &series),
		h.scan(ctx, "SELECT count(*) FROM (SELECT labels->>'duty', sum(value) FROM metrics "+
			"WHERE name = 'node_cpu_0_seconds_total' GROUP BY 1)", &modes),
		h.scan(ctx, "SELECT sum(bytes) FROM hitherto.storage WHERE table_name = 'samples'", &bytes))
	fmt.Printf("%.1f bytes a sample\n", bytes/float64(f.samples()))
	return errors.Join(err, expect([3]int{samples, series, modes}, [3]int{f.samples(), f.series(), 8}))
}

// send has each sender send its bodies in order, and each again until it is taken.
func (c collector) send(ctx context.Context, address string, bodies func(sender int) iter.Seq[[]byte]) error {
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: collectorSenders}}
	defer web.CloseIdleConnections()
	senders, ctx := errgroup.WithContext(ctx)
	for sender := range collectorSenders {
		senders.Go(func() error {
			for body := range bodies(sender) {
				if err := c.post(ctx, web, "http://"+address+c.path, body); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return senders.Wait()
}

func (c collector) post(ctx context.Context, web *http.Client, url string, body []byte) error {
	for {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
		if err != nil {
			return err
		}
		request.Header = c.header
		response, err := web.Do(request)
		if err != nil {
			return err
		}
		reply, err := io.ReadAll(response.Body)
		switch err = errors.Join(err, response.Body.Close()); {
		case err != nil || response.StatusCode < http.StatusMultipleChoices:
			return err
		case response.StatusCode != http.StatusServiceUnavailable:
			return fmt.Errorf("%s: %s: %s", url, response.Status, reply)
		}
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After")) // without one, the pause is the least
		time.Sleep(max(time.Duration(seconds)*time.Second, 30*time.Millisecond))
	}
}
