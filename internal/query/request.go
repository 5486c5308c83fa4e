package query

import (
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

// AnyStaleness is the MaxStaleness of a request that any snapshot will do for.
const AnyStaleness = time.Duration(math.MaxInt64)

// Request is a query and its options.
type Request struct {
	SQL    string
	Params []schema.Value
	// TimeZone is the zone of times that have no offset, and of days and hours, as pgfunc.LoadZone reads it. "" is UTC.
	TimeZone string
	// The snapshot has every upload older than MaxStaleness, and every one up to After.
	MaxStaleness time.Duration
	After        schema.Seq
	// AsOf, if it is set, names a snapshot of the past in their place.
	AsOf *storage.AsOf
	// Asked is when the request came, by the local clock, or zero for now.
	Asked time.Time
	// TargetLatency, if it is not 0, has the freshest such snapshot taken that is predicted to be quick enough.
	TargetLatency time.Duration
	Progress      Progress
	Engine        Engine
	// Priority is that of the upload which a statement makes.
	Priority pace.Priority
	// Derived is set if no user wrote the query as it is, so that it is not to become a goal.
	Derived bool
	// Unpruned has every row and JSON value of the tables read, whatever the query needs. The answer is the same.
	Unpruned bool

	Private

	Report report.Options
	// Warn asks for an answer's Warning, if the Report is off.
	Warn bool
	Wait
	AllowIncomplete bool

	// planOnly has a series query stop before it reads any rows.
	planOnly bool
	// unrolled leaves out the rollups that the query has not asked for.
	unrolled bool
}

// Wait is what the joint report of a query must say. If it does not,
// the query is refused with an IncompleteError, unless AllowIncomplete is set.
type Wait struct {
	// WaitThrough is an instant that it must reach.
	WaitThrough *recency.Instant
	WaitFinal   bool
	// Now, unless it is zero, is the query's now(). A bound that moved with the clock would never be passed.
	Now time.Time
}

// Waits reports whether it asks for anything.
func (w Wait) Waits() bool { return w.WaitThrough != nil || w.WaitFinal }

// Tolerance returns how far behind a head may be, and still serve the request.
func (r Request) Tolerance(head schema.Seq) time.Duration {
	switch {
	case r.Pin.Held():
		return AnyStaleness
	case r.After > head, r.AsOf != nil:
		return 0
	}
	return r.MaxStaleness
}
