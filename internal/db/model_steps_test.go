package db_test

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// step runs a policy, and follows the expiries that it makes.
func (m *model) step() {
	m.Must(m.Pipeline().Advance(m.T.Context(), m.policy(m)))
	m.followExpiries()
}

func (m *model) followExpiries() {
	for int(m.Seq()) >= len(m.history) {
		m.next(schema.Seq(len(m.history))).tables["log"].expire(m.Now())
		m.seen["expiry"]++
	}
}

// schedule is the scheduler, with goals from those that cannot be met to those that need nothing.
func (m *model) schedule() schedule.Policy {
	var goals []schedule.Goal
	for i := range m.r.IntN(4) {
		g := schedule.Goal{Name: fmt.Sprint("g", i), Priority: m.r.IntN(2)}
		g.Tables = slices.Compact([]string{dbtest.Pick(m.r, modelTableNames...), dbtest.Pick(m.r, modelTableNames...)})
		g.MaxStaleness, g.TargetLatency =
			dbtest.Pick(m.r, 0, 3*time.Second, time.Minute), time.Duration(1+m.r.IntN(12))*time.Millisecond
		goals = append(goals, g)
	}
	m.Pipeline().Declare(goals)
	return func(s schedule.State) []schedule.Step {
		steps := schedule.Default(s)
		for _, step := range steps {
			if strings.HasPrefix(step.Why, "goal") {
				m.seen["step for a goal"]++
			}
		}
		return steps
	}
}

// randomSteps is one round of a random policy, or a real one.
func (m *model) randomSteps() schedule.Policy {
	asked := false
	policy := schedule.Policy(func(s schedule.State) (steps []schedule.Step) {
		if asked {
			return nil
		}
		if asked = true; m.r.IntN(3) > 0 {
			steps = append(steps, schedule.Step{Task: schedule.Task{Kind: schedule.Sort}})
		}
		for _, t := range s.Tables {
			for _, stretch := range t.Stretches {
				updates := stretch.Updates()
				if len(updates) == 0 {
					continue
				}
				from := m.r.IntN(len(updates))
				switch n := m.r.IntN(8); {
				case n == 0 && stretch.First:
					steps = append(steps, schedule.Step{
						Task: schedule.Task{Kind: schedule.Fold, Table: t.ID},
						Runs: stretch.Runs[:len(stretch.Runs)-from], Workers: m.r.IntN(4),
					})
				case n == 1:
					steps = append(steps, schedule.Step{
						Task: schedule.Task{Kind: schedule.Merge, Table: t.ID},
						Runs: updates[from : from+1+m.r.IntN(len(updates)-from)],
					})
				}
			}
		}
		return steps
	})
	switch m.r.IntN(16) {
	case 0:
		return m.schedule()
	case 1:
		return schedule.Flush(dbtest.Pick(m.r, manifest.Merged, manifest.Authority), m.Seq())
	case 2, 3, 4:
		return schedule.ExpireOnce()
	}
	return policy
}
