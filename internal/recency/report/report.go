// Package report makes a query's recency report: it has the query planned and analysed,
// and runs on the engine whatever the two need evaluated.
//
// Analysis never fails a query. If the engine cannot help, the report is made without it, and lists more.
package report

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Mode says which sources a report lists.
type Mode string

// The modes. The zero Mode is Joint.
const (
	Joint  Mode = "joint"
	Single Mode = "single"
	All    Mode = "all"
	Off    Mode = "off"
)

// maxProbes bounds the queries that one analysis runs on tables.
const maxProbes = 32

// Report is the recency report of an answer.
type Report struct {
	recency.Report
	Mode Mode
	// Exact is set if no more sources are listed than the mode's definition asks for.
	Exact bool
	// Open is set if a source that is not known yet, or not yet one of the tables', could also matter.
	Open bool
}

// Reaches reports whether every event up to an instant that could affect the answer is in it.
func (r *Report) Reaches(through recency.Instant) bool {
	switch {
	case r.Rejected > 0:
		return false
	case r.Relevant() == 0 && r.Ended > 0:
		return through <= r.EndedThrough
	case r.Relevant() == 0:
		return !r.Open
	}
	return r.Stalest.Recency >= through
}

// Options say what a report holds.
type Options struct {
	Mode     Mode
	Outliers recency.OutlierRule
	// List caps each list of sources. If it is negative, there is no cap.
	List int
}

// Session is one with the SQL engine.
type Session interface {
	// Scan shows the rows of a query a page at a time, until visit reports false.
	Scan(sql string, params []schema.Value, visit func(page []schema.Vector) bool) error
	// ReadRows returns a FROM item for a rowset.
	ReadRows(*schema.Rowset) string
	// Unparse returns the SQL for a syntax tree.
	Unparse(tree []byte) (string, error)
	// Clocks returns those of a time zone.
	Clocks(zone string) (schema.Clocks, error)
	Close()
}

// Reporter reports on the queries of one snapshot.
type Reporter struct {
	// Connect returns a session of its own, with the snapshot's tables bound. Most analyses need none.
	Connect func(context.Context) (Session, error)
	Table   func(name string) *schema.Table
	Sources recency.Fleet
	AsOf    recency.Instant
	Filters Filters
	// Zone names the time zone of the queries, and of the sessions from Connect. Clocks are its clocks.
	Zone   string
	Clocks schema.Clocks
	// Patience is how long the engine may work for one analysis. A probe can cost far
	// more than the query, as it lacks the conditions on later occurrences.
	Patience time.Duration
}

// Question is a query as it will run.
type Question struct {
	Tree   *sqltree.Tree
	Params []schema.Value
	// Now is its now(), if the tree UsesClock.
	Now schema.Value
	// Foreign is set if another engine runs it.
	Foreign bool
	// Plan, if it is set, is what the Reporter has made of the rest.
	Plan *sqltree.Query
}

func (r *Reporter) environment(q Question, engine sqltree.Engine) sqltree.Environment {
	return sqltree.Environment{
		Table: r.Table, Params: q.Params, Now: q.Now, Clocks: r.Clocks, Engine: engine, Foreign: q.Foreign,
	}
}

// Plan returns the blocks of a query. It reads no table.
func (r *Reporter) Plan(ctx context.Context, q Question) *sqltree.Query {
	patient, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	e := &evaluator{Reporter: r, ctx: patient}
	defer e.close()
	if plan, err := q.Tree.Plan(r.environment(q, e)); err == nil {
		return &plan
	}
	return r.plainPlan(q)
}

// plainPlan is Plan without the engine.
func (r *Reporter) plainPlan(q Question) *sqltree.Query {
	plan, err := q.Tree.Plan(r.environment(q, nil))
	if err != nil {
		plan = sqltree.Unanalysed(r.tablesOf(q))
	}
	return &plan
}

// Relevant returns the sources that a mode lists for a query. The mode is not Off.
func (r *Reporter) Relevant(ctx context.Context, q Question, mode Mode, explain bool) (relevance.Result, error) {
	if err := r.missing(q); err != nil {
		return relevance.Result{}, err
	}
	if mode == All {
		return relevance.Everyone(r.Sources.Registry, r.tablesOf(q)), nil
	}
	return analyse(ctx, r, q, func(plan *sqltree.Query, e *evaluator, probes int) (relevance.Result, error) {
		return relevance.Analyse(*plan, e, relevance.Options{Single: mode == Single, Probes: probes, Explain: explain})
	})
}

// missing refuses a question that sources which the registry lacks could matter to.
func (r *Reporter) missing(q Question) error {
	err := r.Sources.Missing()
	if err == nil || len(q.Tree.Tables) == 0 {
		return nil
	}
	return fmt.Errorf("only a query with no report can be answered: %w", err)
}

// analyse runs an analysis with the engine, and if that fails or takes too long, without.
func analyse[T any](
	ctx context.Context, r *Reporter, q Question, run func(plan *sqltree.Query, e *evaluator, probes int) (T, error),
) (T, error) {
	if q.Plan == nil {
		q.Plan = r.Plan(ctx, q)
	}
	patient, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	e := &evaluator{Reporter: r, ctx: patient}
	defer e.close()
	result, err := run(q.Plan, e, maxProbes)
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	}
	return run(r.plainPlan(q), e, 0)
}

func (r *Reporter) tablesOf(q Question) []*schema.Table {
	tables := make([]*schema.Table, len(q.Tree.Tables))
	for i, name := range q.Tree.Tables {
		tables[i] = r.Table(name)
	}
	return tables
}

// Describe says how far behind the relevant sources are.
func (r *Reporter) Describe(relevant relevance.Result, options Options) *Report {
	sources := r.Sources.Report(relevant.Scope, options.Outliers, options.List, r.AsOf)
	if relevant.Joint != nil {
		sources.Verdict = r.Sources.Report(*relevant.Joint, options.Outliers, options.List, r.AsOf).Verdict
	}
	if options.Mode == All {
		sources.Final, sources.Unbounded = false, "a report on all sources does not analyse the query"
	}
	return &Report{sources, cmp.Or(options.Mode, Joint), relevant.Exact(), relevant.Open()}
}
