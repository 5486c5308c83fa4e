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

// oldest returns the least time of the table's sorted rows that have not expired, or an earlier one.
func (t Table) oldest() (oldest time.Time, ok bool) {
	least := int64(math.MaxInt64)
	for _, run := range t.Runs {
		for _, f := range run.Files {
			times := f.TimesOf(t.Time)
			for _, e := range t.Expiries {
				if e.Column == t.Time && e.Seq >= run.Through {
					times.Least = max(times.Least, e.Before)
				}
			}
			if times.Least <= times.Greatest {
				least = min(least, times.Least)
			}
		}
	}
	// The least of an unknown range is before any time that a row can have.
	return time.UnixMicro(max(least, time.Time{}.UnixMicro())), least < math.MaxInt64
}

func (p *planner) wantExpiry(t *table) {
	if t.Retain == 0 {
		return
	}
	oldest, ok := t.oldest()
	if !ok {
		return
	}
	start := oldest.Add(t.Retain).Add(manifest.ExpiryGrain(t.Retain))
	if start.Sub(p.Now) > forever {
		return
	}
	// Rows that come already too old wait for the next round.
	for _, e := range t.Expiries {
		if next := time.UnixMicro(e.Before).Add(t.Retain); !next.After(p.Now) {
			start = later(start, next.Add(manifest.ExpiryGrain(t.Retain)))
		}
	}
	p.want(Task{Expire, t.ID}, want{
		motive: forBound, start: start, why: fmt.Sprintf("it keeps rows for %s", duration.Approx(t.Retain)),
	})
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
