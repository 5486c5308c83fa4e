package httpapi_test

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// shapes are queries with holes: T and U for tables, H for a source, N for a number and AT for a time.
var shapes = []string{
	"SELECT host, k, time, note FROM {T} ORDER BY ALL",
	"SELECT count(*) FROM {T}",
	"SELECT host, count(*), sum(k), max(time) FROM {T} WHERE time < {AT} GROUP BY 1 ORDER BY 1",
	"SELECT count(*), min(k), completeness() FROM {T} WHERE time < {AT}",
	"SELECT date_trunc('minute', time), count(*), completeness() FROM {T} GROUP BY 1 ORDER BY 1",
	"SELECT k, note FROM bill_keyed WHERE host = {H} AND k = {N}",
	"SELECT count(*) FROM bill_keyed WHERE host = {H}",
	"SELECT host, k FROM bill_keyed WHERE host >= {H} ORDER BY host, k",
	"SELECT host, note FROM bill_shared WHERE k = {N}",
	"SELECT k, host FROM bill_shared WHERE k >= {N} ORDER BY k LIMIT 2",
	"SELECT time FROM {T} ORDER BY time DESC LIMIT 1",
	"SELECT host, max(time) FROM {T} GROUP BY host ORDER BY host",
	"SELECT host FROM bill_log WHERE matches(note, 'classified')",
	"SELECT count(*) FROM bill_log WHERE matches(note, '1')",
	"SELECT sum((doc->>'a')::INT) FROM {T}",
	"SELECT count(*) FROM {T} WHERE note::INT < 3",
	"SELECT count(*) FROM {T} WHERE CASE WHEN length(note) > 1 THEN error(note) ELSE true END",
	"SELECT count(*) FROM {T} WHERE CASE WHEN host = {H} THEN error(host) ELSE true END",
	"SELECT count(*) FROM bill_log WHERE CASE WHEN host = {H} THEN host::INT > 0 ELSE true END AND k < 0",
	"SELECT count(*) FROM {T} WHERE upper(host) LIKE '%-1'",
	"SELECT bool_or(stats(note) LIKE '%class%') IS TRUE FROM {T}",
	"SELECT a.host, count(*) FROM {T} a JOIN {U} b USING (host) GROUP BY 1 ORDER BY 1",
	"SELECT count(*) FROM {T} WHERE host IN (SELECT host FROM {U} WHERE k = {N})",
	"SELECT count(*) FROM {T} WHERE host = {H} AND time < {AT}",
	"SELECT nothing FROM {T}",
	"SELECT count(*) FROM temp.main.{T}",
	"SELECT {U}.k FROM bill_log",
	"SELECT count(*) FROM {T} WHERE time = = 1",
	"WITH {T} AS (SELECT 1 AS one) SELECT column_name FROM (DESCRIBE SELECT * FROM {T})",
	"SELECT column_name, count FROM (SUMMARIZE SELECT k FROM {T})",
	"DESCRIBE {T}",
	"SHOW TABLES",
	"SELECT * EXCLUDE (_seq) FROM changes('{T}', 0) ORDER BY _seq, _op, k, time, note",
	"SELECT count(*) FROM changes('{T}', 0) WHERE note::INT < 3",
	"SELECT count(*) FROM changes('{V}', 0)",
	"SELECT source, table_name, record FROM changes('hitherto.rejects', 0) ORDER BY ALL",
	"FROM recency($$SELECT count(*) FROM {T} WHERE time < {AT}$$) ORDER BY ALL",
	"SELECT instance, labels->>'disk', sum(value) FROM metrics WHERE name = 'load' GROUP BY ALL ORDER BY ALL",
	"SELECT count(*) FROM metrics WHERE labels->>'disk' = '1' AND time < {AT}",
	"SELECT sum(k) FROM {V}",
	"DESCRIBE {V}",
	"INSERT INTO {T} (host) VALUES ({H})",
}

// systemAsks has what is asked of each system table. One with no query must have no rows for a token with a limit.
var systemAsks = map[string]string{
	"hitherto.sources":       "FROM hitherto.sources ORDER BY ALL",
	"hitherto.source_tables": "FROM hitherto.source_tables ORDER BY ALL",
	"hitherto.rejects":       "SELECT source, table_name, record, error FROM hitherto.rejects ORDER BY ALL",
	"hitherto.revisions":     "SELECT * EXCLUDE (seq) FROM hitherto.revisions ORDER BY ALL",
	"hitherto.views":         "FROM hitherto.views ORDER BY ALL",
	// The files are not the same. checkClosedTables has the rest.
	"hitherto.storage": "SELECT count(*) FROM hitherto.storage WHERE rows < 0",
	"hitherto.goals":   "", "hitherto.alerts": "", "hitherto.alert_history": "", "hitherto.audit": "",
}

