package db_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const createCounters = "CREATE TABLE counters (k BIGINT PRIMARY KEY, v BIGINT, name TEXT)"

func (h *harness) addGoal(g db.Goal) error {
	_, err := h.AddGoal(h.T.Context(), g)
	return err
}

func TestGoalsAreKeptAndFollowTheirTables(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createCounters)
	h.Must(h.addGoal(db.Goal{
		Name: "low", SQL: "SELECT sum(v) FROM counters;", MaxStaleness: 90 * time.Second, TargetLatency: time.Hour,
	}))
	h.Must(h.addGoal(db.Goal{Name: "High", SQL: "FROM counters", TargetLatency: time.Nanosecond, Priority: 5}))
	want := func(goals string) {
		t.Helper()
		var got []string
		for _, v := range h.Goals() {
			got = append(got,
				fmt.Sprint(v.Name, " ", v.Priority, " ", v.MaxStaleness, " ", v.TargetLatency, " ", v.Standing))
		}
		if strings.Join(got, ", ") != goals {
			t.Errorf("got %q, want %q", got, goals)
		}
	}
	h.Reopen()
	want("High 5 0s 1ns at_risk, low 0 1m30s 1h0m0s met")
	h.WantRows("SELECT name, max_staleness FROM hitherto.goals ORDER BY priority", `["low","1m30s"] ["High","0s"]`)

	_, err := h.RemoveGoal(t.Context(), "high")
	h.Must(err)
	h.Run("DROP TABLE counters")
	h.Reopen()
	want("low 0 1m30s 1h0m0s at_risk")
	h.Run(createCounters)
	want("low 0 1m30s 1h0m0s met")
}

func TestGoalWhoseQueryNoLongerRunsIsAtRisk(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createCounters)
	h.Must(h.addGoal(db.Goal{Name: "sum", SQL: "SELECT sum(v) FROM counters", TargetLatency: time.Hour}))
	want := func(standing schedule.Standing, why string) {
		t.Helper()
		eventually(t, func() error {
			v := h.Goals()[0]
			if v.Standing != standing || !strings.Contains(v.Why, why) {
				return fmt.Errorf("it is %s: %s", v.Standing, v.Why)
			}
			return nil
		})
	}
	h.Run("DROP TABLE counters", "CREATE TABLE counters (w BIGINT)")
	want(schedule.AtRisk, `"v"`)
	h.Run("ALTER TABLE counters RENAME w TO v")
	want(schedule.Met, "")
}

func TestWrongGoals(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createCounters, "INSERT INTO counters VALUES (1, 1, 'a')")
	h.Must(h.addGoal(db.Goal{Name: "taken", SQL: "FROM counters", TargetLatency: time.Second}))
	for _, c := range []struct {
		name, sql string
		code      refusal.Code
		why       string
	}{
		{"TAKEN", "FROM counters", refusal.Exists, "remove it first"},
		{"auto-1", "FROM counters", refusal.BadRequest, "automatic"},
		{"a\x1b", "FROM counters", refusal.BadRequest, "goal"},
		{"g", "DELETE FROM counters", refusal.BadRequest, "only a query"},
		{"g", "FROM nowhere", refusal.BadSQL, "nowhere"},
		{"g", "SELECT nothing FROM counters", refusal.BadSQL, "nothing"},
		{"g", "SELECT name::BIGINT FROM counters", refusal.BadSQL, "Conversion"},
		{"g", "FROM counters" + strings.Repeat(" ", 64<<10), refusal.BadRequest, "at most 64 KiB"},
	} {
		h.WantRefusal(h.addGoal(db.Goal{Name: c.name, SQL: c.sql, TargetLatency: time.Second}), c.code, c.why)
	}
	h.WantRefusal(h.addGoal(db.Goal{Name: "g", SQL: "FROM counters"}), refusal.BadRequest, "needs a target latency")
	_, err := h.RemoveGoal(t.Context(), "g")
	h.WantRefusal(err, refusal.NotFound, "no goal")
	h.WantRows("SELECT name FROM hitherto.goals", `["taken"]`)
	h.WantRows("SELECT count(*) FROM counters", "[1]")
}

