package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
)

const (
	trafficHosts, trafficPaths = 100, 50
	// Each second has so many uploads, of so many rows, from one host each.
	trafficUploads, trafficRows = 100, 100
)

// request is a row of a log.
type request struct {
	time int64
	// took is in eighths of a millisecond, which keeps the true sums exact.
	took               int32
	status, host, path uint16
}

// requestUpload is some of those, and what became of them.
type requestUpload struct {
	rows []request
	sent time.Time
	seq  int64
}

// webFleet is the requests that some web servers log. Hosts and paths differ in how slow they are,
// and in how often they fail. For a host both drift.
type webFleet struct {
	random *rand.Rand
	// These are logarithms, for each host and then for each path.
	slowness, fail [trafficHosts + trafficPaths]float64
	uploads        []*requestUpload
	// span is that of the longest window.
	span time.Duration
	// next is when the next upload is due, and count numbers it.
	next  time.Time
	count int
}

func newWebFleet(seed uint64, span time.Duration) *webFleet {
	t := &webFleet{span: span, random: rand.New(rand.NewPCG(seed, 1))}
	for i := range t.fail {
		t.slowness[i], t.fail[i] = t.random.NormFloat64()/2, t.random.NormFloat64()/2
	}
	return t
}

// nextRows returns the last second of one host. One row in a hundred is late, by up to a minute.
func (t *webFleet) nextRows() (rows []request) {
	r, host := t.random, t.count%trafficHosts
	for _, level := range []*float64{&t.slowness[host], &t.fail[host]} {
		*level += r.NormFloat64()/30 - *level/500
	}
	for range trafficRows {
		age := r.Int64N(1e6)
		if r.IntN(100) == 0 {
			age = r.Int64N(60e6)
		}
		row := request{time: t.next.UnixMicro() - age, status: 200, host: uint16(host)}
		row.path = uint16(r.IntN(trafficPaths))
		row.took = int32(r.ExpFloat64() * math.Exp(t.slowness[host]+t.slowness[trafficHosts+row.path]) * 800)
		if r.Float64() < math.Exp(t.fail[host]+t.fail[trafficHosts+row.path])/25 {
			row.status = 500
		}
		rows = append(rows, row)
	}
	t.next, t.count = t.next.Add(time.Second/trafficUploads), t.count+1
	return rows
}

// open makes the table, and fills the longest window.
func (t *webFleet) open(ctx context.Context, h *server) error {
	err := h.execAll(ctx, "CREATE TABLE requests (host TEXT, time TIMESTAMPTZ, path TEXT, status BIGINT, took DOUBLE) "+
		"WITH (source = 'host', time = 'time')")
	if err != nil {
		return err
	}
	t.next = time.Now().Add(-t.span)
	return t.catchUp(ctx, h)
}

// catchUp sends all that is overdue, in large uploads.
func (t *webFleet) catchUp(ctx context.Context, h *server) error {
	for time.Since(t.next) > 100*time.Millisecond {
		u := &requestUpload{}
		for len(u.rows) < 100_000 && time.Since(t.next) > 0 {
			u.rows = append(u.rows, t.nextRows()...)
		}
		if t.uploads = append(t.uploads, u); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err := u.send(ctx, h.Client); err != nil {
			return err
		}
	}
	return nil
}

// start sends each upload at its time, without waiting for those before it, until stop is called.
func (t *webFleet) start(ctx context.Context, h *server) (stop func() error) {
	transport := &http.Transport{MaxIdleConnsPerHost: maxInFlight}
	c := &client.Client{Server: h.Server, HTTP: &http.Client{Transport: transport}}
	running, cancel := context.WithCancel(ctx)
	var senders errgroup.Group
	senders.SetLimit(maxInFlight)
	senders.Go(func() error {
		err := t.catchUp(ctx, h)
		for err == nil && running.Err() == nil {
			due, u := t.next, &requestUpload{rows: t.nextRows()}
			t.uploads = append(t.uploads, u)
			time.Sleep(time.Until(due))
			senders.Go(func() error { return u.send(ctx, c) })
		}
		return err
	})
	return sync.OnceValue(func() error {
		defer transport.CloseIdleConnections()
		cancel()
		return senders.Wait()
	})
}

