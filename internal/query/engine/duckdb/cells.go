package duckdb

import (
	"fmt"
	"math/big"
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
	// A DECIMAL is an integer of the type storage, with scale digits after the point.
	storage capi.Type
	scale   int
	// A list has one child, and a struct one for each name.
	children []*cells
	names    []string

	data, validity unsafe.Pointer
}

// readableTypes are the scalar types that Go formats, by the names that answers give them.
var readableTypes = map[capi.Type]string{
	capi.TypeBoolean: "BOOLEAN", capi.TypeVarchar: "TEXT", capi.TypeSQLNull: "TEXT",
	capi.TypeTinyInt: "TINYINT", capi.TypeSmallInt: "SMALLINT", capi.TypeInteger: "INTEGER", capi.TypeBigInt: "BIGINT",
	capi.TypeUTinyInt: "UTINYINT", capi.TypeUSmallInt: "USMALLINT", capi.TypeUInteger: "UINTEGER",
	capi.TypeUBigInt: "UBIGINT",
	capi.TypeHugeInt: "HUGEINT", capi.TypeDecimal: "DECIMAL", capi.TypeFloat: "FLOAT", capi.TypeDouble: "DOUBLE",
	capi.TypeDate: "DATE", capi.TypeTimestamp: "TIMESTAMP", capi.TypeTimestampTZ: "TIMESTAMPTZ",
}

// otherTypes names those that the engine formats. Any not listed is called TEXT.
var otherTypes = map[capi.Type]string{
	capi.TypeInterval: "INTERVAL", capi.TypeTime: "TIME", capi.TypeUUID: "UUID", capi.TypeBlob: "BLOB",
	capi.TypeMap: "JSON", capi.TypeArray: "JSON", capi.TypeUnion: "JSON", capi.TypeVariant: "JSON",
}

func formOf(id capi.Type) protocol.Form {
	switch id {
	case capi.TypeBoolean:
		return protocol.Boolean
	case capi.TypeTinyInt, capi.TypeSmallInt, capi.TypeInteger, capi.TypeBigInt,
		capi.TypeUTinyInt, capi.TypeUSmallInt, capi.TypeUInteger:
		return protocol.Integer
	case capi.TypeDouble:
		return protocol.Double
	case capi.TypeTimestamp, capi.TypeTimestampTZ:
		return protocol.Timestamp
	case capi.TypeDate:
		return protocol.Date
	case capi.TypeVarchar, capi.TypeSQLNull:
		return protocol.Text
	}
	return protocol.Printed
}

// newCells takes over t.
func newCells(t capi.LogicalType) *cells {
	defer capi.DestroyLogicalType(&t)
	c := &cells{id: capi.GetTypeId(t), typeName: "TEXT"}
	c.storage, c.form = c.id, formOf(c.id)
	for _, names := range []map[capi.Type]string{readableTypes, otherTypes} {
		if name, ok := names[c.id]; ok {
			c.typeName = name
		}
	}
	switch c.id {
	case capi.TypeVarchar:
		if capi.LogicalTypeGetAlias(t) == "JSON" {
			c.typeName, c.form = "JSON", protocol.JSON
		}
	case capi.TypeDecimal:
		c.storage, c.scale = capi.DecimalInternalType(t), int(capi.DecimalScale(t))
		c.typeName = fmt.Sprintf("DECIMAL(%d,%d)", capi.DecimalWidth(t), c.scale)
	case capi.TypeList:
		c.children = []*cells{newCells(capi.ListTypeChildType(t))}
		c.typeName = c.children[0].typeName + "[]"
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

// fill replaces a vector's values by the cells from one row on, and returns where they end:
// at to, or when their text has filled the room.
func (c *cells) fill(v *schema.Vector, from, to, room int) (end int) {
	v.Reset()
	switch {
	case c.form.Type().HasBytes():
		for end = from; end < to && len(v.Data) < room; end++ {
			if c.form == protocol.Printed {
				v.Data = c.appendJSON(v.Data, end)
			} else if !c.isNull(end) {
				v.Data = append(v.Data, c.bytes(end)...)
			}
			v.Ends = append(v.Ends, uint32(len(v.Data)))
		}
		to = end
	case c.id == capi.TypeBigInt || c.form == protocol.Double || c.form == protocol.Timestamp:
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
	case !c.form.Type().HasBytes():
		return c.form.AppendWord(dst, c.word(row))
	case c.form != protocol.Printed:
		return c.form.AppendBytes(dst, c.bytes(row))
	}
	switch c.id {
	case capi.TypeFloat:
		return schema.AppendJSONFloat(dst, float64(*at[float32](c.data, row)), 32)
	case capi.TypeList, capi.TypeStruct:
		return c.appendNested(dst, row)
	case capi.TypeDecimal:
		return decimal.Append(dst, string(c.appendInteger(nil, row)), c.scale)
	}
	return c.appendInteger(dst, row)
}

func (c *cells) appendInteger(dst []byte, row int) []byte {
	switch c.storage {
	case capi.TypeUBigInt:
		return strconv.AppendUint(dst, *at[uint64](c.data, row), 10)
	case capi.TypeHugeInt:
		low, high := at[[2]int64](c.data, row)[0], at[[2]int64](c.data, row)[1]
		if high == low>>63 {
			return strconv.AppendInt(dst, low, 10)
		}
		huge := new(big.Int).Lsh(big.NewInt(high), 64)
		return huge.Add(huge, new(big.Int).SetUint64(uint64(low))).Append(dst, 10)
	}
	return strconv.AppendInt(dst, c.word(row), 10)
}

// appendNested writes a struct as an object, and a list or a struct without names as an array.
func (c *cells) appendNested(dst []byte, row int) []byte {
	first, count := 0, len(c.children)
	if c.id == capi.TypeList {
		entry := at[[2]uint64](c.data, row)
		first, count = int(entry[0]), int(entry[1])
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
