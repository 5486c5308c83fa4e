package sqltree

import (
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// shape hashes a query without its layout, the case of its names, or the values that it compares with.
// Other constants stay, since a LIMIT, an INTERVAL or a pattern can make it quite another task.
func shape(root node) uint64 {
	sum := fnv.New64a()
	writeShape(sum, map[string]any(root), false)
	return sum.Sum64()
}

func writeShape(w io.Writer, value any, compared bool) {
	switch v := value.(type) {
	case map[string]any:
		n := node(v)
		if compared && isValue(n) {
			return // so that lists of any length are alike
		}
		compared = strings.HasPrefix(n.text("type"), "COMPARE_") || compared && n.text("class") == ""
		for _, field := range slices.Sorted(maps.Keys(n)) {
			if !strings.HasPrefix(field, "query_location") && !isZero(n[field]) {
				_, _ = io.WriteString(w, field) // a hash takes any write
				writeShape(w, n[field], compared)
			}
		}
	case []any:
		for _, item := range v {
			// Here the operands of some comparisons are wrapped as arguments.
			argument, _ := item.(map[string]any)
			if !compared || !isValue(node(argument).child("expression")) {
				writeShape(w, item, compared)
			}
		}
	default:
		_, _ = io.WriteString(w, schema.FoldCase(fmt.Sprint(v))+"\x00")
	}
}

func isValue(n node) bool {
	for n.text("class") == "CAST" {
		n = n.child("child")
	}
	return n.text("class") == "CONSTANT" || n.text("class") == "PARAMETER"
}
