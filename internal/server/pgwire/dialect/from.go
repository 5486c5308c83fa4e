package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// source is a translated part of FROM.
type source struct {
	sql string
	names
}

// from reads the clause, and puts its names in scope.
func (c *translator) from() string {
	var parts []string
	c.list(func() {
		s := c.joins(c.fromItem(c.scope.names), c.scope.names)
		parts, c.scope.names = append(parts, s.sql), c.scope.plus(s.names)
		c.work(len(c.scope.columns))
	})
	return strings.Join(parts, ", ")
}

// seeing runs read in a scope of a part of FROM, which takes the place of the whole.
func (c *translator) seeing(visible, beside names, read func()) {
	block := c.scope
	defer func() { c.scope = block }()
	c.scope = &scope{
		names: visible, outer: &scope{names: beside, beside: true, outer: block.outer}, lambdas: block.lambdas,
	}
	read()
}

var joinWords = wordsOf("natural inner left right full outer cross asof positional semi anti")

// joinKind reads the words up to JOIN, or reports false.
func (c *cursor) joinKind() (kind []string, ok bool) {
	n := 0
	for ; joinWords.has(c.peek(n)); n++ {
		kind = append(kind, strings.ToUpper(c.peek(n).Text))
	}
	if !c.peek(n).Is("JOIN") {
		return nil, false
	}
	c.pos += n + 1
	return kind, true
}

// joins reads all that is joined to an item of FROM. The names before that are for LATERAL.
func (c *translator) joins(left source, before names) source {
	defer c.descend()()
	for kind, ok := c.joinKind(); ok; kind, ok = c.joinKind() {
		c.work(len(before.columns) + len(left.columns))
		left = c.join(left, kind, c.rightOfJoin(kind, before.plus(left.names)), before)
	}
	return left
}

// rightOfJoin reads what is joined. In a JOIN b JOIN c ON … ON …, that is itself a join.
func (c *translator) rightOfJoin(kind []string, before names) source {
	right := c.fromItem(before)
	if slices.Contains(kind, "CROSS") || slices.Contains(kind, "NATURAL") || slices.Contains(kind, "POSITIONAL") ||
		c.at("ON") || c.at("USING") {
		return right
	}
	right = c.joins(right, before)
	right.sql = "(" + right.sql + ")"
	return right
}

func (c *translator) join(left source, kind []string, right source, before names) source {
	is := func(word string) bool { return slices.Contains(kind, word) }
	both := left.plus(right.names)
	var on string
	switch {
	case is("CROSS") || is("POSITIONAL"):
	case is("NATURAL") || c.at("USING", "("):
		var test expr
		test, both.columns = c.merge(left.columns, right.columns, is)
		on = " ON " + test.sql
	default:
		c.expect("ON")
		c.seeing(both, before, func() { on = " ON " + c.asCondition(c.expr()).sql })
	}
	for i := range both.items {
		isLeft := i < len(left.items)
		both.items[i].padded = both.items[i].padded || is("FULL") || is("LEFT") && !isLeft || is("RIGHT") && isLeft
	}
	if is("SEMI") || is("ANTI") {
		both = left.names
	}
	kind = slices.DeleteFunc(slices.Clone(kind), func(word string) bool { return word == "NATURAL" })
	return source{c.written(fmt.Sprintf("%s %s JOIN %s%s", left.sql, strings.Join(kind, " "), right.sql, on)), both}
}

