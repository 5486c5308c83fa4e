package series

import (
	"math"
	"math/bits"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

const (
	// maxDecimal is the least word that a DECIMAL of 18 digits cannot have.
	maxDecimal = 1e18
	// maxExact is the size below which a float64 has every integer.
	maxExact = 1 << 53
)

// Evaluator computes expressions of a row, or of a group.
type Evaluator struct {
	// Inputs is used if there is no batch.
	Inputs, aggregates []schema.Value
	batch              *schema.Batch
	row                int
	// Declined is set, and stays so, where the engine would fail or use a wider type. The value then means nothing.
	Declined bool
}

func isTrue(v schema.Value) bool { return v.Type == schema.Boolean && v.Word == 1 }

// Eval returns an expression's value, whose bytes are those of its inputs.
func (x *Evaluator) Eval(e *sqltree.Scalar) schema.Value {
	switch e.Operator {
	case sqltree.OfInput:
		if x.batch != nil {
			return x.batch.Vectors[e.Index].At(x.row)
		}
		return x.Inputs[e.Index]
	case sqltree.OfAggregate:
		return x.aggregates[e.Index]
	case sqltree.Constant:
		return e.Value
	case sqltree.Passes:
		return valueOf(e.Test.EvalAt(x.batch, x.row))
	case sqltree.Compare:
		return x.compare(e)
	case sqltree.Choose:
		if isTrue(x.Eval(e.Operands[0])) {
			return x.Eval(e.Operands[1])
		}
		return x.Eval(e.Operands[2])
	case sqltree.Coalesce:
		for _, operand := range e.Operands {
			if v := x.Eval(operand); !v.IsNull() {
				return v
			}
		}
		return schema.Value{}
	default:
		return x.compute(e)
	}
}

func valueOf(t schema.Truth) schema.Value {
	if t == schema.Unknown {
		return schema.Value{}
	}
	return schema.BoolValue(t == schema.True)
}

func truthOf(v schema.Value) schema.Truth {
	if v.IsNull() {
		return schema.Unknown
	}
	return schema.Truth(2*v.Word - 1)
}

func (x *Evaluator) compare(e *sqltree.Scalar) schema.Value {
	left := x.Eval(e.Operands[0])
	if e.Op == schema.IsNull {
		return schema.BoolValue(left.IsNull())
	}
	switch right := x.Eval(e.Operands[1]); e.Op {
	case schema.And:
		return valueOf(min(truthOf(left), truthOf(right)))
	case schema.Or:
		return valueOf(max(truthOf(left), truthOf(right)))
	default:
		test := schema.Predicate{Op: e.Op, Values: []schema.Value{right}}
		return valueOf(test.Test(left))
	}
}

// compute is for the operators that give NULL for NULL.
func (x *Evaluator) compute(e *sqltree.Scalar) schema.Value {
	left := x.Eval(e.Operands[0])
	right := left
	if len(e.Operands) > 1 {
		right = x.Eval(e.Operands[1])
	}
	switch {
	case left.IsNull() || right.IsNull():
		return schema.Value{}
	case e.Type == schema.Double && e.Operator == sqltree.Convert:
		x.decline(left.Type.Scale() > 0 && (left.Word >= maxExact || left.Word <= -maxExact))
		return schema.FloatValue(float64(left.Word) / math.Pow10(left.Type.Scale()))
	case e.Type == schema.Double:
		return schema.FloatValue(x.float(e, left.Float(), right.Float()))
	case e.Operator == sqltree.Convert:
		right.Word = int64(math.Pow10(e.Type.Scale() - left.Type.Scale()))
	}
	word := x.exact(e, left.Word, right.Word)
	x.decline(word == math.MinInt64 || e.Type.IsDecimal() && max(word, -word) >= maxDecimal)
	return schema.Value{Type: e.Type, Word: word}
}

func (x *Evaluator) decline(unusable bool) { x.Declined = x.Declined || unusable }

func (x *Evaluator) float(e *sqltree.Scalar, a, b float64) float64 {
	switch e.Operator {
	case sqltree.Add:
		return a + b
	case sqltree.Subtract:
		return a - b
	case sqltree.Multiply:
		return a * b
	case sqltree.Divide:
		return a / b
	case sqltree.Power:
		power := math.Pow(a, b)
		x.decline(!schema.IsFinite(power))
		return power
	case sqltree.Negate:
		return -a
	case sqltree.Abs:
		return math.Abs(a)
	case sqltree.Floor:
		return math.Floor(a)
	case sqltree.Ceil:
		return math.Ceil(a)
	case sqltree.Sqrt:
		x.decline(a < 0)
		return math.Sqrt(a)
	default:
		shift := math.Pow10(e.Index)
		if rounded := math.Round(a*shift) / shift; schema.IsFinite(rounded) {
			return rounded
		}
		return a
	}
}

func (x *Evaluator) exact(e *sqltree.Scalar, a, b int64) int64 {
	switch e.Operator {
	case sqltree.Add:
		x.decline((a^(a+b))&(b^(a+b)) < 0)
		return a + b
	case sqltree.Subtract:
		x.decline((a^b)&(a^(a-b)) < 0)
		return a - b
	case sqltree.Multiply, sqltree.Convert:
		high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b)))
		x.decline(high != 0 || low > math.MaxInt64)
		return a * b
	case sqltree.Quotient, sqltree.Remainder:
		if x.decline(b == 0 || a == math.MinInt64); b == 0 {
			return 0
		} else if e.Operator == sqltree.Quotient {
			return a / b
		}
		return a % b
	case sqltree.Negate:
		return -a
	case sqltree.Abs:
		return max(a, -a)
	case sqltree.Not:
		return 1 - a
	default:
		start := bucketOf(*e.Bucket, a)
		x.decline(start < earliest)
		return start
	}
}