func (u *requestUpload) send(ctx context.Context, c *client.Client) error {
	body := []byte("host,time,path,status,took\n")
	for _, r := range u.rows {
		body = append(strconv.AppendInt(append(body, 'h'), int64(r.host), 10), ',')
		body = time.UnixMicro(r.time).UTC().AppendFormat(body, time.RFC3339Nano)
		body = append(strconv.AppendInt(append(body, ",/p"...), int64(r.path), 10), ',')
		body = append(strconv.AppendInt(body, int64(r.status), 10), ',')
		body = append(strconv.AppendFloat(body, float64(r.took)/8, 'f', -1, 64), '\n')
	}
	u.sent = time.Now()
	receipt, err := c.Upload(ctx, client.Upload{
		Parts: []client.Part{{Table: "requests", Format: client.CSV, Body: bytes.NewReader(body)}},
	})
	u.seq = receipt.Seq
	return err
}

// panel is a watched chart: the groups that have the most of some figure.
type panel struct {
	span   time.Duration
	byPath bool
	figure panelFigure
	// It counts the rows that take longer than least eighths. A group needs more than few of them.
	least, few, limit int
	// opaque keeps it from compiling.
	opaque bool
	// values are all that its client got.
	values []panelValue
}

// panelFigure is an aggregate in SQL, and the same of a group's totals.
type panelFigure struct {
	sql string
	of  func(g *groupTotals) float64
}

var figures = []panelFigure{
	{"avg(took)", func(g *groupTotals) float64 { return float64(g.took) / 8 / float64(g.count) }},
	{"sum(took)", func(g *groupTotals) float64 { return float64(g.took) / 8 }},
	{"max(took)", func(g *groupTotals) float64 { return float64(g.most) / 8 }},
	{"100 * count(*) FILTER (status >= 500) / count(*)", func(g *groupTotals) float64 {
		return float64(100*g.failed) / float64(g.count)
	}},
}

// panelTolerance is a percentage.
const panelTolerance = 2

// newPanels returns some of which no two have the same rows, so that the server can share nothing but its reading.
func (t *webFleet) newPanels(n int, opaque bool) (panels []*panel) {
	for i := range n {
		span := (t.span/5 + time.Duration(t.random.Int64N(int64(t.span*4/5)))).Round(time.Second)
		panels = append(panels, &panel{
			span: span, byPath: i%3 == 2, figure: figures[i%len(figures)],
			least: i, few: t.random.IntN(int(span/time.Second) * 20), limit: 3 + t.random.IntN(8), opaque: opaque,
		})
	}
	return panels
}

func (p *panel) watch() client.Watch {
	key, figure := "host", p.figure.sql
	if p.byPath {
		key = "path"
	}
	if p.opaque {
		figure += " * avg(DISTINCT 1)"
	}
	return client.Watch{
		SQL: fmt.Sprintf("SELECT %s, %s AS figure FROM requests WHERE time > now() - INTERVAL %d SECOND AND took > %v "+
			"GROUP BY 1 HAVING count(*) > %d ORDER BY figure DESC, 1 LIMIT %d",
			key, figure, p.span/time.Second, float64(p.least)/8, p.few, p.limit),
		Tolerance: client.Tolerance{Amount: panelTolerance, Percent: true},
	}
}

// panelValue is a push as a client got it.
type panelValue struct {
	rows         []panelRow
	seq          int64
	now, arrived time.Time
}

type panelRow struct {
	group  int
	figure float64
}

func (p *panel) receive(data []byte) error {
	v := panelValue{arrived: time.Now()}
	if bytes.HasPrefix(data, []byte(`{"reason":`)) {
		return nil // the audit finds whether the last value has been out of its bound meanwhile
	}
	var rows [][2]any
	err := json.Unmarshal([]byte(between(data, `"rows":`, `,"bound":`)), &rows)
	for _, row := range rows {
		name, _ := row[0].(string)
		figure, _ := row[1].(float64) // the audit refuses a 0
		group, _ := strconv.Atoi(string(bytes.TrimLeft([]byte(name), "/hp")))
		v.rows = append(v.rows, panelRow{group, figure})
	}
	if err == nil {
		v.seq, err = strconv.ParseInt(between(data, `"seq":`, ","), 10, 64)
	}
	if instant := between(data, `"now":"`, `"`); instant != "" {
		v.now, err = time.Parse(time.RFC3339Nano, instant)
	}
	p.values = append(p.values, v)
	return err
}
