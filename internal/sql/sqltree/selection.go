package sqltree

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// selection is one SELECT, once its FROM is planned.
type selection struct {
	node
	names *names
	// planner may be nil.
	planner *planner
}

func (p *planner) selection(n node, s site) relation {
	if r, ok := p.tableless(n, s); ok {
		return r
	}
	aliases := map[string]*schema.Ref{}
	for _, expression := range n.children("select_list") {
		aliases[schema.FoldCase(expression.text("alias"))] = nil
	}
	inFrom, filter := s.with(&names{aliases: aliases, outer: s.names}), s.filter
	inFrom.filter, s.filter = n.child("where_clause"), nil
	if n.child("sample") != nil {
		inFrom.filter = nil
	}
	before := len(p.Occurrences)
	from := p.from(n.child("from_table"), inFrom)
	direct := len(p.Occurrences) == before+1 && !s.ctes.has(n.child("from_table").name())
	if !n.only("cte_map", "select_list", "from_table", "where_clause", "modifiers",
		"group_expressions", "group_sets", "aggregate_handling", "having", "qualify") {
		// A sample, for one, is drawn before WHERE applies.
		r := p.unanalysed(n, s, "from_table")
		r.block.Inner, p.Irregular = append(r.block.Inner, from.block), true
		return r
	}
	sel := selection{n, &names{from: from, outer: s.names}, p}
	sel.names.aliases, sel.names.moreAliases = sel.aliases()
	p.filter(from.block, n.child("where_clause"), s.with(sel.names))

	r := relation{block: from.block, columns: sel.columns(), summary: from.summary}
	// Past WHERE, the engine may prefer a column of the select list to one of FROM.
	sel.names.aliases, sel.names.moreAliases, sel.names.aliasesCompete =
		byName(r.columns), slices.ContainsFunc(r.columns, isGap), true
	if direct {
		p.noteLast(sel, from.block, filter)
	}
	defer p.noteGrouping(sel, before)
	for _, keys := range slices.Concat(sel.partitions(), sel.choices()) {
		r.columns, r.summary = p.keepingTimes(r, keys), true
	}
	if !sel.plainGroups() {
		r = r.detached()
		r.block.Inner = append(r.block.Inner, p.nested(n, s.with(unknownNames), "from_table", "where_clause")...)
		return r
	}
	if counterCalls(n) == nil {
		p.having(sel, from.block)
	}
	subqueries := p.nested(n, s.with(sel.names), "from_table", "where_clause")
	if sel.needsCombinations() {
		r.block.Inner = append(r.block.Inner, subqueries...)
		return r
	}
	// An aggregate has its row even if no combination is selected. But a subquery can use a column only beside one.
	r = r.detached()
	for _, subquery := range subqueries {
		parent := r.block
		if mentions(subquery, from.block) {
			parent = from.block
		}
		parent.Inner = append(parent.Inner, subquery)
	}
	return r
}

// tableless plans a SELECT that is only a row of constants, or a series of times.
func (p *planner) tableless(n node, s site) (r relation, ok bool) {
	items := n.children("select_list")
	if n.child("from_table").text("type") != "EMPTY" ||
		!n.only("cte_map", "select_list", "from_table", "aggregate_handling") {
		return r, false
	}
	r, ok = p.literalRows([][]node{items})
	if !ok && len(items) == 1 && isCall(items[0], "unnest", 1) {
		r, ok = p.timeSeries(items[0].arguments()[0], s)
	}
	for i := 0; ok && i < len(items); i++ {
		r.columns[i].name = schema.FoldCase(items[i].text("alias"))
	}
	return r, ok
}

// keepingTimes is keeping, but a time that is no key becomes a free column. A condition on it no longer reaches in,
// and still bounds the times that it is joined to.
func (p *planner) keepingTimes(r relation, keys []schema.Ref) []column {
	kept := keeping(r.columns, keys)
	for i, c := range r.columns {
		if p.derives && c.ref != nil && kept[i].ref == nil && p.typeOf(*c.ref) == schema.Timestamp {
			kept[i].ref = p.freeColumn(r.block, schema.Timestamp)
		}
	}
	return kept
}

// mentions reports whether a subquery's own WHERE uses a column of another block. One that is
// used deeper inside may be in the argument of an aggregate, which makes the outer SELECT one too.
func mentions(subquery, other *Block) bool {
	if isDetached := len(subquery.Occurrences)+len(subquery.Where) == 0 && len(subquery.Inner) > 0; isDetached {
		subquery = subquery.Inner[0]
	}
	return slices.ContainsFunc(schema.AllOf(subquery.Where...).Refs(), func(r schema.Ref) bool {
		return other.Has(r.Occurrence)
	})
}

