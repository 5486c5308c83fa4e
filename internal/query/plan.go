package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// bypass returns the plan of a query that would be answered without the engine, or nil.
// Only by trying a lookup can it tell, and that takes microseconds.
func (r *Runner) bypass(ctx context.Context, request Request, analyze bool) (*client.Plan, error) {
	began := time.Now()
	a, step := r.Lookup(ctx, request), &client.PlanStep{Name: "Lookup"}
	note := "The server finds the rows by an index, without the engine."
	if a == nil {
		var err error
		request.planOnly = !analyze
		if a, err = r.runSeries(ctx, request); errors.Is(err, series.ErrDeclined) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		step.Name, note = "Series scan", "The server filters and groups the rows itself. "+
			"The engine only computes from the groups, and takes over if they are too many."
	}
	defer a.Close()
	step.Name += " on " + a.Tables()[0].Name
	plan := &client.Plan{Root: step, Notes: []string{note}}
	if !analyze {
		return plan, nil
	}
	step.Actual = &client.Actual{}
	for a.Next() {
		step.Actual.Rows++
	}
	step.Actual.MS = milliseconds(time.Since(began))
	plan.ExecutionMS = &step.Actual.MS
	return plan, a.Err()
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// planOnEngine asks that for its plan. With analyze, it runs the query and drops the rows.
func (r *Runner) planOnEngine(ctx context.Context, a *Answer, analyze bool) (*client.Plan, error) {
	s, began := &a.snapshot, time.Now()
	s.marked = true
	if err := s.planPaths(); err != nil {
		return nil, err
	}
	if err := s.bind(s.session, s.query.tree.UsesSeq); err != nil {
		return nil, err
	}
	var root engine.Operator
	var err error
	if s.paths.Views != nil {
		root, err = s.session.Explain(s.paths.SQL, a.request.Params, analyze)
		a.Stats.Paths = err == nil
	}
	if s.paths.Views == nil || engine.Unbound(err) {
		if err = s.dropPaths(); err == nil {
			root, err = s.session.Explain(s.sql, a.request.Params, analyze)
		}
	}
	if err != nil {
		return nil, unplaced{a.retellIf(ctx, analyze, err)}
	}
	plan := &client.Plan{Root: s.stepOf(root, analyze), Notes: r.notes(a)}
	if analyze {
		plan.ExecutionMS = new(milliseconds(time.Since(began)))
	}
	return plan, nil
}

// retellIf is retell, which runs the query, only for one that was to run.
func (a *Answer) retellIf(ctx context.Context, ran bool, fault error) error {
	if !ran {
		return fault
	}
	return a.retell(ctx, fault)
}

func (r *Runner) notes(a *Answer) (notes []string) {
	s := &a.snapshot
	if a.Stats.Indexed {
		notes = append(notes, "The text index says which rows match, in the files that have it.")
	}
	if a.Stats.Paths {
		notes = append(notes, "JSON paths are read from columns of their own, in the files that have them.")
	}
	notes = append(notes, s.rollupNotes()...)
	if len(s.tables) != 1 || len(s.query.views)+len(s.locals)+len(s.rolled) > 0 {
		return notes
	}
	const later = "Once it has run, a query of this form can be answered without the engine, "
	form, _ := template(a.request.SQL, a.request.Params, compared)
	known, _ := r.series.Peek(form)
	if lookup, _ := r.planLookup(s, a.request); lookup != nil {
		notes = append(notes, later+"by a lookup, if it asks for few rows.")
	} else if form != "" && (known == nil || known.table != s.tables[0]) && s.query.tree.Series(s.tables[0]) != nil {
		notes = append(notes, later+"by a series scan.")
	}
	return notes
}

// markPrefix starts the mark of a table. The engine's plan does not say what a scan reads, but for its columns.
// So while a query is explained, those have the table's place in the snapshot before their names.
const markPrefix = "hitherto_table"

func (s *snapshot) markOf(t *schema.Table, session *engine.Session) string {
	if !s.marked || session != s.session {
		return ""
	}
	return markPrefix + strconv.Itoa(slices.Index(s.tables, t)) + "_"
}

// marking returns a FROM item whose first columns are marked inside it, and which also has some hidden ones.
func marking(from, mark string, columns []schema.Column, hidden ...string) string {
	if mark == "" {
		return from
	}
	var marked, renames []string
	for i, c := range columns {
		marked = append(marked, schema.QuoteName(mark+c.Name))
		renames = append(renames, marked[i]+" AS "+schema.QuoteName(c.Name))
	}
	items := append([]string{"* RENAME (" + strings.Join(renames, ", ") + ")"}, hidden...)
	return fmt.Sprintf("(SELECT %s FROM %s AS marked(%s))", strings.Join(items, ", "), from, strings.Join(marked, ", "))
}
