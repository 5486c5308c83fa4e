package series

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

// Shared is a batch that many summaries take, one at a time. Those with the same keys tell its rows apart only once.
type Shared struct {
	*schema.Batch
	// codes has, for each list of key columns, a number for each row that only the rows of its group have.
	codes map[string]*codes
}

type codes struct {
	ofRow []int32
	count int
}

// Share returns one for a batch that will not change.
func Share(b *schema.Batch) Shared { return Shared{b, map[string]*codes{}} }

// Unshared returns one for a single Summary.
func Unshared(b *schema.Batch) Shared { return Shared{Batch: b} }

// codesOf returns nil unless they are worth having for so many of a batch's rows.
func (s *Summary) codesOf(b Shared, rows int) *codes {
	const leastShare = 16
	if b.codes == nil || s.keyColumns == "" {
		return nil
	}
	c := b.codes[s.keyColumns]
	if c != nil && c.count > rows*leastShare {
		return nil
	}
	all := b.Vectors[s.Keys[0].Index].Len()
	if c != nil || all > rows*leastShare {
		return c
	}
	c, known, x := &codes{ofRow: make([]int32, all)}, map[string]int32{}, Evaluator{batch: b.Batch}
	for x.row = range all {
		s.readKey(&x)
		code, is := known[string(s.key)]
		if !is {
			code = int32(len(known))
			known[string(s.key)] = code
		}
		c.ofRow[x.row] = code
	}
	c.count, b.codes[s.keyColumns] = len(known), c
	return c
}

// keyColumnsOf returns a text that stands for the keys, if they are all stored columns.
func keyColumnsOf(s *sqltree.Summary) string {
	var text []byte
	for _, key := range s.Keys {
		if key.Operator != sqltree.OfInput || key.Index >= len(s.Stored.Columns) {
			return ""
		}
		text = binary.AppendUvarint(text, uint64(key.Index))
	}
	return string(text)
}

// step is a few rows of a batch, each with its group, its time and its partial.
type step struct {
	*schema.Batch
	rows     []int32
	groups   []int32
	times    []int64
	partials []state
	width    int
	// byCode has the groups of the batch's codes that have been met.
	byCode []int32
}

const noGroup = -1

// Summaries share these, so that they stay in the processor's cache.
var (
	spareSteps = sync.Pool{New: func() any { return new(step) }}
	spareLists = sync.Pool{New: func() any { return new([]int32) }}
)

// stepRows keeps those in the processor's cache.
const stepRows = 256

func (st *step) partial(i int) []state { return st.partials[i*st.width:][:st.width] }

// steps shows those of some rows that pass the Test. The rows ascend.
func (s *Summary) steps(b Shared, rows []int32, visit func(*step)) {
	x, st, codes := Evaluator{batch: b.Batch}, spareSteps.Get().(*step), s.codesOf(b, len(rows))
	defer spareSteps.Put(st)
	if st.width = s.width; codes != nil {
		st.byCode = resized(st.byCode, codes.count)
		for code := range st.byCode {
			st.byCode[code] = noGroup
		}
	}
	for some := range slices.Chunk(rows, stepRows) {
		// A batch with derived columns has just those rows.
		st.rows = append(st.rows[:0], some...)
		read := st.rows
		if s.derived != nil && s.err == nil {
			x.batch, s.err = s.derived.derive(b.Batch, some)
			read = ascending(len(some))
		}
		if s.Err() != nil {
			break
		} else if s.Test != nil {
			read = slices.DeleteFunc(read, func(row int32) bool { return x.stateOf(s.Test, row).word == 0 })
		}
		n := len(read)
		st.Batch, st.rows = b.Batch, read
		st.groups, st.times, st.partials = resized(st.groups, n), resized(st.times, n), resized(st.partials, n*s.width)
		if n > 0 {
			s.measures.ofRows(&x, &s.filter, read, st.partials)
		}
		s.findGroups(st, &x, codes, some)
		if visit(st); x.Declined {
			s.err = errValue
		}
	}
	st.Batch = nil
}

// findGroups fills in the groups and times of a step. Its rows are places among some others if they are derived.
func (s *Summary) findGroups(st *step, x *Evaluator, codes *codes, derivedFrom []int32) {
	var times []int64
	if s.Sliding != nil {
		times = st.Vectors[s.Sliding.Column].Words
	} else {
		clear(st.times)
	}
	g := int32(noGroup)
	for i, row := range st.rows {
		if x.row = int(row); s.derived != nil {
			row = derivedFrom[row]
		}
		if codes == nil {
			g = s.groupOf(x, g)
		} else if g = st.byCode[codes.ofRow[row]]; g == noGroup {
			g = s.groupOf(x, noGroup)
			st.byCode[codes.ofRow[row]] = g
		}
		if st.rows[i], st.groups[i] = row, g; times != nil {
			st.times[i] = times[row]
		}
	}
}

// readKey puts that of an evaluator's row into s.key.
func (s *Summary) readKey(x *Evaluator) {
	s.key = s.key[:0]
	for _, key := range s.Keys {
		if key.Operator == sqltree.OfInput {
			s.key = x.batch.Vectors[key.Index].AppendKey(s.key, x.row)
		} else {
			s.key = AppendKey(s.key, x.Eval(key))
		}
	}
}

// groupOf takes that of the row before, or noGroup. It opens one if need be.
func (s *Summary) groupOf(x *Evaluator, last int32) int32 {
	s.readKey(x)
	if last != noGroup && s.groups[last].key == string(s.key) {
		return last
	} else if g, known := s.numbers[string(s.key)]; known {
		return g
	}
	g := s.open(string(s.key), func(i int) schema.Value { return x.Eval(s.Keys[i]) })
	s.bytes += s.groups[g].size()
	return g
}

// AppendKey appends bytes that stand for a value among those of its type. Those of several can follow one another.
func AppendKey(key []byte, v schema.Value) []byte {
	switch {
	case v.IsNull():
		return append(key, 0)
	case v.Type.HasBytes():
		return append(binary.AppendUvarint(key, 1+uint64(len(v.Bytes))), v.Bytes...)
	}
	return binary.BigEndian.AppendUint64(append(key, 1), uint64(v.Word))
}
