package storage

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const (
	saveInterval, saveTime = time.Minute, 5 * time.Second
	// localWorker names the store's own workers in the models of steps.
	localWorker = "local"
)

// Learning is what the scheduler knows of the queries, and of the time that things take.
type Learning struct {
	replica  *Replica
	notebook Notebook
	models   cost.Book

	mu       sync.Mutex
	habits   schedule.Habits
	declared []schedule.Goal
	// heard has the goals of the other servers, with their models.
	heard []schedule.Goal
	// saved is the models' count of lessons when they were last stored, or -1 if the habits have changed.
	saved int64
}

func (l *Learning) subjects() map[string]any {
	return map[string]any{"models": &l.models, "habits": &l.habits}
}

func stepKey(task schedule.Task) cost.StepKey {
	return cost.StepKey{Kind: string(task.Kind), Table: task.Table, Worker: localWorker}
}

func (l *Learning) stepModel(task schedule.Task) cost.Step { return l.models.Step(stepKey(task)) }

func (l *Learning) learnStep(task schedule.Task, work cost.Work, took time.Duration) {
	l.models.LearnStep(stepKey(task), work, took)
}

// NoteQuery takes in a run of a query, which becomes a goal if there are more like it.
func (l *Learning) NoteQuery(q schedule.Query) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.habits.Note(q, l.replica.Now())
}

// Declare replaces the declared goals. It keeps the slice.
func (l *Learning) Declare(goals []schedule.Goal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.declared = goals
}

// Forget ends an automatic goal, and reports whether there was one.
func (l *Learning) Forget(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saved = -1
	return l.habits.Forget(name, l.replica.Now())
}

// forgetTables ends the automatic goals that read some tables, since their SQL may have values of the rows.
// So it does those that read a name which no table has any more, as it may have been theirs.
func (l *Learning) forgetTables(tables []*schema.Table) {
	defined := l.replica.State().Head.Tables
	l.mu.Lock()
	l.saved = -1
	l.habits.ForgetTables(func(name string) bool {
		t := defined.ByName(name)
		return t == nil || slices.ContainsFunc(tables, func(other *schema.Table) bool { return other.ID == t.ID })
	})
	l.mu.Unlock()
	l.save()
}

// goals counts the runs on all servers. Each goal has the model of the one that runs it most.
func (l *Learning) goals(now time.Time) []schedule.Goal {
	goals := l.OwnGoals(now)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, other := range l.heard {
		switch i := slices.IndexFunc(goals, func(g schedule.Goal) bool { return g.Name == other.Name }); {
		case i >= 0 && other.Rate > goals[i].Rate:
			goals[i].Model = other.Model
			fallthrough
		case i >= 0:
			goals[i].Rate += other.Rate
		case other.Automatic:
			goals = append(goals, other)
		}
	}
	return goals
}

// Hear replaces the goals of the other servers. It keeps the slice.
func (l *Learning) Hear(goals []schedule.Goal) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard = goals
}

// OwnGoals returns this server's, with their models.
func (l *Learning) OwnGoals(now time.Time) []schedule.Goal {
	l.mu.Lock()
	goals := l.habits.Goals(l.declared, now)
	l.mu.Unlock()
	for i := range goals {
		goals[i].Model = l.models.Query(goals[i].Shape)
	}
	return goals
}

func (l *Learning) load(ctx context.Context) error {
	stored, err := l.notebook.Learned(ctx)
	for subject, into := range l.subjects() {
		if text, ok := stored[subject]; ok {
			if err := json.Unmarshal([]byte(text), into); err != nil {
				l.replica.Options.Log.Warn("the scheduler starts learning afresh", "subject", subject, "error", err)
			}
		}
	}
	l.saved = l.models.Lessons()
	return err
}

// save only logs a failure, since all that it stores can be learned again.
func (l *Learning) save() {
	texts := map[string]string{}
	var err error
	l.mu.Lock()
	if lessons := l.models.Lessons(); lessons != l.saved {
		l.saved = lessons
		for subject, value := range l.subjects() {
			text, failure := json.Marshal(value)
			texts[subject], err = string(text), errors.Join(err, failure)
		}
	}
	l.mu.Unlock()
	if err == nil && len(texts) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(l.replica.Life), saveTime)
		defer cancel()
		err = l.notebook.SaveLearned(ctx, texts)
	}
	if err != nil {
		l.replica.Options.Log.Warn("what the scheduler has learned was not stored", "error", err)
	}
}

// keepSaving stores what has been learned now and then, and when the store closes.
func (l *Learning) keepSaving() {
	for open := true; open; l.save() {
		open = bell.Sleep(l.replica.Life, saveInterval) == nil
	}
}
