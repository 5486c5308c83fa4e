package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
)

const (
	requestsTable = "CREATE TABLE requests (time TIMESTAMPTZ, host TEXT, service TEXT, status BIGINT, ms BIGINT) " +
		"WITH (source = 'host', time = 'time')"
	requestsHeader = "time,host,service,status,ms\n"
	inAlertWindow  = "FROM requests WHERE time >= $from AND time < $to"
	alertServices  = 250
)

func benchAlerts(ctx context.Context, s setup) error {
	if err := simulateAlerts(ctx, s); err != nil {
		return err
	}
	return onServer(benchAlertCost)(ctx, s)
}

// costlyRule returns one of many, no two of which have the same text.
func costlyRule(i int) string {
	where := fmt.Sprintf("%s AND service = 's%d'", inAlertWindow, i/4)
	return []string{
		"SELECT host, count(*) AS n " + where + " AND status >= 500 GROUP BY host HAVING count(*) > 20",
		"SELECT host, avg(ms) AS ms " + where + " GROUP BY host HAVING avg(ms) > 900",
		"SELECT count(*) AS n " + where + " HAVING count(*) < 1",
		"SELECT host, ms " + where + " AND ms > 5000",
	}[i%4]
}

// reportingFleet has each host send a row, and vouch for all before, once in each period.
type reportingFleet struct {
	*server
	random *rand.Rand
	hosts  int
}

const fleetSlices = 10

// send is for one slice of the hosts, but for those below the first that lives.
func (f reportingFleet) send(ctx context.Context, slice, living int, at time.Time) error {
	rows, through, stamp := []byte(requestsHeader), []byte("source,through\n"), at.UTC().Format(time.RFC3339Nano)
	for host := living + slice; host < f.hosts; host += fleetSlices {
		rows = fmt.Appendf(rows, "%s,h%d,s%d,200,%d\n", stamp, host, host%alertServices, f.random.IntN(200))
		through = fmt.Appendf(through, "h%d,%s\n", host, stamp)
	}
	_, err := f.Upload(ctx, client.Upload{Parts: []client.Part{
		{Table: "requests", Format: client.CSV, Body: bytes.NewReader(rows)},
		{Table: "_through", Format: client.CSV, Body: bytes.NewReader(through)},
	}})
	return err
}

// run reports for some rounds of the rules, and returns the share of a core that the server has taken.
func (f reportingFleet) run(ctx context.Context, living, rounds int, every time.Duration) (float64, error) {
	before, err := cpuTime(f.process.Process.Pid)
	began, step := time.Now(), every/6/fleetSlices
	for i := 1; err == nil && i <= rounds*6*fleetSlices; i++ {
		err = errors.Join(bell.Sleep(ctx, time.Until(began.Add(time.Duration(i)*step))),
			f.send(ctx, i%fleetSlices, living, time.Now()))
	}
	after, failure := cpuTime(f.process.Process.Pid)
	return float64(after-before) / float64(time.Since(began)), errors.Join(err, failure)
}

// benchAlertCost gives the processor time of a server and its engine. Below full scale, a minute is shorter.
func benchAlertCost(ctx context.Context, s setup, h *server) error {
	f := reportingFleet{h, rand.New(rand.NewPCG(s.seed, 0)), max(2*fleetSlices, s.scaled(1000))}
	rules, every := s.scaled(1000), max(300*time.Millisecond, time.Duration(s.scaled(60_000))*time.Millisecond)
	err := h.execAll(ctx, requestsTable)
	for i, began := 0, time.Now(); err == nil && i < 36*fleetSlices; i++ {
		err = f.send(ctx, i%fleetSlices, 0, began.Add(time.Duration(i)*every/6/fleetSlices-6*every))
	}
	if err != nil {
		return err
	}
	table := "\tcores\t\n"
	measure := func(name string, living, rounds int) {
		if err == nil {
			var cores float64
			cores, err = f.run(ctx, living, rounds, every)
			table += fmt.Sprintf("%s\t%.3f\t\n", name, cores)
		}
	}
	measure("no rules", 0, 1)
	for i := 0; err == nil && i < rules; i++ {
		err = h.AddAlert(ctx, client.AlertRule{
			Name: fmt.Sprint("r", i), SQL: costlyRule(i), Window: 5 * every, Every: every, Deadline: 1000 * every,
		})
	}
	measure("with their first windows", 0, 1)
	measure("all hosts report", 0, 2)
	measure("one host is dead", 1, 2)
	if err != nil {
		return err
	}
	var fired int
	if err := h.scan(ctx, "SELECT count(*) FROM hitherto.alert_history", &fired); err != nil {
		return err
	}
	title := fmt.Sprintf("A server with %d rules, each every %s, on %d hosts", rules, every, f.hosts)
	return errors.Join(printCells(title, table), expect(fired, 0))
}
