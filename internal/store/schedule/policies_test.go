package schedule

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/tablefile"
)

var start = time.Unix(1e9, 0)

// runsOf makes a run for each character, which covers one upload: A is an authority
// of 1000 rows, a digit is an update run of that level with 10 rows, and - is no run.
func runsOf(table schema.TableID, picture string) (runs []catalog.Run) {
	for i, c := range picture {
		run := catalog.Run{Table: table, After: schema.Seq(i), Through: schema.Seq(i + 1), Since: start,
			Stage: catalog.Sorted, Level: int(c - '0'), Files: []tablefile.File{{Rows: 10}}}
		if c == 'A' {
			run.Stage, run.Level, run.Files[0].Rows = catalog.Authority, 0, 1000
		}
		if c != '-' {
			runs = append(runs, run)
		}
	}
	return runs
}

func TestDefault(t *testing.T) {
	user := &schema.Table{ID: 1}
	for _, c := range []struct {
		name, table, sources string
		age                  time.Duration
		backlog              Backlog
		want                 string
	}{
		{name: "a young, small backlog waits", backlog: Backlog{1, 100, start}},
		{name: "an old one is sorted", backlog: Backlog{1, 100, start}, age: sortAge, want: "sort"},
		{name: "so is one from the future", backlog: Backlog{1, 100, start}, age: -time.Hour, want: "sort"},
		{name: "so is a large one", backlog: Backlog{1, sortBytes, start}, want: "sort"},
		{name: "three of a level wait", table: "A1000"},
		{name: "four are merged", table: "A10000", want: "merge 1:3-6"},
		{name: "a straggler joins in", table: "A20111", want: "merge 1:3-6"},
		{name: "few updates wait for a fold", table: "A00", age: foldSettle},
		{name: "but not for ever", table: "A00", age: foldAge, want: "fold 1:1-3"},
		{name: "a new table is folded soon", table: "00", age: foldSettle, want: "fold 1:1-2"},
		{name: "a fold takes a bounded number", table: "A" + strings.Repeat("0", 30), age: foldAge, want: "fold 1:1-17"},
		{name: "the sources keep the cuts of other tables", table: "A----0", sources: "A00000000", want: "merge -1:2-5, merge -1:6-9"},
	} {
		m := &catalog.Manifest{Runs: map[schema.TableID][]catalog.Run{user.ID: runsOf(user.ID, c.table), schema.Streams.ID: runsOf(schema.Streams.ID, c.sources)}}
		stretches := Stretches(m, []*schema.Table{schema.Streams, user}, func(catalog.Run) bool { return false })
		var got []string
		for _, step := range Default(State{Now: start.Add(c.age), Unsorted: c.backlog, Stretches: stretches}) {
			text := string(step.Kind)
			if n := len(step.Runs); n > 0 {
				text += fmt.Sprintf(" %d:%d-%d", step.Runs[0].Table, step.Runs[0].After+1, step.Runs[n-1].Through)
			}
			got = append(got, text)
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
