package storage

import (
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// A table's history is what its steps leave out: replaced rows, deletes, expired rows, and when each retraction came.
// It is no part of a fresh scan, and a table that loses no rows has none. This file has the steps' side of it.

// historyLength goes by a table's latest definition, so that to lengthen its history takes effect at once.
func (v *Snapshot) historyLength(t *schema.Table) time.Duration {
	tables := v.state.Head.Tables
	if t = tables.ByID(t.ID); t == nil {
		return 0
	}
	return tables.History(t)
}

// until returns the Until of a job whose step ends with an upload.
func (v *Snapshot) until(t *schema.Table, through schema.Seq) schema.Seq {
	if v.historyLength(t) == 0 {
		return 0
	}
	return through
}

// history returns all of a table's, with the expiries that are not sorted yet.
func (v *Snapshot) history(t *schema.Table) manifest.Past {
	unsorted := manifest.Run{Past: &manifest.Past{Expiries: v.state.allExpiries(t.ID, 0, v.state.Head.Seq)}}
	return manifest.History(t, append(slices.Clip(v.state.Manifest.Runs[t.ID]), unsorted))
}

// expiriesBetween returns what those after one upload and up to another come to.
func expiriesBetween(all schema.Expiries, after, through schema.Seq) (between schema.Expiries) {
	for _, e := range all {
		if after < e.Seq && e.Seq <= through {
			between = between.With(e)
		}
	}
	return between
}

// pastOfSort returns that of a table's run of some uploads, but for its files. It takes the definitions before those.
func (v *Snapshot) pastOfSort(t *schema.Table, before schema.Tables, uploads []*wal.Upload) *manifest.Past {
	last := uploads[len(uploads)-1]
	past := &manifest.Past{Expiries: v.state.allExpiries(t.ID, uploads[0].Seq-1, last.Seq)}
	forgets := v.historyLength(t) == 0
	if forgets {
		past.From = last.Seq
	}
	switch {
	case t != schema.Streams:
	case forgets:
		past.Start = tickOf(last)
	default:
		past.Start, past.Replaced = v.timeline().Start, replacedIn(before, uploads)
	}
	return past
}

// sortable streams the rows of a table with no key for a sort. A retraction has the seq of its row, so it is here
// that the keeper learns which upload has brought it.
//
// One whose row had expired first is left out. That row goes to the history with the fold, and must not be there twice.
func (v *Snapshot) sortable(t *schema.Table, uploads []*wal.Upload, keeper *compact.Keeper) compact.Stream {
	expiries := v.history(t).Expiries
	return v.byRetractions(t, uploads, func(u *wal.Upload, rows compact.Stream) compact.Stream {
		earlier := expiriesBetween(expiries, 0, u.Seq)
		return compact.Filter(t, rows, func(b *schema.Batch, i int) bool {
			if !b.IsDelete(i) {
				return true
			}
			if earlier.Remove(b, i) {
				return false
			}
			keeper.Add(b, i, u.Seq)
			return true
		})
	})
}

// byRetractions streams a table's rows in some uploads. Those of an upload that retracts any go through change.
func (v *Snapshot) byRetractions(
	t *schema.Table, uploads []*wal.Upload, change func(*wal.Upload, compact.Stream) compact.Stream,
) compact.Stream {
	var streams []compact.Stream
	for {
		i := slices.IndexFunc(uploads, func(u *wal.Upload) bool { return retracts(t, u) })
		if i < 0 {
			return compact.Concat(append(streams, v.replica.readUploads(t, uploads))...)
		}
		streams = append(streams,
			v.replica.readUploads(t, uploads[:i]), change(uploads[i], v.replica.readUploads(t, uploads[i:i+1])))
		uploads = uploads[i+1:]
	}
}

// handDown gives the output of a merge or a fold what is still wanted of its input's history.
// The jobs that it returns gather the small files of that.
func (v *Snapshot) handDown(t *schema.Table, step schedule.Step, out *manifest.Run) (jobs []*Job) {
	r, now, past := v.replica, v.Now(), manifest.History(t, step.Runs)
	room, length := int64(math.MaxInt64), v.historyLength(t)
	switch {
	case step.Purge:
		room = 0
	case length == 0:
		past.From = max(past.From, out.Through)
	case t == schema.Streams:
		room = r.Options.SourcesHistoryBytes
	}
	past = past.Trimmed(now, length, room)
	// A step may be what makes room, or what a damaged file is waiting for, so it must not fail for the sake of this.
	if r.room() > r.Worker.FileBytes && !slices.ContainsFunc(past.Files, r.Worker.Files.Unreadable) {
		for _, files := range past.Gather(now, length) {
			jobs = append(jobs, &Job{Table: t, Gather: files})
		}
	}
	expired := out.History().Files
	out.Past = &past
	out.Take(expired, now)
	return jobs
}
