package query

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/client"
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
	Plan     client.Plan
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
	Table *schema.Table
	// Hidden is set if its files have rows outside the limit. Nothing is then said of them.
	Hidden bool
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

// Explain does all for a query but run it. With analyze it does that too, and drops the rows.
func (r *Runner) Explain(ctx context.Context, request Request, analyze bool) (*Explanation, error) {
	if request.Engine == Trino {
		return nil, refusal.Errorf(refusal.BadRequest, "only the local engine's queries can be explained")
	}
	plan, err := r.bypass(ctx, request, analyze)
	if err != nil {
		return nil, err
	}
	a, err := r.open(ctx, request, true)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	s := &a.snapshot
	checked := s.query.sql
	if s.rolled != nil { // and so some tables are not bound
		checked = s.sql
	}
	if err := s.session.Check(checked, len(request.Params)); a.refusesRollups(err) {
		request.unrolled = true
		return r.Explain(ctx, request, analyze)
	} else if err != nil {
		return nil, err
	}
	e := &Explanation{Snapshot: a.Snapshot, Curve: r.curve(a)}
	for _, t := range s.tables {
		read := TableRead{Table: t, Hidden: r.limit.Sifts(t), Stages: s.stored.Stages(t, s.cut)}
		for i, sc := range s.scansOf(t) {
			if read.Hidden {
				break
			}
			rows, err := sc.RowsRead()
			if err != nil {
				return nil, err
			}
			if read.RowsRead += rows; i == 0 {
				read.Skipped = sc.Skipped
			}
		}
		e.Tables = append(e.Tables, read)
	}
	sifted := slices.ContainsFunc(s.tables, r.limit.Sifts)
	if plan == nil && (analyze || !sifted) {
		if plan, err = r.planOnEngine(ctx, a, analyze); err != nil {
			return nil, err
		}
	}
	if plan != nil {
		e.Plan = *plan
	}
	if sifted { // even its shape follows from the least and greatest values in the files
		e.Plan.Root = nil
		e.Plan.Notes = []string{"The plan is not shown, as it depends on rows that this token cannot see."}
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
	if a.snapshot.past != nil {
		return []Prediction{{a.Snapshot.Seq, a.Snapshot.Staleness, a.Stats.Predicted}}
	}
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

// Public returns the explanation as clients get it.
func (e *Explanation) Public() client.Explanation {
	out := client.Explanation{
		Plan: e.Plan, Snapshot: e.Snapshot.Public(), Report: e.Report.Public(),
		Tables: []client.TableRead{}, Reasons: []client.Reason{}, Doubts: []string{},
	}
	for _, t := range e.Tables {
		out.Tables = append(out.Tables, client.TableRead{
			Name: t.Table.Name, Hidden: t.Hidden, Stages: PublicStages(t.Stages),
			Skipped: client.StageSize(t.Skipped), RowsRead: t.RowsRead,
		})
	}
	for _, p := range e.Curve {
		out.Curve = append(out.Curve, client.Prediction{
			Seq: int64(p.Seq), StalenessSeconds: p.Staleness.Seconds(), PredictedMS: milliseconds(p.Time),
		})
	}
	for _, reason := range e.Reasons {
		out.Reasons = append(out.Reasons, client.Reason{
			Table: reason.Table.Name, Alias: reason.Alias, SQL: reason.SQL, Group: report.PublicGroup(reason.Sources),
		})
	}
	for _, doubt := range e.Doubts {
		out.Doubts = append(out.Doubts, string(doubt))
	}
	return out
}

// Public returns the snapshot as clients get it.
func (s Snapshot) Public() client.Snapshot {
	return client.Snapshot{
		Seq: int64(s.Seq), AsOf: recency.At(s.AsOf).Time(), StalenessSeconds: s.Staleness.Seconds(), Past: s.Past,
	}
}

// PublicStages returns the sizes of a table's stages as clients get them.
func PublicStages(sizes map[manifest.Stage]storage.StageSize) map[client.Stage]client.StageSize {
	out := map[client.Stage]client.StageSize{}
	for stage, size := range sizes {
		out[client.Stage(stage)] = client.StageSize(size)
	}
	return out
}
