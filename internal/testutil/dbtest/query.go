package dbtest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
)

// ListAll asks for every source of a report.
var ListAll = report.Options{List: -1}

// Answer is a whole result. Each row is a JSON array.
type Answer struct {
	*db.Result
	Rows []string
}

// Try runs a statement that may fail.
func (h *Harness) Try(request query.Request) (Answer, error) {
	result, err := h.Exec(h.T.Context(), request, 0)
	if err != nil {
		return Answer{}, err
	}
	return Drain(result)
}

// Drain reads a result, and closes it.
func Drain(result *db.Result) (Answer, error) {
	defer result.Close()
	a := Answer{Result: result}
	if result.Answer == nil {
		return a, nil
	}
	for result.Answer.Next() {
		var row []byte
		for i := range result.Answer.Columns {
			row = result.Answer.AppendJSON(append(row, ','), i)
		}
		a.Rows = append(a.Rows, "["+string(row[1:])+"]")
	}
	return a, result.Answer.Err()
}

// Query runs a statement that must succeed.
func (h *Harness) Query(sql string) Answer {
	h.T.Helper()
	a, err := h.Try(query.Request{SQL: sql, Report: ListAll})
	if err != nil {
		h.T.Fatalf("%s: %v", sql, err)
	}
	return a
}

// Run is Query for several.
func (h *Harness) Run(statements ...string) {
	h.T.Helper()
	for _, sql := range statements {
		h.Query(sql)
	}
}

// WantRows compares an answer with rows that are separated by spaces.
func (h *Harness) WantRows(sql, want string) {
	h.T.Helper()
	if got := strings.Join(h.Query(sql).Rows, " "); got != want {
		h.T.Errorf("%s\n got %s\nwant %s", sql, got, want)
	}
}

// Refuse is WantRefusal for a statement.
func (h *Harness) Refuse(sql string, code refusal.Code, text string) {
	h.T.Helper()
	_, err := h.Try(query.Request{SQL: sql})
	if err != nil {
		err = fmt.Errorf("%w\nin: %.30s", err, sql)
	}
	h.WantRefusal(err, code, text)
}

// Listed returns the recency of every source in the report.
func (a Answer) Listed() map[string]recency.Instant {
	r, listed := a.Answer.Report, map[string]recency.Instant{}
	for _, e := range slices.Concat(r.Normal.Sources, r.Exceptional.Sources, r.NeverReported.Sources) {
		listed[e.Source] = e.Recency
	}
	return listed
}
