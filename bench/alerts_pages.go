package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

var dayStart = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func dayTime(t int) time.Time { return dayStart.Add(time.Duration(t) * time.Second) }

// page is an alert that has begun to fire at some time, for the window with an end.
type page struct {
	name          string
	host, end, at int
}

const pagesSQL = `SELECT name, coalesce(labels->>'source', labels->>'host', 'h-1')[2:]::BIGINT,
	epoch(coalesce(window_end, time) - $1)::BIGINT, epoch(time - $1)::BIGINT
	FROM hitherto.alert_history WHERE state = 'firing' ORDER BY time`

// timerPager runs each window once, a fixed time after its end, on the rows that have been delivered by then.
type timerPager struct {
	wait   int
	firing map[page]bool
	pages  []page
}

// simulation is a real database, whose clock is moved by hand.
type simulation struct {
	*db.DB
	now   atomic.Int64
	hosts []*dayHost
}

func simulateAlerts(ctx context.Context, s setup) (err error) {
	// A smaller scale shortens the day first, and only then the fleet.
	length, hosts := 60*max(30, s.scaled(1440)), min(max(3*partitionHosts, s.scaled(4000)), 1000)
	sim := &simulation{hosts: newDay(rand.New(rand.NewPCG(s.seed, 0)), hosts, length)}
	engine.Program = func() (string, error) { return s.binary, nil }
	dir := filepath.Join(s.dir, "day")
	sim.DB, err = db.Open(ctx, dir, db.Options{Store: storage.Options{
		Paused: true, Now: func() time.Time { return dayTime(int(sim.now.Load())) }, Log: slog.Default(),
	}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sim.Close(), os.RemoveAll(dir)) }()
	var timers []*timerPager
	for _, wait := range []int{0, 60, 300} {
		timers = append(timers, &timerPager{wait: wait, firing: map[page]bool{}})
	}
	if err := sim.live(ctx, length, timers); err != nil {
		return err
	}
	var ours []page
	err = sim.each(ctx, pagesSQL, func(row *query.Answer) {
		ours = append(ours, page{string(row.Bytes(0)), int(row.Int(1)), int(row.Int(2)), int(row.Int(3))})
	}, schema.TimeValue(dayStart))
	if err != nil {
		return err
	}
	own := sim.score(ours, 0)
	table := "\tfalse pages\tmissed incidents\tdead hosts named\tmedian delay s\t90th\tmost\tpages for silence\t" +
		"for delay\t\n" + own.row("Hitherto")
	for _, t := range timers {
		table += sim.score(t.pages, windowLength).row(fmt.Sprintf("a timer that waits %d min", t.wait/60))
	}
	title := fmt.Sprintf("%d hosts for %d minutes, with %d incidents and %d deaths",
		len(sim.hosts), length/60, own.missed+len(own.delays), own.dead)
	return errors.Join(printCells(title, table),
		expect(own.wrong, 0), expect(own.missed, 0), expect(own.named, own.dead))
}

func (sim *simulation) live(ctx context.Context, length int, timers []*timerPager) error {
	err := sim.each(ctx, requestsTable, nil)
	for _, r := range dayRules {
		if err == nil {
			_, err = sim.AddAlert(ctx, client.AlertRule{Name: r.name, SQL: r.sql()})
		}
	}
	monitor, failure := sim.Alerting().NewMonitor(nil)
	err = errors.Join(err, failure)
	for t := 0; err == nil && t <= length; t += dayStep {
		sim.now.Store(int64(t))
		err = errors.Join(sim.deliver(ctx, t), monitor.Step(ctx))
		// A timer looks one step after the full minute, when a punctual host has delivered.
		for _, timer := range timers {
			end := t - dayStep - timer.wait
			if end >= 0 && end%windowSpacing == 0 {
				timer.run(sim.hosts, end, t)
			}
		}
		if t%3600 == 0 {
			err = errors.Join(err, sim.Pipeline().Flush(ctx, manifest.Merged))
		} else if t%300 == 0 {
			err = errors.Join(err, sim.Pipeline().Flush(ctx, manifest.Sorted))
		}
	}
	return err
}

