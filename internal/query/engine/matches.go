package engine

// void hithertoMatches(void *info, void *input, void *output);
import "C"

import (
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
)

func (s *Session) defineMatches() error {
	return s.defineFunction("matches", C.hithertoMatches, duckdb.TypeBoolean, duckdb.TypeVarchar, duckdb.TypeVarchar)
}

//export hithertoMatches
func hithertoMatches(info, input, output unsafe.Pointer) {
	chunk, result := duckdb.DataChunk{Ptr: input}, duckdb.Vector{Ptr: output}
	var texts, searches cells
	texts.load(duckdb.DataChunkGetVector(chunk, 0))
	searches.load(duckdb.DataChunkGetVector(chunk, 1))
	duckdb.VectorEnsureValidityWritable(result)
	data, validity := duckdb.VectorGetData(result), duckdb.VectorGetValidity(result)
	var query *fulltext.Query
	var matcher *fulltext.Matcher
	for i := range int(duckdb.DataChunkGetSize(chunk)) {
		if texts.isNull(i) || searches.isNull(i) {
			*at[uint64](validity, i/64) &^= 1 << (i % 64)
			continue
		}
		if search := searches.bytes(i); query == nil || query.String() != string(search) {
			var err error
			if query, err = fulltext.Parse(string(search)); err != nil {
				duckdb.ScalarFunctionSetError(duckdb.FunctionInfo{Ptr: info}, err.Error())
				return
			}
			matcher = query.Matcher()
		}
		*at[bool](data, i) = matcher.Matches(texts.bytes(i))
	}
}
