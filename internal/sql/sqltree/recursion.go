package sqltree

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxStructures is how many arrays and objects the structure of a transform may have.
const maxStructures = 1000

var transforms = strings.Fields(`json_transform json_transform_strict from_json from_json_strict`)

// checkRecursion refuses an expression with which deep JSON, made from text, would overflow the engine's stack and end the process.
func checkRecursion(n node) error {
	switch name := schema.Fold(n.text("function_name")); {
	case schema.Fold(n.text("type_name")) == "variant", name == "stats", strings.HasPrefix(name, "variant_"):
		return forbidden("the type VARIANT and its functions are not available: use JSON")
	case name == "json_contains" && slices.ContainsFunc(n.child("qualified_name").texts("path"), isEngineScope):
		// That would reach past the macro that checks its arguments.
		return forbidden("call json_contains without a catalog or schema")
	case slices.Contains(transforms, name):
		var structure node
		if arguments := n.children("arguments"); len(arguments) > 0 {
			structure = arguments[len(arguments)-1].child("expression").child("literal")
		}
		text := structure.text("text")
		if structure.text("kind") != "STRING" || strings.Count(text, "[")+strings.Count(text, "{") > maxStructures {
			return refusal.Errorf(refusal.BadSQL, "%s needs its structure written out as a string, with at most %d arrays and objects", name, maxStructures)
		}
	}
	return nil
}

func isEngineScope(name string) bool {
	return slices.Contains([]string{"system", "temp", "main", "pg_catalog"}, schema.Fold(name))
}
