// Package httpapi serves a database over HTTP, as docs/http.md describes.
// It only translates: requests to calls, and results and refusals to JSON.
package httpapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
)

const maxRequestBytes = 16 << 20

type api struct {
	db      *db.DB
	version string
	log     *slog.Logger
	metrics *prometheus.Registry
	// advice ends the refusal of a route or a method that is not served.
	advice   string
	admit    admitter
	refusals *prometheus.CounterVec
}

// handler serves a request. If it returns a reply, that is sent as JSON.
type handler func(http.ResponseWriter, *http.Request) (reply any, err error)

// withBody reads a request's JSON for its handler.
func withBody[Body any](handle func(http.ResponseWriter, *http.Request, Body) (any, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		var sent Body
		if err := readJSON(w, r, &sent); err != nil {
			return nil, err
		}
		return handle(w, r, sent)
	}
}

// route is an endpoint.
type route struct {
	method, path string
	audience     audience
	params       []string
	handle       handler
}

// catchesUp reports whether the route needs all that a cluster's other servers have done.
// A query and a backup know for themselves how much, and a collector's upload is made again if it has missed any.
func (r route) catchesUp() bool {
	return strings.HasPrefix(r.path, "/v1/") && r.path != "/v1/query" && r.path != "/v1/backup" &&
		(r.audience.protocol == nil || r.path == rowsPath)
}

// Handler returns the handler for all routes.
func Handler(database *db.DB, version string, log *slog.Logger) http.Handler {
	a := &api{db: database, version: version, log: log}
	a.admit = a.admitByTokens
	a.metrics = newMetrics(append(database.Relays().Collectors(), engineMetrics(database),
		databaseMetrics{database})...)
	return a.handler(a.routes())
}

func (a *api) routes() []route {
	const get, post = http.MethodGet, http.MethodPost
	return slices.Concat([]route{
		{post, rowsPath, writers, uploadParams, a.uploading(addTableRows)},
		{post, "/v1/upload", writers, uploadParams, a.uploading(addParts)},
		{post, "/v1/heartbeat", writers, uploadParams, a.uploading(addNothing)},
		{get, "/v1/streams", writers, []string{"source", "stream"}, a.stream},
		{post, "/v1/query", holders, nil, a.query},
		{post, "/v1/explain", readers, nil, a.explain},
		{post, "/v1/dump", readers, nil, withBody(a.dump)},
		{post, "/v1/watch", readers, nil, withBody(a.watch)},
		{get, "/v1/views", readers, nil, a.views},
		{get, "/v1/views/{name}", readers, nil, a.view},
		{http.MethodPut, "/v1/views/{name}", admins, nil, withBody(a.addView)},
		{http.MethodDelete, "/v1/views/{name}", admins, nil, a.removeView},
		{get, "/v1/goals", readers, nil, a.goals},
		{http.MethodPut, "/v1/goals/{name}", admins, nil, withBody(a.addGoal)},
		{http.MethodDelete, "/v1/goals/{name}", admins, nil, a.removeGoal},
		{get, "/v1/alerts", readers, nil, a.alerts},
		{get, "/v1/alerts/{name}", readers, nil, a.alert},
		{http.MethodPut, "/v1/alerts/{name}", admins, nil, withBody(a.addAlert)},
		{http.MethodDelete, "/v1/alerts/{name}", admins, nil, a.removeAlert},
		{post, "/v1/test-alert", unlimitedReaders, []string{"from", "to"}, withBody(a.testAlert)},
		{get, "/v1/tables/{table}", holders, nil, a.table},
		{get, "/v1/tables/{table}/rows", holders, []string{"source", "prefix", "presence", "timeout"}, a.ownRows},
		{get, "/v1/tables/{table}/changes", readers, changesParams, a.changes},
		{post, "/v1/tables/{table}/purge", admins, []string{"dropped"}, a.purge},
		{get, "/v1/sources", readers, nil, a.sources},
		{post, "/v1/sources/expect", admins, nil, withBody(a.expect)},
		{post, "/v1/sources/retire", admins, nil, withBody(a.retire)},
		{post, "/v1/rejects/retry", admins, []string{"table", "source"}, a.retryRejects},
		{get, "/v1/status", readers, nil, a.status},
		{post, "/v1/pipeline/pause", admins, nil, a.pause},
		{post, "/v1/pipeline/resume", admins, nil, a.resume},
		{post, "/v1/pipeline/flush", admins, []string{"to"}, a.flush},
		{get, "/v1/backup", admins, nil, a.backup},
		{post, "/v1/backup", admins, nil, a.backup},
		{get, "/v1/tokens", admins, nil, a.tokens},
		{http.MethodPut, "/v1/tokens/{name}", admins, nil, withBody(a.createToken)},
		{http.MethodDelete, "/v1/tokens/{name}", admins, nil, a.revokeToken},
		{post, "/v1/resume-tokens", admins, nil, withBody(a.resumeTokens)},
		{get, "/{$}", public, nil, consoleFile},
		{get, "/console/{dir}/{file}", public, nil, consoleFile},
		{get, "/healthz", public, nil, a.health},
		{get, "/metrics", readers, nil, a.serveMetrics},
	}, a.relayRoutes(), a.collectorRoutes())
}

func (a *api) handler(routes []route) http.Handler {
	if a.refusals = newRefusalCounts(); a.metrics != nil {
		a.metrics.MustRegister(a.refusals)
	}
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, r := range routes {
		mux.HandleFunc(r.method+" "+r.path, a.serve(r))
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			writeError(w, http.StatusMethodNotAllowed, client.Error{
				Code: string(refusal.BadRequest), Message: "this route takes " + strings.Join(allowed, ", ") + a.advice,
			})
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		a.fail(w, r, refusal.Errorf(refusal.NotFound, "there is no route %s%s", refusal.Excerpt(r.URL.Path), a.advice))
	})
	return mux
}

