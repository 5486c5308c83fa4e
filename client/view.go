package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// View is a named watch, which the server keeps up across restarts.
type View struct {
	Name      string        `json:"name"`
	SQL       string        `json:"sql"`
	Tolerance Tolerance     `json:"tolerance"`
	MaxDelay  time.Duration `json:"-"`
}

type viewJSON struct {
	*viewFields
	MaxDelay *durationText `json:"max_delay"`
}

type viewFields View

// MarshalJSON writes a view as the server lists it.
func (v View) MarshalJSON() ([]byte, error) {
	return json.Marshal(viewJSON{(*viewFields)(&v), (*durationText)(&v.MaxDelay)})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (v *View) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &viewJSON{(*viewFields)(v), (*durationText)(&v.MaxDelay)})
}

// durationText is a duration that JSON holds as "5s".
type durationText time.Duration

func (d durationText) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *durationText) UnmarshalText(text []byte) (err error) {
	if len(text) > 0 {
		*(*time.Duration)(d), err = duration.Parse(string(text))
	}
	return err
}

func viewPath(name string) string { return "/v1/views/" + segment(name) }

// AddView makes a view. If its name is taken, the error has the status 409.
func (c *Client) AddView(ctx context.Context, v View) error {
	watch := Watch{SQL: v.SQL, Tolerance: v.Tolerance, MaxDelay: v.MaxDelay}
	return c.command(ctx, http.MethodPut, viewPath(v.Name), nil, watch)
}

// DropView removes a view.
func (c *Client) DropView(ctx context.Context, name string) error {
	return c.command(ctx, http.MethodDelete, viewPath(name), nil, nil)
}

// Views lists the views.
func (c *Client) Views(ctx context.Context) ([]View, error) {
	reply, err := call[struct{ Views []View }](ctx, c, http.MethodGet, "/v1/views", nil, nil)
	return reply.Views, err
}

// View returns a view's present value, from a server or a relay.
// While the view is degraded, the error has the status 503.
func (c *Client) View(ctx context.Context, name string) (Value, error) {
	return call[Value](ctx, c, http.MethodGet, viewPath(name), nil, nil)
}
