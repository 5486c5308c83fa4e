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
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// Explanation says what a query would read, and why its report would list what it does.
type Explanation struct {
	Snapshot Snapshot
	Tables   []TableRead
	// Curve has every snapshot that the query could read, whatever the request allows, from the freshest.
	Curve []Prediction
	// Report is nil if the request turned it off.
	Report  *report.Report
	Reasons []Reason
	Doubts  []relevance.Doubt
}

// Prediction is how long a query would take on one snapshot.
type Prediction struct {
	Seq             schema.Seq
	Staleness, Time time.Duration
}

// TableRead is the part of a table that is in a snapshot.
type TableRead struct {
	Table  *schema.Table
	Stages map[manifest.Stage]storage.StageSize
	// Skipped is the files that the conditions rule out.
	Skipped storage.StageSize
	// RowsRead counts those of the rest that are in the row groups or the ranges of keys which the conditions allow.
	RowsRead int64
}

// Reason is the sources that matter through one mention of a table, and a query that finds them.
type Reason struct {
	sqltree.Occurrence
	SQL     string
	Sources recency.Group
}

// Explain does all for a query but run it.
func (r *Runner) Explain(ctx context.Context, request Request) (*Explanation, error) {
	if request.Engine == Trino {
		return nil, refusal.Errorf(refusal.BadRequest, "only the local engine's queries can be explained")
	}
	a, err := r.open(ctx, request, true)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	s := &a.snapshot
	if err := s.session.Check(s.query.sql, len(request.Params)); err != nil {
		return nil, err
	}
	e := &Explanation{Snapshot: a.Snapshot, Curve: r.curve(a)}
	for _, t := range s.tables {
		read := TableRead{Table: t, Stages: s.stored.Stages(t, s.cut)}
		i := slices.IndexFunc(s.scans, func(sc scan) bool { return sc.table == t })
		if i >= 0 && !r.limit.Sifts(t) {
			read.Skipped = s.scans[i].Skipped
			if read.RowsRead, err = s.scans[i].RowsRead(); err != nil {
				return nil, err
			}
		}
		e.Tables = append(e.Tables, read)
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
		e.Reasons = append(e.Reasons, Reason{
			reason.Occurrence, reason.SQL, s.fleet().Stalest(reason.Scope, request.Report.List),
		})
	}
	return e, nil
}

func (r *Runner) curve(a *Answer) (curve []Prediction) {
	began := a.Snapshot.AsOf.Add(a.Snapshot.Staleness)
	for _, o := range slices.Backward(a.snapshot.options(Request{MaxStaleness: AnyStaleness},
		began, r.store.Models().Query(a.timing.shape))) {
		p := Prediction{Seq: o.Seq, Time: o.predicted}
		if !o.LeftOut.IsZero() {
			p.Staleness = began.Sub(o.LeftOut)
		}
		curve = append(curve, p)
	}
	return curve
}
