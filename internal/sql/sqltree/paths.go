package sqltree

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// HiddenPrefix starts the names that WithPaths makes up.
const HiddenPrefix = "hitherto_path"

func mayBeHidden(names string) bool { return strings.Contains(schema.FoldCase(names), HiddenPrefix) }

// PathQuery is a query that reads paths from hidden columns. It has no views if there is no such query.
type PathQuery struct {
	SQL   string
	Views []PathView
}

// PathView stands in the place of one mention of a table. It has the table's columns, and then hidden ones.
type PathView struct {
	Name  string
	Table *schema.Table
	Paths []HiddenPath
}

// HiddenPath is what a view has for a path of a JSON column.
type HiddenPath struct {
	Column int
	Keys   []string
	Wanted Wanted
	// Value and Document name its columns. A row has its value or else its whole document, and NULL in the other.
	// So a function that may fail stays where the query has it, and sees only the rows that it would have.
	// With no Document, every row has the value of the engine's ->>, which cannot fail.
	Value, Document string
}

// Stored tells which paths are worth having in a view.
type Stored func(t *schema.Table, path HiddenPath) bool

// WithPaths changes a query to read paths from hidden columns.
//
// The new query has the same answer, or the engine's binder refuses it: a hidden column is not grouped by its
// JSON column, for one. Then run the old.
func WithPaths(
	engine Planner, sql string, lookup func(name string) *schema.Table, stored Stored,
) (q PathQuery, err error) {
	serialized, err := engine.Parse(sql)
	document, err := decode(serialized, err)
	if err != nil || document.flag("error") || mayBeHidden(string(serialized)) {
		return q, err
	}
	root, w := document.children("statements")[0].child("node"), walker{rewritten: true}
	err = w.visit(root, scope{block: &selectBlock{}})
	if err != nil || !namesItsColumns(root) {
		return q, err
	}
	r := pathRewriter{lookup: lookup, stored: stored}
	for _, b := range w.blocks {
		r.plan(b)
	}
	if len(r.uses) == 0 {
		return q, nil
	}
	items := r.renamed(w.blocks)
	if err := keepNames(engine, items, items); err != nil {
		return q, err
	}
	q.Views = r.apply()
	q.SQL, err = unparse(engine, document)
	return q, err
}

func unparse(engine Planner, document node) (string, error) {
	tree, err := json.Marshal(document)
	if err != nil {
		return "", err
	}
	return engine.Unparse(tree)
}

// namesItsColumns reports whether a query gets at columns only by their names, and by plain stars.
func namesItsColumns(root node) bool {
	var others int
	walk(root, func(n node) {
		if n.text("class") == "STAR" || n.text("class") == "POSITIONAL_REFERENCE" || n.text("type") == "PIVOT" {
			others++
		}
		if orders := n.children("orders"); isOrderByAll(orders) {
			star := orders[0].child("expression")
			if star.flag("columns") && star.only("columns") {
				others--
			}
		}
		for _, item := range n.children("select_list") {
			if item.text("class") == "STAR" && item["expr"] == nil && !item.flag("columns") {
				others--
			}
		}
	})
	return others == 0
}

// pathRewriter finds all that it is going to change before it changes anything.
type pathRewriter struct {
	lookup   func(name string) *schema.Table
	stored   Stored
	mentions []*mention
	uses     []pathUse
}

// mention is a table in FROM that may be given hidden columns.
type mention struct {
	node  node
	block *selectBlock
	view  PathView
	// alone is set if a bare name of one of its columns can be nothing else in FROM.
	alone func(column string) bool
	// byWording has the places of the view's paths. GROUP BY matches only what is worded alike, so they are too.
	byWording map[string]int
}

type pathUse struct {
	node node
	*extraction
	block *selectBlock
	path  HiddenPath
}

