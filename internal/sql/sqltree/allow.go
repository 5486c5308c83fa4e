package sqltree

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// These are the kinds of node, other than expressions, that only compute.
var (
	queryNodes   = strings.Fields(`SELECT_NODE SET_OPERATION_NODE RECURSIVE_CTE_NODE`)
	fromNodes    = strings.Fields(`BASE_TABLE JOIN SUBQUERY TABLE_FUNCTION EXPRESSION_LIST EMPTY PIVOT SHOW_REF`)
	allowedNodes = slices.Concat(queryNodes, fromNodes, strings.Fields(`
		ORDER_MODIFIER LIMIT_MODIFIER LIMIT_PERCENT_MODIFIER DISTINCT_MODIFIER ORDER_DEFAULT ASCENDING DESCENDING`))
)

// RecencyFunction is the table function that gives the report of another query as rows.
const RecencyFunction = "recency"

// allowedTableFunctions make rows from their arguments alone.
var allowedTableFunctions = strings.Fields(`range generate_series unnest repeat json_each json_tree pg_timezone_names`)

// forbiddenFunctions plan SQL that is given as text, or show or change the engine's
// own state. No scalar function reads files, and a test pins the list of those that might.
var forbiddenFunctions = strings.Fields(`
	json_serialize_plan current_setting getvariable pg_get_viewdef pg_get_constraintdef get_block_size
	write_log nextval currval setval setseed hitherto_unmasked hitherto_searched`)

func forbidden(format string, args ...any) error {
	return refusal.Errorf(refusal.Forbidden, format, args...)
}

// walker visits every node of a query, and so finds every table that it could read.
type walker struct {
	tables                        []string
	reported                      []string
	changes                       []Changes
	blocks                        []*selectBlock
	usesSeq, usesClock, usesPaths bool
	usesCounters, fillsGaps       bool
	hasDoubtful                   bool
	// rewritten is set for a query that was allowed, and may have been given our own functions since.
	rewritten bool
}

// scope is what surrounds a node.
type scope struct {
	// ctes holds the folded names that stand for a WITH query here.
	ctes  []string
	block *selectBlock
}

func (s scope) with(cte string) scope {
	s.ctes = append(slices.Clip(s.ctes), schema.FoldCase(cte))
	return s
}

