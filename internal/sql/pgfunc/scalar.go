package pgfunc

import (
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

func init() {
	fn1("::(text) bool", ParseBool)
	for bits, name := range intNames {
		to := " int" + strconv.Itoa(bits/8)
		rounded := func(numeric string) (int64, error) {
			if !isFinite(numeric) {
				return 0, errNotFinite
			}
			return readInt(roundDigits(numeric, 0), bits)
		}
		fn1("::(text)"+to, func(s string) (int64, error) { return readInt(s, bits) })
		fn1("::(numeric)"+to, rounded)
		fn1("::(jsonb)"+to, fromJSONB(jsonNumber, name, rounded))
	}
	fn1("::(text) float4", func(s string) (float64, error) { return readFloat(s, 32) })
	fn1("::(text) float8", func(s string) (float64, error) { return readFloat(s, 64) })
	fn1("::(float4) text", func(f float64) (string, error) { return FloatText(f, 32), nil })
	fn1("::(float8) text", func(f float64) (string, error) { return FloatText(f, 64), nil })
}

const whiteSpace = " \t\n\r\v\f"

func invalidInput(state, typeName, text string) error {
	return Errorf(state, "invalid input syntax for type %s: %s", typeName, refusal.Excerpt(text))
}

// ParseBool reads a literal, or the value of a setting.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.Trim(text, whiteSpace)) {
	case "t", "tr", "tru", "true", "y", "ye", "yes", "on", "1":
		return true, nil
	case "f", "fa", "fal", "fals", "false", "n", "no", "of", "off", "0":
		return false, nil
	}
	return false, invalidInput(badText, "boolean", text)
}

var (
	intNames   = map[int]string{16: "smallint", 32: "integer", 64: "bigint"}
	floatNames = map[int]string{32: "real", 64: "double precision"}
)

func readInt(text string, bits int) (int64, error) {
	n, err := strconv.ParseInt(strings.Trim(text, whiteSpace), 10, bits)
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, strconv.ErrRange):
		return 0, Errorf(numberOutOfRange, "value %s is out of range for type %s",
			refusal.Excerpt(text), intNames[bits])
	}
	return 0, invalidInput(badText, intNames[bits], text)
}

func readFloat(text string, bits int) (float64, error) {
	number := strings.Trim(text, whiteSpace)
	f, err := strconv.ParseFloat(number, bits)
	if strings.ContainsAny(number, "_xX") || errors.Is(err, strconv.ErrSyntax) {
		return 0, invalidInput(badText, floatNames[bits], text)
	}
	if f == 0 {
		if digits, _, _ := strings.Cut(strings.ToLower(number), "e"); strings.ContainsAny(digits, "123456789") {
			err = strconv.ErrRange
		}
	}
	if err != nil {
		return 0, Errorf(numberOutOfRange, "%s is out of range for type %s", refusal.Excerpt(text), floatNames[bits])
	}
	return f, nil
}

// FloatText gives the fewest digits that read back as f.
func FloatText(f float64, bits int) string {
	switch {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	least, limit := 1e-4, 1e15
	if bits == 32 {
		least, limit = float64(float32(least)), 1e6
	}
	size := math.Abs(f)
	if size == 0 || size >= least && size < limit {
		return strconv.FormatFloat(f, 'f', -1, bits)
	}
	text := strconv.FormatFloat(f, 'e', -1, bits)
	for places := max(1, strings.IndexByte(text, 'e')-strings.IndexAny(text, "123456789")-1); isHalfway(text, f,
		bits); places++ {
		text = strconv.FormatFloat(f, 'e', places, bits)
	}
	return text
}

// isHalfway reports whether the digits for f are just as near to the next float.
// Go writes such digits, and PostgreSQL does not.
func isHalfway(text string, f float64, bits int) bool {
	precision := 53
	if bits == 32 {
		precision = 24
	}
	_, exponent := math.Frexp(f)
	if exponent <= precision {
		return false
	}
	gap, _ := new(big.Rat).SetString(text)
	distance, exact := gap.Sub(gap, new(big.Rat).SetFloat64(f)).Float64()
	return exact && math.Abs(distance) == math.Ldexp(1, exponent-precision-1)
}
