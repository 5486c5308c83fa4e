package client_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// pair is two servers, of which the one that is asked first has a fault.
type pair struct {
	fault func(*http.Request) (*http.Response, error)

	mu     sync.Mutex
	faulty string
	// bodies has what the sound one was sent.
	bodies []string
}

func reply(r *http.Request, status int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body)), Request: r}, nil
}

func (p *pair) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	if p.faulty == "" {
		p.faulty = r.URL.Host
	}
	p.mu.Unlock()
	if r.URL.Host == p.faulty {
		return p.fault(r)
	}
	p.bodies = append(p.bodies, drain(r))
	if r.URL.Path == "/v1/query" {
		return reply(r, http.StatusOK, `{"rows": []}`)
	}
	return reply(r, http.StatusOK, `{"seq": 1}`)
}

func drain(r *http.Request) string {
	if r.Body == nil {
		return ""
	}
	body, _ := io.ReadAll(r.Body)
	return string(body)
}

func TestFailover(t *testing.T) {
	const rows = "k\n1\n"
	upload := func(batch int64, body func() io.Reader) func(*testing.T, *client.Client) error {
		return func(t *testing.T, c *client.Client) error {
			_, err := c.Upload(t.Context(), client.Upload{
				Batch: batch, Parts: []client.Part{{Table: "t", Body: body()}},
			})
			return err
		}
	}
	statement := func(sql string) func(*testing.T, *client.Client) error {
		return func(t *testing.T, c *client.Client) error {
			_, err := c.Exec(t.Context(), sql)
			return err
		}
	}
	inMemory, once := func() io.Reader {
		return strings.NewReader(rows)
	}, func() io.Reader { return io.MultiReader(strings.NewReader(rows)) }
	requests := []struct {
		name       string
		send       func(*testing.T, *client.Client) error
		body       string
		repeatable bool
	}{
		{"a batch", upload(1, inMemory), rows, true},
		{"a batch that can be read once", upload(1, once), rows, false},
		{"rows with no batch", upload(0, inMemory), rows, false},
		{"a query", statement("/* INSERT */ FROM t"), `{"sql":"/* INSERT */ FROM t"}`, true},
		{"an INSERT", statement("insert into t values (1)"), `{"sql":"insert into t values (1)"}`, false},
	}
	for _, f := range []struct {
		name            string
		unsent, refuses bool
		fault           func(*http.Request) (*http.Response, error)
	}{
		{"is down", true, false, func(*http.Request) (*http.Response, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
		}},
		{
			"dies", false, false, func(r *http.Request) (*http.Response, error) {
				return nil, errors.New("reset after " + drain(r))
			},
		},
		{"is cut off", false, false, func(r *http.Request) (*http.Response, error) {
			return reply(r, http.StatusServiceUnavailable, drain(r))
		}},
		{"is frozen", false, false, func(r *http.Request) (*http.Response, error) {
			drain(r)
			<-r.Context().Done()
			return nil, r.Context().Err()
		}},
		{"takes long to refuse", false, true, func(r *http.Request) (*http.Response, error) {
			if r.URL.Path != "/healthz" {
				time.Sleep(time.Hour)
			}
			if err := r.Context().Err(); err != nil {
				return nil, err
			}
			return reply(r, http.StatusBadRequest, "")
		}},
	} {
		for _, request := range requests {
			t.Run(fmt.Sprintf("%s to a server that %s", request.name, f.name), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					servers, began := &pair{fault: f.fault}, time.Now()
					c := &client.Client{Server: "a:1, http://b:1/", HTTP: &http.Client{Transport: servers}}
					err := request.send(t, c)
					moves := !f.refuses && (f.unsent || request.repeatable)
					if moves != (err == nil) || moves != (len(servers.bodies) == 1) {
						t.Fatalf("it gave %v, and the other server got %q", err, servers.bodies)
					}
					if f.refuses {
						return
					}
					err = request.send(t, c)
					if err != nil || time.Since(began) > 5*time.Second {
						t.Fatalf("the next gave %v after %s", err, time.Since(began))
					}
					for _, body := range servers.bodies {
						if body != request.body {
							t.Errorf("the other server got %q", body)
						}
					}
				})
			})
		}
	}
}

func TestWatchMovesToAnotherServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := make(script, 1)
		stream := first.stream()
		var faulty string
		c := &client.Client{
			Server: "a:1,b:1", HTTP: &http.Client{
				Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
					if faulty == "" {
						faulty = r.URL.Host
						return first.RoundTrip(r)
					} else if r.URL.Host == faulty {
						return reply(r, http.StatusServiceUnavailable, "")
					}
					return reply(r, http.StatusOK, "event: value\ndata: {\"seq\": 2}\n\n")
				}),
			},
		}
		w, err := c.Watch(t.Context(), client.Watch{})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		_ = stream.Close()
		e, err := w.Next()
		if err != nil || e.Kind != client.EventDegraded {
			t.Fatalf("got %+v, %v", e, err)
		}
		e, err = w.Next()
		if err != nil || e.Value == nil || e.Value.Seq != 2 {
			t.Fatalf("got %+v, %v", e, err)
		}
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