func (a *api) serve(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		route := a.unlessCreating(route, r)
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		var reply any
		var err error
		if !route.audience.public {
			var done func()
			if err = checkOrigin(r); err == nil {
				r, done, err = a.admit(r, route)
			}
			if err == nil {
				defer done()
			}
		}
		if err == nil && (route.audience.protocol == nil || route.params != nil) {
			err = checkParams(r.URL.RawQuery, route.params)
		}
		if err == nil && a.db != nil && route.catchesUp() {
			err = a.db.CatchUp(r.Context())
		}
		if err == nil {
			reply, err = route.handle(w, r)
		}
		var body bytes.Buffer
		if err == nil && reply != nil {
			err = encodeJSON(&body, reply)
		}
		switch {
		case err != nil && route.audience.protocol != nil:
			a.refuseCollector(w, r, route.audience.protocol, err)
		case err != nil:
			a.fail(w, r, err)
		case reply != nil:
			// A long list may be going over a slow link.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().
				Add(stallTime + time.Duration(body.Len()>>20)*10*time.Second)) // not every writer has deadlines
			// a client that has left needs no reply
			_, _ = body.WriteTo(w)
		}
	}
}

func badRequest(format string, args ...any) error {
	return refusal.Errorf(refusal.BadRequest, format, args...)
}

func checkParams(rawQuery string, known []string) error {
	params, err := url.ParseQuery(rawQuery)
	if err != nil {
		return badRequest("URL parameters: %w", err)
	}
	for name, values := range params {
		switch {
		case len(known) == 0:
			return badRequest("unknown URL parameter %s: this route takes none", refusal.Excerpt(name))
		case !slices.Contains(known, name):
			return badRequest("unknown URL parameter %s: this route takes %s",
				refusal.Excerpt(name), strings.Join(known, ", "))
		case len(values) > 1:
			return badRequest("URL parameter %s is given twice", name)
		}
	}
	return nil
}

func readJSON(w http.ResponseWriter, r *http.Request, request any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(request)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refusal.Errorf(refusal.TooLarge, "a request holds at most %d MiB", maxRequestBytes>>20)
	}
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if ok && wrong.Field != "" {
		return badRequest("field %s cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return badRequest("the body must be a JSON object: %s", strings.TrimPrefix(err.Error(), "json: "))
	}
	// Only once the body is used up does the server notice a client that leaves.
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return badRequest("the body must be one JSON object, and nothing more")
	}
	return nil
}

func encodeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func writeJSON(w io.Writer, reply any) {
	_ = encodeJSON(w, reply) // a client that has left needs no reply
}

var statuses = map[refusal.Code]int{
	refusal.Unauthorized: http.StatusUnauthorized,
	refusal.Denied:       http.StatusForbidden,
	refusal.NotFound:     http.StatusNotFound,
	refusal.WrongBatch:   http.StatusConflict,
	refusal.Exists:       http.StatusConflict,
	refusal.Conflict:     http.StatusConflict,
	refusal.Gone:         http.StatusGone,
	refusal.TooLarge:     http.StatusRequestEntityTooLarge,
	refusal.Overloaded:   http.StatusTooManyRequests,
	refusal.Unavailable:  http.StatusServiceUnavailable,
	refusal.Internal:     http.StatusInternalServerError,
}

// describe returns an error as a client sees it, and logs those that are the server's own.
func (a *api) describe(r *http.Request, err error) client.Error {
	e := client.Error{Code: string(refusal.CodeOf(err)), Message: err.Error(), RetryAfter: refusal.RetryAfter(err)}
	if r.Context().Err() == nil { // else its client has left
		a.refusals.WithLabelValues(e.Code).Inc()
	}
	if wrong, ok := errors.AsType[*recency.WrongBatchError](err); ok {
		e.LastBatch = &wrong.Last
	}
	if refusal.CodeOf(err) == refusal.Internal && r.Context().Err() == nil {
		a.log.Error("request failed", "path", r.URL.Path, "error", err)
	}
	return e
}

// settle returns the true cause of a request's failure, and its status, once the client is ready for a reply.
func settle(w http.ResponseWriter, r *http.Request, err error) (int, error) {
	body, ok := r.Body.(*steadyBody)
	if ok && errors.Is(body.err, errStalled) {
		err = errStalled // whatever its reader made of that
	}
	status, ok := statuses[refusal.CodeOf(err)]
	if !ok {
		status = http.StatusBadRequest
	}
	if status != http.StatusRequestEntityTooLarge {
		drain(w, r)
	}
	return status, err
}

func (a *api) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, err := settle(w, r, err)
	if passedOn, ok := errors.AsType[*client.Error](err); ok {
		writeError(w, passedOn.Status, *passedOn)
		return
	}
	if incomplete, ok := errors.AsType[*query.IncompleteError](err); ok {
		writeStatus(w, http.StatusPreconditionFailed, map[string]any{
			"error": a.describe(r, err), "snapshot": incomplete.Snapshot.Public(),
			"report": incomplete.Report.Public(),
			"missed": incomplete.Missed,
		})
		return
	}
	writeError(w, status, a.describe(r, err))
}

func writeError(w http.ResponseWriter, status int, e client.Error) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", fmt.Sprintf("%.0f", max(1, e.RetryAfter.Seconds())))
	}
	writeStatus(w, status, map[string]client.Error{"error": e})
}

func writeStatus(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	writeJSON(w, reply)
}
