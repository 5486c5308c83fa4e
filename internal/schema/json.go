package schema

import (
	"math"
	"strconv"
)

// IsFinite reports whether f is neither NaN nor an infinity.
func IsFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }

// AppendFloat appends the shortest text that reads back as f.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case size < 1<<24 && f == math.Trunc(f) && (f != 0 || !math.Signbit(f)): // as most gauges are
		return strconv.AppendInt(dst, int64(f), 10)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

// AppendJSONFloat is AppendFloat with quotes around NaN and the infinities.
func AppendJSONFloat(dst []byte, f float64, bits int) []byte {
	if IsFinite(f) {
		return AppendFloat(dst, f, bits)
	}
	return append(AppendFloat(append(dst, '"'), f, bits), '"')
}

// AppendJSON appends v as JSON. What JSON lacks is a string: a time, a UUID, a BYTEA, NaN or an infinity.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.Type {
	case Null:
		return append(dst, "null"...)
	case BigInt:
		return strconv.AppendInt(dst, v.Word, 10)
	case Text:
		return AppendJSONString(dst, v.Bytes)
	case Double:
		return AppendJSONFloat(dst, v.Float(), 64)
	case Timestamp, Date:
		if sign := v.Infinity(); sign != 0 {
			return AppendJSONFloat(dst, math.Inf(sign), 64)
		}
		fallthrough
	case UUID:
		return append(v.AppendText(append(dst, '"')), '"')
	case Bytea:
		return AppendJSONString(dst, v.AppendText(nil))
	}
	return v.AppendText(dst)
}

// AppendJSONString appends UTF-8 text as a JSON string.
func AppendJSONString[T string | []byte](dst []byte, text T) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(dst, text[start:i]...)
		start = i + 1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}
