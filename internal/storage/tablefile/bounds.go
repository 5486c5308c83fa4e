package tablefile

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxBoundBytes is the size of the longest text that is kept in a file's footer.
const maxBoundBytes = 1024

// bounds are the least and greatest values of a chunk, by which the engine skips it.
type bounds struct{ least, greatest schema.Value }

// include takes a vector with no NULLs.
func (b *bounds) include(v *schema.Vector) {
	if v.Len() == 0 || v.Type == schema.JSON {
		return
	}
	least, greatest := v.At(0), v.At(0)
	switch {
	case v.Type.HasBytes():
		for i := range v.Ends {
			if text := v.Bytes(i); bytes.Compare(text, greatest.Bytes) > 0 {
				greatest.Bytes = text
			} else if bytes.Compare(text, least.Bytes) < 0 {
				least.Bytes = text
			}
		}
	case v.Type == schema.Double:
		// Both give NaN if they see one, and put -0 before 0.
		low, high := least.Float(), least.Float()
		for _, word := range v.Words {
			f := math.Float64frombits(uint64(word))
			low, high = min(low, f), max(high, f)
		}
		least, greatest = schema.FloatValue(low), schema.FloatValue(high)
	default:
		least.Word, greatest.Word = slices.Min(v.Words), slices.Max(v.Words)
	}
	if b.least.IsNull() || schema.Compare(least, b.least) < 0 {
		b.least, b.least.Bytes = least, bytes.Clone(least.Bytes)
	}
	if schema.Compare(greatest, b.greatest) > 0 {
		b.greatest, b.greatest.Bytes = greatest, bytes.Clone(greatest.Bytes)
	}
}

// statistics returns the bounds as Parquet stores them, or neither.
func (b bounds) statistics() (least, greatest []byte) {
	if plainSize(b.least.Type) > 0 {
		return appendPlain(nil, b.least), appendPlain(nil, b.greatest)
	}
	switch b.least.Type {
	case schema.Null:
		return nil, nil
	case schema.Boolean:
		return []byte{byte(b.least.Word)}, []byte{byte(b.greatest.Word)}
	case schema.Text, schema.Bytea:
		if len(b.least.Bytes) == 0 || max(len(b.least.Bytes), len(b.greatest.Bytes)) > maxBoundBytes {
			return nil, nil
		}
		return b.least.Bytes, b.greatest.Bytes
	case schema.Double:
		if math.IsNaN(b.greatest.Float()) {
			return nil, nil
		}
		// The format wants a zero to cover both of its signs.
		if b.least.Float() == 0 {
			b.least.Word = math.MinInt64
		}
		if b.greatest.Float() == 0 {
			b.greatest.Word = 0
		}
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(b.least.Word)), binary.LittleEndian.AppendUint64(nil,
		uint64(b.greatest.Word))
}
