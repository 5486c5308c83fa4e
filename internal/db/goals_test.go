package db_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const createCounters = "CREATE TABLE counters (k BIGINT PRIMARY KEY, v BIGINT, name TEXT)"

func (h *harness) addGoal(g db.Goal) error {
	_, err := h.AddGoal(h.t.Context(), g)
	return err
}

func TestGoalsAreKeptAndFollowTheirTables(t *testing.T) {
	h := open(t, db.Options{}, createCounters)
	h.must(h.addGoal(db.Goal{Name: "low", SQL: "SELECT sum(v) FROM counters;", MaxStaleness: 90 * time.Second, TargetLatency: time.Hour}))
	h.must(h.addGoal(db.Goal{Name: "High", SQL: "FROM counters", TargetLatency: time.Nanosecond, Priority: 5}))
	want := func(goals string) {
		t.Helper()
		var got []string
		for _, v := range h.Goals() {
			got = append(got, fmt.Sprint(v.Name, " ", v.Priority, " ", v.MaxStaleness, " ", v.TargetLatency, " ", v.Standing))
		}
		if strings.Join(got, ", ") != goals {
			t.Errorf("got %q, want %q", got, goals)
		}
	}
	h.reopen()
	want("High 5 0s 1ns at_risk, low 0 1m30s 1h0m0s met")
	h.wantRows("SELECT name, max_staleness FROM hitherto.goals ORDER BY priority", `["low","1m30s"] ["High","0s"]`)

	_, err := h.RemoveGoal(t.Context(), "high")
	h.must(err)
	h.exec("DROP TABLE counters")
	h.reopen()
	want("low 0 1m30s 1h0m0s at_risk")
	h.exec(createCounters)
	want("low 0 1m30s 1h0m0s met")
}

func TestWrongGoals(t *testing.T) {
	h := open(t, db.Options{}, createCounters, "INSERT INTO counters VALUES (1, 1, 'a')")
	h.must(h.addGoal(db.Goal{Name: "taken", SQL: "FROM counters", TargetLatency: time.Second}))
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
		h.wantRefusal(h.addGoal(db.Goal{Name: c.name, SQL: c.sql, TargetLatency: time.Second}), c.code, c.why)
	}
	h.wantRefusal(h.addGoal(db.Goal{Name: "g", SQL: "FROM counters"}), refusal.BadRequest, "needs a target latency")
	_, err := h.RemoveGoal(t.Context(), "g")
	h.wantRefusal(err, refusal.NotFound, "no goal")
	h.wantRows("SELECT name FROM hitherto.goals", `["taken"]`)
	h.wantRows("SELECT count(*) FROM counters", "[1]")
}

func TestQueriesOfOneShapeAreOneGoal(t *testing.T) {
	h := open(t, db.Options{}, createCounters)
	shapes := [][]string{
		{"SELECT sum(v) FROM counters WHERE k = 1", "select SUM(V) from COUNTERS  where k = 22 -- again", "SELECT sum(v) FROM counters WHERE k = '3'::BIGINT"},
		{"SELECT sum(v) FROM counters WHERE k IN (1, 2)", "SELECT sum(v) FROM counters WHERE k IN (3, 4, 5)", "SELECT sum(v) FROM counters WHERE k IN (6, 7, 8, 9)"},
		{"SELECT sum(v) FROM counters WHERE k BETWEEN 1 AND 2", "SELECT sum(v) FROM counters WHERE k BETWEEN 3 AND 4", "SELECT sum(v) FROM counters WHERE k BETWEEN 5 AND 6"},
	}
	for i, alike := range shapes {
		if h.exec(alike...); len(h.Goals()) != i+1 {
			t.Errorf("%q left %d goals", alike, len(h.Goals()))
		}
	}
	h.exec("SELECT v FROM counters WHERE k = 1", "SELECT v FROM counters WHERE k = 2", "SELECT v FROM counters WHERE k = 3")
	h.exec("FROM counters LIMIT 1", "FROM counters LIMIT 2", "FROM counters LIMIT 3")
	h.exec("SELECT k FROM counters WHERE v = 1", "SELECT k FROM counters WHERE v > 1", "SELECT k FROM counters WHERE v = k")
	h.exec("FROM hitherto.sources", "FROM hitherto.sources", "FROM hitherto.sources")
	h.exec("DELETE FROM counters WHERE k = 1", "DELETE FROM counters WHERE k = 2", "DELETE FROM counters WHERE k = 3")
	if len(h.Goals()) != len(shapes) {
		t.Errorf("lookups, unlike queries, or those of the system, made goals: %+v", h.Goals())
	}
}

