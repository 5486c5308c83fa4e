package pgvalue

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// epochMicros is 2000-01-01, from which binary times count.
const epochMicros = 946_684_800_000_000

// Codec converts values for one session.
type Codec struct {
	// Zone is that in which instants are written as text.
	Zone *time.Location
	// ISOIntervals has intervals written as P1DT2H.
	ISOIntervals bool
	types        *pgtype.Map
}

// NewCodec returns one that writes times in UTC.
func NewCodec() *Codec { return &Codec{Zone: time.UTC, types: pgtype.NewMap()} }

// Encoder appends a cell of the current row, which is not NULL.
type Encoder func(dst []byte) ([]byte, error)

// Encoder returns that for a column which the client takes to be of the type oid.
func (c *Codec) Encoder(rows *query.Answer, column int, oid uint32, inBinary bool) Encoder {
	actual, style := OID(rows.Columns[column].Type), *c
	style.ISOIntervals = c.ISOIntervals && !inBinary // which is made from the usual text
	text := func(dst []byte) ([]byte, error) { return style.appendText(dst, rows, column, actual) }
	switch {
	case !inBinary, oid == pgtype.TextOID, oid == pgtype.JSONOID:
		return text
	case oid == pgtype.JSONBOID:
		return func(dst []byte) ([]byte, error) { return text(append(dst, 1)) } // its version
	case oid != actual:
	case rows.Columns[column].Type == "BIGINT", oid == pgtype.Float8OID:
		return func(dst []byte) ([]byte, error) {
			return binary.BigEndian.AppendUint64(dst, uint64(rows.Int(column))), nil
		}
	case oid == pgtype.UUIDOID, oid == pgtype.ByteaOID:
		return func(dst []byte) ([]byte, error) { return append(dst, rows.Bytes(column)...), nil }
	case oid == pgtype.TimestamptzOID, oid == pgtype.TimestampOID:
		return func(dst []byte) ([]byte, error) {
			micros := rows.Int(column)
			switch micros {
			case math.MaxInt64:
			case -math.MaxInt64:
				micros = math.MinInt64
			default:
				micros -= epochMicros
			}
			return binary.BigEndian.AppendUint64(dst, uint64(micros)), nil
		}
	}
	var scratch []byte
	return func(dst []byte) (_ []byte, err error) {
		if scratch, err = text(scratch[:0]); err != nil {
			return nil, err
		}
		return c.appendBinary(dst, oid, scratch)
	}
}

func (c *Codec) appendText(dst []byte, rows query.Rows, column int, oid uint32) ([]byte, error) {
	switch oid {
	case pgtype.TextOID, pgtype.TimeOID:
		return append(dst, withoutNULs(rows.Bytes(column))...), nil
	case pgtype.UUIDOID:
		return schema.Value{Type: schema.UUID, Bytes: rows.Bytes(column)}.AppendText(dst), nil
	case pgtype.IntervalOID:
		return append(dst, c.interval(string(rows.Bytes(column)))...), nil
	case pgtype.ByteaOID:
		return appendBytea(dst, rows.Bytes(column)), nil
	case pgtype.Float8OID:
		return append(dst, pgfunc.FloatText(math.Float64frombits(uint64(rows.Int(column))), 64)...), nil
	case pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		t, infinity := rows.Time(column)
		if infinity != 0 {
			return append(dst, map[int]string{1: "infinity", -1: "-infinity"}[infinity]...), nil
		}
		return appendTime(dst, t, oid, c.Zone), nil
	}
	// The others are written much as in JSON.
	start := len(dst)
	dst = rows.AppendJSON(dst, column)
	switch oid {
	case pgtype.JSONOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID:
		return dst, nil
	case pgtype.BoolOID:
		return dst[:start+1], nil
	case pgtype.Float4OID:
		return append(dst[:start], floatText(string(dst[start:]), 32)...), nil
	}
	var items []json.RawMessage
	if err := json.Unmarshal(bytes.Clone(dst[start:]), &items); err != nil {
		return nil, err
	}
	item, _ := Lookup(oid)
	return c.appendArray(dst[:start], items, item.OID), nil
}

