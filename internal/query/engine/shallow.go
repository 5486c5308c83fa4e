package engine

// void hithertoShallow(void *info, void *input, void *output);
import "C"

import (
	"fmt"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

// The engine's json_contains is recursive, and a value that is deep enough overflows the stack and ends the process.
// Stored JSON has a limit, but a query can make JSON of any text. So a macro stands in for it, and checks the depth first.
const (
	shallowFunction = "hitherto_shallow"
	shallowContains = "json_contains(whole, part) AS system.main.json_contains(" + shallowFunction + "(whole::VARCHAR), " + shallowFunction + "(part::VARCHAR))"
	// maxJSONDepth leaves a query room to wrap the deepest value that can be stored.
	maxJSONDepth = 1000
)

func (s *Session) defineShallow() error {
	return s.defineFunction(shallowFunction, C.hithertoShallow, duckdb.TypeVarchar, duckdb.TypeVarchar)
}

//export hithertoShallow
func hithertoShallow(info, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	argument := duckdb.DataChunkGetVector(chunk, 0)
	var values cells
	values.load(argument)
	for i := range int(duckdb.DataChunkGetSize(chunk)) {
		if !values.isNull(i) && tooDeep(values.bytes(i)) {
			duckdb.ScalarFunctionSetError(duckdb.FunctionInfo{Ptr: info}, fmt.Sprintf("a JSON value is nested more than %d deep", maxJSONDepth))
			return
		}
	}
	duckdb.VectorReferenceVector(duckdb.Vector{Ptr: output}, argument)
}

func tooDeep(json []byte) bool {
	depth, inString := 0, false
	for i := 0; i < len(json) && depth <= maxJSONDepth; i++ {
		switch c := json[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxJSONDepth
}
