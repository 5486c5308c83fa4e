package pgvalue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// appendBinary appends in the binary format a value that is given as text.
func (c *Codec) appendBinary(dst []byte, oid uint32, text []byte) ([]byte, error) {
	switch t, array := Lookup(oid); {
	case array:
		return c.appendBinaryArray(dst, t.OID, text)
	case t.Category == "S", oid == pgtype.JSONOID:
		return append(dst, text...), nil
	case oid == pgtype.JSONBOID:
		return append(append(dst, 1), text...), nil // its version
	case oid == pgtype.NumericOID && !strings.ContainsAny(string(text), "Nne"):
		return appendNumeric(dst, string(text)), nil
	}
	return c.convert(dst, oid, pgtype.TextFormatCode, text)
}

// convert appends in the other format a value that is no array.
func (c *Codec) convert(dst []byte, oid uint32, from int16, data []byte) ([]byte, error) {
	t, ok := c.types.TypeForOID(oid)
	if !ok {
		return nil, fmt.Errorf("type %d has no binary format here", oid)
	}
	value, err := t.Codec.DecodeValue(c.types, oid, from, data)
	if err != nil {
		return nil, err
	}
	if infinity, ok := value.(pgtype.InfinityModifier); ok {
		value = map[uint32]any{
			pgtype.DateOID:        pgtype.Date{InfinityModifier: infinity, Valid: true},
			pgtype.TimestampOID:   pgtype.Timestamp{InfinityModifier: infinity, Valid: true},
			pgtype.TimestamptzOID: pgtype.Timestamptz{InfinityModifier: infinity, Valid: true},
		}[oid]
	}
	if dst == nil {
		dst = []byte{}
	}
	return c.types.Encode(oid, pgtype.BinaryFormatCode-from, value, dst)
}

// appendNumeric writes a finite one in base 10,000, with no zeros at either end.
func appendNumeric(dst []byte, text string) []byte {
	const width, minus = 4, 0x4000
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	whole = strings.Repeat("0", -len(whole)&(width-1)) + whole
	digits, weight := whole+fraction+strings.Repeat("0", -len(fraction)&(width-1)), len(whole)/width-1
	for strings.HasSuffix(digits, "0000") {
		digits = digits[:len(digits)-width]
	}
	for strings.HasPrefix(digits, "0000") {
		digits, weight = digits[width:], weight-1
	}
	header := [...]int{len(digits) / width, weight, 0, len(fraction)}
	if digits == "" {
		header[1] = 0
	} else if negative {
		header[2] = minus
	}
	for _, n := range header {
		dst = binary.BigEndian.AppendUint16(dst, uint16(n))
	}
	for ; digits != ""; digits = digits[width:] {
		n, _ := strconv.Atoi(digits[:width]) // we wrote them
		dst = binary.BigEndian.AppendUint16(dst, uint16(n))
	}
	return dst
}

// arrayHeader starts the binary format. One with no Dimensions ends before the Length.
type arrayHeader struct{ Dimensions, HasNulls, Item, Length, First uint32 }

const emptyArrayBytes = 12

// appendBinaryArray takes each item by itself, since a Go value would lose the digits and the nulls of JSON.
func (c *Codec) appendBinaryArray(dst []byte, item uint32, text []byte) ([]byte, error) {
	items, err := pgfunc.ParseArray(string(text))
	if err != nil {
		return nil, err
	}
	header, start := arrayHeader{uint32(min(1, len(items))), 0, item, uint32(len(items)), 1}, len(dst)
	if slices.ContainsFunc(items, func(v pgfunc.Value) bool { return v.Null }) {
		header.HasNulls = 1
	}
	if dst, _ = binary.Append(dst, binary.BigEndian, header); len(items) == 0 { // it has a fixed size
		return dst[:start+emptyArrayBytes], nil
	}
	for _, v := range items {
		if dst = binary.BigEndian.AppendUint32(dst, math.MaxUint32); v.Null {
			continue
		}
		start := len(dst)
		if dst, err = c.appendBinary(dst, item, []byte(v.Text)); err != nil {
			return nil, err
		}
		binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	}
	return dst, nil
}

var errBadArray = errors.New("it is not a whole array of one dimension that starts at 1")

// arrayText undoes appendBinaryArray.
func (c *Codec) arrayText(item uint32, data []byte) ([]byte, error) {
	var header arrayHeader
	size, _ := binary.Decode(data, binary.BigEndian, &header) // a short one is left with no dimensions
	if len(data) == emptyArrayBytes || header.Dimensions == 1 && header.Length == 0 {
		return []byte("{}"), nil
	}
	if header.Dimensions != 1 || header.First != 1 {
		return nil, errBadArray
	}
	var items []pgfunc.Value
	for data = data[size:]; len(data) >= 4; {
		size := int(int32(binary.BigEndian.Uint32(data)))
		if data = data[4:]; size > len(data) {
			return nil, errBadArray
		}
		if size < 0 {
			items = append(items, pgfunc.Value{Null: true})
			continue
		}
		text, err := c.Text(item, data[:size])
		if err != nil {
			return nil, err
		}
		items, data = append(items, pgfunc.Value{Text: string(text)}), data[size:]
	}
	if len(data) > 0 || len(items) != int(header.Length) {
		return nil, errBadArray
	}
	return pgfunc.AppendArray(nil, items), nil
}
