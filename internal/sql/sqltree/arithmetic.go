package sqltree

import (
	"errors"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Arithmetic is a query whose answer can be kept up from the changes to its rows, without being run again.
//
// FROM and WHERE choose combinations of rows, each a term of one group. As long as the same
// terms are in the same groups, a cell is an expression of aggregates, which are of the terms' inputs.
type Arithmetic struct {
	Occurrences []Joined
	Inputs      []Input
	Aggregates  []Aggregate
	// Cells has an expression for each column of the answer, or nil for a static one. Those tell the groups apart.
	Cells []*Expr
	// Grouped is unset if each term is a row of the answer. Each Aggregate is then a Sum of one.
	Grouped bool

	// Listing is a query with a row for each term: its static columns, each occurrence's key, and then its Inputs.
	// Constants are DOUBLE, and a BOOLEAN in a key or an input is a BIGINT.
	Listing string
	// Finding is nil unless the terms can also be looked up without the engine.
	Finding *Finding
}

// Joined is an occurrence of a table that gives each term one row.
type Joined struct {
	Table *schema.Table
	// A row is in a term only if it passes Filter. While it does, only a change to a Deciding column moves it.
	Filter   schema.Predicate
	Deciding []int
}

// Input is a column of a term's row, or a Constant that only deciding columns can change.
type Input struct {
	schema.Ref
	Constant bool
}

// Operator says what an Expr computes.
type Operator uint8

// The operators. OfInput and OfAggregate have no operands, and Power has one.
const (
	OfInput Operator = iota
	OfAggregate
	Add
	Subtract
	Multiply
	Divide
	Negate
	Power
)

// Expr is arithmetic on numbers.
type Expr struct {
	Operator    Operator
	Left, Right *Expr
	// Index is that of the input or the aggregate, or the exponent.
	Index int
	// Exact is set if the engine may compute it in integers or decimals, which do not round but overflow.
	Exact bool
}

// Function is an aggregate function.
type Function string

// The functions.
const (
	Sum   Function = "sum"
	Avg   Function = "avg"
	Count Function = "count"
	Min   Function = "min"
	Max   Function = "max"
)

// Aggregate is a function of the terms of a group. Of is nil for count(*).
type Aggregate struct {
	Function Function
	Of       *Expr
}

var functions = map[string]Function{
	"sum": Sum, "avg": Avg, "mean": Avg, "count": Count, "count_star": Count, "min": Min, "max": Max,
}

func isAggregate(n node) bool {
	return n.text("class") == "FUNCTION" && functions[schema.FoldCase(n.text("function_name"))] != ""
}

// compiler makes an Arithmetic. Its first error sticks, and says in words for users why there is none.
type compiler struct {
	*planner
	Arithmetic
	root  node
	names *names
	// sites has the planner's number for each of the Occurrences.
	sites []int
	// These are the expressions of the static columns, of the constant inputs, and of the conditions in no Filter.
	statics, constants, conditions []node
}

func (c *compiler) refuse(why string) {
	if c.err == nil {
		c.err = errors.New(why)
	}
}

// Arithmetic compiles the query, or says why it cannot be. unparse returns the SQL for a tree.
// It is nil for a tree that has compiled before, with other parameters, and then there is no Listing.
func (t *Tree) Arithmetic(
	table func(string) *schema.Table, params []schema.Value, unparse func([]byte) (string, error),
) (*Arithmetic, error) {
	c := &compiler{
		planner: &planner{Environment: Environment{Table: table, Params: params}, aliases: map[string]bool{}},
		root:    t.root,
	}
	if unparse != nil {
		c.checkShape(t)
	}
	for _, step := range []func(){func() { c.planFrom(t) }, c.decide, c.compileCells, c.checkOrder} {
		if c.err == nil {
			step()
		}
	}
	if c.err != nil {
		return nil, c.err
	}
	// A copy does not keep the tree alive, which is a hundred times as large.
	a := c.Arithmetic
	var err error
	if a.Finding = c.finding(); unparse != nil {
		a.Listing, err = c.listing(unparse)
	}
	return &a, err
}

func (c *compiler) checkShape(t *Tree) {
	n := c.root
	switch {
	case len(t.Tables) == 0:
		c.refuse("it reads no table")
	case t.Changing() || t.UsesSeq:
		c.refuse("it uses the time, chance, _seq or recency()")
	case n.text("type") != "SELECT_NODE" || !(selection{node: n}).plainGroups() ||
		!n.only("cte_map", "select_list", "from_table", "where_clause", "modifiers", "group_expressions", "group_sets",
			"aggregate_handling") ||
		slices.ContainsFunc(n.children("modifiers"), func(m node) bool { return m.text("type") != "ORDER_MODIFIER" }):
		c.refuse("it has more than SELECT, FROM, WHERE, a plain GROUP BY and ORDER BY")
	}
	walk(n, func(n node) {
		// price.abs() uses a column, and the tree does not show it as one.
		if n.text("class") == "FUNCTION" && len(n.child("qualified_name").list("path")) > 1 {
			c.refuse("it calls a function with a dot")
		}
	})
	for _, field := range []string{"select_list", "where_clause", "group_expressions", "modifiers"} {
		for part := range nodesIn(n[field]) {
			if contains(part, func(n node) bool { return expands(n) || n.text("class") == "WINDOW" }) {
				c.refuse("it has a star, unnest or a window")
			}
		}
	}
}

// planFrom finds the occurrences, and what the names stand for.
func (c *compiler) planFrom(t *Tree) {
	var s site
	for _, entry := range c.root.child("cte_map").children("map") {
		s.ctes = &cte{name: schema.FoldCase(entry.text("key")), definition: entry.child("value"), before: s.ctes}
	}
	if c.countJoined(c.root.child("from_table"), s.ctes) != len(t.Tables) {
		c.refuse("it reads a table in a subquery, a view or a WITH query")
		return
	}
	from := c.from(c.root.child("from_table"), s)
	c.names = &names{from: from}
	for site, o := range c.Query.Occurrences {
		if o.Free {
			continue
		}
		if o.Table.IsSystem() || o.Table.Parts != nil {
			c.refuse("it reads a system table, or the view of metrics")
		} else if !o.Table.Keyed() {
			c.refuse("it joins a table that has no key")
		}
		c.Occurrences, c.sites = append(c.Occurrences, Joined{Table: o.Table}), append(c.sites, site)
	}
	// A column that is joined with a list of constants can only be one of them.
	for _, join := range from.block.Where {
		for _, list := range from.block.Where {
			if join.Op != schema.Eq || join.Other == nil || list.Op != schema.In ||
				!c.Query.Occurrences[list.Column.Occurrence].Free {
				continue
			}
			for _, sides := range [][2]schema.Ref{{join.Column, *join.Other}, {*join.Other, join.Column}} {
				if sides[0] == list.Column {
					c.addFilter(schema.InList(sides[1], list.Values))
				}
			}
		}
	}
}

// countJoined counts the tables that FROM joins directly.
func (c *compiler) countJoined(n node, ctes *cte) int {
	switch n.text("type") {
	case "JOIN":
		if joinKind(n) != "INNER" || n.text("ref_type") == "NATURAL" {
			c.refuse("it has a join that is not a plain inner one")
		}
		return c.countJoined(n.child("left"), ctes) + c.countJoined(n.child("right"), ctes)
	case "BASE_TABLE":
		for ; ctes != nil; ctes = ctes.before {
			if ctes.name == schema.FoldCase(n.name()) {
				return 0
			}
		}
		if !n.only("schema_name", "table_name", "qualified_name") {
			c.refuse("it samples a table, or renames its columns")
		}
		return 1
	}
	return 0
}

// addFilter takes a condition that Go can test on a row of one table, and reports whether it is such.
func (c *compiler) addFilter(p schema.Predicate) bool {
	refs, testable := p.Refs(), true
	p.MapLeaves(func(leaf schema.Predicate) schema.Predicate {
		testable = testable && leaf.Op != schema.Opaque && leaf.Op != schema.Holds
		return leaf
	})
	if !testable || len(refs) == 0 ||
		slices.ContainsFunc(refs, func(r schema.Ref) bool { return r.Occurrence != refs[0].Occurrence }) {
		return false
	}
	i := slices.Index(c.sites, refs[0].Occurrence)
	if i >= 0 {
		filter := &c.Occurrences[i].Filter
		filter.Terms = append(filter.Terms, p)
	}
	return i >= 0
}

// decide finds the columns on which it depends which terms there are, and in which groups.
func (c *compiler) decide() {
	for _, condition := range conjuncts(c.root.child("where_clause")) {
		if !c.addFilter(c.predicate(condition, c.names)) {
			c.conditions = append(c.conditions, condition)
			c.markDeciding(condition)
		}
	}
	c.markDeciding(c.root.child("from_table"))
	for _, group := range c.root.children("group_expressions") {
		c.markDeciding(group)
	}
}

// markDeciding marks every column that a part of the query might mean.
// Only in a plain expression does it trust a name to mean one.
func (c *compiler) markDeciding(part node) {
	plain := part.text("class") != "" && !contains(part, func(n node) bool { return n.text("class") == "SUBQUERY" })
	walk(part, func(n node) {
		ref := c.names.column(n)
		if plain && ref != nil {
			c.markColumn(*ref)
			return
		}
		path := columnPath(n)
		for _, name := range append(n.texts("using_columns"), path...) {
			for i, o := range c.Occurrences {
				if column := o.Table.Find(name); column != schema.None {
					c.markColumn(schema.Ref{Occurrence: c.sites[i], Column: column})
				}
			}
		}
		wholeRow := len(path) > 0 &&
			slices.ContainsFunc(c.names.from.items, func(i item) bool { return i.alias == path[len(path)-1] })
		if wholeRow || n.text("class") == "POSITIONAL_REFERENCE" || n.text("class") == "STAR" && !n.only() ||
			n.text("class") == "COLUMN_REF" && path == nil {
			c.refuse("it uses a whole row, or a column without naming it")
		}
	})
}

func (c *compiler) markColumn(ref schema.Ref) {
	i := slices.Index(c.sites, ref.Occurrence)
	if i >= 0 && !slices.Contains(c.Occurrences[i].Deciding, ref.Column) {
		c.Occurrences[i].Deciding = append(c.Occurrences[i].Deciding, ref.Column)
	}
}

// checkOrder makes sure that no change to a number moves a row.
func (c *compiler) checkOrder() {
	list := c.root.children("select_list")
	for _, modifier := range c.root.children("modifiers") {
		for _, order := range modifier.children("orders") {
			by := order.child("expression")
			// Of the columns that share a name, any may be meant.
			i := -1
			for j, item := range list {
				if slices.Equal(columnPath(by), []string{outputName(item)}) && (i < 0 || c.Cells[j] != nil) {
					i = j
				}
			}
			if i < 0 {
				i = slices.IndexFunc(list, func(item node) bool { return spelling(item) == spelling(by) })
			}
			n := ordinal(by)
			if n > 0 && n <= len(list) {
				i = n - 1
			}
			if i < 0 || c.Cells[i] != nil {
				c.refuse("it is ordered by something other than the columns that tell its rows apart")
			}
			c.markDeciding(by)
		}
	}
}
