package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/report"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
)

// IncompleteError refuses a query whose joint report does not reach the request's WaitThrough.
type IncompleteError struct {
	Through  recency.Instant
	Snapshot Snapshot
	Report   *report.Report

	tables []*schema.Table
	// probed is set if other rows could make other sources relevant.
	probed bool
}

func (e *IncompleteError) Error() string {
	stamp := func(i recency.Instant) string { return i.Time().Format(time.RFC3339Nano) }
	cause := "no known source matters to it, but a new one could"
	if stalest := e.Report.Stalest; stalest.Recency != recency.Never {
		cause = fmt.Sprintf("%q has reported only through %s", stalest.Source, stamp(stalest.Recency))
	} else if stalest.Source != "" {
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
	joint := s.reporter.Describe(relevant, report.Options{Mode: report.Joint, Outliers: request.Report.Outliers, List: request.Report.List})
	if cmp.Or(request.Report.Mode, report.Joint) == report.Joint {
		a.Report, a.Stats.Reporting = joint, time.Since(began)
	}
	if a.Incomplete = !joint.Reaches(*request.WaitThrough); !a.Incomplete || request.AllowIncomplete {
		return nil
	}
	// Nobody should wait for a query that could never run.
	if request.Engine != Trino {
		if err := s.session.Check(s.query.sql, len(request.Params)); err != nil {
			return err
		}
	}
	return &IncompleteError{*request.WaitThrough, a.Snapshot, joint, s.tables, relevant.Probed}
}

// Await returns once there is an upload after which the refused query may be complete.
func (r *Runner) Await(ctx context.Context, e *IncompleteError) error {
	for seq := e.Snapshot.Seq; ; {
		head, err := r.store.HeadAfter(ctx, seq)
		if err != nil || e.mayPass(head) {
			return err
		}
		seq = head.Seq
	}
}

// mayPass spares most uploads an analysis: while the same sources matter, the stalest of them has to move.
func (e *IncompleteError) mayPass(head store.Cut) bool {
	stalest := head.Sources.Source(e.Report.Stalest.Source)
	return e.probed || head.Sources.Known() != e.Report.Known || e.Report.Relevant() == 0 ||
		stalest.Recency >= e.Through || stalest.State(e.Through) == recency.Retired ||
		slices.ContainsFunc(e.tables, func(t *schema.Table) bool { return !t.IsSystem() && head.Tables.ByID(t.ID) != t })
}
