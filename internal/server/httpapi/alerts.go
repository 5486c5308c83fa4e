package httpapi

import (
	"cmp"
	"net/http"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func (a *api) alerts(_ http.ResponseWriter, r *http.Request) (any, error) {
	rules, err := a.dbFor(r).Alerts()
	return map[string][]client.AlertRule{"alerts": rules}, err
}

func (a *api) alert(_ http.ResponseWriter, r *http.Request) (any, error) {
	return a.dbFor(r).Alert(r.PathValue("name"))
}

type alertRequest struct {
	SQL      string        `json:"sql"`
	Window   durationField `json:"window"`
	Every    durationField `json:"every"`
	Deadline durationField `json:"deadline"`
}

func (sent alertRequest) parse(name string) (client.AlertRule, error) {
	rule := client.AlertRule{Name: name, SQL: sent.SQL}
	if sent.SQL == "" {
		return rule, errNoSQL
	}
	read := func(name string, field durationField, d *time.Duration) (err error) {
		*d, err = field.parse(name)
		if err == nil && field != "" && *d <= 0 {
			return badRequest("%s must be more than 0", name)
		}
		return err
	}
	err := cmp.Or(read("window", sent.Window, &rule.Window), read("every", sent.Every, &rule.Every),
		read("deadline", sent.Deadline, &rule.Deadline))
	return rule, err
}

func (a *api) addAlert(_ http.ResponseWriter, r *http.Request, sent alertRequest) (any, error) {
	rule, err := sent.parse(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	receipt, err := a.db.AddAlert(r.Context(), rule)
	return map[string]schema.Seq{"seq": receipt.Seq}, err
}

func (a *api) removeAlert(_ http.ResponseWriter, r *http.Request) (any, error) {
	receipt, err := a.db.RemoveAlert(r.Context(), r.PathValue("name"))
	return map[string]schema.Seq{"seq": receipt.Seq}, err
}

type alertTestRequest struct {
	Name string `json:"name"`
	alertRequest
}

func (a *api) testAlert(_ http.ResponseWriter, r *http.Request, sent alertTestRequest) (any, error) {
	rule, err := sent.parse(cmp.Or(sent.Name, "test"))
	if err != nil {
		return nil, err
	}
	to, err := recency.ParseInstant(cmp.Or(r.URL.Query().Get("to"), "now"), a.db.Now(), nil)
	if err != nil {
		return nil, badRequest("to: %w", err)
	}
	from := to.Time().Add(-time.Hour)
	if text := r.URL.Query().Get("from"); text != "" {
		given, err := recency.ParseInstant(text, a.db.Now(), nil)
		if err != nil {
			return nil, badRequest("from: %w", err)
		}
		from = given.Time()
	}
	return a.db.TestAlert(r.Context(), rule, from, to.Time())
}
