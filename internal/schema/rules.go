package schema

import (
	"bytes"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// Rules are what a table asks of each row. They are for one goroutine at a time.
type Rules struct {
	table *Table
	// source is the name that every row must have, or "". admitted is the last that was found good.
	source   string
	admitted []byte
	// required lists the columns that cannot be NULL.
	required []int
}

// Rules returns those for rows that are all from a source, or with "" from any.
func (t *Table) Rules(source string) *Rules {
	r := &Rules{table: t, source: source}
	for i := range t.Columns {
		if !t.Nullable(i) {
			r.required = append(r.required, i)
		}
	}
	return r
}

// Check refuses a row, or a delete, that breaks the table's sources, key, NOT NULLs or CHECKs.
// It says which column is to blame.
func (r *Rules) Check(row []Value, deleted bool) (column int, _ error) {
	t := r.table
	if t.Source != None {
		if err := r.checkSource(&row[t.Source]); err != nil {
			return t.Source, err
		}
	}
	for _, column := range r.required {
		switch {
		case !row[column].IsNull():
		case t.Identifies(column):
			return column, refusal.Errorf(refusal.MissingValue, "a key column needs a value")
		case !deleted:
			return column, refusal.Errorf(refusal.MissingValue, "a NOT NULL column needs a value")
		}
	}
	for i := range t.Checks {
		check := &t.Checks[i]
		if !deleted && check.Eval(row) == False {
			column := check.Refs()[0].Column
			value := refusal.Excerpt(row[column].String())
			return column, refusal.Errorf(refusal.FailedCheck, "%s fails CHECK (%s)", value, t.CheckSQL(*check))
		}
	}
	return None, nil
}

func (r *Rules) checkSource(v *Value) error {
	switch {
	case v.IsNull():
		return refusal.Errorf(refusal.MissingValue, "the row names no source, and none was given for all rows")
	case r.admitted != nil && bytes.Equal(v.Bytes, r.admitted):
		return nil
	case r.source != "" && string(v.Bytes) != r.source:
		const other = "the row names source %s, but these rows are from %s"
		return fmt.Errorf(other, refusal.Excerpt(v.Bytes), refusal.Excerpt(r.source))
	}
	if err := CheckName("source", v.Bytes); err != nil {
		return err
	}
	pattern := r.table.Sources
	if pattern != "" && !Matches(v.Bytes, []byte(pattern)) {
		const barred = "source %s may not write here: the table takes sources like %s"
		return refusal.Errorf(refusal.FailedCheck, barred, refusal.Excerpt(v.Bytes), QuoteText(pattern))
	}
	r.admitted = append(r.admitted[:0], v.Bytes...)
	return nil
}
