package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"
)

// The alerts that Hitherto raises itself. The first two have the label "rule", and the third "source".
const (
	AlertIncomplete   = "HithertoIncomplete"
	AlertRuleFailed   = "HithertoRuleFailed"
	AlertSourceSilent = "HithertoSourceSilent"
	AlertFleetSilent  = "HithertoFleetSilent"
)

// The states of an alert.
const (
	Firing   = "firing"
	Resolved = "resolved"
)

// AlertRule is a query over a window of time, from $from to $to. Each row that it returns is an alert.
type AlertRule struct {
	Name string `json:"name,omitempty"`
	SQL  string `json:"sql,omitempty"`
	// A window ends at each multiple of Every. If it is undecided at the Deadline after that, AlertIncomplete fires.
	// By default Window is 5m, Every 1m and Deadline 10m.
	Window, Every, Deadline time.Duration `json:"-"`

	// The server gives these. State is "ok", "firing", "incomplete" or "failing".
	State  string  `json:"state,omitempty"`
	Firing []Alert `json:"firing,omitzero"`
}

type ruleFields AlertRule

type ruleJSON struct {
	*ruleFields
	Window   *durationText `json:"window,omitzero"`
	Every    *durationText `json:"every,omitzero"`
	Deadline *durationText `json:"deadline,omitzero"`
}

func (r *AlertRule) asJSON() *ruleJSON {
	return &ruleJSON{
		(*ruleFields)(r), (*durationText)(&r.Window), (*durationText)(&r.Every), (*durationText)(&r.Deadline),
	}
}

// IsZero leaves a duration of 0 out of JSON.
func (d durationText) IsZero() bool { return d == 0 }

// MarshalJSON writes a rule as the server lists it.
func (r AlertRule) MarshalJSON() ([]byte, error) { return json.Marshal(r.asJSON()) }

// UnmarshalJSON reads what MarshalJSON writes.
func (r *AlertRule) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, r.asJSON()) }

// Alert is a row of a rule's answer.
type Alert struct {
	// Labels has its text columns, and the rule's name as "alertname". Annotations has the other columns.
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	StartsAt    time.Time         `json:"starts_at"`
	// EndsAt is zero until it is resolved.
	EndsAt time.Time `json:"ends_at,omitzero"`
	// WindowEnd is that of the latest window that has the row.
	WindowEnd time.Time `json:"window_end,omitzero"`
}

// Name returns the label "alertname".
func (a Alert) Name() string { return a.Labels["alertname"] }

// State is Firing or Resolved.
func (a Alert) State() string {
	if a.EndsAt.IsZero() {
		return Firing
	}
	return Resolved
}

func alertPath(name string) string { return "/v1/alerts/" + segment(name) }

func (r AlertRule) definition() AlertRule {
	return AlertRule{SQL: r.SQL, Window: r.Window, Every: r.Every, Deadline: r.Deadline}
}

// AddAlert adds a rule, for which the server runs its query. If its name is taken, the error has the status 409.
func (c *Client) AddAlert(ctx context.Context, r AlertRule) error {
	return c.command(ctx, http.MethodPut, alertPath(r.Name), nil, r.definition())
}

// DropAlert removes a rule, and resolves its alerts.
func (c *Client) DropAlert(ctx context.Context, name string) error {
	return c.command(ctx, http.MethodDelete, alertPath(name), nil, nil)
}

// Alerts lists the rules by name, each with what is firing.
func (c *Client) Alerts(ctx context.Context) ([]AlertRule, error) {
	reply, err := call[struct{ Alerts []AlertRule }](ctx, c, http.MethodGet, "/v1/alerts", nil, nil)
	return reply.Alerts, err
}

// Alert returns one of those, or the built-in rule AlertSourceSilent.
func (c *Client) Alert(ctx context.Context, name string) (AlertRule, error) {
	return call[AlertRule](ctx, c, http.MethodGet, alertPath(name), nil, nil)
}

// AlertTest is what a rule would have done.
type AlertTest struct {
	Windows int `json:"windows"`
	// Undecided counts those that are not final even now.
	Undecided int `json:"undecided"`
	// Alerts has one for each time that it would have fired, in order.
	Alerts []Alert `json:"alerts"`
}

// TestAlert runs a rule on the windows that end between two times, and sends nothing. A time is as in RFC 3339,
// or a time ago such as "-6h". If they are "", it takes the last hour.
func (c *Client) TestAlert(ctx context.Context, r AlertRule, from, to string) (AlertTest, error) {
	rule := r.definition()
	rule.Name = r.Name
	return call[AlertTest](ctx, c, http.MethodPost, "/v1/test-alert", url.Values{"from": {from}, "to": {to}}, rule)
}
