package pgfunc

import (
	"math"
	"math/big"
	"strconv"
)

func init() {
	for name, f := range map[string]func(number) (number, error){
		"sqrt": squareRoot, "exp": exponential, "ln": naturalLog,
	} {
		both := onNumbers(func(n, _ number) (number, error) { return f(n) })
		fn1(name+"(numeric) numeric", func(n string) (string, error) { return both(n, "1") })
	}
}

// guardDigits are worked out beyond those of a result.
const guardDigits = 25

// digitsPerNat is log(e), with as many digits as decide the scale of PostgreSQL's powers.
const digitsPerNat = 0.434294481903252

var (
	errNegativeRoot = Errorf("2201F", "a negative number has no such root, and zero no negative power")
	errLogDomain    = Errorf("2201E", "cannot take logarithm of zero or of a negative number")
	errHugePower    = Errorf(numberOutOfRange, "a power of numerics has at most %d digits; cast to float8", mostPlaces)
)

// root is rounded to a scale.
func (n number) root(scale int) number {
	finer := max(scale+1, n.scale)
	return number{new(big.Int).Sqrt(n.at(2 * finer)), finer}.rounded(scale)
}

func squareRoot(n number) (number, error) {
	if n.digits.Sign() < 0 {
		return n, errNegativeRoot
	}
	_, place := n.leading()
	return n.root(resultScale(2*place+1, n)), nil
}

func (n number) float() float64 {
	f, _ := strconv.ParseFloat(n.String(), 64) // one that is too large is infinite
	return f
}

// exp has a scale, and is right but for its last digit. The result must not be huge.
func (n number) exp(scale int) number {
	// The series is quick for a small number, whose power is then squared back.
	halvings := 4 + max(0, math.Ilogb(n.float()))
	working := scale + guardDigits + max(0, int(n.float()/math.Ln10))
	small := n.quotient(number{new(big.Int).Lsh(big.NewInt(1), uint(halvings)), 0}, working)
	sum, term := wholeNumber(1), wholeNumber(1)
	for i := int64(1); term.digits.Sign() != 0; i++ {
		term = term.times(small).quotient(wholeNumber(i), working)
		sum = sum.plus(term)
	}
	for range halvings {
		sum = sum.times(sum).rounded(working)
	}
	return sum.rounded(scale)
}

// ln is like exp, of a number above zero.
func (n number) ln(scale int) number {
	// Roots bring it close to 1, where the series in (n - 1) / (n + 1) is quick.
	working, one, factor := scale+guardDigits+max(0, -n.exponent()), wholeNumber(1), int64(2)
	for ; math.Abs(n.float()-1) > 0.01; factor *= 2 {
		n = n.root(working)
	}
	term := n.minus(one).quotient(n.plus(one), working)
	sum, square := term, term.times(term).rounded(working)
	for i := int64(3); term.digits.Sign() != 0; i += 2 {
		term = term.times(square).truncated(working)
		sum = sum.plus(term.quotient(wholeNumber(i), working))
	}
	return sum.times(wholeNumber(factor)).rounded(scale)
}

// logExponent is about the exponent of the logarithm, by which the scale of that goes.
func (n number) logExponent() (int, error) {
	switch {
	case n.digits.Sign() <= 0:
		return 0, errLogDomain
	case n.scale > mostPlaces || n.exponent() > mostPlaces:
		return 0, errHugePower
	case n.compare(parseNumber("0.9")) >= 0 && n.compare(parseNumber("1.1")) <= 0:
		return n.plus(wholeNumber(-1)).exponent(), nil
	}
	return int(math.Log10(math.Abs(n.ln(8).float()))), nil
}

func naturalLog(n number) (number, error) {
	exponent, err := n.logExponent()
	if err != nil {
		return n, err
	}
	return n.ln(resultScale(exponent, n)), nil
}

func logarithm(base, n number) (number, error) {
	baseExponent, err := base.logExponent()
	if err != nil {
		return n, err
	}
	exponent, err := n.logExponent()
	if err != nil {
		return n, err
	}
	scale := resultScale(exponent-baseExponent, base, n)
	working := scale + guardDigits + 2*max(0, -baseExponent)
	divisor := base.ln(working)
	if divisor.digits.Sign() == 0 {
		return n, errDivisionByZero
	}
	return n.ln(working).quotient(divisor, scale), nil
}

func exponential(n number) (number, error) {
	digits := n.float() * digitsPerNat
	if math.Abs(digits) > mostPlaces/2 {
		return n, errHugePower
	}
	return n.exp(resultScale(int(digits), n)), nil
}

func power(base, exponent number) (number, error) {
	whole, sign := exponent.trimmed(), base.digits.Sign()
	switch {
	case sign == 0 && exponent.digits.Sign() < 0, sign < 0 && whole.scale > 0:
		return base, errNegativeRoot
	case whole.scale == 0:
		return wholePower(base, whole.digits)
	case sign == 0:
		return base.rounded(leastDigits), nil
	}
	logExponent, err := base.logExponent()
	if err != nil {
		return base, err
	}
	rough := max(0, 8-logExponent)
	digits := base.ln(rough).times(exponent).rounded(rough).float() * digitsPerNat
	if math.Abs(digits) > mostPlaces/2 {
		return base, errHugePower
	}
	scale := resultScale(int(digits), base, exponent)
	return base.ln(scale + guardDigits + max(0, int(digits)) + max(0, exponent.exponent())).times(exponent).
		exp(scale), nil
}

func wholePower(base number, exponent *big.Int) (number, error) {
	count := new(big.Int).Abs(exponent)
	if !count.IsInt64() || float64(count.Int64())*float64(base.digits.BitLen()+base.scale) > 100*mostPlaces {
		return base, errHugePower
	}
	product, scale := number{
		new(big.Int).Exp(base.digits, count, nil), base.scale * int(count.Int64()),
	}, resultScale(0, base)
	if exponent.Sign() < 0 {
		return wholeNumber(1).quotient(product, scale), nil
	}
	return product.rounded(scale), nil
}
