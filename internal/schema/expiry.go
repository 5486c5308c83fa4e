package schema

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Expiry removes from a table the rows that were uploaded before it, and whose time is before an instant.
// It is an upload like any other, so the snapshots before its Seq keep those rows.
type Expiry struct {
	Seq Seq `json:"seq"`
	// Column is the table's time column, and Before is in microseconds.
	Column int   `json:"column"`
	Before int64 `json:"before"`
}

// Everything is the Before of an expiry that removes all earlier rows, with or without a time.
const Everything = math.MaxInt64

// Expiries are one table's, oldest first.
type Expiries []Expiry

// With adds later expiries, and leaves out the earlier ones that remove nothing more than they do.
func (all Expiries) With(later ...Expiry) Expiries {
	for _, e := range later {
		all = append(slices.DeleteFunc(slices.Clone(all), func(old Expiry) bool {
			return old.Column == e.Column && old.Before <= e.Before
		}), e)
	}
	return all
}

// Remove reports whether row i of b has expired.
func (all Expiries) Remove(b *Batch, i int) bool {
	return slices.ContainsFunc(all, func(e Expiry) bool {
		times := b.Column(e.Column)
		return Seq(b.Seqs().Words[i]) < e.Seq &&
			(e.Before == Everything || !times.IsNull(i) && times.Words[i] < e.Before)
	})
}

// SpareSQL returns the condition that a row has not expired.
func (all Expiries) SpareSQL(t *Table) string {
	terms := make([]string, len(all))
	for i, e := range all {
		if terms[i] = fmt.Sprintf("%s >= %d", SeqName, e.Seq); e.Before != Everything {
			before := Value{Type: Timestamp, Word: e.Before}
			terms[i] = fmt.Sprintf("(%s OR %s IS NULL OR %[2]s >= %s)",
				terms[i], QuoteName(t.Columns[e.Column].Name), before.SQL())
		}
	}
	return strings.Join(terms, " AND ")
}
