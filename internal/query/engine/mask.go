package engine

// void hithertoUnmasked(void *info, void *input, void *output);
import "C"

import (
	"fmt"
	"math/bits"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
)

const (
	// FileNumber is a hidden column of ReadFiles: the place of a row's file in the list.
	FileNumber   = "file_index"
	maskFunction = "hitherto_unmasked"
)

// Mask has the rows to leave out of each file in a list. A set may be nil.
type Mask []bitset.Set

// The engine would fill a vector for each constant argument, so one number has the connection, the file and the row.
const fileBits, rowBits = 20, 32

var lentSets loans[bitset.Set]

// Unmasked returns a condition on the rows of ReadFiles that holds, in this session, for those which are not in m.
func (s *Session) Unmasked(m Mask) string {
	// The next session on the connection gives out the same numbers, and so can keep the views.
	first := s.number<<fileBits + s.masked
	for i := range m {
		lentSets.lend(s, first+int64(i), &m[i])
	}
	s.masked += int64(len(m))
	return fmt.Sprintf("%s(((%d + %s::BIGINT) << %d) | %s)", maskFunction, first, FileNumber, rowBits, RowNumber)
}

func (s *Session) defineMaskFunction() error {
	return s.defineFunction(maskFunction, C.hithertoUnmasked, duckdb.TypeBoolean, duckdb.TypeBigInt)
}

//export hithertoUnmasked
func hithertoUnmasked(info, input, output unsafe.Pointer) {
	chunk := duckdb.DataChunk{Ptr: input}
	n := int(duckdb.DataChunkGetSize(chunk))
	rows := unsafe.Slice((*uint64)(duckdb.VectorGetData(duckdb.DataChunkGetVector(chunk, 0))), n)
	if n > 0 && !unmasked(rows, unsafe.Slice((*bool)(duckdb.VectorGetData(duckdb.Vector{Ptr: output})), n)) {
		duckdb.ScalarFunctionSetError(duckdb.FunctionInfo{Ptr: info}, "a row is outside its mask")
	}
}

// unmasked reports false if a row is in no set's file. Rows mostly come in long stretches, which it does a word at a time.
func unmasked(rows []uint64, kept []bool) bool {
	kept[0] = true
	for done := 1; done < len(kept); {
		done += copy(kept[done:], kept[:done])
	}
	var set *bitset.Set
	for file := uint64(0); len(rows) > 0; {
		if set == nil || rows[0]>>rowBits != file {
			file, set = rows[0]>>rowBits, lentSets.get(int64(rows[0]>>rowBits))
		}
		first, n := rows[0]%(1<<rowBits), stretch(rows)
		if set == nil || *set != nil && (first+n-1)/64 >= uint64(len(*set)) {
			return false
		}
		for row := first; row < first+n && *set != nil; row += 64 - row%64 {
			for word := (*set)[row/64] >> (row % 64); word != 0; word &= word - 1 {
				if i := row - first + uint64(bits.TrailingZeros64(word)); i < n {
					kept[i] = false
				}
			}
		}
		rows, kept = rows[n:], kept[n:]
	}
	return true
}

// stretch counts some rows at the start that follow one another.
func stretch(rows []uint64) uint64 {
	first, next := rows[0], rows[0]
	for len(rows) >= 8 && rows[0] == next && rows[1] == next+1 && rows[2] == next+2 && rows[3] == next+3 &&
		rows[4] == next+4 && rows[5] == next+5 && rows[6] == next+6 && rows[7] == next+7 {
		rows, next = rows[8:], next+8
	}
	return max(1, next-first)
}
