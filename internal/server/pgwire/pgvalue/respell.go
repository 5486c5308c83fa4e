package pgvalue

import (
	"bytes"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// Respeller turns PostgreSQL's text for a value into text from which an upload takes the same value.
type Respeller struct {
	zoneName string
	zone     *time.Location
	clocks   schema.Clocks
	now      time.Time
	made     []byte
}

// NewRespeller takes a session's zone, with the setting that names it, and the time that 'now' means.
func NewRespeller(zoneName string, zone *time.Location, now time.Time) *Respeller {
	return &Respeller{zoneName: zoneName, zone: zone, clocks: schema.ClocksOf(zone), now: now}
}

// Reset lets it use again the memory of the texts that it has returned.
func (r *Respeller) Reset() { r.made = r.made[:0] }

// Respell is for any type but TEXT. The usual spellings are passed on, since to parse them twice would slow a COPY.
func (r *Respeller) Respell(t schema.Type, text []byte) ([]byte, error) {
	switch {
	case t.IsList():
		return r.list(t.Item(), text)
	case t.IsDecimal() && isPlainNumber(text, 1):
		return text, nil
	case t.IsDecimal():
		number, err := pgfunc.ParseNumeric(string(text))
		return []byte(number), err
	}
	name := "json"
	switch t {
	case schema.Boolean:
		name = "bool"
		if string(text) == "t" || string(text) == "f" || string(text) == "true" || string(text) == "false" {
			return text, nil
		}
	case schema.BigInt:
		if name = "int8"; isPlainNumber(text, 0) {
			return text, nil
		}
	case schema.Double:
		if name = "float8"; isPlainNumber(text, 1) {
			return text, nil
		}
	case schema.Timestamp:
		return r.time(text)
	case schema.Date:
		if name = "date"; new(schema.Value).Parse(t, text) == nil {
			return text, nil
		}
	case schema.UUID:
		if new(schema.Value).Parse(t, text) == nil {
			return text, nil
		}
		digits, err := pgfunc.ParseUUID(string(text))
		return []byte(digits), err
	case schema.Bytea:
		if schema.IsHexBytea(text) {
			return text, nil
		}
		data, err := ParseBytea(string(text))
		return appendBytea(nil, data), err
	default:
		if len(bytes.TrimSpace(text)) > 0 { // an upload checks it
			return text, nil
		}
	}
	parsed, err := pgfunc.Parse(name, string(text), r.zoneName, r.now)
	return []byte(parsed), err
}

func (r *Respeller) list(item schema.Type, text []byte) ([]byte, error) {
	if item == schema.Text && bytes.HasPrefix(text, []byte("{")) { // an upload checks it
		return text, nil
	}
	items, err := pgfunc.ParseArray(string(text))
	for i := 0; i < len(items) && err == nil && item != schema.Text; i++ {
		if !items[i].Null {
			text, err = r.Respell(item, []byte(items[i].Text))
			items[i].Text = string(text)
		}
	}
	return pgfunc.AppendArray(nil, items), err
}

// isPlainNumber reports whether text is a few digits, with perhaps a minus, no needless zero,
// and up to so many points between them.
func isPlainNumber(text []byte, points int) bool {
	text = bytes.TrimPrefix(text, []byte("-"))
	for i, c := range text {
		if c == '.' && points > 0 && i > 0 && i < len(text)-1 {
			points--
		} else if c < '0' || c > '9' || i == 1 && text[0] == '0' {
			return false
		}
	}
	return len(text) > 0 && len(text) < 40
}

var errTimeRange = errors.New("a stored time is in the years 1 to 9999")

func (r *Respeller) time(text []byte) ([]byte, error) {
	// PostgreSQL rounds a longer fraction, where an upload cuts it off.
	tail := text[min(len(text), len(time.DateTime)):]
	exact := len(tail)-len(bytes.TrimLeft(tail, ".0123456789")) <= len(".999999")
	micros, ok := schema.ParseISOTime(text, time.UTC)
	if ok && exact {
		if r.zone == time.UTC || schema.HasOffset(text) {
			return text, nil
		}
		start := len(r.made)
		r.made = time.UnixMicro(r.clocks(micros)).UTC().AppendFormat(r.made, time.RFC3339Nano)
		return r.made[start:], nil
	}
	parsed, err := pgfunc.Parse("timestamptz", string(text), r.zoneName, r.now)
	_, ok = schema.ParseISOTime([]byte(parsed), time.UTC)
	if err == nil && !ok {
		err = errTimeRange
	}
	return []byte(parsed), err
}
