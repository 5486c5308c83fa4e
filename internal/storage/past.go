package storage

import (
	"context"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// A cut of the past may fall inside one of a table's runs. The runs before that one are read as ever, and those after
// it not at all. Of the run itself, the rows of later uploads are marked dead, and its history gives back those that
// its steps have left out.

// rewinder scans a table at such a cut.
type rewinder struct {
	*scanner
	run *manifest.Run
	// older has the files of the runs before it that are wanted. own has all of its own that have rows by the cut,
	// with the expired ones.
	older, own []stored
	// later has the rows after the cut, for those of own that have been looked at.
	later map[*tablefile.File]bitset.Set
}

func (v *Snapshot) scanPast(ctx context.Context, w Want) (*Scan, error) {
	t, seq, before := w.Table, w.Cut.Seq, v.Runs(w.Table, w.Cut)
	run, folded := &v.state.Manifest.Runs[t.ID][len(before)], schema.Seq(0)
	if len(before) > 0 && before[0].Stage == manifest.Authority {
		folded = before[0].Through
	}
	r := &rewinder{
		scanner: v.newScanner(w, expiriesBetween(v.history(t).Expiries, folded, seq)),
		run:     run, later: map[*tablefile.File]bitset.Set{},
	}
	r.older = slices.DeleteFunc(filesOf(before), r.skips)
	r.own = slices.DeleteFunc(append(filesOf([]manifest.Run{*run}), expiredFiles(run.History())...),
		func(f stored) bool { return f.seqs().Least > seq || f.Traits.Past != nil && f.Traits.Past.Until <= seq })
	files := slices.Concat(r.older, slices.DeleteFunc(slices.Clone(r.own), r.skips))
	local, err := r.lendAll(ctx, files)
	if err != nil {
		return nil, err
	}
	rewind := r.rewindRetractions
	if t.Keyed() {
		rewind = r.rewindVersions
	}
	if err := rewind(ctx, files); err != nil {
		return nil, err
	}
	for i, f := range files {
		if i >= len(r.older) {
			later, err := r.laterIn(f.File)
			if err != nil {
				return nil, err
			}
			f.dead = united(f.dead, later)
		}
		if err := r.addFile(f, local[i]); err != nil {
			return nil, err
		}
	}
	r.Scan.Rows = r.excerpt.rowset()
	return &r.Scan, nil
}

// expiredFiles gives each file that has expired whole a run of its own, in no known order.
func expiredFiles(history manifest.Past) (files []stored) {
	for i := range history.Files {
		if f := &history.Files[i]; f.Traits.Past.Kind == tablefile.Expired {
			run := &manifest.Run{After: f.Traits.Seqs.Least - 1, Through: f.Traits.Seqs.Greatest}
			files = append(files, stored{File: f, run: run})
		}
	}
	return files
}

func (f stored) seqs() tablefile.Seqs { return f.SeqsIn(f.run.After, f.run.Through) }

// united changes neither set. They are of one file, and either may be nil.
func united(a, b bitset.Set) bitset.Set {
	if a == nil {
		return b
	} else if b != nil {
		a = slices.Clone(a)
		a.Unite(b)
	}
	return a
}

// laterIn takes one of the run's own files.
func (r *rewinder) laterIn(f *tablefile.File) (later bitset.Set, err error) {
	later, known := r.later[f]
	if !known && f.SeqsIn(r.run.After, r.run.Through).Greatest > r.Cut.Seq {
		later, err = r.replica.Worker.Later(r.Table, f, r.Cut.Seq)
		r.later[f] = later
	}
	return later, err
}

// gone streams the rows of the run's history that had been written by the cut, and may not have gone by then.
func (r *rewinder) gone(ctx context.Context) compact.Stream {
	var streams []compact.Stream
	seq, keyed := r.Cut.Seq, r.Table.Keyed()
	for _, f := range r.run.History().Files {
		if f.Traits.Past.Kind != tablefile.Gone || f.Traits.Past.Until <= seq || f.Traits.Seqs.Least > seq {
			continue
		}
		streams = append(streams, r.replica.Worker.ReadGone(r.Table, f, seq, func(row *compact.GoneRow) bool {
			row.Deleted = row.Deleted && keyed // a retraction stands for its row
			return row.Until > seq
		}))
	}
	return compact.Until(ctx, compact.Concat(streams...))
}

// rewindRetractions marks the wanted files of a table with no key as of the run's end, and adds the rows that the
// retractions and expiries after the cut have taken.
func (r *rewinder) rewindRetractions(ctx context.Context, files []stored) error {
	if _, err := r.mark(ctx, r.Table, Cut{Seq: r.run.Through}, files); err != nil {
		return err
	}
	return r.addMade(ctx, r.gone(ctx))
}

// rewindVersions marks the wanted files of a keyed table as of the cut, and adds the versions that stood then.
func (r *rewinder) rewindVersions(ctx context.Context, files []stored) error {
	t, worker, seq, n := r.Table, r.replica.Worker, r.Cut.Seq, len(r.older)
	if n > 0 {
		if _, err := r.mark(ctx, t, Cut{Seq: r.run.After}, files[:n]); err != nil {
			return err
		}
	}
	bitmaps := bitmapsOf(t, files)
	older := bitmaps[:n]
	for _, m := range older {
		m.Through = r.run.After
	}
	err := worker.Mark(ctx, t, older, seq, func(after, through schema.Seq) compact.Stream {
		return worker.RunKeys(t, []manifest.Run{*r.run}, older, after, through)
	})
	for i := n; i < len(files) && err == nil; i++ {
		if files[i].Traits.Past == nil && r.run.MayHaveDeletes(files[i].File) {
			err = worker.MarkDeletes(t, bitmaps[i])
		}
	}
	if err != nil {
		return err
	}
	newest := compact.Newest(t, t.SortOrder(), worker.ByKey(ctx, t, r.gone(ctx)))
	err = r.addMade(ctx, worker.Standing(ctx, t, newest, bitmapsOf(t, r.own), older, r.laterIn))
	for i, m := range bitmaps {
		files[i].dead = m.Dead
	}
	return err
}

// addMade adds rows that are in no file, less those that have expired. Many are written to the scratch directory.
func (s *scanner) addMade(ctx context.Context, rows compact.Stream) error {
	const fewBytes = 8 << 20
	t, scratch := s.Table, s.replica.Worker.Scratch
	few := schema.NewBatch(t)
	many := func(yield func(*schema.Batch, error) bool) {
		for b, err := range compact.Live(t, rows, nil, s.Scan.Expiries) {
			if err == nil && few.Size() < fewBytes && s.excerpt.hasRoom(int64(few.Len()+b.Len())) {
				few.AppendRange(b, 0, b.Len())
				continue
			}
			if err == nil && s.replica.room() < int64(b.Size()) {
				err = errNoRoomToRead
			}
			if !yield(b, err) || err != nil {
				return
			}
		}
	}
	files, err := compact.WriteFiles(ctx, scratch, t, many, math.MaxInt64)
	if err != nil {
		return err
	}
	s.own = append(s.own, files...)
	s.excerpt.addBatch(few)
	local, err := s.lend(ctx, scratch, files)
	for _, f := range local {
		s.Files = append(s.Files, ScanFile{LocalFile: f, Unsorted: true, dir: scratch})
	}
	return err
}

var errNoRoomToRead = refusal.Errorf(refusal.Unavailable,
	"the server's disk is full, and this query needs room there for rows of the history")

// stream reads all of a scan's rows, with their seqs.
func (s *Scan) stream() compact.Stream {
	var streams []compact.Stream
	for _, f := range s.Files {
		var expiries schema.Expiries
		if f.Thinned {
			expiries = s.Expiries
		}
		streams = append(streams, compact.Live(s.table, compact.ReadFiles(f.dir, s.table, f.File), f.Dead, expiries))
	}
	return compact.Concat(append(streams, func(yield func(*schema.Batch, error) bool) {
		vectors := make([]int, len(s.table.Columns)+1)
		for i := range vectors {
			vectors[i] = i
		}
		for from := 0; s.Rows != nil && from < s.Rows.Len; {
			page, end, err := s.Rows.Read(from, s.Rows.Len, vectors)
			if err != nil {
				yield(nil, err)
				return
			}
			deletes := schema.Vector{Type: schema.Boolean, Words: make([]int64, page[0].Len())}
			b := &schema.Batch{Vectors: append(page, deletes), Table: s.table}
			from = end
			if b.Len() > 0 && !yield(b, nil) {
				return
			}
		}
	})...)
}