// merge returns the condition of USING or NATURAL, and the columns of such a join.
func (c *translator) merge(left, right []expr, is func(kind string) bool) (test expr, columns []expr) {
	var shared []string
	if c.accept("USING") {
		c.parenthesized(func() { shared = append(shared, c.name()) })
	} else {
		for _, column := range left {
			c.work(len(right) / 8)
			if found := allNamed(right, column.name); found != nil {
				if shared = append(shared, column.name); found[0].name != column.name {
					refuseCases(column.name, found[0].name)
				}
			}
		}
	}
	var tests []expr
	for i, name := range shared {
		l, r, operator := oneNamed(left, name), oneNamed(right, name), "="
		if is("ASOF") && i == len(shared)-1 {
			operator = ">="
		}
		tests = append(tests, c.compare(l, operator, r))
		c.work(len(left) + len(right))
		pair, common := c.unify([]expr{l, r})
		merged := pair[0]
		if is("FULL") {
			merged = c.function("coalesce", l, r)
		} else if is("RIGHT") || !is("LEFT") && l.typ.plain() != common.plain() && r.typ.plain() == common.plain() {
			merged = pair[1]
		}
		columns = append(columns, merged.named(l.name))
		left = slices.DeleteFunc(slices.Clone(left), func(e expr) bool { return e.sql == l.sql })
		right = slices.DeleteFunc(slices.Clone(right), func(e expr) bool { return e.sql == r.sql })
	}
	return connect("AND", tests...), slices.Concat(columns, left, right)
}

// alias is what follows an item of FROM.
type alias struct {
	name   string
	labels []string
	// types has those that follow the labels, if any do.
	types []typeSpec
}

func (c *translator) alias() (a alias) {
	t := c.peek(0)
	ahead := c.cursor
	_, startsJoin := ahead.joinKind()
	if (t.Is("PIVOT") || t.Is("UNPIVOT")) && (c.peek(1).Is("(") || c.peek(2).Is("NULLS")) {
		panic(failure{errEngineOnly})
	}
	if c.accept("AS") && !c.at("(") || t.IsName() && !reserved.has(t) && !startsJoin {
		a.name = c.name()
	}
	if c.at("(") {
		c.parenthesized(func() {
			a.labels = append(a.labels, c.name())
			if !c.at(",") && !c.at(")") {
				a.types = append(a.types, c.typeSpec())
			}
		})
	}
	return a
}

// relabel gives the first columns other names.
func relabel(columns []expr, labels []string) []expr {
	if len(labels) > len(columns) {
		failf("42P10", "there are %d names for %d columns", len(labels), len(columns))
	}
	columns = slices.Clone(columns)
	for i, label := range labels {
		columns[i].name = label
	}
	return columns
}

func sourceOf(sql string, i item, labels []string) source {
	i.sql, i.columns = sql, relabel(i.columns, labels)
	return source{sql, names{i.columns, []item{i}}}
}

func (c *translator) fromItem(before names) source {
	defer c.descend()()
	lateral := c.accept("LATERAL")
	switch {
	case c.at("(") && c.startsQuery(c.pos+1):
		visible, beside := names{}, before
		if lateral {
			visible, beside = beside, visible
		}
		var r relation
		c.seeing(visible, beside, func() { r = c.subquery() })
		if lateral && before.items != nil {
			r.order = r.order.mixed()
		}
		return c.derivedSource(r, c.alias())
	case c.accept("("):
		joined := c.joins(c.fromItem(before), before)
		if c.expect(")"); len(joined.items) > 1 {
			joined.sql = "(" + joined.sql + ")"
		}
		if a := c.alias(); a.name != "" {
			whole := item{name: a.name, columns: joined.columns, padded: true, order: joined.order().mixed()}
			return sourceOf(joined.sql, whole, a.labels)
		}
		return joined
	case c.at("VALUES", "("):
		c.pos++
		return c.derivedSource(c.values(), c.alias())
	}
	c.accept("ONLY")
	space, name := c.tableName()
	if c.at("(") {
		var s source
		c.seeing(before, names{}, func() { s = c.functionSource(name) })
		return s
	}
	s := c.tableSource(space, name, c.alias())
	s.sql += c.tableSample()
	return s
}

func (c *translator) derivedSource(r relation, a alias) source {
	if a.types != nil {
		failf(syntaxError, "syntax error: only the columns of recencyReport and json_to_record can be given types")
	}
	name := cmp.Or(a.name, "_rows")
	sql, columns := c.derived(r, name)
	i := item{name: a.name, alias: numbered(name, c.aliases), columns: columns, order: r.order}
	return sourceOf(sql, i, a.labels)
}

