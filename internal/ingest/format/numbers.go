package format

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Digits is a way of writing numbers.
type Digits uint8

// The ways. Plain is 1234.5 only.
const (
	Plain Digits = iota
	// DecimalPoint is 1,234.5.
	DecimalPoint
	// DecimalComma is 1.234,5.
	DecimalComma
)

const (
	// minusSign is the typographer's, which some locales use.
	minusSign = "\u2212"
	// groupSpaces mark thousands whatever marks decimals.
	groupSpaces = " '\u00a0\u202f"
)

var digitPatterns = [...]*regexp.Regexp{DecimalPoint: digitPattern(".", ","), DecimalComma: digitPattern(",", ".")}

func digitPattern(decimal, thousand string) *regexp.Regexp {
	return regexp.MustCompile(`^[-` + minusSign + `]?(0|[1-9]\d*|[1-9]\d{0,2}(([` + thousand + `]\d{3})+|([` +
		groupSpaces + `]\d{3})+))` +
		`([` + decimal + `]\d+)?([eE][-+]?\d+)?$`)
}

// plain rewrites a number that is written this way, which is not Plain, as a plain one.
func (d Digits) plain(b []byte) ([]byte, bool) {
	if d == DecimalPoint && isPlainNumber(b) {
		return b, true
	}
	if !digitPatterns[d].Match(b) {
		return b, false
	}
	mark := '.'
	if d == DecimalComma {
		mark = ','
	}
	return bytes.Map(func(r rune) rune {
		switch {
		case r == mark:
			return '.'
		case string(r) == minusSign:
			return '-'
		case strings.ContainsRune("0123456789eE+-", r):
			return r
		}
		return -1
	}, b), true
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// isPlainNumber reports whether b is a number in JSON's grammar, which has no leading zeros or plus sign.
func isPlainNumber(b []byte) bool {
	i := 0
	accept := func(set string) bool {
		ok := i < len(b) && strings.IndexByte(set, b[i]) >= 0
		if ok {
			i++
		}
		return ok
	}
	digits := func() bool {
		start := i
		for i < len(b) && isDigit(b[i]) {
			i++
		}
		return i > start
	}
	if len(b) > 0 && b[0] == '-' {
		i++
	}
	if i < len(b) && b[i] == '0' {
		i++
	} else if !digits() {
		return false
	}
	if i == len(b) {
		return true
	}
	if accept(".") && !digits() {
		return false
	}
	if accept("eE") {
		accept("+-")
		return digits() && i == len(b)
	}
	return i == len(b)
}

// parseInt reads an integer. It takes 3.0 and 1e6, but nothing that would have to be rounded.
func parseInt(b []byte) (int64, bool) {
	if n, ok := parsePlainInt(b); ok {
		return n, true
	}
	whole, ok := bytes.CutSuffix(b, []byte(".0"))
	if ok && isPlainNumber(b) {
		b = whole // common, and exact arithmetic is slow
	}
	if n, err := strconv.ParseInt(string(b), 10, 64); err == nil {
		return n, true
	}
	// The float bounds the exponent, and so the work of exact arithmetic.
	f, ok := parseFloat(b)
	if !ok || len(b) > 64 || !isPlainNumber(b) || f > 1e19 || f < -1e19 {
		return 0, false
	}
	if f == 0 {
		mantissa, _, _ := bytes.Cut(bytes.ToLower(b), []byte("e"))
		return 0, !bytes.ContainsAny(mantissa, "123456789")
	}
	exact, _ := new(big.Rat).SetString(string(b))
	return exact.Num().Int64(), exact.IsInt() && exact.Num().IsInt64()
}

// parsePlainInt reads an integer as programs print it: with no plus sign, and no zero before its digits.
func parsePlainInt(b []byte) (int64, bool) {
	if len(b) < 2 {
		return parseDigits(b)
	}
	// The sign is taken without a branch, which random numbers would mispredict.
	minus := schema.BoolValue(b[0] == '-').Word
	n, ok := parseDigits(b[minus:])
	return n * (1 - 2*minus), ok && b[minus] != '0'
}

// parseDigits is the quick way for the usual integer.
// It takes eight digits at a time, adding them up in pairs, and those in pairs.
func parseDigits(b []byte) (n int64, ok bool) {
	if len(b) == 0 || len(b) > 19 {
		return 0, false
	}
	if len(b) < 8 {
		for _, c := range b {
			if !isDigit(c) {
				return 0, false
			}
			n = n*10 + int64(c-'0')
		}
		return n, true
	}
	// The first word is shifted to have only the digits that the others leave.
	size := uint(len(b)-1)%8 + 1
	n, bad := eightDigits((binary.LittleEndian.Uint64(b) ^ ones*'0') << ((64 - 8*size) & 63))
	for b = b[size:]; len(b) >= 8; b = b[8:] {
		more, wrong := eightDigits(binary.LittleEndian.Uint64(b) ^ ones*'0')
		n, bad = n*1e8+more, bad|wrong
	}
	return n, bad == 0 && n >= 0 // 19 digits can overflow, but not come round again
}

// eightDigits takes a digit's value in each byte. Unless they all have one, bad is not 0.
func eightDigits(word uint64) (n int64, bad uint64) {
	pairs := (word*10 + word>>8) & 0x00ff00ff00ff00ff
	fours := (pairs*100 + pairs>>16) & 0x0000ffff0000ffff
	return int64(uint32(fours*10000 + fours>>32)), (word | (word + ones*6)) & (ones * 0xf0)
}

// doubleDigits is how many digits every DOUBLE holds.
const doubleDigits = 15

// isShortInteger reports whether b is only digits, and so few that a BIGINT and a DOUBLE both hold it.
func isShortInteger(b []byte) bool {
	_, ok := parseDigits(b)
	return ok && len(b) <= doubleDigits
}

func parseFloat(b []byte) (float64, bool) {
	// The whole numbers of a log are in DOUBLE columns.
	n, ok := parseDigits(b)
	if ok && len(b) <= doubleDigits {
		return float64(n), true
	}
	f, err := strconv.ParseFloat(string(b), 64)
	// Go also reads 0x1p4, which in a file is an identifier.
	return f, err == nil && (len(b) < 5 || b[1]|0x20 != 'x' && b[2]|0x20 != 'x') && bytes.IndexByte(b, '_') < 0
}

// fitsDouble reports whether a DOUBLE gives back every digit of a number. It does for
// 0.10000000000000001, which is how programs print the DOUBLE nearest to 0.1.
func fitsDouble(b []byte) bool {
	if len(b) <= doubleDigits && !bytes.ContainsAny(b, "eE") {
		return true
	}
	f, ok := parseFloat(b)
	if !ok {
		return false
	}
	var written, printed [32]byte
	digits := appendSignificant(written[:0], b)
	printsAs := func(precision int) bool {
		return bytes.Equal(digits,
			appendSignificant(printed[:0], strconv.AppendFloat(printed[:0], f, 'e', precision, 64)))
	}
	return printsAs(-1) || printsAs(len(digits)-1)
}

// appendSignificant appends a number's digits, without its exponent and the zeros at either end.
func appendSignificant(dst, number []byte) []byte {
	for _, c := range number {
		if c == 'e' || c == 'E' {
			break
		}
		if isDigit(c) {
			dst = append(dst, c)
		}
	}
	return bytes.Trim(dst, "0")
}

func parseBool(b []byte) (value, ok bool) {
	switch strings.ToLower(string(b)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, true
	case "false", "f", "no", "n", "off", "0":
		return false, true
	}
	return false, false
}

// isNullWord reports whether b is how some program writes a missing value.
func isNullWord(b []byte) bool {
	switch string(b) {
	case "NULL", "null", "NA", "N/A", "n/a", "#N/A", "None", `\N`, "-":
		return true
	}
	return false
}
