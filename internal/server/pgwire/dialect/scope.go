package dialect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// Every column is written with its table's alias, which no other table in sight has, and no column either.
// So the engine's rules for names, which are not PostgreSQL's, have nothing to decide.

// names is what a part of FROM offers.
type names struct {
	// columns are those of a star, and those that a bare name can be.
	columns []expr
	items   []item
}

// item is a table in FROM, or something like one.
type item struct {
	// alias is its name in the engine, and sql how it stands in FROM.
	name, alias, sql string
	columns          []expr
	// table is nil unless it is stored. hidden has the columns that no star shows.
	table  *schema.Table
	hidden []expr
	// padded is set if an outer join can make a row of NULLs for it.
	padded bool
	// scalar is set for a function of one column, whose name stands for that column and not for a row.
	scalar bool
	order  rowOrder
}

func (n names) plus(other names) names {
	return names{slices.Concat(n.columns, other.columns), slices.Concat(n.items, other.items)}
}

// scope is what the names in a part of a statement can stand for.
type scope struct {
	names
	outer *scope
	// beside is set if PostgreSQL does not see its names from here. The engine would, so they are a last resort.
	beside bool
	// selected has the columns of the select list so far, which the engine lets other expressions use.
	selected []expr
	ctes     []*cte
	// grouped has the SQL of the values that the engine groups by their keys.
	grouped     map[string]bool
	inAggregate bool
	// returnsSets is set once a function of several rows is called,
	// and numbered once an aggregate needs the places of the rows.
	returnsSets, numbered bool
	// lambdas counts those that are open.
	lambdas int
}

func (c *translator) leaveScope() { c.scope = c.scope.outer }

func (s *scope) regrouped(e expr) expr {
	if !s.grouped[e.sql] || s.inAggregate {
		return e
	}
	return expr{sql: "any_value(" + e.sql + ")", typ: e.typ, name: e.name, weaklyNamed: e.weaklyNamed}
}

// search returns the first thing that find has in a scope, from this one outwards.
func search[T any](s *scope, find func(*scope) (T, bool)) (found T, ok bool) {
	for _, beside := range []bool{false, true} {
		for at := s; at != nil; at = at.outer {
			if at.beside == beside {
				if found, ok = find(at); ok {
					return found, true
				}
			}
		}
	}
	return found, false
}

// nameTests are tried in turn, since the engine takes a name in any case.
var nameTests = []func(a, b string) bool{func(a, b string) bool { return a == b }, sameName}

// allNamed returns the columns that have a name, in any case unless one has it exactly.
func allNamed(columns []expr, name string) (found []expr) {
	for _, same := range nameTests {
		for i := range columns {
			if same(columns[i].name, name) {
				found = append(found, columns[i])
			}
		}
		if found != nil {
			break
		}
	}
	return found
}

func sameName(a, b string) bool { return len(a) == len(b) && schema.FoldCase(a) == schema.FoldCase(b) }

func oneNamed(columns []expr, name string) expr {
	found := allNamed(columns, name)
	if len(found) == 0 {
		failf(noColumn, "there is no column %s%s", refusal.Excerpt(name), among(columns))
	} else if len(found) > 1 {
		failf(ambiguousColumn, "%s could be more than one column; write its table before it", refusal.Excerpt(name))
	}
	return found[0]
}

func among(columns []expr) string {
	const most = 20
	if len(columns) == 0 || len(columns) > most {
		return ""
	}
	list := make([]string, len(columns))
	for i, column := range columns {
		list[i] = column.name
	}
	return "; the columns are " + strings.Join(list, ", ")
}

func (s *scope) column(name string) (expr, bool) {
	column, ok := search(s, func(s *scope) (expr, bool) {
		columns := s.columns
		if allNamed(columns, name) == nil {
			columns = nil
			for _, i := range s.items {
				columns = append(columns, allNamed(i.hidden, name)...)
			}
		}
		if columns == nil {
			return expr{}, false
		}
		return oneNamed(columns, name), true
	})
	if ok && column.name != name {
		_, isOuter := search(s, func(s *scope) (expr, bool) {
			return expr{}, slices.ContainsFunc(s.columns, isNamed(name))
		})
		if isOuter {
			refuseCases(column.name, name)
		}
	}
	return column, ok
}

func isNamed(name string) func(expr) bool { return func(e expr) bool { return e.name == name } }

// refuseCases is for names that PostgreSQL tells apart, unless one was declared without quotes,
// which a table does not remember.
func refuseCases(a, b string) {
	failf(ambiguousColumn, "the columns %s and %s differ only in case; write the table before each",
		refusal.Excerpt(a), refusal.Excerpt(b))
}