func TestQueriesOfOneShapeAreOneGoal(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createCounters)
	shapes := [][]string{
		{
			"SELECT sum(v) FROM counters WHERE k = 1", "select SUM(V) from COUNTERS  where k = 22 -- again",
			"SELECT sum(v) FROM counters WHERE k = '3'::BIGINT",
		},
		{
			"SELECT sum(v) FROM counters WHERE k IN (1, 2)", "SELECT sum(v) FROM counters WHERE k IN (3, 4, 5)",
			"SELECT sum(v) FROM counters WHERE k IN (6, 7, 8, 9)",
		},
		{
			"SELECT sum(v) FROM counters WHERE k BETWEEN 1 AND 2",
			"SELECT sum(v) FROM counters WHERE k BETWEEN 3 AND 4",
			"SELECT sum(v) FROM counters WHERE k BETWEEN 5 AND 6",
		},
	}
	for i, alike := range shapes {
		if h.Run(alike...); len(h.Goals()) != i+1 {
			t.Errorf("%q left %d goals", alike, len(h.Goals()))
		}
	}
	h.Run("SELECT v FROM counters WHERE k = 1", "SELECT v FROM counters WHERE k = 2",
		"SELECT v FROM counters WHERE k = 3")
	h.Run("FROM counters LIMIT 1", "FROM counters LIMIT 2", "FROM counters LIMIT 3")
	h.Run("SELECT k FROM counters WHERE v = 1", "SELECT k FROM counters WHERE v > 1",
		"SELECT k FROM counters WHERE v = k")
	h.Run("FROM hitherto.sources", "FROM hitherto.sources", "FROM hitherto.sources")
	h.Run("DELETE FROM counters WHERE k = 1", "DELETE FROM counters WHERE k = 2", "DELETE FROM counters WHERE k = 3")
	if len(h.Goals()) != len(shapes) {
		t.Errorf("lookups, unlike queries, or those of the system, made goals: %+v", h.Goals())
	}
}

func TestWhatIsLearnedOutlivesARestart(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createCounters, "INSERT INTO counters SELECT range, 1, 'a' FROM range(1000)")
	h.Flush(manifest.Authority)
	h.Run("FROM counters", "FROM counters", "FROM counters")
	learned := func() (schedule.Goal, [2]time.Duration) {
		state, work := h.Pipeline().State(), schedule.Step{Task: schedule.Task{Kind: schedule.Fold}}
		guess := state.Predict(work)
		work.Table = h.Status().Tables[0].Table.ID
		return state.Goals[0], [2]time.Duration{guess, state.Predict(work)}
	}
	goal, fold := learned()
	if goal.Model.Runs != 3 || fold[0] == fold[1] {
		t.Fatalf("it has learned nothing: %+v, %v", goal, fold)
	}
	h.Reopen()
	again, foldAgain := learned()
	if !reflect.DeepEqual(again, goal) || foldAgain != fold {
		t.Errorf("got %+v, %v\nwant %+v, %v", again, foldAgain, goal, fold)
	}
}

func TestFoldCanWaitForAnother(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createCounters, "CREATE TABLE small (k BIGINT)")
	h.Run("INSERT INTO counters SELECT range, 1, 'a' FROM range(100000)", "INSERT INTO small VALUES (1)")
	h.Flush(manifest.Sorted)
	var folds []schedule.Step
	for _, t := range h.Pipeline().State().Tables {
		if !t.IsSystem() {
			folds = append(folds, schedule.Step{Task: schedule.Task{Kind: schedule.Fold, Table: t.ID}, Runs: t.Runs})
		}
	}
	last := folds[1].Task
	folds[1].After = folds[0].Table
	h.Must(h.Pipeline().Advance(t.Context(), func(schedule.State) (steps []schedule.Step) {
		steps, folds = folds, nil
		return steps
	}))
	if done := h.Pipeline().Journal().Recent; done[len(done)-1].Task != last {
		t.Errorf("the steps ended in this order: %+v", done)
	}
}
