package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// stepper carries out the steps that a policy has chosen: it divides each into jobs, and commits their output.
type stepper struct {
	replica   *Replica
	log       Log
	runner    Runner
	sequencer *sequencer
	learning  *Learning
	// committing puts the commits in one order.
	committing sync.Mutex
}

// outcome is what came of a step.
type outcome struct {
	took    time.Duration
	written int64
	err     error
}

// predict returns the time of a step. A sort may take only a part of the backlog.
func (s *stepper) predict(state schedule.State, step schedule.Step) time.Duration {
	if step.Kind != schedule.Sort {
		return state.Predict(step)
	}
	st := s.replica.State()
	cuts := s.nextSort(st.UnsortedCuts())
	first := st.uploads(cuts[0].Seq, cuts[min(1, len(cuts)-1)].Seq)
	return s.learning.stepModel(step.Task).Time(s.sortWork(first, state.Crowd))
}

func (s *stepper) run(ctx context.Context, step Progress) (o outcome) {
	began, worker := time.Now(), s.replica.Worker
	worker.Purge = step.Purge
	left := step.Due.Sub(step.Start)
	if left > 0 && step.Predicted >= schedule.ShortStep {
		worker.GiveWay = s.replica.Cores.Begin(began.Add(left), left-step.Predicted).GiveWay
	}
	v := s.replica.Snapshot()
	defer v.Release()
	var change manifest.Change
	switch step.Kind {
	case schedule.Sort:
		change, o.err = s.sort(ctx, v, worker)
	case schedule.Expire:
		t := v.Head().Tables.ByID(step.Table)
		if t != nil && t.LeastRetention() > 0 {
			o.err = s.expire(ctx, t, v.Now())
		}
	default:
		change, o.err = s.combine(ctx, v, worker, step)
	}
	for _, f := range change.Written() {
		o.written += f.Bytes
	}
	o.took = time.Since(began)
	return o
}

// combine does a merge or a fold.
func (s *stepper) combine(
	ctx context.Context, v *Snapshot, worker compact.Worker, step Progress,
) (change manifest.Change, err error) {
	began, t := time.Now(), v.state.Manifest.Tables.ByID(step.Table)
	if t == nil {
		return change, nil // dropped since the step was chosen
	}
	until := v.until(t, step.Runs[len(step.Runs)-1].Through)
	worker.Remembers = until > 0 && !step.Purge
	replaced := step.Runs
	if step.Kind == schedule.Fold {
		step.Runs = v.withoutExpiredDamage(t, step.Runs)
	}
	run, jobs, err := divide(ctx, worker, t, step.Step)
	if err != nil {
		return change, fmt.Errorf("table %s: %w", t.Name, err)
	}
	for i := 0; worker.Remembers && i < len(jobs); i++ {
		jobs[i].Until = until
	}
	jobs = append(jobs, v.handDown(t, step.Step, &run)...)
	end, err := s.runner.Run(ctx, v, worker, jobs)
	defer end()
	for _, j := range jobs {
		run.Take(j.Files, v.Now())
	}
	if t.Windowed() {
		slices.SortStableFunc(run.Files, tablefile.ByTime)
	}
	change = manifest.Change{Remove: replaced, Add: []manifest.Run{run}}
	if err != nil {
		err = errors.Join(err, s.discard(change))
	}
	if err == nil && step.after != nil {
		written := time.Now()
		<-step.after
		began = began.Add(time.Since(written)) // the wait is no part of its cost
	}
	if err == nil {
		err = s.commit(change, jobs)
	}
	if err != nil {
		return change, fmt.Errorf("table %s: %w", t.Name, err)
	}
	s.learning.learnStep(step.Task, step.Work(), time.Since(began))
	return change, nil
}

// divide returns the output of a merge or a fold, but for the files of its jobs.
func divide(
	ctx context.Context, worker compact.Worker, t *schema.Table, step schedule.Step,
) (run manifest.Run, jobs []*Job, err error) {
	step.Runs = slices.Clone(step.Runs)
	for i := range step.Runs {
		step.Runs[i].Past = nil // which would travel with each job
	}
	switch {
	case t.Windowed():
		var rewrites []compact.Rewrite
		run, rewrites, err = worker.Arrange(ctx, t, step.Runs, step.Kind == schedule.Fold)
		for i := range rewrites {
			jobs = append(jobs, &Job{Table: t, Rewrite: &rewrites[i]})
		}
	case step.Kind == schedule.Fold:
		var shares []compact.Share
		run, shares, err = worker.Divide(ctx, t, step.Runs, step.Workers)
		for i := range shares {
			jobs = append(jobs, &Job{Table: t, Fold: &shares[i]})
		}
	default:
		run, jobs = compact.Merged(t, step.Runs), []*Job{{Table: t, Merge: step.Runs}}
	}
	return run, jobs, err
}

// commit makes a step's output durable and then visible, and retires its input.
func (s *stepper) commit(change manifest.Change, jobs []*Job) error {
	s.committing.Lock()
	defer s.committing.Unlock()
	base := s.replica.State().Manifest
	if change.Sorted == 0 && base.Tables.ByID(change.Add[0].Table) == nil {
		return s.discard(change) // dropped while the step ran
	}
	_, freed, err := base.Apply(change)
	// The output may have files of the input, which went with it.
	if slices.ContainsFunc(change.Remove, func(run manifest.Run) bool { return !base.Has(run) }) {
		err = ErrGivenUp
	}
	if err == nil {
		err = s.replica.Worker.Files.Sync()
	}
	if err != nil {
		return errors.Join(err, s.discard(change))
	}
	// A commit that reports an error may still have happened, so only the Log can tell that its output may go.
	return s.log.CommitStep(base, change, freed, jobs)
}

// discard removes the files that were written for a change that will not be committed.
func (s *stepper) discard(change manifest.Change) error {
	return s.replica.Worker.Files.Remove(change.Written()...)
}
