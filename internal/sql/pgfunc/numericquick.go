package pgfunc

import (
	"math/bits"
	"strconv"
	"strings"
)

// Division and sums are done for each row of large tables, where package big would take ten times as long.

var powersOfTen = func() (powers [19]int64) {
	for i, power := 0, int64(1); i < len(powers); i, power = i+1, power*10 {
		powers[i] = power
	}
	return powers
}()

// smallNumber is a numeric above or below zero that has at most 18 digits.
type smallNumber struct {
	digits   int64
	scale    int
	negative bool
}

func parseSmall(numeric string) (n smallNumber, ok bool) {
	numeric, n.negative = strings.CutPrefix(numeric, "-")
	if len(numeric) > 18 || !isFinite(numeric) {
		return n, false
	}
	for i, c := range []byte(numeric) {
		if c == '.' {
			n.scale = len(numeric) - 1 - i
		} else {
			n.digits = n.digits*10 + int64(c-'0')
		}
	}
	return n, n.digits > 0
}

// leading is as for a number.
func (n smallNumber) leading() (group int64, place int) {
	length := 1
	for n.digits >= powersOfTen[length] {
		length++
	}
	place = (length - 1 - n.scale) >> 2
	if below := n.scale + 4*place; below < 0 {
		return n.digits * powersOfTen[-below], place
	}
	return n.digits / powersOfTen[n.scale+4*place], place
}

// smallQuotient is number.over by long division, in steps of 18 digits.
func smallQuotient(dividend, divisor string) (string, bool) {
	a, okA := parseSmall(dividend)
	b, okB := parseSmall(divisor)
	if !okA || !okB {
		return "", false
	}
	group, place := a.leading()
	divisorGroup, divisorPlace := b.leading()
	if place -= divisorPlace; group <= divisorGroup {
		place--
	}
	scale := max(0, leastDigits-4*place, a.scale, b.scale)
	// The zeros in front take a carry, and stand before the point of a small quotient.
	digits := strconv.AppendInt(append(make([]byte, 0, 96), "00000000000000000000"...), a.digits/b.digits, 10)
	rest, by := uint64(a.digits%b.digits), uint64(b.digits)
	for wanted := scale + 1 + b.scale - a.scale; wanted > 0; wanted -= 18 {
		var step uint64
		high, low := bits.Mul64(rest, uint64(powersOfTen[min(wanted, 18)]))
		step, rest = bits.Div64(high, low, by)
		digits = appendPadded(digits, int64(step), min(wanted, 18))
	}
	return roundOffLast(a.negative != b.negative, digits, scale), true
}

// The engine adds numerics up as limbs: integers of 18 digits each. After those come the scale, and 1 for a NaN.
const limbDigits, wholeLimbs, limbCount = 18, 2, 5

func limbs(numeric string) ([]Value, error) {
	parts := make([]Value, limbCount+2)
	if numeric == notANumber {
		parts[limbCount+1].Word = 1
		return parts, nil
	}
	digits, negative := strings.CutPrefix(numeric, "-")
	whole, fraction, _ := strings.Cut(digits, ".")
	if !isFinite(numeric) || len(whole) > wholeLimbs*limbDigits || len(fraction) > (limbCount-wholeLimbs)*limbDigits {
		return nil, Errorf(notSupported,
			"a sum takes numerics of up to 36 digits before the point and 54 after it; round them, or cast to float8")
	}
	add := func(place int, digit byte) {
		parts[place/limbDigits].Word += int64(digit-'0') * powersOfTen[limbDigits-1-place%limbDigits]
	}
	for i, digit := range []byte(whole) {
		add(wholeLimbs*limbDigits-len(whole)+i, digit)
	}
	for i, digit := range []byte(fraction) {
		add(wholeLimbs*limbDigits+i, digit)
	}
	for i := 0; negative && i < limbCount; i++ {
		parts[i].Word = -parts[i].Word
	}
	parts[limbCount].Word = int64(len(fraction))
	return parts, nil
}

// fromLimbs takes the sum of each limb, and the greatest of the other two parts.
func fromLimbs(parts []Value) (string, error) {
	switch {
	case parts[0].Null:
		return "", errNull
	case parts[limbCount+1].Text != "0":
		return notANumber, nil
	}
	sum := wholeNumber(0)
	for i, limb := range parts[:limbCount] {
		sum = sum.plus(number{parseNumber(limb.Text).digits, (i + 1 - wholeLimbs) * limbDigits})
	}
	scale, err := strconv.Atoi(parts[limbCount].Text)
	return sum.truncated(scale).String(), err
}
