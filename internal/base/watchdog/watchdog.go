// Package watchdog ends requests and streams that make no progress.
// A deadline would be too long for a small request, or too short for a large one on a slow link.
package watchdog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// ErrSilent is in the error of whatever was ended.
var ErrSilent = errors.New("it has fallen silent")

// Transport gives a request its patience for each step: taking a part of its body, answering, and each read of that.
type Transport struct {
	Next     http.RoundTripper
	Patience func(*http.Request) time.Duration
	// SlowestLink, if it is set, is how few bytes a second may be leaving the system's buffers, unseen.
	SlowestLink int
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	patience := t.Patience(r)
	ctx, cancel := context.WithCancelCause(r.Context())
	timer := time.AfterFunc(patience, func() { cancel(fmt.Errorf("%w for %v", ErrSilent, patience)) })
	defer timer.Stop()
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		var sent time.Time // is when all that was taken will have left
		r.Body = sentBody{r.Body, func(bytes int) {
			var left time.Duration
			if t.SlowestLink > 0 {
				left = max(0, time.Until(sent)) + time.Duration(bytes)*time.Second/time.Duration(t.SlowestLink)
			}
			if sent = time.Now().Add(left); timer.Stop() {
				timer.Reset(left + patience)
			}
		}}
	}
	response, err := t.Next.RoundTrip(r)
	if err != nil {
		defer cancel(nil)
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	response.Body = reader{response.Body, patience, cancel}
	return response, nil
}

// CloseIdleConnections is looked for by http.Client.
func (t *Transport) CloseIdleConnections() { (&http.Client{Transport: t.Next}).CloseIdleConnections() }

type sentBody struct {
	io.ReadCloser
	taken func(bytes int)
}

func (b sentBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.taken(n)
	return n, err
}

// Reader closes a body if one read waits for longer than patience. So a slow caller does not pass for silence.
func Reader(body io.ReadCloser, patience time.Duration) io.ReadCloser {
	return reader{body, patience, func(error) {}}
}

type reader struct {
	body     io.ReadCloser
	patience time.Duration
	cancel   context.CancelCauseFunc
}

func (r reader) Read(p []byte) (int, error) {
	timer := time.AfterFunc(r.patience, func() { _ = r.Close() })
	n, err := r.body.Read(p)
	if !timer.Stop() {
		return 0, fmt.Errorf("%w for %v", ErrSilent, r.patience)
	}
	return n, err
}

func (r reader) Close() error {
	defer r.cancel(nil)
	return r.body.Close()
}
