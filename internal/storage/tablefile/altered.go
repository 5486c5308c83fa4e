package tablefile

import (
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// A file has the columns that its table had when it was written, under the names of that time.
// Those keep their numbers through every ALTER, so a file is read by numbers, and none has to be rewritten.

// column returns the file's for a vector of a batch, or false if the table has gained or dropped that since.
func (f *openFile) column(t *schema.Table, vector int) (_ int, stored bool) {
	if width := len(t.Columns); vector >= width {
		return vector + f.columns - width, true
	}
	return vector, vector < f.columns && !t.Columns[vector].Dropped
}

// HasNamesOf reports whether the file is known to call its columns as the table now does.
func (f File) HasNamesOf(t *schema.Table) bool {
	return f.Traits.Names == hashNames(t.Columns[:f.Columns])
}

// HoldsDropped reports whether the file may still have values of a column that the table has dropped.
// A step that rewrites it with that definition leaves them out.
func (f File) HoldsDropped(t *schema.Table) bool {
	return countDropped(t.Columns[:f.Columns]) > f.Traits.Dropped
}

// LacksInitial reports whether the file's rows have a value that only the table's definition knows of.
func (f File) LacksInitial(t *schema.Table) bool {
	for _, c := range t.Columns[f.Columns:] {
		if c.Initial != nil {
			return true
		}
	}
	return false
}

func hashNames(columns []schema.Column) string {
	var hash uint64
	for i := range columns {
		hash = xxh3.HashStringSeed(columns[i].Name, hash)
	}
	return strconv.FormatUint(hash, 36)
}

func countDropped(columns []schema.Column) (n int) {
	for i := range columns {
		if columns[i].Dropped {
			n++
		}
	}
	return n
}
