package relevance_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/relevance"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

var known = []string{"a1", "a2", "b1"}

// snapshot needs no engine. Every probe finds the same names.
type snapshot struct {
	*recency.Registry
	found  []string
	fault  error
	probes []string
}

func newSnapshot(found ...string) *snapshot {
	edit := recency.NewRegistry().Edit()
	edit.Expect(known, nil)
	return &snapshot{Registry: edit.Done(), found: found}
}

func (s *snapshot) Sources() *recency.Registry { return s.Registry }

func (s *snapshot) Passing(test schema.Predicate) (set recency.Set, _ error) {
	test.Column = schema.Ref{}
	for _, name := range known {
		if test.Eval([]schema.Value{schema.TextValue(name)}) == schema.True {
			s.Add(&set, [][]byte{[]byte(name)})
		}
	}
	return set, nil
}

func (s *snapshot) Probe(sql string, _ []schema.Value, found func([][]byte) bool) error {
	s.probes = append(s.probes, sql)
	for _, name := range s.found {
		found([][]byte{[]byte(name)})
	}
	return s.fault
}

// describe lists the known sources of a result, and whether others could matter.
func (s *snapshot) describe(r relevance.Result) string {
	names := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return s.Excludes(r.Set, name) })
	if r.Open() {
		names = append(names, "open")
	}
	return strings.Join(names, " ")
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const (
	owned  = "PRIMARY KEY (src)) WITH (source = 'src')"
	fenced = "PRIMARY KEY (src)) WITH (source = 'src', sources = 'a%')"
	shared = "PRIMARY KEY (n)) WITH (source = 'src')"
	byHand = "PRIMARY KEY (src))"
)

func selection(kind, where string) sqltree.Query {
	t := must(statement.ParseTable("CREATE TABLE t (src TEXT, peer TEXT, n BIGINT CHECK (n > 0), "+kind, 1, 1))
	test := must(statement.ParseCheck(where, t))
	return sqltree.Query{
		Occurrences: []sqltree.Occurrence{{Table: t, Alias: "t"}},
		Root:        &sqltree.Block{Occurrences: []int{0}, Where: []schema.Predicate{test}},
	}
}

func TestOneTableNeedsNoProbe(t *testing.T) {
	for _, c := range []struct {
		kind, where, want string
		doubts            []relevance.Doubt
	}{
		{owned, "src IN ('a1', 'b1')", "a1 b1", nil},
		{owned, "src <> 'a1'", "a2 b1 open", nil},
		{owned, "src LIKE 'a%'", "a1 a2 open", nil},
		{owned, "src = 'a1' OR n = 1", "a1 a2 b1 open", nil},
		{owned, "src = 'a1' OR n = 0", "a1", nil},
		{owned, "n > 1 AND n < 2", "", nil},
		{fenced, "n = 1", "a1 a2 open", nil},
		{fenced, "src = 'b1'", "", nil},
		{shared, "src = 'a1'", "a1 a2 b1 open", []relevance.Doubt{relevance.SharedTable}},
		{byHand, "src = 'a1'", "", nil},
	} {
		s := newSnapshot()
		r := must(relevance.Analyse(selection(c.kind, c.where), s, relevance.Options{Probes: 8}))
		got := s.describe(r)
		if got != c.want || r.Exact() != (c.doubts == nil) || r.Probed || s.probes != nil {
			t.Errorf("%s of (%s gave [%s], doubts %q and probes %q, want [%s]",
				c.where, c.kind, got, r.Doubts, s.probes, c.want)
		} else if !r.Exact() && !slices.Equal(r.Doubts, c.doubts) {
			t.Errorf("%s of (%s has the doubts %q", c.where, c.kind, r.Doubts)
		}
	}
}

// peersOfA1 joins the row of a1 with that of its peer.
func peersOfA1() sqltree.Query {
	q := selection(owned, "src = 'a1'")
	q.Occurrences = append(q.Occurrences, sqltree.Occurrence{Table: q.Occurrences[0].Table, Alias: "other"})
	q.Root.Occurrences = []int{0, 1}
	join := schema.Predicate{Op: schema.Eq, Column: schema.Ref{Column: 1}, Other: &schema.Ref{Occurrence: 1}}
	q.Root.Where = append(q.Root.Where, join)
	return q
}

func TestJoinListsWhomItsRowsName(t *testing.T) {
	s := newSnapshot("b1", "stranger")
	r := must(relevance.Analyse(peersOfA1(), s, relevance.Options{Probes: 8}))
	got := s.describe(r)
	if got != "a1 b1" || r.Set.Strangers() != 1 || !r.Exact() || !r.Probed {
		t.Errorf("got [%s], %+v", got, r)
	}
	if len(s.probes) != 1 || !strings.HasPrefix(s.probes[0], `SELECT "t"."peer" FROM "t" WHERE`) {
		t.Errorf("the probes were %q", s.probes)
	}
}

func TestJoinThatCannotBeProbedListsEveryone(t *testing.T) {
	s := newSnapshot("b1")
	r := must(relevance.Analyse(peersOfA1(), s, relevance.Options{}))
	got := s.describe(r)
	if got != "a1 a2 b1 open" || !slices.Contains(r.Doubts, relevance.CostlyProbes) {
		t.Errorf("got [%s], and the doubts %q", got, r.Doubts)
	}
}

func TestProbeThatFailsGivesNoResult(t *testing.T) {
	s := newSnapshot("b1")
	s.fault = errors.New("the engine has ended")
	if _, err := relevance.Analyse(peersOfA1(), s, relevance.Options{Probes: 8}); !errors.Is(err, s.fault) {
		t.Errorf("got %v", err)
	}
}
