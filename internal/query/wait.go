package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// IncompleteError refuses a query whose joint report does not reach the request's WaitThrough.
type IncompleteError struct {
	Through  recency.Instant
	Snapshot Snapshot
	Report   *report.Report

	tables []*schema.Table
	scope  recency.Scope
	roster recency.Roster
	// rejects counts those of all tables.
	rejects int64
	// probed is set if other rows could make other sources relevant.
	probed bool
}

func (e *IncompleteError) Error() string {
	stamp := func(i recency.Instant) string { return i.Time().Format(time.RFC3339Nano) }
	cause := "no known source matters to it, but a new one could"
	switch stalest := e.Report.Stalest; {
	case e.Report.Rejected > 0:
		cause = fmt.Sprintf("it lacks rejected rows or has gaps (%d in hitherto.rejects); see hitherto rejects list",
			e.Report.Rejected)
	case stalest.Recency != recency.Never:
		cause = fmt.Sprintf("%q has reported only through %s", stalest.Source, stamp(stalest.Recency))
	case stalest.Source != "":
		cause = fmt.Sprintf("%q has never reported", stalest.Source)
	}
	return fmt.Sprintf("the answer is not complete through %s: %s", stamp(e.Through), cause)
}

// Code returns refusal.Incomplete.
func (e *IncompleteError) Code() refusal.Code { return refusal.Incomplete }

// checkComplete holds the answer to the request's WaitThrough.
func (a *Answer) checkComplete(ctx context.Context, request Request) error {
	s, began := &a.snapshot, time.Now()
	relevant, err := s.relevant(ctx, request, report.Joint, false)
	if err != nil {
		return err
	}
	joint := s.reporter.Describe(relevant, report.Options{
		Mode: report.Joint, Outliers: request.Report.Outliers, List: request.Report.List,
	})
	if cmp.Or(request.Report.Mode, report.Joint) == report.Joint {
		a.Report, a.Stats.Reporting = joint, time.Since(began)
	}
	a.Rejected = joint.Rejected > 0
	a.Incomplete = !joint.Reaches(*request.WaitThrough)
	if !a.Incomplete || request.AllowIncomplete {
		return nil
	}
	// Nobody should wait for a query that could never run.
	if request.Engine != Trino && !a.Stats.Series {
		if err := cmp.Or(s.dropPaths(), s.session.Check(s.query.sql, len(request.Params))); err != nil {
			return err
		}
	}
	sources := s.cut.Sources
	return &IncompleteError{
		*request.WaitThrough, a.Snapshot, joint, s.tables, relevant.Scope, sources.Roster(), sources.Rejected(),
		relevant.Probed,
	}
}

// Await returns once there is an upload after which the refused query may be complete.
func (r *Runner) Await(ctx context.Context, e *IncompleteError) error {
	for seq := e.Snapshot.Seq; ; {
		head, err := r.store.HeadAfter(ctx, seq)
		if err != nil || e.mayPass(head, r.store.Now()) {
			return err
		}
		seq = head.Seq
	}
}

// mayPass spares most uploads an analysis: while the same sources matter, the stalest of them has to move.
func (e *IncompleteError) mayPass(head storage.Cut, now time.Time) bool {
	return e.probed || !e.roster.IsCurrent(head.Sources) || head.Sources.Rejected() != e.rejects ||
		!head.Fleet(now).HoldsBack(e.scope, e.Report.Stalest.Source, e.Through) ||
		slices.ContainsFunc(e.tables, func(t *schema.Table) bool {
			return !t.IsSystem() && head.Tables.ByID(t.ID) != t
		})
}
