package db

import (
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// withDefaults returns the rows of VALUES with a constant in the place of each DEFAULT.
func withDefaults(t *schema.Table, names []string, rows [][]string, now time.Time) [][]string {
	rows = slices.Clone(rows)
	for i, row := range rows {
		rows[i] = slices.Clone(row)
		for j, expression := range row[:min(len(row), len(names))] {
			if isDefault(expression) {
				rows[i][j] = defaultSQL(t, t.Find(names[j]), now)
			}
		}
	}
	return rows
}

func isDefault(expression string) bool {
	p := sqltext.NewParser(expression)
	return p.Accept("DEFAULT") && p.Finish() == nil
}

// defaultSQL returns a column's default as text, which a statement reads as an upload would. It may be schema.None.
func defaultSQL(t *schema.Table, column int, now time.Time) string {
	if column == schema.None || t.Columns[column].Default == nil {
		return "NULL"
	}
	return schema.QuoteText(t.Columns[column].Default.At(now).String())
}

// asSent returns the table as typed batches have it, whose sender may not know of its last columns.
func asSent(t *schema.Table, now time.Time) *schema.Table {
	t = t.Clone()
	for i, c := range t.Columns {
		t.Columns[i].Initial = new(c.Default.At(now))
	}
	return t
}