// having adds the terms that keep or drop whole groups by their keys.
func (p *planner) having(sel selection, b *Block) {
	keys := sel.groupKeys()
	for _, n := range conjuncts(sel.child("having")) {
		byKeys := true
		term := p.predicate(n, sel.names).MapLeaves(func(leaf schema.Predicate) schema.Predicate {
			byKeys = byKeys && leaf.Op != schema.Opaque &&
				!slices.ContainsFunc(leaf.Refs(), func(r schema.Ref) bool { return !slices.Contains(keys, r) })
			return leaf
		})
		if byKeys && len(keys) > 0 {
			b.Where = append(b.Where, term)
		}
	}
}

// bare returns the column of FROM that an expression is, or one with no name.
func (s selection) bare(expression node) column { return s.names.inFrom(columnPath(expression)) }

// value is bare for the ref alone, which may be of a derived column.
func (s selection) value(expression node) *schema.Ref {
	return s.planner.operand(expression, func(name node) *schema.Ref { return s.bare(name).ref })
}

// aliases returns those of the select list, and whether a star may make more.
func (s selection) aliases() (_ map[string]*schema.Ref, more bool) {
	var aliased []column
	for _, expression := range s.children("select_list") {
		if expression.text("class") == "STAR" {
			more = more || slices.ContainsFunc(s.star(expression), isGap)
		} else {
			more = more || contains(expression, func(n node) bool { return n.text("class") == "STAR" })
		}
		aliased = append(aliased, column{name: schema.FoldCase(expression.text("alias")), ref: s.value(expression)})
	}
	return byName(aliased), more
}

// byName gives each name its ref, or nil if the columns with that name differ.
func byName(columns []column) map[string]*schema.Ref {
	refs := map[string]*schema.Ref{}
	for _, c := range columns {
		other, taken := refs[c.name]
		if taken && (other == nil || c.ref == nil || *other != *c.ref) {
			c.ref = nil
		}
		refs[c.name] = c.ref
	}
	return refs
}

// columns returns those of the select list, up to the first gap.
func (s selection) columns() []column {
	var columns []column
	for _, expression := range s.children("select_list") {
		switch path := columnPath(expression); {
		case expression.text("class") == "STAR":
			columns = append(columns, s.star(expression)...)
		case contains(expression, expands), expression.text("alias") == "" && borrowsName(expression):
			columns = append(columns, gap)
		case path != nil:
			columns = append(columns, column{
				name: cmp.Or(schema.FoldCase(expression.text("alias")), path[len(path)-1]), ref: s.bare(expression).ref,
			})
		default:
			columns = append(columns, column{name: schema.FoldCase(expression.text("alias")), ref: s.value(expression)})
		}
	}
	if i := slices.IndexFunc(columns, isGap); i >= 0 {
		return columns[:i+1]
	}
	return columns
}

// expands reports whether an expression may stand for several columns.
func expands(n node) bool {
	return n.text("class") == "STAR" ||
		slices.Contains([]string{"unnest", "unlist"}, schema.FoldCase(n.text("function_name")))
}

// borrowsName reports whether an expression that is no name may be called by one, as #1 is.
func borrowsName(n node) bool {
	return n.text("class") == "POSITIONAL_REFERENCE" || n.text("type") == "STRUCT_EXTRACT"
}

func (s selection) star(n node) []column {
	if !n.only("relation_name", "exclude_list", "qualified_exclude_list") || n.text("alias") != "" ||
		slices.ContainsFunc(n.children("qualified_exclude_list"), func(excluded node) bool {
			return !isSeq(excluded.text("column"))
		}) {
		return []column{gap}
	}
	columns := s.names.from.columns
	if alias := schema.FoldCase(n.text("relation_name")); alias != "" {
		items := slices.DeleteFunc(slices.Clone(s.names.from.items), func(i item) bool { return i.alias != alias })
		if len(items) != 1 {
			return []column{gap}
		}
		columns = items[0].columns
	}
	excluded := n.texts("exclude_list")
	// A column of unknown name may be one of those excluded, and one called _seq may be the one that hideSeq meant.
	if len(excluded) > 0 && !allNamed(columns) || len(n.list("qualified_exclude_list")) > 0 &&
		slices.ContainsFunc(columns, column{name: schema.SeqName}.sameName) {
		return []column{gap}
	}
	return slices.DeleteFunc(slices.Clone(columns), func(c column) bool {
		return slices.ContainsFunc(excluded, func(name string) bool { return schema.FoldCase(name) == c.name })
	})
}

