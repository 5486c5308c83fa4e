package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Op is what a predicate does. Each op up to Fails is paired with its negation.
type Op uint8

// The ops.
const (
	And Op = iota
	Or
	Eq
	Ne
	Lt
	Ge
	Gt
	Le
	In
	NotIn
	Like
	NotLike
	IsNull
	NotNull
	// Holds and Fails say that an Expression is true, or false. Only the engine can evaluate them.
	Holds
	Fails
	// Opaque stands for a term of which nothing is known, or for its negation.
	Opaque
)

func (o Op) String() string {
	return [...]string{
		"AND", "OR", "=", "<>", "<", ">=", ">", "<=", "IN", "NOT IN", "LIKE", "NOT LIKE", "IS NULL", "IS NOT NULL",
		"IS TRUE", "IS FALSE", "?",
	}[o]
}

// MarshalText gives the op as SQL has it, so that a stored predicate does not depend on their numbers.
func (o Op) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads that.
func (o *Op) UnmarshalText(text []byte) error {
	for *o = And; o.String() != string(text); *o++ {
		if *o == Opaque {
			return fmt.Errorf("%q is no operator", text)
		}
	}
	return nil
}

// Mirror returns the comparison that holds with its sides swapped.
func (o Op) Mirror() Op {
	switch o {
	case Lt:
		return Gt
	case Gt:
		return Lt
	case Le:
		return Ge
	case Ge:
		return Le
	}
	return o
}

// Ref names a column of one of the table occurrences in a query. In a CHECK the occurrence is 0.
type Ref struct{ Occurrence, Column int }

// Predicate is a condition with its negations pushed to the leaves, where a
// column meets constants or another column of its own type. The zero Predicate is true.
type Predicate struct {
	Op Op
	// Terms are the operands of And and Or.
	Terms  []Predicate
	Column Ref
	// Other is the right side of a comparison of two columns.
	Other *Ref
	// Values is the right side otherwise. It is sorted: see InList.
	Values []Value
	// Expression is a condition on one column, as SQL with holes for the column and the Values.
	Expression []Piece
}

// Piece is SQL, followed by a hole.
type Piece struct {
	SQL string
	// Hole is an index into Values, or else ColumnHole or NoHole.
	Hole int
}

// The holes that take no value.
const (
	NoHole = -1 - iota
	ColumnHole
)

// AllOf returns the conjunction of the terms.
func AllOf(terms ...Predicate) Predicate { return Predicate{Op: And, Terms: terms} }

// AnyOf returns the disjunction of the terms.
func AnyOf(terms ...Predicate) Predicate { return Predicate{Op: Or, Terms: terms} }

// Against returns the predicate "column op value".
func Against(column Ref, op Op, value Value) Predicate {
	return Predicate{Op: op, Column: column, Values: []Value{value}}
}

// InList returns the predicate "column IN (values)".
func InList(column Ref, values []Value) Predicate {
	values = slices.SortedFunc(slices.Values(values), Compare)
	values = slices.CompactFunc(values, func(a, b Value) bool { return Compare(a, b) == 0 })
	return Predicate{Op: In, Column: column, Values: values}
}

// Not returns p's negation in three-valued logic.
func (p Predicate) Not() Predicate {
	if p.Op != Opaque {
		p.Op ^= 1
	}
	p.Terms = slices.Clone(p.Terms)
	for i, term := range p.Terms {
		p.Terms[i] = term.Not()
	}
	return p
}

// IsLeaf reports whether p is neither a conjunction nor a disjunction.
func (p Predicate) IsLeaf() bool { return p.Op != And && p.Op != Or }

// MapLeaves returns p with each leaf replaced by what f makes of it.
func (p Predicate) MapLeaves(f func(Predicate) Predicate) Predicate {
	if p.IsLeaf() {
		return f(p)
	}
	p.Terms = slices.Clone(p.Terms)
	for i, term := range p.Terms {
		p.Terms[i] = term.MapLeaves(f)
	}
	return p
}

// Refs returns the columns that p mentions, with repeats.
func (p Predicate) Refs() []Ref {
	switch {
	case p.Other != nil:
		return []Ref{p.Column, *p.Other}
	case p.IsLeaf() && p.Op != Opaque:
		return []Ref{p.Column}
	}
	var refs []Ref
	for _, term := range p.Terms {
		refs = append(refs, term.Refs()...)
	}
	return refs
}

// Truth is a value of SQL's logic. A WHERE needs True; a CHECK needs anything but False.
type Truth int8

// The truth values, ordered so that AND is min, OR is max and NOT is negation.
const (
	False Truth = iota - 1
	Unknown
	True
)

func truth(b bool) Truth {
	if b {
		return True
	}
	return False
}

