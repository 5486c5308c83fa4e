package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxPending bounds the changes that are kept while a query runs.
const maxPending = 200_000

var errRedefined = errors.New("a table changed while it was being read")

// mirror has all the rows of a keyed table, since only the row that an upload
// replaces shows what it changes. For a log it has none, and only passes the new ones on.
type mirror struct {
	all   *mirrors
	table *schema.Table
	rows  map[string]*row
	bytes int64
	// loaded is closed once rows is filled as of the upload since, or err says why it is not. Until then the changes
	// gather in backlog. The follower may be behind since, so that no load has to wait for it.
	loaded  chan struct{}
	since   schema.Seq
	err     error
	backlog *schema.Batch
	// inbox is the follower's own, which fills it without the lock.
	inbox *schema.Batch

	uses map[*use]struct{}
	// byColumn has, for each column, the uses that a change to it may concern.
	byColumn []map[*use]struct{}

	values  []schema.Value
	key     []byte
	changed []int
	// visit numbers the changes, so that a use of several columns sees each once.
	visit int64
}

type row struct {
	values []schema.Value
	// items has an entry for each column, once any has been asked for.
	items []*item
}

// item is one number that programs read: a cell of a row, or a constant of a term.
type item struct {
	// value is NaN for NULL, and infinite for what a float64 cannot stand for.
	value   float64
	readers []reader

	mirror *mirror
	row    *row
	column int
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

// change is a row as an upload wrote it, and the one that it replaced. Either may be nil.
type change struct {
	seq           schema.Seq
	before, after []schema.Value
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

// appendKey appends a value so that those which SQL takes for equal give the same bytes.
func appendKey(dst []byte, v schema.Value) []byte {
	if v.Type == schema.Double && v.Float() == 0 {
		v.Word = 0
	} else if v.Type == schema.Double && math.IsNaN(v.Float()) {
		v = schema.FloatValue(math.NaN())
	}
	return append(binary.AppendVarint(append(dst, byte(v.Type)), v.Word+int64(len(v.Bytes))), v.Bytes...)
}

func keyOf(dst []byte, values []schema.Value, columns []int) []byte {
	for _, column := range columns {
		dst = appendKey(dst, values[column])
	}
	return dst
}

func cloneValues(values []schema.Value) []schema.Value {
	values = slices.Clone(values)
	for i := range values {
		values[i].Bytes = bytes.Clone(values[i].Bytes)
	}
	return values
}

func sameValue(a, b schema.Value) bool {
	return a.Type == b.Type && a.Word == b.Word && bytes.Equal(a.Bytes, b.Bytes)
}

// sizeOf estimates the memory for a row.
func sizeOf(values []schema.Value) int64 {
	size := 120 + 40*len(values)
	for _, v := range values {
		size += len(v.Bytes)
	}
	return int64(size)
}

func (m *mirror) grow(bytes int64) {
	m.bytes, m.all.bytes = m.bytes+bytes, m.all.bytes+bytes
}

// take applies the rows of some uploads, and reports whether they fit.
func (m *mirror) take(b *schema.Batch) bool {
	if m.backlog != nil {
		m.backlog.AppendRange(b, 0, b.Len())
		return m.backlog.Len() <= maxPending
	}
	for i := 0; i < b.Len() && m.all.bytes <= m.all.MirrorBytes; i++ {
		c := change{seq: schema.Seq(b.Seqs().Words[i]), after: b.Row(i, m.values)}
		if b.IsDelete(i) {
			c.before, c.after = c.after, nil
		}
		if c.seq > m.since {
			m.apply(c)
		}
	}
	return m.all.bytes <= m.all.MirrorBytes
}

// apply takes a change in which a delete has only its key as before.
func (m *mirror) apply(c change) {
	if !m.table.Keyed() {
		m.tellAll(c)
		return
	}
	keyed := c.after
	if keyed == nil {
		keyed = c.before
	}
	m.key = keyOf(m.key[:0], keyed, m.table.Key)
	switch r := m.rows[string(m.key)]; {
	case r != nil && c.after != nil:
		c.before = r.values
		m.update(r, c)
	case r != nil:
		c.before = r.values
		m.tellAll(c)
		m.all.items.forget(r)
		m.grow(-sizeOf(r.values))
		delete(m.rows, string(m.key))
	case c.after != nil:
		m.rows[string(m.key)] = &row{values: cloneValues(c.after)}
		m.grow(sizeOf(c.after))
		m.tellAll(c)
	}
}

func (m *mirror) tellAll(c change) {
	for u := range m.uses {
		u.see(c)
	}
}

func (m *mirror) update(r *row, c change) {
	m.changed, m.visit = m.changed[:0], m.visit+1
	for column, v := range c.after {
		if sameValue(v, r.values[column]) {
			continue
		}
		m.changed = append(m.changed, column)
		for u := range m.byColumn[column] {
			if u.visit != m.visit {
				u.visit = m.visit
				u.see(c)
			}
		}
	}
	for _, column := range m.changed {
		v := c.after[column]
		m.grow(int64(len(v.Bytes) - len(r.values[column].Bytes)))
		v.Bytes = bytes.Clone(v.Bytes)
		r.values[column] = v
		if r.items != nil && r.items[column] != nil {
			m.set(r.items[column], numberOf(v), c.seq)
		}
	}
}

func (m *mirror) set(it *item, value float64, seq schema.Seq) {
	// To or from NULL, a value joins or leaves its aggregates.
	stays := schema.IsFinite(it.value) && schema.IsFinite(value)
	step := value - it.value
	if it.value = value; it.id != 0 {
		m.all.items.note(it)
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

// item returns a cell as an item.
func (m *mirror) item(r *row, column int) *item {
	if r.items == nil {
		r.items = make([]*item, len(r.values))
	}
	if r.items[column] == nil {
		r.items[column] = &item{value: numberOf(r.values[column]), mirror: m, row: r, column: column}
	}
	return r.items[column]
}
