package pgvalue

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Param is a parameter, as text.
type Param struct {
	// OID is 0 until its type is known.
	OID  uint32
	Text string
	Null bool
}

// Param decodes one, which is NULL if data is nil.
func (c *Codec) Param(oid uint32, inBinary bool, data []byte) (p Param, err error) {
	if p = (Param{OID: oid, Null: data == nil}); p.Null {
		return p, nil
	}
	if inBinary {
		if data, err = c.Text(oid, data); err != nil {
			return p, err
		}
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return p, errors.New("it is not UTF-8 text without NUL bytes")
	}
	p.Text = string(data)
	return p, nil
}

// plainBinary decodes the commonest types.
func plainBinary(oid uint32, data []byte) (schema.Value, bool) {
	if len(data) != 8 {
		return schema.Value{}, false
	}
	switch word := int64(binary.BigEndian.Uint64(data)); oid {
	case pgtype.Int8OID:
		return schema.IntValue(word), true
	case pgtype.Float8OID:
		return schema.Value{Type: schema.Double, Word: word}, true
	case pgtype.TimestamptzOID:
		return schema.Value{
			Type: schema.Timestamp, Word: word + epochMicros,
		}, word > math.MinInt64 && word < math.MaxInt64-epochMicros
	}
	return schema.Value{}, false
}

// Text returns a value that is in the binary format as text.
func (c *Codec) Text(oid uint32, data []byte) ([]byte, error) {
	if v, ok := plainBinary(oid, data); ok {
		return v.AppendText(nil), nil
	}
	t, array := Lookup(oid)
	switch {
	case oid == pgtype.JSONBOID:
		return bytes.TrimPrefix(data, []byte{1}), nil // its version
	case array:
		return c.arrayText(t.OID, data)
	case t.Category == "S", oid == pgtype.JSONOID, oid == pgtype.UnknownOID:
		return data, nil
	}
	text, err := c.convert(nil, oid, pgtype.BinaryFormatCode, data)
	if err != nil {
		return nil, fmt.Errorf("it is not in the binary format of its type: %w", err)
	}
	return text, nil
}

// Field returns as text a binary field of a COPY.
// It goes by the field's size, since clients send the type that the column was declared with.
func (c *Codec) Field(column schema.Type, data []byte) ([]byte, error) {
	oid := OID(column.String())
	switch {
	case column == schema.JSON:
		oid = pgtype.JSONBOID
	case column == schema.BigInt && len(data) == 2:
		oid = pgtype.Int2OID
	case column == schema.BigInt && len(data) == 4:
		oid = pgtype.Int4OID
	case column == schema.Double && len(data) == 4:
		oid = pgtype.Float4OID
	case column.IsList() && len(data) >= emptyArrayBytes: // an array names the type of its items
		if item, _ := Lookup(binary.BigEndian.Uint32(data[8:])); item.OID != 0 {
			oid = item.ArrayOID
		}
	}
	return c.Text(oid, data)
}
