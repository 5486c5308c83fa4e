package origin_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestMain(m *testing.M) {
	dbtest.MostlyWaiting()
	dbtest.Main(m)
}

const pricesTable = "CREATE TABLE prices (symbol TEXT PRIMARY KEY, sector TEXT, price DOUBLE, volume BIGINT)"

// node is a server or a relay in this process.
type node struct {
	*client.Client
	t *testing.T
	// kill breaks its connections first, so that it gets no last word.
	kill func()

	mu  sync.Mutex
	log bytes.Buffer
}

func (n *node) Write(line []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(line)
}

// logged returns the last match of a pattern's last group.
func (n *node) logged(pattern string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	all := regexp.MustCompile(pattern).FindAllStringSubmatch(n.log.String(), -1)
	if all == nil {
		return ""
	}
	last := all[len(all)-1]
	return last[len(last)-1]
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startNode(
	t *testing.T, address string, start func(address string, log *slog.Logger) (http.Handler, func()),
) *node {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))
	n := &node{
		Client: &client.Client{
			Server: "http://" + listener.Addr().String(), HTTP: &http.Client{Transport: new(http.Transport)},
		}, t: t,
	}
	handler, stop := start(listener.Addr().String(), slog.New(slog.NewTextHandler(n, nil)))
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // it ends by being closed
	n.kill = sync.OnceFunc(func() {
		_ = server.Close()
		_ = listener.Close()
		stop()
	})
	t.Cleanup(n.kill)
	t.Cleanup(n.HTTP.CloseIdleConnections)
	return n
}

func startServerAt(t *testing.T, dir, address string) *node {
	return startNode(t, address, func(_ string, log *slog.Logger) (http.Handler, func()) {
		database := must(db.Open(t.Context(), dir, db.Options{}))
		return httpapi.Handler(database, "test", log), func() { must(0, database.Close()) }
	})
}

// startServer has the prices S1 to S3.
func startServer(t *testing.T) *node {
	server := startServerAt(t, t.TempDir(), "127.0.0.1:0")
	server.exec(pricesTable)
	server.exec("INSERT INTO prices VALUES ('S1', 'a', 10, 100), ('S2', 'a', 20, 200), ('S3', 'b', 30, 300)")
	return server
}

func (n *node) startRelay(fanout int, holds ...wire.Hold) *node {
	return startNode(n.t, "127.0.0.1:0", func(address string, log *slog.Logger) (http.Handler, func()) {
		r := relay.Start(context.Background(), relay.Config{Server: n.Server, Fanout: fanout, Holds: holds},
			address, log)
		return httpapi.RelayHandler(r, log), r.Close
	})
}

func prices(where string, tolerance float64) wire.Hold {
	return wire.Hold{Table: "prices", Column: "price", Where: where, Tolerance: tolerance}
}

func (n *node) exec(format string, args ...any) {
	must(n.Exec(n.t.Context(), fmt.Sprintf(format, args...)))
}

// do sends a request such as "GET /path", with pairs of a header and its value.
func (n *node) do(request, body string, headers ...string) (status int, header http.Header, reply string) {
	method, path, _ := strings.Cut(request, " ")
	r := must(http.NewRequestWithContext(n.t.Context(), method, n.Server+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := n.HTTP.Do(r)
	if err != nil {
		n.t.Fatal(err)
	}
	defer response.Body.Close() //nolint:errcheck // nothing was written
	return response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))
}

func (n *node) metric(name string) float64 {
	_, _, text := n.do("GET /metrics", "")
	return must(strconv.ParseFloat(
		regexp.MustCompile(`(?m)^hitherto_` + regexp.QuoteMeta(name) + ` (\S+)`).FindStringSubmatch(text)[1], 64))
}

func (n *node) awaitMetric(name string, want float64) {
	n.t.Helper()
	eventually(n.t, func() error {
		return unless(n.metric(name) == want, "%s is %v, not %v", name, n.metric(name), want)
	})
}

func (n *node) explain(sql string, tolerance float64) *client.WatchPlan {
	return must(n.ExplainWatch(n.t.Context(), client.Query{SQL: sql}, client.Tolerance{Amount: tolerance})).Watch
}

