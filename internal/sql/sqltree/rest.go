package sqltree

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// split reads a query that computes with its groups, as in round(avg(v)) or HAVING.
// The items become just its keys and aggregates, and the rest is left to the engine.
func (r *seriesReader) split(s selection) bool {
	keys, ok := r.groupKeys(s)
	if !ok || !s.plainGroups() || !namesItsColumns(s.node) {
		return false
	}
	r.Items, r.Order, r.Limit, r.Grouped, r.HasRest = keys, nil, -1, true, true
	for _, n := range s.children("select_list") {
		if n.text("class") == "STAR" || !r.addAggregates(n, false) {
			return false
		}
	}
	after := append(s.children("modifiers"), s.child("having"), s.child("qualify"))
	return all(after, func(n node) bool { return r.addAggregates(n, true) }) && len(r.Items) > 0 &&
		(len(keys) > 0 || len(s.list("group_sets")) == 0 && !s.groupsByAll())
}

// groupKeys reports false unless each is a column or a bucket, and they are of different columns.
func (r *seriesReader) groupKeys(s selection) (keys []Item, ok bool) {
	for _, n := range s.children("group_expressions") {
		key := r.item(n)
		if place := r.place(n, false); place >= 0 {
			key = r.Items[place]
		} else if contains(n, r.isAlias) {
			return nil, false
		}
		keys = append(keys, key)
	}
	for _, n := range s.children("select_list") {
		if s.groupsByAll() && r.hasLooseColumn(n) {
			keys = append(keys, r.item(n))
		}
	}
	columns := map[int]bool{}
	for _, key := range keys {
		columns[key.Column] = true
	}
	return keys, len(columns) == len(keys) && all(keys, r.isKey)
}

// hasLooseColumn reports whether an expression has one outside its aggregates.
func (r *seriesReader) hasLooseColumn(n node) bool {
	return !r.item(n).IsAggregate() &&
		(n.text("class") == "COLUMN_REF" || slices.ContainsFunc(n.inside(), r.hasLooseColumn))
}

// addAggregates reports false if an expression may have another, or needs more than the groups.
// Past the select list, aliasesCompete with the columns.
func (r *seriesReader) addAggregates(n node, aliasesCompete bool) bool {
	if item := r.item(n); item.IsAggregate() {
		if !slices.Contains(r.Items, item) {
			r.Items = append(r.Items, item)
		}
		return !aliasesCompete || !contains(n, r.isAlias)
	}
	class, name := n.text("class"), columnName(n, r.Table, r.alias)
	if class == "COLUMN_REF" { // which may also be the whole row, or the time
		return r.Table.Find(name) != schema.None || r.isAlias(n) && name != r.alias &&
			!slices.Contains(keywordValues, name)
	}
	return class != "SUBQUERY" && class != "PARAMETER" && !mayAggregate(n) &&
		all(n.inside(), func(inner node) bool { return r.addAggregates(inner, aliasesCompete) })
}

// Name returns that under which the Rest reads an item.
func (s *Series) Name(item int) string {
	if s.Items[item].IsAggregate() {
		return fmt.Sprint(HiddenPrefix, len(s.Table.Columns)+item)
	}
	return s.Table.Columns[s.Items[item].Column].Name
}

// Rest returns the SQL that makes the answer, if the table's name stands for the items, with a row for each group.
//
// It is the query itself, with no WHERE. So each of its groups is one row, and an aggregate has only to pass that on.
func (s *Series) Rest(engine Planner) (string, error) {
	query := maps.Clone(s.root)
	delete(query, "where_clause")
	rest := rewrite(map[string]any(query), func(original, copied node) node {
		item := s.item(original)
		if !item.IsAggregate() {
			return copied
		}
		passing := Max
		if item.Function == Sum { // whose type is wider than its argument's
			passing = Sum
		}
		call := calling(string(passing), columnNamed(s.Name(slices.Index(s.Items, item))))
		call["alias"] = original["alias"]
		return call
	})
	return unparse(engine, node{"statements": []node{{"node": rest}}})
}