func (w *walker) visitValue(value any, s scope) error {
	for n := range nodesIn(value) {
		if err := w.visit(n, s); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) visit(n node, s scope) (err error) {
	if s, err = w.visitCTEs(n, s); err != nil {
		return err
	}
	kind := n.text("type")
	switch {
	case n.text("class") != "":
		err = w.expression(n, s)
	case kind == "SELECT_NODE":
		s.block = &selectBlock{node: n}
		w.blocks = append(w.blocks, s.block)
	case kind != "":
		err = w.tableOrClause(n, s)
	}
	for _, field := range slices.Sorted(maps.Keys(n)) {
		inner := s
		switch {
		case err != nil:
			return err
		case field == "cte_map":
			continue
		case field == "right" && kind == "RECURSIVE_CTE_NODE":
			inner = s.with(n.text("cte_name"))
		case field == "right" && (n.text("join_type") == "SEMI" || n.text("join_type") == "ANTI"), kind == "PIVOT":
			inner.block = &selectBlock{} // no star outside sees these tables' columns
		case field == "orders" && isOrderByAll(n.children(field)):
			inner.block = &selectBlock{} // that is of the answer's columns
		}
		err = w.visitValue(n[field], inner)
	}
	return err
}

func isOrderByAll(orders []node) bool {
	return len(orders) == 1 && orders[0].child("expression").text("class") == "STAR"
}

// visitCTEs returns the scope inside n. Each WITH query sees those before it, and not itself.
func (w *walker) visitCTEs(n node, s scope) (scope, error) {
	for _, entry := range n.child("cte_map").children("map") {
		// Were our scoping ever to differ from the engine's, such a name would be a path.
		if name := entry.text("key"); strings.ContainsAny(name, `./\`) {
			return s, forbidden("the name of WITH query %s must not contain a dot or a slash", refusal.Excerpt(name))
		}
		if err := w.visitValue(entry["value"], s); err != nil {
			return s, err
		}
		s = s.with(entry.text("key"))
	}
	return s, nil
}

func isSeq(name string) bool { return schema.FoldCase(name) == schema.SeqName }

func (w *walker) expression(n node, s scope) error {
	w.usesClock = w.usesClock || clockType(n) != "" || isCall(n, "ago", 1)
	w.usesPaths = w.usesPaths || mayExtract(n)
	w.usesCounters, w.fillsGaps = w.usesCounters || isCounter(n), w.fillsGaps || isGapfill(n) || isCarry(n)
	switch n.text("class") {
	case "COLUMN_REF":
		w.usesSeq = w.usesSeq || slices.ContainsFunc(n.texts("column_names"), isSeq)
	case "CONSTANT":
		text, _ := new(planner).literal(n, schema.Text)
		w.hasDoubtful = w.hasDoubtful || isDoubtful(text)
	case "CAST":
		if err := checkCast(n); err != nil {
			return err
		}
	case "STAR":
		s.block.stars = append(s.block.stars, n)
	case "WINDOW":
		if name := n.text("function_name"); isCounterName(name) {
			return refusal.Errorf(refusal.BadSQL, "%s() takes no OVER; group by a bucket of time", name)
		}
	case "FUNCTION":
		s.block.searches = s.block.searches || isCall(n, matchesFunction, 2)
		if isCall(n, CompletenessFunction, 0) {
			s.block.completeness = append(s.block.completeness, n)
			if s.block.node.child("from_table").text("type") == "EMPTY" {
				return refusal.Errorf(refusal.BadSQL,
					"completeness() is an aggregate of the rows of its own SELECT, and this one has no FROM")
			}
		}
	}
	name := schema.FoldCase(n.text("function_name"))
	isOurs := strings.HasPrefix(name, sharePrefix) || strings.HasPrefix(name, sketchPrefix)
	if (isOurs || slices.Contains(forbiddenFunctions, name)) && !w.rewritten {
		return forbidden("the function %s is not available", name)
	}
	return nil
}

func (w *walker) tableOrClause(n node, s scope) error {
	switch kind := n.text("type"); {
	case !slices.Contains(allowedNodes, kind):
		return forbidden("a query can only read, and cannot contain a %s", strings.TrimSuffix(kind, "_QUERY_NODE"))
	case kind == "SHOW_REF" && n.child("query") == nil:
		return forbidden("only SHOW TABLES, DESCRIBE and SUMMARIZE are available")
	case kind == "TABLE_FUNCTION" && schema.FoldCase(n.child("function").name()) == RecencyFunction:
		arguments := n.child("function").arguments()
		if len(arguments) != 1 || arguments[0].child("literal").text("kind") != "STRING" {
			return refusal.Errorf(refusal.BadSQL,
				"recency takes one query, written out as a string: recency($$SELECT …$$)")
		}
		if sql := arguments[0].child("literal").text("text"); !slices.Contains(w.reported, sql) {
			w.reported = append(w.reported, sql)
		}
	case kind == "TABLE_FUNCTION" && schema.FoldCase(n.child("function").name()) == ChangesFunction:
		call, err := readChanges(n.child("function"))
		w.changes = append(w.changes, call)
		return err
	case kind == "TABLE_FUNCTION":
		if name := n.child("function").name(); !slices.Contains(allowedTableFunctions, schema.FoldCase(name)) {
			return forbidden(
				"the table function %s is not available: a query reads only tables, recency, changes, and %s",
				refusal.Excerpt(name), strings.Join(allowedTableFunctions, ", "))
		}
	case kind == "JOIN":
		s.block.natural = s.block.natural || n.text("ref_type") == "NATURAL"
		w.usesSeq = w.usesSeq || slices.ContainsFunc(n.texts("using_columns"), isSeq)
	case kind == "BASE_TABLE" && !slices.Contains(s.ctes, schema.FoldCase(n.name())):
		w.tables = append(w.tables, n.name())
		s.block.tables = append(s.block.tables, n)
	}
	return nil
}

// aliasOf returns the name by which a query refers to a table in FROM.
func aliasOf(table node) string { return cmp.Or(table.text("alias"), table.text("table_name")) }
