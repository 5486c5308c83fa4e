package sqltree

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// Engine evaluates the parts of a query that Go cannot.
type Engine interface {
	// Unparse returns the SQL for a tree.
	Unparse(tree []byte) (string, error)
	// Constants runs a query for one column. It reports false unless comparing its values with a
	// column of type want is comparing in that type.
	Constants(sql string, params []schema.Value, want schema.Type) ([]schema.Value, bool, error)
	// Clocks returns those of a time zone.
	Clocks(zone string) (schema.Clocks, error)
}

// maxEngineCalls bounds the time for a query with very many such parts. The rest are opaque.
const maxEngineCalls = 24

// pureFunctions give one value for each row, which depends only on their arguments and the time zone.
var pureFunctions = strings.Fields(`
	+ - * / // % || ^@ ~~ !~~ ~~* !~~* ~~~ abs ascii ceil chr concat concat_ws
	contains ends_with floor format hash if ilike_escape
	instr lcase left len length like_escape list_contains list_value lower lpad
	ltrim md5 not_ilike_escape not_like_escape nullif
	position prefix printf regexp_extract regexp_full_match regexp_matches
	regexp_replace replace reverse right round rpad rtrim
	split split_part starts_with str_split string_split strip_accents strpos substr
	substring suffix translate trim trunc ucase upper
	date_trunc strftime make_date make_timestamp strptime time_bucket timezone to_timestamp
	to_days to_hours to_microseconds to_milliseconds to_minutes to_months to_seconds to_weeks to_years
	greatest least epoch epoch_ms epoch_us date_part date_diff make_time
	make_timestamptz isfinite isinf isnan sign pow power sqrt mod
	list_extract array_extract list_position array_length char_length character_length strlen octet_length bit_length
	overlay encode unicode xor & | << >> ^ **
	ceiling exp ln log log10 decode hex to_hex typeof unhex sha256 string_to_array
	regexp_split_to_array list_slice list_has_all list_has_any
	->> json_extract_string json_extract_path_text json_exists`)

func init() {
	for _, f := range pgfunc.Functions {
		pureFunctions = append(pureFunctions, f.Name)
	}
}

// clockFunctions give the start of the transaction, as these types. The keywordValues are written like a column.
var clockFunctions = map[string]string{
	"now": "TIMESTAMPTZ", "get_current_timestamp": "TIMESTAMPTZ", "transaction_timestamp": "TIMESTAMPTZ",
	"current_timestamp": "TIMESTAMPTZ", "today": "DATE", "current_date": "DATE",
	"current_localtimestamp": "TIMESTAMP", "localtimestamp": "TIMESTAMP",
}

// spelledOut returns what a call of ago stands for, at an instant. For any other expression it is nil.
func spelledOut(n, now node) node {
	if !isCall(n, "ago", 1) {
		return nil
	}
	return calling("-", now, casting(n.arguments()[0], "INTERVAL"))
}

// clockType returns the type of an expression that may be one of the clockFunctions, or "".
func clockType(n node) string {
	path := columnPath(n)
	if len(path) == 1 && slices.Contains(keywordValues, path[0]) {
		return clockFunctions[path[0]]
	}
	if n.text("class") == "FUNCTION" && len(n.list("arguments")) == 0 {
		return clockFunctions[schema.FoldCase(n.name())]
	}
	return ""
}

var (
	pureClasses = strings.Fields(`BETWEEN CASE CAST COMPARISON CONJUNCTION CONSTANT OPERATOR TYPE`)
	pureClauses = []string{"", "SELECT_NODE", "EMPTY", "EXPRESSION_LIST", "SUBQUERY", "ORDER_MODIFIER"}
)

// A hole is a column with this prefix, and its number counted from ColumnHole, the least.
const holePrefix = "hitherto_hole_"

var holePattern = regexp.MustCompile(holePrefix + `(\d+)`)

// template is a copy of a part of the tree, with holes for its column and its parameters.
type template struct {
	*planner
	names *names
	// A constant has no column, and may be a query of its own.
	constant bool

	column *schema.Ref
	values []schema.Value
	// unfit is set if the part is more than a pure function of the holes.
	unfit bool
}

func (t *template) copy(value any) any {
	switch v := value.(type) {
	case string:
		t.unfit = t.unfit || strings.Contains(v, holePrefix)
	case []any:
		items := make([]any, len(v))
		for i := range v {
			items[i] = t.copy(v[i])
		}
		return items
	case map[string]any:
		if t.unfit || !t.step() {
			return nil
		}
		if hole := t.hole(v); hole != nil {
			return map[string]any(hole)
		}
		t.unfit = t.unfit || !t.isPure(v)
		copied := maps.Clone(v)
		for _, field := range slices.Sorted(maps.Keys(v)) {
			copied[field] = t.copy(v[field])
		}
		return copied
	}
	return value
}

