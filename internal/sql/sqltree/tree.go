// Package sqltree is the only package that knows the engine's syntax tree,
// whose JSON changes between versions.
//
// It errs in one direction. A node that it does not know makes a query forbidden,
// and a field or value that it does not know makes it unanalysed: never irrelevant.
package sqltree

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// Tree is a query that is allowed to run. It is immutable.
type Tree struct {
	// Tables has the name of each table that the query reads, once for each mention.
	Tables []string
	// Reported has the different queries that it passes to RecencyFunction.
	Reported []string
	// Changes has its calls of ChangesFunction.
	Changes []Changes
	// UsesSeq is set if the query names the hidden column _seq.
	UsesSeq bool
	// UsesClock is set if its plan may need Environment.Now.
	UsesClock bool
	// UsesPaths is set if it may follow a path into JSON.
	UsesPaths bool
	// FillsGaps is set if it must be spelled out by WithGapsFilled.
	FillsGaps bool
	// Shape is the same for queries that differ only in the values that they compare with.
	Shape uint64

	document, root node
	usesCounters   bool
	// hasDoubtful is set if it has a string that some type would misread.
	hasDoubtful bool
	blocks      []*selectBlock
	// searching has the SELECTs that call matches.
	searching []*selectBlock
	// completing has those that call completeness.
	completing []*selectBlock
}

// Parse checks a query's tree, given as the engine serializes it. If the SQL must
// be changed to keep _seq out of its stars, it also returns the changed tree.
func Parse(serialized []byte, hasSeq func(table string) bool) (t *Tree, rewritten []byte, err error) {
	document, err := decode(serialized, nil)
	if err != nil {
		return nil, nil, refusal.Errorf(refusal.BadSQL, "the query cannot be analysed: %w", err)
	}
	statements := document.children("statements")
	switch {
	case document.text("error_type") == "not implemented":
		return nil, nil, refusal.Errorf(refusal.Forbidden,
			"the statements are SELECT, EXPLAIN, INSERT, UPDATE, DELETE, TRUNCATE, and CREATE, ALTER and DROP of "+
				"tables and views; only a SELECT can start with WITH, and "+
				"a PIVOT needs its IN list")
	case document.flag("error"):
		return nil, nil, refusal.Errorf(refusal.Syntax, "%s", document.text("error_message"))
	case len(statements) != 1:
		return nil, nil, refusal.Errorf(refusal.BadSQL, "send one statement at a time, not %d", len(statements))
	}
	var w walker
	t = &Tree{document: document, root: statements[0].child("node")}
	if err := w.visit(t.root, scope{block: &selectBlock{}}); err != nil {
		return nil, nil, err
	}
	t.Tables, t.Reported, t.UsesSeq, t.UsesClock = w.tables, w.reported, w.usesSeq, w.usesClock
	t.Changes, t.UsesPaths, t.FillsGaps, t.usesCounters = w.changes, w.usesPaths, w.fillsGaps, w.usesCounters
	t.searching = slices.DeleteFunc(slices.Clone(w.blocks), func(b *selectBlock) bool {
		return !b.searches || b.node["sample"] != nil
	})
	t.completing = slices.DeleteFunc(slices.Clone(w.blocks), func(b *selectBlock) bool { return b.completeness == nil })
	t.Shape, t.hasDoubtful, t.blocks = shape(t.root), w.hasDoubtful, w.blocks
	changed, err := w.hideSeq(hasSeq)
	if err != nil || !changed {
		return t, nil, err
	}
	if rewritten, err = json.Marshal(document); err != nil {
		return nil, nil, fmt.Errorf("rewrite query: %w", err)
	}
	return t, rewritten, nil
}

// node is a JSON object of the tree. A missing field reads as its zero value.
type node map[string]any

func (n node) text(field string) string {
	s, _ := n[field].(string)
	return s
}

func (n node) flag(field string) bool {
	b, _ := n[field].(bool)
	return b
}

func (n node) child(field string) node {
	m, _ := n[field].(map[string]any)
	return m
}

func (n node) list(field string) []any {
	items, _ := n[field].([]any)
	return items
}

func (n node) children(field string) []node {
	var nodes []node
	for _, item := range n.list(field) {
		m, _ := item.(map[string]any)
		nodes = append(nodes, m)
	}
	return nodes
}

func (n node) texts(field string) []string {
	var texts []string
	for _, item := range n.list(field) {
		s, _ := item.(string)
		texts = append(texts, s)
	}
	return texts
}

// arguments returns those of a call.
func (n node) arguments() (expressions []node) {
	for _, argument := range n.children("arguments") {
		expressions = append(expressions, argument.child("expression"))
	}
	return expressions
}

// inside returns the nodes in all fields.
func (n node) inside() (nodes []node) {
	var room [8]string
	fields := room[:0]
	for field, value := range n {
		switch value.(type) {
		case map[string]any, []any:
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	for _, field := range fields {
		yieldNodes(n[field], func(inner node) bool {
			nodes = append(nodes, inner)
			return true
		})
	}
	return nodes
}

// rewrite copies a part of a tree from the leaves up. In each node's place comes what change makes of its copy.
func rewrite(value any, change func(original, copied node) node) any {
	switch v := value.(type) {
	case []any:
		items := make([]any, len(v))
		for i := range v {
			items[i] = rewrite(v[i], change)
		}
		return items
	case map[string]any:
		copied := maps.Clone(v)
		for field := range copied {
			copied[field] = rewrite(copied[field], change)
		}
		return map[string]any(change(v, copied))
	}
	return value
}

// nodesIn yields the nodes in a field's value, however deep in lists.
func nodesIn(value any) iter.Seq[node] {
	return func(yield func(node) bool) { yieldNodes(value, yield) }
}

func yieldNodes(value any, yield func(node) bool) bool {
	switch v := value.(type) {
	case map[string]any:
		return yield(v)
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !yieldNodes(item, yield) })
	}
	return true
}

// name returns a table's or a function's whole name, with dots.
func (n node) name() string { return strings.Join(n.child("qualified_name").texts("path"), ".") }

// only reports whether every field that is set, beyond those that all nodes have, is one of these.
func (n node) only(fields ...string) bool {
	for field, value := range n {
		switch field {
		case "class", "type", "alias", "query_location", "query_location_length":
		default:
			if !isZero(value) && !slices.Contains(fields, field) {
				return false
			}
		}
	}
	return true
}

func isZero(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case map[string]any:
		return false
	}
	return value == nil || value == false || value == ""
}
