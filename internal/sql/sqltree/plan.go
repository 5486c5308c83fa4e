package sqltree

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// WITH queries that use each other twice make a plan grow exponentially.
const (
	maxOccurrences = 1000
	maxPlanSteps   = 500_000
)

var errTooLarge = errors.New("the query is too large to analyse")

// Environment is what a query's meaning depends on, besides its text.
type Environment struct {
	// Table finds each of the tree's Tables.
	Table  func(name string) *schema.Table
	Params []schema.Value
	// Now is the value that now() has in the query. If it is NULL, the terms that use it are opaque.
	Now schema.Value
	// Clocks are those of the query's time zone, which the Engine is in too.
	Clocks schema.Clocks
	// Without an Engine, the terms that need one are opaque.
	Engine Engine
	// Foreign is set if another engine runs the query.
	// It may divide integers or rank NaN otherwise, so only plain terms count.
	Foreign bool
}

// Plan returns the blocks of the query.
func (t *Tree) Plan(environment Environment) (Query, error) {
	if environment.Foreign {
		environment.Engine = nil
	}
	p := &planner{Environment: environment, aliases: map[string]bool{}, derives: !environment.Foreign, tree: t}
	answer := p.query(t.root, site{})
	p.Root, p.Rows = answer.block, p.rowsOf(answer)
	return p.Query, p.err
}

// planner turns each part of a query into a relation. Its first error sticks.
type planner struct {
	Environment
	Query
	aliases            map[string]bool
	steps, engineCalls int
	err                error
	// derives is set if it may make Derived columns.
	derives bool
	// tree is nil if no Groupings are wanted, as inside a recursive query, whose rows depend on its others.
	tree *Tree
}

// site is where in the query a part stands.
type site struct {
	names *names
	ctes  *cte
	// filter is the WHERE of the SELECT whose whole FROM the part is, or nil.
	filter node
}

// cte is a WITH query, and those before it.
type cte struct {
	name string
	// definition is nil inside the recursive part of the query itself.
	definition node
	// outer is what its names can stand for besides its own: nothing, unless it is inside another query.
	outer  *names
	before *cte
}

func (c *cte) has(name string) bool {
	return c != nil && (c.name == schema.FoldCase(name) || c.before.has(name))
}

func (s site) with(n *names) site { return site{names: n, ctes: s.ctes} }

// step reports whether planning may go on.
func (p *planner) step() bool {
	p.steps++
	if p.err == nil && (p.steps > maxPlanSteps || len(p.Occurrences) > maxOccurrences) {
		p.err = errTooLarge
	}
	return p.err == nil
}

// occur adds an occurrence, and returns it as a relation.
func (p *planner) occur(t *schema.Table, alias string, free bool) relation {
	unique := alias
	for n := 2; p.aliases[schema.FoldCase(unique)]; n++ {
		unique = fmt.Sprintf("%s_%d", alias, n)
	}
	p.aliases[schema.FoldCase(unique)] = true
	occurrence := len(p.Occurrences)
	p.Occurrences = append(p.Occurrences, Occurrence{Table: t, Alias: unique, Free: free})
	r := relation{block: &Block{Occurrences: []int{occurrence}}}
	for i, c := range t.Visible() {
		r.columns = append(r.columns, column{
			name: schema.FoldCase(c.Name), ref: &schema.Ref{Occurrence: occurrence, Column: i},
		})
	}
	return r
}

// supply makes a column that the blocks supply, each from a column of its own. It returns nil unless all have one type.
func (p *planner) supply(to *Block, blocks []*Block, columns []column) *schema.Ref {
	if slices.ContainsFunc(columns, func(c column) bool {
		return c.ref == nil || p.typeOf(*c.ref) != p.typeOf(*columns[0].ref) || isDerivedType(p.typeOf(*c.ref))
	}) {
		return nil
	}
	free := p.freeColumn(to, p.typeOf(*columns[0].ref))
	for i, b := range blocks {
		if b.Supplies == nil {
			b.Supplies = map[schema.Ref]schema.Ref{}
		}
		b.Supplies[*free] = *columns[i].ref
	}
	return free
}

