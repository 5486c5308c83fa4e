package query

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/query/relevance"
	"github.com/hitherto-db/hitherto/internal/query/report"
	"github.com/hitherto-db/hitherto/internal/query/sqltree"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

var recencyColumns = []schema.Column{{Name: "source", Type: schema.Text}, {Name: "recency", Type: schema.Timestamp}, {Name: "exceptional", Type: schema.Boolean}}

// parseReported parses the queries that a query passes to recency().
func (r *Runner) parseReported(session *engine.Session, p parsed) ([]parsed, error) {
	reported := make([]parsed, len(p.tree.Reported))
	for i, sql := range p.tree.Reported {
		var err error
		if reported[i], err = r.parsed.get(session, sql); err == nil && len(reported[i].tree.Reported) > 0 {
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
func (s *snapshot) bindReported(ctx context.Context, texts []string, queries []parsed, options report.Options, explain bool) error {
	if options.List = -1; options.Mode == report.Off {
		options.Mode = report.Joint
	}
	results := map[string]*engine.Rowset{}
	for i, q := range queries {
		if err := s.bind(q.tree.UsesSeq); err != nil {
			return err
		}
		if err := s.session.Check(q.sql, 0); err != nil {
			return inRecency(err)
		}
		relevant, err := s.reporter.Relevant(ctx, q.tree, nil, options.Mode, explain)
		if err != nil {
			return err
		}
		if err := s.session.StartClock(); err != nil {
			return err
		}
		results[texts[i]] = reportRows(s.reporter.Describe(relevant, options))
		// Only the joint set is safe from the sources that it leaves out.
		if options.Mode == report.Single {
			relevant = relevance.Result{Set: s.cut.Sources.Everyone(), Open: true, Doubts: []relevance.Doubt{relevance.IrregularShape}}
		}
		s.behindReports.Include(relevant)
	}
	return s.session.BindFunction(sqltree.RecencyFunction, results)
}

// reportRows has a row for each source of a report, the stalest group first.
func reportRows(r *report.Report) *engine.Rowset {
	entries := slices.Concat(r.NeverReported.Sources, r.Exceptional.Sources, r.Normal.Sources)
	firstExceptional, firstNormal := r.NeverReported.Count, r.NeverReported.Count+r.Exceptional.Count
	return &engine.Rowset{Columns: recencyColumns, Len: len(entries), Row: func(i int, cells []schema.Value) bool {
		cells[0].SetText(entries[i].Source)
		cells[1], cells[2] = entries[i].Recency.Value(), schema.BoolValue(firstExceptional <= i && i < firstNormal)
		return true
	}}
}

// relevant returns the sources that a mode lists for the user's query.
func (s *snapshot) relevant(ctx context.Context, request Request, mode report.Mode, explain bool) (relevance.Result, error) {
	result, err := s.reporter.Relevant(ctx, s.query.tree, request.Params, mode, explain)
	if result.Exact() {
		result.Doubts = nil
	}
	result.Include(s.behindReports)
	return result, err
}

// report fills in the answer's report, and holds the answer to the request's WaitThrough.
func (a *Answer) report(ctx context.Context, request Request) error {
	s, options := &a.snapshot, request.Report
	if request.WaitThrough != nil {
		relevant, err := s.relevant(ctx, request, report.Joint, false)
		if err != nil {
			return err
		}
		joint := s.reporter.Describe(relevant, report.Options{Mode: report.Joint, Outliers: options.Outliers, List: options.List})
		if a.Incomplete = !joint.Reaches(*request.WaitThrough); a.Incomplete && !request.AllowIncomplete {
			// Nobody should wait for a query that could never run.
			if err := s.session.Check(s.query.sql, len(request.Params)); err != nil {
				return err
			}
			return &IncompleteError{*request.WaitThrough, a.Snapshot, joint, s.tables, relevant.Probed}
		}
		if options.Mode == "" || options.Mode == report.Joint {
			a.Report = joint
			return nil
		}
	}
	if options.Mode == report.Off {
		return nil
	}
	relevant, err := s.relevant(ctx, request, options.Mode, false)
	if err == nil {
		a.Report = s.reporter.Describe(relevant, options)
	}
	return err
}
