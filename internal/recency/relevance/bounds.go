package relevance

import (
	"math"
	"sort"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A row that is not late has a time from its source's recency on. What that implies for other columns is followed
// through comparisons and functions of time. If it contradicts a condition, the source can no longer matter.

// floor takes an instant, and returns the least value that a column can have beside a time from then on.
type floor = func(int64) int64

// implication says that one column is at least some function of another.
type implication struct {
	from, to schema.Ref
	floor    floor
}

func same(t int64) int64 { return t }

// timing is what a disjunct says of times.
type timing struct {
	implications []implication
	// ceilings has the greatest value of some columns.
	ceilings map[schema.Ref]int64
}

func (a *analysis) timing(d *conjunction) *timing {
	t := &timing{ceilings: map[schema.Ref]int64{}}
	for _, leaf := range d.leaves {
		t.add(leaf)
	}
	for free, own := range d.supplies {
		t.implications = append(t.implications, implication{own, free, same})
	}
	for _, derived := range a.Derived {
		t.implications = append(t.implications,
			implication{derived.Of, derived.Column, derived.Least},
			implication{derived.Column, derived.Of, derived.Earliest})
	}
	return t
}

// add takes a leaf of any type, as those that are not of times lead nowhere from one.
func (t *timing) add(leaf schema.Predicate) {
	atMost := leaf.Op == schema.Eq || leaf.Op == schema.In || leaf.Op == schema.Le || leaf.Op == schema.Lt
	if leaf.Other != nil {
		if atMost {
			t.implications = append(t.implications, implication{leaf.Column, *leaf.Other, same})
		}
		if leaf.Op == schema.Eq || leaf.Op == schema.Ge || leaf.Op == schema.Gt {
			t.implications = append(t.implications, implication{*leaf.Other, leaf.Column, same})
		}
		return
	}
	if !atMost || leaf.Values[len(leaf.Values)-1].IsNull() {
		return
	}
	most := leaf.Values[len(leaf.Values)-1].Word
	if leaf.Op == schema.Lt && most > math.MinInt64 {
		most--
	}
	old, has := t.ceilings[leaf.Column]
	if !has || most < old {
		t.ceilings[leaf.Column] = most
	}
}

// floors returns that of each column that has one, by the shortest way from a time.
func (t *timing) floors(start schema.Ref) map[schema.Ref]floor {
	floors := map[schema.Ref]floor{start: same}
	for queue := []schema.Ref{start}; len(queue) > 0; queue = queue[1:] {
		for _, next := range t.implications {
			before := floors[queue[0]]
			if next.from == queue[0] && floors[next.to] == nil {
				floors[next.to] = func(instant int64) int64 { return next.floor(before(instant)) }
				queue = append(queue, next.to)
			}
		}
	}
	return floors
}

// No recency lies outside these, and no curve overflows within them.
var (
	firstTime = time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
	endTime   = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
)

// last returns the last time that leaves every column within its ceiling.
func (t *timing) last(floors map[schema.Ref]floor) recency.Instant {
	last := recency.Always.Last
	for column, least := range floors {
		if most, has := t.ceilings[column]; has {
			span := int(endTime - firstTime)
			if i := sort.Search(span, func(i int) bool { return least(firstTime+int64(i)) > most }); i < span {
				last = min(last, recency.Instant(firstTime+int64(i)-1))
			}
		}
	}
	return last
}

// timeRows gives a step the period of its rows, and its floors.
// Unless the time is in the key, a row of any time can replace one that matters.
func (a *analysis) timeRows(s *step) {
	t := a.table(s.occurrence)
	s.rows = recency.AllRows(t)
	if !t.Windowed() || t.IsSystem() || a.sources.Contested(t) {
		return
	}
	timing := a.timing(s.disjunct)
	s.floors = timing.floors(schema.Ref{Occurrence: s.occurrence, Column: t.Time})
	s.rows.Last = timing.last(s.floors)
	if _, known := a.firsts[t]; !known {
		a.firsts[t] = recency.Never
		times := a.Condition(t).Domain(t.Time)
		if !times.Null && len(times.Intervals) > 0 && !times.Intervals[0].Low.IsNull() {
			a.firsts[t] = recency.Instant(times.Intervals[0].Low.Word)
		}
	}
	s.rows.First = a.firsts[t]
}