// withoutNULs marks them as bytes that are no text. PostgreSQL's text has none, so libpq would end it at the first.
func withoutNULs(text []byte) []byte {
	if bytes.IndexByte(text, 0) < 0 {
		return text
	}
	return bytes.ReplaceAll(text, []byte{0}, []byte("\ufffd"))
}

// floatText takes a float as it is written in JSON.
func floatText(text string, bits int) string {
	f, _ := strconv.ParseFloat(strings.Trim(text, `"`), bits) // we wrote it
	return pgfunc.FloatText(f, bits)
}

func (c *Codec) appendArray(dst []byte, items []json.RawMessage, oid uint32) []byte {
	values := make([]pgfunc.Value, len(items))
	for i, item := range items {
		var text string
		switch {
		case string(item) == "null":
			values[i].Null = true
		case oid == pgtype.BoolOID:
			text = string(item[:1])
		case oid == pgtype.Float4OID || oid == pgtype.Float8OID:
			text = floatText(string(item), 8*int(Size(oid)))
		case json.Unmarshal(item, &text) != nil:
			text = string(item)
		case oid == pgtype.ByteaOID:
			var v schema.Value
			_ = v.Parse(schema.Bytea, []byte(text)) // we wrote it
			text = string(appendBytea(nil, v.Bytes))
		case oid == pgtype.IntervalOID:
			text = c.interval(text)
		case oid == pgtype.DateOID || oid == pgtype.TimestampOID || oid == pgtype.TimestamptzOID:
			if micros, ok := schema.ParseISOTime([]byte(text), time.UTC); ok {
				text = string(appendTime(nil, time.UnixMicro(micros).UTC(), oid, c.Zone))
			}
			text = strings.Replace(text, "Infinity", "infinity", 1)
		}
		values[i].Text = string(withoutNULs([]byte(text)))
	}
	return pgfunc.AppendArray(dst, values)
}

// Time returns an instant as a timestamptz is written.
func (c *Codec) Time(t time.Time) string {
	return string(appendTime(nil, t, pgtype.TimestamptzOID, c.Zone))
}

// appendTime takes a time in UTC.
func appendTime(dst []byte, t time.Time, oid uint32, zone *time.Location) []byte {
	layout := "-01-02 15:04:05.999999"
	switch oid {
	case pgtype.DateOID:
		layout = "-01-02"
	case pgtype.TimestamptzOID:
		t = t.In(zone)
		switch _, offset := t.Zone(); {
		case offset%3600 == 0:
			layout = "-01-02 15:04:05.999999-07"
		case offset%60 == 0:
			layout = "-01-02 15:04:05.999999-07:00"
		default:
			layout = "-01-02 15:04:05.999999-07:00:00"
		}
	}
	year, era := t.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	for unit := 1000; unit > year; unit /= 10 {
		dst = append(dst, '0')
	}
	return append(t.AppendFormat(strconv.AppendInt(dst, int64(year), 10), layout), era...)
}

// interval takes the engine's spelling.
// PostgreSQL's has -1 in the plural, and a plus on a part that follows a negative one.
func (c *Codec) interval(text string) string {
	words, afterMinus := strings.Fields(strings.Replace(text, "month", "mon", 1)), false
	if c.ISOIntervals {
		return isoInterval(words)
	}
	for i := 0; i < len(words); i += 2 {
		negative := words[i][0] == '-'
		if words[i] == "-1" {
			words[i+1] = strings.TrimSuffix(words[i+1], "s") + "s"
		} else if afterMinus && !negative {
			words[i] = "+" + words[i]
		}
		afterMinus = negative
	}
	return strings.Join(words, " ")
}

// isoInterval takes numbers with their units, and then perhaps hours:minutes:seconds.
func isoInterval(words []string) string {
	var days, clock string
	for ; len(words) > 1; words = words[2:] {
		days += words[0] + strings.ToUpper(words[1][:1])
	}
	last := strings.Join(words, "")
	unsigned := strings.TrimPrefix(last, "-")
	for i, n := range strings.Split(unsigned, ":") {
		n = strings.TrimPrefix(n, "0")
		if n != "" && n != "0" {
			clock = cmp.Or(clock, "T") + strings.TrimSuffix(last, unsigned) + n + "HMS"[i:i+1]
		}
	}
	return "P" + cmp.Or(days+clock, "T0S")
}