func (r *pathRewriter) plan(b *selectBlock) {
	from := b.node.child("from_table")
	items, conditions, plain := joined(from)
	var mentions []*mention
	for _, item := range items {
		t := r.lookup(item.name())
		if !plain || t == nil || !slices.ContainsFunc(b.tables, item.is) || !mayHide(b, item, items, t) {
			continue
		}
		alone := func(column string) bool {
			return all(items, func(other node) bool {
				known := r.lookup(other.name())
				return other.is(item) || slices.ContainsFunc(b.tables, other.is) && known != nil &&
					known.Find(column) == schema.None && len(other.list("column_name_alias")) == 0
			})
		}
		mentions = append(mentions, &mention{
			node: item, block: b, view: PathView{Table: t}, alone: alone, byWording: map[string]int{},
		})
	}
	r.mentions = append(r.mentions, mentions...)
	var visit func(n node)
	visit = func(n node) {
		if r.use(n, b, mentions) || hidesNames(n) {
			return
		}
		for _, field := range slices.Sorted(maps.Keys(n)) {
			for inner := range nodesIn(n[field]) {
				if field != "from_table" && field != "cte_map" && field != "subquery" {
					visit(inner)
				}
			}
		}
	}
	for _, n := range append(conditions, b.node) {
		visit(n)
	}
}

// joined returns the items of FROM and the conditions of its joins. It is plain if they keep their names.
func joined(from node) (items, conditions []node, plain bool) {
	if from.text("type") != "JOIN" {
		return []node{from}, nil, true
	}
	left, before, leftPlain := joined(from.child("left"))
	right, after, rightPlain := joined(from.child("right"))
	return append(left, right...), slices.Concat(before, after, []node{from.child("condition")}),
		leftPlain && rightPlain && from.text("alias") == "" && from.text("ref_type") != "NATURAL"
}

// mayHide reports whether a block cannot see more columns of a table, unless through its own stars.
func mayHide(b *selectBlock, table node, items []node, t *schema.Table) bool {
	isIt := func(name string) bool { return schema.FoldCase(name) == schema.FoldCase(aliasOf(table)) }
	hides := table.only("table_name", "qualified_name") &&
		all(items, func(other node) bool { return other.is(table) || !isIt(aliasOf(other)) }) &&
		!slices.ContainsFunc(t.Columns, isHidden)
	walk(b.node, func(n node) {
		// A whole row is t, or is in t.f() or in the t.* of a subquery.
		names := n.texts("column_names")
		if len(names) > 0 && isIt(names[len(names)-1]) ||
			n.text("function_name") != "" && isIt(n.text("schema")) ||
			n.text("class") == "STAR" && isIt(n.text("relation_name")) && !slices.ContainsFunc(b.stars, n.is) {
			hides = false
		}
	})
	return hides
}

// namingFunctions give the names of their arguments a meaning.
var namingFunctions = strings.Fields(`alias stats struct_pack struct_insert struct_update union_value`)

// hidesNames reports whether a name inside a node may be more than a column's value.
func hidesNames(n node) bool {
	return n.text("class") == "LAMBDA" || slices.Contains(namingFunctions, schema.FoldCase(n.text("function_name")))
}

// use reports whether an expression is a stored path of one of the tables, and then notes it.
func (r *pathRewriter) use(n node, b *selectBlock, mentions []*mention) bool {
	e := extractionOf(n)
	if e == nil || e.wanted != WantsText && groupsByText(b, e) {
		return false
	}
	for _, m := range mentions {
		path := HiddenPath{Column: m.jsonColumn(columnPath(e.column)), Keys: e.keys, Wanted: e.wanted}
		if path.Column == schema.None || !r.stored(m.view.Table, path) {
			continue
		}
		key := fmt.Sprint(path.Column, wording(n))
		if _, known := m.byWording[key]; !known {
			path.Value = fmt.Sprint(HiddenPrefix, len(r.uses))
			if e.postgres || e.wanted != WantsText {
				path.Document = path.Value + "_document"
			}
			m.byWording[key], m.view.Paths = len(m.view.Paths), append(m.view.Paths, path)
		}
		r.uses = append(r.uses, pathUse{n, e, b, m.view.Paths[m.byWording[key]]})
		return true
	}
	return false
}

// groupsByText reports whether a block may group by the text of what is cast. Then the cast must be of that text.
func groupsByText(b *selectBlock, cast *extraction) bool {
	groups := b.node.children("group_expressions")
	return len(groups) > 0 && slices.ContainsFunc(append(groups, b.node.children("select_list")...), func(n node) bool {
		e := extractionOf(n)
		return e != nil && e.wanted == WantsText && slices.Equal(e.keys, cast.keys)
	})
}

