package report_test

import (
	"context"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// spy notes the names that the engine is given to test.
type spy struct {
	report.Session
	names *[]string
}

func (s spy) ReadRows(rows *schema.Rowset) string {
	for i := range rows.Len {
		if cells := make([]schema.Value, len(rows.Columns)); rows.Row(i, cells) {
			*s.names = append(*s.names, cells[1].String())
		}
	}
	return s.Session.ReadRows(rows)
}

func TestNamesOutsideALimitAreNotTested(t *testing.T) {
	w := newWorld(t)
	whole := w.reporter.Sources.Registry
	list := func(limit schema.Limit, sql string) []string {
		w.reporter.Sources.Registry = recency.NewLens(limit).Narrow(whole)
		names, _ := w.listed(question{sql: sql}, report.Joint)
		return names
	}
	var shown []string
	connect := w.reporter.Connect
	w.reporter.Connect = func(ctx context.Context) (report.Session, error) {
		session, err := connect(ctx)
		return spy{session, &shown}, err
	}
	list(schema.Limit{Sources: "a%"}, "FROM log WHERE right(src, 1) = '2'")
	if slices.Sort(shown); !slices.Equal(shown, []string{"a1", "a2"}) {
		t.Errorf("the engine was shown %q", shown)
	}
	// What was found within one limit does not hold in another, or in none.
	const plain = "FROM log WHERE right(src, 1) = '1'"
	for _, c := range []struct {
		sources string
		want    []string
	}{{"a%", []string{"a1"}}, {"b%", []string{"b1"}}, {"", []string{"a1", "b1", "c1"}}} {
		if names := list(schema.Limit{Sources: c.sources}, plain); !slices.Equal(names, c.want) {
			t.Errorf("%q lists %v, want %v", c.sources, names, c.want)
		}
	}
}
