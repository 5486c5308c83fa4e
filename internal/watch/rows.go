package watch

import (
	"math"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// row is one of a keyed table that has items. Nothing else of it is kept.
type row struct {
	tap *tap
	// name is its key, for people.
	name  string
	items []*item
}

// rowBytes estimates the memory for a row and its items.
const rowBytes = 256

// item is one number that programs read: a cell of a row, or a constant of a term.
type item struct {
	// value is NaN for NULL, and infinite for what a float64 cannot stand for.
	value   float64
	readers []reader

	row    *row
	column int32
	// holds counts the relays' holds that have it.
	holds int32
	// id is 0 until the item is given out.
	id coherency.Item
}

// reader is the terms of one program that use an item.
type reader struct {
	program *program
	terms   []*term
	// If the program has a deadband, a change to the item moves that, by weight times as much.
	deadband *deadband
	weight   float64
}

// maxExact is the size below which a float64 has every integer.
const maxExact = 1 << 53

func numberOf(v schema.Value) float64 {
	switch {
	case v.IsNull():
		return math.NaN()
	case v.Type == schema.Double && schema.IsFinite(v.Float()):
		return v.Float()
	case v.Type == schema.BigInt && -maxExact < v.Word && v.Word < maxExact:
		return float64(v.Word)
	case v.Type == schema.Double || v.Type == schema.BigInt:
		return math.Inf(1)
	}
	return 0 // it can only be counted
}

// appendKey appends the key of a row of a table, so that those which SQL takes for equal give the same bytes.
func appendKey(dst []byte, t *schema.Table, value func(column int) schema.Value) []byte {
	for _, column := range t.Key {
		v := value(column)
		if v.Type == schema.Double {
			v.Word = schema.FloatRank(v.Word)
		}
		dst = series.AppendKey(dst, v)
	}
	return dst
}

// rowKey says which row of a table something is of.
type rowKey struct{ key, name string }

func keyOf(t *schema.Table, value func(column int) schema.Value) rowKey {
	names := make([]string, len(t.Key))
	for i, column := range t.Key {
		names[i] = value(column).String()
	}
	return rowKey{string(appendKey(nil, t, value)), strings.Join(names, ", ")}
}

func rowOf(b *schema.Batch, i int) func(column int) schema.Value {
	return func(column int) schema.Value { return b.Vectors[column].At(i) }
}

// newUse returns one that calls moved if a row joins those of an occurrence, leaves them, or may have moved.
func newUse(o *sqltree.Joined, moved, ended func(schema.Seq)) *use {
	u := &use{table: o.Table, filter: &o.Filter, columns: columnsOf(o.Deciding...), ended: ended}
	for _, ref := range o.Filter.Refs() {
		u.columns |= columnsOf(ref.Column)
	}
	u.take = func(w storage.Written, rows []int32) {
		for _, i := range slices.Backward(rows) {
			row := int(i)
			was := w.Replaces(row) && o.Filter.EvalAt(w.Replaced, row) == schema.True
			is := !w.Rows.IsDelete(row) && o.Filter.EvalAt(w.Rows, row) == schema.True
			if was != is || is && slices.ContainsFunc(o.Deciding, func(c int) bool { return !same(w, c, row) }) {
				moved(schema.Seq(w.Rows.Seqs().Words[row]))
				return
			}
		}
	}
	return u
}

// intake gives a tap items whose values have been read from a snapshot.
type intake struct {
	tap   *tap
	since []storage.Written
	seq   schema.Seq
	// fresh has those that were not there yet.
	fresh map[*item]struct{}
}

// intake needs a hub that has come to the snapshot. Call finish, under the same lock.
func (b *backlog) intake(seq schema.Seq) (*intake, error) {
	since, err := b.drain()
	return &intake{b.tap, since, seq, map[*item]struct{}{}}, err
}

func (in *intake) item(k rowKey, column int, value float64) *item {
	r := in.tap.rows[k.key]
	if r == nil {
		r = &row{tap: in.tap, name: k.name}
		in.tap.rows[k.key] = r
		in.tap.all.bytes += rowBytes
	}
	if i := slices.IndexFunc(r.items, func(it *item) bool { return int(it.column) == column }); i >= 0 {
		return r.items[i]
	}
	it := &item{value: value, row: r, column: int32(column)}
	r.items, in.fresh[it] = append(r.items, it), struct{}{}
	return it
}

// finish brings the fresh items up to the hub's head. Those of a row that has gone are NULL.
func (in *intake) finish() {
	var key []byte
	for _, w := range in.since {
		for _, i := range series.After(w.Rows, in.seq) {
			key = appendKey(key[:0], in.tap.table, rowOf(w.Rows, int(i)))
			r := in.tap.rows[string(key)]
			for k := 0; r != nil && k < len(r.items); k++ {
				it := r.items[k]
				_, fresh := in.fresh[it]
				if fresh && w.Rows.IsDelete(int(i)) {
					it.value = math.NaN()
				} else if fresh {
					it.value = numberOf(w.Rows.Vectors[it.column].At(int(i)))
				}
			}
		}
	}
}

// updateItems takes the values of new rows.
func (t *tap) updateItems(b *schema.Batch) {
	t.sweep()
	var key []byte
	for i := 0; i < b.Len() && len(t.rows) > 0; i++ {
		key = appendKey(key[:0], t.table, rowOf(b, i))
		switch r := t.rows[string(key)]; {
		case r == nil:
		case b.IsDelete(i):
			t.forget(string(key))
		default:
			for _, it := range r.items {
				t.set(it, numberOf(b.Vectors[it.column].At(i)), schema.Seq(b.Seqs().Words[i]))
			}
		}
	}
}

func (t *tap) set(it *item, value float64, seq schema.Seq) {
	if math.Float64bits(value) == math.Float64bits(it.value) {
		return
	}
	// To or from NULL, a value joins or leaves its aggregates.
	stays := schema.IsFinite(it.value) && schema.IsFinite(value)
	step := value - it.value
	if it.value = value; it.id != 0 {
		t.all.items.note(it)
	}
	// A program that is dropped takes itself off the list, which is why this goes from its end.
	for i := len(it.readers) - 1; i >= 0; i-- {
		switch r := &it.readers[i]; {
		case stays && r.deadband != nil:
			if r.deadband.move(r.weight * step) {
				ws := r.program.watch.all
				ws.strayed = append(ws.strayed, r.program)
			}
		case !stays || !r.program.update(r.terms):
			r.program.watch.reshape(seq)
		}
	}
}

// sweep forgets the rows that nobody reads, once they may be many.
// Until then an item keeps its number, and the relays' statistics, while its programs are listed again.
func (t *tap) sweep() {
	const spared = 1024
	if len(t.rows) < 2*t.swept+spared {
		return
	}
	for key, r := range t.rows {
		if !slices.ContainsFunc(r.items, func(it *item) bool { return len(it.readers) > 0 || it.holds > 0 }) {
			t.forget(key)
		}
	}
	t.swept = len(t.rows)
}

func (t *tap) forget(key string) {
	t.all.items.forget(t.rows[key])
	t.all.bytes -= rowBytes
	delete(t.rows, key)
}

func (t *tap) forgetRows() {
	for key := range t.rows {
		t.forget(key)
	}
}