var catalogAsks = []string{
	"SELECT relname, relkind FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1",
	"SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1, 2",
	"SELECT viewname, definition FROM pg_views ORDER BY 1",
	"SELECT conname FROM pg_constraint ORDER BY 1",
	"SELECT to_regclass('{T}') IS NULL, to_regclass('{V}') IS NULL",
	"SELECT has_table_privilege('{T}', 'select')",
	"SELECT host, k FROM {T} ORDER BY 1, 2",
	"SELECT sum(k) FROM {V}",
	"SELECT k, note FROM bill_keyed WHERE host = {H} AND k = {N}",
	"BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM bill_log; SELECT count(*) FROM {T}; COMMIT",
	"SET hitherto.as_of = '-5m'; SELECT host, k FROM {T} ORDER BY 1, 2; RESET hitherto.as_of",
	"SELECT host, k, _op FROM changes('{T}', 0) ORDER BY 1, 2, 3",
	"SET hitherto.report = 'joint'; SELECT count(*) FROM {T}; RESET hitherto.report",
}

// routeAsks has a request for each route that a read token with a limit may use, but for those that take SQL.
var routeAsks = map[string]string{
	"GET /v1/views": "", "GET /v1/views/{name}": "GET /v1/views/{V}", "GET /v1/goals": "", "GET /v1/alerts": "",
	"GET /v1/alerts/{name}": "GET /v1/alerts/g", "GET /v1/tables/{table}": "GET /v1/tables/{T}", "GET /v1/sources": "",
	"GET /v1/status": "", "GET /metrics": "", "GET /v1/relay/trees": "",
	"GET /v1/tables/{table}/rows":    "GET /v1/tables/{T}/rows?source={S}",
	"GET /v1/tables/{table}/changes": "GET /v1/tables/{T}/changes?since=0",
	"GET /v1/relay/1/views/{name}":   "GET /v1/relay/1/views/{V}",
}

var (
	tables = strings.Fields("bill_log bill_log bill_keyed bill_shared ref other_log other_keyed none")
	views  = strings.Fields("bill_view bill_plain bill_peek bill_sly bill_deep bill_told other_view metrics")
)

// fill gives random values to the holes of a shape. S is a source within the sight.
func (w twins) fill(r *rand.Rand, shape string) string {
	table := func() string {
		return dbtest.Pick(r, tables...)
	}
	return strings.NewReplacer(
		"{T}", table(), "{U}", table(), "{H}", "'"+dbtest.Pick(r, strings.Fields(allSources)...)+"'",
		"{S}", dbtest.Pick(r, strings.Fields(w.sources)...), "{N}", fmt.Sprint(10*r.IntN(6)+r.IntN(4)),
		"{V}", dbtest.Pick(r, views...),
		"{AT}", "'"+w.whole.Now().UTC().Add(-dbtest.Pick(r, 0, 3*time.Minute, 9*time.Minute)).Format(time.RFC3339)+"'",
	).Replace(shape)
}

// ask is something to ask, and how.
type ask struct {
	text string
	of   func(holder) string
}

// asks returns every shape once, by some route.
func (w twins) asks() (all []ask) {
	post := func(path string, body map[string]any, at func(holder) server) {
		text := dbtest.JSON(body)
		all = append(all, ask{path + " " + text, func(h holder) string { return at(h).first("POST "+path, text) }})
	}
	direct, relayed := func(h holder) server { return h.server }, func(h holder) server { return h.relay }
	for _, shape := range slices.Concat(shapes, slices.Sorted(maps.Values(systemAsks))) {
		if shape == "" {
			continue
		}
		body := map[string]any{"sql": w.fill(w.r, shape)}
		switch w.r.IntN(12) {
		case 0:
			post("/v1/explain", body, direct)
		case 1:
			post("/v1/watch", body, dbtest.Pick(w.r, direct, relayed))
		case 2:
			body["report"] = dbtest.Pick(w.r, "single", "all")
			post("/v1/query", body, direct)
		case 3:
			body["sql"] = dbtest.Pick(w.r, "EXPLAIN ", "EXPLAIN ANALYZE ") + body["sql"].(string)
			post("/v1/query", body, direct)
		case 4:
			text := dbtest.JSON(body)
			all = append(all, ask{"Arrow " + text, func(h holder) string { return h.arrow(text) }})
		case 5, 6, 7, 8:
			body["as_of"] = fmt.Sprintf("-%ds", w.r.IntN(900))
			post("/v1/query", body, direct)
		default:
			post("/v1/query", body, direct)
		}
	}
	dumped := []string{w.fill(w.r, "{T}"), w.fill(w.r, "{V}")}[:w.r.IntN(3)]
	all = append(all, ask{fmt.Sprint("dump ", dumped), func(h holder) string { return h.dump(dumped) }})
	for _, shape := range catalogAsks {
		sql := w.fill(w.r, shape)
		all = append(all, ask{sql, func(h holder) string { return h.statement(sql) }})
	}
	for _, route := range slices.Sorted(maps.Keys(routeAsks)) {
		request := route
		if routeAsks[route] != "" {
			request = w.fill(w.r, routeAsks[route])
		}
		all = append(all, ask{request, func(h holder) string { return h.first(request, "") }})
	}
	return all
}

