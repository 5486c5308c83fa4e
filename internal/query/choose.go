package query

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// Rough costs of scanning a column, which only have to rank a query's snapshots.
const (
	queryCost = time.Millisecond
	fileCost  = 200 * time.Microsecond
	rowCost   = 3 * time.Nanosecond
	// probeCost is added for each authority row once any update might supersede it.
	probeCost = 10 * time.Nanosecond
	// updateCost is for each update of a keyed table, and unsortedCost for each row still in the log.
	updateCost   = 150 * time.Nanosecond
	unsortedCost = 150 * time.Nanosecond
)

const defaultLeeway = 3 * time.Millisecond

// choose returns the cheapest cut that the request allows, or a fresher one that costs hardly more.
func (s *snapshot) choose(request Request, now time.Time, leeway time.Duration) (store.Cut, time.Duration) {
	cuts := slices.DeleteFunc(s.view.Cuts(s.tables), func(c store.Cut) bool {
		// An upload that seems to be from the future may be of any age: the clock was set back.
		age := now.Sub(c.LeftOut)
		return !c.LeftOut.IsZero() && (c.Seq < request.After || age < 0 || age >= request.MaxStaleness)
	})
	costs := make([]time.Duration, len(cuts))
	for _, t := range s.tables {
		var counted schema.Seq
		var unsorted int64
		for i, cut := range cuts {
			unsorted, counted = unsorted+s.view.UnsortedSize(t, counted, cut.Seq).Rows, cut.Seq
			costs[i] += scanCost(t, s.view.Runs(t, cut), unsorted)
		}
	}
	cheapest := slices.Min(costs)
	best := len(cuts) - 1
	for costs[best] > cheapest+max(cheapest/10, leeway) {
		best--
	}
	return cuts[best], queryCost + costs[best]
}

func scanCost(t *schema.Table, runs []catalog.Run, unsorted int64) time.Duration {
	var authority int64
	updates, files := unsorted, int(min(unsorted, 1))
	for _, run := range runs {
		rows, _ := run.Size()
		if files += len(run.Files); run.Stage == catalog.Authority {
			authority = rows
		} else {
			updates += rows
		}
	}
	cost := time.Duration(files)*fileCost + time.Duration(authority+updates)*rowCost + time.Duration(unsorted)*unsortedCost
	if t.Keyed() && updates > 0 {
		cost += time.Duration(authority)*probeCost + time.Duration(updates)*updateCost
	}
	return cost
}
