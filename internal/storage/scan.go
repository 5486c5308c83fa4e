package storage

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Want asks for a table's rows at one of its cuts.
type Want struct {
	Table *schema.Table
	Cut   Cut
	// Where is true of all the rows that are needed. Others may come too.
	Where schema.Predicate
	// Last, if it is set, says that only those of the rows are needed.
	Last *schema.Last
	// Own, if it is set, is an upload that is not committed. It counts as the next.
	Own *wal.Body
	// Unopened leaves the table's files whole, and without their paths until Snapshot.Open.
	Unopened bool
}

// Scan is how to read what was wanted: each row once, and only the version that the cut has.
// It lasts as long as its snapshot.
type Scan struct {
	Files []ScanFile
	// Rows has those that are not worth opening a file for, or are in none. It may be nil.
	Rows *schema.Rowset
	// Expiries apply to the files that are Thinned.
	Expiries schema.Expiries
	// Skipped measures the files that the condition has ruled out unopened.
	Skipped StageSize

	table *schema.Table
	where schema.Predicate
}

// ScanFile is a file for the engine to read.
type ScanFile struct {
	LocalFile
	// Dead has the rows to leave out, or is nil. It never changes.
	Dead    bitset.Set
	Thinned bool
	// Unsorted is set for a scratch file.
	Unsorted bool

	dir    *tablefile.Dir
	sorted bool
}

// scanner makes a Scan.
type scanner struct {
	*Snapshot
	Want
	Scan
	// domains has the values that are wanted of those columns whose ranges files know.
	domains map[int]schema.Domain
	// ranges has the keys that are wanted.
	ranges  []schema.KeyRange
	excerpt excerpt
}

// maxRanges bounds the searches of one file.
const maxRanges = 64

// scanWhole is Scan, but for the snapshot's limit. It opens no file that the condition rules out.
func (v *Snapshot) scanWhole(ctx context.Context, w Want) (*Scan, error) {
	t := w.Table
	if w.Cut.Past && v.state.Manifest.Straddles(t.ID, w.Cut.Seq) {
		return v.scanPast(ctx, w)
	}
	s := v.newScanner(w, v.Expiries(t, w.Cut))
	if w.Last != nil && w.Own == nil && t.Windowed() && !w.Cut.Past {
		rows, err := v.lastRows(ctx, t, w.Cut, w.Last)
		if rows != nil || err != nil {
			s.excerpt.addBatch(rows)
			s.Scan.Rows = s.excerpt.rowset()
			for _, f := range filesOf(v.Runs(t, w.Cut)) {
				s.Skipped = s.Skipped.with(f.File)
			}
			return &s.Scan, err
		}
	}
	files := slices.DeleteFunc(filesOf(v.Runs(t, w.Cut)), s.skips)
	local, err := s.lendAll(ctx, files)
	if err != nil {
		return nil, err
	}
	// After a load, to convert its rows takes as long as to mark them, so each gets a core.
	var converting sync.WaitGroup
	defer converting.Wait()
	converted := min(v.Converted(t), w.Cut.Seq)
	if t.Keyed() && !s.selective() && v.UnsortedSize(t, converted, w.Cut.Seq).Rows > maxExcerptRows {
		converting.Go(func() { _, _ = v.unsortedFiles(ctx, t, w.Cut) }) // addUnsorted meets any fault again
	}
	tail, err := v.mark(ctx, t, w.Cut, files)
	if err != nil {
		return nil, err
	}
	if t.Keyed() && s.Skipped.Files == 0 && !v.Folded(t, w.Cut) && !s.selective() && !w.Cut.Past {
		v.replica.follow(t)
	}
	if w.Own != nil {
		if tail, err = s.addOwn(ctx, files, tail); err != nil {
			return nil, err
		}
	}
	for i, f := range files {
		if err := s.addFile(f, local[i]); err != nil {
			return nil, err
		}
	}
	if err := s.addUnsorted(ctx, tail.Dead); err != nil {
		return nil, err
	}
	s.Scan.Rows = s.excerpt.rowset()
	return &s.Scan, nil
}

func (s *scanner) lendAll(ctx context.Context, files []stored) ([]LocalFile, error) {
	described, local := make([]tablefile.File, len(files)), make([]LocalFile, len(files))
	for i, f := range files {
		described[i], local[i].File = *f.File, *f.File
	}
	if s.Unopened {
		return local, nil
	}
	return s.Lend(ctx, described)
}

func (v *Snapshot) newScanner(w Want, expiries schema.Expiries) *scanner {
	t := w.Table
	s := &scanner{
		Snapshot: v, Want: w, Scan: Scan{Expiries: expiries, table: t, where: w.Where},
		domains: map[int]schema.Domain{}, ranges: t.SortOrder().Ranges(w.Where, maxRanges),
		excerpt: excerpt{table: t, expiries: expiries},
	}
	for _, column := range []int{t.Time, t.Source} {
		if column != schema.None {
			s.domains[column] = w.Where.Domain(column)
		}
	}
	return s
}

// selective reports whether only some ranges of keys are wanted.
func (s *scanner) selective() bool {
	return len(s.ranges) != 1 || len(s.ranges[0].Low)+len(s.ranges[0].High) > 0
}

func (s *scanner) skips(f stored) bool {
	if f.run.Fate(*f.File, s.Scan.Expiries) == manifest.Expired {
		return true
	}
	inOrder := f.run.InOrder(f.File, s.Table)
	if s.mayHave(f.File) && (!inOrder || slices.ContainsFunc(s.ranges, f.Reaches)) {
		return false
	}
	s.Skipped = s.Skipped.with(f.File)
	return true
}