// awaitLeast waits until relays can serve a query of one cell this closely.
func (n *node) awaitLeast(sql string, want float64) {
	n.t.Helper()
	eventually(n.t, func() error {
		p := n.explain(sql, 1e6)
		return unless(len(p.Cells) == 1 && math.Abs(p.Cells[0].Least-want) < 1e-9, "the plan is %+v", p)
	})
}

func unless(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// eventually waits for check to pass several times in a row, so that messages on their way get to spoil it.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for passes, deadline := 0, time.Now().Add(30*time.Second); passes < 3; time.Sleep(3 * time.Millisecond) {
		if err := check(); err == nil {
			passes++
		} else if passes = 0; time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// viewer keeps the latest of a watch.
type viewer struct {
	client.Watch
	mu           sync.Mutex
	value        *client.Value
	degraded     string
	degradations int
}

func view(t *testing.T, c *client.Client, sql, tolerance string) *viewer {
	v := &viewer{
		Watch:    client.Watch{SQL: sql, Tolerance: must(client.ParseTolerance(tolerance))},
		degraded: "there is no value yet",
	}
	w := must(c.Watch(t.Context(), v.Watch))
	t.Cleanup(w.Close)
	go func() {
		for e, err := w.Next(); err == nil; e, err = w.Next() {
			v.mu.Lock()
			switch e.Kind {
			case client.EventValue:
				v.value, v.degraded = e.Value, ""
			case client.EventDegraded:
				v.degraded, v.degradations = e.Reason, v.degradations+1
			}
			v.mu.Unlock()
		}
	}()
	return v
}

func (v *viewer) state() (value *client.Value, degraded string, degradations int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.value, v.degraded, v.degradations
}

func (v *viewer) agrees(truth [][]string) error {
	value, degraded, _ := v.state()
	if degraded != "" {
		return fmt.Errorf("%s is degraded: %s", v.SQL, degraded)
	}
	ok := len(value.Rows) == len(truth) && value.Report != nil
	for i := 0; ok && i < len(truth); i++ {
		for j, cell := range value.Rows[i] {
			got, err := strconv.ParseFloat(string(cell), 64)
			want, _ := strconv.ParseFloat(truth[i][j], 64)
			allowed := v.Tolerance.Amount
			if v.Tolerance.Percent {
				allowed *= math.Abs(got) / 100
			}
			near := err == nil && truth[i][j] != "null" && math.Abs(got-want) <= min(allowed, value.Bound)*(1+1e-9)
			fractional := strings.HasSuffix(value.Columns[j].Type, "INT") && bytes.ContainsAny(cell, ".e")
			ok = ok && (string(cell) == truth[i][j] || near && !fractional)
		}
	}
	return unless(ok, "%s is %s, and the client has %s, within %v (%v)",
		v.SQL, truth, value.Rows, value.Bound, v.Tolerance)
}

// awaitBounds waits until each viewer is within its bound of the answer on the server.
func (n *node) awaitBounds(viewers ...*viewer) {
	n.t.Helper()
	truths := map[string][][]string{}
	for _, v := range viewers {
		if truths[v.SQL] != nil {
			continue
		}
		rows := must(n.Query(n.t.Context(), client.Query{SQL: v.SQL + " ORDER BY ALL", Report: "off"}))
		for rows.Next() {
			var row []string
			for _, cell := range rows.Values() {
				row = append(row, string(cell))
			}
			truths[v.SQL] = append(truths[v.SQL], row)
		}
		must(rows.Summary())
	}
	eventually(n.t, func() error {
		for _, v := range viewers {
			if err := v.agrees(truths[v.SQL]); err != nil {
				return err
			}
		}
		return nil
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// through returns a client of the node whose requests are first shown to a function, which may change or fail them.
func (n *node) through(inspect func(*http.Request) error) *client.Client {
	return &client.Client{
		Server: n.Server, HTTP: &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if err := inspect(r); err != nil {
				return nil, err
			}
			return n.HTTP.Transport.RoundTrip(r)
		})},
	}
}

// avoiding returns a client that is never sent to these relays. Left alone, it would use those nearest the server.
func (n *node) avoiding(relays ...*node) *client.Client {
	return n.through(func(r *http.Request) error {
		for _, relay := range relays {
			if header := r.Header.Get(wire.PlansHeader); header != "" {
				r.Header.Set(wire.PlansHeader, header+" "+relay.logged(`registered.* id=(\d+)`)+"=3600s")
			}
		}
		return nil
	})
}
