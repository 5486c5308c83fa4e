package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Derived is a function of a column of time, such as its hour. A plan takes it for one more column of the same
// occurrence, so that it can be joined on, grouped by and passed out of a subquery like any other.
type Derived struct {
	Column, Of schema.Ref
	Curve
	kind schema.Type
	// function is the same for two that have the same values.
	function string
}

// firstDerived is above the number of any stored column.
const firstDerived = 1 << 16

// IsDerived reports whether a column is one of a query's Derived.
func IsDerived(r schema.Ref) bool { return r.Column >= firstDerived }

// Stored returns the column that one is derived from in the end. Where that is NULL, so is the other.
func (q Query) Stored(r schema.Ref) schema.Ref {
	for IsDerived(r) {
		r = q.Derived[r.Column-firstDerived].Of
	}
	return r
}

// Only derived columns have these types. A wall time is what the clocks show, and a date that at its start.
const (
	dateType schema.Type = 100 + iota
	wallType
	secondsType
)

func isDerivedType(t schema.Type) bool { return dateType <= t && t <= secondsType }

// operand returns the column that an expression is, stored or derived, or nil. column resolves a name.
func (p *planner) operand(n node, column func(node) *schema.Ref) *schema.Ref {
	if columnPath(n) != nil {
		return column(n)
	}
	if p == nil || !p.derives {
		return nil
	}
	a := p.application(n, zone(p.Clocks))
	if a == nil || !p.step() {
		return nil
	}
	of := p.operand(a.argument, column)
	if of != nil && p.typeOf(*of) == wallType {
		a = p.onWall(n)
	}
	if a == nil || of == nil || p.typeOf(*of) != a.from {
		return nil
	}
	i := slices.IndexFunc(p.Derived, func(d Derived) bool { return d.Of == *of && d.function == a.function })
	if i < 0 {
		i = len(p.Derived)
		own := schema.Ref{Occurrence: of.Occurrence, Column: firstDerived + i}
		p.Derived = append(p.Derived, Derived{own, *of, a.Curve, a.to, a.function})
	}
	return new(p.Derived[i].Column)
}

// constantFor returns the value that an expression with no columns has beside a column.
func (p *planner) constantFor(column schema.Ref, n node, s *names) (schema.Value, bool) {
	switch kind := p.typeOf(column); kind {
	case secondsType:
		return p.constant(n, s, schema.BigInt)
	case dateType, wallType:
		_, isText := p.literal(n, schema.Text)
		if isText && kind == dateType {
			n = casting(n, "DATE")
		}
		return p.constant(numberOf(n, kind), s, schema.BigInt)
	default:
		return p.constant(n, s, kind)
	}
}

// mixes reports whether some constants, which are cast to one type, may have a text read otherwise than
// beside the column alone: as an instant, where the column has a date or a wall time.
func (p *planner) mixes(column schema.Ref, constants ...node) bool {
	isText := func(n node) bool {
		_, ok := p.literal(n, schema.Text)
		return ok
	}
	kind := p.typeOf(column)
	return (kind == dateType || kind == wallType) && slices.ContainsFunc(constants, isText) && !all(constants, isText)
}

// skips reports whether a column can never equal a value, as an hour cannot be half past.
func (p *planner) skips(column schema.Ref, v schema.Value) bool {
	if !IsDerived(column) || v.IsNull() || v.Time().Year() < 1970 || v.Time().Year() > 9999 {
		return false
	}
	skips := p.Derived[column.Column-firstDerived].skips
	return skips != nil && skips(v.Word)
}

// numberOf returns an expression for the number that stands for a time on a Curve.
func numberOf(n node, kind schema.Type) node {
	switch kind {
	case secondsType:
		return casting(n, "BIGINT")
	case dateType, wallType:
		n = casting(n, "TIMESTAMP")
	default:
	}
	return calling("epoch_us", n)
}
