package storage

import (
	"maps"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// State returns the pipeline as a policy sees it.
func (p Pipeline) State() schedule.State {
	s := p.store
	// The steps are read first. One that has committed since then has output that is as busy as its input was.
	running, failed := s.journal.tasks()
	s.mu.Lock()
	st := s.mu.state
	maps.DeleteFunc(s.mu.arrivals, func(id schema.TableID, _ schedule.Arrivals) bool { return st.head.Tables.ByID(id) == nil })
	arrivals := maps.Clone(s.mu.arrivals)
	s.mu.Unlock()

	now := s.Now()
	state := schedule.State{
		Now: now, Sorted: st.manifest.Sorted, Unsorted: st.backlog(), Goals: s.learning.goals(now),
		Running: running, Failed: failed, Unreadable: s.worker.Files.Unreadable,
		Model: s.stepModel, Crowd: s.cores.Crowd(),
	}
	state.Workers, state.Capacity = s.staff()
	unsorted := map[schema.TableID]Size{}
	var before schema.Seq
	for _, cut := range append(st.cuts[:len(st.cuts):len(st.cuts)], st.head) {
		sizes := sizesIn(st.uploads(before, cut.Seq))
		for id, size := range sizes {
			unsorted[id] = unsorted[id].Plus(size)
		}
		state.Cuts, before = append(state.Cuts, schedule.Cut{Seq: cut.Seq, LeftOut: cut.LeftOut, Unsorted: sizes}), cut.Seq
	}
	for _, t := range st.head.Tables.All() {
		table := schedule.Table{
			Table: t, Runs: st.manifest.Runs[t.ID], Stretches: schedule.Stretches(st.manifest, t.ID, running),
			Unsorted: unsorted[t.ID], Arrivals: arrivals[t.ID],
		}
		if t.Retain > 0 {
			table.Expiries = manifest.Expiries(table.Runs).With(expiriesIn(t, st.unsorted)...)
		}
		state.Tables = append(state.Tables, table)
	}
	return state
}

// staff returns the workers and the capacity of the store, or of its whole cluster. With none, it gives what one would do.
func (s *Store) staff() (workers int, capacity float64) {
	if s.member == nil {
		return s.options.Workers, s.options.capacity()
	}
	status := s.member.standing.Load()
	return max(1, status.Slots), max(0.5, status.Capacity)
}

// sizesIn returns the size of the rows for each table that has any.
func sizesIn(uploads []*wal.Upload) map[schema.TableID]Size {
	if len(uploads) == 0 {
		return nil
	}
	sizes := map[schema.TableID]Size{}
	for _, u := range uploads {
		for _, c := range u.Chunks {
			sizes[c.Table] = sizes[c.Table].Plus(Size{Rows: int64(c.Rows), Bytes: int64(c.Bytes)})
		}
	}
	return sizes
}

// noteArrivals needs the lock.
func (s *Store) noteArrivals(uploads []*wal.Upload) {
	for _, u := range uploads {
		for _, c := range u.Chunks {
			arrivals := s.mu.arrivals[c.Table]
			arrivals.Add(u.Acknowledged, Size{Rows: int64(c.Rows), Bytes: int64(c.Bytes)})
			s.mu.arrivals[c.Table], s.mu.changed[c.Table] = arrivals, u.Seq
		}
	}
}