// hole returns what takes the place of a column, a parameter or the time, or else nil.
func (t *template) hole(n node) node {
	numbered := func(hole int) node {
		return node{
			"class": "COLUMN_REF", "type": "COLUMN_REF",
			"column_names": []any{holePrefix + strconv.Itoa(hole-schema.ColumnHole)},
		}
	}
	column := t.names.column(n)
	if column != nil && !t.constant && (t.column == nil || *t.column == *column) {
		t.column = column
		return numbered(schema.ColumnHole)
	}
	if v, ok := t.parameter(n); ok {
		t.values = append(t.values, v)
		return numbered(len(t.values) - 1)
	}
	if spelled := spelledOut(n, calling("now")); spelled != nil {
		copied, _ := t.copy(map[string]any(spelled)).(map[string]any)
		return copied
	}
	kind := clockType(n)
	if kind != "" && !t.Now.IsNull() && (n.text("class") == "FUNCTION" || !t.names.claims(columnPath(n))) {
		t.values = append(t.values, t.Now)
		return casting(casting(numbered(len(t.values)-1), "TIMESTAMPTZ"), kind)
	}
	return nil
}

func (t *template) isPure(n node) bool {
	switch name := schema.FoldCase(n.name()); n.text("class") {
	case "FUNCTION":
		return slices.Contains(pureFunctions, name) || t.constant && name == "unnest"
	case "COLLATE":
		return !t.constant // a constant would take its collation to the comparison
	case "STAR":
		return t.constant && n.only()
	case "":
		return n["sample"] == nil && slices.Contains(pureClauses, n.text("type"))
	}
	return slices.Contains(pureClasses, n.text("class"))
}

func casting(expression node, typeName string) node {
	return node{
		"class": "CAST", "type": "OPERATOR_CAST", "child": map[string]any(expression), "type_expr": map[string]any{
			"class": "TYPE", "type": "TYPE", "type_name": typeName,
			"qualified_name": map[string]any{"path": []any{typeName}},
		},
	}
}

func constantOf(kind, text string) node {
	return node{"class": "CONSTANT", "type": "VALUE_CONSTANT", "literal": map[string]any{"kind": kind, "text": text}}
}

// selecting returns the query "SELECT expression".
func selecting(expression node) node {
	return node{
		"type": "SELECT_NODE", "select_list": []any{map[string]any(expression)},
		"from_table":         map[string]any{"type": "EMPTY"},
		"aggregate_handling": "STANDARD_HANDLING", "cte_map": map[string]any{},
	}
}

// unparse returns the SQL of a query, in pieces, or nil.
func (t *template) unparse(query node) []schema.Piece {
	if t.Engine == nil || t.engineCalls == maxEngineCalls {
		return nil
	}
	copied := t.copy(map[string]any(query))
	if t.unfit || t.err != nil || !t.constant && (t.column == nil || !t.isTested(*t.column)) {
		return nil
	}
	t.engineCalls++
	var tree []byte
	var sql string
	if tree, t.err = json.Marshal(node{"statements": []node{{"node": copied}}}); t.err == nil {
		sql, t.err = t.Engine.Unparse(tree)
	}
	if t.err != nil {
		return nil
	}
	var pieces []schema.Piece
	holes := holePattern.FindAllStringSubmatch(sql, -1)
	for i, text := range holePattern.Split(sql, -1) {
		piece := schema.Piece{SQL: text, Hole: schema.NoHole}
		if i < len(holes) {
			piece.Hole, _ = strconv.Atoi(holes[i][1]) // the pattern has checked it
			piece.Hole += schema.ColumnHole
		}
		pieces = append(pieces, piece)
	}
	return pieces
}

// isTested reports whether conditions on a column are worth the engine's while: they may narrow sources or series.
func (p *planner) isTested(column schema.Ref) bool {
	kind := p.typeOf(column)
	return kind == schema.Text || kind == schema.JSON && p.Occurrences[column.Occurrence].Table.Parts != nil
}

// expression returns a leaf that the engine evaluates, for a condition on one such column.
func (p *planner) expression(n node, s *names) schema.Predicate {
	t := template{planner: p, names: s}
	pieces := t.unparse(selecting(n))
	if pieces == nil {
		return opaque
	}
	pieces[0].SQL = strings.TrimPrefix(pieces[0].SQL, "SELECT ")
	return schema.Predicate{Op: schema.Holds, Column: *t.column, Values: t.values, Expression: pieces}
}

// evaluate returns the values of a query that reads no table.
func (p *planner) evaluate(query node, s *names, want schema.Type) (values []schema.Value, ok bool) {
	t := template{planner: p, names: s, constant: true}
	pieces := t.unparse(query)
	if pieces == nil {
		return nil, false
	}
	var params []schema.Value
	sql := schema.Fill(pieces, "", t.values, schema.Parameters(&params))
	values, ok, p.err = p.Engine.Constants(sql, params, want)
	return values, ok
}
