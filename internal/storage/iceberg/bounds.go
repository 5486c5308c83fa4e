package iceberg

import (
	"encoding/binary"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// maxBoundBytes keeps long keys from swelling a manifest, which every query reads.
const maxBoundBytes = 256

// addBounds gives the ranges that are known without opening the file:
// of the order's first column, and of the time column.
func (d *dataFile) addBounds(t Table, f tablefile.File) {
	first := schema.SeqColumn
	if len(t.Order) > 0 && f.Traits.Layout != tablefile.Unordered {
		first = t.Order[0]
	}
	visible := func(column int) bool { return column != schema.SeqColumn && !t.Definition.Columns[column].Dropped }
	// NULL sorts first, and then hides the least value.
	if visible(first) && len(f.Min) > 0 && !f.Min[0].IsNull() {
		d.addRange(tablefile.FieldID(t.Definition, first), f.Min[0], f.Max[0], false)
	}
	times := f.Times
	if times != nil && visible(times.Column) && times.Least <= times.Greatest &&
		(times.Column != first || times.Nulls) {
		least, greatest := schema.Value{Type: schema.Timestamp, Word: times.Least}, schema.Value{
			Type: schema.Timestamp, Word: times.Greatest,
		}
		d.addRange(tablefile.FieldID(t.Definition, times.Column), least, greatest, times.Nulls)
	}
}

func (d *dataFile) addRange(id int, least, greatest schema.Value, nulls bool) {
	if !nulls {
		d.NullCounts = append(d.NullCounts, perField[int64]{id, 0})
	}
	// Iceberg orders doubles otherwise: -0 comes before 0, and NaN is never a bound.
	// Its readers disagree on the order of UUIDs.
	agreed := least.Type != schema.Double && least.Type != schema.UUID
	if agreed && max(len(least.Bytes), len(greatest.Bytes)) <= maxBoundBytes {
		d.LowerBounds = append(d.LowerBounds, perField[[]byte]{id, boundBytes(least)})
		d.UpperBounds = append(d.UpperBounds, perField[[]byte]{id, boundBytes(greatest)})
	}
}

func boundBytes(v schema.Value) []byte {
	if v.Type.IsDecimal() { // in as few bytes as keep its sign
		n := v.Int128()
		b := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(n.High)), n.Low)
		for len(b) > 1 && int8(b[0]) == int8(b[1])>>7 {
			b = b[1:]
		}
		return b
	}
	switch v.Type {
	case schema.Text, schema.Bytea:
		return v.Bytes
	case schema.Date:
		return binary.LittleEndian.AppendUint32(nil, uint32(v.Word))
	case schema.Boolean:
		return []byte{byte(v.Word)}
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(v.Word))
}
