package storage

import (
	"maps"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// State returns the pipeline as a policy sees it.
func (p *Pipeline) State() schedule.State {
	r := p.replica
	// The steps are read first. One that has committed since then has output that is as busy as its input was.
	running, failed := p.journal.tasks(r.Worker.Files.Unreadable)
	r.mu.Lock()
	st := r.mu.state
	maps.DeleteFunc(r.mu.arrivals, func(id schema.TableID, _ schedule.Arrivals) bool {
		return st.Head.Tables.ByID(id) == nil
	})
	arrivals := maps.Clone(r.mu.arrivals)
	r.mu.Unlock()

	now, crew := r.Now(), p.runner.Crew()
	state := schedule.State{
		Now: now, Sorted: st.Manifest.Sorted, Unsorted: st.backlog(), Goals: p.goals(now),
		Running: running, Failed: failed, Unreadable: r.Worker.Files.Unreadable,
		Model: p.stepModel, Crowd: r.Cores.Crowd(),
		// With no worker, it plans for one.
		Workers: max(1, crew.Workers), Capacity: max(0.5, crew.Capacity),
	}
	unsorted := map[schema.TableID]Size{}
	var before schema.Seq
	for _, cut := range append(st.cuts[:len(st.cuts):len(st.cuts)], st.Head) {
		sizes := sizesIn(st.uploads(before, cut.Seq))
		for id, size := range sizes {
			unsorted[id] = unsorted[id].Plus(size)
		}
		state.Cuts, before = append(state.Cuts, schedule.Cut{
			Seq: cut.Seq, LeftOut: cut.LeftOut, Unsorted: sizes,
		}), cut.Seq
	}
	for _, t := range st.Head.Tables.All() {
		table := schedule.Table{
			Table: t, Runs: st.Manifest.Runs[t.ID], Stretches: schedule.Stretches(st.Manifest, t.ID, running),
			Unsorted: unsorted[t.ID], Arrivals: arrivals[t.ID], History: st.Head.Tables.History(t),
		}
		if t.LeastRetention() > 0 {
			table.Expiries = manifest.Expiries(table.Runs).With(st.expiries(t.ID, 0, st.Head.Seq)...)
		}
		state.Tables = append(state.Tables, table)
	}
	return state
}

// sizesIn returns the size of the rows for each table that has any.
func sizesIn(uploads []*wal.Upload) map[schema.TableID]Size {
	if len(uploads) == 0 {
		return nil
	}
	sizes := map[schema.TableID]Size{}
	for _, u := range uploads {
		for _, c := range u.Chunks {
			sizes[c.Table] = sizes[c.Table].Plus(chunkSize(c))
		}
	}
	return sizes
}
