package storage

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// timeline knows when each upload from its Start on was acknowledged, and the definitions as of each.
// It is the history of the sources, with the uploads that are not sorted yet.
type timeline struct {
	manifest.Past
	v *Snapshot
}

func (v *Snapshot) timeline() timeline {
	st := v.state
	l := timeline{manifest.History(schema.Streams, st.Manifest.Runs[schema.Streams.ID]), v}
	l.Replaced = append(l.Replaced, replacedIn(st.Manifest.Tables, st.Unsorted)...)
	switch {
	case l.Start.Seq > 0:
	case len(st.Unsorted) > 0:
		l.Start = tickOf(st.Unsorted[0])
	default: // no upload has come since there is any history
		l.Start = manifest.Tick{Seq: st.Head.Seq + 1, Time: math.MaxInt64}
	}
	return l
}

func tickOf(u *wal.Upload) manifest.Tick {
	return manifest.Tick{Seq: u.Seq, Time: u.Acknowledged.UnixMicro()}
}

// ticksIn has one for each group of some uploads.
func ticksIn(uploads []*wal.Upload) (ticks []manifest.Tick) {
	for _, u := range uploads {
		tick := tickOf(u)
		if ticks == nil || ticks[len(ticks)-1].Time != tick.Time {
			ticks = append(ticks, tick)
		}
	}
	return ticks
}

// replacedIn returns the definitions that some uploads replace, given those before them.
func replacedIn(before schema.Tables, uploads []*wal.Upload) (replaced []manifest.Replaced) {
	made := map[schema.TableID]*wal.Upload{}
	for _, u := range uploads {
		if u.Definition == nil {
			continue
		}
		r := manifest.Replaced{Until: u.Seq, Table: u.Definition.Table}
		if by := made[r.Table]; by != nil {
			r.Version, r.SQL = by.Seq, by.Definition.SQL
		} else if t := before.ByID(r.Table); t != nil {
			r.Version, r.SQL = t.Version, t.StoredSQL()
		}
		replaced, made[r.Table] = append(replaced, r), u
	}
	return replaced
}

// tablesAt returns the definitions as of an upload. Those that still hold are the head's own.
func (l timeline) tablesAt(seq schema.Seq) (schema.Tables, error) {
	head, then := l.v.state.Head.Tables, map[schema.TableID]*schema.Table{}
	for _, r := range l.Replaced {
		_, known := then[r.Table]
		if known || r.Until <= seq {
			continue
		}
		t, err := parseReplaced(r)
		if then[r.Table] = t; err != nil {
			return head, err
		}
	}
	if len(then) == 0 {
		return head, nil
	}
	for _, t := range head.All() {
		if was, changed := then[t.ID]; !changed {
			then[t.ID] = t
		} else if was != nil { // files may have the columns that were added since
			for i := len(was.Columns); i < len(t.Columns); i++ {
				was.Columns = append(was.Columns, schema.DroppedColumn(i, t.Columns[i].Type))
			}
		}
	}
	return schema.NewTables(slices.DeleteFunc(slices.Collect(maps.Values(then)), func(t *schema.Table) bool {
		return t == nil || t.IsSystem()
	})...), nil
}

// parseReplaced returns nil if there was no table yet.
func parseReplaced(r manifest.Replaced) (*schema.Table, error) {
	if r.SQL == "" {
		return nil, nil
	}
	return statement.ParseTable(r.SQL, r.Table, r.Version)
}

// lastAlter returns the last upload after one that has replaced a definition of a table which passes a test, or 0.
func (l timeline) lastAlter(id schema.TableID, after schema.Seq, test func(*schema.Table) bool) (schema.Seq, error) {
	for _, r := range slices.Backward(l.Replaced) {
		if r.Table != id || r.Until <= after || r.SQL == "" {
			continue
		}
		t, err := parseReplaced(r)
		if err != nil || test(t) {
			return r.Until, err
		}
	}
	return 0, nil
}

// visit shows ticks in no order: all those of the files that matter, and of the others the first and the last.
func (l timeline) visit(matters func(*tablefile.File) bool, show func(manifest.Tick)) error {
	known := func(tick manifest.Tick) {
		if tick.Seq >= l.Start.Seq {
			show(tick)
		}
	}
	known(l.Start)
	for _, gap := range l.v.state.Manifest.Gaps {
		known(manifest.Tick{Seq: gap.Restore, Time: int64(gap.Restore)})
	}
	for _, u := range l.v.state.Unsorted {
		known(tickOf(u))
	}
	for i := range l.Files {
		switch f := &l.Files[i]; {
		case f.Traits.Past.Kind != tablefile.Clock:
		case !matters(f):
			known(manifest.TickOf(f.Min))
			known(manifest.TickOf(f.Max))
		default:
			if err := l.v.replica.Worker.ReadClock(*f, known); err != nil {
				return err
			}
		}
	}
	return nil
}

// timeOf returns when an upload from Start on was acknowledged.
func (l timeline) timeOf(seq schema.Seq) (time.Time, error) {
	last := l.Start
	err := l.visit(func(f *tablefile.File) bool { return f.Traits.Seqs.Least < seq && seq < f.Traits.Seqs.Greatest },
		func(tick manifest.Tick) {
			if last.Seq < tick.Seq && tick.Seq <= seq {
				last = tick
			}
		})
	return time.UnixMicro(last.Time), err
}

// clockJitter is how far the clock may go back unremarked: those of a cluster's servers differ by less.
const clockJitter = time.Second

// around returns the upload before the first that was acknowledged after a time, which is before Start if that is.
// If the clock was then set back before that time, it also returns the last upload from before it. Else that is 0.
func (l timeline) around(at time.Time) (seq, again schema.Seq, err error) {
	micros, first := at.UnixMicro(), l.v.state.Head.Seq+1
	err = l.visit(func(f *tablefile.File) bool { return f.Times.Least <= micros && micros < f.Times.Greatest },
		func(tick manifest.Tick) {
			if tick.Time > micros {
				first = min(first, tick.Seq)
			} else if tick.Time < micros-clockJitter.Microseconds() {
				again = max(again, tick.Seq)
			}
		})
	if again < first {
		again = 0
	}
	return first - 1, again, err
}

// seqAt returns the last upload that the database had at a time. It refuses if that cannot be told.
func (l timeline) seqAt(at time.Time) (schema.Seq, error) {
	seq, again, err := l.around(at)
	if err == nil && again > 0 {
		return 0, refusal.Errorf(refusal.BadRequest, "the server's clock was set back, and so passed %s twice: "+
			"after upload %d, and after upload %d or later; give a seq", stampOf(at), seq, again)
	}
	for _, gap := range l.v.state.Manifest.Gaps {
		if err == nil && seq+1 == gap.Restore && seq >= l.Start.Seq {
			return 0, refusal.Errorf(refusal.Gone, "what the database had at %s is lost: it was restored at %s "+
				"from a backup that ends at upload %d; give that seq or an earlier one, or a time from the restore on",
				stampOf(at), stampOf(time.UnixMicro(int64(gap.Restore))), gap.Backup)
		}
	}
	return seq, err
}

func stampOf(at time.Time) string {
	return at.UTC().Truncate(time.Microsecond).Format(time.RFC3339Nano)
}
