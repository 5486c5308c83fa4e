package schedule

import (
	"fmt"
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// These hold whether or not anybody is waiting.
const (
	// A restart has to read the unsorted uploads.
	sortBytes   = 32 << 20
	sortUploads = 20_000
	sortAge     = 10 * time.Second
	// The sources' runs are divided at every cut, so each stretch of them gets only a few.
	sourceRuns = 4

	// Once they have had foldGathering to gather, updates are folded if they are 1/foldShare of
	// what that rewrites, or have waited foldPatience times as long as it takes.
	foldGathering = 30 * time.Second
	foldShare     = 2
	foldPatience  = 100
)

func (p *planner) wantLogBounds() {
	switch u, sort := p.Unsorted, (Task{Kind: Sort}); {
	case u.Bytes >= sortBytes || u.Uploads >= sortUploads:
		p.want(sort, want{motive: forBound, start: p.Now, due: p.Now, why: "the upload log is long"})
	case u.Uploads > 0:
		p.want(sort, want{
			motive: forTidiness, start: p.after(u.Since, sortAge),
			why: "uploads wait at most " + duration.Approx(sortAge),
		})
	}
}

func (p *planner) wantBounds(t *table) {
	idle := 0
	for _, s := range t.Stretches {
		if n := len(s.Updates()); t.ID != schema.Streams.ID {
			idle += n
		} else if n >= sourceRuns {
			idle = MaxFanIn
		}
	}
	if idle >= MaxFanIn {
		p.want(Task{Merge, t.ID}, want{
			motive: forBound, start: p.Now, due: p.dueUnlessBehind(t), why: "it has many update files",
		})
	}
	// A fold goes by the definition that is sorted.
	if t.Version <= p.Sorted && t.authority().Untidy(t.Table.Table, p.Unreadable) {
		p.want(Task{Fold, t.ID}, want{
			motive: forTidiness, start: p.Now, why: "its windows of time need arranging", alone: true,
		})
	}
	first, ok := t.authority().History().FirstLapse(t.History)
	if ok && !first.After(p.Now) {
		p.want(Task{Fold, t.ID}, want{
			motive: forTidiness, start: p.Now, why: "some of its history is no longer wanted", alone: true,
		})
	}
	runs := t.foldable(0)
	if runs == nil {
		return
	}
	task, work, since := Task{Fold, t.ID}, cost.WorkOn(runs), updates(runs)[0].Since
	if (work.Bytes+expiredBytes(runs))*foldShare >= work.Base {
		w := want{
			motive: forTidiness, start: p.after(since, foldGathering),
			why: "its updates are large beside what they change",
		}
		if work.Bytes >= boundBytes {
			w.motive, w.due = forBound, p.dueUnlessBehind(t)
		}
		p.want(task, w)
	}
	wait := max(foldGathering, foldPatience*p.Model(task).Time(work))
	p.want(task, want{
		motive: forTidiness, start: p.after(since, wait),
		why: "nobody is waiting, so updates gather for " + duration.Approx(wait),
	})
}

// boundBytes is the size from which a table's updates matter to the disk.
const boundBytes = 256 << 20

// dueUnlessBehind lets the steps that keep a table within bounds give way to queries,
// until it is half way to refusing uploads.
func (p *planner) dueUnlessBehind(t *table) time.Time {
	if lag, _ := p.lag(t.Table); lag >= 0.5 {
		return p.Now
	}
	return time.Time{}
}

func expiredBytes(runs []manifest.Run) (bytes float64) {
	expiries := manifest.Expiries(runs)
	for _, f := range runs[0].Files {
		if runs[0].Fate(f, expiries) == manifest.Expired {
			bytes += float64(f.RawBytes)
		}
	}
	return bytes
}

// firstExpiry returns when the first of the table's sorted rows is past its retention, or an earlier time.
// It leaves out those that have expired.
func (t Table) firstExpiry() (first time.Time, ok bool) {
	next, least := t.ExpiryAt(time.Time{}), int64(math.MaxInt64)
	for number, kept := range t.Retentions() {
		for _, run := range t.Runs {
			for i := 0; kept > 0 && i < len(run.Files); i++ {
				oldest := run.Files[i].OldestIn(&next, number)
				for _, e := range t.Expiries {
					if e.Column == t.Time && e.Conditions == next.Conditions && e.Seq >= run.Through {
						oldest = max(oldest, e.BeforeIn(number))
					}
				}
				if oldest <= run.Files[i].TimesOf(t.Time).Greatest && oldest < math.MaxInt64 {
					// The least of an unknown range is before any time that a row can have.
					least = min(least, max(oldest, time.Time{}.UnixMicro())+kept.Microseconds())
				}
			}
		}
	}
	return time.UnixMicro(least), least < math.MaxInt64
}

func (p *planner) wantExpiry(t *table) {
	kept := t.LeastRetention()
	if kept == 0 {
		return
	}
	first, ok := t.firstExpiry()
	start := first.Add(manifest.ExpiryGrain(kept))
	if !ok || start.Sub(p.Now) > forever {
		return
	}
	// Rows that come already too old wait for the next round.
	for _, e := range t.Expiries {
		if last := time.UnixMicro(e.Latest()).Add(kept); !last.After(p.Now) {
			start = later(start, last.Add(manifest.ExpiryGrain(kept)))
		}
	}
	p.want(Task{Expire, t.ID}, want{
		motive: forBound, start: start, why: fmt.Sprintf("it keeps rows for %s", duration.Approx(kept)),
	})
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
