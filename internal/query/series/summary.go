package series

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Limits on one Summary.
const (
	MaxGroups       = 100_000
	maxSummaryBytes = 256 << 20
)

var (
	errGroups = fmt.Errorf("it has more than %d groups or rows", MaxGroups)
	errBytes  = fmt.Errorf("it would keep more than %d MiB", maxSummaryBytes>>20)
	errValue  = errors.New("it has a value that only the engine can compute with")
)

// Summary keeps the aggregates of a table's groups while rows come and go, and time passes.
//
// It only ever merges partial aggregates, and subtracts nothing but integers. So it does not drift, however long it
// lasts, and a huge value or a NaN leaves no trace. It is for one goroutine at a time.
type Summary struct {
	*sqltree.Summary
	measures measures
	ledger   ledger
	groupTable
	rests []*Rest
	// from is the earliest time that counts. It is 0, as the time of every row is, unless the Summary is Sliding.
	from int64
	// spoiled is nil unless some groups have lost rows that they cannot take out.
	spoiled *spoilage
	derived *deriver
	// columns has the stored ones that it reads.
	columns    []int
	keyColumns string
	bytes      int
	err        error

	// These are only kept for their memory.
	filter   filter
	key      []byte
	combined []state
	values   []schema.Value
}

// ledger is what a Summary keeps beside the totals, so that rows can leave them.
type ledger interface {
	add(*step)
	// remove takes out one of a step's rows. It reports false if its group has to be read again.
	remove(st *step, i int) bool
	// advance drops the rows before Summary.from. It reports false if it lacks some to do so.
	advance() bool
	// oldest returns a time before which advance has nothing to drop.
	oldest() int64
}

// totals is the ledger of a Summary that keeps nothing else.
type totals struct{ *Summary }

func (t totals) advance() bool { return true }
func (t totals) oldest() int64 { return math.MaxInt64 }

func (t totals) add(st *step) {
	for i, g := range st.groups {
		t.measures.join(t.totalOf(g), st.partial(i))
	}
}

func (t totals) remove(st *step, i int) bool {
	if !t.measures.subtractable() {
		return false
	}
	t.measures.subtract(t.totalOf(st.groups[i]), st.partial(i))
	return true
}

// NewSummary returns one that has no rows. labels is as for deriver, and is called only for the view of metrics.
func NewSummary(of *sqltree.Summary, now time.Time, labels func(schema.Key) ([]byte, error)) *Summary {
	s := &Summary{
		Summary: of, measures: newMeasures(of.Measures),
		filter: filter{table: of.Table}, values: make([]schema.Value, len(of.Measures)),
	}
	s.groupTable = groupTable{numbers: map[string]int32{}, width: s.measures.width, keyCount: len(of.Keys)}
	s.combined, s.keyColumns = make([]state, s.width), keyColumnsOf(of)
	s.derived, s.columns = newDeriver(of, labels)
	t := of.Stored
	if of.Sliding != nil {
		s.from = now.UnixMicro() - of.Sliding.Span
	}
	switch {
	case of.Sliding != nil && of.Sliding.Column == t.Time && t.Windowed():
		s.ledger = newPanes(s)
	case of.Sliding != nil, t.Keyed() && !t.Windowed() && !s.measures.subtractable():
		s.ledger = &holder{Summary: s, least: math.MaxInt64}
		s.columns = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.columns, t.Key))))
	default:
		s.ledger = totals{s}
	}
	// With no key there is a group even if there are no rows.
	if len(of.Keys) == 0 {
		s.groupOf(nil, noGroup)
	}
	return s
}

// Columns lists the stored ones that it reads.
func (s *Summary) Columns() []int { return s.columns }

// Size returns about how many bytes it keeps.
func (s *Summary) Size() int { return s.bytes + s.size() }

// Err says why it is of no more use, or is nil.
func (s *Summary) Err() error {
	switch {
	case s.err != nil:
	case len(s.numbers) > MaxGroups:
		s.err = errGroups
	case s.Size() > maxSummaryBytes:
		s.err = errBytes
	}
	return s.err
}

