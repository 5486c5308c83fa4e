package db

import (
	"maps"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

// Status sums up the database.
type Status struct {
	Seq     schema.Seq
	Sources map[recency.State]int
	Tables  []TableStatus

	Paused bool
	storage.Journal
	// Next has the steps that the scheduler foresees for those tables, soonest first.
	Next  []storage.Progress
	Goals []schedule.Verdict
	// Refusing says why uploads have to wait, if any do.
	Refusing []string
	// Damage has an error for each file that is known to be missing or damaged.
	Damage []error
	// Definitions has the tables that the steps name, unless they were dropped.
	Definitions schema.Tables
}

// TableStatus says where a table's rows are.
type TableStatus struct {
	Table  *schema.Table
	Stages map[manifest.Stage]storage.StageSize
	// Unfolded is the age of the table's oldest upload that is not in its authority, or a little more.
	Unfolded time.Duration
	// Backlog is the work that it would take to get them all there.
	Backlog time.Duration
	Terms   schedule.Terms
}

// Goals says how each goal stands.
func (db *DB) Goals() []schedule.Verdict {
	if db.Limited() {
		return nil
	}
	return schedule.NewPlan(db.Pipeline().State()).Verdicts
}

// Damage is as in Status.
func (db *DB) Damage() []error { return db.store.Damage() }

// EnginePID returns the process ID that the SQL engine has, or last had.
func (db *DB) EnginePID() int { return db.queries.EnginePID() }

// DiskFull reports whether there is no room for any upload.
func (db *DB) DiskFull() bool { return db.store.DiskFull() }

// Status describes the database as it is now.
func (db *DB) Status() Status {
	v := db.store.SnapshotWithin(db.limit, db.hasView)
	defer v.Release()
	if db.Limited() {
		return db.limitedStatus(v)
	}
	head, state := v.Head(), db.Pipeline().State()
	plan := schedule.NewPlan(state)
	status := Status{
		Seq: head.Seq, Sources: map[recency.State]int{}, Definitions: head.Tables,
		Paused: db.Pipeline().Paused(), Journal: db.Pipeline().Journal(), Goals: plan.Verdicts, Damage: db.Damage(),
	}
	for s := range head.Fleet(state.Now).All() {
		status.Sources[s.State]++
	}
	for _, step := range slices.Concat(plan.Start, plan.Next) {
		if step.Table >= 0 || step.Table == schema.Rejects.ID {
			status.Next = append(status.Next, storage.Progress{Step: step, Predicted: state.Predict(step)})
		}
	}
	if db.DiskFull() {
		status.Refusing = append(status.Refusing, "the disk is full")
	}
	low, normal := db.Pipeline().Refusals(pace.Low), db.Pipeline().Refusals(pace.Normal)
	for _, id := range slices.Sorted(maps.Keys(low)) {
		why := low[id].Why
		if _, refused := normal[id]; !refused {
			why += " (low priority only)"
		}
		status.Refusing = append(status.Refusing, why)
	}
	for _, t := range state.Tables {
		table := TableStatus{
			Table: t.Table, Stages: v.Stages(t.Table, head), Backlog: state.Backlog(t), Terms: plan.Terms[t.ID],
		}
		if t.Unsorted.Rows > 0 {
			table.Unfolded = state.Now.Sub(state.Unsorted.Since)
		}
		for _, run := range t.Runs {
			if run.Stage != manifest.Authority {
				table.Unfolded = max(table.Unfolded, state.Now.Sub(run.Since))
			}
		}
		if !t.IsSystem() || t.Table == schema.Rejects && len(table.Stages) > 0 {
			status.Tables = append(status.Tables, table)
		}
	}
	return status
}

// limitedStatus has only the sources and the tables. The pipeline works on all of the database, and would tell of it.
func (db *DB) limitedStatus(v *storage.Snapshot) Status {
	head := v.Head()
	status := Status{Seq: head.Seq, Sources: map[recency.State]int{}, Paused: db.Pipeline().Paused()}
	for s := range head.Fleet(db.Now()).All() {
		status.Sources[s.State]++
	}
	for _, t := range head.Tables.All() {
		if !t.IsSystem() || t == schema.Rejects && head.Sources.Rejected() > 0 {
			status.Tables = append(status.Tables, TableStatus{Table: t, Stages: v.Stages(t, head)})
		}
	}
	return status
}

// StateBytes is what the senders have taken of Limits.StateBytes.
func (db *DB) StateBytes() int64 { return db.store.Head().Sources.StateBytes() }
