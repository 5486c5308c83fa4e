package sqltree

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	matchesFunction = "matches"
	// SearchedMacro stands for a call of matches on rows that are known to match. Its text is bound, but never read.
	SearchedMacro = searchedFunction + "(text, search) AS typeof(text) <> '' AND search::VARCHAR IS NOT NULL"

	searchedFunction = "hitherto_searched"
)

// Search is a call of matches that each row of a table has to pass, if it is to have any part in the answer.
type Search struct {
	Table *schema.Table
	Text  string

	call node
}

// Searches returns at most one for each table that has a text index and that the query mentions once.
func (t *Tree) Searches(lookup func(name string) *schema.Table, params []schema.Value) (searches []Search) {
	for _, b := range t.searching {
		for _, mention := range filtered(b.node.child("from_table")) {
			table := lookup(mention.name())
			if !slices.ContainsFunc(b.tables, mention.is) || table == nil || len(table.Text) == 0 ||
				t.Mentions(table.Name) > 1 {
				continue
			}
			for _, call := range conjuncts(b.node.child("where_clause")) {
				text, ok := searchOf(call, mention, table, !mergesColumns(b.node.child("from_table")), params)
				if ok && !slices.ContainsFunc(searches, func(s Search) bool { return s.call.is(call) }) {
					searches = append(searches, Search{table, text, call})
					break
				}
			}
		}
	}
	return searches
}

// Mentions counts those of a table.
func (t *Tree) Mentions(table string) (n int) {
	for _, name := range t.Tables {
		if schema.FoldCase(name) == schema.FoldCase(table) {
			n++
		}
	}
	return n
}

// is reports whether two nodes are the very same.
func (n node) is(other node) bool {
	return reflect.ValueOf(n).UnsafePointer() == reflect.ValueOf(other).UnsafePointer()
}

// filtered returns the tables in FROM for which a filter before the joins is the same as one after.
func filtered(from node) []node {
	if isPlainTable(from) {
		return []node{from}
	}
	switch joinKind(from) {
	case "INNER":
		return append(filtered(from.child("left")), filtered(from.child("right"))...)
	case "LEFT", "SEMI", "ANTI":
		return filtered(from.child("left"))
	}
	return nil
}

// mergesColumns reports whether a bare name may be the column of either side of a join.
// Otherwise the engine would refuse one that both have.
func mergesColumns(from node) bool {
	return from.text("type") == "JOIN" &&
		(len(from.list("using_columns")) > 0 || from.text("ref_type") == "NATURAL" ||
			mergesColumns(from.child("left")) || mergesColumns(from.child("right")))
}

// searchOf returns what a call searches a table's indexed column for. With bare, that needs no table's name.
func searchOf(call, mention node, table *schema.Table, bare bool, params []schema.Value) (string, bool) {
	if !isCall(call, matchesFunction, 2) {
		return "", false
	}
	arguments, column := call.arguments(), schema.FoldCase(table.Columns[table.Text[0]].Name)
	path, search := columnPath(arguments[0]), arguments[1]
	if (!bare || !slices.Equal(path, []string{column})) &&
		!slices.Equal(path, []string{schema.FoldCase(aliasOf(mention)), column}) {
		return "", false
	}
	number, err := strconv.Atoi(search.text("identifier"))
	if err == nil && search.text("type") == "VALUE_PARAMETER" && 0 < number && number <= len(params) {
		return string(params[number-1].Bytes), params[number-1].Type == schema.Text
	}
	return search.child("literal").text("text"), search.text("type") == "VALUE_CONSTANT" &&
		search.child("literal").text("kind") == "STRING"
}

// Edit returns what the query needs once the table holds only the rows which pass the search.
func (s Search) Edit() Edit {
	return Edit{s.call, func(call node) node { return calling(searchedFunction, call.arguments()...) }}
}
