package sqltree

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Wanted is the type that a query makes of a path's value.
type Wanted int

// Text is what ->> gives, and the others are casts.
const (
	WantsText Wanted = iota
	WantsBoolean
	WantsInteger
	WantsBigInt
	WantsDouble
)

// Type returns the one of ours that holds such values.
func (w Wanted) Type() schema.Type {
	return [...]schema.Type{schema.Text, schema.Boolean, schema.BigInt, schema.BigInt, schema.Double}[w]
}

// extraction is an expression that follows constant keys into a named column.
type extraction struct {
	column node
	keys   []string
	// isJSON is set for what -> gives.
	isJSON bool
	wanted Wanted
	// postgres is set if it uses that dialect's functions.
	postgres bool
}

// getter is a function of a document and a path.
type getter struct{ isJSON, postgres, takesList bool }

var (
	getters = map[string]getter{
		"->>": {}, "json_extract_string": {}, "json_extract_path_text": {},
		"json_extract": {isJSON: true}, "json_extract_path": {isJSON: true},

		"hitherto_pg_minusgtgt_json_text_text":               {postgres: true},
		"hitherto_pg_minusgt_json_text_json":                 {postgres: true, isJSON: true},
		"hitherto_pg_hashgtgt_json_texts_text":               {postgres: true, takesList: true},
		"hitherto_pg_hashgt_json_texts_json":                 {postgres: true, takesList: true, isJSON: true},
		"hitherto_pg_json_extract_path_text_json_texts_text": {postgres: true, takesList: true},
	}
	castTypes = map[string]Wanted{
		"boolean": WantsBoolean, "bool": WantsBoolean, "integer": WantsInteger, "int": WantsInteger,
		"int4": WantsInteger, "bigint": WantsBigInt, "int8": WantsBigInt, "double": WantsDouble, "float8": WantsDouble,
	}
	postgresCasts = map[string]Wanted{
		"hitherto_pg_cast_text_bool": WantsBoolean, "hitherto_pg_cast_text_int4": WantsInteger,
		"hitherto_pg_cast_text_int8": WantsBigInt, "hitherto_pg_cast_text_float8": WantsDouble,
	}

	pathStep  = regexp.MustCompile(`\.(?:"([^"\\]+)"|([\pL\pN_@-]+))`)
	wholePath = regexp.MustCompile(`^\$(?:` + pathStep.String() + `)+$`)
)

// mayExtract reports whether a node may be the last step of an extraction.
func mayExtract(n node) bool {
	_, isGetter := getters[schema.FoldCase(n.text("function_name"))]
	return isGetter || isArrow(n)
}

// The engine's parser takes -> for a lambda, and its binder for a getter.
func isArrow(n node) bool {
	return n.text("class") == "LAMBDA" && n.text("syntax_type") == "SINGLE_ARROW"
}

// extractionOf returns nil unless an expression gives the text at a path, or a cast of what is there.
func extractionOf(n node) *extraction {
	name, to := schema.FoldCase(n.name()), n.child("type_expr")
	wanted, operand := WantsText, n
	if n.text("class") == "CAST" && len(to.list("children")) == 0 {
		wanted, operand = castTypes[schema.FoldCase(to.name())], n.child("child")
	} else if isCall(n, name, 1) {
		wanted, operand = postgresCasts[name], n.arguments()[0]
	}
	e := follow(operand)
	switch {
	case e == nil || e.keys == nil:
		return nil
	case wanted == WantsText && (e.isJSON || !operand.is(n)):
		return nil
	case wanted != WantsText && (e.postgres != (n.text("class") != "CAST") || e.postgres && e.isJSON):
		return nil
	}
	e.wanted = wanted
	return e
}

// follow reads a column, or getters of one dialect that are applied to it.
func follow(n node) *extraction {
	if columnPath(n) != nil {
		return &extraction{column: n, isJSON: true}
	}
	if isArrow(n) {
		e, path := follow(n.child("lhs")), n.child("expr")
		if name, operands := getterCall(path); name == "->>" { // j -> 'a' ->> 'b' is parsed from the right
			return e.then(getter{isJSON: true}, operands[0]).then(getter{}, operands[1])
		}
		return e.then(getter{isJSON: true}, path)
	}
	if name, operands := getterCall(n); name != "" {
		return follow(operands[0]).then(getters[name], operands[1])
	}
	return nil
}

// getterCall returns no name for another kind of node.
func getterCall(n node) (name string, operands []node) {
	name, operands = schema.FoldCase(n.name()), n.arguments()
	_, isGetter := getters[name]
	if isGetter && (isCall(n, name, 2) || n.flag("is_operator") && len(operands) == 2) {
		return name, operands
	}
	return "", nil
}

// then takes and gives nil for what is no extraction.
func (e *extraction) then(g getter, path node) *extraction {
	keys := g.keys(path)
	if e == nil || !e.isJSON || keys == nil || e.keys != nil && e.postgres != g.postgres {
		return nil
	}
	return &extraction{column: e.column, keys: slices.Concat(e.keys, keys), isJSON: g.isJSON, postgres: g.postgres}
}

// keys may include some that the getter takes for more than a key, such as * and 0. No file stores those.
func (g getter) keys(path node) (keys []string) {
	if g.takesList {
		list := path.child("child")
		if path.text("class") != "CAST" || list.name() != "list_value" {
			return nil
		}
		for _, item := range list.arguments() {
			keys = append(keys, stringOf(item))
		}
		return keys
	}
	text := stringOf(path)
	switch {
	case text == "":
		return nil
	case g.postgres || !strings.HasPrefix(text, "$") || !wholePath.MatchString(text):
		return []string{text}
	}
	for _, step := range pathStep.FindAllStringSubmatch(text, -1) {
		keys = append(keys, step[1]+step[2])
	}
	return keys
}
