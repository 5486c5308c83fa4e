package pgfunc

import "math"

// The engine gives NaN, an infinity or zero where PostgreSQL has an error.
func init() {
	for bits, t := range map[int]string{32: "float4", 64: "float8"} {
		declareOperator := func(name string, f func(a, b float64) (result float64, mayVanish bool)) {
			fn2(name+"("+t+", "+t+") "+t, func(a, b float64) (float64, error) {
				if b == 0 && name == "/" && !math.IsNaN(a) {
					return 0, errDivisionByZero
				}
				result, mayVanish := f(a, b)
				if bits == 32 {
					result = float64(float32(result))
				}
				return checked(result, mayVanish, a, b)
			})
		}
		declareOperator("+", func(a, b float64) (float64, bool) { return a + b, true })
		declareOperator("-", func(a, b float64) (float64, bool) { return a - b, true })
		declareOperator("*", func(a, b float64) (float64, bool) { return a * b, a == 0 || b == 0 })
		declareOperator("/", func(a, b float64) (float64, bool) { return a / b, a == 0 || math.IsInf(b, 0) })
	}
	fn1("::(float8) float4", func(f float64) (float64, error) { return checked(float64(float32(f)), f == 0, f) })
	// These two check what the engine gives, which has PostgreSQL's last digits, as Go's would not.
	fn3("_checked_power(float8, float8, float8) float8", func(power, a, b float64) (float64, error) {
		if a == 0 && b < 0 || a < 0 && math.Floor(b) != b && !math.IsNaN(b) {
			return 0, errNegativeRoot
		}
		return checked(power, a == 0 || math.IsInf(a, 0) || math.IsInf(b, 0), a, b)
	})
	fn2("_checked_exp(float8, float8) float8", func(exp, f float64) (float64, error) {
		return checked(exp, math.IsInf(f, 0), f)
	})
	fn1("round(float8) float8", func(f float64) (float64, error) { return math.RoundToEven(f), nil })
	fn1("degrees(float8) float8", func(f float64) (float64, error) { return checked(f/(math.Pi/180), f == 0, f) })
	fn1("radians(float8) float8", func(f float64) (float64, error) { return checked(f*(math.Pi/180), f == 0, f) })
	// _within returns an argument of one of the engine's functions, if that has a value there.
	fn3("_within(float8, float8, float8) float8", func(f, least, most float64) (float64, error) {
		if f < least || f > most {
			return 0, Errorf(numberOutOfRange, "%s is outside the domain of a function", FloatText(f, 64))
		}
		return f, nil
	})
	// _unless_overflow returns a sum, given the least and the greatest of its terms.
	fn3("_unless_overflow(float8, float8, float8) float8", func(sum, least, most float64) (float64, error) {
		return checked(sum, true, least, most)
	})
	// _moderate takes the extremes of the values of a statistic.
	// Beyond these bounds the engine has other results than PostgreSQL.
	fn2("_moderate(float8, float8) bool", func(a, b float64) (bool, error) {
		if math.Abs(a) < 1e75 && math.Abs(b) < 1e75 {
			return true, nil
		}
		return false, Errorf(numberOutOfRange,
			"a statistic takes no NaN, and no float beyond 1e75; leave those out with FILTER")
	})
	fn4("width_bucket(float8, float8, float8, int4) int4", widthBucket)
}

// checked refuses a result that has become infinite or zero only for lack of range.
func checked(result float64, mayVanish bool, operands ...float64) (float64, error) {
	if result == 0 && !mayVanish {
		return 0, Errorf(numberOutOfRange, "value out of range: underflow")
	}
	if !math.IsInf(result, 0) {
		return result, nil
	}
	for _, operand := range operands {
		if math.IsInf(operand, 0) {
			return result, nil
		}
	}
	return 0, Errorf(numberOutOfRange, "value out of range: overflow")
}

var errBuckets = Errorf("2201G", "width_bucket needs a count above zero, two finite bounds that differ, and no NaN")

func widthBucket(f, from, to float64, count int64) (int64, error) {
	span := to - from
	if count <= 0 || count == math.MaxInt32 || span == 0 || math.IsNaN(f+span*0) || math.IsInf(float64(count)*span, 0) {
		return 0, errBuckets
	}
	if from > to {
		f, from, to = -f, -from, -to
	}
	switch {
	case f < from:
		return 0, nil
	case f >= to:
		return count + 1, nil
	}
	return int64(float64(count)*(f-from)/(to-from) + 1), nil
}
