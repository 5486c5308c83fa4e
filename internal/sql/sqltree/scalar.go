package sqltree

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Scalar is an expression that Go can evaluate just as the engine does.
type Scalar struct {
	Operator Operator
	// Type is Null only for that constant. Any integer is a BIGINT, and a computed DECIMAL has 18 digits.
	Type schema.Type
	// Operands have one type, but for the condition of a Choose, and in an exact Multiply.
	Operands []*Scalar
	// Index is that of the input or the aggregate, or the digits of a Round.
	Index int
	// Value is a Constant's, Op a Compare's, Test a Passes', and Bucket a ToBucket's.
	Value  schema.Value
	Op     schema.Op
	Test   *schema.Predicate
	Bucket *Item
}

// The operators that only a Scalar has.
const (
	Constant Operator = Power + 1 + iota
	// Convert makes a number of a narrower one, or of a BOOLEAN.
	Convert
	Quotient
	Remainder
	Abs
	Floor
	Ceil
	Sqrt
	Round
	ToBucket
	// Compare has a comparison, And or Or for two operands, or IsNull for one.
	Compare
	Not
	// Choose gives its second operand if the first is true, and else the third.
	Choose
	Coalesce
	// Passes tests the whole row.
	Passes
)

const exactDigits = 18

var (
	wholeOperators = map[string]Operator{"//": Quotient, "%": Remainder}
	floatFunctions = map[string]Operator{"floor": Floor, "ceil": Ceil, "ceiling": Ceil, "round": Round}
	connectives    = map[string]schema.Op{"CONJUNCTION_AND": schema.And, "CONJUNCTION_OR": schema.Or}
)

// scalars compiles expressions. Each method returns nil for what Go cannot evaluate, and takes nil for an operand.
type scalars struct {
	*planner
	// leaf returns nil for an expression that is to be taken apart.
	leaf func(node) *Scalar
}

func (c scalars) compile(n node) *Scalar {
	if n == nil || !c.step() {
		return nil
	}
	if e := c.leaf(n); e != nil {
		return e
	}
	switch n.text("class") {
	case "CONSTANT", "PARAMETER":
		return c.value(n)
	case "FUNCTION":
		return c.call(n)
	case "CAST":
		return c.cast(n)
	case "CASE":
		e := c.compile(n.child("else_expr"))
		for _, check := range slices.Backward(n.children("case_checks")) {
			e = choose(c.compile(check.child("when_expr")), c.compile(check.child("then_expr")), e)
		}
		return keepIf(n.only("case_checks", "else_expr"), e)
	case "COMPARISON":
		op, ok := comparisons[n.text("type")]
		return keepIf(ok && n.only("left", "right"), comparing(op, c.each(n.child("left"), n.child("right"))...))
	case "BETWEEN":
		all := unified(c.each(n.child("input"), n.child("lower"), n.child("upper"))...)
		if all != nil && n.text("type") == "COMPARE_BETWEEN" && n.only("input", "lower", "upper") {
			return comparing(schema.And, comparing(schema.Ge, all[0], all[1]), comparing(schema.Le, all[0], all[2]))
		}
	case "CONJUNCTION", "OPERATOR":
		return keepIf(n.only("children"), operating(n.text("type"), unified(c.each(n.children("children")...)...)))
	}
	return nil
}

func keepIf(ok bool, e *Scalar) *Scalar {
	if !ok {
		return nil
	}
	return e
}

func (c scalars) each(nodes ...node) (compiled []*Scalar) {
	for _, n := range nodes {
		compiled = append(compiled, c.compile(n))
	}
	return compiled
}

func constantScalar(v schema.Value) *Scalar {
	return &Scalar{Operator: Constant, Type: v.Type, Value: v}
}

