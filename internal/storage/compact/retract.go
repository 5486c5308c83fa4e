package compact

import (
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// A table with no key has no name for a row. So a delete from it is a retraction: a copy of the row, with its seq.
// Each takes away one row that is the same in every column, and no query can tell which of several that was.
// A retraction sorts, expires and is skipped just as its row does, and a fold drops the two.

const (
	// rowsPerSearch is how many rows of a file take as long to read as one key takes to find.
	rowsPerSearch = 512
	// digestBytes is about what a retraction takes while it waits for its row.
	digestBytes = 64
)

// Logged is the unsorted rows of a table with no key, which are from the uploads After one.
type Logged struct {
	After schema.Seq
	Rows  Stream
	// Dead has room for all of them, and is changed in place.
	Dead bitset.Set
}

// Retractions streams the deletes among some rows, and calls found with the number of each.
func Retractions(t *schema.Table, rows Stream, found func(row int64)) Stream {
	row := int64(-1)
	return Filter(t, rows, func(b *schema.Batch, i int) bool {
		if row++; b.IsDelete(i) {
			found(row)
		}
		return b.IsDelete(i)
	})
}

// RetractionsIn streams those of some runs, and adds them to their own files' bitmaps, which come in the same order.
func (w Worker) RetractionsIn(t *schema.Table, runs []manifest.Run, bitmaps []*Bitmap) Stream {
	var streams []Stream
	for _, run := range runs {
		for _, m := range bitmaps[:len(run.Files)] {
			if run.MayHaveDeletes(m.File) {
				streams = append(streams,
					Retractions(t, ReadFiles(w.Files, t, *m.File), func(row int64) { m.add(row, 0) }))
			}
		}
		bitmaps = bitmaps[len(run.Files):]
	}
	return Concat(streams...)
}

// Retract marks the row that each of some retractions takes away. It returns the numbers of those that find none.
// No set that a bitmap came with is changed.
func (w Worker) Retract(
	ctx context.Context, t *schema.Table, retractions Stream, bitmaps []*Bitmap, logged Logged,
) (missed []int64, _ error) {
	r := retractor{Worker: w, table: t, keys: schema.NewBatch(Keys(t)), waiting: map[xxh3.Uint128]int32{}}
	r.seqs, r.times = [2]int64{math.MaxInt64, 0}, tablefile.NewTimes(t)
	for b, err := range retractions {
		if err == nil && r.keys.Size()+digestBytes*r.keys.Len() >= w.SortBytes {
			err = r.apply(ctx, bitmaps, logged)
		}
		if err != nil {
			return nil, err
		}
		r.add(b)
	}
	err := r.apply(ctx, bitmaps, logged)
	for _, m := range bitmaps {
		m.own = false
	}
	return r.missed, err
}

// retractor applies retractions, a memoryful at a time.
type retractor struct {
	Worker
	table *schema.Table

	// keys and digests have those in hand, and waiting counts the ones that have yet to find their rows.
	keys    *schema.Batch
	digests []xxh3.Uint128
	waiting map[xxh3.Uint128]int32
	// Their rows are within seqs, and within times unless that is nil.
	seqs  [2]int64
	times *tablefile.Times

	done    int64
	missed  []int64
	encoded []byte
}

// digestSeed is secret, so that no sender can make two rows that pass for each other.
var digestSeed = rand.Uint64()

func (r *retractor) digest(b *schema.Batch, row int) xxh3.Uint128 {
	r.encoded = r.encoded[:0]
	for i := range b.Vectors[:len(b.Vectors)-1] {
		switch v := &b.Vectors[i]; {
		case v.Type == schema.Double:
			r.encoded = appendFloat(r.encoded, v.At(row))
		case v.Type.IsList() && v.Type.Item() == schema.Double && !v.IsNull(row):
			for item := range v.At(row).Items() {
				r.encoded = appendFloat(append(r.encoded, 1), item)
			}
			r.encoded = append(r.encoded, 2)
		default:
			r.encoded = v.AppendKey(r.encoded, row)
		}
	}
	return xxh3.Hash128Seed(r.encoded, digestSeed)
}

// appendFloat is the same for those that are equal, since an engine may give 0 for -0, and any NaN.
func appendFloat(dst []byte, v schema.Value) []byte {
	if v.IsNull() {
		return append(dst, 0)
	}
	return binary.LittleEndian.AppendUint64(append(dst, 1), uint64(schema.FloatRank(v.Word)))
}

func (r *retractor) add(b *schema.Batch) {
	for i, column := range r.table.SortOrder() {
		r.keys.Vectors[i].AppendRange(b.Column(column), 0, b.Len())
	}
	r.keys.Seqs().AppendRange(b.Seqs(), 0, b.Len())
	r.times.Include(b)
	for row, seq := range b.Seqs().Words {
		digest := r.digest(b, row)
		r.digests, r.seqs = append(r.digests, digest), [2]int64{min(r.seqs[0], seq), max(r.seqs[1], seq)}
		r.waiting[digest]++
	}
}

// apply looks for the rows of those in hand, and makes room for the next.
func (r *retractor) apply(ctx context.Context, bitmaps []*Bitmap, logged Logged) error {
	order, rows := Keys(r.table).SortOrder(), make([]int32, r.keys.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
	SortRows(order, r.keys, rows)
	for _, m := range bitmaps {
		if len(r.waiting) > 0 && r.mayBeIn(m) {
			if err := r.inFile(ctx, m, order, rows); err != nil {
				return err
			}
		}
	}
	if len(r.waiting) > 0 && logged.Rows != nil && r.seqs[1] > int64(logged.After) {
		first := int64(0)
		for b, err := range logged.Rows {
			if err != nil {
				return err
			}
			r.match(b, first, logged.Dead, logged.Dead.Add)
			first += int64(b.Len())
		}
	}
	for i := 0; i < len(r.digests) && len(r.waiting) > 0; i++ {
		if r.take(r.digests[i]) {
			r.missed = append(r.missed, r.done+int64(i))
		}
	}
	r.done, r.digests = r.done+int64(len(r.digests)), r.digests[:0]
	r.seqs, r.times = [2]int64{math.MaxInt64, 0}, tablefile.NewTimes(r.table)
	r.keys.Reset()
	return nil
}

func (r *retractor) mayBeIn(m *Bitmap) bool {
	if r.seqs[0] > int64(m.Through) || r.seqs[1] <= int64(m.After) {
		return false
	}
	own := m.File.TimesOf(r.table.Time)
	return r.times == nil || r.times.Overlaps(own) || r.times.Nulls && own.Nulls
}

// take reports whether a retraction was waiting for a row, and has it wait no more.
func (r *retractor) take(digest xxh3.Uint128) bool {
	n := r.waiting[digest]
	if n > 1 {
		r.waiting[digest] = n - 1
	} else if n == 1 {
		delete(r.waiting, digest)
	}
	return n > 0
}

// match takes a batch of the rows from one on.
func (r *retractor) match(b *schema.Batch, first int64, dead bitset.Set, found func(row int64)) {
	for i, seq := range b.Seqs().Words {
		if r.seqs[0] <= seq && seq <= r.seqs[1] && !b.IsDelete(i) && !dead.Has(first+int64(i)) &&
			r.take(r.digest(b, i)) {
			found(first + int64(i))
		}
	}
}

// inFile takes the numbers of the keys, in their order.
func (r *retractor) inFile(ctx context.Context, m *Bitmap, order schema.Order, rows []int32) (err error) {
	spans := []tablefile.Span{{To: m.File.Rows}}
	if m.Sorted {
		if spans, err = r.Files.Spans(r.table, m.File, r.ranges(m.File, order, rows)); err != nil {
			return err
		}
	}
	search, b := r.Files.Search(r.table, schema.KeyRange{}), schema.NewBatch(r.table)
	defer search.Close()
	vectors := make([]int, len(b.Vectors))
	for i := range vectors {
		vectors[i] = i
	}
	step := r.stepIn(m.File)
	for _, span := range spans {
		for from := span.From; from < span.To; from += step {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			b.Reset()
			if err := search.ReadRange(m.File, from, min(from+step, span.To), b, vectors); err != nil {
				return err
			}
			r.match(b, from, m.Dead, func(row int64) { m.add(row, 0) })
		}
	}
	return nil
}

// ranges covers the keys that a file may have: each by itself if they are few, and else by their first columns.
func (r *retractor) ranges(f *tablefile.File, order schema.Order, rows []int32) (ranges []schema.KeyRange) {
	column := slices.Index(r.table.SortOrder(), r.table.Time)
	if column >= 0 && r.times != nil && !r.times.Nulls {
		rows = during(f.TimesOf(r.table.Time), r.keys.Vectors[column].Words, rows)
	}
	for shared := len(order); len(rows) > 0; shared-- {
		starts := []int{0}
		for i := 1; i < len(rows) && int64(len(starts)) <= 1+f.Rows/rowsPerSearch; i++ {
			if order[:shared].Compare(r.keys, int(rows[i-1]), r.keys, int(rows[i])) != 0 {
				starts = append(starts, i)
			}
		}
		if int64(len(starts)) > 1+f.Rows/rowsPerSearch {
			continue
		}
		for i, end := range append(starts[1:len(starts):len(starts)], len(rows)) {
			ranges = append(ranges, schema.KeyRange{
				Low: order.Key(r.keys, int(rows[starts[i]])), High: order.Key(r.keys, int(rows[end-1])),
			})
		}
		break
	}
	return ranges
}
