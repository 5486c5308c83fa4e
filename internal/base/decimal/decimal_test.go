package decimal

import (
	"errors"
	"math/big"
	"regexp"
	"strings"
	"testing"
)

var number = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?(\d+))?$`)

// FuzzParse compares it with rational numbers.
func FuzzParse(f *testing.F) {
	nines := strings.Repeat("9", MaxDigits)
	for _, text := range append(strings.Fields(`0 -0.0 +1. .5 -12.50 0012.3400 1e2 1.25E-1 100e-2 0e999 1e39 1e-39
		. - e1 1e 1e+ 1..2 1e1.5 1,5 NaN 0x10 1_0 18446744073709551616 -9223372036854775808 1e9999999999`),
		"", " 1", nines, "-"+nines, nines+"9", "."+nines, nines+"00e-2", "1"+strings.Repeat("0", 80)+"1") {
		for _, size := range [][2]uint8{{38, 0}, {38, 38}, {4, 2}, {1, 0}, {20, 1}} {
			f.Add(text, size[0], size[1])
		}
	}
	f.Fuzz(func(t *testing.T, text string, digits, scale uint8) {
		digits %= MaxDigits + 1
		n, err := Parse([]byte(text), int(digits), int(scale))
		parts := number.FindStringSubmatch(text)
		if parts == nil && !errors.Is(err, ErrSyntax) {
			t.Fatalf("%q gave %v, %v", text, n, err)
		} else if parts == nil || len(parts[3]) > 3 {
			return
		}
		power := func(n uint8) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
		want, _ := new(big.Rat).SetString(text)
		want.Mul(want, new(big.Rat).SetInt(power(scale)))
		fits := want.IsInt() && want.Num().CmpAbs(power(digits)) < 0
		if fits != (err == nil) || fits && (n.String() != want.RatString() || !n.Fits(int(digits))) {
			t.Errorf("%q in (%d, %d) gave %v, %v", text, digits, scale, n, err)
		}
	})
}
