//go:build unix && cgo

package agent_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/agent"
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

func TestMain(m *testing.M) {
	enginetest.Use()
	dbtest.MostlyWaiting()
	goleak.VerifyTestMain(m)
}

// site is a server, and a directory for agents and their files.
type site struct {
	*testing.T
	dir    string
	client *client.Client

	// serving is held by each request, so that the database can be swapped between them.
	serving  sync.RWMutex
	database *db.DB
	handler  http.Handler
	// slow is how far the server's clock is behind.
	slow atomic.Int64
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, dir: t.TempDir()}
	s.open()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.serving.RLock()
		defer s.serving.RUnlock()
		s.handler.ServeHTTP(w, r)
	}))
	s.client = &client.Client{Server: server.URL, HTTP: server.Client()}
	t.Cleanup(func() {
		server.Close()
		s.must(s.database.Close())
	})
	return s
}

func (s *site) open() {
	var err error
	now := func() time.Time { return time.Now().Add(-time.Duration(s.slow.Load())) }
	s.database, err = db.Open(s.Context(), s.at("data"), db.Options{Store: storage.Options{Now: now}})
	s.must(err)
	s.handler = httpapi.Handler(s.database, "test", slog.New(slog.DiscardHandler))
}

// closed does something while the data directory is not in use.
func (s *site) closed(do func()) {
	s.serving.Lock()
	defer s.serving.Unlock()
	s.must(s.database.Close())
	do()
	s.open()
}

func (s *site) copyDir(from, to string) {
	s.must(os.RemoveAll(s.at(to)))
	s.must(os.CopyFS(s.at(to), os.DirFS(s.at(from))))
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) at(path string) string { return filepath.Join(s.dir, path) }

func (s *site) write(path, text string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.at(path)), 0o700))
	s.must(os.WriteFile(s.at(path+"~"), []byte(text), 0o600))
	s.must(os.Rename(s.at(path+"~"), s.at(path)))
}

func (s *site) append(path, text string) {
	s.Helper()
	f, err := os.OpenFile(s.at(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	s.must(err)
	_, err = f.WriteString(text)
	s.must(err)
	s.must(f.Close())
}

// numbers returns JSON lines with n from first to last.
func numbers(first, last int) string {
	var b strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&b, "{\"n\": %d}\n", n)
	}
	return b.String()
}

// rows returns an answer as cells with commas between them, and rows with spaces.
func (s *site) rows(sql string, params ...any) string {
	rows, err := s.client.Query(s.Context(), client.Query{SQL: sql, Params: params, Report: "off"})
	if err != nil {
		return err.Error()
	}
	var lines []string
	for rows.Next() {
		var cells []string
		for _, cell := range rows.Values() {
			cells = append(cells, strings.Trim(string(cell), `"`))
		}
		lines = append(lines, strings.Join(cells, ","))
	}
	if _, err := rows.Summary(); err != nil {
		return err.Error()
	}
	return strings.Join(lines, " ")
}

func (s *site) want(sql, want string, params ...any) {
	s.Helper()
	if got := s.rows(sql, params...); got != want {
		s.Fatalf("%s\n got %s\nwant %s", sql, got, want)
	}
}

// until waits for something that a running agent is to bring about. Only a failure takes the time.
func (s *site) until(what func() string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("it never came about:", what())
		}
	}
}

func (s *site) eventually(sql, want string, params ...any) {
	s.Helper()
	s.until(func() string {
		return sql + " gave " + s.rows(sql, params...)
	}, func() bool { return s.rows(sql, params...) == want })
}

// caughtUp waits until m1 has vouched for now.
func (s *site) caughtUp() {
	s.Helper()
	s.eventually("SELECT recency >= $1::TIMESTAMPTZ FROM hitherto.sources WHERE source = 'm1'", "true", time.Now())
}

// wantNumbers checks that table app has each of 1 to last once.
func (s *site) wantNumbers(last int) {
	s.Helper()
	s.want("SELECT count(*), count(DISTINCT n), min(n), max(n) FROM app", fmt.Sprintf("%d,%[1]d,1,%[1]d", last))
}

// machine is an agent's configuration, its network and its log.
type machine struct {
	*site
	source, state, inputs string
	id                    string
	// network, if it is set, stands between the agent and the server.
	network atomic.Pointer[func(*http.Request) (*http.Response, error)]

	mu  sync.Mutex
	log bytes.Buffer
}

const tailApp = "- {tail: app.log, format: json, table: app}"

func (s *site) machine(inputs string) *machine {
	return &machine{site: s, source: "m1", state: "state", inputs: inputs}
}

func (m *machine) intercept(f func(*http.Request) (*http.Response, error)) { m.network.Store(&f) }

func (m *machine) unplug() {
	m.intercept(func(*http.Request) (*http.Response, error) { return nil, fmt.Errorf("no network") })
}

func (m *machine) plug() { m.network.Store(nil) }

func (m *machine) forward(r *http.Request) (*http.Response, error) {
	return m.client.HTTP.Transport.RoundTrip(r)
}

func (m *machine) RoundTrip(r *http.Request) (*http.Response, error) {
	if f := m.network.Load(); f != nil {
		return (*f)(r)
	}
	return m.forward(r)
}

func (m *machine) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.Write(p)
}

func (m *machine) logged() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.String()
}

func (m *machine) says(text string) {
	m.Helper()
	m.until(m.logged, func() bool { return strings.Contains(m.logged(), text) })
}

func (m *machine) config() *config.Config {
	m.Helper()
	m.write(m.state+".yaml", fmt.Sprintf("server: %s\nsource: %s\nstate: %s\ninterval: 100ms\ninputs:\n%s\n",
		m.client.Server, m.source, m.state, m.inputs))
	c, err := config.Read(m.at(m.state + ".yaml"))
	m.must(err)
	m.must(c.Validate(true))
	return c
}

func (m *machine) options(once bool) agent.Options {
	return agent.Options{Once: once, Log: slog.New(slog.NewTextHandler(m, nil)), Transport: m, MachineID: m.id}
}

func (m *machine) run(c *config.Config) error { return agent.Run(m.Context(), c, m.options(true)) }
func (m *machine) tryOnce() error             { return m.run(m.config()) }

func (m *machine) once() {
	m.Helper()
	m.must(m.tryOnce())
}

// fails runs the agent once, which must end with an error that has a text.
func (m *machine) fails(text string) {
	m.Helper()
	err := m.tryOnce()
	if err == nil || !strings.Contains(err.Error(), text) {
		m.Fatalf("it ended with %v, want %s", err, text)
	}
}

// start runs the agent until stop is called, or the test ends.
func (m *machine) start() (stop func()) {
	ctx, cancel := context.WithCancel(m.Context())
	c, done := m.config(), make(chan error, 1)
	go func() { done <- agent.Run(ctx, c, m.options(false)) }()
	stop = sync.OnceFunc(func() {
		cancel()
		err := <-done
		if err != nil || m.Failed() {
			m.Errorf("the agent ended with %v, and said:\n%s", err, m.logged())
		}
	})
	m.Cleanup(stop)
	return stop
}

// spooled waits until the spool has a text.
func (m *machine) spooled(text string) {
	m.Helper()
	m.until(m.logged, func() bool {
		for _, path := range m.batches() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				return true
			}
		}
		return false
	})
}

func (m *machine) batches() []string {
	paths, _ := filepath.Glob(m.at(m.state + "/spool/*/*.batch"))
	return paths
}
