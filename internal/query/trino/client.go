// Package trino runs queries on Trino, through its HTTP protocol.
//
// Answers have the type names and the JSON of the local engine's,
// so that the protocols above need not know which of them ran a query.
package trino

import (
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

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/base/retry"
)

const (
	defaultName = "hitherto"
	// Trino answers a poll within a second or two, even if it has nothing yet.
	requestTimeout = time.Minute
	cancelTimeout  = 3 * time.Second
	// The protocol asks for a retry after some statuses. These add up to about three seconds, unless it says how long.
	retries = 7
)

// Client is safe for concurrent use.
type Client struct {
	http           *http.Client
	scheme, host   string
	user, password string
	catalog        string
}

// New takes http(s)://[user[:password]@]host:port[/catalog]. Both names are "hitherto" by default. It does not connect.
func New(address string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" ||
		strings.Contains(strings.Trim(u.Path, "/"), "/") {
		// The address is not repeated, since it may hold a password.
		return nil,
			errors.New("the address of Trino must be of the form http(s)://[user[:password]@]host:port[/catalog]")
	}
	password, _ := u.User.Password()
	return &Client{
		http: &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute},
			Timeout:   requestTimeout,
		},
		scheme: u.Scheme, host: u.Host,
		user: cmp.Or(u.User.Username(), defaultName), password: password,
		catalog: cmp.Or(strings.Trim(u.Path, "/"), defaultName),
	}, nil
}

// Close ends idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// page is one reply about a query. The last has no NextURI.
type page struct {
	NextURI string `json:"nextUri"`
	Columns []struct {
		Name string    `json:"name"`
		Type signature `json:"typeSignature"`
	} `json:"columns"`
	Data  [][]json.RawMessage `json:"data"`
	Error *failure            `json:"error"`
}

// submit registers a query. Trino starts it only when the next page is asked for, so a retry cannot run it twice.
func (c *Client) submit(ctx context.Context, schemaName, sql string) (*page, error) {
	return c.fetch(ctx, http.MethodPost, "/v1/statement", sql, http.Header{
		"X-Trino-Source":    {defaultName},
		"X-Trino-Catalog":   {c.catalog},
		"X-Trino-Schema":    {schemaName},
		"X-Trino-Time-Zone": {"UTC"},
		// Without this, times are rounded to milliseconds.
		"X-Trino-Client-Capabilities": {"PARAMETRIC_DATETIME"},
		// By default a query waits five minutes for a worker.
		"X-Trino-Session": {"required_workers_max_wait_time=10s"},
	})
}

// cancel is best effort: Trino also drops a query that nobody has polled for some minutes.
func (c *Client) cancel(ctx context.Context, uri string) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer stop()
	_, _ = c.send(ctx, http.MethodDelete, uri, "", http.Header{})
}

func (c *Client) fetch(ctx context.Context, method, uri, body string, header http.Header) (*page, error) {
	backoff := retry.Backoff{Limit: time.Second}
	for attempt := 0; ; attempt++ {
		r, err := c.send(ctx, method, uri, body, header)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err != nil:
			return nil, unavailable("cannot reach Trino at %s: %w", c.host, err)
		case r.status == http.StatusOK:
			var p page
			err := json.Unmarshal(r.body, &p)
			if err != nil || p.NextURI == "" && p.Columns == nil && p.Error == nil {
				return nil, fmt.Errorf("the reply from %s is not Trino's: %s", c.host, refusal.Excerpt(r.body))
			}
			return &p, nil
		case !mayPass(r.status) || attempt == retries:
			return nil, c.statusError(method, r.status, r.body)
		}
		if err := backoff.Wait(ctx, min(r.retryAfter, requestTimeout)); err != nil {
			return nil, err
		}
	}
}

type reply struct {
	status     int
	body       []byte
	retryAfter time.Duration
}

// send takes only the path of uri.
// Behind a proxy Trino may not know its own address, and the password must go to no other.
func (c *Client) send(ctx context.Context, method, uri, body string, header http.Header) (r reply, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, uri, strings.NewReader(body))
	if err != nil {
		return r, err
	}
	request.URL.Scheme, request.URL.Host, request.Host, request.Header = c.scheme, c.host, c.host, header.Clone()
	request.Header.Set("X-Trino-User", c.user)
	if c.password != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return r, errors.Unwrap(err) // without the URL, which is the key to the query's rows
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // without one, it is 0
	r.status, r.retryAfter = response.StatusCode, time.Duration(seconds)*time.Second
	r.body, err = io.ReadAll(response.Body)
	return r, errors.Join(err, response.Body.Close())
}
