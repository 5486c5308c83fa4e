package schedule_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func shaped(shape int) schedule.Query {
	return schedule.Query{
		SQL: "FROM t", Tables: []string{"t"}, Demand: schedule.Demand{Shape: cost.Shape(shape), MaxStaleness: minute},
	}
}

// repeat notes three runs of a query, and returns the time of the last.
func repeat(habits *schedule.Habits, q schedule.Query, every time.Duration) time.Time {
	for i := range time.Duration(3) {
		habits.Note(q, noon.Add(i*every))
	}
	return noon.Add(2 * every)
}

func TestHowLongAHabitLasts(t *testing.T) {
	for _, c := range []struct {
		every, away time.Duration
		goals       int
	}{
		{second, 9 * minute, 1},
		{second, 11 * minute, 0},
		{time.Hour, 179 * minute, 1},
		{time.Hour, 181 * minute, 0},
		{2 * time.Hour, 0, 0},
	} {
		var habits schedule.Habits
		if got := habits.Goals(nil, repeat(&habits, shaped(1), c.every).Add(c.away)); len(got) != c.goals {
			t.Errorf("every %s, then away for %s: %d goals", c.every, c.away, len(got))
		}
	}
}

func TestDeclaredGoalTakesAHabitsPlace(t *testing.T) {
	var habits schedule.Habits
	got := habits.Goals([]schedule.Goal{{Name: "mine", Query: shaped(1)}}, repeat(&habits, shaped(1), second))
	if len(got) != 1 || got[0].Name != "mine" || got[0].Rate == 0 {
		t.Errorf("got %+v", got)
	}
}

func TestOneOffQueriesPushOutNoHabit(t *testing.T) {
	var habits schedule.Habits
	now := repeat(&habits, shaped(0), second)
	for shape := range 5000 {
		q := shaped(1 + shape)
		q.SQL = strings.Repeat("é", 5000)
		habits.Note(q, now.Add(second))
	}
	stored, err := json.Marshal(&habits)
	got := habits.Goals(nil, now.Add(second))
	if len(got) != 1 || err != nil || len(stored) > 1<<20 {
		t.Errorf("%d goals, in %d bytes: %v", len(got), len(stored), err)
	}
}

func TestHabitsAreStoredAndForgotten(t *testing.T) {
	var habits, read schedule.Habits
	now := repeat(&habits, shaped(1), second)
	stored, err := json.Marshal(&habits)
	if err == nil {
		err = json.Unmarshal(stored, &read)
	}
	goals := read.Goals(nil, now)
	if err != nil || len(goals) != 1 || !reflect.DeepEqual(goals, habits.Goals(nil, now)) {
		t.Fatalf("read %+v: %v", goals, err)
	}
	if !read.Forget(goals[0].Name, now) || read.Forget(goals[0].Name, now) || len(read.Goals(nil, now)) > 0 {
		t.Error("it is not forgotten exactly once")
	}
	if json.Unmarshal([]byte(`{"Version": 2}`), &read) == nil {
		t.Error("an unknown version was read")
	}
}