func TestWhatIsLearnedOutlivesARestart(t *testing.T) {
	h := open(t, db.Options{}, createCounters, "INSERT INTO counters SELECT range, 1, 'a' FROM range(1000)")
	h.flush(manifest.Authority)
	h.exec("FROM counters", "FROM counters", "FROM counters")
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
	h.reopen()
	if again, foldAgain := learned(); !reflect.DeepEqual(again, goal) || foldAgain != fold {
		t.Errorf("got %+v, %v\nwant %+v, %v", again, foldAgain, goal, fold)
	}
}

// openStaged has a folded upload that makes the sum 1000, and then a sorted one each minute that adds 1000.
func openStaged(t *testing.T, minutes int) *harness {
	h := open(t, db.Options{}, createCounters)
	for n := range minutes + 1 {
		h.exec(fmt.Sprintf("INSERT INTO counters SELECT range, %d, 'a' FROM range(1000)", n+1))
		if h.flush(manifest.Sorted); n == 0 {
			h.flush(manifest.Authority)
		}
		h.setClock(h.now().Add(time.Minute))
	}
	return h
}

func TestTargetNeverCostsTheBound(t *testing.T) {
	h := openStaged(t, 5)
	for _, c := range []struct {
		staleness, target time.Duration
		want              string
	}{
		{query.AnyStaleness, time.Hour, "[6000]"},
		{query.AnyStaleness, time.Nanosecond, "[1000]"},
		{150 * time.Second, time.Nanosecond, "[4000]"},
		{0, time.Nanosecond, "[6000]"},
	} {
		a, err := h.try(query.Request{SQL: "SELECT sum(v)::BIGINT FROM counters", MaxStaleness: c.staleness, TargetLatency: c.target})
		if h.must(err); a.rows[0] != c.want {
			t.Errorf("%+v got %s", c, a.rows[0])
		}
	}
}

func TestQueriesThatGiveWayAnswerAlike(t *testing.T) {
	h := openStaged(t, 2)
	const heavy = "SELECT sum(v * range)::BIGINT FROM counters, range(%d)"
	for range 3 { // once its model has learned that it is long
		h.wantRows(fmt.Sprintf(heavy, 30_000), "[1349955000000]")
		h.refuse(strings.Replace(fmt.Sprintf(heavy, 30_000), "::BIGINT", "::INTEGER", 1), refusal.BadSQL, "out of range")
	}
}

func TestFoldCanWaitForAnother(t *testing.T) {
	h := open(t, db.Options{}, createCounters, "CREATE TABLE small (k BIGINT)")
	h.exec("INSERT INTO counters SELECT range, 1, 'a' FROM range(100000)", "INSERT INTO small VALUES (1)")
	h.flush(manifest.Sorted)
	var folds []schedule.Step
	for _, t := range h.Pipeline().State().Tables {
		if !t.IsSystem() {
			folds = append(folds, schedule.Step{Task: schedule.Task{Kind: schedule.Fold, Table: t.ID}, Runs: t.Runs})
		}
	}
	last := folds[1].Task
	folds[1].After = folds[0].Table
	h.must(h.Pipeline().Advance(t.Context(), func(schedule.State) (steps []schedule.Step) {
		steps, folds = folds, nil
		return steps
	}))
	if done := h.Pipeline().Journal().Recent; done[len(done)-1].Task != last {
		t.Errorf("the steps ended in this order: %+v", done)
	}
}

func TestQueryOfVeryManyFiles(t *testing.T) {
	parallel(t)
	files := 1200
	if testing.Short() {
		files = 100
	}
	h := open(t, db.Options{}, createCounters)
	for n := range files {
		h.send(db.UploadOptions{}, "counters", fmt.Sprintf("k,v\n0,%d\n%d,1", n, n+1))
		h.flush(manifest.Sorted)
	}
	for range 2 {
		h.wantRows("SELECT count(*), sum(v)::BIGINT FROM counters", fmt.Sprintf("[%d,%d]", files+1, 2*files-1))
		h.flush(manifest.Authority)
	}
}