func (c scalars) value(n node) *Scalar {
	if v, ok := c.parameter(n); ok {
		return constantScalar(v)
	}
	kind, text := n.child("literal").text("kind"), n.child("literal").text("text")
	want, known := map[string]schema.Type{
		"NULL_LITERAL": schema.Null, "STRING": schema.Text, "BOOLEAN": schema.Boolean,
		"INTEGER": schema.BigInt, "NUMERIC": schema.Double,
	}[kind]
	if kind == "NUMERIC" && !strings.ContainsAny(text, "eE") {
		_, fraction, _ := strings.Cut(text, ".")
		want, known = schema.DecimalOf(exactDigits, len(fraction))
	}
	if !known {
		return nil
	}
	v, ok := c.literal(n, want)
	return keepIf(ok, constantScalar(v))
}

func isExact(t schema.Type) bool { return t == schema.BigInt || t.IsDecimal() && !t.HasBytes() }

func isNumeric(e *Scalar) bool { return e != nil && (e.Type == schema.Double || isExact(e.Type)) }

func converted(e *Scalar, to schema.Type) *Scalar {
	if e == nil || e.Type == to {
		return e
	}
	fits := isNumeric(e) || e.Type == schema.Null || e.Type == schema.Boolean && to == schema.BigInt
	return keepIf(fits, &Scalar{Operator: Convert, Type: to, Operands: []*Scalar{e}})
}

// unified returns some expressions in the one type to which the engine would cast them, or nil.
func unified(all ...*Scalar) (cast []*Scalar) {
	if slices.Contains(all, nil) {
		return nil
	}
	common := schema.Null
	for _, e := range all {
		switch {
		case e.Type == schema.Null || e.Type == common:
		case common == schema.Null:
			common = e.Type
		case !isNumeric(e) || !isNumeric(&Scalar{Type: common}):
			return nil
		case e.Type == schema.Double || common == schema.Double:
			common = schema.Double
		default:
			common, _ = schema.DecimalOf(exactDigits, max(common.Scale(), e.Type.Scale()))
		}
	}
	for _, e := range all {
		cast = append(cast, converted(e, common))
	}
	return cast
}

func comparing(op schema.Op, operands ...*Scalar) *Scalar {
	if operands = unified(operands...); operands == nil {
		return nil
	}
	t := operands[0].Type
	fits := op == schema.IsNull || t == schema.Boolean || t.Ordered() && op != schema.And && op != schema.Or
	return keepIf(fits, &Scalar{Operator: Compare, Type: schema.Boolean, Op: op, Operands: operands})
}

func negation(e *Scalar) *Scalar {
	negated := &Scalar{Operator: Not, Type: schema.Boolean, Operands: []*Scalar{e}}
	return keepIf(e != nil && e.Type == schema.Boolean, negated)
}

func choose(when, then, otherwise *Scalar) *Scalar {
	both := unified(then, otherwise)
	if both == nil || when == nil || when.Type != schema.Boolean {
		return nil
	}
	return &Scalar{Operator: Choose, Type: both[0].Type, Operands: []*Scalar{when, both[0], both[1]}}
}

func operating(kind string, operands []*Scalar) *Scalar {
	if len(operands) == 0 {
		return nil
	}
	e := operands[0]
	switch kind {
	case "CONJUNCTION_AND", "CONJUNCTION_OR":
		for _, next := range operands[1:] {
			e = comparing(connectives[kind], e, next)
		}
		return e
	case "COMPARE_IN":
		among := constantScalar(schema.BoolValue(false))
		for _, next := range operands[1:] {
			among = comparing(schema.Or, among, comparing(schema.Eq, e, next))
		}
		return among
	case "COMPARE_NOT_IN":
		return negation(operating("COMPARE_IN", operands))
	case "OPERATOR_NOT":
		return negation(e)
	case "OPERATOR_IS_NULL":
		return comparing(schema.IsNull, e)
	case "OPERATOR_IS_NOT_NULL":
		return negation(comparing(schema.IsNull, e))
	case "OPERATOR_COALESCE":
		return &Scalar{Operator: Coalesce, Type: e.Type, Operands: operands}
	}
	return nil
}

