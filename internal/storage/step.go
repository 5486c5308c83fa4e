package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

const (
	// A step that is shorter than longStep mostly waits for the disk, and so is in no query's way.
	longStep = 50 * time.Millisecond
	// keepLogBytes is the most log that is kept when every upload is sorted.
	keepLogBytes = 1 << 20
)

// outcome is what came of a step.
type outcome struct {
	took    time.Duration
	written int64
	err     error
}

// predict returns the time of a step. A sort may take only a part of the backlog.
func (s *Store) predict(state schedule.State, step schedule.Step) time.Duration {
	if step.Kind != schedule.Sort {
		return state.Predict(step)
	}
	st := s.current()
	cuts := s.nextSort(st.unsortedCuts())
	return s.stepModel(step.Task).Time(s.sortWork(st.uploads(cuts[0].Seq, cuts[min(1, len(cuts)-1)].Seq), state.Crowd))
}

func (s *Store) runStep(ctx context.Context, step Progress) (o outcome) {
	began, worker := time.Now(), s.worker
	if left := step.Due.Sub(step.Start); left > 0 && step.Predicted >= longStep {
		worker.GiveWay = s.cores.Begin(began.Add(left), left-step.Predicted).GiveWay
	}
	v := s.Snapshot()
	defer v.Release()
	var change manifest.Change
	switch step.Kind {
	case schedule.Sort:
		change, o.err = s.sort(ctx, v, worker)
	case schedule.Expire:
		if t := v.Head().Tables.ByID(step.Table); t != nil && t.Retain > 0 {
			o.err = s.expire(ctx, t, s.Now().Add(-t.Retain))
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
func (s *Store) combine(ctx context.Context, v *Snapshot, worker compact.Worker, step Progress) (change manifest.Change, err error) {
	began, t := time.Now(), v.state.manifest.Tables.ByID(step.Table)
	if t == nil {
		return change, nil // dropped since the step was chosen
	}
	run, jobs := compact.Merged(t, step.Runs), []job{{table: t, Merge: step.Runs}}
	if step.Kind == schedule.Fold {
		var shares []compact.Share
		run, shares = worker.Divide(t, step.Runs, step.Workers)
		jobs = make([]job, len(shares))
		for i := range shares {
			jobs[i] = job{table: t, Fold: &shares[i]}
		}
	}
	done, err := s.runJobs(ctx, v, worker, jobs)
	defer done.end()
	for _, j := range jobs {
		run.Files = append(run.Files, j.Files...)
	}
	change = manifest.Change{Remove: step.Runs, Add: []manifest.Run{run}}
	if err == nil && s.member == nil {
		err = readBack(ctx, worker, change.Written())
	}
	if err != nil {
		err = errors.Join(err, s.discard(change))
	}
	if err == nil && step.after != nil {
		written := time.Now()
		<-step.after
		began = began.Add(time.Since(written)) // the wait is no part of its cost
	}
	if err == nil {
		err = s.commitStep(change, done)
	}
	if err != nil {
		return change, fmt.Errorf("table %s: %w", t.Name, err)
	}
	s.Models().LearnStep(stepKey(step.Task), step.Work(), time.Since(began))
	return change, nil
}

// readBack verifies the large files that a step wrote, which would else hold up the first query after it.
func readBack(ctx context.Context, worker compact.Worker, files []tablefile.File) error {
	const largeBytes = 1 << 20
	for _, f := range files {
		if f.Bytes < largeBytes {
			continue
		}
		if worker.GiveWay != nil {
			worker.GiveWay(ctx)
		}
		if _, err := worker.Files.Lend(f); err != nil {
			return err
		}
	}
	return nil
}

// commitStep makes a step's output durable and then visible, and retires its input.
func (s *Store) commitStep(change manifest.Change, jobs *queued) error {
	s.catalogMu.Lock()
	defer s.catalogMu.Unlock()
	before := s.current()
	if change.Sorted == 0 && before.manifest.Tables.ByID(change.Add[0].Table) == nil {
		return s.discard(change) // dropped while the step ran
	}
	next, freed, err := before.manifest.Apply(change)
	// The output may have files of the input, which went with it.
	if slices.ContainsFunc(change.Remove, func(run manifest.Run) bool { return !before.manifest.Has(run) }) {
		err = cluster.ErrGivenUp
	}
	if err == nil {
		err = s.worker.Files.Sync()
	}
	if err != nil {
		return errors.Join(err, s.discard(change))
	}
	if s.member != nil {
		return s.member.commitStep(before.manifest, change, freed, jobs)
	}
	// A commit that reports an error may still have reached the disk. So its output is
	// kept, and the next start removes whichever files the catalog does not list.
	if err := s.catalog.Commit(context.WithoutCancel(s.life), before.manifest, change); manifest.IsFull(err) {
		return errors.Join(err, s.discard(change)) // this one has not, and each retry would take more room
	} else if err != nil {
		return err
	}
	s.setManifest(next, freed, func() error {
		if change.Sorted == 0 {
			return nil
		}
		return s.log.Trim(change.Sorted, keepLogBytes)
	})
	return nil
}

// setManifest publishes the one after a step. Once no snapshot has the one before, it removes the freed files and calls trim.
func (s *Store) setManifest(manifest *manifest.Manifest, freed []tablefile.File, trim func() error) {
	s.collect(func(g *garbage) {
		s.saveForFollowers(manifest.Sorted)
		before := s.mu.state
		s.mu.state = before.withManifest(manifest)
		g.retire(func() error {
			err := s.worker.Files.Remove(freed...)
			if manifest.Sorted > before.manifest.Sorted {
				err = errors.Join(err, before.cache.remove(s.worker.Scratch))
			}
			return errors.Join(err, trim())
		})
	})
}

// discard removes the files that were written for a change that will not be committed.
func (s *Store) discard(change manifest.Change) error {
	return s.worker.Files.Remove(change.Written()...)
}