func (s *scanner) mayHave(f *tablefile.File) bool {
	for column, wanted := range s.domains {
		if !wanted.Meets(f.Domain(column)) {
			return false
		}
	}
	return true
}

// excerptShare is how many times as long a row takes on its way from here to the engine as in a file.
const excerptShare = 16

// addFile reads the wanted rows here if they are few. The engine would decode whole row groups for them.
func (s *scanner) addFile(f stored, local LocalFile) error {
	thinned := f.run.Fate(*f.File, s.Scan.Expiries) == manifest.Thinned
	if s.selective() && !s.Unopened && f.run.InOrder(f.File, s.Table) {
		spans, err := s.replica.Worker.Files.Spans(s.Table, f.File, s.ranges)
		if err != nil {
			return err
		}
		var rows int64
		for _, span := range spans {
			rows += span.To - span.From
		}
		if rows <= max(f.Rows/excerptShare, smallRows) && s.excerpt.hasRoom(rows) {
			s.excerpt.addSpans(s.replica.Worker.Files, f, spans, thinned)
			return nil
		}
	}
	s.Files = append(s.Files, ScanFile{
		LocalFile: local, Dead: f.dead, Thinned: thinned,
		dir: s.replica.Worker.Files, sorted: f.run.InOrder(f.File, s.Table),
	})
	return nil
}

// addUnsorted takes the bitmap of the unsorted rows.
func (s *scanner) addUnsorted(ctx context.Context, dead bitset.Set) error {
	t, rows := s.Table, s.UnsortedSize(s.Table, 0, s.Cut.Seq).Rows
	if rows == 0 {
		return nil
	}
	found, err := s.fromMemtable(rows, dead)
	if found != nil || err != nil {
		s.excerpt.addBatch(found)
		return err
	}
	pieces, err := s.unsortedFiles(ctx, t, s.Cut)
	if errors.Is(err, errNoScratch) {
		s.excerpt.addLogged(s.loggedRows(t, s.Cut), dead)
		return nil
	}
	s.addScratch(pieces, dead, 0, rows)
	return err
}

// addScratch adds files that have the rows of a bitmap from one up to another, and perhaps more after those.
func (s *scanner) addScratch(files []LocalFile, dead bitset.Set, from, to int64) {
	for _, f := range files {
		mask := dead.Slice(from, f.Rows)
		if past := to - from; past < f.Rows {
			if mask == nil {
				mask = bitset.New(f.Rows)
			}
			for row := past; row < f.Rows; row++ {
				mask.Add(row)
			}
		}
		if from += f.Rows; s.mayHave(&f.File) {
			s.Files = append(s.Files, ScanFile{
				LocalFile: f, Dead: mask, Thinned: len(s.Scan.Expiries) > 0, Unsorted: true,
				dir: s.replica.Worker.Scratch,
			})
		}
	}
}

// addOwn adds the uncommitted rows, and marks those that they replace. It returns the tail with them at its end.
func (s *scanner) addOwn(ctx context.Context, files []stored, tail compact.Tail) (compact.Tail, error) {
	own, err := s.uncommittedFiles(ctx, s.Table, s.Own)
	if err != nil || len(own) == 0 {
		return tail, err
	}
	committed, bitmaps, mark := tail.Rows, bitmapsOf(s.Table, files), s.markOwn
	if !s.Table.Keyed() {
		mark = s.retractOwn
	}
	if tail, err = mark(ctx, bitmaps, tail, own[0].Rows); err != nil {
		return tail, err
	}
	for i, m := range bitmaps {
		files[i].dead = m.Dead
	}
	s.addScratch(own, tail.Dead, committed, committed+own[0].Rows)
	return tail, nil
}

// markOwn takes the number of the uncommitted rows.
func (s *scanner) markOwn(
	ctx context.Context, bitmaps []*compact.Bitmap, tail compact.Tail, count int64,
) (compact.Tail, error) {
	t, worker, rows := s.Table, s.replica.Worker, s.Own.Batches(s.Table, 0)
	for _, m := range bitmaps {
		m.Through = 0
	}
	err := worker.Mark(ctx, t, bitmaps, 1, func(_, _ schema.Seq) compact.Stream { return compact.KeysOf(t, rows) })
	if err != nil {
		return tail, err
	}
	if !tail.Extensible() {
		rows = compact.Concat(s.replica.readUploads(t, s.state.uploadsFor(t, 0, s.Cut.Seq)), rows)
		tail, count = compact.Tail{}, tail.Rows+count
	}
	return worker.Extend(ctx, t, tail, rows, count)
}

// Rows streams all of a table's rows at the head.
func (v *Snapshot) Rows(ctx context.Context, t *schema.Table) compact.Stream {
	return func(yield func(*schema.Batch, error) bool) {
		files, expiries := filesOf(v.Runs(t, v.Head())), v.Expiries(t, v.Head())
		tail, err := v.mark(ctx, t, v.Head(), files)
		if err != nil {
			yield(nil, err)
			return
		}
		var parts []compact.Stream
		for _, f := range files {
			rows := compact.ReadFiles(v.replica.Worker.Files, t, *f.File)
			parts = append(parts, compact.Live(t, rows, f.dead, expiries))
		}
		uploads := v.state.uploadsFor(t, 0, v.state.Head.Seq)
		unsorted := compact.Live(t, v.replica.readUploads(t, uploads), tail.Dead, expiries)
		compact.Concat(append(parts, unsorted)...)(yield)
	}
}
