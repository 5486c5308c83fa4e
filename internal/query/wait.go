package query

import (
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
