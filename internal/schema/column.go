package schema

import (
	"encoding/hex"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Column is one column of a table.
type Column struct {
	Name    string
	Type    Type
	NotNull bool
	// Default is nil if a row that lacks the field has NULL.
	Default *Default
	// Initial is what the rows from before the column have there, or nil for NULL. Their files do not hold it.
	Initial *Value
	// Dropped is set for one that only keeps its place, so that the others keep their numbers.
	// It is read as NULL whatever is stored, and users never see it.
	Dropped bool
}

// DroppedColumn returns what is left in a column's place. Its name is one that no other column can have.
func DroppedColumn(number int, t Type) Column {
	return Column{Name: "dropped\t" + strconv.Itoa(number), Type: t, Dropped: true}
}

// Unstored returns the value of a row whose file or chunk does not have the column.
func (c Column) Unstored() Value {
	if c.Initial == nil {
		return Value{}
	}
	return *c.Initial
}

// UnstoredSQL is Unstored for the engine.
func (c Column) UnstoredSQL() string { return typedSQL(c.Unstored(), c.Type) }

func typedSQL(v Value, t Type) string {
	sql := QuoteText(v.String())
	switch {
	case v.IsNull():
		sql = "NULL"
	case t == Bytea:
		sql = "unhex('" + hex.EncodeToString(v.Bytes) + "')"
	case t.IsList():
		var items []string
		for item := range v.Items() {
			items = append(items, typedSQL(item, t.Item()))
		}
		sql = "[" + strings.Join(items, ", ") + "]"
	}
	return sql + "::" + t.String()
}

// Default is what a column gets in a row that has no field for it.
type Default struct {
	// Constant is NULL for now(), which with Today is only its date in UTC.
	Constant Value
	Today    bool
}

// At returns the value for a row that comes at some time. The default may be nil.
func (d *Default) At(now time.Time) Value {
	switch {
	case d == nil:
		return Value{}
	case d.Today:
		today, _ := DateOf(now.UnixMicro())
		return today
	case d.Constant.IsNull():
		return TimeValue(now)
	}
	return d.Constant
}

// SQL returns the default as it is declared. It may be nil.
func (d *Default) SQL() string {
	switch {
	case d == nil:
		return "NULL"
	case d.Today:
		return "current_date"
	case d.Constant.IsNull():
		return "now()"
	}
	return d.Constant.SQL()
}

// Visible yields the columns that users see, with their numbers: all but the dropped ones.
func (t *Table) Visible() iter.Seq2[int, Column] {
	return func(yield func(int, Column) bool) {
		for i, c := range t.Columns {
			if !c.Dropped && !yield(i, c) {
				return
			}
		}
	}
}

// VisibleColumns lists those. A column's place in the list is not its number.
func (t *Table) VisibleColumns() []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return c.Dropped })
}
