package report_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// A domain stands for all values of a type:
// it has those that rows and queries use, and fresh ones between and around them.
var (
	usedNames  = append(slices.Clone(sources), "z1")
	freshNames = []string{"0", "00", "a0", "a1x", "a2x", "b0", "b1x", "b2x", "c1x", "z1x", "z1y"}
	textDomain = func() []schema.Value {
		domain := []schema.Value{{}}
		for _, name := range slices.Concat(usedNames, freshNames) {
			domain = append(domain, schema.TextValue(name))
		}
		return domain
	}()
	numberDomain = []schema.Value{
		{}, schema.IntValue(-2), schema.IntValue(-1), schema.IntValue(0), schema.IntValue(1), schema.IntValue(2),
		schema.IntValue(3), schema.IntValue(4),
	}
)

// block is a select-project-join query, with its predicate in disjunctive normal form.
type block struct {
	tables    []*schema.Table
	disjuncts [][]schema.Predicate
}

func (w *world) randomBlock() block {
	var b block
	for range pick(w.r, 1, 1, 2, 2, 2, 3) {
		b.tables = append(b.tables,
			w.tables[pick(w.r, "owned", "owned", "state", "state", "log", "log", "fenced", "shared", "byhand")])
	}
	for range pick(w.r, 1, 1, 2) {
		leaves := []schema.Predicate{w.randomLeaf(len(b.tables))}
		for i := range b.tables {
			source := schema.Ref{Occurrence: i, Column: src}
			switch other := (schema.Ref{
				Occurrence: w.r.IntN(len(b.tables)), Column: pick(w.r, src, peer, peer),
			}); w.r.IntN(4) {
			case 0:
				leaves = append(leaves, w.randomLeaf(len(b.tables)))
			case 1:
				leaves = append(leaves, schema.InList(source, []schema.Value{w.randomName(), w.randomName()}))
			default:
				leaves = append(leaves, schema.Predicate{Op: schema.Eq, Column: source, Other: &other})
			}
		}
		for w.r.IntN(2) == 0 {
			leaves = append(leaves, w.randomLeaf(len(b.tables)))
		}
		b.disjuncts = append(b.disjuncts, leaves)
	}
	return b
}

func (w *world) randomName() schema.Value { return schema.TextValue(pick(w.r, usedNames...)) }

func (w *world) randomLeaf(occurrences int) (leaf schema.Predicate) {
	columns, constant := []int{src, peer}, w.randomName
	if w.r.IntN(2) == 0 {
		columns, constant = []int{k, n}, func() schema.Value { return schema.IntValue(w.r.Int64N(3)) }
	}
	column := func() schema.Ref { return schema.Ref{Occurrence: w.r.IntN(occurrences), Column: pick(w.r, columns...)} }
	op := pick(w.r, schema.Eq, schema.Eq, schema.Lt, schema.Gt)
	switch kind := w.r.IntN(10); {
	case kind == 0:
		leaf = schema.Predicate{Op: schema.IsNull, Column: column()}
	case kind <= 2:
		leaf = schema.InList(column(), []schema.Value{
			constant(), pick(w.r, constant(), constant(), constant(), schema.Value{}),
		})
	case kind <= 4:
		leaf = schema.Predicate{Op: op, Column: column(), Other: new(column())}
	case kind <= 6 && columns[0] == src:
		leaf = schema.Against(column(), schema.Like, schema.TextValue(pick(w.r, "a%", "b%", "a1%")))
	default:
		leaf = schema.Against(column(), op, constant())
	}
	return pick(w.r, leaf, leaf, leaf.Not())
}

func (b block) sql(negated bool) string {
	var from []string
	for i, t := range b.tables {
		from = append(from, fmt.Sprintf("%s t%d", t.Name, i))
	}
	where := schema.AnyOf()
	for _, leaves := range b.disjuncts {
		where.Terms = append(where.Terms, schema.AllOf(leaves...))
	}
	prefix := ""
	if negated {
		prefix, where = "NOT ", where.Not()
	}
	column := func(r schema.Ref) string {
		return fmt.Sprintf("t%d.%s", r.Occurrence, b.tables[0].Columns[r.Column].Name)
	}
	return fmt.Sprintf("FROM %s WHERE %s(%s)", strings.Join(from, ", "), prefix, where.SQL(column, schema.Value.SQL))
}

// search tries every way to give a disjunct's occurrences rows.
type search struct {
	*world
	tables []*schema.Table
	leaves []schema.Predicate
	// existing marks the occurrences that must take a row that exists now.
	existing []bool
	values   map[schema.Ref]schema.Value
}

