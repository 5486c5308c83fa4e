package sqltree

import (
	"math"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// CompletenessFunction is the aggregate that gives the share of a group's sources that have passed its end.
	CompletenessFunction = "completeness"
	// CompletenessMacro lets the engine check a query that calls it. Before the query runs, each call is replaced.
	CompletenessMacro = CompletenessFunction + `() AS CASE WHEN count(*) >= 0
		THEN error('completeness() is not available here: write it in a query, with no schema') END::DOUBLE`

	sharePrefix = "hitherto_completeness_"
	// LabelSeparator stands between the values of a label.
	LabelSeparator = "\x1f"
)

// Grouping is some rows, each of which depends only on the combinations that have its keys.
type Grouping struct {
	Keys []Key
	// The rows come from the occurrences from First, and before End.
	First, End int
}

// Has reports whether the rows come from an occurrence.
func (g Grouping) Has(occurrence int) bool { return g.First <= occurrence && occurrence < g.End }

// Key is a column, whose value the combinations behind a row all have.
type Key struct {
	schema.Ref
	// Type is the column's, or Timestamp for any that is derived.
	Type schema.Type
	// Item is its place among the columns of the answer, in the grouping of its Rows.
	Item int

	kind       schema.Type
	expression node
}

// Same reports whether two keys are one expression of the query.
func (k Key) Same(other Key) bool { return k.expression.is(other.expression) && k.kind == other.kind }

func (p *planner) key(r schema.Ref, item int, expression node) Key {
	k := Key{r, p.typeOf(r), item, p.typeOf(r), expression}
	if IsDerived(r) {
		k.Type = schema.Timestamp
	}
	return k
}

// rowsOf leaves out the times that are not instants, since the answer does not have them as their curves do.
func (p *planner) rowsOf(answer relation) Grouping {
	g := Grouping{End: len(p.Occurrences)}
	for i, c := range answer.columns {
		if c.isGap {
			break
		}
		if c.ref != nil && !isDerivedType(p.typeOf(*c.ref)) {
			g.Keys = append(g.Keys, p.key(*c.ref, i, nil))
		}
	}
	return g
}

// Completenesses counts the SELECTs that call completeness().
func (t *Tree) Completenesses() int { return len(t.completing) }

// noteGrouping takes a SELECT that has been planned, with the occurrences from first on.
func (p *planner) noteGrouping(s selection, first int) {
	if p.tree == nil {
		return
	}
	number := slices.IndexFunc(p.tree.completing, func(b *selectBlock) bool { return b.node.is(s.node) })
	if number < 0 {
		return
	}
	g, partitions := Grouping{First: first, End: len(p.Occurrences)}, s.partitions()
	grouped := s.plainGroups() && (len(s.list("group_sets")) > 0 || s.groupsByAll())
	for _, expression := range slices.Concat(s.children("select_list"), s.children("group_expressions")) {
		ref := s.value(expression)
		if !grouped || ref == nil || slices.ContainsFunc(g.Keys, func(k Key) bool { return k.Ref == *ref }) ||
			slices.ContainsFunc(partitions, func(keys []schema.Ref) bool { return !slices.Contains(keys, *ref) }) {
			continue
		}
		if k := p.key(*ref, schema.None, expression); s.holdsSteps(k) {
			g.Keys = append(g.Keys, k)
		}
	}
	if s.isCorrelated() {
		g = Grouping{End: math.MaxInt}
	}
	if p.Groupings == nil {
		p.Groupings = map[int][]Grouping{}
	}
	p.Groupings[number] = append(p.Groupings[number], g)
}

// isCorrelated reports whether a SELECT may use a column of another, so that its groups depend on that one's rows.
func (s selection) isCorrelated() (correlated bool) {
	walk(s.node, func(n node) {
		path := columnPath(n)
		if path == nil {
			return
		}
		_, own := s.names.own(path)
		for outer := s.names.outer; outer != nil && !correlated; outer = outer.outer {
			correlated = outer.from.mayHave(path[0]) && (!own || !contains(s.node, n.is))
		}
	})
	return correlated
}

// ShareMacro returns the name of the macro that stands for the calls in one of those SELECTs.
// It takes a group's label, and its time as a number.
func ShareMacro(number int) string { return sharePrefix + strconv.Itoa(number) }

// ShareEdits returns the edits that put it in their place. Without keys, the label is empty and the time anyTime.
func (t *Tree) ShareEdits(number int, label []Key, time *Key, anyTime int64) (edits []Edit) {
	text, instant := constantOf("STRING", ""), constantOf("INTEGER", strconv.FormatInt(anyTime, 10))
	for i, k := range label {
		value := casting(calling("min", k.expression), "VARCHAR")
		if i > 0 {
			value = calling("||", calling("||", text, constantOf("STRING", LabelSeparator)), value)
		}
		text = value
	}
	if time != nil {
		instant = numberOf(calling("min", time.expression), time.kind)
	}
	for _, call := range t.completing[number].completeness {
		edits = append(edits, replacing(call, calling(ShareMacro(number), text, instant)))
	}
	return edits
}
