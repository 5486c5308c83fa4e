package dialect

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// selection reads a SELECT, or a query that starts with FROM or TABLE. With mayOrder, an ORDER BY after it is its own.
func (c *translator) selection(mayOrder bool) relation {
	defer c.freeingAliases()()
	c.scope = &scope{outer: c.scope, lambdas: c.scope.lambdas}
	defer c.leaveScope()
	from, head := c.fromOfSelection()
	rest := c.pos
	selected := c.selectedAt(head)
	c.pos = rest
	where := c.filter("WHERE")
	groups, implied := c.groupBy(selected)
	if rest = c.pos; c.scope.grouped != nil {
		selected = c.selectedAt(head)
	}
	distinct := c.distinctAt(head, selected)
	c.pos = rest
	var orderBy, limits string
	after := c.filter("HAVING") + c.windows() + c.filter("QUALIFY")
	if c.at("USING", "SAMPLE") {
		panic(failure{errEngineOnly})
	}
	if mayOrder {
		orderBy, limits = c.orderOf(selected), c.limits()
		after += orderBy + limits
	}
	for _, i := range c.scope.items {
		if c.scope.numbered && i.order == sorted && !i.padded {
			// an earlier subquery may have had the same alias, and no later one can
			at := strings.LastIndex(from, i.sql)
			numbered := "(SELECT *, row_number() OVER () AS _place FROM " + i.sql + ") AS " + i.alias
			from = from[:at] + numbered + from[at+len(i.sql):]
		}
	}
	list, columns := selectList(selected)
	for _, column := range implied {
		c.work((len(list) + len(after)) / 1000)
		if strings.Contains(list, column) || strings.Contains(distinct, column) || strings.Contains(after, column) {
			groups += ", " + column
		}
	}
	r := relation{sql: c.written("SELECT " + distinct + list + from + where + groups + after), columns: columns}
	switch {
	case limits == " LIMIT 1":
	case orderBy != "":
		r.order = sorted
	case groups+distinct != "":
	case len(c.scope.items) > 1 || strings.Contains(list+where, "(SELECT "): // the engine makes a join of that
		r.order = c.scope.order().mixed()
	default:
		r.order = c.scope.order()
	}
	return r
}

// fromOfSelection reads FROM, wherever that stands.
// It returns the place after SELECT, or -1, and leaves the cursor after both.
func (c *translator) fromOfSelection() (from string, head int) {
	skipSelect := func() {
		if head = -1; c.accept("SELECT") {
			head = c.pos
			c.pos = c.find(c.startsClause)
		}
	}
	if skipSelect(); c.at("INTO") {
		failf(notSupported, "SELECT INTO is not supported; use CREATE TABLE … AS")
	}
	if c.accept("FROM") || head < 0 && c.accept("TABLE") {
		if from = " FROM " + c.from(); head < 0 {
			skipSelect()
		}
	}
	return from, head
}

// selectedAt reads the select list that follows a place.
func (c *translator) selectedAt(head int) []expr {
	c.scope.selected = nil
	if head < 0 {
		return c.star(c.scope.columns)
	}
	c.pos = head
	if c.accept("DISTINCT", "ON") && c.at("(") {
		c.pos = c.skip(c.pos)
	} else {
		c.acceptAny("DISTINCT", "ALL")
	}
	if !c.atClauseEnd() {
		c.list(func() {
			c.scope.selected = append(c.scope.selected, c.selectItem()...)
			checkColumns(len(c.scope.selected))
		})
	}
	if !c.atClauseEnd() {
		c.expected("a comma or FROM")
	}
	return c.scope.selected
}

func (c *translator) selectItem() []expr {
	start := c.pos
	if c.accept("*") {
		if c.scope.items == nil {
			failf(syntaxError, "syntax error: * needs a FROM")
		}
		return c.starModifiers(c.star(c.scope.columns))
	}
	c.skipSchema()
	if c.peek(0).IsName() && c.peek(1).Is(".") && c.peek(2).Is("*") {
		table, ok := c.scope.item(nameOf(c.peek(0)))
		_, isColumn := c.scope.column(nameOf(c.peek(0)))
		if !ok && isColumn {
			panic(failure{errEngineOnly})
		} else if ok {
			c.pos += 3
			return c.starModifiers(c.star(table.columns))
		}
	}
	c.pos = start
	if c.peek(0).IsName() && c.peek(1).Is(":") {
		name := c.name()
		c.pos++
		return []expr{c.expr().named(name)}
	}
	e := c.expr()
	if c.accept("AS") || c.peek(0).IsName() && !c.atClauseEnd() {
		e = e.named(c.name())
	}
	return []expr{e}
}

func (c *translator) star(columns []expr) []expr {
	c.work(len(columns))
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i] = c.scope.regrouped(columns[i])
	}
	return columns
}

// starModifiers reads the engine's EXCLUDE, REPLACE and RENAME.
func (c *translator) starModifiers(columns []expr) []expr {
	if c.level() == patternLevel {
		panic(failure{errEngineOnly})
	}
	for {
		word := c.acceptAny("EXCLUDE", "REPLACE", "RENAME")
		if word == "" {
			return columns
		}
		change := func() {
			var value expr
			if word == "REPLACE" {
				value = c.expr()
				c.expect("AS")
			}
			var targets []expr
			if c.peek(1).Is(".") {
				targets = []expr{c.reference()}
			} else if name := c.name(); len(allNamed(columns, name)) > 0 {
				targets = allNamed(columns, name)
			} else {
				oneNamed(columns, name)
			}
			isTarget := func(e expr) bool {
				return slices.ContainsFunc(targets, func(target expr) bool { return target.sql == e.sql })
			}
			switch i := slices.IndexFunc(columns, isTarget); {
			case word == "EXCLUDE" || i < 0:
				columns = slices.DeleteFunc(columns, isTarget)
			case word == "REPLACE":
				columns[i] = value.named(columns[i].name)
			default:
				c.expect("AS")
				columns[i].name = c.name()
			}
		}
		if c.at("(") {
			c.parenthesized(change)
		} else {
			change()
		}
	}
}