// Take applies some of what uploads have written, whose Rows are those of b. It keeps b, but not the list.
func (s *Summary) Take(w storage.Written, b Shared, rows []int32) {
	own := spareLists.Get().(*[]int32)
	defer spareLists.Put(own)
	// The new rows come first, since the same uploads may replace some of them.
	*own = slices.DeleteFunc(append((*own)[:0], rows...), func(row int32) bool { return b.IsDelete(int(row)) })
	s.add(b, *own)
	if w.Replaced == nil {
		return
	}
	*own = slices.DeleteFunc(append((*own)[:0], rows...), func(row int32) bool { return !w.Replaces(int(row)) })
	s.steps(Unshared(w.Replaced), s.passing(storage.Page{Batch: w.Replaced, Live: *own}), func(st *step) {
		for i, g := range st.groups {
			if s.touch(g); !s.ledger.remove(st, i) {
				s.spoil(g, st.times[i])
			}
		}
	})
}

// passing returns the page's live rows that pass the WHERE and are recent, in the memory of that list.
func (s *Summary) passing(page storage.Page) []int32 {
	if s.Sliding != nil {
		page.Live = between(&page.Vectors[s.Sliding.Column], page.Live, s.from, math.MaxInt64)
	}
	return s.filter.apply(&s.Where, page)
}

// between returns the rows whose times are from one up to another, in the memory of the list.
func between(times *schema.Vector, rows []int32, from, to int64) []int32 {
	kept := 0
	rows = withoutNulls(times, rows)
	for _, row := range rows {
		if rows[kept] = row; uint64(times.Words[row]-from) < uint64(to-from) {
			kept++
		}
	}
	return rows[:kept]
}

// add changes the list.
func (s *Summary) add(b Shared, rows []int32) {
	rows = s.passing(storage.Page{Batch: b.Batch, Live: rows})
	if p, ok := s.ledger.(*panes); ok {
		p.keep(b, rows)
	}
	s.steps(b, rows, func(st *step) {
		for _, g := range st.groups {
			s.touch(g)
		}
		s.ledger.add(st)
	})
}

// addUp makes a group's total from its parts.
func (s *Summary) addUp(g int32) {
	total := s.totalOf(g)
	clear(total)
	for partial := range slices.Chunk(s.groups[g].parts, s.width) {
		s.measures.join(total, partial)
	}
}

// Settle brings the groups up to an instant, or to the latest that it was given before.
// Each Rest must then be updated. It reports false if it has failed, is spoiled, or needs to be supplied.
func (s *Summary) Settle(now time.Time) bool {
	if s.Sliding != nil {
		s.from = max(s.from, now.UnixMicro()-s.Sliding.Span)
	}
	if !s.ledger.advance() || s.spoiled != nil || s.Err() != nil {
		return false
	}
	for number := range s.touched.All() {
		g := int32(number)
		values := s.valuesOf(g)
		for _, r := range s.rests {
			r.consider(g, values)
		}
		if values[0].Word == 0 && len(s.Keys) > 0 {
			s.bytes -= s.groups[g].size()
			s.close(g)
		}
	}
	clear(s.touched)
	return s.err == nil
}

// valuesOf returns a group's measures, until the next call.
func (s *Summary) valuesOf(g int32) []schema.Value {
	set(s.combined, s.totalOf(g))
	if s.measures.join(s.combined, s.edgeOf(g)); !s.measures.finish(s.combined, s.values) {
		s.err = errValue
	}
	return s.values
}

// Reached returns the instant to which a Sliding one has come. Its settled values are right from then on.
func (s *Summary) Reached() time.Time { return time.UnixMicro(s.from + s.Sliding.Span) }

// Until returns the last instant at which they are.
func (s *Summary) Until() time.Time {
	const longest = math.MaxInt64 / 2
	return time.UnixMicro(min(s.ledger.oldest(), longest) + s.Sliding.Span)
}
