package schedule

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// AutomaticPrefix starts the names of automatic goals, and of no others.
	AutomaticPrefix = "auto-"

	// A query is a goal from its habitRuns-th run, until it has been away for patientGaps times its longest recent gap,
	// or leastPatience.
	habitRuns     = 3
	patientGaps   = 3
	leastPatience = 10 * time.Minute
	// longestGap lets hourly jobs count, and keeps chance repeats from costing days of work.
	longestGap  = 90 * time.Minute
	habitMemory = time.Minute

	maxHabits    = 512
	maxAutomatic = 64
	maxHabitSQL  = 1000
)

// Habits finds the queries that users keep sending. Its zero value knows of none.
type Habits struct{ byDemand map[Demand]*habit }

type habit struct {
	Query
	Runs   int
	Gap    time.Duration
	Recent meter
}

func (h *habit) lapsed(now time.Time) bool {
	away := now.Sub(h.Recent.Last).Abs()
	if h.Runs < habitRuns {
		return away > longestGap
	}
	return away > max(leastPatience, patientGaps*h.Gap)
}

func (h *habit) name() string {
	sum := fnv.New32a()
	_, _ = fmt.Fprint(sum, h.Demand) // a hash takes any write
	return fmt.Sprintf("%s%08x", AutomaticPrefix, sum.Sum32())
}

// Note takes in a run of a query.
func (all *Habits) Note(q Query, now time.Time) {
	h := all.byDemand[q.Demand]
	if h == nil || h.lapsed(now) {
		if len(q.SQL) > maxHabitSQL {
			q.SQL = strings.ToValidUTF8(q.SQL[:maxHabitSQL], "") + "…"
		}
		h = &habit{Query: q}
		all.add(h, now)
	} else {
		h.Gap = min(longestGap, max(now.Sub(h.Recent.Last), h.Gap*9/10))
	}
	h.Runs = min(h.Runs+1, habitRuns)
	h.Recent.add(now, 1, habitMemory)
}

func (all *Habits) add(h *habit, now time.Time) {
	if all.byDemand == nil {
		all.byDemand = map[Demand]*habit{}
	}
	if len(all.byDemand) >= maxHabits {
		maps.DeleteFunc(all.byDemand, func(_ Demand, h *habit) bool { return h.lapsed(now) })
		byWorth := slices.SortedFunc(maps.Values(all.byDemand), func(a, b *habit) int {
			return cmp.Or(cmp.Compare(b.Runs, a.Runs), b.Recent.Last.Compare(a.Recent.Last))
		})
		for _, h := range byWorth[min(len(byWorth), maxHabits*7/8):] {
			delete(all.byDemand, h.Demand)
		}
	}
	all.byDemand[h.Demand] = h
}

// Forget ends an automatic goal, until its query has made a habit again. It reports whether there was one.
func (all *Habits) Forget(name string, now time.Time) bool {
	before := len(all.byDemand)
	maps.DeleteFunc(all.byDemand, func(_ Demand, h *habit) bool {
		return h.Runs == habitRuns && !h.lapsed(now) && h.name() == name
	})
	return len(all.byDemand) < before
}

// ForgetTables ends all those that read one of some tables.
func (all *Habits) ForgetTables(which func(name string) bool) {
	maps.DeleteFunc(all.byDemand, func(_ Demand, h *habit) bool { return slices.ContainsFunc(h.Tables, which) })
}

// Goals returns the declared goals with their rates, and then the most frequent habits that none of them covers.
func (all *Habits) Goals(declared []Goal, now time.Time) []Goal {
	var automatic []Goal
	declared = slices.Clone(declared)
	for demand, h := range all.byDemand {
		rate := h.Recent.rate(now, habitMemory)
		if i := slices.IndexFunc(declared, func(g Goal) bool { return g.Demand == demand }); i >= 0 {
			declared[i].Rate = rate
		} else if h.Runs == habitRuns && !h.lapsed(now) {
			automatic = append(automatic, Goal{Name: h.name(), Query: h.Query, Automatic: true, Rate: rate})
		}
	}
	slices.SortFunc(automatic, func(a, b Goal) int {
		return cmp.Or(cmp.Compare(b.Rate, a.Rate), cmp.Compare(a.Name, b.Name))
	})
	return append(declared, automatic[:min(len(automatic), maxAutomatic)]...)
}

const habitsVersion = 1

type storedHabits struct {
	Version int
	Habits  []*habit
}

// MarshalJSON writes them all.
func (all *Habits) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedHabits{habitsVersion, slices.Collect(maps.Values(all.byDemand))})
}

// UnmarshalJSON adds those that MarshalJSON wrote.
func (all *Habits) UnmarshalJSON(data []byte) error {
	var stored storedHabits
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if stored.Version != habitsVersion || slices.Contains(stored.Habits, nil) {
		return fmt.Errorf("version %d is unknown", stored.Version)
	}
	for _, h := range stored.Habits {
		all.add(h, h.Recent.Last)
	}
	return nil
}
