// Package decimal writes numbers that have a fixed scale.
package decimal

import "strings"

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
