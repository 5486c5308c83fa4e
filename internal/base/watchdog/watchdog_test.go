package watchdog

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// trickle takes a byte of the request each second, sends three of an answer as slowly, and then falls silent.
type trickle struct{}

func (trickle) RoundTrip(r *http.Request) (*http.Response, error) {
	for err := error(nil); err == nil; _, err = r.Body.Read(make([]byte, 1)) {
		time.Sleep(time.Second)
	}
	body, w := io.Pipe()
	go func() {
		for range 3 {
			time.Sleep(time.Second)
			_, _ = w.Write([]byte("x"))
		}
	}()
	return &http.Response{Body: body}, r.Context().Err()
}

func TestOnlySilenceEndsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patience = 2 * time.Second
		transport := &Transport{Next: trickle{}, Patience: func(*http.Request) time.Duration { return patience }}
		r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader("12345"))
		response, err := transport.RoundTrip(r) //nolint:bodyclose // the silence closes it
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour) // a slow caller
		began := time.Now()
		text, err := io.ReadAll(response.Body)
		if string(text) != "xxx" || !errors.Is(err, ErrSilent) || time.Since(began) != 2*time.Second+patience {
			t.Errorf("got %q, %v after %v", text, err, time.Since(began))
		}
	})
}
