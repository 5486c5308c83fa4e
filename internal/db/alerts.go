package db

import (
	"context"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/alert"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const maxAlerts = 10_000

func (db *DB) newAlerts() *registry[*alert.Rule] {
	return &registry[*alert.Rule]{
		db: db, table: schema.Alerts, noun: "alert", ifTaken: "remove it first", limit: maxAlerts, decode: alert.RuleOf,
		changed: func(context.Context, schema.Seq, []*alert.Rule, []*alert.Rule) { db.alerting.Set(db.alerts.list()) },
	}
}

// Alerting returns the rules. They run only if the caller sees to that.
func (db *DB) Alerting() *alert.Rules { return db.alerting }

// AddAlert stores a rule, if its query runs and can be final.
func (db *DB) AddAlert(ctx context.Context, given client.AlertRule) (Receipt, error) {
	rule, err := alert.NewRule(given, db.Now())
	if err == nil {
		err = db.alerts.checkRoom(rule.Name)
	}
	if err == nil {
		err = db.alerting.Check(ctx, rule)
	}
	if err != nil {
		return Receipt{}, err
	}
	return db.alerts.add(ctx, rule.Row(), func() error { return nil })
}

// RemoveAlert forgets a rule, whose alerts are then resolved.
func (db *DB) RemoveAlert(ctx context.Context, name string) (Receipt, error) {
	return db.alerts.remove(ctx, name, func([]*alert.Rule) error { return nil })
}

// Alerts lists the rules by name, with what is firing. The built-in one is not among them.
func (db *DB) Alerts() ([]client.AlertRule, error) {
	if db.Limited() {
		return []client.AlertRule{}, nil
	}
	rules, err := db.alerting.Describe()
	return rules[:len(rules)-1], err
}

// Alert returns one of those, or the built-in one.
func (db *DB) Alert(name string) (client.AlertRule, error) {
	rules, err := db.alerting.Describe()
	for _, r := range rules {
		if schema.FoldCase(r.Name) == schema.FoldCase(name) && !db.Limited() {
			return r, err
		}
	}
	return client.AlertRule{}, db.alerts.errMissing(name)
}

// TestAlert runs a rule over the past.
func (db *DB) TestAlert(ctx context.Context, given client.AlertRule, from, to time.Time) (client.AlertTest, error) {
	rule, err := alert.NewRule(given, from)
	if err != nil {
		return client.AlertTest{}, err
	}
	ctx, cancel := withTimeout(ctx, db.queryTimeout)
	defer cancel()
	return db.alerting.Replay(ctx, rule, from, to)
}
