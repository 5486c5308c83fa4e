package duckdb

import (
	"slices"
	"strconv"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// cells reads one of the engine's vectors where it lies, in the engine's memory.
type cells struct {
	id       capi.Type
	typeName string
	form     protocol.Form
	// storage differs from id for a DECIMAL, which is one of the integers.
	storage capi.Type
	// A list has one child, and a struct one for each name.
	children []*cells
	names    []string

	data, validity unsafe.Pointer
	// made has the bytes of the last value, if those are not the engine's own.
	made []byte
}

// readableTypes are the scalar types that Go formats, by the names that answers give them.
var readableTypes = map[capi.Type]string{
	capi.TypeBoolean: "BOOLEAN", capi.TypeVarchar: "TEXT", capi.TypeSQLNull: "TEXT",
	capi.TypeTinyInt: "TINYINT", capi.TypeSmallInt: "SMALLINT", capi.TypeInteger: "INTEGER", capi.TypeBigInt: "BIGINT",
	capi.TypeUTinyInt: "UTINYINT", capi.TypeUSmallInt: "USMALLINT", capi.TypeUInteger: "UINTEGER",
	capi.TypeUBigInt: "UBIGINT",
	capi.TypeHugeInt: "HUGEINT", capi.TypeDecimal: "DECIMAL", capi.TypeFloat: "FLOAT", capi.TypeDouble: "DOUBLE",
	capi.TypeDate: "DATE", capi.TypeTimestamp: "TIMESTAMP", capi.TypeTimestampTZ: "TIMESTAMPTZ",
	capi.TypeUUID: "UUID", capi.TypeBlob: "BYTEA",
}

// otherTypes names those that the engine formats. Any not listed is called TEXT.
var otherTypes = map[capi.Type]string{
	capi.TypeInterval: "INTERVAL", capi.TypeTime: "TIME",
	capi.TypeMap: "JSON", capi.TypeArray: "JSON", capi.TypeUnion: "JSON", capi.TypeVariant: "JSON",
}

// heldAs has our type for each of the engine's that takes no arguments, and whose values it can hold.
var heldAs = map[capi.Type]schema.Type{
	capi.TypeBoolean: schema.Boolean, capi.TypeDouble: schema.Double,
	capi.TypeTinyInt: schema.BigInt, capi.TypeSmallInt: schema.BigInt, capi.TypeInteger: schema.BigInt,
	capi.TypeBigInt: schema.BigInt, capi.TypeUTinyInt: schema.BigInt, capi.TypeUSmallInt: schema.BigInt,
	capi.TypeUInteger: schema.BigInt, capi.TypeVarchar: schema.Text, capi.TypeSQLNull: schema.Text,
	capi.TypeTimestamp: schema.Timestamp, capi.TypeTimestampTZ: schema.Timestamp, capi.TypeDate: schema.Date,
	capi.TypeUUID: schema.UUID, capi.TypeBlob: schema.Bytea,
}

// newCells takes over t.
func newCells(t capi.LogicalType) *cells {
	defer capi.DestroyLogicalType(&t)
	c := &cells{id: capi.GetTypeId(t), typeName: "TEXT"}
	c.storage, c.form = c.id, protocol.Form(heldAs[c.id])
	for _, names := range []map[capi.Type]string{readableTypes, otherTypes} {
		if name, ok := names[c.id]; ok {
			c.typeName = name
		}
	}
	switch c.id {
	case capi.TypeVarchar:
		if capi.LogicalTypeGetAlias(t) == "JSON" {
			c.typeName, c.form = "JSON", protocol.Form(schema.JSON)
		}
	case capi.TypeDecimal:
		own, _ := schema.DecimalOf(int(capi.DecimalWidth(t)), int(capi.DecimalScale(t))) // its limits are ours
		c.storage, c.typeName, c.form = capi.DecimalInternalType(t), own.String(), protocol.Form(own)
	case capi.TypeList:
		c.children = []*cells{newCells(capi.ListTypeChildType(t))}
		c.typeName = c.children[0].typeName + "[]"
		if own, ok := schema.ListOf(c.children[0].form.Type()); ok {
			c.form = protocol.Form(own)
		}
	case capi.TypeStruct:
		c.typeName = "JSON"
		for i := range capi.StructTypeChildCount(t) {
			c.children, c.names = append(c.children, newCells(capi.StructTypeChildType(t, i))), append(c.names,
				capi.StructTypeChildName(t, i))
		}
	}
	return c
}

func (c *cells) readable() bool {
	if len(c.children) > 0 {
		return !slices.ContainsFunc(c.children, func(child *cells) bool { return !child.readable() })
	}
	return readableTypes[c.id] != ""
}

// readableAs returns SQL that turns an expression of this type into a readable one.
func (c *cells) readableAs(expression string) string {
	switch {
	case c.readable():
		return expression
	case len(c.children) > 0 || c.typeName == "JSON":
		return "to_json(" + expression + ")"
	}
	return expression + "::VARCHAR"
}

func (c *cells) load(v capi.Vector) {
	c.data, c.validity = capi.VectorGetData(v), capi.VectorGetValidity(v)
	for i, child := range c.children {
		if c.id == capi.TypeList {
			child.load(capi.ListVectorGetChild(v))
		} else {
			child.load(capi.StructVectorGetChild(v, capi.IdxT(i)))
		}
	}
}

func at[T any](array unsafe.Pointer, i int) *T {
	var element T
	return (*T)(unsafe.Add(array, i*int(unsafe.Sizeof(element))))
}

func (c *cells) isNull(row int) bool {
	return c.id == capi.TypeSQLNull || c.validity != nil && *at[uint64](c.validity, row/64)&(1<<(row%64)) == 0
}

// inlineBytes is what a duckdb_string_t holds after its length. A longer one has a prefix and a pointer there.
const inlineBytes = 12

func (c *cells) bytes(row int) []byte {
	s := unsafe.Pointer(at[[16]byte](c.data, row))
	length := *at[uint32](s, 0)
	if length <= inlineBytes {
		return unsafe.Slice(at[byte](s, 4), length)
	}
	return unsafe.Slice(*at[*byte](s, 1), length)
}

// word returns a cell of a type that fits one.
func (c *cells) word(row int) int64 {
	switch c.storage {
	case capi.TypeBoolean, capi.TypeUTinyInt:
		return int64(*at[uint8](c.data, row))
	case capi.TypeTinyInt:
		return int64(*at[int8](c.data, row))
	case capi.TypeSmallInt:
		return int64(*at[int16](c.data, row))
	case capi.TypeUSmallInt:
		return int64(*at[uint16](c.data, row))
	case capi.TypeInteger, capi.TypeDate:
		return int64(*at[int32](c.data, row))
	case capi.TypeUInteger:
		return int64(*at[uint32](c.data, row))
	}
	return *at[int64](c.data, row)
}

func (c *cells) int128(row int) decimal.Int128 {
	halves := at[[2]int64](c.data, row)
	return decimal.Int128{High: halves[1], Low: uint64(halves[0])}
}

// items returns where a list's are in its child.
func (c *cells) items(row int) (first, count int) {
	entry := at[[2]uint64](c.data, row)
	return int(entry[0]), int(entry[1])
}

// value returns a cell that is not Printed. It is valid until the next call.
func (c *cells) value(row int) schema.Value {
	v := schema.Value{Type: c.form.Type(), Bytes: c.made[:0]}
	switch {
	case c.isNull(row):
		return schema.Value{}
	case v.Type.IsList():
		first, count := c.items(row)
		for i := range count {
			v.Bytes = schema.AppendItem(v.Bytes, c.children[0].value(first+i))
		}
	case v.Type.FixedSize() > 0:
		v.SetInt128(v.Type, c.int128(row))
	case v.Type.HasBytes():
		return schema.Value{Type: v.Type, Bytes: c.bytes(row)}
	default:
		v.Word = c.word(row)
	}
	c.made = v.Bytes
	return v
}

// fill replaces a vector's values by the cells from one row on, and returns where they end:
// at to, or when their text has filled the room.
func (c *cells) fill(v *schema.Vector, from, to, room int) (end int) {
	v.Reset()
	switch {
	case c.form.Type().HasBytes():
		for end = from; end < to && len(v.Data) < room; end++ {
			switch {
			case c.isNull(end):
			case c.id == capi.TypeVarchar:
				v.Data = append(v.Data, c.bytes(end)...)
			case c.form == protocol.Printed:
				v.Data = c.appendJSON(v.Data, end)
			default:
				v.Data = append(v.Data, c.value(end).Bytes...)
			}
			v.Ends = append(v.Ends, uint32(len(v.Data)))
		}
		to = end
	case c.storage == capi.TypeBigInt || c.id == capi.TypeDouble || c.form.Type() == schema.Timestamp:
		v.Words = append(v.Words, unsafe.Slice(at[int64](c.data, from), to-from)...)
	default:
		for row := from; row < to; row++ {
			v.Words = append(v.Words, c.word(row))
		}
	}
	if c.validity != nil || c.id == capi.TypeSQLNull {
		for row := from; row < to; row++ {
			v.Nulls = append(v.Nulls, c.isNull(row))
		}
	}
	return to
}

func (c *cells) appendJSON(dst []byte, row int) []byte {
	switch {
	case c.isNull(row):
		return append(dst, "null"...)
	case c.form != protocol.Printed:
		return c.form.AppendJSON(dst, c.value(row))
	}
	switch c.id {
	case capi.TypeFloat:
		return schema.AppendJSONFloat(dst, float64(*at[float32](c.data, row)), 32)
	case capi.TypeUBigInt:
		return strconv.AppendUint(dst, *at[uint64](c.data, row), 10)
	case capi.TypeHugeInt:
		return append(dst, c.int128(row).String()...)
	}
	return c.appendNested(dst, row)
}

// appendNested writes a struct as an object, and a list or a struct without names as an array.
func (c *cells) appendNested(dst []byte, row int) []byte {
	first, count := 0, len(c.children)
	if c.id == capi.TypeList {
		first, count = c.items(row)
	}
	brackets := "[]"
	if len(c.names) > 0 && c.names[0] != "" {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i := range count {
		if i > 0 {
			dst = append(dst, ',')
		}
		if brackets == "{}" {
			dst = append(schema.AppendJSONString(dst, c.names[i]), ':')
		}
		if c.id == capi.TypeList {
			dst = c.children[0].appendJSON(dst, first+i)
		} else {
			dst = c.children[i].appendJSON(dst, row)
		}
	}
	return append(dst, brackets[1])
}
