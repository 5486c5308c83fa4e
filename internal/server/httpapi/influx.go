package httpapi

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/influx"
)

// influxVersion is that of the last InfluxDB whose write APIs are just these two.
const influxVersion = "1.8.10"

var influxProtocol = &protocol{refuse: func(w http.ResponseWriter, r *http.Request, status int, e client.Error) {
	w.Header().Set("X-Influxdb-Version", influxVersion)
	if strings.HasPrefix(r.URL.Path, "/api/v2/") {
		writeStatus(w, status, map[string]string{"code": cmp.Or(influxCodes[status], "invalid"), "message": e.Message})
	} else {
		writeStatus(w, status, map[string]string{"error": e.Message})
	}
}}

var influxCodes = map[int]string{
	http.StatusUnauthorized: "unauthorized", http.StatusForbidden: "forbidden",
	http.StatusRequestEntityTooLarge: "request too large", http.StatusServiceUnavailable: "unavailable",
}

func (a *api) influxRoutes() []route {
	const get, post = http.MethodGet, http.MethodPost
	writing, probing := senders(influxProtocol), probers(influxProtocol)
	return []route{
		{post, "/write", writing, nil, a.influxWrite},
		{post, "/api/v2/write", writing, nil, a.influxWrite},
		{get, "/query", writing, nil, influxQuery},
		{post, "/query", writing, nil, influxQuery},
		{get, "/ping", probing, nil, influxPing},
		{get, "/health", probing, nil, a.influxHealth},
	}
}

func (a *api) influxWrite(w http.ResponseWriter, r *http.Request) (any, error) {
	w.Header().Set("X-Influxdb-Version", influxVersion)
	params := r.URL.Query()
	receipt, err := a.collect(r, influxProtocol, func(u *db.Upload, body []byte) error {
		points, err := influx.NewReader(body, params.Get("precision"), a.db.Now())
		if err != nil {
			return badRequest("%w", err)
		}
		if err := u.ReserveLines(body); err != nil {
			return err
		}
		return u.AddPoints(r.Context(), points, sourceField(r), params.Get("source"))
	})
	return acknowledge(w, receipt, err)
}

func influxPing(w http.ResponseWriter, _ *http.Request) (any, error) {
	w.Header().Set("X-Influxdb-Version", influxVersion)
	w.WriteHeader(http.StatusNoContent)
	return nil, nil
}

func (a *api) influxHealth(http.ResponseWriter, *http.Request) (any, error) {
	return map[string]string{"name": "hitherto", "status": "pass", "version": influxVersion}, a.db.Health()
}

// preparation matches what writers ask before they write. Any database is as good as there, and none is listed.
var preparation = regexp.MustCompile(`(?i)^\s*(CREATE\s+(DATABASE|RETENTION\s+POLICY)\s|SHOW\s+DATABASES)[^;]*;?\s*$`)

func influxQuery(w http.ResponseWriter, r *http.Request) (any, error) {
	w.Header().Set("X-Influxdb-Version", influxVersion)
	r.Body = http.MaxBytesReader(w, r.Body, maxHeaderBytes)
	if !preparation.MatchString(r.FormValue("q")) {
		return nil, badRequest(
			"this server takes InfluxDB's writes, but not its queries; use SQL, as with hitherto query")
	}
	return map[string]any{"results": []any{map[string]int{"statement_id": 0}}}, nil
}
