package db

import (
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// OwnRows asks for the rows that one source has in a table with a key, in the order of that.
// It is all that a writer can read. SQL with a filter would not do: an error in its expressions can show other rows.
type OwnRows struct {
	Table, Source string
	// Prefix, if it is set, is how the first other column of the key starts.
	Prefix string
	// Presence, if it is set, is a column of which only is told whether it has a value.
	Presence string
}

// Request returns the query for them.
func (o OwnRows) Request(db *DB) (query.Request, error) {
	bad := func(format string, args ...any) (query.Request, error) {
		return query.Request{}, refusal.Errorf(refusal.BadRequest, format, args...)
	}
	t, err := db.Table(o.Table)
	switch {
	case err != nil:
		return query.Request{}, err
	case o.Source == "":
		return bad("the URL parameter source is required")
	case t.Source == schema.None || !t.Keyed():
		return bad("table %s needs a source and a key for that", t.Name)
	}
	columns, where, params := "*", t.QuotedNames([]int{t.Source})+" = $1", []schema.Value{schema.TextValue(o.Source)}
	if o.Presence != "" {
		column := t.Find(o.Presence)
		if column == schema.None {
			return bad("presence: table %s has no column %s", t.Name, refusal.Excerpt(o.Presence))
		}
		columns = fmt.Sprintf("* REPLACE (%s IS NOT NULL AS %[1]s)", t.QuotedNames([]int{column}))
	}
	if o.Prefix != "" {
		i := slices.IndexFunc(t.Key, func(column int) bool { return column != t.Source })
		if i < 0 || t.Columns[t.Key[i]].Type != schema.Text {
			return bad("prefix: the key of table %s has no text after its source", t.Name)
		}
		where += fmt.Sprintf(" AND %s >= $2 AND starts_with(%[1]s, $2)", t.QuotedNames(t.Key[i:i+1]))
		params = append(params, schema.TextValue(o.Prefix))
	}
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s",
		columns, schema.QuoteName(t.Name), where, t.QuotedNames(t.Key))
	return query.Request{SQL: sql, Params: params, Report: noReport, Derived: true}, nil
}
