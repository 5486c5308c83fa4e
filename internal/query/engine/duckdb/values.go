package duckdb

import (
	"math"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var typeIDs = map[schema.Type]capi.Type{
	schema.Boolean: capi.TypeBoolean, schema.BigInt: capi.TypeBigInt, schema.Double: capi.TypeDouble,
	schema.Text: capi.TypeVarchar, schema.JSON: capi.TypeVarchar, schema.Timestamp: capi.TypeTimestampTZ,
	schema.Date: capi.TypeDate, schema.UUID: capi.TypeUUID, schema.Bytea: capi.TypeBlob,
}

// columnType returns the engine's for one of ours. Destroy it.
func columnType(t schema.Type) capi.LogicalType {
	switch {
	case t.IsList():
		item := columnType(t.Item())
		defer capi.DestroyLogicalType(&item)
		return capi.CreateListType(item)
	case t.IsDecimal():
		return capi.CreateDecimalType(uint8(t.Precision()), uint8(t.Scale()))
	}
	return capi.CreateLogicalType(typeIDs[t])
}

func bind(statement capi.PreparedStatement, index capi.IdxT, v schema.Value) capi.State {
	switch v.Type {
	case schema.Null:
		return capi.BindNull(statement, index)
	case schema.Boolean:
		return capi.BindBoolean(statement, index, v.Word != 0)
	case schema.BigInt:
		return capi.BindInt64(statement, index, v.Word)
	case schema.Double:
		return capi.BindDouble(statement, index, v.Float())
	case schema.Timestamp:
		return capi.BindTimestampTZ(statement, index, capi.NewTimestamp(v.Word))
	case schema.Date:
		return capi.BindDate(statement, index, capi.NewDate(int32(v.Word)))
	case schema.Bytea:
		return capi.BindBlob(statement, index, v.Bytes)
	case schema.UUID:
		n := v.Int128()
		id := capi.CreateUUID(capi.NewUHugeInt(n.Low, uint64(n.High^math.MinInt64)))
		defer capi.DestroyValue(&id)
		return capi.BindValue(statement, index, id)
	}
	if v.Type.IsDecimal() {
		n, digits := v.Int128(), v.Type.Precision()
		for !n.Fits(digits) { // a condition's bound may be larger than its column's values
			digits++
		}
		number := capi.NewDecimal(uint8(digits), uint8(v.Type.Scale()), capi.NewHugeInt(n.Low, n.High))
		return capi.BindDecimal(statement, index, number)
	}
	text := v.String()
	return capi.BindVarcharLength(statement, index, text, capi.IdxT(len(text)))
}

// putAll copies one of our vectors to the engine's, unless that has no room for the items of its lists.
func putAll(to capi.Vector, from *schema.Vector) (ok bool) {
	out := newOutputVector(to, from.Type)
	if from.Type.IsList() {
		return out.putLists(from)
	}
	for row := range from.Len() {
		out.put(row, from.At(row))
	}
	return true
}

type outputVector struct {
	capi.Vector
	data, validity unsafe.Pointer
	// size is the bytes of a number there, or 0 for a string.
	size int
}

func newOutputVector(v capi.Vector, t schema.Type) outputVector {
	capi.VectorEnsureValidityWritable(v)
	o := outputVector{v, capi.VectorGetData(v), capi.VectorGetValidity(v), 8}
	switch {
	case t.HasBytes():
		o.size = t.FixedSize()
	case t == schema.Boolean:
		o.size = 1
	case t.IsDecimal() && t.Precision() <= 4:
		o.size = 2
	case t.IsDecimal() && t.Precision() <= 9, t == schema.Date:
		o.size = 4
	}
	return o
}

func (o *outputVector) put(row int, v schema.Value) {
	switch {
	case v.IsNull():
		*at[uint64](o.validity, row/64) &^= 1 << (row % 64)
	case o.size == 8:
		*at[int64](o.data, row) = v.Word
	case o.size == 0 && len(v.Bytes) > inlineBytes:
		capi.UnsafeVectorAssignStringElementLen(o.Vector, capi.IdxT(row), v.Bytes)
	case o.size == 0:
		s := at[[16]byte](o.data, row)
		*s = [16]byte{}
		*at[uint32](unsafe.Pointer(s), 0) = uint32(copy(s[4:], v.Bytes))
	case o.size == 1:
		*at[byte](o.data, row) = byte(v.Word)
	case o.size == 2:
		*at[int16](o.data, row) = int16(v.Word)
	case o.size == 4:
		*at[int32](o.data, row) = int32(v.Word)
	default:
		n := v.Int128()
		*at[[2]int64](o.data, row) = [2]int64{int64(n.Low), n.High}
	}
}

func (o *outputVector) putLists(lists *schema.Vector) (ok bool) {
	items := schema.Vector{Type: lists.Type.Item()}
	for row := range lists.Len() {
		first := items.Len()
		for item := range lists.At(row).Items() {
			items.Append(item)
		}
		if *at[[2]int](o.data, row) = [2]int{first, items.Len() - first}; lists.IsNull(row) {
			o.put(row, schema.Value{})
		}
	}
	size := capi.IdxT(items.Len())
	return capi.ListVectorReserve(o.Vector, size) != capi.StateError &&
		capi.ListVectorSetSize(o.Vector, size) != capi.StateError && putAll(capi.ListVectorGetChild(o.Vector), &items)
}
