package duckdb

// void hithertoMatches(void *info, void *input, void *output);
import "C"

import (
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
)

func (c *connection) defineMatches() error {
	return c.defineFunction("matches", C.hithertoMatches, capi.TypeBoolean, capi.TypeVarchar, capi.TypeVarchar)
}

//export hithertoMatches
func hithertoMatches(info, input, output unsafe.Pointer) {
	chunk, result := capi.DataChunk{Ptr: input}, capi.Vector{Ptr: output}
	var texts, searches cells
	texts.load(capi.DataChunkGetVector(chunk, 0))
	searches.load(capi.DataChunkGetVector(chunk, 1))
	capi.VectorEnsureValidityWritable(result)
	data, validity := capi.VectorGetData(result), capi.VectorGetValidity(result)
	var query *fulltext.Query
	var matcher *fulltext.Matcher
	for i := range int(capi.DataChunkGetSize(chunk)) {
		if texts.isNull(i) || searches.isNull(i) {
			*at[uint64](validity, i/64) &^= 1 << (i % 64)
			continue
		}
		search := searches.bytes(i)
		if query == nil || query.String() != string(search) {
			var err error
			if query, err = fulltext.Parse(string(search)); err != nil {
				capi.ScalarFunctionSetError(capi.FunctionInfo{Ptr: info}, err.Error())
				return
			}
			matcher = query.Matcher()
		}
		*at[bool](data, i) = matcher.Matches(texts.bytes(i))
	}
}
