package report_test

import (
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestNamesOutsideALimitAreNotTested(t *testing.T) {
	w := newWorld(t)
	whole := w.reporter.Sources.Registry
	list := func(limit schema.Limit, sql string) ([]string, bool) {
		w.reporter.Sources.Registry = recency.NewLens(limit).Narrow(whole)
		return w.listed(question{sql: sql}, report.Joint)
	}
	// Only the name b1 makes this fail.
	const failing = "FROM log WHERE (CASE WHEN src = 'b1' THEN src ELSE right(src, 1) END)::INT = 1"
	names, exact := list(schema.Limit{Sources: "a%"}, failing)
	if !exact || !slices.Equal(names, []string{"a1"}) {
		t.Errorf("within a limit it lists %v, and exact is %v", names, exact)
	}
	// What was found within one limit does not hold in another, or in none.
	const plain = "FROM log WHERE right(src, 1) = '1'"
	for _, c := range []struct {
		sources string
		want    []string
	}{{"a%", []string{"a1"}}, {"b%", []string{"b1"}}, {"", []string{"a1", "b1", "c1"}}} {
		if names, _ := list(schema.Limit{Sources: c.sources}, plain); !slices.Equal(names, c.want) {
			t.Errorf("%q lists %v, want %v", c.sources, names, c.want)
		}
	}
}
