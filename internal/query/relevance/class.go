package relevance

import (
	"bytes"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// class is a set of columns that must hold one value, with the tests that it must pass.
type class struct {
	members []schema.Ref
	tests   []schema.Predicate
	// If finite is set, values are all that pass.
	finite bool
	values []schema.Value
}

func (c *class) admits(v schema.Value) bool {
	for i := range c.tests {
		if c.tests[i].Test(v) != schema.True {
			return false
		}
	}
	return true
}

func (c *class) admitsName(name string) bool { return c.admits(schema.TextValue(name)) }

func (c *class) admitsAny() bool {
	return !slices.ContainsFunc(c.tests, func(p schema.Predicate) bool { return p.Op != schema.NotNull })
}

// solve says whether some value of type t passes the tests, and lists the values if a test does.
func (c *class) solve(t schema.Type) schema.Truth {
	if c.values, c.finite = c.candidates(t); c.finite {
		if c.values = slices.DeleteFunc(c.values, func(v schema.Value) bool { return !c.admits(v) }); len(c.values) == 0 {
			return schema.False
		}
		return schema.True
	}
	switch {
	case c.contradicts():
		return schema.False
	case slices.ContainsFunc(c.guesses(t), c.admits):
		return schema.True
	}
	return schema.Unknown
}

// candidates returns a short list that includes every value that passes, if there is one.
func (c *class) candidates(t schema.Type) ([]schema.Value, bool) {
	for _, p := range c.tests {
		switch {
		case p.Op == schema.IsNull:
			return []schema.Value{{}}, true
		case enumerates(p), p.Op == schema.Like && !bytes.ContainsAny(p.Values[0].Bytes, "%_"):
			return slices.Clone(p.Values), true
		}
	}
	if t == schema.Boolean {
		return []schema.Value{schema.BoolValue(false), schema.BoolValue(true)}, true
	}
	return nil, false
}

// contradicts reports whether a test meets NULL, which is never true, or two bounds leave no room.
func (c *class) contradicts() bool {
	var low, high *schema.Predicate
	for i := range c.tests {
		switch p := &c.tests[i]; {
		case len(p.Values) > 0 && p.Values[0].IsNull():
			return true
		case p.Op == schema.Gt || p.Op == schema.Ge:
			if low == nil || low.Test(p.Values[0]) == schema.True {
				low = p
			}
		case p.Op == schema.Lt || p.Op == schema.Le:
			if high == nil || high.Test(p.Values[0]) == schema.True {
				high = p
			}
		}
	}
	if low == nil || high == nil {
		return false
	}
	order := schema.Compare(low.Values[0], high.Values[0])
	return order > 0 || order == 0 && !c.admits(low.Values[0])
}

// guesses returns values that are likely to pass: those at and beside the tests' constants.
func (c *class) guesses(t schema.Type) []schema.Value {
	guesses := []schema.Value{{Type: t, Bytes: []byte("0")}}
	for _, p := range c.tests {
		if len(p.Values) == 0 {
			continue
		}
		v := p.Values[len(p.Values)-1]
		above, below := v, v
		switch t {
		case schema.Text:
			v.Bytes = bytes.ReplaceAll(v.Bytes, []byte("%"), nil)
			above.Bytes, below.Bytes = append(slices.Clip(v.Bytes), ' '), v.Bytes[:max(0, len(v.Bytes)-1)]
			below.Bytes = bytes.ToValidUTF8(below.Bytes, nil)
		case schema.Double:
			above, below = schema.FloatValue(math.Nextafter(v.Float(), math.Inf(1))), schema.FloatValue(math.Nextafter(v.Float(), math.Inf(-1)))
		default:
			above.Word, below.Word = v.Word+1, v.Word-1
		}
		guesses = append(guesses, v, above, below)
	}
	return guesses
}
