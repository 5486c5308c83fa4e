package schema

import (
	"bytes"
	"math"
	"slices"
	"sort"
)

// Interval is the values from Low to High, with both. A bound that is NULL is none.
type Interval struct{ Low, High Value }

func (i Interval) isPoint() bool { return !i.Low.IsNull() && Compare(i.Low, i.High) == 0 }

// endsBefore reports whether all of the interval is below a lower bound.
func (i Interval) endsBefore(low Value) bool { return !i.High.IsNull() && Compare(i.High, low) < 0 }

// Domain is a set of values of one column.
type Domain struct {
	// Intervals are disjoint, and ascend.
	Intervals []Interval
	Null      bool
}

// AnyValue returns the domain that has all.
func AnyValue() Domain { return Domain{[]Interval{{}}, true} }

// Meets reports whether the domains have a value in common.
func (d Domain) Meets(other Domain) bool {
	return d.Null && other.Null || slices.ContainsFunc(other.Intervals, d.meets)
}

func (d Domain) meets(i Interval) bool {
	next := sort.Search(len(d.Intervals), func(k int) bool { return !d.Intervals[k].endsBefore(i.Low) })
	return next < len(d.Intervals) && !i.endsBefore(d.Intervals[next].Low)
}

// Has reports whether a value is in the domain.
func (d Domain) Has(v Value) bool {
	if v.IsNull() {
		return d.Null
	}
	return d.meets(Interval{v, v})
}

// Domain returns the values that a column of one table has in the rows that satisfy p, and perhaps more.
func (p Predicate) Domain(column int) Domain {
	switch {
	case p.Op == And:
		d := AnyValue()
		for _, term := range p.Terms {
			d = d.intersect(term.Domain(column))
		}
		return d
	case p.Op == Or:
		var d Domain
		for _, term := range p.Terms {
			part := term.Domain(column)
			d.Intervals, d.Null = append(d.Intervals, part.Intervals...), d.Null || part.Null
		}
		return Domain{coalesce(d.Intervals), d.Null}
	case p.Op >= Holds || p.Other != nil || p.Column.Column != column:
		return AnyValue()
	case p.Op == IsNull:
		return Domain{Null: true}
	case p.Op == NotNull:
		return Domain{Intervals: []Interval{{}}}
	}
	var d Domain
	for _, v := range p.Values {
		if !v.IsNull() {
			d.Intervals = append(d.Intervals, p.Op.interval(v))
		}
	}
	return Domain{Intervals: coalesce(d.Intervals)}
}

// interval has the values that compare so with one.
func (o Op) interval(v Value) Interval {
	// So a range that ends where a file begins leaves that out.
	if v.Type == Timestamp || v.Type == BigInt || v.Type == Date {
		if o == Lt && v.Word > math.MinInt64 {
			v.Word--
		} else if o == Gt && v.Word < math.MaxInt64 {
			v.Word++
		}
	}
	switch o {
	case Eq, In:
		return Interval{v, v}
	case Lt, Le:
		return Interval{High: v}
	case Gt, Ge:
		return Interval{Low: v}
	case Like:
		if wildcard := bytes.IndexAny(v.Bytes, "%_"); wildcard >= 0 {
			prefix := string(v.Bytes[:wildcard])
			return Interval{TextValue(prefix), TextValue(prefix + "\xff")} // no text has that byte
		}
		return Interval{v, v}
	}
	return Interval{}
}

func coalesce(intervals []Interval) (joined []Interval) {
	slices.SortFunc(intervals, func(a, b Interval) int { return Compare(a.Low, b.Low) })
	for _, next := range intervals {
		last := len(joined) - 1
		if last < 0 || joined[last].endsBefore(next.Low) {
			joined = append(joined, next)
		} else if next.High.IsNull() || joined[last].endsBefore(next.High) {
			joined[last].High = next.High
		}
	}
	return joined
}

func (d Domain) intersect(other Domain) Domain {
	both := Domain{Null: d.Null && other.Null}
	for a, b := d.Intervals, other.Intervals; len(a) > 0 && len(b) > 0; a = a[1:] {
		if a[0].High.IsNull() || b[0].endsBefore(a[0].High) {
			a, b = b, a // a ends first
		}
		common := a[0]
		if Compare(b[0].Low, common.Low) > 0 {
			common.Low = b[0].Low
		}
		if !common.endsBefore(common.Low) {
			both.Intervals = append(both.Intervals, common)
		}
	}
	return both
}

// Ranges returns up to so many disjoint ranges of keys, which have all the rows that satisfy a predicate.
func (o Order) Ranges(p Predicate, most int) []KeyRange {
	ranges := []KeyRange{{}}
	for _, column := range o {
		d := p.Domain(column)
		if d.Null || len(ranges)*len(d.Intervals) > most {
			break
		}
		var narrower []KeyRange
		for _, r := range ranges {
			for _, i := range d.Intervals {
				narrower = append(narrower, KeyRange{Low: r.Low.with(i.Low), High: r.High.with(i.High)})
			}
		}
		ranges = narrower
		if slices.ContainsFunc(d.Intervals, func(i Interval) bool { return !i.isPoint() }) {
			break
		}
	}
	return ranges
}

// with extends a bound, unless the value is NULL.
func (k Key) with(v Value) Key {
	if v.IsNull() {
		return k
	}
	return append(slices.Clip(k), v)
}

// Fixed returns how many columns have one value throughout the range.
func (r KeyRange) Fixed() (n int) {
	for n < min(len(r.Low), len(r.High)) && Compare(r.Low[n], r.High[n]) == 0 {
		n++
	}
	return n
}
