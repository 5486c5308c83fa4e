package sqltree

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Whether the time zone matters to a query depends on its types, and on casts that nobody wrote.
// So it is read from the engine's plan.

var (
	zonedType = regexp.MustCompile(`(?i)time zone|timestamptz|timetz`)
	// localFunctions use the zone even if none of their types has one.
	localFunctions = strings.Fields(`today current_date current_localtime current_localtimestamp age`)
	// instantFunctions take or give instants, and do not use it.
	instantFunctions = strings.Fields(`now get_current_timestamp transaction_timestamp to_timestamp
		epoch epoch_ms epoch_us epoch_ns greatest least isfinite isinf`)
	// timeMakers can give an instant without taking one.
	timeMakers = strings.Fields(`make_timestamptz to_timestamp timezone strptime try_strptime uuid_extract_timestamp
		from_json from_json_strict json_transform json_transform_strict age ago
		current_localtime current_localtimestamp get_current_time`)
)

// Planner is the engine, with the query's tables bound.
type Planner interface {
	Parse(sql string) ([]byte, error)
	Unparse(tree []byte) (string, error)
	Plan(sql string) ([]byte, error)
}

// ZonedPart names a part of the query whose value may depend on the time zone, or returns "" if there is surely none.
func (t *Tree) ZonedPart(engine Planner) (part string, err error) {
	// The engine works out a table function's arguments at once, whatever guards them.
	walk(t.root, func(n node) {
		if n.text("type") == "TABLE_FUNCTION" && contains(n.child("function"), makesTime) {
			part = "a time in " + n.child("function").name() + "()"
		}
	})
	if part != "" {
		return part, nil
	}
	guard, err := decode(engine.Parse("SELECT CASE WHEN random() < 2 THEN NULL END"))
	if err != nil {
		return "", err
	}
	tree, err := json.Marshal(
		guardTimes(t.document, guard.children("statements")[0].child("node").children("select_list")[0]))
	if err != nil {
		return "", err
	}
	sql, err := engine.Unparse(tree)
	if err != nil {
		return "", err
	}
	plan, err := decode(engine.Plan(sql))
	if err != nil {
		return "", err
	}
	if len(plan.list("plans")) != 1 {
		return "its query", nil
	}
	walk(plan, func(n node) {
		if part == "" && n.child("qname") != nil {
			part = zonedCall(n)
		}
	})
	return part, nil
}

// ZonedPartOf is ZonedPart for SQL of our own.
func ZonedPartOf(engine Planner, sql string) (string, error) {
	document, err := decode(engine.Parse(sql))
	if statements := document.children("statements"); len(statements) == 1 {
		return (&Tree{document: document, root: statements[0].child("node")}).ZonedPart(engine)
	}
	return "its query", err
}

// decode takes what the engine returns.
func decode(text []byte, err error) (n node, _ error) {
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		err = decoder.Decode(&n)
	}
	return n, err
}

// guardTimes copies a tree, with each time that it makes inside a volatile CASE.
// Otherwise what is done with it is worked out before the plan.
func guardTimes(tree, guard node) any {
	return rewrite(map[string]any(tree), func(original, n node) node {
		if !makesTime(original) {
			return n
		}
		outer, check := maps.Clone(guard), maps.Clone(guard.children("case_checks")[0])
		outer["alias"], outer["case_checks"], check["then_expr"], n["alias"] = n["alias"], []node{check}, n, ""
		return outer
	})
}

func makesTime(n node) bool {
	path, function := columnPath(n), schema.FoldCase(n.text("function_name"))
	return len(path) == 1 && slices.Contains(keywordValues, path[0]) || clockFunctions[function] != "" ||
		slices.Contains(timeMakers, function) ||
		n.text("class") == "CAST" && hasZone(n["type_expr"])
}

func hasZone(types ...any) bool {
	text, _ := json.Marshal(types) // they came from JSON
	return zonedType.Match(text)
}

// zonedCall is ZonedPart for a plan's call of a function.
func zonedCall(n node) string {
	path, operands := n.child("qname").texts("path"), n.children("children")
	name, types := strings.Join(path[max(len(path)-1, 0):], ""), []any{n["return_type"], n["returned_types"]}
	for _, operand := range operands {
		types = append(types, operand["return_type"], operand.child("value")["type"])
	}
	switch {
	case slices.Contains(localFunctions, name):
	case !hasZone(types...), slices.Contains(instantFunctions, name), strings.HasPrefix(n.text("type"), "COMPARE_"),
		n.text("expression_class") == "BOUND_AGGREGATE", name == "timezone" && len(operands) == 2,
		(name == "+" || name == "-") && slices.ContainsFunc(operands, isElapsed):
		return ""
	case n.text("type") == "OPERATOR_CAST":
		if len(operands) == 1 && isAbsolute(operands[0].child("value")) {
			return ""
		}
		return "a cast to or from TIMESTAMPTZ"
	case name == "+" || name == "-":
		return "the days in a sum or a difference of times"
	}
	return name + "()"
}

// isElapsed reports whether an operand is a constant interval with no days or months.
func isElapsed(operand node) bool {
	interval := operand.child("value").child("value")
	return interval["days"] == json.Number("0") && interval["months"] == json.Number("0")
}

// isAbsolute reports whether a constant is NULL, or a time with an offset.
func isAbsolute(constant node) bool {
	text := []byte(constant.text("value"))
	_, isTime := schema.ParseTime(text, nil)
	return constant.flag("is_null") || isTime && schema.HasOffset(text)
}
