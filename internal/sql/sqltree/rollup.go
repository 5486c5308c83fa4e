package sqltree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Rollup is what a materialized view keeps of one table: partial aggregates, for groups of its rows.
//
// Only that table goes into them. Joins, and all that is computed from the groups, are left to the queries that Fit it.
type Rollup struct {
	// Table is a stored one. Where is the SQL of the condition on its rows.
	Table *schema.Table
	Where string
	// Parts has so many Keys, and then the aggregates. A table of expired totals has them in this order.
	Parts []RollupPart
	Keys  int
	// Width is 0, or else the first key is the start of a bucket so many microseconds wide. One starts at Origin.
	Width, Origin int64

	conditions []node
	// expressions has that of each key which is no column.
	expressions []node
	partials    []partial
}

// RollupPart is a column of a rollup.
type RollupPart struct {
	SQL string
	// Name is that by which queries read it. Column is the table's for a key that stands for one, or else None.
	Name   string
	Column int
}

// RollupPrefix starts the names of rollups and their parts in the queries that read them.
const RollupPrefix = "hitherto_rollup_"

// RollupOptions is what a rollup depends on, besides its view's text.
type RollupOptions struct {
	Environment
	Functions
	Planner Planner
	// ByTime has the groups keep buckets of the table's time apart, even if the view does not.
	ByTime bool
}

func notMaterializable(format string, args ...any) error {
	return refusal.Errorf(refusal.Unsupported, "the view cannot be materialized: "+format, args...)
}

// Rollup returns that of a view with this query, which the engine accepts, or says why it can have none.
func (t *Tree) Rollup(options RollupOptions) (*Rollup, error) {
	g, err := t.blockToRollUp(options)
	if err != nil {
		return nil, err
	}
	r := &Rollup{Table: g.stored()}
	keys := r.gather(g)
	p, _ := g.planner(options.Environment)
	if !slices.Contains(g.joinedBy(), r.Table.Time) {
		r.chooseBucket(g, p, keys, options.ByTime)
	} else {
		r.Width = 1
		r.addColumn(r.Table.Time)
	}
	for _, key := range keys {
		r.addKey(g, p, key)
	}
	for _, column := range g.joinedBy() {
		r.addColumn(column)
	}
	r.Keys = len(r.Parts)
	if f := r.fit(g, options.Environment); f.why != "" {
		return nil, notMaterializable("%s", f.why)
	}
	return r, r.spell(options.Planner)
}

// blockToRollUp finds the SELECT that reads the one table which is no reference table.
func (t *Tree) blockToRollUp(options RollupOptions) (*groupedBlock, error) {
	var block *selectBlock
	var mention node
	isMain := func(n node) bool { return options.Table(n.name()).Kind() != schema.Reference }
	for _, b := range t.blocks {
		for _, n := range b.tables {
			switch table := options.Table(n.name()); {
			case table == nil:
				return nil, notMaterializable("it reads the view %s; write it on that view's table", n.name())
			case table.IsSystem() || strings.Contains(table.Name, "."):
				return nil, notMaterializable("it reads the system table %s", table.Name)
			case mention != nil && isMain(mention) && isMain(n):
				return nil, notMaterializable("it reads both %s and %s; it can read one table once, and join it to "+
					"reference tables, which have no source", mention.name(), n.name())
			case mention == nil || isMain(n):
				block, mention = b, n
			}
		}
	}
	if mention == nil || len(t.Reported) > 0 {
		return nil, notMaterializable("it must read a table, and not recency()")
	}
	g := groupedBy(block, mention, options.Table, options.Functions)
	switch {
	case g == nil:
		return nil, notMaterializable("%s must be joined by JOIN, or be on the left of a LEFT JOIN, and only to "+
			"tables, with ON or USING, and with no sample", mention.name())
	case contains(g.node, tellsTime):
		return nil, notMaterializable("it depends on the clock; put the range of time in the queries that read it")
	}
	return g, nil
}

