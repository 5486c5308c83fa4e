package db

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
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

func (db *DB) newGoals() *registry[Goal] {
	return &registry[Goal]{
		db: db, table: schema.Goals, noun: "goal", ifTaken: "remove it first", limit: maxGoals, decode: goalOf,
		changed: func(ctx context.Context, _ schema.Seq, _, _ []Goal) { db.declareGoals(ctx) },
	}
}

func goalOf(row storage.NamedRow) (g Goal, err error) {
	g = Goal{Name: row.Name(), SQL: row.Text(1), Priority: int(row[4].Word)}
	if g.MaxStaleness, err = duration.Parse(row.Text(2)); err == nil {
		g.TargetLatency, err = duration.Parse(row.Text(3))
	}
	return g, err
}

// declareGoals tells the scheduler of the goals, as their queries now are.
func (db *DB) declareGoals(ctx context.Context) {
	db.declaring.Lock()
	defer db.declaring.Unlock()
	ctx = engine.OutOfTurn(context.WithoutCancel(ctx)) // requests wait until a change has been taken up
	tables := db.whole.Tables()
	db.goalTables = map[string]*schema.Table{}
	var declared []schedule.Goal
	for _, g := range db.goals.list() {
		goal := schedule.Goal{Name: g.Name, Priority: g.Priority}
		var err error
		for range 2 { // the engine may have been ended by another query
			if goal.Query, err = db.whole.queries.Demand(ctx, g.request()); err == nil {
				break
			}
		}
		if err != nil {
			goal.SQL, goal.MaxStaleness, goal.TargetLatency, goal.Broken =
				g.SQL, g.MaxStaleness, g.TargetLatency, err.Error()
		}
		present := true // or else the scheduler says which is missing
		for _, name := range goal.Tables {
			db.goalTables[name] = tables.ByName(name)
			present = present && db.goalTables[name] != nil
		}
		if err == nil && present {
			_, err = db.whole.queries.Describe(ctx, g.request(), false)
			if refusal.CodeOf(err) == refusal.BadSQL {
				goal.Broken, _, _ = strings.Cut(err.Error(), "\n")
			}
		}
		declared = append(declared, goal)
	}
	db.Pipeline().Declare(declared)
}

// recheckGoals declares them again if a table of theirs has another definition.
func (db *DB) recheckGoals(ctx context.Context, tables schema.Tables) {
	db.declaring.Lock()
	changed := false
	for name, t := range db.goalTables {
		changed = changed || tables.ByName(name) != t
	}
	if db.declaring.Unlock(); changed {
		db.declareGoals(ctx)
	}
}

func (g Goal) validate() error {
	if err := schema.CheckName("goal", g.Name); err != nil {
		return err
	}
	switch {
	case strings.HasPrefix(schema.FoldCase(g.Name), schedule.AutomaticPrefix):
		return fmt.Errorf("names that start with %s are kept for automatic goals", schedule.AutomaticPrefix)
	case g.TargetLatency <= 0:
		return fmt.Errorf("goal %q needs a target latency, such as 200ms", g.Name)
	case len(g.SQL) > maxGoalSQL:
		return fmt.Errorf("a goal's query has at most %d KiB", maxGoalSQL>>10)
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
	if err = db.goals.checkRoom(g.Name); err == nil {
		err = db.try(ctx, g.request())
	}
	if err != nil {
		return Receipt{}, err
	}
	row := textRow(g.Name, g.SQL, duration.Exact(g.MaxStaleness), duration.Exact(g.TargetLatency))
	return db.goals.add(ctx, append(row, schema.IntValue(int64(g.Priority))), func() error { return nil })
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
	receipt, err := db.goals.remove(ctx, name, func([]Goal) error { return nil })
	if refusal.CodeOf(err) == refusal.NotFound && db.Pipeline().Forget(name) {
		return db.unchanged(), nil
	}
	return receipt, err
}