// possible reports whether the leaves can all hold with the values given so far.
func (s *search) possible() bool {
	var next *schema.Ref
	for _, leaf := range s.leaves {
		var operands []schema.Value
		for _, r := range leaf.Refs() {
			if v, ok := s.values[r]; ok {
				operands = append(operands, v)
			} else if next == nil || s.existing[r.Occurrence] {
				next = &r
			}
		}
		if len(operands) == len(leaf.Refs()) {
			if leaf.Column = (schema.Ref{}); leaf.Other != nil {
				leaf.Other = &schema.Ref{Column: 1}
			}
			if leaf.Eval(operands) != schema.True {
				return false
			}
		}
	}
	for i, t := range s.tables {
		_, chosen := s.values[schema.Ref{Occurrence: i, Column: src}]
		if s.existing[i] && !chosen {
			return slices.ContainsFunc(s.contents[t.Name], func(r row) bool {
				return s.possibleWith(i, []int{src, peer, k, n}, r[:])
			})
		}
		if !s.completable(i, row{}, 0) {
			return false
		}
	}
	return next == nil || slices.ContainsFunc(domainOf(next.Column), func(v schema.Value) bool {
		return s.possibleWith(next.Occurrence, []int{next.Column}, []schema.Value{v})
	})
}

func domainOf(column int) []schema.Value {
	if column <= peer {
		return textDomain
	}
	return numberDomain
}

func (s *search) possibleWith(occurrence int, columns []int, values []schema.Value) bool {
	for i, column := range columns {
		s.values[schema.Ref{Occurrence: occurrence, Column: column}] = values[i]
		defer delete(s.values, schema.Ref{Occurrence: occurrence, Column: column})
	}
	return s.possible()
}

// completable reports whether an occurrence's values can be filled up, from a column on,
// to a row that its table allows.
func (s *search) completable(occurrence int, r row, column int) bool {
	t := s.tables[occurrence]
	if column == len(r) {
		return allows(t, r)
	}
	candidates := domainOf(column)
	if v, ok := s.values[schema.Ref{Occurrence: occurrence, Column: column}]; ok {
		candidates = []schema.Value{v}
	} else if column == peer {
		candidates = candidates[:1] // no constraint mentions it
	}
	return slices.ContainsFunc(candidates, func(v schema.Value) bool {
		r[column] = v
		return (!v.IsNull() || t.Nullable(column)) && s.completable(occurrence, r, column+1)
	})
}

// suppliers returns those of the names that could supply a row for an occurrence.
func (s *search) suppliers(occurrence int, names []string) []string {
	t := s.tables[occurrence]
	anyone := t.Kind() == schema.Shared && s.possible()
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return t.Kind() == schema.Reference ||
			!anyone && !s.possibleWith(occurrence, []int{src}, []schema.Value{schema.TextValue(name)})
	})
}

// defined returns the names, known or not, that a mode's definition makes relevant.
func (w *world) defined(b block, mode report.Mode) (names []string) {
	selfJoin := false
	for i, t := range b.tables {
		selfJoin = selfJoin || t.Kind() != schema.Reference && slices.Contains(b.tables[:i], t)
	}
	for _, leaves := range b.disjuncts {
		s := search{w, b.tables, leaves, make([]bool, len(b.tables)), map[schema.Ref]schema.Value{}}
		order, admitted := make([]int, len(b.tables)), make([]int, len(b.tables))
		for i := range order {
			// All the sources that are not known yet count as one.
			if order[i], admitted[i] = i, len(s.suppliers(i, usedNames)); len(s.suppliers(i, freshNames)) > 0 {
				admitted[i] = len(s.suppliers(i, sources)) + 1
			}
		}
		slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(admitted[i], admitted[j]) })
		for place, occurrence := range order {
			for otherPlace, other := range order {
				s.existing[other] = otherPlace < place || otherPlace > place && mode == report.Single && !selfJoin
			}
			names = append(names, s.suppliers(occurrence, usedNames)...)
		}
	}
	return names
}

// TestSetsAgainstBruteForce compares the reports of select-project-join queries with the modes' definitions.
func TestSetsAgainstBruteForce(t *testing.T) {
	for _, mode := range []report.Mode{report.Joint, report.Single} {
		w, blocks := newWorld(t), *queries/2
		var exactSets, listedSources, falsePositives int
		for range blocks {
			w.shuffle()
			b := w.randomBlock()
			sql := b.sql(w.r.IntN(3) == 0)
			listed, exact := w.listed(question{sql: sql}, mode)
			defined := w.defined(b, mode)
			// An unknown name is listed only if the query or a row brings it up. Otherwise the report is just open.
			extra, missing := without(listed, defined), without(without(defined, listed), []string{"z1"})
			if exact && len(extra)+len(missing) > 0 {
				t.Errorf("%s: %s\nlists %v as exact, with %v too many and %v too few, on\n%v",
					mode, sql, listed, extra, missing, w.contents)
			}
			if listedSources, falsePositives = listedSources+len(listed), falsePositives+len(extra); exact {
				exactSets++
			}
		}
		t.Logf("%s: %d of %d sets are exact, and %d of %d listed sources are false positives",
			mode, exactSets, blocks, falsePositives, listedSources)
		if falsePositives*50 >= listedSources || exactSets < blocks/2 {
			t.Error("the false positives must be under 2%, and half the sets exact")
		}
	}
}
