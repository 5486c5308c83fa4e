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

// IncompleteError refuses a query whose joint report does not say what the request waits for.
type IncompleteError struct {
	// Missed names the options that it falls short of.
	Missed   []string
	Snapshot Snapshot
	Report   *report.Report

	// goal is one of those in words. The source that is furthest from it holds back the scope.
	goal     string
	furthest recency.Entry
	scope    recency.Scope
	tables   []*schema.Table
	roster   recency.Roster
	// rejects counts those of all tables.
	rejects int64
	// probed is set if other rows could make other sources relevant.
	probed bool
}

func (e *IncompleteError) Error() string {
	cause := "no known source matters to it, but a new one could"
	switch stalest := e.furthest; {
	case e.Report.Rejected > 0:
		cause = fmt.Sprintf("it lacks rejected rows or has gaps (%d in hitherto.rejects); see hitherto rejects list",
			e.Report.Rejected)
	case stalest.Source == "":
	case stalest.Recency != recency.Never:
		cause = fmt.Sprintf("%q has reported only through %s", stalest.Source, stamp(stalest.Recency))
	default:
		cause = fmt.Sprintf("%q has never reported", stalest.Source)
	}
	return fmt.Sprintf("the answer is not %s: %s", e.goal, cause)
}

func stamp(i recency.Instant) string { return i.Time().Format(time.RFC3339Nano) }

// Code returns refusal.Incomplete.
func (e *IncompleteError) Code() refusal.Code { return refusal.Incomplete }

// checkComplete holds the answer to the request's Wait.
func (a *Answer) checkComplete(ctx context.Context, request Request) error {
	s, began := &a.snapshot, time.Now()
	clock := s.query.tree.RunningClock()
	if request.WaitFinal && clock != "" {
		return refusal.Errorf(refusal.BadRequest, "%s would move on while the query waits to be final; use now()",
			clock)
	}
	relevant, err := s.relevant(ctx, request, report.Joint, false)
	if err != nil {
		return err
	}
	joint := s.reporter.Describe(relevant, report.Options{
		Mode: report.Joint, Outliers: request.Report.Outliers, List: request.Report.List,
	})
	if cmp.Or(request.Report.Mode, report.Joint) == report.Joint {
		a.Relevant, a.Report, a.Stats.Reporting = relevant, joint, time.Since(began)
	}
	e := &IncompleteError{
		Snapshot: a.Snapshot, Report: joint, tables: s.tables, roster: s.cut.Sources.Roster(),
		rejects: s.cut.Sources.Rejected(), probed: relevant.Probed,
	}
	through := request.WaitThrough
	if through != nil && !joint.Reaches(*through) {
		e.Missed, e.goal, e.furthest = []string{"wait_through"}, "complete through "+stamp(*through), joint.Stalest
		e.scope = relevant.During(recency.Period{First: recency.Never, Last: through.Less(1)})
	}
	if request.WaitFinal && !joint.Final {
		e.Missed, e.goal, e.furthest = append(e.Missed, "wait_final"), "final", joint.Pending.Stalest
		e.scope = relevant.Scope
	}
	if e.Missed != nil && joint.Rejected > 0 {
		e.Missed = append(e.Missed, "rejected")
	}
	hopeless := request.WaitFinal && joint.Unbounded != ""
	a.Missed = e.Missed
	if !hopeless && (e.Missed == nil || request.AllowIncomplete) {
		return nil
	}
	// Nobody should wait for a query that could never run.
	if request.Engine != Trino && !a.Stats.Series {
		if err := cmp.Or(s.dropPaths(), s.session.Check(s.query.sql, len(request.Params))); err != nil {
			return err
		}
	}
	if hopeless {
		return refusal.Errorf(refusal.BadRequest, "the answer can never be final, as %s; "+
			"limit the time of every table in the query, or wait through a time", joint.Unbounded)
	}
	return e
}

// Await returns once there is an upload after which the refused query may be complete.
func (r *Runner) Await(ctx context.Context, e *IncompleteError) error {
	for seq := e.Snapshot.Seq; ; {
		head, err := r.store.HeadAfter(ctx, seq)
		if err != nil || e.mayPass(r.store.Within(head, r.limit), r.store.Now()) {
			return err
		}
		seq = head.Seq
	}
}

// mayPass spares most uploads an analysis: while the same sources matter, the stalest of them has to move.
func (e *IncompleteError) mayPass(head storage.Cut, now time.Time) bool {
	return e.probed || !e.roster.IsCurrent(head.Sources) || head.Sources.Rejected() != e.rejects ||
		!head.Fleet(now).Awaits(e.scope, e.furthest.Source) ||
		slices.ContainsFunc(e.tables, func(t *schema.Table) bool {
			return !t.IsSystem() && head.Tables.ByID(t.ID) != t
		})
}
