// Package alert runs rules over windows of time, and tells receivers what is firing.
//
// A row fires only when more data cannot take it away, and an alert is resolved only when no more data can bring
// its row. What stays undecided for too long is an alert of its own. So a source that lags raises no false alarm,
// and one that is dead does not look healthy.
//
// All times come from the store's clock, so that a simulation runs the same code as a server.
package alert

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	maxSQL = 64 << 10
	// At most maxOpen windows of a rule are before their deadline. After it, lateWindows more are kept in mind.
	maxOpen, lateWindows = 3600, 60
)

// Rule is a checked client.AlertRule.
type Rule struct {
	client.AlertRule
	Created time.Time
	// query has numbers for $from and $to, and params their names in that order.
	query  string
	params []string
}

// NewRule checks all that can be checked without running the query, and fills in the defaults.
func NewRule(given client.AlertRule, created time.Time) (*Rule, error) {
	r := &Rule{AlertRule: given, Created: created}
	r.Window = cmp.Or(r.Window, max(5*time.Minute, r.Every))
	r.Every, r.Deadline = cmp.Or(r.Every, min(time.Minute, r.Window)), cmp.Or(r.Deadline, 10*time.Minute)
	if err := r.validate(); err != nil {
		return nil, refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	s, err := statement.Parse(r.SQL)
	if err != nil {
		return nil, err
	}
	q, isQuery := s.(statement.Query)
	if !isQuery {
		return nil, refusal.Errorf(refusal.BadRequest, "only a query can be an alert")
	}
	return r, r.number(q.SQL)
}

func (r *Rule) validate() error {
	const century = 100 * 365 * 24 * time.Hour
	switch {
	case strings.HasPrefix(schema.FoldCase(r.Name), "hitherto"):
		return errors.New("names that start with Hitherto are kept for the built-in alerts")
	case len(r.SQL) > maxSQL:
		return fmt.Errorf("an alert's query has at most %d KiB", maxSQL>>10)
	case r.Every < round || r.Window < 0 || r.Deadline < 0:
		return fmt.Errorf("window and deadline must be positive, and every at least %s", round)
	case max(r.Window, r.Deadline) > century || r.Every > century/lateWindows:
		return errors.New("window, every or deadline is too long")
	case r.Deadline/r.Every > maxOpen:
		return fmt.Errorf("the deadline can be at most %d times as long as every", maxOpen)
	}
	return schema.CheckName("alert", r.Name)
}

// number makes the query that is run.
func (r *Rule) number(sql string) error {
	tokens, err := sqltext.Tokens(sql)
	done := 0
	for i, t := range tokens {
		if !t.Is("$") && t.Kind != sqltext.Parameter {
			continue
		}
		name := tokens[min(i+1, len(tokens)-1)]
		if !t.Is("$") || name.Start != t.Stop || !name.Is("from") && !name.Is("to") {
			return refusal.Errorf(refusal.BadSQL, "the only parameters of an alert's query are $from and $to")
		}
		word := strings.ToLower(name.Text)
		if !slices.Contains(r.params, word) {
			r.params = append(r.params, word)
		}
		r.query += fmt.Sprintf("%s$%d", sql[done:t.Start], slices.Index(r.params, word)+1)
		done = name.Stop
	}
	r.query += sql[done:]
	return err
}

// Sample returns the query with a time for each parameter, so that it can be described.
func (r *Rule) Sample() string {
	return strings.NewReplacer("$1", "now()", "$2", "now()").Replace(r.query)
}

func (r *Rule) paramsAt(end time.Time) (values []schema.Value) {
	for _, name := range r.params {
		values = append(values, schema.TimeValue(map[string]time.Time{"from": end.Add(-r.Window), "to": end}[name]))
	}
	return values
}

// horizon is for how long after its end a window can still fire, when its rows come at last.
func (r *Rule) horizon() time.Duration { return r.Deadline + lateWindows*r.Every }

// Row returns its row of schema.Alerts.
func (r *Rule) Row() (row storage.NamedRow) {
	for _, text := range []string{
		r.Name, r.SQL, duration.Exact(r.Window), duration.Exact(r.Every), duration.Exact(r.Deadline),
	} {
		row = append(row, schema.TextValue(text))
	}
	return append(row, schema.TimeValue(r.Created))
}

// RuleOf reads such a row.
func RuleOf(row storage.NamedRow) (_ *Rule, err error) {
	r := client.AlertRule{Name: row.Name(), SQL: row.Text(1)}
	for i, d := range []*time.Duration{&r.Window, &r.Every, &r.Deadline} {
		if *d, err = duration.Parse(row.Text(2 + i)); err != nil {
			return nil, err
		}
	}
	return NewRule(r, row[5].Time())
}
