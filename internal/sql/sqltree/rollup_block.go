package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Functions has the folded names of those that the engine must call for each row of a table, and not of a rollup.
type Functions struct{ Aggregates, Volatile map[string]bool }

// groupedBlock is a SELECT, seen from one of the tables in its FROM.
type groupedBlock struct {
	node
	Functions
	mention node
	table   *schema.Table
	// others has the rest of the FROM's stored tables, joins their conditions, and using the columns that they merge.
	others []*schema.Table
	joins  []node
	using  []string
	// completes is set if it calls completeness().
	completes bool
}

// groupedBy returns nil unless the table's rows could be added up before they are joined.
func groupedBy(b *selectBlock, mention node, lookup func(string) *schema.Table, functions Functions) *groupedBlock {
	from := b.node.child("from_table")
	items, joins, plain := joined(from)
	g := &groupedBlock{node: b.node, Functions: functions, mention: mention, table: lookup(mention.name())}
	if g.table == nil || !plain || !all(items, isPlainTable) || !slices.ContainsFunc(filtered(from), mention.is) ||
		!b.node.only("modifiers", "cte_map", "select_list", "from_table", "where_clause", "aggregate_handling",
			"group_expressions", "group_sets", "having", "qualify") {
		return nil
	}
	g.completes = b.completeness != nil
	g.joins = slices.DeleteFunc(joins, func(n node) bool { return n == nil })
	contains(from, func(n node) bool {
		for _, name := range n.texts("using_columns") {
			g.using = append(g.using, schema.FoldCase(name))
		}
		return false
	})
	for _, other := range b.tables {
		t := lookup(other.name())
		if t != nil && !other.is(mention) {
			g.others = append(g.others, t)
		}
	}
	return g
}

// stored returns the table whose files are added up. The labels of metrics are joined afterwards.
func (g *groupedBlock) stored() *schema.Table {
	if g.table.Parts != nil {
		return g.table.Parts.Samples
	}
	return g.table
}

// unclear is the column of a name that may stand for the table's whole row, a part of a column, or another's too.
const (
	unclear       = schema.None - 1
	unclearColumn = "it has _seq, a whole row, or a column that is written with a dot after it"
)

// column returns the stored table's column that an expression names, or None, or unclear.
func (g *groupedBlock) column(n node) int {
	path, alias := columnPath(n), schema.FoldCase(aliasOf(g.mention))
	if len(path) == 0 {
		return schema.None
	}
	name := columnName(n, g.table, alias)
	isOthers := func(t *schema.Table) bool { return t.Find(name) != schema.None }
	switch {
	case g.table.Find(name) == schema.None && (slices.Contains(path, alias) || g.table.Find(path[0]) != schema.None),
		isSeq(path[len(path)-1]):
		return unclear
	case g.table.Find(name) == schema.None:
		return schema.None
	case len(path) == 1 && !slices.Contains(g.using, name) && slices.ContainsFunc(g.others, isOthers):
		return unclear
	}
	return g.stored().Find(name)
}

func (g *groupedBlock) isAggregate(n node) bool {
	return n.text("class") == "FUNCTION" && g.Aggregates[schema.FoldCase(n.text("function_name"))]
}

func (g *groupedBlock) isVolatile(n node) bool {
	return g.Volatile[schema.FoldCase(n.text("function_name"))]
}

func tellsTime(n node) bool { return clockType(n) != "" || isCall(n, "ago", 1) || isCall(n, "age", 1) }

// isOwn reports whether an expression has a value for each of the table's rows, which follows from that row alone.
func (g *groupedBlock) isOwn(n node) bool {
	return !contains(n, func(inner node) bool {
		switch inner.text("class") {
		case "COLUMN_REF":
			return g.column(inner) < 0
		case "SUBQUERY", "PARAMETER", "WINDOW", "STAR", "POSITIONAL_REFERENCE":
			return true
		case "COLLATE": // which a stored part would lose
			return true
		}
		return g.isAggregate(inner) || g.isVolatile(inner) || tellsTime(inner) ||
			inner.text("type") == "GROUPING_FUNCTION"
	})
}

// bare returns an expression that is the table's own, with no table before its columns.
func (g *groupedBlock) bare(n node) node {
	if n == nil {
		return nil
	}
	return unnamed(substitute(map[string]any(n), func(inner node) node {
		if column := g.column(inner); column >= 0 {
			return columnNamed(g.stored().Columns[column].Name)
		}
		return nil
	}).(map[string]any))
}

// planner reads conditions on the stored table alone, once they are bare.
func (g *groupedBlock) planner(environment Environment) (*planner, *names) {
	p := &planner{Environment: environment, aliases: map[string]bool{}}
	p.Table = func(string) *schema.Table { return g.stored() }
	return p, &names{from: p.from(g.mention, site{})}
}

// dateParts has the width of the steps of the functions that name a part of a time.
var dateParts = map[string]int64{
	"year": 24 * hour, "quarter": 24 * hour, "month": 24 * hour, "week": 24 * hour, "day": 24 * hour,
	"dayofweek": 24 * hour, "dow": 24 * hour, "isodow": 24 * hour, "hour": hour, "minute": 60 * second,
}

// stepsOf returns the column of times that an expression is a function of, or None unless that has steps.
func (g *groupedBlock) stepsOf(p *planner, n node) (column int, s steps) {
	own, argument := zone(p.Clocks), node(nil)
	switch a, name := p.application(n, own), schema.FoldCase(n.name()); {
	case a != nil:
		argument, s = a.argument, a.steps
	case isCall(n, name, 1):
		argument, s = n.arguments()[0], steps{dateParts[name], 0, own}
	case isCall(n, "date_part", 2):
		argument, s = n.arguments()[1], steps{dateParts[schema.FoldCase(stringOf(n.arguments()[0]))], 0, own}
	}
	wall := p.application(argument, own)
	if wall != nil && wall.to == wallType {
		// On a wall, a function does what it does to an instant in UTC.
		a := p.onWall(n)
		if a != nil && s.width > 0 {
			s = a.steps
		} else if p.application(n, own) != nil {
			s.width = 0
		}
		argument, s.zone = wall.argument, wall.steps.zone
	}
	column = g.column(argument)
	if column < 0 || s.width == 0 || g.stored().Columns[column].Type != schema.Timestamp {
		return schema.None, s
	}
	return column, s
}

// Zones are trusted to have round offsets only between these instants, the first days of 2012 and 2060.
const zonesFrom, zonesTo = 1325376000 * second, 2840140800 * second

// within reports whether the function has one value in each bucket of a width, from an origin.
func (s steps) within(width, origin int64) bool {
	if s.width%width != 0 || (s.origin-origin)%width != 0 {
		return false
	}
	for shown := zonesFrom; s.zone != nil && shown < zonesTo; shown += 28 * 24 * hour {
		if (shown-s.zone(shown))%width != 0 {
			return false
		}
	}
	return true
}