// tableName reads one. Its schema is "" if none is written.
func (c *translator) tableName() (space, name string) {
	if !c.peek(0).IsName() || reserved.has(c.peek(0)) {
		c.expected("a table")
	}
	if c.peek(1).Is(".") && c.peek(3).Is(".") && nameOf(c.peek(0)) == pgcatalog.Database {
		c.pos += 2
	}
	if name = c.name(); c.accept(".") {
		return name, c.name()
	}
	return "", name
}

// tableSQL returns the engine's name for a table, and the one that the session knows it by.
func tableSQL(space, name string) (sql, known string) {
	switch space {
	case "", pgcatalog.Schema, "pg_catalog", "pg_temp":
		return schema.QuoteName(name), name
	case pgcatalog.Information: // a session's own table cannot be in a schema
		return schema.QuoteName(space + "." + name), space + "." + name
	}
	return schema.QuoteName(space) + "." + schema.QuoteName(name), space + "." + name
}

func (c *translator) tableSource(space, name string, a alias) source {
	sql, known := tableSQL(space, name)
	i := item{name: cmp.Or(a.name, name)}
	i.alias = c.newAlias(i.name)
	c.lookAround()
	def := c.scope.cte(func(other string) bool { return other == known })
	if def == nil && c.table(known) == nil {
		def = c.scope.cte(func(other string) bool { return sameName(other, known) })
	}
	switch {
	case def == nil || space != "":
		c.tableNames = append(c.tableNames, known)
		i.table, i.columns = c.tableColumns(sql, known, i.alias)
		i.hidden = []expr{{sql: i.alias + "." + schema.SeqName, typ: int8Type, name: schema.SeqName}}
	case def.columns == nil:
		failf("42P19", "the WITH query %s can use itself only after a UNION", name)
	default:
		sql, def.used = def.alias, true
		i.order, i.columns = def.order, relabel(qualified(i.alias, def.columns), def.labels)
	}
	c.work(len(i.columns))
	return sourceOf(sql+" AS "+i.alias, i, a.labels)
}

// tableColumns returns those of a table, a view or a part of the catalog, and the table if it is stored.
func (c *translator) tableColumns(sql, name, alias string) (t *schema.Table, columns []expr) {
	var described []engine.Column
	if t = c.table(name); t != nil {
		c.readsStored = true
		for _, column := range t.Visible() {
			described = append(described, engine.Column{Name: column.Name, Type: column.Type.String()})
		}
	} else {
		c.specific = true
		if described = c.session.Catalog().Columns(name); described == nil {
			described = must(c.session.Describe("FROM " + sql))
		}
	}
	for _, column := range described {
		// The sum in a view is a numeric to the catalog.
		e := fromEngine(alias+"."+schema.QuoteName(column.Name),
			strings.Replace(column.Type, "HUGEINT", "DECIMAL(38,0)", 1)).named(column.Name)
		e.typ.fromZero = t == nil && pgcatalog.IsVector(name, column.Name)
		if t == nil && pgcatalog.IsRegproc(name, column.Name) {
			e.typ = regproc
		}
		columns = append(columns, e)
	}
	return t, columns
}

func (c *translator) tableSample() string {
	if !c.accept("TABLESAMPLE") {
		return ""
	}
	method := c.acceptAny("SYSTEM", "BERNOULLI")
	if method == "" || !c.at("(") || c.peek(1).Kind != sqltext.Number || !c.peek(2).Is(")") {
		panic(failure{errEngineOnly})
	}
	sql := fmt.Sprintf(" TABLESAMPLE %s (%s PERCENT)", method, c.peek(1).Text)
	if c.pos += 3; c.accept("REPEATABLE", "(") {
		sql += fmt.Sprintf(" REPEATABLE (%d)", c.smallNumber())
		c.expect(")")
	}
	return sql
}
