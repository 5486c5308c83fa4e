package storage

import (
	"context"
	"math"
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// A table's changes are the rows that each upload has left in it, and those that it has taken away. They are read from
// the log, the files and the history, and are the same wherever they are by then. An upload has at most one for a key.

// ScanChanges plans a read of a table's changes after an upload that CheckChanges has taken, and up to another.
// They are rows of its Changes.
func (v *Snapshot) ScanChanges(ctx context.Context, of *schema.Table, since, through schema.Seq) (*Scan, error) {
	t, changes := v.state.Head.Tables.ByID(of.ID), of.Changes()
	f := feed{Snapshot: v, table: t, past: v.history(t), since: min(since, through), through: through}
	s := v.newScanner(Want{Table: changes}, nil)
	err := s.addMade(ctx, withOps(t, changes, compact.Until(ctx, f.within(ctx))))
	s.Scan.Rows = s.excerpt.rowset()
	return &s.Scan, err
}

// CheckChanges refuses a reader of a table who has got as far as an upload, unless the changes since then would bring
// what it has up to date. One who has none of its rows gives 0.
func (v *Snapshot) CheckChanges(t *schema.Table, since schema.Seq) error {
	if err := v.Require(since); err != nil {
		return err
	}
	stored := v.state.Head.Tables.ByID(t.ID)
	if stored == nil || stored.Version < t.Version || len(stored.Columns) != len(t.Columns) {
		return refusal.Errorf(refusal.InTransaction,
			"changes: table %s is newer than the transaction's snapshot", t.Name)
	}
	var h horizon
	h.raise(v.history(stored).From, "its history starts there")
	if since > 0 && since < t.Version {
		if err := v.timeline().raiseForReader(&h, t, since); err != nil {
			return err
		}
	}
	if since >= h.seq {
		return nil
	}
	return refusal.Errorf(refusal.Gone, "the changes of table %s can be read only since seq %d, as %s; "+
		"read the table again, and go on from that answer's seq", t.Name, h.seq, h.why)
}

// raiseForReader takes a table that was defined after an upload.
func (l timeline) raiseForReader(h *horizon, t *schema.Table, since schema.Seq) error {
	if since < l.Start.Seq {
		h.raise(schema.Seq(t.ID), "it %s then", howMade(t))
		h.raise(min(t.Version, l.Start.Seq), "it has been altered, and what it was before is no longer known")
		return nil
	}
	for _, r := range l.Replaced {
		if since >= r.Until || r.Until > t.Version || r.Table == t.ID {
			continue
		}
		other, err := parseReplaced(r)
		if err != nil {
			return err
		}
		if other != nil && schema.FoldCase(other.Name) == schema.FoldCase(t.Name) {
			h.raise(max(r.Until, schema.Seq(t.ID)), "it %s then", howMade(t))
		}
	}
	altered, err := l.lastAlter(t.ID, since, func(was *schema.Table) bool {
		return was.Version < t.Version && !hasSameRows(was, t)
	})
	h.raise(altered, "it or a column was renamed then, or a column was dropped, or added with a default")
	return err
}

// hasSameRows reports whether a reader sees the rows of an earlier definition as they were, but for more NULLs.
func hasSameRows(was, t *schema.Table) bool {
	sameName := func(a, b schema.Column) bool { return a.Name == b.Name }
	return was.Name == t.Name && slices.EqualFunc(was.Columns, t.Columns[:len(was.Columns)], sameName) &&
		!slices.ContainsFunc(t.Columns[len(was.Columns):], func(c schema.Column) bool { return c.Initial != nil })
}

// PageOfChanges returns an upload up to which a table has about so many changes after another.
// That is past the head if it has no more.
func (s *Store) PageOfChanges(t *schema.Table, since schema.Seq, rows int64) schema.Seq {
	v := s.Snapshot()
	defer v.Leave()
	past, left := v.history(t), v.Head().Seq-since
	if left < 0 { // the query waits for that upload, or says that there is none
		return math.MaxInt64
	}
	files := append(filesOf(v.state.Manifest.Runs[t.ID]), filesOf([]manifest.Run{{Files: past.Files}})...)
	tooMany := func(uploads int) bool {
		through := since + schema.Seq(uploads)
		count := float64(v.UnsortedSize(t, since, through).Rows)
		for _, f := range files {
			seqs := f.seqs()
			shared := max(0, min(through, seqs.Greatest)-max(since, seqs.Least-1))
			count += float64(f.Rows) * float64(shared) / float64(seqs.Greatest-seqs.Least+1)
		}
		// Nobody knows how many rows an expiry takes, so a page ends with its first.
		return count > float64(rows) || len(expiriesBetween(past.Expiries, since, through-1)) > 0
	}
	if !tooMany(int(left)) {
		return math.MaxInt64
	}
	through := since + schema.Seq(max(1, sort.Search(int(left), tooMany)-1))
	for _, gap := range v.state.Manifest.Gaps {
		if gap.Has(through) {
			through = gap.Restore
		}
	}
	if since == 0 { // only such a reader is let past any change of the definition
		return max(through, t.Version)
	}
	return through
}

// feed streams the changes after one upload and up to another, in no order.
// Each is a row or a delete of the table, with the seq of the upload that made the change.
type feed struct {
	*Snapshot
	table          *schema.Table
	past           manifest.Past
	since, through schema.Seq
}

func (f feed) has(seq schema.Seq) bool { return f.since < seq && seq <= f.through }

func (f feed) all(ctx context.Context) compact.Stream {
	streams := []compact.Stream{f.inFiles(ctx), f.inLog(ctx)}
	for _, file := range f.past.Files {
		if file.Traits.Past.Kind == tablefile.Gone && file.Traits.Past.Until > f.since {
			streams = append(streams, f.inGone(file))
		}
	}
	for _, e := range f.past.Expiries {
		if f.has(e.Seq) {
			streams = append(streams, f.takenBy(ctx, e))
		}
	}
	return compact.Concat(streams...)
}

func (f feed) inFiles(ctx context.Context) compact.Stream {
	return compact.Lazily(func() (compact.Stream, error) {
		t, listed := f.table, f.state.Manifest
		files := slices.DeleteFunc(append(filesOf(listed.Runs[t.ID]), expiredFiles(f.past)...), func(file stored) bool {
			return file.seqs().Greatest <= f.since || file.seqs().Least > f.through
		})
		if !t.Keyed() && len(files) > 0 { // a retraction in the history stands for its row too
			if _, err := f.mark(ctx, t, Cut{Seq: listed.Sorted}, files); err != nil {
				return nil, err
			}
		}
		var streams []compact.Stream
		for _, file := range files {
			rows := compact.ReadFiles(f.replica.Worker.Files, t, *file.File)
			streams = append(streams, compact.Live(t, rows, file.dead, nil))
		}
		return compact.Filter(t, compact.Concat(streams...), func(b *schema.Batch, i int) bool {
			return f.has(schema.Seq(b.Seqs().Words[i]))
		}), nil
	})
}

func (f feed) inGone(file tablefile.File) compact.Stream {
	t, worker := f.table, f.replica.Worker
	var streams []compact.Stream
	// A row that its own upload has retracted was never there.
	if file.Traits.Seqs.Greatest > f.since {
		streams = append(streams, worker.ReadGone(t, file, f.through, func(row *compact.GoneRow) bool {
			row.Deleted = row.Deleted && t.Keyed()
			return row.Seq > f.since && (t.Keyed() || row.Seq < row.Until)
		}))
	}
	if !t.Keyed() && !file.Traits.NoDeletes {
		streams = append(streams, worker.ReadGone(t, file, f.through, func(row *compact.GoneRow) bool {
			lived := row.Seq < row.Until
			row.Seq = row.Until
			return row.Deleted && lived && f.has(row.Until)
		}))
	}
	return compact.Concat(streams...)
}

// inLog gives what a sort would leave of the unsorted uploads, in its files and in the history.
func (f feed) inLog(ctx context.Context) compact.Stream {
	t, worker, uploads := f.table, f.replica.Worker, f.state.uploadsFor(f.table, f.since, f.through)
	if t.Keyed() {
		versions := worker.ByKey(ctx, t, f.replica.readUploads(t, uploads))
		return compact.Newest(t, append(slices.Clone(t.SortOrder()), schema.SeqColumn), versions)
	}
	return f.byRetractions(t, uploads, func(u *wal.Upload, rows compact.Stream) compact.Stream {
		return compact.Lazily(func() (compact.Stream, error) {
			isOwn := func(b *schema.Batch, i int) bool { return b.IsDelete(i) && b.Seqs().Words[i] == int64(u.Seq) }
			logged := compact.Logged{Rows: rows, Dead: bitset.New(sizeOf(t, []*wal.Upload{u}).Rows)}
			_, err := worker.Retract(ctx, t, compact.Filter(t, rows, isOwn), nil, logged)
			earlier := expiriesBetween(f.past.Expiries, 0, u.Seq)
			return compact.Filter(t, compact.Live(t, rows, logged.Dead, nil), func(b *schema.Batch, i int) bool {
				counts := !isOwn(b, i) && !earlier.Remove(b, i)
				b.Stamp(i, u.Seq, b.IsDelete(i))
				return counts
			}), err
		})
	})
}

// takenBy streams the rows that an expiry has removed, as deletes.
func (f feed) takenBy(ctx context.Context, e schema.Expiry) compact.Stream {
	w := Want{Table: f.table, Cut: Cut{Seq: e.Seq - 1, Past: true}}
	if latest := e.Latest(); latest != schema.Everything {
		instant := schema.Value{Type: schema.Timestamp, Word: latest}
		w.Where = schema.Against(schema.Ref{Column: e.Column}, schema.Lt, instant)
	}
	return compact.Lazily(func() (compact.Stream, error) {
		scan, err := f.scanWhole(ctx, w)
		if err != nil {
			return nil, err
		}
		expiry := schema.Expiries{e}
		return compact.Filter(f.table, scan.stream(), func(b *schema.Batch, i int) bool {
			taken := expiry.Remove(b, i)
			b.Stamp(i, e.Seq, true)
			return taken
		}), nil
	})
}

// within is all, for the snapshot's limit.
func (f feed) within(ctx context.Context) compact.Stream {
	t := f.table
	if !f.limit.Sifts(t) {
		return f.all(ctx)
	}
	tests := f.sieve(t)
	switch {
	case tests == nil:
		return compact.Concat()
	case t.Kind() == schema.Shared:
		return f.sharedWithin(ctx, tests)
	}
	return compact.Filter(t, f.all(ctx), tests.passes)
}

// sharedWithin is for a table in which one source can replace another's row. If only the row is within the limit,
// that is a delete of it.
func (f feed) sharedWithin(ctx context.Context, tests sieve) compact.Stream {
	t := f.table
	return compact.Lazily(func() (compact.Stream, error) {
		outside := false
		for b, err := range f.all(ctx) {
			if err != nil {
				return nil, err
			}
			for i := 0; i < b.Len() && !outside; i++ {
				outside = !tests.passes(b, i)
			}
		}
		if !outside {
			return f.all(ctx), nil
		}
		before, err := f.scanWithin(ctx, Want{Table: t, Cut: Cut{Seq: f.since, Past: true}})
		if err != nil {
			return nil, err
		}
		versions := f.replica.Worker.ByKey(ctx, t, compact.Concat(before.stream(), f.all(ctx)))
		return f.asSeenWithin(versions, tests), nil
	})
}

// asSeenWithin takes, ByKey, the rows that were within the limit before the changes, and all of those.
func (f feed) asSeenWithin(versions compact.Stream, tests sieve) compact.Stream {
	return func(yield func(*schema.Batch, error) bool) {
		// seen has the key's row, if it has one within the limit.
		order, seen, out := f.table.SortOrder(), schema.NewBatch(f.table), schema.NewBatch(f.table)
		for b, err := range versions {
			if err != nil {
				yield(nil, err)
				return
			}
			out.Reset()
			for i, seq := range b.Seqs().Words {
				within := tests.passes(b, i)
				if within && f.has(schema.Seq(seq)) {
					out.AppendRange(b, i, i+1)
				} else if !within && seen.Len() > 0 && order.Compare(seen, 0, b, i) == 0 {
					seen.Stamp(0, schema.Seq(seq), true)
					out.AppendRange(seen, 0, 1)
				}
				seen.Reset()
				if within && !b.IsDelete(i) {
					seen.AppendRange(b, i, i+1)
				}
			}
			if out.Len() > 0 && !yield(out, nil) {
				return
			}
		}
	}
}

// withOps streams a table's rows and deletes as rows of its Changes.
func withOps(t, changes *schema.Table, rows compact.Stream) compact.Stream {
	return func(yield func(*schema.Batch, error) bool) {
		out, op := schema.NewBatch(changes), len(changes.Columns)-1
		ops := [2]schema.Value{schema.TextValue(schema.OpUpsert), schema.TextValue(schema.OpDelete)}
		if !t.Keyed() {
			ops[0] = schema.TextValue(schema.OpInsert)
		}
		for b, err := range rows {
			if err != nil {
				yield(nil, err)
				return
			}
			copy(out.Vectors, b.Columns())
			out.Vectors[op].Reset()
			for _, deleted := range b.Deletes().Words {
				out.Vectors[op].Append(ops[deleted])
			}
			out.Seqs().Words, out.Deletes().Words = b.Seqs().Words, make([]int64, b.Len())
			if !yield(out, nil) {
				return
			}
		}
	}
}