// gather takes the block's conditions and aggregates, and returns what else it needs of the table.
func (r *Rollup) gather(g *groupedBlock) (keys []node) {
	var addKeys func(n node)
	addKeys = func(n node) {
		switch {
		case n == nil:
		case g.isOwn(n) && hasColumns(n):
			keys = append(keys, n)
		case n.text("class") == "SUBQUERY":
			addKeys(n.child("child"))
		default:
			for _, inner := range n.inside() {
				addKeys(inner)
			}
		}
	}
	for _, n := range slices.Concat(g.groups(), g.joins) {
		addKeys(n)
	}
	for _, n := range conjuncts(g.child("where_clause")) {
		if g.isOwn(n) {
			r.conditions = append(r.conditions, g.bare(n))
		} else {
			addKeys(n)
		}
	}
	for _, call := range g.aggregates() {
		m, why := g.mergingOf(call)
		filter := call.child("filter")
		if why != "" { // which fit says, unless the call can do with the keys
			continue
		} else if filter != nil && !g.isOwn(filter) {
			addKeys(filter)
			filter = nil
		}
		r.addPartials(m.partials, g.bare(filter))
	}
	if len(r.partials) == 0 {
		r.addPartials([]partial{{partialForm: countedRows}}, nil)
	}
	return keys
}

// groups returns what the block groups by.
func (g *groupedBlock) groups() []node {
	isColumn := func(name string) bool {
		has := func(t *schema.Table) bool { return t.Find(name) != schema.None }
		return has(g.table) || slices.ContainsFunc(g.others, has)
	}
	aggregates := func(n node) bool { return contains(n, g.isAggregate) }
	return slices.DeleteFunc(groupExpressions(g.node, isColumn), aggregates)
}

// hasGroups reports whether the block adds rows up. GROUP BY ALL leaves constants out, and so may group by nothing.
func (g *groupedBlock) hasGroups() bool {
	isColumn := func(n node) bool { return n.isColumnOf(g.table) || slices.ContainsFunc(g.others, n.isColumnOf) }
	hasKey := slices.ContainsFunc(g.groups(), func(key node) bool { return contains(key, isColumn) })
	return len(g.list("group_sets")) > 0 || len(g.aggregates()) > 0 || selection{node: g.node}.groupsByAll() && hasKey
}

func (n node) isColumnOf(t *schema.Table) bool {
	path := columnPath(n)
	return len(path) > 0 && t.Find(path[len(path)-1]) != schema.None
}

// joinedBy returns the stored table's columns that joins use with no expression.
func (g *groupedBlock) joinedBy() (columns []int) {
	for _, name := range g.using {
		columns = append(columns, g.stored().Find(name))
	}
	if g.table.Parts != nil {
		for _, column := range schema.Series.Key {
			columns = append(columns, g.stored().Find(schema.Series.Columns[column].Name))
		}
	}
	return slices.DeleteFunc(columns, func(column int) bool { return column == schema.None })
}

// aggregates returns the block's calls of them.
func (g *groupedBlock) aggregates() (calls []node) {
	var find func(n node)
	find = func(n node) {
		if g.isAggregate(n) {
			calls = append(calls, n)
		} else if n.text("class") != "SUBQUERY" {
			for _, inner := range n.inside() {
				find(inner)
			}
		}
	}
	for _, n := range slices.Concat(g.children("select_list"), g.afterGroups()) {
		find(n)
	}
	return calls
}

func (g *groupedBlock) afterGroups() []node {
	return append([]node{g.child("having"), g.child("qualify")}, g.children("modifiers")...)
}

func (r *Rollup) addPartials(partials []partial, filter node) {
	for _, p := range partials {
		forms := []partialForm{p.partialForm}
		if p.partialForm == summed || p.partialForm == moments || p.partialForm == quantiles {
			forms = append(forms, ofNumbers...)
		}
		for _, form := range forms {
			if p.partialForm, p.filter = form, filter; !slices.ContainsFunc(r.partials, p.is) {
				r.partials = append(r.partials, p)
			}
		}
	}
}

// chooseBucket takes the finest that the keys have, of the table's time if it has one.
func (r *Rollup) chooseBucket(g *groupedBlock, p *planner, keys []node, byTime bool) {
	column := r.Table.Time
	for _, key := range keys {
		of, s := g.stepsOf(p, key)
		if g.column(key) == column && column != schema.None {
			of, s = column, steps{width: 1}
		}
		if of == schema.None || column != schema.None && of != column {
			continue
		}
		// A day in another zone is made of hours, or of their quarters.
		widths := []int64{s.width, hour, hour / 4}
		i := slices.IndexFunc(widths, func(width int64) bool { return s.within(width, s.origin) })
		if i >= 0 && (r.Width == 0 || widths[i] < r.Width) {
			column, r.Width, r.Origin = of, widths[i], s.origin
		}
	}
	if byTime && column != schema.None {
		r.Width = cmp.Or(r.Width, 24*hour)
	}
	if r.Width > 0 {
		r.addColumn(column)
	}
}

