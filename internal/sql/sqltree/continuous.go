package sqltree

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// changingFunctions give another value each time, like the clockFunctions.
var changingFunctions = slices.Concat(otherClocks, strings.Fields(`random uuid uuidv4 uuidv7 gen_random_uuid age ago
	txid_current pg_postmaster_start_time pg_conf_load_time`))

// summaries are the aggregates that give numbers, other than those that compile. One that is missing only costs pushes.
var summaries = strings.Fields(
	`median mode mad quantile quantile_cont quantile_disc approx_quantile reservoir_quantile approx_count_distinct
	stddev stddev_pop stddev_samp variance var_pop var_samp sem skewness kurtosis
	kurtosis_pop entropy corr covar_pop covar_samp
	regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx
	regr_sxy regr_syy product fsum favg kahan_sum sumkahan
	geomean geometric_mean wavg weighted_avg count_if countif first last any_value arbitrary
	arg_min arg_max argmin argmax arg_min_null arg_max_null min_by max_by bit_and
	bit_or bit_xor list array_agg string_agg histogram rate increase histogram_quantile`)

func summarizes(n node) bool {
	return isAggregate(n) ||
		n.text("class") == "FUNCTION" && slices.Contains(summaries, schema.FoldCase(n.text("function_name")))
}

// walk visits a node and all below it, inside subqueries too.
func walk(n node, visit func(node)) {
	visit(n)
	for _, inner := range n.inside() {
		walk(inner, visit)
	}
}

// Changing reports whether the answer can change with no upload.
func (t *Tree) Changing() (changing bool) {
	walk(t.root, func(n node) {
		// UsesClock leaves out a function that is named with its schema.
		path, function := columnPath(n), schema.FoldCase(n.text("function_name"))
		changing = changing || slices.Contains(changingFunctions, function) || clockFunctions[function] != "" ||
			len(path) == 1 && slices.Contains(otherClocks, path[0])
	})
	return changing || t.UsesClock || len(t.Reported)+len(t.Changes) > 0 || t.Completenesses() > 0
}

// Ordered reports whether the order of the answer's rows means anything.
func (t *Tree) Ordered() bool { return ordered(t.root, nil) }

// ordered also takes a query that only passes on the rows of an ordered one, such as a view.
// The engine keeps their order.
func ordered(n node, ctes []node) bool {
	if slices.ContainsFunc(n.children("modifiers"), func(m node) bool { return m.text("type") == "ORDER_MODIFIER" }) {
		return true
	}
	if len(n.list("group_sets")) > 0 || (selection{node: n}).groupsByAll() || isDistinct(n) {
		return false
	}
	from, ctes := n.child("from_table"), slices.Concat(ctes, n.child("cte_map").children("map"))
	if from.text("type") == "SUBQUERY" {
		return ordered(from.child("subquery").child("node"), ctes)
	}
	for i, entry := range slices.Backward(ctes) {
		if from.text("type") == "BASE_TABLE" && schema.FoldCase(entry.text("key")) == schema.FoldCase(from.name()) {
			return ordered(entry.child("value").child("query_node"), ctes[:i])
		}
	}
	return false
}

// Identifying returns a test for the answer's columns that say which row it is: keys, and what is grouped by.
// It goes by names, and so may take in too many. That costs a watch some pushes, and too few would hide changes.
func (t *Tree) Identifying(table func(name string) *schema.Table) func(position int, name string) bool {
	names := map[string]bool{schema.SeqName: true}
	for _, name := range t.Tables {
		for _, column := range table(name).Key {
			names[schema.FoldCase(table(name).Columns[column].Name)] = true
		}
	}
	var selects []node
	walk(t.root, func(n node) {
		if n.text("type") == "SELECT_NODE" {
			selects = append(selects, n)
		}
		for _, renamed := range slices.Concat(n.texts("column_name_alias"), n.texts("aliases")) {
			names[schema.FoldCase(renamed)] = true
		}
		for _, renamed := range n.children("rename_list") {
			names[schema.FoldCase(renamed.text("value"))] = true
		}
		for _, group := range n.children("group_expressions") {
			if path := columnPath(group); path != nil {
				names[path[len(path)-1]] = true
			}
		}
	})
	// An alias can be of an alias, in a query further out or further on.
	for before := 0; before < len(names); {
		before = len(names)
		for _, n := range selects {
			for i, item := range n.children("select_list") {
				name := outputName(item)
				if name != "" && identifies(n, i, names) {
					names[name] = true
				}
			}
		}
	}
	// The engine names a column that has no alias after its expression.
	unnamed := slices.ContainsFunc(selects, func(n node) bool {
		for i, item := range n.children("select_list") {
			if outputName(item) == "" && item.text("class") != "STAR" && identifies(n, i, names) {
				return true
			}
		}
		return false
	})
	// Nobody knows the names for which a star stands.
	all := slices.ContainsFunc(selects, func(n node) bool {
		return (len(n.list("group_sets")) > 0 || isDistinct(n) || (selection{node: n}).groupsByAll()) &&
			slices.ContainsFunc(n.children("select_list"), func(item node) bool { return contains(item, expands) })
	})
	// The test keeps nothing of the tree, which is large.
	branches := placesIn(t.root, names, all)
	return func(position int, name string) bool {
		name = schema.FoldCase(name)
		return slices.ContainsFunc(branches, func(placed []bool) bool {
			if position < len(placed) {
				return placed[position]
			}
			return all || isAmong(name, names) || unnamed && strings.Contains(name, "(")
		})
	}
}

