package schedule

import (
	"cmp"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/cost"
)

// Query is what the scheduler knows of one.
type Query struct {
	SQL string
	// Tables has the names of the stored tables that it reads.
	Tables []string
	Demand
}

// Demand is what tells one goal's query from another's.
type Demand struct {
	Shape        cost.Shape
	MaxStaleness time.Duration
	// TargetLatency is 0 if the query is just to be as quick as pays.
	TargetLatency time.Duration
}

// Goal is a query that the pipeline works for.
type Goal struct {
	Name string
	Query
	// Under overload the higher Priority wins, and a goal that was declared wins over any Automatic one.
	Priority  int
	Automatic bool
	// Broken is why the query cannot run, or "".
	Broken string
	// Rate is how often it is run in a second.
	Rate  float64
	Model cost.Query `json:"-"`
}

// rank orders goals from the most important.
func rank(a, b Goal) int {
	switch {
	case a.Automatic && !b.Automatic:
		return 1
	case b.Automatic && !a.Automatic:
		return -1
	}
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
}

// Standing is how a goal fares.
type Standing string

// The standings.
const (
	Met     Standing = "met"
	AtRisk  Standing = "at_risk"
	GivenUp Standing = "given_up"
)

// Verdict is a plan's on a goal.
type Verdict struct {
	Goal
	Standing Standing
	// Predicted is the time of its query now, on the cheapest snapshot that it allows.
	Predicted time.Duration
	// Why is empty if the goal is met.
	Why string
}
