package engine

// void hithertoUnmasked(void *info, void *input, void *output);
import "C"

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

const (
	// FileNumber is a hidden column of ReadFiles: the place of a row's file in the list.
	FileNumber   = "file_index"
	maskFunction = "hitherto_unmasked"
)

// Mask marks rows of a list of files, with a bit for each.
type Mask struct {
	id    int64
	files [][]uint64
}

var lastMaskID atomic.Int64

// NewMask returns a mask with no marks, for files with these numbers of rows.
func NewMask(rows []int64) *Mask {
	m := &Mask{id: lastMaskID.Add(1), files: make([][]uint64, len(rows))}
	for i, n := range rows {
		m.files[i] = make([]uint64, (n+63)/64)
	}
	return m
}

// Mark marks a row. A mask must not be changed once it is in use.
func (m *Mask) Mark(file, row int64) { m.files[file][row/64] |= 1 << (row % 64) }

var lentMasks loans[Mask]

// Unmasked returns a condition on the rows of ReadFiles that holds for those which m does not mark.
func (s *Session) Unmasked(m *Mask) string {
	lentMasks.lend(s, m.id, m)
	return fmt.Sprintf("%s(%d, %s, %s)", maskFunction, m.id, FileNumber, RowNumber)
}

func (s *Session) defineMaskFunction() error {
	f := duckdb.CreateScalarFunction()
	defer duckdb.DestroyScalarFunction(&f)
	duckdb.ScalarFunctionSetName(f, maskFunction)
	for i, id := range []duckdb.Type{duckdb.TypeBoolean, duckdb.TypeBigInt, duckdb.TypeUBigInt, duckdb.TypeBigInt} {
		t := duckdb.CreateLogicalType(id)
		if i == 0 {
			duckdb.ScalarFunctionSetReturnType(f, t)
		} else {
			duckdb.ScalarFunctionAddParameter(f, t)
		}
		duckdb.DestroyLogicalType(&t)
	}
	duckdb.ScalarFunctionSetFunction(f, C.hithertoUnmasked)
	if duckdb.RegisterScalarFunction(s.handle, f) == duckdb.StateError {
		return errors.New("cannot define " + maskFunction)
	}
	return nil
}

// hithertoUnmasked is called by the engine, for a vector of rows at a time.
//
//export hithertoUnmasked
func hithertoUnmasked(info, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	n := int(duckdb.DataChunkGetSize(chunk))
	if n == 0 {
		return
	}
	argument := func(i duckdb.IdxT) []uint64 {
		return unsafe.Slice((*uint64)(duckdb.VectorGetData(duckdb.DataChunkGetVector(chunk, i))), n)
	}
	m := lentMasks.get(int64(argument(0)[0]))
	files, rows := argument(1), argument(2)
	result := unsafe.Slice((*bool)(duckdb.VectorGetData(duckdb.Vector{Ptr: output})), n)
	for i, row := range rows {
		if m == nil || files[i] >= uint64(len(m.files)) || row/64 >= uint64(len(m.files[files[i]])) {
			duckdb.ScalarFunctionSetError(duckdb.FunctionInfo{Ptr: info}, "a row is outside its mask")
			return
		}
		result[i] = m.files[files[i]][row/64]&(1<<(row%64)) == 0
	}
}
