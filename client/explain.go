package client

import (
	"context"
	"net/http"
)

// Explanation says what a query would read, and why its report would list the sources that it does.
type Explanation struct {
	Plan     Plan        `json:"plan"`
	Snapshot Snapshot    `json:"snapshot"`
	Tables   []TableRead `json:"tables"`
	// Curve has every snapshot that the query could read, whatever staleness it allows, from the freshest.
	Curve []Prediction `json:"curve"`
	// Report is nil if it was turned off.
	Report  *Report  `json:"report,omitempty"`
	Reasons []Reason `json:"reasons"`
	// Doubts say, for people, why the report is not exact.
	Doubts []string `json:"doubts"`
	// Watch is set only by ExplainWatch.
	Watch *WatchPlan `json:"watch,omitempty"`
}

// Plan says how a query's rows are computed. Its texts are for people, and may change in any release.
type Plan struct {
	// Root is nil if the token may not see all the rows of a table.
	Root  *PlanStep `json:"root,omitempty"`
	Notes []string  `json:"notes,omitempty"`
	// ExecutionMS is nil unless the query has run.
	ExecutionMS *float64 `json:"execution_ms,omitempty"`
}

// PlanStep makes rows from those of its inputs.
type PlanStep struct {
	Name          string      `json:"name"`
	Details       []string    `json:"details,omitempty"`
	EstimatedRows *int64      `json:"estimated_rows,omitempty"`
	Actual        *Actual     `json:"actual,omitempty"`
	Inputs        []*PlanStep `json:"inputs,omitempty"`
}

// Actual is the rows that a step gave, and the time that it took on all cores, without its inputs.
type Actual struct {
	Rows int64   `json:"rows"`
	MS   float64 `json:"ms"`
}

// Prediction is how long a query would take on the snapshot that ends at Seq.
type Prediction struct {
	Seq              int64   `json:"seq"`
	StalenessSeconds float64 `json:"staleness_seconds"`
	PredictedMS      float64 `json:"predicted_ms"`
}

// TableRead is the part of a table that is in a snapshot.
type TableRead struct {
	Name string `json:"name"`
	// Hidden is set, and all below is empty, if the token may not see all its rows.
	Hidden bool `json:"hidden,omitempty"`
	// Stages leaves out those that hold nothing.
	Stages map[Stage]StageSize `json:"stages"`
	// Skipped is the files that are not opened, since the query's conditions rule them out.
	Skipped StageSize `json:"skipped"`
	// RowsRead counts the rows of the rest that are in the row groups or ranges of keys which the conditions allow.
	RowsRead int64 `json:"rows_read"`
}

// Reason is the sources that matter through one mention of a table.
type Reason struct {
	Table string `json:"table"`
	Alias string `json:"alias"`
	// SQL is a query that finds those sources.
	SQL string `json:"sql"`
	Group
}

// Explain does all for a query but run it.
func (c *Client) Explain(ctx context.Context, q Query) (Explanation, error) {
	return call[Explanation](ctx, c, http.MethodPost, "/v1/explain", nil, q)
}

// ExplainWatch also says how the query would be watched, for which the server runs it.
func (c *Client) ExplainWatch(ctx context.Context, q Query, tolerance Tolerance) (Explanation, error) {
	q.tolerance = &tolerance
	return c.Explain(ctx, q)
}

// Route is a way to keep a watch up to date.
type Route string

const (
	// RouteAny runs the query again after each upload that may change it.
	RouteAny Route = "any"
	// RouteCompiled has the server apply each changed number to the answer.
	RouteCompiled Route = "compiled"
	// RouteRelayed has the client put a compiled answer together from parts that relays serve.
	RouteRelayed Route = "relayed"
)

// WatchPlan says how a watch would be served just now.
type WatchPlan struct {
	Route Route `json:"route"`
	// Why says, for people, what keeps it from the next better route.
	Why string `json:"why,omitempty"`
	// Cells are the first of the CellCount that were planned.
	Cells     []CellPlan `json:"cells"`
	CellCount int        `json:"cell_count"`
}

// CellPlan says where one number of the answer comes from.
type CellPlan struct {
	// Row counts from 0.
	Row    int     `json:"row"`
	Column string  `json:"column"`
	Bound  float64 `json:"bound"`
	// Least is the least bound that relays could give, with the server giving only what none holds.
	Least float64    `json:"least"`
	Parts []PartPlan `json:"parts"`
	// Messages are predicted, in a second: for this plan, and for a subscription to each item by itself.
	Messages        float64 `json:"messages_per_second"`
	PerItemMessages float64 `json:"per_item_messages_per_second"`
}

// PartPlan is a part of a cell.
type PartPlan struct {
	// Relay is a URL, or empty for the server.
	Relay string `json:"relay"`
	// Items name some of the ItemCount values that it is made of.
	Items     []string `json:"items"`
	ItemCount int      `json:"item_count"`
	// Floor is how much of Bound the relay's own tolerances take up.
	Floor    float64 `json:"floor"`
	Bound    float64 `json:"bound"`
	Messages float64 `json:"messages_per_second"`
}
