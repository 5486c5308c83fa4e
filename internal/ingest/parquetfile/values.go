package parquetfile

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	thrift "github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// valueType says what becomes of one of Parquet's types.
type valueType struct {
	// column is the type in a new table.
	column schema.Type
	// append writes a value as JSON.
	append func(dst []byte, v parquet.Value) []byte
	note   string
}

const (
	// localLayout has no zone, so that the time is read in the user's.
	localLayout = "2006-01-02T15:04:05.999999"
	// julianEpoch is 1 January 1970 as INT96 counts days.
	julianEpoch   = 2_440_588
	secondsPerDay = 24 * 60 * 60
	// maxScale is far beyond any writer's, and bounds the work for a value.
	maxScale = 1000
)

func logicalType(t parquet.Type) any {
	if logical := t.LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func valueTypeOf(t parquet.Type) (valueType, error) {
	switch logical := logicalType(t).(type) {
	case nil:
		return physicalType(t.Kind()), nil
	case *thrift.NullType:
		return valueType{
			column: schema.Text, append: func(dst []byte, _ parquet.Value) []byte { return append(dst, "null"...) },
		}, nil
	case *thrift.StringType, *thrift.EnumType:
		return valueType{column: schema.Text, append: appendBinary}, nil
	case *thrift.JsonType:
		return valueType{column: schema.JSON, append: appendJSON}, nil
	case *thrift.UUIDType:
		return valueType{column: schema.UUID, append: appendUUID}, nil
	case *thrift.IntType:
		if logical.IsSigned {
			return physicalType(t.Kind()), nil
		}
		return valueType{column: schema.BigInt, append: appendUnsigned}, nil
	case *thrift.DecimalType:
		if logical.Scale >= 0 && logical.Scale <= maxScale {
			return decimalType(logical), nil
		}
	case *thrift.DateType:
		return timeType(schema.Date, time.DateOnly, func(days int64) time.Time {
			return time.Unix(days*secondsPerDay, 0)
		}), nil
	case *thrift.TimeType:
		return timeType(schema.Text, "15:04:05.999999999", sinceEpoch(logical.Unit)), nil
	case *thrift.TimestampType:
		if logical.IsAdjustedToUTC {
			return timeType(schema.Timestamp, localLayout+"Z", sinceEpoch(logical.Unit)), nil
		}
		return timeType(schema.Timestamp, localLayout, sinceEpoch(logical.Unit)), nil
	}
	return valueType{}, unsupported(t)
}

func unsupported(name any) error {
	return fmt.Errorf(
		"the Parquet type %v cannot be loaded; write the file without it, or with another type in its place", name)
}

// checkTypes refuses the types that the library would pass off as plain bytes.
func checkTypes(elements []thrift.SchemaElement) error {
	for _, e := range elements {
		if _, half := e.LogicalType.Value.(*thrift.Float16Type); half {
			return fmt.Errorf("column %s: %w", refusal.Excerpt(e.Name), unsupported("FLOAT16"))
		}
		if e.ConvertedType.Valid && e.ConvertedType.V == deprecated.Interval {
			return fmt.Errorf("column %s: %w", refusal.Excerpt(e.Name), unsupported("INTERVAL"))
		}
	}
	return nil
}

func physicalType(kind parquet.Kind) valueType {
	switch kind {
	case parquet.Boolean:
		return valueType{
			column: schema.Boolean, append: func(dst []byte, v parquet.Value) []byte {
				return strconv.AppendBool(dst, v.Boolean())
			},
		}
	case parquet.Int32, parquet.Int64:
		return valueType{
			column: schema.BigInt, append: func(dst []byte, v parquet.Value) []byte {
				return strconv.AppendInt(dst, signed(v), 10)
			},
		}
	case parquet.Int96:
		return valueType{column: schema.Timestamp, append: appendInt96}
	case parquet.Float, parquet.Double:
		return valueType{column: schema.Double, append: appendFloat}
	}
	return valueType{
		column: schema.Bytea, append: func(dst []byte, v parquet.Value) []byte {
			return schema.Value{Type: schema.Bytea, Bytes: v.ByteArray()}.AppendJSON(dst)
		},
	}
}

// unmarkedText is for bytes that go to a column of another type.
var unmarkedText = valueType{
	column: schema.Text, append: appendBinary,
	note: `its bytes are read as text if they are UTF-8, and otherwise as \x and hex digits`,
}

func signed(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func appendUnsigned(dst []byte, v parquet.Value) []byte {
	if v.Kind() == parquet.Int32 {
		return strconv.AppendUint(dst, uint64(v.Uint32()), 10)
	}
	return strconv.AppendUint(dst, v.Uint64(), 10)
}

func appendFloat(dst []byte, v parquet.Value) []byte {
	f, bits := v.Double(), 64
	if v.Kind() == parquet.Float {
		f, bits = float64(v.Float()), 32
	}
	if !schema.IsFinite(f) {
		return schema.FloatValue(f).AppendJSON(dst)
	}
	return schema.AppendFloat(dst, f, bits)
}

// appendBinary allows for old writers, which do not mark their strings.
func appendBinary(dst []byte, v parquet.Value) []byte {
	if utf8.Valid(v.ByteArray()) {
		return schema.AppendJSONString(dst, v.ByteArray())
	}
	return append(hex.AppendEncode(append(dst, `"\\x`...), v.ByteArray()), '"')
}

// appendJSON keeps as a string what only claims to be JSON.
func appendJSON(dst []byte, v parquet.Value) []byte {
	b := v.ByteArray()
	if utf8.Valid(b) && json.Valid(b) {
		return append(dst, b...)
	}
	return appendBinary(dst, v)
}

func appendUUID(dst []byte, v parquet.Value) []byte {
	return schema.Value{Type: schema.UUID, Bytes: v.ByteArray()}.AppendJSON(dst)
}

func decimalType(d *thrift.DecimalType) valueType {
	column, ok := schema.DecimalOf(int(d.Precision), int(d.Scale))
	t := valueType{
		column: column, append: func(dst []byte, v parquet.Value) []byte {
			return appendDecimal(dst, v, int(d.Scale))
		},
	}
	if !ok {
		t.column, t.note = schema.Text,
			fmt.Sprintf("%s is TEXT in a new table, to keep it exact; a DOUBLE column takes the nearest value", d)
	}
	return t
}

func appendDecimal(dst []byte, v parquet.Value, scale int) []byte {
	var n big.Int
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		n.SetInt64(signed(v))
	} else if b := v.ByteArray(); n.SetBytes(b).BitLen() == max(1, 8*len(b)) {
		n.Sub(&n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b)))) // two's complement
	}
	return decimal.Append(dst, n.String(), scale)
}

func sinceEpoch(unit thrift.TimeUnit) func(int64) time.Time {
	switch unit.Value.(type) {
	case *thrift.MilliSeconds:
		return time.UnixMilli
	case *thrift.MicroSeconds:
		return time.UnixMicro
	}
	return func(nanos int64) time.Time { return time.Unix(0, nanos) }
}

func timeType(column schema.Type, layout string, at func(int64) time.Time) valueType {
	return valueType{
		column: column, append: func(dst []byte, v parquet.Value) []byte {
			return appendTime(dst, at(signed(v)), layout)
		},
	}
}

// appendInt96 writes the timestamp of Spark and Impala: nanoseconds in a day, and then the day.
func appendInt96(dst []byte, v parquet.Value) []byte {
	words := v.Int96()
	return appendTime(dst, time.Unix((int64(words[2])-julianEpoch)*secondsPerDay, int64(words[1])<<32|int64(words[0])),
		localLayout+"Z")
}

func appendTime(dst []byte, t time.Time, layout string) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), layout), '"')
}
