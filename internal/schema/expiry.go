package schema

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Retention is how long the rows that meet a condition are kept. Of a table's, the first that is true decides.
type Retention struct {
	Where Predicate
	For   time.Duration
}

// Retentions returns those of the table's conditions, and then that of all other rows, which is 0 for ever.
func (t *Table) Retentions() []time.Duration {
	var all []time.Duration
	for _, r := range t.RetainWhere {
		all = append(all, r.For)
	}
	return append(all, t.Retain)
}

// LeastRetention returns 0 if the table keeps all its rows for ever.
func (t *Table) LeastRetention() time.Duration {
	least := t.Retain
	for _, r := range t.RetainWhere {
		if least == 0 || r.For < least {
			least = r.For
		}
	}
	return least
}

// GreatestRetention returns 0 if it keeps any for ever.
func (t *Table) GreatestRetention() time.Duration {
	if t.Retain == 0 {
		return 0
	}
	return slices.Max(t.Retentions())
}

// Expiry removes from a table the rows that were uploaded before it, and whose time is before an instant.
// It is an upload like any other, so the snapshots before its Seq keep those rows.
type Expiry struct {
	Seq Seq `json:"seq"`
	// Column is the table's time column, and Before is in microseconds.
	Column int   `json:"column"`
	Before int64 `json:"before"`
	// Cases have other instants for some rows. Conditions is a hash of how they tell those.
	Cases      []Case `json:"cases,omitempty"`
	Conditions string `json:"conditions,omitempty"`
}

// Case is a Retention as of one expiry.
type Case struct {
	Where  Predicate `json:"where"`
	Before int64     `json:"before"`
}

const (
	// Everything is the Before of an expiry that removes all earlier rows, with or without a time.
	Everything = math.MaxInt64
	// Nothing is that of one which keeps them.
	Nothing = math.MinInt64
)

// ExpiryAt returns what the table's retentions remove at some time.
func (t *Table) ExpiryAt(now time.Time) Expiry {
	e := Expiry{Column: t.Time, Before: Nothing}
	if t.Retain > 0 {
		e.Before = now.Add(-t.Retain).UnixMicro()
	}
	if len(t.RetainWhere) == 0 {
		return e
	}
	hash := fnv.New64a()
	for _, r := range t.RetainWhere {
		e.Cases = append(e.Cases, Case{r.Where, now.Add(-r.For).UnixMicro()})
		_ = json.NewEncoder(hash).Encode(r.Where) // a hash takes any write
	}
	e.Conditions = strconv.FormatUint(hash.Sum64(), 16)
	return e
}

// BeforeIn returns the instant for the rows of a case. The one after the last has the rows that meet none.
func (e *Expiry) BeforeIn(number int) int64 {
	if number < len(e.Cases) {
		return e.Cases[number].Before
	}
	return e.Before
}

// SparesFrom reports whether it removes no row whose time in a column is at or after some instant.
func (e *Expiry) SparesFrom(column int, instant int64) bool {
	return e.Column == column && e.Latest() <= instant
}

// Latest returns the instant from which it removes no row.
func (e *Expiry) Latest() int64 {
	latest := e.Before
	for _, c := range e.Cases {
		latest = max(latest, c.Before)
	}
	return latest
}

// CaseOf returns the number of the case of row i of b.
func (e *Expiry) CaseOf(b *Batch, i int) int {
	for number := range e.Cases {
		if e.Cases[number].Where.EvalAt(b, i) == True {
			return number
		}
	}
	return len(e.Cases)
}

// Columns returns those that it reads, but for the seqs.
func (e *Expiry) Columns() []int {
	columns := []int{e.Column}
	for _, c := range e.Cases {
		for _, ref := range c.Where.Refs() {
			columns = append(columns, ref.Column)
		}
	}
	return columns
}

// covers reports whether it removes all that an earlier one does.
func (e *Expiry) covers(old Expiry) bool {
	for number := range len(e.Cases) + 1 {
		if e.Column != old.Column || e.Conditions != old.Conditions || e.BeforeIn(number) < old.BeforeIn(number) {
			return false
		}
	}
	return true
}

// Expiries are one table's, oldest first.
type Expiries []Expiry

// With adds later expiries, and leaves out the earlier ones that remove nothing more than they do.
func (all Expiries) With(later ...Expiry) Expiries {
	for _, e := range later {
		all = append(slices.DeleteFunc(slices.Clone(all), e.covers), e)
	}
	return all
}

// Remove reports whether row i of b has expired.
func (all Expiries) Remove(b *Batch, i int) bool {
	for k := range all {
		e := &all[k]
		times := b.Column(e.Column)
		if Seq(b.Seqs().Words[i]) < e.Seq &&
			(e.Before == Everything || !times.IsNull(i) && times.Words[i] < e.BeforeIn(e.CaseOf(b, i))) {
			return true
		}
	}
	return false
}

// SpareSQL returns the condition that a row has not expired, in a file that has so many of the table's columns.
func (all Expiries) SpareSQL(t *Table, stored int) string {
	column := func(r Ref) string {
		if r.Column >= stored {
			return t.Columns[r.Column].UnstoredSQL()
		}
		return QuoteName(t.Columns[r.Column].Name)
	}
	terms := make([]string, len(all))
	for i, e := range all {
		if terms[i] = fmt.Sprintf("%s >= %d", SeqName, e.Seq); e.Before == Everything {
			continue
		}
		at := column(Ref{Column: e.Column})
		since := func(before int64) string {
			if before == Nothing {
				return "true"
			}
			return at + " >= " + Value{Type: Timestamp, Word: before}.SQL()
		}
		spared := since(e.Before)
		for _, c := range slices.Backward(e.Cases) {
			spared = fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END",
				c.Where.SQL(column, Value.SQL), since(c.Before), spared)
		}
		terms[i] = fmt.Sprintf("(%s OR %s IS NULL OR %s)", terms[i], at, spared)
	}
	return strings.Join(terms, " AND ")
}
