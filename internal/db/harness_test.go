package db_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine/duckdb"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func TestMain(m *testing.M) {
	duckdb.Main()
	goleak.VerifyTestMain(m)
}

// parallel lets a long test run beside others, except in a cluster, whose back ends some tests kill.
func parallel(t *testing.T) {
	if backends == nil {
		t.Parallel()
	}
}

// harness is a database with a paused pipeline, and a clock that only the test moves.
type harness struct {
	*db.DB
	t       *testing.T
	dir     string
	options db.Options
	micros  atomic.Int64
	// peer is a second server, in a cluster.
	peer *harness
}

func open(t *testing.T, options db.Options, statements ...string) *harness {
	// The name has what a path might trip on: a quote, a space and a pattern.
	h := &harness{t: t, dir: t.TempDir() + "/it's [here]*", options: options}
	h.setClock(instant("2006-03-15T20:41:00Z").Time())
	h.options.Store.Now, h.options.Store.Paused = h.now, true
	h.options.Query.Patience = cmp.Or(options.Query.Patience, time.Hour) // a slow machine must not change a report
	if backends != nil && options.Backend == nil {
		h.joinNewCluster()
	}
	h.reopen()
	t.Cleanup(h.close)
	h.exec(statements...)
	return h
}

func (h *harness) now() time.Time       { return time.UnixMicro(h.micros.Load()) }
func (h *harness) setClock(t time.Time) { h.micros.Store(t.UnixMicro()) }

func instant(text string) recency.Instant {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return recency.At(t)
}

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *harness) close() {
	if h.DB != nil {
		h.must(h.Close())
		h.DB = nil
	}
}

func (h *harness) reopen() {
	h.t.Helper()
	h.close()
	var err error
	h.DB, err = db.Open(h.t.Context(), h.dir, h.options)
	h.must(err)
}

func (h *harness) flush(to manifest.Stage) {
	h.t.Helper()
	h.must(h.Pipeline().Flush(h.t.Context(), to))
}

var listAll = report.Options{List: -1}

// answer is a whole result. Each row is a JSON array.
type answer struct {
	*db.Result
	rows []string
}

func (h *harness) try(request query.Request) (answer, error) {
	result, err := h.Exec(h.t.Context(), request, 0)
	if err != nil {
		return answer{}, err
	}
	return drain(result)
}

func drain(result *db.Result) (answer, error) {
	defer result.Close()
	a := answer{Result: result}
	if result.Answer == nil {
		return a, nil
	}
	for result.Answer.Next() {
		var row []byte
		for i := range result.Answer.Columns {
			row = result.Answer.AppendJSON(append(row, ','), i)
		}
		a.rows = append(a.rows, "["+string(row[1:])+"]")
	}
	return a, result.Answer.Err()
}

func (h *harness) query(sql string) answer {
	h.t.Helper()
	a, err := h.try(query.Request{SQL: sql, Report: listAll})
	if err != nil {
		h.t.Fatalf("%s: %v", sql, err)
	}
	return a
}

func (h *harness) exec(statements ...string) {
	h.t.Helper()
	for _, sql := range statements {
		h.query(sql)
	}
}

// wantRows compares an answer with rows that are separated by spaces.
func (h *harness) wantRows(sql, want string) {
	h.t.Helper()
	if got := strings.Join(h.query(sql).rows, " "); got != want {
		h.t.Errorf("%s\n got %s\nwant %s", sql, got, want)
	}
}

func (h *harness) wantRefusal(err error, code refusal.Code, text string) {
	h.t.Helper()
	if err == nil || refusal.CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		h.t.Errorf("got %v (%s), want %s with %q", err, refusal.CodeOf(err), code, text)
	}
}

func (h *harness) refuse(sql string, code refusal.Code, text string) {
	h.t.Helper()
	_, err := h.try(query.Request{SQL: sql})
	if err != nil {
		err = fmt.Errorf("%w\nin: %.30s", err, sql)
	}
	h.wantRefusal(err, code, text)
}

// upload takes pairs of a table and its rows.
func (h *harness) upload(options db.UploadOptions, parts ...string) (db.Receipt, error) {
	u, err := h.NewUpload(options)
	if err != nil {
		return db.Receipt{}, err
	}
	defer u.Close()
	for part := range slices.Chunk(parts, 2) {
		if err := u.AddRows(part[0], format.Unknown, charset.UTF8, strings.NewReader(part[1])); err != nil {
			return db.Receipt{}, err
		}
	}
	return u.Commit(h.t.Context())
}

func (h *harness) send(options db.UploadOptions, parts ...string) db.Receipt {
	h.t.Helper()
	receipt, err := h.upload(options, parts...)
	h.must(err)
	return receipt
}

// listed returns the recency of every source in a report.
func (a answer) listed() map[string]recency.Instant {
	r, listed := a.Answer.Report, map[string]recency.Instant{}
	for _, e := range slices.Concat(r.Normal.Sources, r.Exceptional.Sources, r.NeverReported.Sources) {
		listed[e.Source] = e.Recency
	}
	return listed
}

func toJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