// Eval evaluates a predicate over one table on one of its rows.
func (p *Predicate) Eval(row []Value) Truth {
	switch {
	case p.Op == And:
		result := True
		for i := range p.Terms {
			result = min(result, p.Terms[i].Eval(row))
		}
		return result
	case p.Op == Or:
		result := False
		for i := range p.Terms {
			result = max(result, p.Terms[i].Eval(row))
		}
		return result
	case p.Other != nil:
		return p.Op.compare(row[p.Column.Column], row[p.Other.Column])
	}
	return p.Test(row[p.Column.Column])
}

// EvalAt is Eval for row i of a batch, which needs only the vectors that the predicate reads.
func (p *Predicate) EvalAt(b *Batch, i int) Truth {
	switch {
	case p.Other != nil:
		return p.Op.compare(b.Column(p.Column.Column).At(i), b.Column(p.Other.Column).At(i))
	case p.IsLeaf():
		return p.Test(b.Column(p.Column.Column).At(i))
	}
	result := truth(p.Op == And)
	for k := range p.Terms {
		if term := p.Terms[k].EvalAt(b, i); p.Op == And {
			result = min(result, term)
		} else {
			result = max(result, term)
		}
	}
	return result
}

// Test evaluates a leaf over one column, other than an Expression, on a value of that column.
func (p *Predicate) Test(v Value) Truth {
	switch p.Op {
	case IsNull, NotNull:
		return truth(v.IsNull() == (p.Op == IsNull))
	case In, NotIn:
		_, found := slices.BinarySearchFunc(p.Values, v, Compare)
		if v.IsNull() || !found && p.Values[0].IsNull() {
			return Unknown
		}
		return truth(found == (p.Op == In))
	case Like, NotLike:
		if v.IsNull() || p.Values[0].IsNull() {
			return Unknown
		}
		return truth(Matches(v.Bytes, p.Values[0].Bytes) == (p.Op == Like))
	}
	return p.Op.compare(v, p.Values[0])
}

func (o Op) compare(a, b Value) Truth {
	if a.IsNull() || b.IsNull() {
		return Unknown
	}
	c := Compare(a, b)
	switch o {
	case Eq, Ne:
		return truth((c == 0) == (o == Eq))
	case Lt, Ge:
		return truth((c < 0) == (o == Lt))
	}
	return truth((c > 0) == (o == Gt))
}

// Matches is SQL's LIKE, with no escape character.
func Matches(text, pattern []byte) bool {
	width := func(i int) int {
		_, n := utf8.DecodeRune(text[i:])
		return n
	}
	// On a mismatch only the latest % needs to take one more character.
	t, p, retryText, retryPattern := 0, 0, 0, -1
	for t < len(text) {
		switch {
		case p < len(pattern) && pattern[p] == '%':
			p++
			retryText, retryPattern = t, p
		case p < len(pattern) && pattern[p] == '_':
			t, p = t+width(t), p+1
		case p < len(pattern) && pattern[p] == text[t]:
			t, p = t+1, p+1
		case retryPattern >= 0:
			retryText += width(retryText)
			t, p = retryText, retryPattern
		default:
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '%' {
		p++
	}
	return p == len(pattern)
}

// Parameters returns a way to write constants for SQL: as $1, $2 and so on, collected in params.
func Parameters(params *[]Value) func(Value) string {
	return func(v Value) string {
		*params = append(*params, v)
		return "$" + strconv.Itoa(len(*params))
	}
}

// Fill returns the SQL of pieces, with their holes filled.
func Fill(pieces []Piece, column string, values []Value, constant func(Value) string) string {
	var sql strings.Builder
	for _, piece := range pieces {
		if sql.WriteString(piece.SQL); piece.Hole == ColumnHole {
			sql.WriteString(column)
		} else if piece.Hole != NoHole {
			sql.WriteString(constant(values[piece.Hole]))
		}
	}
	return sql.String()
}

// SQL returns p as SQL, given how to write columns and constants.
func (p Predicate) SQL(column func(Ref) string, constant func(Value) string) string {
	var parts []string
	switch {
	case !p.IsLeaf():
		if len(p.Terms) == 0 {
			return BoolValue(p.Op == And).String()
		}
		for _, term := range p.Terms {
			sql := term.SQL(column, constant)
			if !term.IsLeaf() {
				sql = "(" + sql + ")"
			}
			parts = append(parts, sql)
		}
		return strings.Join(parts, " "+p.Op.String()+" ")
	case p.Expression != nil:
		// A value that makes the expression fail matters too, so it passes.
		return "coalesce(TRY((" + Fill(p.Expression, column(p.Column), p.Values, constant) + ") " +
			p.Op.String() + "), true)"
	case p.Other != nil:
		parts = []string{column(*p.Other)}
	}
	for _, v := range p.Values {
		parts = append(parts, constant(v))
	}
	right := strings.Join(parts, ", ")
	if p.Op == In || p.Op == NotIn {
		right = "(" + right + ")"
	}
	return strings.TrimSuffix(column(p.Column)+" "+p.Op.String()+" "+right, " ")
}
