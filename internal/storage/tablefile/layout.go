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
	e := element(t)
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
	case schema.Text:
		return annotated(format.ByteArray, deprecated.UTF8, &format.StringType{})
	}
	return annotated(format.ByteArray, deprecated.Json, &format.JsonType{})
}
