package db

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// Status sums up the database.
type Status struct {
	Seq     schema.Seq
	Sources map[recency.State]int
	Paused  bool
	// Failure is why the pipeline's latest steps failed, or nil.
	Failure error
	Tables  []TableStatus
}

// TableStatus says where a table's rows are.
type TableStatus struct {
	Table  *schema.Table
	Stages map[catalog.Stage]store.StageSize
	// Unfolded is the age of the table's oldest upload that is not in its authority, or a little more.
	Unfolded time.Duration
}

// Status describes the database as it is now.
func (db *DB) Status() Status {
	v := db.store.View()
	defer v.Release()
	head, now := v.Head(), db.store.Now()
	status := Status{Seq: head.Seq, Sources: map[recency.State]int{}, Paused: db.Pipeline().Paused(), Failure: db.Pipeline().Failure()}
	for _, s := range head.Sources.All() {
		status.Sources[s.State(recency.At(now))]++
	}
	for _, t := range head.Tables.All() {
		table := TableStatus{Table: t, Stages: v.Stages(t, head)}
		if table.Stages[catalog.Unsorted].Rows > 0 {
			table.Unfolded = now.Sub(v.Backlog().Since)
		}
		for _, run := range v.Runs(t, head) {
			if run.Stage != catalog.Authority {
				table.Unfolded = max(table.Unfolded, now.Sub(run.Since))
			}
		}
		if !t.IsSystem() || t == schema.Rejects && len(table.Stages) > 0 {
			status.Tables = append(status.Tables, table)
		}
	}
	return status
}
