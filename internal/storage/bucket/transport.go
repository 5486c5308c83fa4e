package bucket

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

var errStalled = errors.New("S3 has stopped answering")

// transport ends a request that makes no progress. A deadline would not do, since a large object takes minutes.
type transport struct {
	*http.Transport
	patience time.Duration
}

func newTransport() *transport {
	return &transport{
		patience: 10 * time.Second,
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: 3 * time.Second}).DialContext, // all attempts fit in the patience
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConns:        32,
			MaxIdleConnsPerHost: 32,
			IdleConnTimeout:     time.Minute,
			DisableCompression:  true,
		},
	}
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(t.patience, func() { cancel(errStalled) })
	defer timer.Stop()
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &requestBody{request.Body, timer, t.patience}
	}
	response, err := t.Transport.RoundTrip(request)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	response.Body = &responseBody{response.Body, timer, t.patience, cancel}
	return response, nil
}

// requestBody takes a read as progress: what was read before has been sent.
type requestBody struct {
	io.ReadCloser
	timer    *time.Timer
	patience time.Duration
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.patience)
	return b.ReadCloser.Read(p)
}

// responseBody counts only the time inside a read, so that a slow caller is not taken for a stall.
type responseBody struct {
	io.ReadCloser
	timer    *time.Timer
	patience time.Duration
	cancel   context.CancelCauseFunc
}

func (b *responseBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.patience)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *responseBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
