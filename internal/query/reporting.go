package query

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

var recencyColumns = []schema.Column{
	{Name: "source", Type: schema.Text}, {Name: "recency", Type: schema.Timestamp},
	{Name: "exceptional", Type: schema.Boolean}, {Name: "pending", Type: schema.Boolean},
}

// parseReported parses the queries that a query passes to recency().
func (r *Runner) parseReported(s *snapshot) ([]parsed, error) {
	reported := make([]parsed, len(s.query.tree.Reported))
	for i, sql := range s.query.tree.Reported {
		var err error
		reported[i], err = r.parse(s, sql)
		if err == nil && len(reported[i].tree.Reported) > 0 {
			err = refusal.Errorf(refusal.BadSQL, "the query cannot use recency() itself")
		}
		if err != nil {
			return nil, inRecency(err)
		}
	}
	return reported, nil
}

func inRecency(err error) error {
	return refusal.Errorf(refusal.CodeOf(err), "in recency(): %w", err)
}

// bindReported makes recency() give the reports of these queries, and notes who could change them.
func (s *snapshot) bindReported(
	ctx context.Context, texts []string, queries []parsed, options report.Options, explain bool,
) error {
	if options.List = -1; options.Mode == report.Off {
		options.Mode = report.Joint
	}
	results, now := map[string]*schema.Rowset{}, time.Now()
	if s.past != nil {
		now = s.past.Time
	}
	for i, q := range queries {
		if err := s.bind(s.session, q.tree.UsesSeq); err != nil {
			return err
		}
		if err := s.session.Check(q.sql, 0); err != nil {
			return inRecency(err)
		}
		relevant, err := s.reporter.Relevant(ctx, report.Question{Tree: q.tree, Now: schema.TimeValue(now)},
			options.Mode, explain)
		if err != nil {
			return err
		}
		results[texts[i]] = reportRows(s.reporter.Describe(relevant, options))
		// Only the joint set is safe from the sources that it leaves out.
		if options.Mode == report.Single {
			relevant = relevance.Everyone(s.cut.Sources, s.tables)
			relevant.Doubts = []relevance.Doubt{relevance.IrregularShape}
		}
		// Their recencies are among the rows, and never stop moving.
		relevant.Scope = relevant.During(recency.Always)
		s.behindReports.Include(relevant)
	}
	return s.session.BindFunction(sqltree.RecencyFunction, results)
}

// reportRows has a row for each source of a report, the stalest group first.
func reportRows(r *report.Report) *schema.Rowset {
	entries := slices.Concat(r.NeverReported.Sources, r.Exceptional.Sources, r.Normal.Sources)
	firstExceptional, firstNormal := r.NeverReported.Count, r.NeverReported.Count+r.Exceptional.Count
	pending := map[string]bool{}
	for _, e := range r.Pending.Sources {
		pending[e.Source] = true
	}
	return &schema.Rowset{Columns: recencyColumns, Len: len(entries), Row: func(i int, cells []schema.Value) bool {
		cells[0].SetText(entries[i].Source)
		cells[1], cells[2] = entries[i].Recency.Value(), schema.BoolValue(firstExceptional <= i && i < firstNormal)
		cells[3] = schema.BoolValue(pending[entries[i].Source])
		return true
	}}
}

func (s *snapshot) question(request Request) report.Question {
	if s.params != nil {
		request.Params = s.params
	}
	return report.Question{
		Tree: s.query.tree, Params: request.Params, Now: s.now, Foreign: request.Engine == Trino, Plan: s.plan,
	}
}

// relevant returns the sources that a mode lists for the user's query.
func (s *snapshot) relevant(
	ctx context.Context, request Request, mode report.Mode, explain bool,
) (relevance.Result, error) {
	result, err := s.reporter.Relevant(ctx, s.question(request), mode, explain)
	if result.Exact() {
		result.Doubts = nil
	}
	result.Include(s.behindReports)
	return result, err
}

// report fills in the answer's report, unless that is done or not wanted. It does not use the answer's session.
func (a *Answer) report(ctx context.Context, request Request) (err error) {
	if a.Report != nil || request.Report.Mode == report.Off {
		return nil
	}
	began := time.Now()
	if a.Relevant, err = a.snapshot.relevant(ctx, request, request.Report.Mode, false); err == nil {
		a.Report, a.Stats.Reporting = a.snapshot.reporter.Describe(a.Relevant, request.Report), time.Since(began)
	}
	return err
}
