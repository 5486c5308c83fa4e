package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Goal is a query that the server's pipeline works to keep quick. It stands for
// all those that differ from it only in the values that they compare with.
type Goal struct {
	Name string `json:"-"`
	SQL  string `json:"sql"`
	// MaxStaleness is a minute unless it is set. Use Fresh for none.
	MaxStaleness  time.Duration `json:"-"`
	TargetLatency time.Duration `json:"-"`
	// Priority decides which goals are kept when not all can be. The higher wins.
	Priority int `json:"priority"`
}

// MarshalJSON writes a goal as the server reads it.
func (g Goal) MarshalJSON() ([]byte, error) {
	type fields Goal
	return json.Marshal(struct {
		fields
		MaxStaleness  string `json:"max_staleness,omitempty"`
		TargetLatency string `json:"target_latency,omitempty"`
	}{fields(g), stalenessText(g.MaxStaleness), optionalText(g.TargetLatency)})
}

// GoalStatus says how a goal stands.
type GoalStatus struct {
	Name                string  `json:"name"`
	SQL                 string  `json:"sql"`
	MaxStalenessSeconds float64 `json:"max_staleness_seconds"`
	// TargetLatencyMS is 0 for an automatic goal whose query names none.
	TargetLatencyMS float64 `json:"target_latency_ms"`
	Priority        int     `json:"priority"`
	// Automatic goals come from queries that keep being sent, and rank below all others.
	Automatic bool `json:"automatic"`

	// State is "met", "at_risk" or "given_up", and Why explains the last two.
	State string `json:"state"`
	Why   string `json:"why,omitempty"`
	// PredictedMS is the query's time now, on the cheapest snapshot that it allows.
	PredictedMS float64 `json:"predicted_ms"`
}

func goalPath(name string) string { return "/v1/goals/" + segment(name) }

// AddGoal declares a goal, for which the server runs its query. If its name is taken, the error has the status 409.
func (c *Client) AddGoal(ctx context.Context, g Goal) error {
	return c.command(ctx, http.MethodPut, goalPath(g.Name), nil, g)
}

// DropGoal removes a goal.
func (c *Client) DropGoal(ctx context.Context, name string) error {
	return c.command(ctx, http.MethodDelete, goalPath(name), nil, nil)
}

// Goals lists the goals, from the most important.
func (c *Client) Goals(ctx context.Context) ([]GoalStatus, error) {
	reply, err := call[struct{ Goals []GoalStatus }](ctx, c, http.MethodGet, "/v1/goals", nil, nil)
	return reply.Goals, err
}