// jsonColumn returns the one that a name is sure to stand for, or none.
func (m *mention) jsonColumn(name []string) int {
	t, last := m.view.Table, name[len(name)-1]
	isAlias := func(item node) bool {
		return schema.FoldCase(item.text("alias")) == name[0] || len(item.list("replace_list")) > 0 ||
			len(item.list("rename_list")) > 0
	}
	bare := len(name) == 1 && m.alone(last) && !slices.ContainsFunc(m.block.node.children("select_list"), isAlias)
	qualified := len(name) == 2 && name[0] == schema.FoldCase(aliasOf(m.node)) && name[0] != "alias"
	column := t.Find(last)
	if (bare || qualified) && column != schema.None && t.Columns[column].Type == schema.JSON {
		return column
	}
	return schema.None
}

// wording is the same for extractions that differ only in their layout, and in how they name their column.
func wording(n node) string {
	text, _ := json.Marshal(rewrite(map[string]any(n), func(_, copied node) node { // it came from JSON
		for _, field := range []string{"alias", "query_location", "query_location_length", "column_names"} {
			delete(copied, field)
		}
		return copied
	}))
	return string(text)
}

// renamed returns the items of select lists whose names would change.
func (r *pathRewriter) renamed(blocks []*selectBlock) (items []node) {
	isUse := func(n node) bool { return slices.ContainsFunc(r.uses, func(u pathUse) bool { return u.node.is(n) }) }
	for _, b := range blocks {
		for _, item := range b.node.children("select_list") {
			if !isStar(item) && losesName(item, isUse) {
				items = append(items, item)
			}
		}
	}
	return items
}

func (r *pathRewriter) apply() (views []PathView) {
	for _, u := range r.uses {
		u.apply()
	}
	for _, m := range r.mentions {
		if len(m.view.Paths) == 0 {
			continue
		}
		alias := aliasOf(m.node)
		m.view.Name = fmt.Sprint(HiddenPrefix, "_view", len(views))
		m.node["alias"], m.node["table_name"] = alias, m.view.Name
		m.node["qualified_name"] = node{"path": []string{m.view.Name}}
		for _, star := range m.block.stars {
			for _, path := range m.view.Paths {
				if exclude(star, alias, path.Value); path.Document != "" {
					exclude(star, alias, path.Document)
				}
			}
		}
		views = append(views, m.view)
	}
	return views
}

func (u pathUse) apply() {
	alias, value := u.node["alias"], columnNamed(u.path.Value)
	if u.path.Document != "" {
		u.narrow()
		original := maps.Clone(u.node)
		original["alias"], u.column["column_names"] = "", []any{u.path.Document}
		if u.wanted == WantsInteger && !u.postgres {
			value = casting(value, "INTEGER")
		}
		// Where a file has the column this is just the value, which COALESCE would copy row by row.
		stored := operator("OPERATOR", "OPERATOR_IS_NULL", columnNamed(u.path.Document))
		value = node{
			"class": "CASE", "type": "CASE_EXPR", "else_expr": original,
			"case_checks": []node{{"when_expr": stored, "then_expr": value}},
		}
	}
	clear(u.node)
	maps.Copy(u.node, value)
	u.node["alias"] = alias
}

// narrow repeats a filter for certain values on the value's column alone. Only so does the engine take it to the files.
func (u pathUse) narrow() {
	where := u.block.node.child("where_clause")
	for _, term := range conjuncts(where) {
		value, repeated, operands := columnNamed(u.path.Value), maps.Clone(term), term.children("children")
		switch kind := term.text("type"); {
		case kind == "COMPARE_EQUAL" && term.child("left").is(u.node) && isValue(term.child("right")):
			repeated["left"] = map[string]any(value)
		case kind == "COMPARE_IN" && operands[0].is(u.node) && all(operands[1:], isValue):
			repeated = operator("OPERATOR", kind, append([]node{value}, operands[1:]...)...)
		default:
			continue
		}
		passes := operator("CONJUNCTION", "CONJUNCTION_OR", repeated, operator("OPERATOR", "OPERATOR_IS_NULL", value))
		u.block.node["where_clause"] = map[string]any(operator("CONJUNCTION", "CONJUNCTION_AND", passes, where))
	}
}

func columnNamed(name string) node {
	return node{"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": []any{name}}
}

func operator(class, kind string, operands ...node) node {
	var children []any
	for _, operand := range operands {
		children = append(children, map[string]any(operand))
	}
	return node{"class": class, "type": kind, "children": children}
}
