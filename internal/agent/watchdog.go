package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
)

const (
	// sqlPatience is patience for a query or a statement, which may have much to do before it answers.
	sqlPatience = 2 * time.Minute
	// slowestLink, in bytes a second, is how slowly what was sent may still be leaving the system's buffers.
	slowestLink = 16 << 10
)

var errSilent = errors.New("the server did not answer")

// watchdog ends a request to which the server has stopped responding. A fixed
// limit would be too long for a heartbeat, or too short for a batch on a slow link.
type watchdog struct{ next http.RoundTripper }

func (w watchdog) RoundTrip(r *http.Request) (*http.Response, error) {
	wait := sqlPatience
	if r.Method == http.MethodGet && !strings.HasSuffix(r.URL.Path, "/rows") || strings.HasSuffix(r.URL.Path, "/upload") {
		wait = patience
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	timer := time.AfterFunc(wait, func() { cancel(fmt.Errorf("%w within %s", errSilent, duration.Approx(wait))) })
	defer timer.Stop()
	if r = r.WithContext(ctx); r.Body != nil && r.Body != http.NoBody {
		r.Body = &sentBody{ReadCloser: r.Body, timer: timer, deadline: time.Now().Add(wait)}
	}
	response, err := w.next.RoundTrip(r)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		cancel(nil)
		return nil, err
	}
	response.Body = &answerBody{response.Body, timer, wait, cancel}
	return response, nil
}

// CloseIdleConnections is looked for by http.Client.
func (w watchdog) CloseIdleConnections() { (&http.Client{Transport: w.next}).CloseIdleConnections() }

// sentBody puts the deadline off by the time that each byte may take.
type sentBody struct {
	io.ReadCloser
	timer    *time.Timer
	deadline time.Time
}

func (b *sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.deadline = b.deadline.Add(time.Duration(n) * time.Second / slowestLink)
	if b.timer.Stop() {
		b.timer.Reset(time.Until(b.deadline))
	}
	return n, err
}

// answerBody gives each read the whole wait, since an answer can be of any length.
type answerBody struct {
	io.ReadCloser
	timer  *time.Timer
	wait   time.Duration
	cancel context.CancelCauseFunc
}

func (b *answerBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.wait)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *answerBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
