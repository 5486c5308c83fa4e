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
	progress := func() { timer.Reset(t.patience) }
	request = request.WithContext(ctx)
	if request.Body != nil && request.Body != http.NoBody {
		// A read is progress: what was read before has been sent.
		request.Body = &watchedBody{request.Body, progress, func() {}, func() {}}
	}
	response, err := t.Transport.RoundTrip(request)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	// Only the time inside a read counts, so that a slow caller is not taken for a stall.
	response.Body = &watchedBody{response.Body, progress, func() { timer.Stop() }, func() { cancel(nil) }}
	return response, nil
}

type watchedBody struct {
	io.ReadCloser
	beforeRead, afterRead, afterClose func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.beforeRead()
	defer b.afterRead()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.afterClose()
	return b.ReadCloser.Close()
}