func (r *Rollup) addColumn(column int) {
	if name := r.Table.Columns[column].Name; r.keyOf(column) < 0 {
		r.Parts = append(r.Parts, RollupPart{schema.QuoteName(name), name, column})
		r.expressions = append(r.expressions, nil)
	}
}

func (r *Rollup) addKey(g *groupedBlock, p *planner, key node) {
	if _, inBucket := r.stepsIn(g, p, key); g.column(key) >= 0 {
		r.addColumn(g.column(key))
	} else if !inBucket && r.expressionPlace(g.bare(key)) < 0 {
		r.Parts = append(r.Parts, RollupPart{Name: fmt.Sprint(RollupPrefix, len(r.Parts)), Column: schema.None})
		r.expressions = append(r.expressions, g.bare(key))
	}
}

// keyOf returns the place of the key that stands for a column, or -1.
func (r *Rollup) keyOf(column int) int {
	return slices.IndexFunc(r.Parts, func(p RollupPart) bool { return p.Column == column })
}

func (r *Rollup) expressionPlace(bare node) int {
	return slices.IndexFunc(r.expressions, func(n node) bool { return sameExpression(n, bare) })
}

// stepsIn reports whether an expression has one value in each of the rollup's buckets.
func (r *Rollup) stepsIn(g *groupedBlock, p *planner, n node) (steps, bool) {
	if r.Width == 0 {
		return steps{}, false
	}
	column, s := g.stepsOf(p, n)
	return s, column == r.Parts[0].Column && s.within(r.Width, r.Origin)
}

// spell has the engine write the SQL of the parts.
func (r *Rollup) spell(engine Planner) error {
	c := &composer{engine: engine}
	text := func(n node) string {
		sql, err := unparse(engine, node{"statements": []node{{"node": selecting(n)}}})
		c.err = cmp.Or(c.err, err)
		return strings.TrimPrefix(sql, "SELECT ")
	}
	for i, n := range r.expressions {
		if n != nil {
			r.Parts[i].SQL = text(n)
		}
	}
	for i, p := range r.partials {
		r.Parts = append(r.Parts, RollupPart{text(p.expression(c)), r.partialName(i), schema.None})
	}
	conditions := []string{"true"}
	for _, n := range r.conditions {
		conditions = append(conditions, "("+text(n)+")")
	}
	if r.Where = strings.Join(conditions, " AND "); r.Width > 1 {
		// Unlike time_bucket, this is the same in every zone.
		const start = "make_timestamptz(epoch_us(%s) - ((epoch_us(%[1]s) - (%d)) %% %d + %[3]d) %% %[3]d)"
		r.Parts[0].SQL = fmt.Sprintf(start, r.Parts[0].SQL, r.Origin, r.Width)
	}
	return c.err
}

func (r *Rollup) partialName(place int) string { return fmt.Sprint(RollupPrefix, r.Keys+place) }

// Condition returns what a condition on the table's rows says of the groups that have any of those.
// Its columns are the places of the keys.
func (r *Rollup) Condition(rows schema.Predicate) schema.Predicate {
	return rows.MapLeaves(func(leaf schema.Predicate) schema.Predicate {
		column := leaf.Column.Column
		leaf.Column = schema.Ref{Column: r.keyOf(column)}
		switch {
		case column < 0 || leaf.Column.Column < 0 || leaf.Other != nil || !isPlain(leaf):
		case leaf.Column.Column > 0 || r.Width <= 1, leaf.Op == schema.Lt, leaf.Op == schema.Le:
			return leaf
		case (leaf.Op == schema.Gt || leaf.Op == schema.Ge) && !leaf.Values[0].IsNull():
			return schema.Against(leaf.Column, schema.Ge, timeAt(r.start(leaf.Values[0].Word)))
		}
		return schema.AllOf()
	})
}

func timeAt(micros int64) schema.Value { return schema.Value{Type: schema.Timestamp, Word: micros} }

// start returns that of the bucket of a time.
func (r *Rollup) start(time int64) int64 { return every(r.Width, r.Origin)(time) }
