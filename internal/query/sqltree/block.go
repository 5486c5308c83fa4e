package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/relevance"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Block returns the select-project-join block that the query is, or that it only groups,
// aggregates, orders or limits. It reports false for any other shape.
func (t *Tree) Block(lookup func(name string) *schema.Table, params []schema.Value) (relevance.Block, bool) {
	n := t.root
	if n.text("type") != "SELECT_NODE" || len(n.child("cte_map").list("map")) > 0 || !n.only(
		"cte_map", "select_list", "from_table", "where_clause", "modifiers",
		"group_expressions", "group_sets", "aggregate_handling", "having", "qualify") {
		return relevance.Block{}, false
	}
	b := blockBuilder{lookup: lookup, params: params}
	// A table that is read anywhere but in FROM is in a subquery.
	if !b.addFrom(n.child("from_table")) || len(b.tables) != len(t.Tables) {
		return relevance.Block{}, false
	}
	if where := n.child("where_clause"); where != nil {
		b.terms = append(b.terms, b.translator(0, len(b.tables)).predicate(where))
	}
	return relevance.Block{Tables: b.tables, Where: schema.AllOf(b.terms...)}, true
}

type blockBuilder struct {
	lookup func(string) *schema.Table
	params []schema.Value

	tables  []*schema.Table
	aliases []string
	terms   []schema.Predicate
}

func (b *blockBuilder) addFrom(n node) bool {
	switch n.text("type") {
	case "BASE_TABLE":
		t, alias := b.lookup(n.name()), schema.Fold(aliasOf(n))
		if t == nil || slices.Contains(b.aliases, alias) || !n.only("schema_name", "table_name", "qualified_name") {
			return false
		}
		b.tables, b.aliases = append(b.tables, t), append(b.aliases, alias)
		return true
	case "JOIN":
		return b.addJoin(n)
	}
	return false
}

func (b *blockBuilder) addJoin(n node) bool {
	// ASOF, POSITIONAL and NEAREST joins are marked INNER too.
	if n.text("join_type") != "INNER" || n.text("ref_type") != "REGULAR" && n.text("ref_type") != "CROSS" ||
		n.text("alias") != "" || !n.only("left", "right", "condition", "join_type", "ref_type", "using_columns",
		"is_implicit", "nearest_count", "nearest_order_type") {
		return false
	}
	first := len(b.tables)
	if !b.addFrom(n.child("left")) {
		return false
	}
	middle := len(b.tables)
	if !b.addFrom(n.child("right")) {
		return false
	}
	if on := n.child("condition"); on != nil {
		b.terms = append(b.terms, b.translator(first, len(b.tables)).predicate(on))
	}
	for _, name := range n.texts("using_columns") {
		left, inLeft := b.translator(first, middle).resolve([]string{name})
		right, inRight := b.translator(middle, len(b.tables)).resolve([]string{name})
		term := opaque
		if inLeft && inRight {
			term = b.translator(first, len(b.tables)).compareColumns(left, schema.Eq, right)
		}
		b.terms = append(b.terms, term)
	}
	return true
}

func (b *blockBuilder) translator(first, end int) translator { return translator{b, first, end} }
