package query

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/query/relevance"
	"github.com/hitherto-db/hitherto/internal/query/report"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// Explanation says what a query would read, and why its report would list what it does.
type Explanation struct {
	Snapshot Snapshot
	Tables   []TableRead
	// Report is nil if the request turned it off.
	Report  *report.Report
	Reasons []Reason
	Doubts  []relevance.Doubt
}

// TableRead is the part of a table that is in a snapshot.
type TableRead struct {
	Table  *schema.Table
	Stages map[catalog.Stage]store.StageSize
}

// Reason is the sources that matter through one mention of a table, and a query that finds them.
type Reason struct {
	relevance.Occurrence
	SQL     string
	Sources recency.Group
}

// Explain does all for a query but run it.
func (r *Runner) Explain(ctx context.Context, request Request) (*Explanation, error) {
	a, err := r.open(ctx, request, true)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	s := &a.snapshot
	if err := s.session.Check(s.query.sql, len(request.Params)); err != nil {
		return nil, err
	}
	e := &Explanation{Snapshot: a.Snapshot}
	for _, t := range s.tables {
		e.Tables = append(e.Tables, TableRead{t, s.view.Stages(t, s.cut)})
	}
	if request.Report.Mode == report.Off {
		return e, nil
	}
	relevant, err := s.relevant(ctx, request, request.Report.Mode, true)
	if err != nil {
		return nil, err
	}
	e.Report, e.Doubts = s.reporter.Describe(relevant, request.Report), relevant.Doubts
	for _, reason := range relevant.Reasons {
		e.Reasons = append(e.Reasons, Reason{reason.Occurrence, reason.SQL, s.cut.Sources.Stalest(reason.Set, request.Report.List)})
	}
	return e, nil
}
