package storage

import (
	"context"
	"errors"
	"slices"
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

// nextSort picks the cuts between which a sort would take the uploads. In a cluster it may have a stretch for each worker.
func (s *Store) nextSort(cuts []Cut) []Cut {
	left, stretches := cuts[len(cuts)-1].logged-cuts[0].logged, int64(1)
	if workers, _ := s.staff(); s.member != nil {
		stretches = min(int64(workers), 1+left/sortStepBytes)
	}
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

func (s *Store) sortWork(uploads []*wal.Upload, crowd float64) cost.Work {
	workers, _ := s.staff()
	return schedule.SortWork(s.stepModel, sizesIn(uploads), workers, crowd)
}

// aimSort moves a snapshot up to the present, which is safe as it holds all later files too, and returns the cuts for a sort.
func (s *Store) aimSort(ctx context.Context, v *Snapshot) (cuts []Cut, err error) {
	var marked schema.Seq
	if s.member != nil {
		if marked, err = s.member.markCut(ctx); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v.state = s.mu.state
	// In a cluster, only the head that was marked is sure to become a cut.
	if cuts = v.state.unsortedCuts(); s.member != nil && len(cuts) > 1 && v.state.head.Seq != marked {
		cuts = cuts[:len(cuts)-1]
	}
	cuts = s.nextSort(cuts)
	s.mu.sortTarget = cuts[len(cuts)-1].Seq
	return cuts, nil
}

// sort makes a run for each table that the oldest unsorted uploads changed, in each stretch of those.
func (s *Store) sort(ctx context.Context, v *Snapshot, worker compact.Worker) (change manifest.Change, err error) {
	cuts, err := s.aimSort(ctx, v)
	if len(cuts) < 2 {
		return change, err
	}
	end := cuts[len(cuts)-1]
	change = manifest.Change{Sorted: end.Seq, Tables: end.Tables}
	began := time.Now()
	var crowd float64
	var jobs []job
	var runOf []int
	for i, to := range cuts[1:] {
		from := cuts[i]
		uploads := v.state.uploads(from.Seq, to.Seq)
		sizes, expired := sizesIn(uploads), expiredIn(uploads)
		for _, t := range end.Tables.All() {
			if sizes[t.ID].Rows > 0 {
				jobs, runOf = append(jobs, job{table: t, Sort: &stretch{from.Seq, to.Seq, sizes[t.ID]}}), append(runOf, len(change.Add))
			} else if !slices.Contains(expired, t.ID) {
				continue
			}
			change.Add = append(change.Add, manifest.Run{
				Table: t.ID, After: from.Seq, Through: to.Seq, Stage: manifest.Sorted, Since: from.LeftOut, Order: t.SortOrder(), Expiries: expiriesIn(t, uploads),
			})
		}
	}
	done, err := s.runJobs(ctx, v, worker, jobs)
	defer done.end()
	for i, j := range jobs {
		if change.Add[runOf[i]].Files = j.Files; j.Files != nil {
			s.Models().LearnStep(stepKey(schedule.Task{Kind: schedule.Sort, Table: j.table.ID}), cost.Work{Bytes: float64(j.Sort.Bytes), Crowd: j.Crowd}, j.Took)
			crowd = max(crowd, j.Crowd)
		}
	}
	if err != nil {
		return change, errors.Join(err, s.discard(change))
	}
	if err = s.commitStep(change, done); err == nil {
		// This goes by what the tables' models have just learned. Else a surprise would count twice.
		s.Models().LearnStep(stepKey(schedule.Task{Kind: schedule.Sort}), s.sortWork(v.state.uploads(cuts[0].Seq, cuts[1].Seq), crowd), time.Since(began))
	}
	return change, err
}
