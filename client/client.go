// Package client talks to a Hitherto server: it uploads rows, runs queries, and
// reads the recency report that comes with each answer. It needs no cgo.
//
// Its types are also the JSON of the HTTP interface. Later releases may add
// fields to them, so write their literals with field names.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

// DefaultServer is where a server listens unless it is told otherwise.
const DefaultServer = "http://127.0.0.1:7420"

// Client is a connection to a server. Its zero value talks to DefaultServer.
// It is safe for concurrent use, and must not be copied once it has been used.
//
// Given several servers, it stays with one until that fails. A request then goes on to the next, unless it might be
// carried out twice: as an upload with rows but no Batch might, or a statement that writes.
// Only a watch tries any server twice.
type Client struct {
	// Server is a URL, or a host and port. For a cluster it may be several, with commas between them.
	Server string
	// Token is sent as a bearer token, if set.
	Token string
	// HTTP makes the requests. If nil, http.DefaultClient does.
	HTTP *http.Client

	failover wire.Failover
}

// Error is a request that the server refused or failed.
type Error struct {
	// Status is the HTTP status. An error in the middle of an answer has 200.
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
	// LastBatch is the stream's last batch, when Code is "wrong_batch".
	LastBatch *int64 `json:"last_batch,omitempty"`
	// Report says who is behind in Snapshot, when Code is "incomplete".
	Report   *Report   `json:"-"`
	Snapshot *Snapshot `json:"-"`
	// RetryAfter is positive if the same request may succeed after that long.
	RetryAfter time.Duration `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// open makes a request of the first server that takes it.
func (c *Client) open(
	ctx context.Context, repeatable func() bool, open func(ctx context.Context, server string) (io.ReadCloser, error),
) (io.ReadCloser, error) {
	servers := wire.SplitServers(cmp.Or(c.Server, DefaultServer))
	return c.failover.Open(ctx, cmp.Or(c.HTTP, http.DefaultClient), servers, wire.Attempt{
		Open: open, Away: away, Repeatable: repeatable,
	})
}

// away also knows the statuses of a proxy whose server is gone.
func away(err error) bool {
	refused, answered := errors.AsType[*Error](err)
	return !answered || http.StatusBadGateway <= refused.Status && refused.Status <= http.StatusGatewayTimeout
}

// send returns the body of a 200 response.
func (c *Client) send(
	ctx context.Context, method, address string, params url.Values, contentType string, body io.Reader,
) (io.ReadCloser, error) {
	if len(params) > 0 {
		address += "?" + params.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	return c.caller().Do(request)
}

func (c *Client) caller() wire.Caller {
	return wire.Caller{HTTP: c.HTTP, Token: c.Token, Refusal: readError}
}

func readError(response *http.Response) error {
	var reply struct {
		Error    Error
		Report   *Report
		Snapshot *Snapshot
	}
	defer response.Body.Close() //nolint:errcheck // nothing was written
	body, err := io.ReadAll(response.Body)
	if err != nil || json.Unmarshal(body, &reply) != nil || reply.Error.Message == "" {
		reply.Error.Message = fmt.Sprintf("%s answered %s", response.Request.URL.Host, response.Status)
		if bytes.Contains(body, []byte("HTTP request to an HTTPS server")) { // in the words of net/http
			reply.Error.Message += ": it takes only TLS, so start its URL with https://"
		}
	}
	e := &reply.Error
	e.Report, e.Snapshot = reply.Report, reply.Snapshot
	e.Status = response.StatusCode
	if e.Status == http.StatusTooManyRequests || e.Status == http.StatusServiceUnavailable {
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		e.RetryAfter = time.Duration(max(1, seconds)) * time.Second
	}
	return e
}

// decode reads a body to its end, so that the connection can be used again, and closes it.
func decode(body io.ReadCloser, reply any) error {
	defer body.Close() //nolint:errcheck // nothing was written
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, reply)
	}
	if err != nil {
		return fmt.Errorf("read the server's reply: %w", err)
	}
	return nil
}

// call sends request, if it is not nil, as JSON, and decodes the reply.
func call[Reply any](
	ctx context.Context, c *Client, method, path string, params url.Values, request any,
) (reply Reply, err error) {
	body, err := c.sendJSON(ctx, method, path, params, request)
	if err == nil {
		err = decode(body, &reply)
	}
	return reply, err
}

// command is call for a request whose reply says nothing.
func (c *Client) command(ctx context.Context, method, path string, params url.Values, request any) error {
	_, err := call[struct{}](ctx, c, method, path, params, request)
	return err
}

func (c *Client) sendJSON(
	ctx context.Context, method, path string, params url.Values, request any,
) (io.ReadCloser, error) {
	var data []byte
	if request != nil {
		var err error
		if data, err = json.Marshal(request); err != nil {
			return nil, err
		}
	}
	repeatable := func() bool {
		q, ok := request.(Query)
		if ok && path == queryPath {
			return q.onlyReads()
		}
		// Views and goals are refused if they are there already, or gone.
		return method == http.MethodGet || method == http.MethodPost
	}
	return c.open(ctx, repeatable, func(ctx context.Context, server string) (io.ReadCloser, error) {
		if data == nil {
			return c.send(ctx, method, server+path, params, "", nil)
		}
		return c.send(ctx, method, server+path, params, "application/json", bytes.NewReader(data))
	})
}

// segment returns a name as a part of a path. A bare "." or ".." would name another route.
func segment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }
