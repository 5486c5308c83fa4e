package relevance

import (
	"bytes"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/decimal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// class is a set of columns that must hold one value, with the tests that it must pass.
type class struct {
	members []schema.Ref
	kind    schema.Type
	// isSource is set if a member is a source column, which holds only names.
	isSource bool
	tests    []schema.Predicate

	// If finite is set, no others than values pass, and they are in order.
	finite bool
	values []schema.Value
	// proven is set if some value is known to pass.
	proven bool
}

// admits reports whether a value passes all tests that Go can evaluate.
func (c *class) admits(v schema.Value) bool {
	for i := range c.tests {
		p := &c.tests[i]
		if p.Expression == nil && p.Test(v) != schema.True {
			return false
		}
	}
	// A time that is derived from a column may be in any year.
	valid := v.Type == schema.Timestamp || v.Validate() == nil
	return valid && (!c.isSource || schema.CheckName("source", v.Bytes) == nil)
}

// solve reports false if it is certain that no value passes.
func (c *class) solve() bool {
	if c.values, c.finite = c.candidates(); c.finite {
		c.values = slices.DeleteFunc(c.values, func(v schema.Value) bool { return !c.admits(v) })
		c.proven = len(c.values) > 0
	} else {
		c.proven = slices.ContainsFunc(c.guesses(), c.admits)
	}
	possible := c.proven
	if !possible && !c.finite {
		for _, v := range c.leastValues() {
			possible, c.proven = possible || c.inRange(v), c.proven || c.admits(v)
		}
	}
	c.proven = c.proven && !slices.ContainsFunc(c.tests, func(p schema.Predicate) bool { return p.Expression != nil })
	return possible
}

// candidates returns a short list that includes every value that passes, if there is one.
func (c *class) candidates() ([]schema.Value, bool) {
	for _, p := range c.tests {
		switch {
		case p.Op == schema.IsNull:
			return []schema.Value{{}}, true
		case enumerates(p), p.Op == schema.Like && !bytes.ContainsAny(p.Values[0].Bytes, "%_"):
			return slices.Clone(p.Values), true
		case p.Op == schema.Le && c.has(schema.Ge, p.Values[0]):
			return slices.Clone(p.Values), true
		}
	}
	if c.kind == schema.Boolean && !c.admits(schema.Value{}) {
		return []schema.Value{schema.BoolValue(false), schema.BoolValue(true)}, true
	}
	return nil, false
}

// has reports whether one of the tests is this comparison.
func (c *class) has(op schema.Op, v schema.Value) bool {
	return slices.ContainsFunc(c.tests, func(p schema.Predicate) bool {
		return p.Op == op && schema.Compare(p.Values[0], v) == 0
	})
}

// essentialTests returns as few tests as are quick to find that say the same as all.
func (c *class) essentialTests() []schema.Predicate {
	var tests []schema.Predicate
	for _, p := range c.tests {
		if p.Expression != nil || !c.finite && p.Op != schema.NotNull {
			tests = append(tests, p)
		}
	}
	switch notNull := slices.IndexFunc(c.tests, func(p schema.Predicate) bool { return p.Op == schema.NotNull }); {
	case c.finite && c.values[0].IsNull():
		return append(tests, schema.Predicate{Op: schema.IsNull})
	case c.finite && len(c.values) == 1:
		return append(tests, schema.Predicate{Op: schema.Eq, Values: c.values})
	case c.finite:
		return append(tests, schema.Predicate{Op: schema.In, Values: c.values})
	case notNull >= 0 && !slices.ContainsFunc(tests, func(p schema.Predicate) bool { return p.Expression == nil }):
		return append(tests, c.tests[notNull])
	}
	return tests
}

// prefixOf returns what every text that matches a pattern begins with, and the rest of the pattern.
func prefixOf(pattern []byte) (prefix, rest []byte) {
	if i := bytes.IndexAny(pattern, "%_"); i >= 0 {
		return pattern[:i:i], pattern[i:]
	}
	return slices.Clip(pattern), nil
}

// inRange is admits for what the tests say of a value's place in the order. Of a pattern that is only its prefix.
func (c *class) inRange(v schema.Value) bool {
	return !slices.ContainsFunc(c.tests, func(p schema.Predicate) bool {
		if (p.Op == schema.Like || p.Op == schema.NotLike) && !p.Values[0].IsNull() {
			if prefix, rest := prefixOf(p.Values[0].Bytes); len(bytes.Trim(rest, "%")) > 0 {
				return p.Op == schema.Like && !bytes.HasPrefix(v.Bytes, prefix)
			}
		}
		return p.Expression == nil && p.Test(v) != schema.True
	})
}

// leastValues returns the least value of each stretch on which inRange is constant.
// So if any value is in range, one of these is.
func (c *class) leastValues() []schema.Value {
	starts := []schema.Value{{Type: c.kind, Word: math.MinInt64, Bytes: make([]byte, c.kind.FixedSize())}}
	if c.kind == schema.Double {
		starts[0] = schema.FloatValue(math.Inf(-1))
	}
	for _, p := range c.tests {
		for _, v := range p.Values {
			if p.Expression != nil || v.IsNull() {
				continue
			}
			if p.Op == schema.Like || p.Op == schema.NotLike {
				if v.Bytes, _ = prefixOf(v.Bytes); len(v.Bytes) > 0 {
					beyond := slices.Clone(v.Bytes)
					beyond[len(beyond)-1]++ // UTF-8 has no byte 255
					starts = append(starts, schema.Value{Type: schema.Text, Bytes: beyond})
				}
			}
			starts = append(starts, v, successor(v))
		}
	}
	return starts
}

func successor(v schema.Value) schema.Value {
	switch {
	case v.Type.FixedSize() > 0: // the greatest goes round to the least, which does no harm
		v.Bytes = slices.Clone(v.Bytes)
		for i := len(v.Bytes) - 1; i >= 0; i-- {
			if v.Bytes[i]++; v.Bytes[i] != 0 {
				break
			}
		}
	case v.Type.HasBytes():
		v.Bytes = append(slices.Clip(v.Bytes), 0)
	case v.Type != schema.Double:
		v.Word++
	case math.IsInf(v.Float(), 1):
		return schema.FloatValue(math.NaN())
	default:
		return schema.FloatValue(math.Nextafter(v.Float(), math.Inf(1)))
	}
	return v
}

// guesses returns values that are likely to pass, and that could be names.
func (c *class) guesses() []schema.Value {
	if c.kind != schema.Text {
		zero := schema.Value{Type: c.kind}
		if c.kind.FixedSize() > 0 {
			zero.SetInt128(c.kind, decimal.Int128{})
		}
		return []schema.Value{zero}
	}
	guesses := []schema.Value{schema.TextValue(" ")}
	var matchingAll []byte
	for _, p := range c.tests {
		if p.Expression == nil && len(p.Values) > 0 {
			text := bytes.ReplaceAll(p.Values[len(p.Values)-1].Bytes, []byte("%"), nil)
			guesses = append(guesses, schema.TextValue(string(text)), schema.TextValue(string(text)+" "))
			if p.Op == schema.Like {
				matchingAll = append(matchingAll, text...)
			}
		}
	}
	return append(guesses, schema.TextValue(string(matchingAll)))
}
