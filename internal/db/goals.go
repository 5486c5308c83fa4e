package db

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const (
	maxGoals   = 256
	maxGoalSQL = 64 << 10
	// A new goal's query is run trialRuns times, for at most trialTime, so that its model starts from facts.
	trialRuns = 2
	trialTime = 10 * time.Second
)

// Goal is a query that the pipeline is to keep quick.
type Goal struct {
	Name, SQL                   string
	MaxStaleness, TargetLatency time.Duration
	Priority                    int
}

func (g Goal) request() query.Request {
	return query.Request{SQL: g.SQL, MaxStaleness: g.MaxStaleness, TargetLatency: g.TargetLatency}
}

// goals are the declared ones, by their folded names. They are stored as the rows of schema.Goals.
type goals struct {
	mu     sync.Mutex
	byName map[string]Goal
	// loaded is the seq at which they were last read.
	loaded atomic.Int64
}

func (db *DB) loadGoals(ctx context.Context) error {
	db.goals.mu.Lock()
	defer db.goals.mu.Unlock()
	rows, seq, err := db.store.NamedRows(schema.Goals)
	if err != nil {
		return err
	}
	stored := map[string]Goal{}
	for _, row := range rows {
		g := Goal{Name: row.Name(), SQL: row.Text(1), Priority: int(row[4].Word)}
		if g.MaxStaleness, err = duration.Parse(row.Text(2)); err == nil {
			g.TargetLatency, err = duration.Parse(row.Text(3))
		}
		if err != nil {
			return fmt.Errorf("goal %q: %w", g.Name, err)
		}
		stored[schema.Fold(g.Name)] = g
	}
	db.goals.byName = stored
	db.declareGoals(ctx)
	db.goals.loaded.Store(int64(seq))
	return nil
}

// declareGoals tells the scheduler of the goals, as their queries now are. It needs the lock.
func (db *DB) declareGoals(ctx context.Context) {
	var declared []schedule.Goal
	for _, name := range slices.Sorted(maps.Keys(db.goals.byName)) {
		g := db.goals.byName[name]
		goal := schedule.Goal{Name: g.Name, Priority: g.Priority}
		var err error
		if goal.Query, err = db.queries.Demand(context.WithoutCancel(ctx), g.request()); err != nil {
			goal.SQL, goal.MaxStaleness, goal.TargetLatency, goal.Broken = g.SQL, g.MaxStaleness, g.TargetLatency, err.Error()
		}
		declared = append(declared, goal)
	}
	db.Pipeline().Declare(declared)
}

// redeclareGoals follows a change of the views, which their queries may read.
func (db *DB) redeclareGoals(ctx context.Context) {
	db.goals.mu.Lock()
	defer db.goals.mu.Unlock()
	db.declareGoals(ctx)
}

func (g Goal) validate() error {
	if err := schema.CheckName("goal", g.Name); err != nil {
		return err
	}
	switch {
	case strings.HasPrefix(schema.Fold(g.Name), schedule.AutomaticPrefix):
		return fmt.Errorf("names that start with %s are kept for automatic goals", schedule.AutomaticPrefix)
	case g.TargetLatency <= 0:
		return fmt.Errorf("goal %q needs a target latency, such as 200ms", g.Name)
	case len(g.SQL) > maxGoalSQL:
		return fmt.Errorf("a goal's query has at most %d KiB", maxGoalSQL>>10)
	}
	return nil
}

// roomFor needs the lock.
func (all *goals) roomFor(g Goal) error {
	if _, taken := all.byName[schema.Fold(g.Name)]; taken {
		return refusal.Errorf(refusal.Exists, "goal %q exists already; remove it first", g.Name)
	} else if len(all.byName) == maxGoals {
		return refusal.Errorf(refusal.TooLarge, "there are %d goals, which is the limit", maxGoals)
	}
	return nil
}

// AddGoal stores a goal, if its query runs.
func (db *DB) AddGoal(ctx context.Context, g Goal) (Receipt, error) {
	if err := g.validate(); err != nil {
		return Receipt{}, refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	s, err := statement.Parse(g.SQL)
	if err != nil {
		return Receipt{}, err
	}
	q, isQuery := s.(statement.Query)
	if !isQuery {
		return Receipt{}, refusal.Errorf(refusal.BadRequest, "only a query can be a goal")
	}
	g.SQL = q.SQL
	demand, err := db.queries.Demand(ctx, g.request())
	if err != nil {
		return Receipt{}, err
	}
	g.MaxStaleness = demand.MaxStaleness
	db.goals.mu.Lock()
	err = db.goals.roomFor(g)
	db.goals.mu.Unlock()
	if err == nil {
		err = db.try(ctx, g.request())
	}
	if err != nil {
		return Receipt{}, err
	}
	return whenCurrent(ctx, db, func() (Receipt, error) { return db.addGoal(ctx, g) })
}

func (db *DB) addGoal(ctx context.Context, g Goal) (Receipt, error) {
	db.goals.mu.Lock()
	defer db.goals.mu.Unlock()
	if err := db.goals.roomFor(g); err != nil {
		return Receipt{}, err
	}
	row := append(textRow(g.Name, g.SQL, duration.Exact(g.MaxStaleness), duration.Exact(g.TargetLatency)), schema.IntValue(int64(g.Priority)))
	receipt, err := db.editNamed(ctx, schema.Goals, &db.goals.loaded, []storage.NamedRow{row}, nil)
	if err == nil {
		db.goals.byName[schema.Fold(g.Name)] = g
		db.declareGoals(ctx)
	}
	return receipt, err
}

// try runs a query for its errors and its time. To be slow is no error.
func (db *DB) try(ctx context.Context, request query.Request) error {
	ctx, cancel := withTimeout(ctx, trialTime)
	defer cancel()
	for range trialRuns {
		answer, err := db.queries.Run(ctx, request)
		if err == nil {
			for answer.Next() {
				continue
			}
			err = answer.Err()
			answer.Close()
		}
		if err != nil && refusal.CodeOf(err) != refusal.Timeout {
			return err
		}
	}
	return nil
}

// RemoveGoal forgets a goal. An automatic one comes back if its query does.
func (db *DB) RemoveGoal(ctx context.Context, name string) (Receipt, error) {
	return whenCurrent(ctx, db, func() (Receipt, error) { return db.removeGoal(ctx, name) })
}

func (db *DB) removeGoal(ctx context.Context, name string) (Receipt, error) {
	db.goals.mu.Lock()
	defer db.goals.mu.Unlock()
	if _, declared := db.goals.byName[schema.Fold(name)]; !declared {
		if !db.Pipeline().Forget(name) {
			return Receipt{}, refusal.Errorf(refusal.NotFound, "there is no goal %s", refusal.Excerpt(name))
		}
		return db.unchanged(), nil
	}
	receipt, err := db.removeNamed(ctx, schema.Goals, &db.goals.loaded, name)
	if err == nil {
		delete(db.goals.byName, schema.Fold(name))
		db.declareGoals(ctx)
	}
	return receipt, err
}
