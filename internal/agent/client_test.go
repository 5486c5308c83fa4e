package agent

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/sender"
	"github.com/hitherto-db/hitherto/internal/base/watchdog"
)

// blackHole takes each request, and never answers.
type blackHole struct{}

func (blackHole) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestWaitGrowsWithTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range []struct {
			path string
			size int
			want time.Duration
		}{
			{"/v1/upload", 0, sender.Patience}, {"/v1/upload", 1 << 20, sender.Patience + 64*time.Second},
			{"/v1/query", 0, sqlPatience},
		} {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, c.path,
				strings.NewReader(strings.Repeat("x", c.size)))
			began := time.Now()
			transport := newClient(&config.Config{}, blackHole{}).HTTP.Transport
			_, err := transport.RoundTrip(r) //nolint:bodyclose // there is no response
			if !errors.Is(err, watchdog.ErrSilent) || time.Since(began) != c.want {
				t.Errorf("%+v: got %v after %v", c, err, time.Since(began))
			}
		}
	})
}

func TestOnceGivesUpOnASilentServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := config.New(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(c.Set("state", "state"),
			c.AddInput(map[string][]string{"tail": {"app.log"}, "format": {"plain"}})); err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		err = Run(t.Context(), c, Options{Once: true, Log: slog.New(slog.DiscardHandler), Transport: blackHole{}})
		if !errors.Is(err, watchdog.ErrSilent) || time.Since(began) > sender.Brief+sender.Patience {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
