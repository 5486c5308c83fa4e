package arrow

import (
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// The members of the union Type, in Arrow's Schema.fbs.
const (
	typeInt             = 2
	typeFloatingPoint   = 3
	typeBinary          = 4
	typeUtf8            = 5
	typeBool            = 6
	typeDecimal         = 7
	typeDate            = 8
	typeTimestamp       = 10
	typeList            = 12
	typeFixedSizeBinary = 15
)

// The values of its enums, and of a bool.
const (
	littleEndian    = 0
	doublePrecision = 2
	inDays          = 0
	inMicroseconds  = 2
	yes             = 1
)

func schemaOf(columns []query.Field, key, value string) table {
	fields := make([]table, len(columns))
	for i, c := range columns {
		fields[i] = fieldOf(c)
	}
	return table{littleEndian, fields, []table{{key, value}}}
}

func fieldOf(c query.Field) table {
	kind, details := typeOf(c)
	children := []table{}
	if c.Type.IsList() {
		children = append(children, fieldOf(query.Field{Name: "item", Type: c.Type.Item(), Zoneless: c.Zoneless}))
	}
	var metadata any
	if name := map[schema.Type]string{schema.UUID: "arrow.uuid", schema.JSON: "arrow.json"}[c.Type]; name != "" {
		metadata = []table{{"ARROW:extension:name", name}, {"ARROW:extension:metadata", ""}}
	}
	return table{c.Name, yes, kind, details, nil, children, metadata}
}

func typeOf(c query.Field) (kind int, details table) {
	switch t := c.Type; {
	case t.IsList():
		return typeList, table{}
	case t.IsDecimal():
		return typeDecimal, table{t.Precision(), t.Scale(), 128}
	case t == schema.Boolean:
		return typeBool, table{}
	case t == schema.BigInt:
		return typeInt, table{64, yes}
	case t == schema.Double:
		return typeFloatingPoint, table{doublePrecision}
	case t == schema.Date:
		return typeDate, table{inDays}
	case t == schema.Timestamp && c.Zoneless:
		return typeTimestamp, table{inMicroseconds}
	case t == schema.Timestamp:
		return typeTimestamp, table{inMicroseconds, "UTC"}
	case t == schema.UUID:
		return typeFixedSizeBinary, table{t.FixedSize()}
	case t == schema.Bytea:
		return typeBinary, table{}
	}
	return typeUtf8, table{}
}
