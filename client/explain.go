package client

import (
	"context"
	"net/http"
)

// Explanation says what a query would read, and why its report would list the sources that it does.
type Explanation struct {
	Snapshot Snapshot    `json:"snapshot"`
	Tables   []TableRead `json:"tables"`
	// Report is nil if it was turned off.
	Report  *Report  `json:"report,omitempty"`
	Reasons []Reason `json:"reasons"`
	// Doubts say, for people, why the report is not exact.
	Doubts []string `json:"doubts"`
}

// TableRead is the part of a table that is in a snapshot.
type TableRead struct {
	Name string `json:"name"`
	// Stages leaves out those that hold nothing.
	Stages map[Stage]StageSize `json:"stages"`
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
