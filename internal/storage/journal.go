package storage

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	retryDelay  = 5 * time.Second
	recentSteps = 32
	// A task that cannot get around a damaged file is tried again after blockedDelay, in 1/blockedShare of the time.
	blockedDelay, blockedShare = time.Minute, 20
)

// Progress is a step that has started.
type Progress struct {
	schedule.Step
	Predicted time.Duration
	// Took and Written, the bytes of its new files, are set when it is done.
	Took    time.Duration
	Written int64

	// ended is closed at its end, and after is that of the step that it commits after, if any.
	ended, after chan struct{}
}

// Totals adds up the steps of one kind since the store was opened.
type Totals struct {
	Steps, Written int64
	Took           time.Duration
}

// Journal is what the pipeline is doing, and has done.
type Journal struct {
	// Recent is oldest first.
	Running, Recent []Progress
	Totals          map[schedule.Kind]Totals
	// Failure is why a task failed that has not succeeded since, or nil.
	Failure error
}

type journal struct {
	mu      sync.Mutex
	running []*Progress
	recent  []Progress
	totals  map[schedule.Kind]Totals
	failed  map[schedule.Task]failure
}

type failure struct {
	at  time.Time
	err error
	// took is how long it ran. blocked is set if it has met the same damage before.
	took    time.Duration
	blocked bool
}

// damaged returns the file that it has failed on, or one with no name.
func (f failure) damaged() tablefile.File {
	if d, ok := errors.AsType[*tablefile.Damage](f.err); ok {
		return d.File
	}
	return tablefile.File{}
}

func (j *journal) begin(p Progress) *Progress {
	j.mu.Lock()
	defer j.mu.Unlock()
	p.ended = make(chan struct{})
	for _, other := range j.running {
		if other.Task == (schedule.Task{Kind: schedule.Fold, Table: p.After}) {
			p.after = other.ended
		}
	}
	j.running = append(j.running, &p)
	return &p
}

// abandon forgets a step that was cancelled.
func (j *journal) abandon(p *Progress) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.running = slices.DeleteFunc(j.running, func(other *Progress) bool { return other == p })
	close(p.ended)
}

// end records what came of a step.
func (j *journal) end(p *Progress, o outcome, tables schema.Tables) {
	j.abandon(p)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.failed == nil {
		j.failed, j.totals = map[schedule.Task]failure{}, map[schedule.Kind]Totals{}
	}
	if o.err != nil {
		f := failure{at: time.Now(), err: o.err, took: o.took}
		f.blocked = f.damaged().Name != "" && f.damaged().Name == j.failed[p.Task].damaged().Name
		j.failed[p.Task] = f
		return
	}
	// A fold has taken whatever a merge failed on.
	maps.DeleteFunc(j.failed, func(task schedule.Task, _ failure) bool {
		return task == p.Task || task.Table == p.Table && p.Kind == schedule.Fold ||
			task.Table != 0 && tables.ByID(task.Table) == nil
	})
	done, total := *p, j.totals[p.Kind]
	done.Took, done.Written, done.Runs = o.took, o.written, nil
	j.recent = append(j.recent[max(0, len(j.recent)+1-recentSteps):], done)
	j.totals[p.Kind] = Totals{total.Steps + 1, total.Written + o.written, total.Took + o.took}
}

// tasks returns the steps in progress, and the tasks that have just failed.
func (j *journal) tasks(unreadable func(tablefile.File) bool) (running []schedule.Step, failed []schedule.Task) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, p := range j.running {
		running = append(running, p.Step)
	}
	for task, f := range j.failed {
		delay := retryDelay
		if f.blocked && unreadable(f.damaged()) {
			delay = max(blockedDelay, blockedShare*f.took)
		}
		if time.Since(f.at) < delay {
			failed = append(failed, task)
		}
	}
	return running, failed
}

// Journal returns the pipeline's.
func (p *Pipeline) Journal() Journal {
	if leaders := p.runner.Crew().Journal; leaders != nil {
		return *leaders
	}
	j := &p.journal
	j.mu.Lock()
	defer j.mu.Unlock()
	out := Journal{Recent: slices.Clone(j.recent), Totals: maps.Clone(j.totals)}
	for _, p := range j.running {
		out.Running = append(out.Running, *p)
	}
	var latest time.Time
	for _, f := range j.failed {
		if f.at.After(latest) {
			latest, out.Failure = f.at, f.err
		}
	}
	return out
}
