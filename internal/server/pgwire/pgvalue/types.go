// Package pgvalue converts between Hitherto's values and PostgreSQL's, in both of the protocol's formats.
package pgvalue

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Type is one of PostgreSQL's.
type Type struct {
	OID, ArrayOID uint32
	// Name is as in pg_type, and Spelling as people write it.
	Name, Spelling string
	// Size is in bytes, or -1 if it varies.
	Size     int16
	Category string
	// engine lists the engine's types that are sent as this one.
	engine string
}

// Types are those that answers have or parameters take, other than arrays.
var Types = []Type{
	{pgtype.BoolOID, pgtype.BoolArrayOID, "bool", "boolean", 1, "B", "BOOLEAN"},
	{pgtype.ByteaOID, pgtype.ByteaArrayOID, "bytea", "bytea", -1, "U", "BYTEA BLOB"},
	{pgtype.NameOID, pgtype.NameArrayOID, "name", "name", 64, "S", ""},
	{pgtype.Int8OID, pgtype.Int8ArrayOID, "int8", "bigint", 8, "N", "BIGINT UINTEGER"},
	{pgtype.Int2OID, pgtype.Int2ArrayOID, "int2", "smallint", 2, "N", "SMALLINT TINYINT UTINYINT"},
	{pgtype.Int4OID, pgtype.Int4ArrayOID, "int4", "integer", 4, "N", "INTEGER USMALLINT"},
	{pgtype.TextOID, pgtype.TextArrayOID, "text", "text", -1, "S", "TEXT"},
	{pgtype.OIDOID, pgtype.OIDArrayOID, "oid", "oid", 4, "N", ""},
	{pgtype.JSONOID, pgtype.JSONArrayOID, "json", "json", -1, "U", "JSON"},
	{pgtype.Float4OID, pgtype.Float4ArrayOID, "float4", "real", 4, "N", "FLOAT"},
	{pgtype.Float8OID, pgtype.Float8ArrayOID, "float8", "double precision", 8, "N", "DOUBLE"},
	{pgtype.BPCharOID, pgtype.BPCharArrayOID, "bpchar", "character", -1, "S", ""},
	{pgtype.VarcharOID, pgtype.VarcharArrayOID, "varchar", "character varying", -1, "S", ""},
	{pgtype.DateOID, pgtype.DateArrayOID, "date", "date", 4, "D", "DATE"},
	{pgtype.TimeOID, pgtype.TimeArrayOID, "time", "time without time zone", 8, "D", "TIME"},
	{pgtype.TimestampOID, pgtype.TimestampArrayOID, "timestamp", "timestamp without time zone", 8, "D", "TIMESTAMP"},
	{
		pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID, "timestamptz", "timestamp with time zone",
		8, "D", "TIMESTAMPTZ",
	},
	{pgtype.IntervalOID, pgtype.IntervalArrayOID, "interval", "interval", 16, "T", "INTERVAL"},
	{pgtype.NumericOID, pgtype.NumericArrayOID, "numeric", "numeric", -1, "N", "DECIMAL HUGEINT UBIGINT"},
	{pgtype.UUIDOID, pgtype.UUIDArrayOID, "uuid", "uuid", 16, "U", "UUID"},
	{pgtype.JSONBOID, pgtype.JSONBArrayOID, "jsonb", "jsonb", -1, "U", ""},
}

var byEngineName = func() map[string]Type {
	types := map[string]Type{}
	for _, t := range Types {
		for name := range strings.FieldsSeq(t.engine) {
			types[name] = t
		}
	}
	return types
}()

// OID returns the type as which one of the engine's is sent. Lists that PostgreSQL has no array for are JSON.
func OID(engineType string) uint32 {
	item, isList := strings.CutSuffix(engineType, "[]")
	name, _, _ := strings.Cut(item, "(")
	switch t, known := byEngineName[name]; {
	case isList && (strings.HasSuffix(item, "]") || !known || name == "JSON"):
		return pgtype.JSONOID
	case isList:
		return t.ArrayOID
	case known:
		return t.OID
	}
	return pgtype.TextOID
}

// Modifier returns the typmod of a column with one of the engine's types: a DECIMAL's size, or else -1.
func Modifier(engineType string) int {
	if t, _ := schema.ParseType(engineType); t.Item().IsDecimal() {
		return t.Precision()<<16 + t.Scale() + ModifierBase
	}
	return -1
}

// ModifierBase is added to every one.
const ModifierBase = 4

// Lookup returns the type with an OID, or that of the items of an array with it. For any other it is the zero Type.
func Lookup(oid uint32) (t Type, array bool) {
	if i := slices.IndexFunc(Types, func(t Type) bool { return t.OID == oid || t.ArrayOID == oid }); i >= 0 {
		t = Types[i]
	}
	return t, oid != 0 && t.ArrayOID == oid
}

// Size returns that of any type.
func Size(oid uint32) int16 {
	t, array := Lookup(oid)
	if t.OID != 0 && !array {
		return t.Size
	}
	return -1
}

// Fits reports whether every value of one type can be sent as another, which was announced.
func Fits(announced, actual uint32) bool {
	widths := []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float8OID, pgtype.NumericOID}
	from, to := slices.Index(widths, actual), slices.Index(widths, announced)
	return announced == actual || announced == pgtype.TextOID || from >= 0 && from < to && announced != pgtype.Float8OID
}
