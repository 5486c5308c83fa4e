package query

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// The engine names a column after what it has made of the expression, such as count_star() or (a ~~ 'b%').
// Ours are named after what the user wrote.

// item is one of a select list.
type item []sqltext.Token

var (
	setOperations   = strings.Fields(`UNION EXCEPT INTERSECT`)
	afterSelectList = append(strings.Fields(`FROM WHERE GROUP HAVING WINDOW QUALIFY ORDER LIMIT OFFSET FETCH USING
		TABLESAMPLE FOR ;`), setOperations...)
	// No clause starts after these, as in IS DISTINCT FROM and WITHIN GROUP.
	beforeNoClause = strings.Fields(`AS . DISTINCT WITHIN`)
)

// selectList returns that of a query's first SELECT that is in no brackets, or nil.
func selectList(sql string) (items []item) {
	tokens, _ := sqltext.Tokens(sql) // the engine has read them
	depth := 0
	for i, t := range tokens {
		if t.Is(")") || t.Is("]") || t.Is("}") {
			depth--
		}
		switch last := len(items) - 1; {
		case items == nil && depth == 0 && slices.ContainsFunc(setOperations, t.Is):
			return nil
		case items == nil && depth == 0 && t.Is("SELECT"), items != nil && depth == 0 && t.Is(","):
			items = append(items, nil)
		case items == nil:
		case depth == 0 && slices.ContainsFunc(afterSelectList, t.Is) &&
			!slices.ContainsFunc(beforeNoClause, tokens[i-1].Is):
			return trimmed(items)
		default:
			items[last] = append(items[last], t)
		}
		if t.Is("(") || t.Is("[") || t.Is("{") {
			depth++
		}
	}
	return trimmed(items)
}

// trimmed takes DISTINCT and its like from the first item, and drops what follows a last comma.
func trimmed(items []item) []item {
	items = slices.DeleteFunc(items, func(it item) bool { return len(it) == 0 })
	if len(items) == 0 || !items[0][0].Is("DISTINCT") && !items[0][0].Is("ALL") {
		return items
	}
	first := items[0][1:]
	if len(first) > 2 && first[0].Is("ON") {
		first = first[2:]
		for depth := 1; depth > 0 && len(first) > 0; first = first[1:] {
			if first[0].Is("(") {
				depth++
			} else if first[0].Is(")") {
				depth--
			}
		}
	}
	items[0] = first
	return items
}

// name returns the item on one line, without its comments, and with its functions in lower case.
func (it item) name(sql string) string {
	var name strings.Builder
	for i, t := range it {
		if i > 0 && t.Start > it[i-1].Stop {
			name.WriteByte(' ')
		}
		text := sql[t.Start:t.Stop]
		if t.Kind == sqltext.Word && i+1 < len(it) && it[i+1].Is("(") && it[i+1].Start == t.Stop {
			text = schema.FoldCase(text)
		}
		name.WriteString(text)
	}
	return name.String()
}

// expands reports whether the item may stand for several columns.
func (it item) expands() bool {
	for i, t := range it {
		isStar := t.Is("*") && (i == 0 || it[i-1].Is(".") || it[i-1].Is(":"))
		if isStar || t.Is("COLUMNS") || t.Is("UNNEST") || t.Is("UNLIST") {
			return true
		}
	}
	return len(it) == 0
}

func squeezed(name string) string { return schema.FoldCase(strings.ReplaceAll(name, " ", "")) }

// rename changes a name that the engine has made up, unless that differs only in case and spaces.
func (it item) rename(sql string, column *engine.Column) {
	given := func(t sqltext.Token) bool { return schema.FoldCase(t.Text) == schema.FoldCase(column.Name) }
	if strings.Contains(column.Name, "(") && !it[0].Is("#") && !slices.ContainsFunc(it, given) &&
		squeezed(it.name(sql)) != squeezed(column.Name) {
		column.Name = it.name(sql)
	}
}

// named returns the columns of a query's answer with their names.
func (s *snapshot) named(sql string, columns []engine.Column) []engine.Column {
	if !slices.ContainsFunc(columns, func(c engine.Column) bool { return strings.Contains(c.Name, "(") }) {
		return columns
	}
	items, columns := selectList(sql), slices.Clone(columns)
	// The places of those between two stars are not known, nor any after UNION BY NAME has added columns.
	front := 0
	for ; front < min(len(items), len(columns)) && !items[front].expands(); front++ {
		items[front].rename(sql, &columns[front])
	}
	byName := strings.Contains(squeezed(sql), "byname")
	for i, c := len(items)-1, len(columns)-1; min(i, c) > front && !items[i].expands() && !byName; i, c = i-1, c-1 {
		items[i].rename(sql, &columns[c])
	}
	for i, c := range columns { // which a star has taken from a subquery
		stored := func(t *schema.Table) bool { return t.Find(c.Name) != schema.None }
		if !strings.Contains(sql, "count_star") && !slices.ContainsFunc(s.tables, stored) {
			columns[i].Name = strings.ReplaceAll(c.Name, "count_star()", "count(*)")
		}
	}
	return columns
}

// withAliases gives those names to the columns of a view, so that a query can use the names that it sees.
func withAliases(sql string, unnamed []bool) string {
	items := selectList(sql)
	if len(items) != len(unnamed) {
		return sql
	}
	var aliased strings.Builder
	from := 0
	for i, it := range items {
		if unnamed[i] && !it.expands() {
			end := it[len(it)-1].Stop
			aliased.WriteString(sql[from:end] + " AS " + schema.QuoteName(it.name(sql)))
			from = end
		}
	}
	return aliased.String() + sql[from:]
}