func (c *translator) distinctAt(head int, selected []expr) string {
	c.pos = head
	if head < 0 || !c.accept("DISTINCT") {
		return ""
	}
	var keys []string
	switch {
	case c.at("ON") && c.scope.returnsSets:
		failf(notSupported,
			"DISTINCT ON cannot go with a function of several rows; call that in FROM, or in an outer query")
	case c.accept("ON"):
		c.parenthesized(func() { keys = append(keys, c.selectedOrKey(selected)) })
	case slices.ContainsFunc(selected, hasKey):
		for i := range selected {
			keys = append(keys, c.keyOfSelected(selected, i))
		}
	default:
		return "DISTINCT "
	}
	return "DISTINCT ON (" + strings.Join(keys, ", ") + ") "
}

// filter reads a clause that is a condition, if it comes next.
func (c *translator) filter(keyword string) string {
	if !c.accept(keyword) {
		return ""
	}
	return " " + keyword + " " + c.asCondition(c.expr()).sql
}

func (c *translator) windows() string {
	if !c.accept("WINDOW") {
		return ""
	}
	var definitions []string
	c.list(func() {
		name := schema.QuoteName(c.name())
		c.expect("AS")
		definitions = append(definitions, name+" AS "+c.window())
	})
	return " WINDOW " + strings.Join(definitions, ", ")
}

// grouping is a GROUP BY that is being read.
type grouping struct {
	*translator
	selected []expr
	// keyed has the values that are grouped by their keys, and plain the SQL of the others.
	keyed, plain map[string]bool
	hasSets      bool
}

// groupBy reads the clause, if it comes next.
// It also returns the columns that a table's key decides, which the engine wants grouped if they are used.
func (c *translator) groupBy(selected []expr) (sql string, implied []string) {
	if !c.accept("GROUP", "BY") {
		return "", nil
	}
	if c.at("ALL") && (c.peek(1).Kind == sqltext.End || c.peek(1).Is(")") || clauseWords.has(c.peek(1))) {
		c.pos++
		return " GROUP BY ALL", nil
	}
	if c.acceptAny("ALL", "DISTINCT") == "DISTINCT" {
		failf(notSupported, "GROUP BY DISTINCT is not supported; write each grouping set once")
	}
	g := &grouping{translator: c, selected: selected, keyed: map[string]bool{}, plain: map[string]bool{}}
	if sql = " GROUP BY " + g.elements(); len(g.keyed) > 0 {
		if c.scope.grouped = g.keyed; g.hasSets {
			failf(notSupported, "grouping sets of JSON, or of a numeric whose scale varies, are not supported; "+
				"cast it to text or to numeric(20, 6)")
		}
	}
	for _, i := range c.scope.items {
		if i.table == nil || !i.table.Keyed() || g.hasSets ||
			slices.ContainsFunc(i.table.Key, func(column int) bool { return !g.plain[i.columns[column].sql] }) {
			continue
		}
		for _, column := range slices.Concat(i.columns, i.hidden) {
			if !g.plain[column.sql] {
				implied = append(implied, column.sql)
			}
		}
	}
	return sql, implied
}

func (g *grouping) elements() string {
	var items []string
	g.list(func() { items = append(items, g.element()) })
	return strings.Join(items, ", ")
}

func (g *grouping) element() string {
	defer g.descend()()
	start := g.pos
	if g.accept("(", ")") {
		g.hasSets = true
		return "()"
	}
	isSet := g.accept("GROUPING", "SETS") || g.peek(1).Is("(") && g.acceptAny("ROLLUP", "CUBE") != ""
	g.hasSets = g.hasSets || isSet
	if isSet || g.atTuple() {
		keywords := g.verbatim(start, g.pos)
		g.expect("(")
		defer g.expect(")")
		return keywords + " (" + g.elements() + ")"
	}
	// Here the name of a column comes before one of the select list.
	var e expr
	place := -1
	name := g.pos
	for g.token(name).Is("(") {
		name++
	}
	if allNamed(g.scope.columns, nameOf(g.token(name))) == nil {
		place = g.selectedByName(g.selected)
	}
	if place < 0 {
		e = g.expr()
		place = placeIn(g.selected, e)
	}
	if place >= 0 {
		e = g.selected[place]
	}
	switch {
	case e.typ.hasKey():
		g.keyed[e.sql] = true
		return g.keyOfSelected([]expr{e}, 0)
	case place >= 0 && (e.constant != nil || e.isVolatile() || g.scope.returnsSets):
		return strconv.Itoa(place + 1)
	}
	g.plain[e.sql] = true
	return g.written(g.sortSQL(e))
}

// atTuple reports whether parentheses with a comma in them come next.
func (g *grouping) atTuple() bool {
	if !g.at("(") || g.startsQuery(g.pos+1) {
		return false
	}
	inside := g.cursor
	inside.pos++
	return inside.token(inside.find(func(i int) bool { return inside.token(i).Is(",") })).Is(",")
}
