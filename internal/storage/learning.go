package storage

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cost"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const (
	saveInterval, saveTime = time.Minute, 5 * time.Second
	// localWorker names the store's own workers in the models of steps.
	localWorker = "local"
)

// learning is what the scheduler knows of the queries, and of the time that things take.
type learning struct {
	models cost.Book

	mu       sync.Mutex
	habits   schedule.Habits
	declared []schedule.Goal
	// heard has the goals of a cluster's other servers, with their models.
	heard []schedule.Goal
	// saved is the models' count of lessons when they were last stored, or -1 if the habits have changed.
	saved int64
}

func (l *learning) subjects() map[string]any {
	return map[string]any{"models": &l.models, "habits": &l.habits}
}

// Models returns the models of queries and steps.
func (s *Store) Models() *cost.Book { return &s.learning.models }

func stepKey(task schedule.Task) cost.StepKey {
	return cost.StepKey{Kind: string(task.Kind), Table: task.Table, Worker: localWorker}
}

func (s *Store) stepModel(task schedule.Task) cost.Step { return s.Models().Step(stepKey(task)) }

// NoteQuery takes in a run of a query, which becomes a goal if there are more like it.
func (p Pipeline) NoteQuery(q schedule.Query) {
	l := &p.store.learning
	l.mu.Lock()
	defer l.mu.Unlock()
	l.habits.Note(q, p.store.Now())
}

// Declare replaces the declared goals. It keeps the slice.
func (p Pipeline) Declare(goals []schedule.Goal) {
	l := &p.store.learning
	l.mu.Lock()
	defer l.mu.Unlock()
	l.declared = goals
}

// Forget ends an automatic goal, and reports whether there was one.
func (p Pipeline) Forget(name string) bool {
	l := &p.store.learning
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saved = -1
	return l.habits.Forget(name, p.store.Now())
}

// goals counts the runs on all servers. Each goal has the model of the one that runs it most.
func (l *learning) goals(now time.Time) []schedule.Goal {
	goals := l.ownGoals(now)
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

func (l *learning) ownGoals(now time.Time) []schedule.Goal {
	l.mu.Lock()
	goals := l.habits.Goals(l.declared, now)
	l.mu.Unlock()
	for i := range goals {
		goals[i].Model = l.models.Query(goals[i].Shape)
	}
	return goals
}

func (s *Store) loadLearned(ctx context.Context) error {
	stored, err := s.catalog.Learned(ctx)
	for subject, into := range s.learning.subjects() {
		if text, ok := stored[subject]; ok {
			if err := json.Unmarshal([]byte(text), into); err != nil {
				s.options.Log.Warn("the scheduler starts learning afresh", "subject", subject, "error", err)
			}
		}
	}
	s.learning.saved = s.Models().Lessons()
	return err
}

// saveLearned only logs a failure, since all that it stores can be learned again.
func (s *Store) saveLearned() {
	l, texts := &s.learning, map[string]string{}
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
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.life), saveTime)
		defer cancel()
		err = s.catalog.SaveLearned(ctx, texts)
	}
	if err != nil {
		s.options.Log.Warn("what the scheduler has learned was not stored", "error", err)
	}
}

// keepLearned stores what has been learned now and then, and when the store closes.
func (s *Store) keepLearned() {
	for s.life.Err() == nil {
		select {
		case <-time.After(saveInterval):
		case <-s.life.Done():
		}
		s.saveLearned()
	}
}