// freeColumn adds to a block a column that is in no table.
func (p *planner) freeColumn(b *Block, t schema.Type) *schema.Ref {
	free := p.occur(schema.NewTable("", schema.Column{Type: t}), "", true)
	absorb(b, free.block)
	return free.columns[0].ref
}

func (p *planner) typeOf(r schema.Ref) schema.Type {
	if IsDerived(r) {
		return p.Derived[r.Column-firstDerived].kind
	}
	return p.Occurrences[r.Occurrence].Table.Columns[r.Column].Type
}

func (p *planner) query(n node, s site) relation {
	if !p.step() {
		return unknown()
	}
	for _, entry := range n.child("cte_map").children("map") {
		s.ctes = &cte{name: schema.FoldCase(entry.text("key")), definition: entry.child("value"), before: s.ctes}
		if s.names != nil {
			s.ctes.outer = unknownNames
		}
	}
	if n.text("type") == "SELECT_NODE" {
		return p.selection(n, s)
	}
	switch s.filter = nil; n.text("type") {
	case "SET_OPERATION_NODE":
		return p.setOperation(n, s)
	case "RECURSIVE_CTE_NODE":
		defer func(tree *Tree) { p.tree = tree }(p.tree)
		p.tree = nil
		itself := site{names: s.names, ctes: &cte{name: schema.FoldCase(n.text("cte_name")), before: s.ctes}}
		r := p.unanalysed(n, s, "right")
		r.block.Inner = append(r.block.Inner, p.query(n.child("right"), itself).block)
		return r
	}
	return p.unanalysed(n, s)
}

// setOperation lets a condition on the result reach each side: all three operations commute with it.
func (p *planner) setOperation(n node, s site) relation {
	var sides []relation
	r := relation{block: &Block{}, summary: true}
	for _, child := range n.children("children") {
		sides = append(sides, p.query(child, s))
		r.block.Inner = append(r.block.Inner, sides[len(sides)-1].block)
	}
	blocks := slices.Clone(r.block.Inner)
	r.block.Inner = append(r.block.Inner, p.nested(n, s.with(unknownNames), "children")...)
	if len(sides) == 0 || !slices.Contains([]string{"UNION", "INTERSECT", "EXCEPT"}, n.text("setop_type")) {
		r.columns = []column{gap}
		return r
	}
	commutes := n.only("cte_map", "children", "setop_type", "setop_all", "modifiers") &&
		!slices.ContainsFunc(n.children("modifiers"), func(m node) bool { return m.text("type") != "ORDER_MODIFIER" })
	for i, first := range sides[0].columns {
		columns := make([]column, len(sides))
		for j, side := range sides {
			if i < len(side.columns) {
				columns[j] = side.columns[i]
			}
		}
		if first.ref = nil; commutes {
			first.ref = p.supply(r.block, blocks, columns)
		}
		r.columns = append(r.columns, first)
	}
	return r
}

// unanalysed returns a relation of which nothing is known, but that it depends on all that is inside n.
func (p *planner) unanalysed(n node, s site, except ...string) relation {
	r, before := unknown(), len(p.Occurrences)
	r.block.Inner = p.nested(n, s.with(unknownNames), except...)
	p.Irregular = p.Irregular || len(p.Occurrences) > before
	return r
}

// nested returns a block for each query and each FROM item in n's fields. As it
// looks into all fields, whatever they mean, no mention of a table is overlooked.
func (p *planner) nested(n node, s site, except ...string) []*Block {
	var blocks []*Block
	for _, field := range slices.Sorted(maps.Keys(n)) {
		if field == "cte_map" || slices.Contains(except, field) {
			continue
		}
		for inner := range nodesIn(n[field]) {
			blocks = append(blocks, p.within(inner, s)...)
		}
	}
	return blocks
}

