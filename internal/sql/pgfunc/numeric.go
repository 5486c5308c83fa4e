package pgfunc

import (
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

func init() {
	fn1("::(text) numeric", ParseNumeric)
	fn1("::(float8) numeric", func(f float64) (string, error) { return floatNumeric(f, 15) })
	fn1("::(float4) numeric", func(f float64) (string, error) { return floatNumeric(f, 6) })
	for name, f := range map[string]func(a, b number) number{"+": number.plus, "-": number.minus, "*": number.times} {
		fn2(name+"(numeric, numeric) numeric", onNumbers(func(a, b number) (number, error) { return f(a, b), nil }))
	}
	for name, f := range map[string]func(a, b number) (number, error){
		"%": number.remainder, "div": number.wholeQuotient, "^": power, "log": logarithm,
	} {
		fn2(name+"(numeric, numeric) numeric", onNumbers(f))
	}
	divide := onNumbers(number.over)
	fn2("/(numeric, numeric) numeric", func(a, b string) (string, error) {
		if quotient, ok := smallQuotient(a, b); ok {
			return quotient, nil
		}
		return divide(a, b)
	})
	for name, f := range map[string]func(number) number{
		"floor": func(n number) number { return number{new(big.Int).Div(n.digits, tenTo(n.scale)), 0} },
		"ceil": func(n number) number {
			return number{new(big.Int).Div(n.negated().digits, tenTo(n.scale)), 0}.negated()
		},
		"trim_scale": number.trimmed,
	} {
		fn1(name+"(numeric) numeric", func(n string) (string, error) { return ifFinite(n, f) })
	}
	fn2("round(numeric, int4) numeric", round)
	fn2("trunc(numeric, int4) numeric", toPlaces(number.truncated))
	fn3("_fit_numeric(numeric, int4, int4) numeric", fit)
	fn3("generate_series(numeric, numeric, numeric) setof numeric", numberSeries)
	fn1("_sort_key(numeric) text", numericKey)
	fn1("_limbs(numeric) int8[]", limbs)
	fn1("_from_limbs(text[]) numeric", fromLimbs)
	fnN("_spread(int8, numeric, numeric, bool, bool) numeric", spread)
}

const (
	notANumber = "NaN"
	// A quotient, a root or a logarithm has at least leastDigits, and at most mostPlaces after its point.
	leastDigits, mostPlaces = 16, 1000
)

var (
	errNotFinite = Errorf(notSupported,
		"a numeric that is NaN or infinite is not supported here; cast it to float8")
	errDivisionByZero = Errorf(divisionByZero, "division by zero")
	errNumericRange   = Errorf(numberOutOfRange, "value overflows numeric format")

	numericSpelling = regexp.MustCompile(`^([+-]?)0*(\d*)(\.\d*)?([eE][+-]?\d+)?$`)
)

// ParseNumeric reads a literal, and returns it as a numeric is printed.
func ParseNumeric(text string) (string, error) {
	trimmed := strings.Trim(text, whiteSpace)
	switch strings.ToLower(trimmed) {
	case "nan":
		return notANumber, nil
	case "inf", "infinity", "+inf", "+infinity":
		return "Infinity", nil
	case "-inf", "-infinity":
		return "-Infinity", nil
	}
	parts := numericSpelling.FindStringSubmatch(trimmed)
	if parts == nil || !strings.ContainsAny(strings.TrimSuffix(trimmed, parts[4]), "0123456789") {
		return "", invalidInput(badText, "numeric", text)
	}
	// With an exponent, plainNumber drops the zeros that lead.
	return plainNumber(strings.TrimPrefix(parts[1], "+") + "0" + parts[2] + parts[3] + "e" +
		strings.TrimLeft(parts[4], "eE"))
}

func floatNumeric(f float64, digits int) (string, error) {
	text := strconv.FormatFloat(f, 'g', digits, 64)
	size := math.Abs(f)
	if size >= 1e-3 && size < 1e5 { // it has no exponent
		return text, nil
	}
	return ParseNumeric(text)
}

// number is a finite numeric: its digits, of which scale are after the point.
type number struct {
	digits *big.Int
	scale  int
}

func isFinite(numeric string) bool { return numeric != "" && isDigit(numeric[len(numeric)-1]) }

// parseNumber takes a finite numeric as it is printed.
func parseNumber(numeric string) number {
	whole, fraction, _ := strings.Cut(numeric, ".")
	if n, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil {
		return number{big.NewInt(n), len(fraction)}
	}
	digits, _ := new(big.Int).SetString(whole+fraction, 10)
	return number{digits, len(fraction)}
}

func wholeNumber(n int64) number { return number{big.NewInt(n), 0} }

func (n number) String() string {
	digits, negative := strings.CutPrefix(n.digits.String(), "-")
	if n.scale > 0 {
		digits = strings.Repeat("0", max(0, n.scale+1-len(digits))) + digits
		digits = digits[:len(digits)-n.scale] + "." + digits[len(digits)-n.scale:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// text is String within the limits of a numeric.
func (n number) text() (string, error) {
	if n.scale > 16383 || float64(n.digits.BitLen())*math.Log10(2)-float64(n.scale) > 131072 {
		return "", errNumericRange
	}
	return n.String(), nil
}

// ifFinite applies a function that leaves NaN and the infinities as they are.
func ifFinite(numeric string, f func(number) number) (string, error) {
	if !isFinite(numeric) {
		return numeric, nil
	}
	return f(parseNumber(numeric)).text()
}

func toPlaces(f func(number, int) number) func(string, int64) (string, error) {
	return func(numeric string, places int64) (string, error) {
		if places < -mostPlaces || places > mostPlaces {
			return "", Errorf(notSupported, "a numeric is rounded to at most %d places", mostPlaces)
		}
		return ifFinite(numeric, func(n number) number { return f(n, int(places)) })
	}
}

func round(numeric string, places int64) (string, error) {
	if places < 0 || places > mostPlaces || !isFinite(numeric) {
		return toPlaces(number.rounded)(numeric, places)
	}
	return roundDigits(numeric, int(places)), nil
}

func onNumbers(f func(a, b number) (number, error)) func(a, b string) (string, error) {
	return func(a, b string) (string, error) {
		switch {
		// NaN ^ 0 and 1 ^ NaN are 1.
		case a == notANumber && strings.Trim(b, "0.") != "", b == notANumber && strings.TrimRight(a, "0.") != "1":
			return notANumber, nil
		case !isFinite(a) || !isFinite(b):
			return "", errNotFinite
		}
		n, err := f(parseNumber(a), parseNumber(b))
		if err != nil {
			return "", err
		}
		return n.text()
	}
}

func tenTo(n int) *big.Int {
	if n <= 18 {
		return big.NewInt(int64(math.Pow10(n)))
	}
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

// at returns the digits at a scale that is no less than its own.
func (n number) at(scale int) *big.Int {
	if scale == n.scale {
		return n.digits
	}
	return new(big.Int).Mul(n.digits, tenTo(scale-n.scale))
}

func (n number) negated() number { return number{new(big.Int).Neg(n.digits), n.scale} }

func (n number) plus(m number) number {
	scale := max(n.scale, m.scale)
	return number{new(big.Int).Add(n.at(scale), m.at(scale)), scale}
}

func (n number) minus(m number) number { return n.plus(m.negated()) }

func (n number) times(m number) number {
	return number{new(big.Int).Mul(n.digits, m.digits), n.scale + m.scale}
}

func (n number) compare(m number) int { return n.minus(m).digits.Sign() }

// truncated and rounded take places before the point too, as a negative number.
func (n number) truncated(places int) number {
	if places < n.scale {
		n = number{new(big.Int).Quo(n.digits, tenTo(n.scale-places)), places}
	}
	return number{n.at(max(0, places)), max(0, places)}
}

func (n number) rounded(places int) number {
	shift := min(0, places)
	digits := parseNumber(roundDigits(number{n.digits, n.scale - shift}.String(), places-shift)).digits
	return number{digits, places}.truncated(places)
}

// roundDigits rounds a finite numeric to just so many decimal places.
func roundDigits(numeric string, places int) string {
	numeric, negative := strings.CutPrefix(numeric, "-")
	whole, fraction, _ := strings.Cut(numeric, ".")
	fraction += strings.Repeat("0", max(0, places+1-len(fraction)))
	return roundOffLast(negative, []byte("0"+whole+fraction[:places+1]), places)
}

// roundOffLast is the one rule of rounding: halves go away from zero. Its digits start with a zero, for a carry.
func roundOffLast(negative bool, digits []byte, places int) string {
	last := len(digits) - 1
	for i, carry := last-1, digits[last] >= '5'; carry; i-- {
		digits[i]++
		if carry = digits[i] > '9'; carry {
			digits[i] = '0'
		}
	}
	point, first, sign := last-places, 0, ""
	for first < last && digits[first] == '0' {
		first++
	}
	if negative && first < last {
		sign = "-"
	}
	return sign + string(digits[min(first, point-1):point]) + "."[:min(1, places)] + string(digits[point:last])
}

func (n number) trimmed() number {
	return parseNumber(withoutTrailingZeros(n.String()))
}

// exponent is that of the first digit, or 0 for zero.
func (n number) exponent() int {
	if n.digits.Sign() == 0 {
		return 0
	}
	return len(strings.TrimPrefix(n.digits.String(), "-")) - 1 - n.scale
}

// leading returns the first group of four digits that is not zero, and its place. The scale of a result goes by those.
func (n number) leading() (group int64, place int) {
	place = n.exponent() >> 2
	first := number{new(big.Int).Abs(n.digits), n.scale + 4*place}
	return first.truncated(0).digits.Int64(), place
}

func resultScale(exponent int, operands ...number) int {
	scale := max(0, leastDigits-exponent)
	for _, n := range operands {
		scale = max(scale, n.scale)
	}
	return min(scale, mostPlaces)
}

func (n number) over(m number) (number, error) {
	if m.digits.Sign() == 0 {
		return n, errDivisionByZero
	}
	group, place := n.leading()
	divisorGroup, divisorPlace := m.leading()
	if place -= divisorPlace; group <= divisorGroup {
		place--
	}
	return n.quotient(m, resultScale(4*place, n, m)), nil
}

// quotient is rounded to a scale.
func (n number) quotient(m number, scale int) number {
	finer := max(scale+1, n.scale)
	return number{new(big.Int).Quo(n.at(finer+m.scale), m.digits), finer}.rounded(scale)
}

func (n number) wholeQuotient(m number) (number, error) {
	if m.digits.Sign() == 0 {
		return n, errDivisionByZero
	}
	scale := max(n.scale, m.scale)
	return number{new(big.Int).Quo(n.at(scale), m.at(scale)), 0}, nil
}

func (n number) remainder(m number) (number, error) {
	q, err := n.wholeQuotient(m)
	return n.minus(q.times(m)), err
}

func numberSeries(first, last, step string) (items []string, _ error) {
	if !isFinite(first) || !isFinite(last) || !isFinite(step) {
		return nil, errNotFinite
	}
	end, by := parseNumber(last), parseNumber(step)
	if by.digits.Sign() == 0 {
		return nil, Errorf(badParameter, "step size cannot equal zero")
	}
	count := end.minus(parseNumber(first)).quotient(by, 0).digits
	if most := min(maxSeries, MaxResultBytes/(len(first)+len(last)+len(step))); count.Cmp(big.NewInt(int64(most))) > 0 {
		return nil, Errorf(limitExceeded,
			"this series of numerics may have at most %d items: multiply a series of integers", most)
	}
	for n := parseNumber(first); n.compare(end) != by.digits.Sign(); n = n.plus(by) {
		items = append(items, n.String())
	}
	return items, nil
}

// fit is the cast to numeric(precision, scale).
func fit(numeric string, precision, scale int64) (string, error) {
	if precision < 1 || precision > mostPlaces {
		return "", Errorf(badParameter, "the precision of a numeric is from 1 to %d", mostPlaces)
	}
	rounded, err := round(numeric, scale)
	if err != nil || rounded == notANumber {
		return rounded, err
	}
	if !isFinite(rounded) ||
		strings.Trim(rounded, "0.") != "" && int64(parseNumber(rounded).exponent()) >= precision-scale {
		return "", Errorf(numberOutOfRange, "%s does not fit numeric(%d, %d)", numeric, precision, scale)
	}
	return rounded, nil
}

// numericKey is text whose order is that of the numbers.
func numericKey(numeric string) (string, error) {
	if !isFinite(numeric) {
		return map[string]string{"-Infinity": "!", "Infinity": "~1", notANumber: "~2"}[numeric], nil
	}
	return string(appendNumberKey(nil, numeric)), nil
}

// spread takes a count, a sum, a sum of squares, whether those are of a sample,
// and whether to give the root of their variance.
func spread(v []Value) (string, error) {
	count, sample := v[0].Word, v[3].Word
	if count <= sample {
		return "", errNull
	}
	if !isFinite(v[1].Text) {
		return notANumber, nil
	}
	sum := parseNumber(v[1].Text)
	scatter := wholeNumber(count).times(parseNumber(v[2].Text)).minus(sum.times(sum))
	if scatter.digits.Sign() <= 0 {
		return "0", nil
	}
	variance, err := scatter.over(wholeNumber(count).times(wholeNumber(count - sample)))
	if v[4].Word != 0 {
		variance = variance.root(variance.scale)
	}
	return variance.String(), err
}
