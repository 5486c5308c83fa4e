package console_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/relay"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

var quiet = slog.New(slog.DiscardHandler)

// server is a real one, which notes what it is asked and can be cut off.
type server struct {
	*client.Client
	t         testing.TB
	listening *httptest.Server
	away      atomic.Bool

	mu sync.Mutex
	// begun and ended have each request's path and body.
	begun, ended []string
}

func newServer(t testing.TB, statements ...string) *server {
	s := &server{t: t}
	database, err := db.Open(t.Context(), t.TempDir(), db.Options{})
	s.must(err)
	handler := httpapi.Handler(database, "test", quiet)
	s.listening = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil || s.away.Load() {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		request := r.URL.Path + " " + string(body)
		s.note(&s.begun, request)
		defer s.note(&s.ended, request)
		handler.ServeHTTP(w, r)
	}))
	s.Client = &client.Client{Server: s.listening.URL}
	t.Cleanup(func() {
		database.Watches().Close()
		s.cutOff()
		s.listening.Close()
		s.must(database.Close())
	})
	s.exec(statements...)
	return s
}

func (s *server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *server) note(list *[]string, request string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*list = append(*list, request)
}

// count counts the requests to a path whose bodies hold some text.
func (s *server) count(list *[]string, path, text string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range *list {
		if strings.HasPrefix(request, path+" ") && strings.Contains(request, text) {
			n++
		}
	}
	return n
}

// await returns once there have been so many such requests.
func (s *server) await(list *[]string, n int, path, text string) {
	s.t.Helper()
	deadline := time.Now().Add(patience)
	for tick := time.Tick(10 * time.Millisecond); s.count(list, path, text) < n; <-tick {
		if time.Now().After(deadline) {
			s.t.Fatalf("there were not %d requests to %s with %s", n, path, text)
		}
	}
}

// awaitNone returns once the requests to a path have all ended.
func (s *server) awaitNone(path string) {
	s.t.Helper()
	s.await(&s.ended, s.count(&s.begun, path, ""), path, "")
}

func (s *server) cutOff() {
	s.away.Store(true)
	s.listening.CloseClientConnections()
}

func (s *server) exec(statements ...string) {
	s.t.Helper()
	for _, sql := range statements {
		_, err := s.Exec(s.t.Context(), sql)
		s.must(err)
	}
}

func (s *server) get(path string, headers ...string) (status int, header http.Header, body string) {
	s.t.Helper()
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.Server+path, nil)
	s.must(err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(r)
	s.must(err)
	content, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return response.StatusCode, response.Header, string(content)
}

// startRelay returns its address.
func (s *server) startRelay(holds ...wire.Hold) string {
	listening := httptest.NewUnstartedServer(nil)
	address := listening.Listener.Addr().String()
	r := relay.Start(s.t.Context(), relay.Config{Server: s.Server, Fanout: 2, Holds: holds}, address, quiet)
	listening.Config.Handler = httpapi.RelayHandler(r, quiet)
	listening.Start()
	s.t.Cleanup(func() {
		r.Close()
		listening.Close()
	})
	return address
}

const activityTable = "CREATE TABLE activity (host TEXT PRIMARY KEY, state TEXT, " +
	"seen TIMESTAMPTZ) WITH (source = 'host', time = 'seen')"

// newFleet has so many sources, from node-000000 on. That one is three years behind, the next ten
// are two days behind, and the others two to four minutes.
func newFleet(t testing.TB, sources int) *server {
	return newServer(t, activityTable, fmt.Sprintf(`INSERT INTO activity SELECT printf('node-%%06d', i), 'idle',
		now() - to_seconds(CASE WHEN i = 0 THEN 3 * 365 * 86400 WHEN i <= 10 THEN 2 * 86400 ELSE 120 + i %% 120 END)
			FROM range(%d) t(i)`, sources))
}
