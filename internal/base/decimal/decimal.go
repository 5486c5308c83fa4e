// Package decimal reads and writes numbers that have a fixed scale. It never rounds.
package decimal

import (
	"bytes"
	"errors"
	"math/big"
	"math/bits"
	"strconv"
	"strings"
)

// MaxDigits is how many an Int128 always has room for.
const MaxDigits = 38

// Int128 is an integer in two's complement.
type Int128 struct {
	High int64
	Low  uint64
}

// From widens an integer.
func From(n int64) Int128 { return Int128{n >> 63, uint64(n)} }

func (n Int128) negated() Int128 {
	low, borrow := bits.Sub64(0, n.Low, 0)
	return Int128{-n.High - int64(borrow), low}
}

// withDigit appends one to a number that is not negative.
func (n Int128) withDigit(digit byte) Int128 {
	over, low := bits.Mul64(n.Low, 10)
	low, carry := bits.Add64(low, uint64(digit), 0)
	return Int128{n.High*10 + int64(over+carry), low}
}

var powers = func() (p [MaxDigits + 1]Int128) {
	p[0] = From(1)
	for i := range MaxDigits {
		p[i+1] = p[i].withDigit(0)
	}
	return p
}()

// Fits reports whether n has at most so many digits.
func (n Int128) Fits(digits int) bool {
	if n.High < 0 {
		n = n.negated()
	}
	limit := powers[digits]
	return uint64(n.High) < uint64(limit.High) || n.High == limit.High && n.Low < limit.Low
}

// Float returns about the same number.
func (n Int128) Float() float64 {
	return float64(n.High+int64(n.Low>>63))*(1<<64) + float64(int64(n.Low))
}

func (n Int128) String() string {
	if n.High == int64(n.Low)>>63 {
		return strconv.FormatInt(int64(n.Low), 10)
	}
	wide := new(big.Int).Lsh(big.NewInt(n.High), 64)
	return wide.Add(wide, new(big.Int).SetUint64(n.Low)).String()
}

// Append appends an integer, which is given as text, with a point before so many of its last digits.
func Append(dst []byte, integer string, scale int) []byte {
	if scale == 0 {
		return append(dst, integer...)
	}
	digits, negative := strings.CutPrefix(integer, "-")
	if negative {
		dst = append(dst, '-')
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	point := len(digits) - scale
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
}

// The errors of Parse.
var (
	ErrSyntax  = errors.New("it is not a number")
	ErrInexact = errors.New("it would be rounded")
	ErrRange   = errors.New("it is too large")
)

// Parse reads a number such as -12.50 or 1.25e3, and returns it times ten to the scale, in at most so many digits.
func Parse(text []byte, digits, scale int) (n Int128, _ error) {
	negative := len(text) > 0 && text[0] == '-'
	if negative || len(text) > 0 && text[0] == '+' {
		text = text[1:]
	}
	// zeros are owed to n. They are put off, since those at the end may lie beyond the scale.
	size, zeros, point := 0, 0, bytes.IndexByte(text, '.')
	seen := false
	for i, c := range text {
		if seen && c|0x20 == 'e' {
			exponent, err := strconv.ParseInt(string(text[i+1:]), 10, 32)
			if err != nil {
				return n, ErrSyntax
			}
			scale += int(exponent)
			break
		}
		if i == point {
			continue
		} else if c-'0' > 9 {
			return n, ErrSyntax
		}
		seen = true
		if point >= 0 && i > point {
			scale--
		}
		if c == '0' {
			zeros += min(size, 1)
			continue
		}
		for size += zeros + 1; zeros > 0 && size <= MaxDigits; zeros-- {
			n = n.withDigit(0)
		}
		n, zeros = n.withDigit(c-'0'), 0
	}
	switch zeros += scale; {
	case !seen:
		return n, ErrSyntax
	case size == 0:
		return n, nil
	case size+zeros > digits:
		return n, ErrRange
	case zeros < 0:
		return n, ErrInexact
	}
	for range zeros {
		n = n.withDigit(0)
	}
	if negative {
		n = n.negated()
	}
	return n, nil
}
