package schedule

import (
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// The pipeline is far behind, and uploads have to wait, at any of these. A time counts only
// for bytes that are past their own bound, since a model that one stall has misled could refuse all.
const (
	// maxSortTime is the work in the log, which a fresh query has much of to do too.
	maxSortTime = 10 * time.Second
	maxRuns     = 4 * MaxFanIn
	// maxFoldTime is the work in a table's updates, if they are also larger than its authority.
	maxFoldTime = time.Minute
)

// maxRetryAfter is short, since a refusal costs little,
// and a prediction that is too long would leave the pipeline idle.
const maxRetryAfter = 5 * time.Second

// Refusal is why uploads have to wait.
type Refusal struct {
	Why        string
	RetryAfter time.Duration
}

// Refusals holds those for single tables, and under 0 one for all.
type Refusals map[schema.TableID]Refusal

// Of returns the one that holds for a table, if any does.
func (r Refusals) Of(table schema.TableID) (Refusal, bool) {
	if all, refused := r[0]; refused {
		return all, true
	}
	own, refused := r[table]
	return own, refused
}

// Refuse returns the tables that are too far behind to take more rows, with the limits at a share of those above.
func Refuse(s State, share float64) Refusals {
	refusals, limit := Refusals{}, time.Duration(share*float64(maxSortTime))
	work := s.Predict(Step{Task: Task{Kind: Sort}})
	if work > limit && s.Unsorted.Bytes >= sortBytes {
		refusals[0] = Refusal{
			fmt.Sprintf("the pipeline has %s of sorting to do", duration.Approx(work)),
			min(maxRetryAfter, work-limit+time.Second),
		}
	}
	for _, t := range s.Tables {
		if lag, why := s.lag(t); lag >= share {
			refusals[t.ID] = Refusal{fmt.Sprintf("table %s has %s", t.Name, why), maxRetryAfter}
		}
	}
	return refusals
}

// lag returns how far a table is along the way to being refused uploads.
func (s State) lag(t Table) (share float64, why string) {
	if t.ID == schema.Streams.ID {
		return 0, "" // its runs follow the cuts of the other tables
	}
	runs := updates(t.Runs)
	if len(runs) == 0 {
		return 0, ""
	}
	work := cost.WorkOn(runs)
	work.Runs = min(work.Runs, MaxFanIn)
	took := s.Model(Task{Fold, t.ID}).Time(work)
	share = min(float64(took)/float64(maxFoldTime), work.Bytes/float64(max(boundBytes, t.authority().RawBytes())))
	// To wait would not help a fold that needs a damaged file.
	if share > float64(len(runs))/maxRuns && !slices.ContainsFunc(manifest.Files(t.Runs), s.Unreadable) {
		return share, duration.Approx(took) + " of folding to do"
	}
	return float64(len(runs)) / maxRuns, fmt.Sprintf("%d update files", len(runs))
}