// placesIn says for each branch of a query which of its columns identify, up to the first star.
func placesIn(n node, names map[string]bool, all bool) (branches [][]bool) {
	for _, branch := range n.children("children") {
		branches = append(branches, placesIn(branch, names, all)...)
	}
	if branches != nil {
		return branches
	}
	var placed []bool
	for i, item := range n.children("select_list") {
		if contains(item, expands) {
			break
		}
		placed = append(placed, identifies(n, i, names) || all && columnPath(item) != nil)
	}
	return [][]bool{placed}
}

// isAmong also knows the second column of a name, to which the engine adds a number.
func isAmong(name string, names map[string]bool) bool {
	stem, numbered := strings.CutSuffix(strings.TrimRight(name, "0123456789"), "_")
	return names[name] || numbered && names[stem]
}

func outputName(item node) string {
	path := columnPath(item)
	if item.text("alias") == "" && path != nil {
		return path[len(path)-1]
	}
	return schema.FoldCase(item.text("alias"))
}

func isDistinct(n node) bool {
	return slices.ContainsFunc(n.children("modifiers"), func(m node) bool {
		return m.text("type") == "DISTINCT_MODIFIER"
	})
}

// identifies reports whether an item of a select list is grouped by, or is made only of such columns.
func identifies(n node, i int, names map[string]bool) bool {
	item := n.children("select_list")[i]
	if contains(item, isAggregate) {
		return false
	}
	isKey := func(n node) bool {
		path := columnPath(n)
		dotted := n.child("qualified_name").texts("path")
		if n.text("class") == "FUNCTION" && len(dotted) > 1 {
			path = dotted[:len(dotted)-1] // as in job.abs()
		}
		return path != nil && names[schema.FoldCase(path[len(path)-1])] || n.text("class") == "POSITIONAL_REFERENCE" ||
			n.text("class") == "STAR"
	}
	// Beside GROUP BY, what has no aggregate, nor the alias of one, can only be made of what is grouped by.
	isSummary := func(part node) bool {
		return summarizes(part) || slices.ContainsFunc(n.children("select_list")[:i], func(earlier node) bool {
			return slices.Equal(columnPath(part), []string{outputName(earlier)}) && contains(earlier, summarizes)
		})
	}
	isOther := func(n node) bool { return columnPath(n) != nil && !isKey(n) }
	return isDistinct(n) || contains(item, isKey) && !contains(item, isOther) ||
		(len(n.list("group_sets")) > 0 || (selection{node: n}).groupsByAll()) && !contains(item, isSummary) ||
		slices.ContainsFunc(n.children("group_expressions"), func(group node) bool {
			path := columnPath(group)
			return ordinal(group) == i+1 || len(path) == 1 && path[0] == outputName(item) ||
				spelling(group) == spelling(item)
		})
}

// ordinal returns the number that an expression is, or 0.
func ordinal(n node) int {
	if n.child("literal").text("kind") != "INTEGER" {
		return 0
	}
	i, _ := strconv.Atoi(n.child("literal").text("text"))
	return i
}

// spelling returns a text that two expressions share if they are written alike.
func spelling(n node) string {
	var parts []any
	walk(n, func(n node) {
		parts = append(parts, n["type"], n["function_name"], n["column_names"], n["kind"], n["text"], n["identifier"])
	})
	text, _ := json.Marshal(parts) // it came from JSON
	return schema.FoldCase(string(text))
}

// WithViews returns a query's tree with another's WITH queries before its own.
// Being first, they cannot see the query's names.
func WithViews(query, views []byte) ([]byte, error) {
	var roots [2]node
	var documents [2]node
	for i, serialized := range [][]byte{query, views} {
		var err error
		if documents[i], err = decode(serialized, nil); err != nil {
			return nil, err
		}
		if len(documents[i].children("statements")) != 1 {
			return nil, forbidden("a view cannot be read here: %s", documents[i].text("error_message"))
		}
		roots[i] = documents[i].children("statements")[0].child("node")
	}
	// Of two with one name the engine would take the query's, also inside the other views.
	for _, own := range roots[0].child("cte_map").children("map") {
		same := func(view node) bool { return schema.FoldCase(view.text("key")) == schema.FoldCase(own.text("key")) }
		if slices.ContainsFunc(roots[1].child("cte_map").children("map"), same) {
			return nil, refusal.Errorf(refusal.BadSQL,
				"the WITH query %s has the name of a view that this query reads; call it something else",
				refusal.Excerpt(own.text("key")))
		}
	}
	roots[0]["cte_map"] = map[string]any{
		"map": slices.Concat(roots[1].child("cte_map").list("map"), roots[0].child("cte_map").list("map")),
	}
	return json.Marshal(documents[0])
}
