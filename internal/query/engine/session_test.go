package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func repeated(n int, v schema.Value) *schema.Rowset {
	return &schema.Rowset{
		Columns: []schema.Column{{Name: "v", Type: v.Type}}, Len: n,
		Row: func(_ int, cells []schema.Value) bool {
			cells[0] = v
			return true
		},
	}
}

func TestViewOfLentRowsServesTheNextSession(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	views := map[string]bool{}
	for _, n := range []int{5000, 2 * protocol.PageRows, 8000, 4097} {
		s := session(t.Context(), t, e)
		view := "FROM " + s.ReadRows(repeated(n, schema.IntValue(int64(n))))
		views[view] = true
		must(t, s.Bind("a", view))
		must(t, s.Bind("b", "FROM "+s.ReadRows(repeated(n%2, schema.IntValue(-1)))))
		wantLines(t, s, "SELECT count(*), min(v), (SELECT count(*) FROM b) FROM a", fmt.Sprint(n, n, n%2))
		s.Close()
	}
	if len(views) != 1 {
		t.Errorf("there were the views %v", views)
	}
}

func TestLateReadFindsNoRowsOfAnotherShape(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	s.ReadRows(repeated(10, schema.IntValue(1)))
	late := protocol.Place{Loan: e.loans.last.Load(), Row: 5, Columns: []int{0}}
	must(t, e.loans.Read(late, &protocol.Fetched{}))
	s.Close()
	for _, rows := range []*schema.Rowset{repeated(10, schema.TextValue("x")), repeated(3, schema.IntValue(1))} {
		s := session(t.Context(), t, e)
		s.ReadRows(rows)
		if err := e.loans.Read(late, &protocol.Fetched{}); !errors.Is(err, errNotLent) {
			t.Errorf("the read gave %v", err)
		}
		s.Close()
	}
}

func TestNameBoundUnderAStoppedClockIsRightInTheNextSession(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	for i, sql := range []string{"SELECT 1", "SELECT error('x')", "FROM range(1 << 30)", "SELECT", "SELECT 1"} {
		for range 2 {
			s := session(t.Context(), t, e)
			_, err := s.StopClock()
			must(t, err)
			must(t, s.Bind("a", fmt.Sprint("SELECT ", i)))
			wantLines(t, s, "FROM a", fmt.Sprint(i))
			if rows, err := s.Query(sql, nil); err == nil {
				rows.Close()
			}
			s.Close()
		}
	}
	s := session(t.Context(), t, e)
	defer s.Close()
	if s.views["a"] != "SELECT 4" {
		t.Errorf("the connection has kept %v", s.views)
	}
}

func TestKeptStatementsGiveEachItsOwnAnswer(t *testing.T) {
	e, _ := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	for _, column := range []string{"first", "second"} {
		if _, err := s.Unparse([]byte("{")); err == nil {
			t.Error("half a tree was taken")
		}
		tree, err := s.Parse("SELECT my_" + column)
		must(t, err)
		sql, err := s.Unparse(tree)
		if err != nil || sql != "SELECT my_"+column {
			t.Errorf("the query came back as %q, %v", sql, err)
		}
		must(t, s.Bind("a", "SELECT 1 AS "+column))
		plan, err := s.Plan("FROM a")
		if err != nil || !strings.Contains(string(plan), column) {
			t.Errorf("the plan is %s, %v", plan, err)
		}
	}
}

func TestKeptQueryReadsWhatItsViewIsNow(t *testing.T) {
	e, path := openWithFile(t, Config{})
	s := session(t.Context(), t, e)
	defer s.Close()
	for _, view := range []string{
		"SELECT 1 AS n WHERE false", "SELECT 2 AS n", "SELECT 'x' AS word, count(*) FROM " + ReadFiles([]string{path}),
		"SELECT '101'::BIT AS bits", "FROM " + s.ReadRows(repeated(2, schema.IntValue(7))), "SELECT 3 AS n",
	} {
		must(t, s.Bind("a", view))
		var answers []string
		for _, query := range []func(string, []schema.Value) (*Rows, error){s.Query, s.QueryViews, s.QueryViews} {
			rows, err := query("FROM a", nil)
			must(t, err)
			answer := fmt.Append(nil, rows.Columns)
			for rows.Next() {
				answer = rows.AppendJSON(answer, 0)
			}
			must(t, rows.Err())
			rows.Close()
			answers = append(answers, string(answer))
		}
		if answers[1] != answers[0] || answers[2] != answers[0] {
			t.Errorf("%s gave %q", view, answers)
		}
	}
}
