package tablefile

import (
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// The layout of every file. A page is the least that can be decompressed,
// and row groups are what the engine scans in parallel.
const (
	pageRows        = 8192
	pageBytes       = 64 << 10
	dictionaryBytes = 256 << 10
	rowGroupRows    = 60 * 2048
	rowGroupBytes   = 32 << 20
)

// fileSchema has a root, and then a column for each vector of a batch, in the same order.
func fileSchema(t *schema.Table) []format.SchemaElement {
	columns := append(slices.Clone(t.Columns),
		schema.Column{Name: schema.SeqName, Type: schema.BigInt},
		schema.Column{Name: schema.DeletedName, Type: schema.Boolean})
	elements := []format.SchemaElement{{Name: "hitherto"}}
	for i, c := range columns {
		elements = append(elements, columnElement(c.Name, c.Type, FieldID(t, i), isOptional(t, i)))
	}
	return elements
}

func columnElement(name string, t schema.Type, id int, optional bool) format.SchemaElement {
	e := element(t.Item()) // nestLists does the rest
	e.Name, e.FieldID, e.RepetitionType = name, int32(id), thrift.New(format.Required)
	if optional {
		e.RepetitionType.Set(format.Optional)
	}
	return e
}

// FieldID gives each column a number that outlasts its name, and the adding of others.
func FieldID(t *schema.Table, vector int) int {
	const firstHidden = 1_000_001
	if vector >= len(t.Columns) {
		return firstHidden + vector - len(t.Columns)
	}
	return vector + 1
}

// isOptional ignores NOT NULL, because a delete leaves out all but its key and source.
func isOptional(t *schema.Table, vector int) bool {
	return vector < len(t.Columns) && !t.Identifies(vector)
}

func element(t schema.Type) format.SchemaElement {
	annotated := func(
		physical format.Type, converted deprecated.ConvertedType, logical format.LogicalTypeValue,
	) format.SchemaElement {
		return format.SchemaElement{
			Type: thrift.New(physical), ConvertedType: thrift.New(converted),
			LogicalType: format.LogicalType{Value: logical},
		}
	}
	if t.IsDecimal() {
		precision, scale := int32(t.Precision()), int32(t.Scale())
		e := annotated(format.Int64, deprecated.Decimal, &format.DecimalType{Precision: precision, Scale: scale})
		e.Precision, e.Scale = thrift.New(precision), thrift.New(scale)
		if t.HasBytes() {
			e.Type, e.TypeLength = thrift.New(format.FixedLenByteArray), thrift.New(int32(plainSize(t)))
		} else if isInt32(t) {
			e.Type = thrift.New(format.Int32)
		}
		return e
	}
	switch t {
	case schema.Boolean:
		return format.SchemaElement{Type: thrift.New(format.Boolean)}
	case schema.BigInt:
		return format.SchemaElement{Type: thrift.New(format.Int64)}
	case schema.Double:
		return format.SchemaElement{Type: thrift.New(format.Double)}
	case schema.Timestamp:
		return annotated(format.Int64, deprecated.TimestampMicros, &format.TimestampType{
			IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: &format.MicroSeconds{}},
		})
	case schema.Date:
		return annotated(format.Int32, deprecated.Date, &format.DateType{})
	case schema.UUID:
		return format.SchemaElement{
			Type: thrift.New(format.FixedLenByteArray), TypeLength: thrift.New(int32(t.FixedSize())),
			LogicalType: format.LogicalType{Value: &format.UUIDType{}},
		}
	case schema.Bytea:
		return format.SchemaElement{Type: thrift.New(format.ByteArray)}
	case schema.Text:
		return annotated(format.ByteArray, deprecated.UTF8, &format.StringType{})
	}
	return annotated(format.ByteArray, deprecated.Json, &format.JsonType{})
}

// GroupRows is the most rows that a row group has.
const GroupRows = rowGroupRows