// deliver sends what all hosts have for a step, as one upload.
func (sim *simulation) deliver(ctx context.Context, now int) error {
	rows, through := []byte(requestsHeader), []byte("source,through\n")
	for _, h := range sim.hosts {
		if h.isAway(now) {
			continue
		}
		h.contact = now
		for reach := h.reach(now); h.through < reach; h.through++ {
			if status, ms, exists := h.request(h.through); exists {
				rows = dayTime(h.through).AppendFormat(rows, time.RFC3339)
				rows = fmt.Appendf(rows, ",h%d,web,%d,%d\n", h.number, status, ms)
			}
		}
		through = append(dayTime(h.through).AppendFormat(fmt.Appendf(through, "h%d,", h.number), time.RFC3339), '\n')
	}
	u, err := sim.NewUpload(db.UploadOptions{Interval: dayStep * time.Second})
	if err != nil {
		return err
	}
	defer u.Close()
	err = errors.Join(u.AddRows("requests", format.CSV, charset.UTF8, bytes.NewReader(rows)),
		u.AddThrough(format.CSV, charset.UTF8, bytes.NewReader(through)))
	if err == nil {
		_, err = u.Commit(ctx)
	}
	return err
}

func (sim *simulation) each(ctx context.Context, sql string, visit func(*query.Answer), params ...schema.Value) error {
	result, err := sim.Exec(ctx, query.Request{
		SQL: sql, Params: params, Derived: true, Report: report.Options{Mode: report.Off},
	}, time.Minute)
	if err != nil {
		return err
	}
	defer result.Close()
	if visit == nil {
		return nil
	}
	for result.Answer.Next() {
		visit(result.Answer)
	}
	return result.Answer.Err()
}

func (p *timerPager) run(hosts []*dayHost, end, now int) {
	for _, r := range dayRules {
		for _, h := range hosts {
			alert, holds := page{name: r.name, host: h.number}, h.holdsThrough(r, end, h.through)
			if holds && !p.firing[alert] {
				p.pages = append(p.pages, page{r.name, h.number, end, now})
			}
			p.firing[alert] = holds
		}
	}
}

type pageScore struct {
	wrong, missed, dead, named, silence, incomplete int
	// delays has the time from the end of an incident's first window until its page.
	delays []int
}

// score holds pages to what the hosts have really done. One is right if its rule holds for a window that ends within
// the slack of its own. Any page for a host that has died counts as naming it, and not as false.
func (sim *simulation) score(pages []page, slack int) (s pageScore) {
	paged, named := map[int]int{}, map[int]bool{}
	for _, p := range pages {
		rule := slices.IndexFunc(dayRules, func(r dayRule) bool { return r.name == p.name })
		switch p.name {
		case client.AlertIncomplete:
			s.incomplete++
			continue
		case client.AlertFleetSilent:
			s.silence++
			continue
		}
		h, right := sim.hosts[p.host], false
		for end := p.end - slack; rule >= 0 && end <= p.end+slack; end += windowSpacing {
			right = right || h.holds(dayRules[rule], end)
		}
		switch {
		case h.death > 0 && p.at > h.contact && (slack > 0 || rule < 0):
			named[p.host] = true
		case p.name == client.AlertSourceSilent && h.isAway(p.at):
			s.silence++
		case !right:
			s.wrong++
		case rule == h.rule && paged[p.host] == 0:
			paged[p.host] = p.at
		}
	}
	for _, h := range sim.hosts {
		if h.death > 0 {
			s.dead++
		}
		end := h.incident.from / windowSpacing * windowSpacing
		for end < h.incident.to+windowLength && !h.holds(dayRules[h.rule], end) {
			end += windowSpacing
		}
		switch {
		case end >= h.incident.to+windowLength:
		case paged[h.number] == 0:
			s.missed++
		default:
			s.delays = append(s.delays, paged[h.number]-end)
		}
	}
	slices.Sort(s.delays)
	s.named = len(named)
	return s
}

func (s pageScore) row(name string) string {
	delays := []int{0}
	if len(s.delays) > 0 {
		delays = s.delays
	}
	return fmt.Sprintf("%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t\n", name, s.wrong, s.missed, s.named,
		delays[len(delays)/2], delays[len(delays)*9/10], delays[len(delays)-1], s.silence, s.incomplete)
}