// plainGroups reports whether the SELECT has one grouping at most: no ROLLUP, CUBE or GROUPING SETS.
func (s selection) plainGroups() bool {
	sets := s.list("group_sets")
	if len(sets) != 1 {
		return len(sets) == 0
	}
	set, _ := sets[0].([]any)
	return len(set) > 0
}

// needsCombinations reports whether it is certain that the SELECT is not an aggregate over
// all rows. The engine refuses one that has a bare column, whatever the functions are.
func (s selection) needsCombinations() bool {
	list := s.children("select_list")
	for _, n := range list {
		// A star may stand for no column, or for those of an outer query.
		if s.bare(n).name != "" || s.value(n) != nil ||
			n.text("class") == "STAR" && slices.ContainsFunc(s.star(n), func(c column) bool { return !c.isGap }) {
			return true
		}
	}
	return s.only("cte_map", "select_list", "from_table", "where_clause", "modifiers", "aggregate_handling") &&
		!slices.ContainsFunc(list, func(n node) bool { return n.text("type") != "VALUE_CONSTANT" }) &&
		!slices.ContainsFunc(s.children("modifiers"), func(n node) bool { return n.text("type") != "LIMIT_MODIFIER" })
}

// partitions returns the keys of each clause that makes one row of several.
// A condition on the result can be applied first only if it is on keys of them all, and of the choices.
func (s selection) partitions() [][]schema.Ref {
	var partitions [][]schema.Ref
	if len(s.list("group_sets")) > 0 || s.groupsByAll() {
		partitions = append(partitions, s.groupKeys())
	}
	for _, field := range []string{"select_list", "qualify", "modifiers"} {
		for n := range nodesIn(s.node[field]) {
			contains(n, func(inner node) bool {
				if inner.text("class") == "WINDOW" {
					partitions = append(partitions, s.keys(inner.children("partitions"), false))
				}
				return false
			})
		}
	}
	for _, modifier := range s.children("modifiers") {
		if targets := modifier.children("distinct_on_targets"); len(targets) > 0 {
			partitions = append(partitions, s.keys(targets, true))
		}
	}
	return partitions
}

// choices returns the keys of each other clause that leaves rows out.
// A counter's step begins in whichever group has the row before, so only whole series may be left unread.
func (s selection) choices() (partitions [][]schema.Ref) {
	if counterCalls(s.node) != nil {
		partitions = append(partitions, s.seriesKeys())
	}
	for _, modifier := range s.children("modifiers") {
		switch {
		case modifier.text("type") == "ORDER_MODIFIER", len(modifier.list("distinct_on_targets")) > 0:
		case modifier.text("type") != "DISTINCT_MODIFIER":
			partitions = append(partitions, nil)
		default:
			partitions = append(partitions, refsOf(s.columns()))
		}
	}
	return partitions
}

func (s selection) groupsByAll() bool { return s.text("aggregate_handling") != "STANDARD_HANDLING" }

func (s selection) groupKeys() []schema.Ref {
	if s.groupsByAll() {
		return refsOf(s.columns())
	}
	return s.keys(s.children("group_expressions"), true)
}

// keys returns the columns of FROM that are among the expressions, where a number may be a place in the select list.
func (s selection) keys(expressions []node, numbered bool) []schema.Ref {
	var keys []column
	own := func(name node) *schema.Ref {
		ref, _ := s.names.own(columnPath(name))
		return ref
	}
	for _, n := range expressions {
		if n.child("literal").text("kind") != "INTEGER" {
			keys = append(keys, column{ref: s.planner.operand(n, own)})
		} else if numbered {
			i, err := strconv.Atoi(n.child("literal").text("text"))
			if err == nil && i >= 1 && i <= len(s.columns()) {
				keys = append(keys, s.columns()[i-1])
			}
		}
	}
	return refsOf(keys)
}

func refsOf(columns []column) []schema.Ref {
	var refs []schema.Ref
	for _, c := range columns {
		if c.ref != nil {
			refs = append(refs, *c.ref)
		}
	}
	return refs
}

// contains reports whether an expression, or any part of it outside a subquery, passes a test.
func contains(n node, test func(node) bool) bool {
	if test(n) {
		return true
	}
	for field, value := range n {
		for inner := range nodesIn(value) {
			if field != "subquery" && contains(inner, test) {
				return true
			}
		}
	}
	return false
}