func (s *scope) item(name string) (found item, ok bool) {
	for _, same := range nameTests {
		is := func(i item) bool { return same(i.name, name) }
		if found, ok = search(s, func(s *scope) (item, bool) {
			i := slices.IndexFunc(s.items, is)
			if i < 0 {
				return item{}, false
			}
			if slices.ContainsFunc(s.items[i+1:], is) {
				failf("42712", "FROM has more than one %s; give each an alias", refusal.Excerpt(name))
			}
			return s.items[i], true
		}); ok {
			break
		}
	}
	return found, ok
}

func (s *scope) cte(same func(name string) bool) *cte {
	def, _ := search(s, func(s *scope) (*cte, bool) {
		if i := slices.IndexFunc(s.ctes, func(def *cte) bool { return same(def.name) }); i >= 0 {
			return s.ctes[i], true
		}
		return nil, false
	})
	return def
}

var schemas = wordsOf("public pg_catalog information_schema hitherto")

// skipSchema passes over the name of one, unless that may be an item of FROM or a column.
func (c *translator) skipSchema() {
	t := c.peek(0)
	if !t.IsName() || !schemas[nameOf(t)] || !c.peek(1).Is(".") {
		return
	}
	_, isItem := c.scope.item(nameOf(t))
	if !isItem || c.peek(3).Is(".") || c.peek(3).Is("(") {
		c.pos += 2
	}
}

// reference reads a name that stands for a value.
func (c *translator) reference() expr {
	c.lookAround()
	start := c.pos
	if c.skipSchema(); c.pos > start {
		return c.primary()
	}
	unquoted := c.peek(0).Kind == sqltext.Word
	name := c.name()
	table, isItem := c.scope.item(name)
	if isItem && c.at(".") && !c.peek(2).Is("(") {
		if c.pos++; c.accept("*") {
			return c.wholeRow(table)
		}
		name := c.name()
		if allNamed(table.hidden, name) != nil {
			return oneNamed(table.hidden, name)
		}
		return oneNamed(table.columns, name)
	}
	column, isColumn := c.scope.column(name)
	switch {
	case unquoted && keywordValues[name] != "" && isColumn:
		failf(ambiguousColumn, "%s is both a column and a function of PostgreSQL's; for the column, write %s",
			name, schema.QuoteName(name))
	case unquoted && keywordValues[name] != "":
		return c.keywordValue(name)
	case isColumn:
		return column
	case isItem:
		return c.wholeRow(table)
	case c.at(".") && allNamed(c.scope.selected, name) == nil:
		failf(noTable, "FROM has no table %s", refusal.Excerpt(name))
	}
	selected, ok := search(c.scope, func(s *scope) ([]expr, bool) {
		return s.selected, allNamed(s.selected, name) != nil
	})
	if ok {
		return oneNamed(selected, name)
	}
	return oneNamed(c.scope.columns, name)
}

func (c *translator) wholeRow(of item) expr {
	if of.scalar {
		return of.columns[0].named(of.name)
	}
	row := c.row(c.star(of.columns)).named(of.name)
	if row.whole = true; of.padded {
		if of.table == nil {
			refusePadded(row)
		}
		row.absent = of.hidden[0].sql + " IS NULL"
		row.sql = row.unlessAbsent(row.sql)
	}
	return row
}

func refusePadded(row expr) {
	failf(notSupported,
		"this use of a whole row of %s, which an outer join may lack, is not supported; name its columns", row.name)
}

// numbered returns a name that the engine cannot take for one of the statement's, or for one with another number.
func numbered(name string, n int) string { return schema.QuoteName(name + "@" + strconv.Itoa(n)) }

// newAlias returns one for an item of FROM or a WITH query, quoted.
// It is taken until the end of the query that has that.
func (c *translator) newAlias(name string) string {
	if c.aliases++; c.aliases > maxAliases {
		failf(tooComplex, "a query can have at most %d tables", maxAliases)
	}
	return numbered(name, c.aliases)
}

// freeingAliases returns a function that frees those which are taken from now on.
func (c *translator) freeingAliases() func() {
	n := c.aliases
	return func() { c.aliases = n }
}

// qualified returns a relation's columns as they are written under an alias.
func qualified(alias string, columns []expr) []expr {
	all := make([]expr, len(columns))
	for i, column := range columns {
		all[i] = expr{sql: alias + "." + column.sql, typ: column.typ.orText(), name: column.name, size: column.size}
	}
	return all
}

// derived makes a query an item of FROM.
func (c *translator) derived(r relation, name string) (sql string, columns []expr) {
	c.work(len(r.columns))
	alias := c.newAlias(name)
	return c.written(fmt.Sprintf("(%s) AS %s", r.sql, alias)), qualified(alias, r.columns)
}
