package sqltree

import (
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func (p *planner) from(n node, s site) relation {
	if !p.step() {
		return unknown()
	}
	if !n.only("subquery", "table_name", "qualified_name") {
		s.filter = nil
	}
	var r relation
	var understood bool
	switch n.text("type") {
	case "EMPTY":
		return relation{block: &Block{}}
	case "JOIN":
		return p.join(n, s)
	case "BASE_TABLE":
		r, understood = p.table(n, s), n.only("schema_name", "table_name", "qualified_name", "column_name_alias")
		r.block.Inner = append(r.block.Inner, p.nested(n, s.with(unknownNames))...)
	case "EXPRESSION_LIST":
		return p.values(n, s)
	case "SUBQUERY":
		r, understood = p.query(n.child("subquery").child("node"), s), n.only("subquery", "column_name_alias")
	default:
		if n.text("show_type") == "DESCRIBE" {
			return unknown() // no upload changes a definition
		}
		r, understood = p.timeSeries(n.child("function"), s)
		if !understood || !n.only("function", "column_name_alias", "with_ordinality") ||
			len(n.list("column_name_alias")) != 1 || n.text("with_ordinality") == "WITH_ORDINALITY" {
			return p.unanalysed(n, s).aliased(n.text("alias"), nil)
		}
	}
	if !understood { // a sample, say
		r, p.Irregular = r.detached(), true
	}
	return r.aliased(aliasOf(n), n.texts("column_name_alias"))
}

func (p *planner) table(n node, s site) relation {
	for c := s.ctes; c != nil; c = c.before {
		switch {
		case c.name != schema.FoldCase(n.name()):
		case c.definition == nil:
			return unknown()
		default:
			if len(c.definition.texts("aliases")) > 0 {
				s.filter = nil
			}
			r := p.query(c.definition.child("query_node"), site{c.outer, c.before, s.filter})
			r.columns = renamed(r.columns, c.definition.texts("aliases"))
			return r
		}
	}
	return p.occur(p.Table(n.name()), aliasOf(n), false)
}

func (p *planner) values(n node, s site) relation {
	var rows [][]node
	for _, row := range n.list("values") {
		rows = append(rows, slices.Collect(nodesIn(row)))
	}
	r, ok := p.literalRows(rows)
	if ok && n.only("values") {
		for i := range r.columns {
			r.columns[i].name = "col" + strconv.Itoa(i)
		}
		return r.aliased(n.text("alias"), nil)
	}
	return p.unanalysed(n, s).aliased(n.text("alias"), nil)
}

// literalRows returns the relation for rows of constants and parameters, with no names.
// A column that holds only text is known to hold one of its values, which may name sources.
func (p *planner) literalRows(rows [][]node) (relation, bool) {
	isLiteral := func(n node) bool { return n.text("class") == "CONSTANT" || n.text("class") == "PARAMETER" }
	if len(rows) == 0 || slices.ContainsFunc(rows, func(row []node) bool {
		return len(row) != len(rows[0]) || slices.ContainsFunc(row, func(n node) bool { return !isLiteral(n) })
	}) {
		return relation{}, false
	}
	r := relation{block: &Block{}, columns: make([]column, len(rows[0])), summary: true}
	for i := range r.columns {
		var values []schema.Value
		for _, row := range rows {
			v, ok := p.literal(row[i], schema.Text)
			if ok && !v.IsNull() && p.step() {
				values = append(values, v)
			}
		}
		if len(values) == len(rows) {
			r.columns[i].ref = p.freeColumn(r.block, schema.Text)
			r.block.Where = append(r.block.Where, schema.InList(*r.columns[i].ref, values))
		}
	}
	return r, true
}

// timeSeries returns the relation for a series of instants, with which a chart fills its gaps. Its column has no name.
func (p *planner) timeSeries(call node, s site) (relation, bool) {
	ends := call.arguments()
	switch {
	case !p.derives:
		return relation{}, false
	case isCall(call, pgSeries, 4):
		ends = ends[1:]
	case !isCall(call, "generate_series", 3) && !isCall(call, "range", 3):
		return relation{}, false
	default:
		kind, _ := p.constant(calling("typeof", calling("least", ends[:2]...)), s.names, schema.Text)
		name := string(kind.Bytes)
		if name != "TIMESTAMP WITH TIME ZONE" && (name == "" || p.Clocks != nil) {
			return relation{}, false
		}
	}
	first, known := p.constant(ends[0], s.names, schema.Timestamp)
	last, ok := p.constant(ends[1], s.names, schema.Timestamp)
	if !known || !ok || first.IsNull() || last.IsNull() || !isInterval(ends[2]) {
		return relation{}, false
	}
	r, op := relation{block: &Block{}, summary: true}, schema.Le
	if first.Word >= last.Word {
		last = first
	} else if call.name() == "range" {
		op = schema.Lt
	}
	r.columns = []column{{ref: p.freeColumn(r.block, schema.Timestamp)}}
	r.block.Where = []schema.Predicate{schema.Against(*r.columns[0].ref, op, last)}
	return r, true
}

// joinKind returns the join_type, or "" for a join that is more than that says:
// ASOF, POSITIONAL and NEAREST are INNER too.
func joinKind(n node) string {
	if n.text("alias") != "" || !slices.Contains([]string{"REGULAR", "CROSS", "NATURAL"}, n.text("ref_type")) ||
		!n.only("left", "right", "condition", "join_type", "ref_type", "using_columns", "is_implicit", "nearest_count",
			"nearest_order_type") {
		return ""
	}
	return n.text("join_type")
}

func (p *planner) join(n node, s site) relation {
	kind := joinKind(n)
	left := p.from(n.child("left"), s)
	// The right side may refer to the left.
	lateral := left
	if kind != "INNER" && kind != "LEFT" {
		lateral = left.detached()
	}
	right := p.from(n.child("right"), s.with(&names{from: lateral, outer: s.names}))
	p.Irregular = p.Irregular || kind != "INNER" || left.summary || right.summary

	r := relation{
		block: left.block, columns: slices.Concat(left.columns, right.columns),
		items: slices.Concat(left.items, right.items),
	}
	pairs, terms := p.using(n, left, right)
	// The condition goes to the side whose rows matter only if they satisfy it.
	restricted := right.block
	switch kind {
	case "INNER", "SEMI":
		absorb(left.block, right.block)
		restricted = left.block
	case "LEFT", "ANTI":
		left.block.Inner, right.block.Optional = append(left.block.Inner, right.block), kind == "LEFT"
	case "RIGHT":
		right.block.Inner, left.block.Optional = append(right.block.Inner, left.block), true
		r.block, restricted = right.block, left.block
	case "FULL":
		// Every row of either side is in the result. So the condition goes to a block of no
		// occurrences, which only has its subqueries, and from which both sides are out of sight.
		restricted = &Block{}
		r.block = &Block{Inner: []*Block{left.block, right.block, restricted}}
	default:
		r = p.unanalysed(n, s, "left", "right")
		r.block.Inner, r.columns = append(r.block.Inner, left.block, right.block), []column{mergedGap}
		return r
	}
	restricted.Where = append(restricted.Where, terms...)
	p.filter(restricted, n.child("condition"), s.with(&names{from: r, outer: s.names}))

	if kind == "FULL" {
		left.block.face(right.block, restricted)
		right.block.face(left.block, restricted)
	}

	switch {
	case pairs == nil || repeatsAlias(r.items):
		r.columns = []column{mergedGap}
	case kind == "SEMI" || kind == "ANTI":
		r.columns = left.columns
	default:
		r.columns = p.merged(r, left, right, kind, pairs)
	}
	if kind == "SEMI" || kind == "ANTI" {
		r.items = left.items
	}
	return r
}

// face tells a side of a full join of the other, and of the block with the condition.
func (b *Block) face(other, condition *Block) {
	optional := &Block{Optional: true}
	absorb(optional, other)
	absorb(optional, condition)
	b.Rest, b.AsLeft = []*Block{other, condition}, []*Block{optional}
}

// repeatsAlias reports whether two items have one alias,
// which confuses the engine as to whose columns USING has merged.
func repeatsAlias(items []item) bool {
	for i, later := range items {
		if later.alias != "" &&
			slices.ContainsFunc(items[:i], func(earlier item) bool { return earlier.alias == later.alias }) {
			return true
		}
	}
	return false
}

// pair is the places, on the left and the right, of a column that USING or NATURAL joins on.
type pair struct{ left, right int }

// using returns the pairs of a join, or nil if they are not known, and the equalities that they stand for.
func (p *planner) using(n node, left, right relation) ([]pair, []schema.Predicate) {
	shared, known := n.texts("using_columns"), true
	if n.text("ref_type") == "NATURAL" {
		known = allNamed(left.columns) && allNamed(right.columns)
		for _, c := range left.columns {
			if c.name != "" && slices.ContainsFunc(right.columns, c.sameName) {
				shared = append(shared, c.name)
			}
		}
	}
	pairs, terms := []pair{}, []schema.Predicate(nil)
	for _, name := range shared {
		i, j := find(left.columns, name), find(right.columns, name)
		known = known && i >= 0 && j >= 0
		if i >= 0 && j >= 0 && left.columns[i].ref != nil && right.columns[j].ref != nil {
			terms = append(terms, p.compareColumns(*left.columns[i].ref, schema.Eq, *right.columns[j].ref))
		} else {
			terms = append(terms, opaque)
		}
		pairs = append(pairs, pair{i, j})
	}
	if !known {
		return nil, append(terms, opaque)
	}
	return pairs, terms
}

// merged returns a join's columns. Each pair has one, in the place of the left.
func (p *planner) merged(joined, left, right relation, kind string, pairs []pair) []column {
	columns := slices.Clone(left.columns)
	for _, pair := range pairs {
		l, r := left.columns[pair.left], right.columns[pair.right]
		switch {
		case l.ref == nil || r.ref == nil || p.typeOf(*l.ref) != p.typeOf(*r.ref):
			columns[pair.left].ref = nil
		case kind == "RIGHT":
			columns[pair.left] = r
		case kind == "FULL":
			columns[pair.left].ref = p.supply(joined.block, []*Block{left.block, right.block}, []column{l, r})
		}
		columns[pair.left].merged = true
	}
	for j, c := range right.columns {
		if !slices.ContainsFunc(pairs, func(pair pair) bool { return pair.right == j }) {
			columns = append(columns, c)
		}
	}
	return columns
}
