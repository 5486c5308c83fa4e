package httpapi

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

// Collectors are other people's programs, which speak other databases' protocols: see docs/collectors.md.
// Their routes take any URL parameter, and a token in any of the places where those databases do.

// protocol is what sets the routes of one apart.
type protocol struct {
	// snappy says that a body with no Content-Encoding is one of snappy's blocks, if this reports true. It may be nil.
	snappy func(*http.Request) bool
	// refuse writes the status and the body of an error.
	refuse func(w http.ResponseWriter, r *http.Request, status int, e client.Error)
}

// senders returns the audience of a protocol's routes that write.
func senders(p *protocol) audience { return audience{roles: writers.roles, limited: true, protocol: p} }

// probers returns that of the routes by which its clients ask whether the server is there.
func probers(p *protocol) audience { return audience{public: true, protocol: p} }

func (a *api) collectorRoutes() []route {
	return slices.Concat(a.remoteWriteRoutes(), a.otlpMetricsRoutes(), a.otlpLogRoutes(), a.influxRoutes(),
		a.elasticRoutes(), a.lokiRoutes())
}

// collectorSecret finds a token that is not a bearer's. A user's name means nothing.
func collectorSecret(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch strings.ToLower(scheme) {
	case "token": // InfluxDB 1 has user:password there
	case "apikey": // Elasticsearch has id:key
		pair, _ := base64.StdEncoding.DecodeString(token) // what is left is then no token
		token = string(pair)
	default:
		return r.URL.Query().Get("p")
	}
	return token[strings.LastIndexByte(token, ':')+1:]
}

// sourceField returns the name of the field that a request takes its sources from, or "" for the protocol's own.
func sourceField(r *http.Request) string { return r.URL.Query().Get("source_field") }

func senderOf(r *http.Request) db.Sender {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	address = cmp.Or(address, "localhost")
	return db.Sender{URL: r.URL.RequestURI(), Source: r.URL.Query().Get("source"), Address: address}
}

// collect commits the rows that fill makes of a request's unpacked body, and sets aside those that are bad.
// fill may be called several times, and must keep none of the body.
func (a *api) collect(r *http.Request, p *protocol, fill func(u *db.Upload, body []byte) error) (db.Receipt, error) {
	// Some collectors let no parameter into their URL, but all can add a header.
	priority, err := pace.ParsePriority(cmp.Or(r.URL.Query().Get("priority"), r.Header.Get("Hitherto-Priority")))
	if err != nil {
		return db.Receipt{}, badRequest("priority: %w", err)
	}
	return a.collectWith(db.UploadOptions{By: grantOf(r), Quarantine: true, Priority: priority}, r, p, fill)
}

func (a *api) collectWith(
	options db.UploadOptions, r *http.Request, p *protocol, fill func(*db.Upload, []byte) error,
) (db.Receipt, error) {
	body, err := a.readBody(r, options.Priority, p.snappy != nil && p.snappy(r))
	if err != nil {
		return db.Receipt{}, err
	}
	defer body.release()
	return a.db.Collect(r.Context(), options, func(u *db.Upload) error { return fill(u, body.bytes) })
}

// refuseCollector makes a 503 of all that is not the sender's fault: some collectors drop a batch for a 429 or a 500.
func (a *api) refuseCollector(w http.ResponseWriter, r *http.Request, p *protocol, err error) {
	status, err := settle(w, r, err)
	e := a.describe(r, err)
	switch {
	case status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="hitherto"`)
	case status >= http.StatusTooManyRequests, status == http.StatusConflict:
		status = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", fmt.Sprintf("%.0f", max(1, e.RetryAfter.Seconds())))
	}
	p.refuse(w, r, status, e)
}

// refuseInText is for the protocols whose errors are a line of text.
func refuseInText(w http.ResponseWriter, _ *http.Request, status int, e client.Error) {
	writeBytes(w, status, "text/plain; charset=utf-8", []byte(e.Message+"\n"))
}

func writeBytes(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left needs no reply
}

// acknowledge replies with no content. If rows were rejected it refuses, as Telegraf knows a partial write,
// which is not to be sent again.
func acknowledge(w http.ResponseWriter, receipt db.Receipt, err error) (any, error) {
	if err == nil && receipt.Rejected > 0 {
		err = refusal.Errorf(refusal.BadRow, "partial write: %s", rejectsOf(receipt))
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return nil, err
}

// rejectsOf tells a sender what became of its bad rows.
func rejectsOf(receipt db.Receipt) string {
	return fmt.Sprintf("%d of %d rows are in hitherto.rejects, and the others are stored; the first: %v",
		receipt.Rejected, receipt.Rows+receipt.Rejected, receipt.Problem)
}
