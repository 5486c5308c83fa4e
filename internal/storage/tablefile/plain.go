package tablefile

import (
	"encoding/binary"
	"math"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// These types are narrower in a file than in memory, or have no lengths there. Their sizes are those of Iceberg.
// The differences of 32-bit values are encoded just as those of words are, since ours never overflow.

func isInt32(t schema.Type) bool { return t == schema.Date || t.IsDecimal() && t.Precision() <= 9 }

// plainSize returns the bytes of a value of such a type, or 0 for any other.
func plainSize(t schema.Type) int {
	switch {
	case isInt32(t):
		return 4
	case t.IsDecimal() && t.HasBytes():
		return int(float64(t.Precision())*math.Log2(10)+1)/8 + 1
	}
	return t.FixedSize()
}

// signBit is flipped in the first byte of a DECIMAL in memory.
const signBit = 0x80

func appendPlain(dst []byte, v schema.Value) []byte {
	if !v.Type.HasBytes() {
		return binary.LittleEndian.AppendUint32(dst, uint32(v.Word))
	}
	start, spare := len(dst), len(v.Bytes)-plainSize(v.Type)
	dst = append(dst, v.Bytes[spare:]...)
	if v.Type.IsDecimal() && spare == 0 {
		dst[start] ^= signBit
	}
	return dst
}

// setPlain undoes appendPlain for a value that has its type, and reuses its bytes.
func setPlain(v *schema.Value, stored []byte) {
	if !v.Type.HasBytes() {
		v.Word = int64(int32(binary.LittleEndian.Uint32(stored)))
		return
	}
	for v.Bytes = v.Bytes[:0]; len(v.Bytes)+len(stored) < v.Type.FixedSize(); {
		v.Bytes = append(v.Bytes, byte(int8(stored[0])>>7))
	}
	if v.Bytes = append(v.Bytes, stored...); v.Type.IsDecimal() {
		v.Bytes[0] ^= signBit
	}
}