func (c scalars) cast(n node) *Scalar {
	if of := castFrom(n, "DOUBLE", "FLOAT8"); of != nil {
		return converted(c.compile(of), schema.Double)
	}
	e := c.compile(castFrom(n, "BIGINT", "INTEGER"))
	widens := e != nil && (e.Type == schema.Boolean || e.Type == schema.BigInt && castFrom(n, "BIGINT") != nil)
	return keepIf(widens, converted(e, schema.BigInt))
}

func (c scalars) call(n node) *Scalar {
	if !isPlainCall(n) {
		return nil
	}
	name, arguments := schema.FoldCase(n.name()), n.arguments()
	if name == "round" && len(arguments) == 2 {
		digits, err := strconv.ParseUint(arguments[1].child("literal").text("text"), 10, 4)
		e := applying(name, c.compile(arguments[0]))
		if e != nil && e.Operator == Round && err == nil && arguments[1].child("literal").text("kind") == "INTEGER" {
			return &Scalar{Operator: Round, Type: e.Type, Operands: e.Operands, Index: int(digits)}
		}
		return nil
	}
	switch operands := c.each(arguments...); {
	case name == "pi" && len(operands) == 0:
		return constantScalar(schema.FloatValue(math.Pi))
	case name == "nullif" && len(operands) == 2:
		return choose(comparing(schema.Eq, operands...), constantScalar(schema.Value{}), operands[0])
	case !all(operands, isNumeric):
	case len(operands) == 1:
		return applying(name, operands[0])
	case len(operands) == 2:
		return combining(name, operands[0], operands[1])
	}
	return nil
}

// applying is for a function of one number.
func applying(name string, e *Scalar) *Scalar {
	operator, ofFloat := floatFunctions[name]
	switch {
	case !isNumeric(e):
		return nil
	case name == "-":
		operator = Negate
	case name == "abs":
		operator = Abs
	case name == "sqrt":
		operator, e = Sqrt, converted(e, schema.Double)
	case !ofFloat || e.Type != schema.Double:
		return nil
	}
	return &Scalar{Operator: operator, Type: e.Type, Operands: []*Scalar{e}}
}

// combining is for a function of two numbers.
func combining(name string, left, right *Scalar) *Scalar {
	both := unified(left, right)
	t, floats := both[0].Type, []*Scalar{converted(left, schema.Double), converted(right, schema.Double)}
	operator, isOperator := operators[name]
	switch {
	case name == "/":
		t, both = schema.Double, floats
	case slices.Contains(powers, name):
		operator, t, both = Power, schema.Double, floats
	case name == "*" && t.IsDecimal():
		t, isOperator = schema.DecimalOf(exactDigits, left.Type.Scale()+right.Type.Scale())
		return keepIf(isOperator, &Scalar{Operator: Multiply, Type: t, Operands: []*Scalar{left, right}})
	case !isOperator:
		if operator, isOperator = wholeOperators[name]; !isOperator {
			return nil
		}
		return keepIf(t == schema.BigInt, &Scalar{Operator: operator, Type: t, Operands: both})
	}
	return &Scalar{Operator: operator, Type: t, Operands: both}
}

// Filtered returns the parts of an expression that is NULL unless a row passes a test, or else nil.
func (e *Scalar) Filtered() (test *schema.Predicate, of *Scalar) {
	if e.Operator == Choose && e.Operands[2].Operator == Convert && e.Operands[2].Operands[0].Type == schema.Null {
		return e.Operands[0].Test, e.Operands[1]
	}
	return nil, nil
}

// Inputs returns the columns that an expression of a row reads, with repeats. It may be nil.
func (e *Scalar) Inputs() (columns []int) {
	switch {
	case e == nil:
		return nil
	case e.Operator == OfInput:
		return []int{e.Index}
	case e.Operator == Passes:
		for _, ref := range e.Test.Refs() {
			columns = append(columns, ref.Column)
		}
	}
	for _, operand := range e.Operands {
		columns = append(columns, operand.Inputs()...)
	}
	return columns
}
