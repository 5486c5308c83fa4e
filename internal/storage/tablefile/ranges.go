package tablefile

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Times is the range of a file's time column, in microseconds. If all are NULL, Least is above Greatest.
type Times struct {
	Column   int   `json:"column"`
	Least    int64 `json:"least"`
	Greatest int64 `json:"greatest"`
	Nulls    bool  `json:"nulls"`
}

// NewTimes returns an empty range, or nil for a table with no time.
func NewTimes(t *schema.Table) *Times {
	if t.Time == schema.None {
		return nil
	}
	return &Times{Column: t.Time, Least: math.MaxInt64, Greatest: math.MinInt64}
}

// Include widens the range, which may be nil, to the rows of a batch.
func (t *Times) Include(b *schema.Batch) {
	if t == nil {
		return
	}
	column := b.Column(t.Column)
	for i, time := range column.Words {
		if column.IsNull(i) {
			t.Nulls = true
		} else {
			t.Least, t.Greatest = min(t.Least, time), max(t.Greatest, time)
		}
	}
}

// Domain returns the range as one.
func (t Times) Domain() schema.Domain {
	d := schema.Domain{Null: t.Nulls}
	if t.Least <= t.Greatest {
		d.Intervals = []schema.Interval{{
			Low:  schema.Value{Type: schema.Timestamp, Word: t.Least},
			High: schema.Value{Type: schema.Timestamp, Word: t.Greatest},
		}}
	}
	return d
}

// Overlaps reports whether the ranges have an instant in common.
func (t Times) Overlaps(other Times) bool {
	return max(t.Least, other.Least) <= min(t.Greatest, other.Greatest)
}

// TimesOf returns the range of a column.
// It is as wide as can be unless that was the time column when the file was written.
func (f File) TimesOf(column int) Times {
	if f.Times != nil && f.Times.Column == column {
		return *f.Times
	}
	return Times{column, math.MinInt64, math.MaxInt64, true}
}

// Oldest has the least time of a file's rows in each case of an expiry with some Conditions.
// Without it, every expiry would rewrite all the files from before the shortest retention.
type Oldest struct {
	Conditions string  `json:"conditions"`
	Times      []int64 `json:"times"`
}

func newOldest(e *schema.Expiry) *Oldest {
	if e.Cases == nil {
		return nil
	}
	return &Oldest{e.Conditions, slices.Repeat([]int64{math.MaxInt64}, len(e.Cases)+1)}
}

func (o *Oldest) include(e *schema.Expiry, b *schema.Batch) {
	for i := 0; o != nil && i < b.Len(); i++ {
		if times := b.Column(e.Column); !times.IsNull(i) {
			least := &o.Times[e.CaseOf(b, i)]
			*least = min(*least, times.Words[i])
		}
	}
}

// OldestIn returns a time that no row of one of an expiry's cases is before.
func (f File) OldestIn(e *schema.Expiry, number int) int64 {
	o := f.Traits.Oldest
	if o != nil && o.Conditions == e.Conditions && f.Times.Column == e.Column {
		return o.Times[number]
	}
	return f.TimesOf(e.Column).Least
}

// ByTime orders files by their latest times. Those that have none come first.
func ByTime(a, b File) int {
	latest := func(f File) int64 {
		if f.Times == nil {
			return math.MinInt64
		}
		return f.Times.Greatest
	}
	return cmp.Compare(latest(a), latest(b))
}

// Sources is the range of a file's source column.
type Sources struct {
	Column   int    `json:"column"`
	Least    []byte `json:"least"`
	Greatest []byte `json:"greatest"`
}

// newSources returns an empty range, or nil for a table with no source.
func newSources(t *schema.Table) *Sources {
	if t.Source == schema.None {
		return nil
	}
	return &Sources{Column: t.Source}
}

// with returns the range, which may be nil, widened to the rows of a batch.
// It gives up at a value that is no name, as a system table may have.
func (s *Sources) with(b *schema.Batch) *Sources {
	for i := 0; s != nil && i < b.Len(); i++ {
		name := b.Vectors[s.Column].Bytes(i)
		switch {
		case len(name) == 0 || len(name) > schema.MaxNameBytes:
			return nil
		case s.Least == nil:
			s.Least, s.Greatest = bytes.Clone(name), bytes.Clone(name)
		case bytes.Compare(name, s.Greatest) > 0:
			s.Greatest = append(s.Greatest[:0], name...)
		case bytes.Compare(name, s.Least) < 0:
			s.Least = append(s.Least[:0], name...)
		}
	}
	return s
}

// Domain returns the values that one of the table's columns may have in the file, as far as its description tells.
func (f *File) Domain(column int) schema.Domain {
	switch s := f.Traits.Sources; {
	case f.Times != nil && f.Times.Column == column:
		return f.Times.Domain()
	case s != nil && s.Column == column:
		return schema.Domain{Intervals: []schema.Interval{{
			Low:  schema.Value{Type: schema.Text, Bytes: s.Least},
			High: schema.Value{Type: schema.Text, Bytes: s.Greatest},
		}}}
	}
	return schema.AnyValue()
}
