package duckdb

// void hithertoUnmasked(void *info, void *input, void *output);
import "C"

import (
	"math/bits"
	"sync"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
)

// masks has the sets of all connections, by their numbers and slots.
var masks = struct {
	sync.RWMutex
	bySlot map[int64]bitset.Set
}{bySlot: map[int64]bitset.Set{}}

func (c *connection) setMasks(sent map[int64]protocol.Mask) {
	masks.Lock()
	defer masks.Unlock()
	for slot, mask := range sent {
		set := make(bitset.Set, len(mask)/8)
		copy(protocol.Bytes(set), mask)
		masks.bySlot[c.number<<protocol.SlotBits+slot], c.slots = set, max(c.slots, slot+1)
	}
}

func (c *connection) dropMasks() {
	masks.Lock()
	defer masks.Unlock()
	for slot := range c.slots {
		delete(masks.bySlot, c.number<<protocol.SlotBits+slot)
	}
}

func maskOf(slot uint64) (set bitset.Set, known bool) {
	masks.RLock()
	defer masks.RUnlock()
	set, known = masks.bySlot[int64(slot)]
	return set, known
}

func (c *connection) defineMaskFunction() error {
	return c.defineFunction(protocol.MaskFunction, C.hithertoUnmasked, capi.TypeBoolean, capi.TypeBigInt)
}

//export hithertoUnmasked
func hithertoUnmasked(info, input, output unsafe.Pointer) {
	chunk := capi.DataChunk{Ptr: input}
	n := int(capi.DataChunkGetSize(chunk))
	rows := unsafe.Slice((*uint64)(capi.VectorGetData(capi.DataChunkGetVector(chunk, 0))), n)
	if n > 0 && !unmasked(rows, unsafe.Slice((*bool)(capi.VectorGetData(capi.Vector{Ptr: output})), n)) {
		capi.ScalarFunctionSetError(capi.FunctionInfo{Ptr: info}, "a row is outside its mask")
	}
}

// unmasked reports false if a row is in no set's file.
// Rows mostly come in long stretches, which it does a word at a time.
func unmasked(rows []uint64, kept []bool) bool {
	kept[0] = true
	for done := 1; done < len(kept); {
		done += copy(kept[done:], kept[:done])
	}
	const rowBits = protocol.RowBits
	set, known := bitset.Set(nil), false
	for file := uint64(0); len(rows) > 0; {
		if !known || rows[0]>>rowBits != file {
			file = rows[0] >> rowBits
			set, known = maskOf(file)
		}
		first, n := rows[0]%(1<<rowBits), stretch(rows)
		if !known || len(set) > 0 && (first+n-1)/64 >= uint64(len(set)) {
			return false
		}
		for row := first; row < first+n && len(set) > 0; row += 64 - row%64 {
			for word := set[row/64] >> (row % 64); word != 0; word &= word - 1 {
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