// arrow returns the summary in a stream's schema, and the bytes of its batches.
func (s server) arrow(body string) string {
	status, reply, _ := strings.Cut(s.do("POST /v1/query", body, "Accept", string(client.Arrow)), " ")
	if status != "200" {
		return status + normalized(reply)
	}
	batches := 8 + int(binary.LittleEndian.Uint32([]byte(reply[4:8])))
	summary := regexp.MustCompile(`\{"snapshot"[^\x00]*`).FindString(reply)
	return fmt.Sprintf("%s %q", normalized(summary), reply[batches:])
}

// dump returns its lines in order, since those of a table are in none.
func (s server) dump(names []string) string {
	var script []byte
	_, err := s.Dump(s.t.Context(), client.DumpRequest{Format: client.DumpSQL, Names: names},
		func(_ string, file io.Reader) (err error) {
			script, err = io.ReadAll(file)
			return err
		})
	return fmt.Sprint(slices.Sorted(strings.Lines(seqInText.ReplaceAllString(string(script), ""))), err)
}

func (h holder) statement(sql string) string {
	*h.notices = nil
	results, err := h.postgres.Exec(h.t.Context(), sql).ReadAll()
	var text strings.Builder
	for _, result := range results {
		fmt.Fprintf(&text, "%s\n", result.Rows)
	}
	if h.postgres.TxStatus() == 'E' {
		h.must(h.postgres.Exec(h.t.Context(), "ROLLBACK").Close())
	}
	return seqInText.ReplaceAllString(fmt.Sprint(text.String(), err, *h.notices), "")
}

var (
	seqInText = regexp.MustCompile(`(?i)(seq|upload) \d+`)
	// An EXPLAIN's lines are about files, up to the empty one before its report. checkClosedTables has those.
	planInRows = regexp.MustCompile(`("QUERY PLAN".*?"rows":\[).*?The snapshot ends.*?\[""\],`)
	// Only these are a limited token's. Rows that are superseded or late are counted only by table.
	ownMetric = regexp.MustCompile(`(?m)^hitherto_(sources|rejects|source_lag_seconds)\b.*$`)
)

// first returns a reply, or the first event of a stream, without what may differ between the twins.
func (s server) first(request, body string) string {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.Server+path, strings.NewReader(body))
	s.must(err)
	r.Header.Set("Authorization", "Bearer "+s.Token)
	response, err := http.DefaultClient.Do(r)
	s.must(err)
	defer response.Body.Close() //nolint:errcheck // it was only read
	var text string
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if data, isEvent := strings.CutPrefix(lines.Text(), "data: "); isEvent {
			text = data
			break
		}
		text += lines.Text() + "\n"
	}
	if strings.Contains(text, marker) && !strings.Contains(body, marker) {
		return text
	}
	return fmt.Sprint(response.StatusCode, " ", normalized(planInRows.ReplaceAllString(text, "$1")))
}

// normalized takes JSON, or metrics.
func normalized(text string) string {
	var reply any
	if json.Unmarshal([]byte(text), &reply) != nil {
		return strings.Join(ownMetric.FindAllString(text, -1), "\n")
	}
	return dbtest.JSON(withoutIncidentals(reply))
}

// incidentals are the fields with seqs, timings and files, and those of what the pipeline and the relays are doing.
var incidentals = strings.Fields(`seq id edited_seq tag stats curve stages skipped rows_read unfolded_seconds
	backlog_seconds terms next done relays plan hidden`)

func withoutIncidentals(value any) any {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(key string, _ any) bool { return slices.Contains(incidentals, key) })
		for key, inner := range value {
			value[key] = withoutIncidentals(inner)
		}
	case []any:
		value = slices.DeleteFunc(value, func(item any) bool {
			goal, _ := item.(map[string]any)
			return goal["automatic"] == true
		})
		for _, inner := range value {
			withoutIncidentals(inner)
		}
		return value
	}
	return value
}
