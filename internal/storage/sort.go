package storage

import (
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// A sort stops at the first cut past this many bytes of the log.
const sortStepBytes = 64 << 20

// nextSort picks the cuts between which a sort would take the uploads. It may have several stretches.
func (s *stepper) nextSort(cuts []Cut) []Cut {
	left := cuts[len(cuts)-1].logged - cuts[0].logged
	stretches := min(int64(max(1, s.runner.Crew().Stretches)), 1+left/sortStepBytes)
	picked, size := cuts[:1:1], min(sortStepBytes, left/stretches)
	for i, c := range cuts[1:] {
		taken, last := c.logged-picked[len(picked)-1].logged, int64(len(picked)) == stretches
		if i == len(cuts)-2 || taken >= sortStepBytes || !last && taken >= size {
			if picked = append(picked, c); last {
				break
			}
		}
	}
	return picked
}

func (s *stepper) sortWork(uploads []*wal.Upload, crowd float64) cost.Work {
	return schedule.SortWork(s.learning.stepModel, sizesIn(uploads), max(1, s.runner.Crew().Workers), crowd)
}

// aimSort moves a snapshot up to the present, which is safe as it pins all later files too, and picks a sort's cuts.
func (s *stepper) aimSort(ctx context.Context, v *Snapshot) ([]Cut, error) {
	marked, err := s.log.MarkCut(ctx)
	if err != nil {
		return nil, err
	}
	v.state = s.replica.State()
	cuts := v.state.UnsortedCuts()
	if len(cuts) > 1 && v.state.Head.Seq != marked { // only the head that was marked is sure to become a cut
		cuts = cuts[:len(cuts)-1]
	}
	return s.nextSort(cuts), nil
}

// sort makes a run for each table that the oldest unsorted uploads changed, in each stretch of those.
func (s *stepper) sort(ctx context.Context, v *Snapshot, worker compact.Worker) (change manifest.Change, err error) {
	cuts, err := s.aimSort(ctx, v)
	if len(cuts) < 2 {
		return change, err
	}
	end := cuts[len(cuts)-1]
	change = manifest.Change{Sorted: end.Seq, Tables: end.Tables}
	began := time.Now()
	var crowd float64
	var jobs []*Job
	var runOf []int
	tables := v.state.Manifest.Tables
	for i, to := range cuts[1:] {
		from := cuts[i]
		uploads := v.state.uploads(from.Seq, to.Seq)
		sizes := sizesIn(uploads)
		for _, t := range end.Tables.All() {
			expiries := v.state.expiries(t.ID, from.Seq, to.Seq)
			// Each upload has a time, which the history of the sources keeps.
			if sizes[t.ID].Rows > 0 || t == schema.Streams {
				jobs = append(jobs, &Job{
					Table: t, Sort: &stretch{from.Seq, to.Seq, sizes[t.ID]}, Until: v.until(t, to.Seq),
				})
				runOf = append(runOf, len(change.Add))
			} else if len(expiries) == 0 {
				continue
			}
			change.Add = append(change.Add, manifest.Run{
				Table: t.ID, After: from.Seq, Through: to.Seq, Stage: manifest.Sorted, Since: from.LeftOut,
				Order: t.SortOrder(), Expiries: expiries, Past: v.pastOfSort(t, tables, uploads),
			})
		}
		tables = to.Tables
	}
	done, err := s.runner.Run(ctx, v, worker, jobs)
	defer done()
	for i, j := range jobs {
		change.Add[runOf[i]].Take(j.Files, v.Now())
		if j.Files != nil && j.Sort.Rows > 0 {
			work := cost.Work{Bytes: float64(j.Sort.Bytes), Crowd: j.Crowd}
			s.learning.learnStep(schedule.Task{Kind: schedule.Sort, Table: j.Table.ID}, work, j.Took)
			crowd = max(crowd, j.Crowd)
		}
	}
	if err != nil {
		return change, errors.Join(err, s.discard(change))
	}
	if err = s.commit(change, jobs); err == nil {
		// This goes by what the tables' models have just learned. Else a surprise would count twice.
		work := s.sortWork(v.state.uploads(cuts[0].Seq, cuts[1].Seq), crowd)
		s.learning.learnStep(schedule.Task{Kind: schedule.Sort}, work, time.Since(began))
	}
	return change, err
}
