package schema

import (
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// SQL returns the CREATE TABLE statement that makes a table like this one.
func (t *Table) SQL() string { return t.statement(false) }

// StoredSQL is the form in which definitions are stored. It is SQL with what the table's past has left:
// the words DROPPED and INITIALLY, and the options origin, first_name and tag, which are not for users.
func (t *Table) StoredSQL() string { return t.statement(true) }

func (t *Table) statement(stored bool) string {
	var items []string
	for _, c := range t.Columns {
		if stored || !c.Dropped {
			items = append(items, c.declaration(stored))
		}
	}
	if t.Keyed() {
		items = append(items, "PRIMARY KEY ("+t.QuotedNames(t.Key)+")")
	}
	for _, check := range t.Checks {
		items = append(items, "CHECK ("+t.CheckSQL(check)+")")
	}
	sql := "CREATE TABLE " + QuoteName(t.Name) + " (" + strings.Join(items, ", ") + ")"
	if options := t.options(stored); len(options) > 0 {
		sql += " WITH (" + strings.Join(options, ", ") + ")"
	}
	return sql
}

func (c Column) declaration(stored bool) string {
	if c.Dropped {
		return "dropped " + c.Type.String() + " DROPPED"
	}
	sql := QuoteName(c.Name) + " " + c.Type.String()
	if c.NotNull {
		sql += " NOT NULL"
	}
	if c.Default != nil {
		sql += " DEFAULT " + c.Default.SQL()
	}
	if stored && c.Initial != nil {
		sql += " INITIALLY " + c.Initial.SQL()
	}
	return sql
}

func (t *Table) options(stored bool) (options []string) {
	add := func(name, value string) { options = append(options, name+" = "+QuoteText(value)) }
	if t.Source != None {
		add("source", t.Columns[t.Source].Name)
	}
	if t.Sources != "" {
		add("sources", t.Sources)
	}
	if t.Time != None {
		add("time", t.Columns[t.Time].Name)
	}
	if len(t.Order) > 0 {
		add("order", t.QuotedNames(t.Order))
	}
	if len(t.Tree) > 0 {
		add("tree", t.Columns[t.Tree[0]].Name)
	}
	if len(t.Text) > 0 {
		add("text", t.Columns[t.Text[0]].Name)
	}
	if t.Retain > 0 {
		add("retain", duration.Exact(t.Retain))
	}
	for _, r := range t.RetainWhere {
		options = append(options, "retain = "+QuoteText(duration.Exact(r.For))+" WHERE "+t.CheckSQL(r.Where))
	}
	if t.History != nil {
		add("history", duration.Exact(*t.History))
	}
	if t.UploadWins {
		add("wins", "upload")
	}
	if t.Outlives != "" {
		add("outlives", t.Outlives)
	}
	if stored && t.Origin != 0 {
		add("origin", strconv.FormatInt(int64(t.Origin), 10))
	}
	if stored && t.FirstName != "" {
		add("first_name", t.FirstName)
	}
	if stored && t.Tag != "" {
		add("tag", t.Tag)
	}
	return options
}