// within is nested for n itself and its fields.
func (p *planner) within(n node, s site) []*Block {
	switch kind := n.text("type"); {
	case !p.step(), kind == "VALUE_CONSTANT":
		return nil
	case n.text("class") == "SUBQUERY":
		return append(p.nested(n, s, "subquery"), p.subquery(n, s))
	case slices.Contains(queryNodes, kind):
		return []*Block{p.query(n, s).block}
	case n.text("class") == "" && slices.Contains(fromNodes, kind):
		return []*Block{p.from(n, s).block}
	}
	return p.nested(n, s)
}

// subquery returns the block of a subquery in an expression, which may matter by what it lacks.
func (p *planner) subquery(n node, s site) *Block {
	r, link := p.linked(n, s)
	if link.Other != nil {
		// A row that makes the comparison false has no effect, but one that makes it NULL has.
		isNull := func(r schema.Ref) schema.Predicate { return schema.Predicate{Op: schema.IsNull, Column: r} }
		r.block.Where = append(r.block.Where, schema.AnyOf(link, isNull(link.Column), isNull(*link.Other)))
	}
	return r.block
}

// linked returns a subquery's relation, and for IN or ANY the comparison with its column, if that is understood.
func (p *planner) linked(n node, s site) (relation, schema.Predicate) {
	before := len(p.Occurrences)
	r := p.query(n.child("subquery").child("node"), s)
	p.Irregular = p.Irregular || len(p.Occurrences) > before
	op, isComparison := comparisons[n.text("comparison_type")]
	left := p.operand(n.child("child"), s.names.value)
	if n.text("subquery_type") == "ANY" && isComparison && left != nil && len(r.columns) == 1 &&
		r.columns[0].ref != nil {
		return r, p.compareColumns(*left, op, *r.columns[0].ref)
	}
	return r, opaque
}

// filter adds a condition, which may be nil, to a block.
func (p *planner) filter(b *Block, condition node, s site) {
	for _, n := range conjuncts(condition) {
		term := p.predicate(n, s.names)
		kind := n.text("subquery_type")
		if term.Op == schema.Opaque && (kind == "EXISTS" || kind == "ANY") {
			// A row passes only if it joins the subquery, so here that is one more part of the join.
			var r relation
			if r, term = p.linked(n, s); kind == "EXISTS" {
				term = schema.AllOf()
			}
			absorb(b, r.block)
			b.Inner = append(b.Inner, p.nested(n, s, "subquery")...)
		} else {
			b.Inner = append(b.Inner, p.within(n, s)...)
			b.Where = append(b.Where, p.joinScalar(b, n, s)...)
		}
		b.Where = append(b.Where, term)
	}
}

// joinScalar returns what follows from "column = (SELECT column …)":
// a row passes only if it joins the subquery, as with IN.
func (p *planner) joinScalar(b *Block, n node, s site) []schema.Predicate {
	for _, sides := range [][2]string{{"left", "right"}, {"right", "left"}} {
		column, subquery := s.names.column(n.child(sides[0])), n.child(sides[1])
		if n.text("type") != "COMPARE_EQUAL" || column == nil || subquery.text("subquery_type") != "SCALAR" {
			continue
		}
		r, _ := p.linked(subquery, s)
		if len(r.columns) == 1 && r.columns[0].ref != nil {
			absorb(b, r.block)
			return []schema.Predicate{p.compareColumns(*column, schema.Eq, *r.columns[0].ref)}
		}
	}
	return nil
}

func conjuncts(n node) []node {
	if n == nil {
		return nil
	}
	if n.text("type") != "CONJUNCTION_AND" {
		return []node{n}
	}
	var all []node
	for _, child := range n.children("children") {
		all = append(all, conjuncts(child)...)
	}
	return all
}
