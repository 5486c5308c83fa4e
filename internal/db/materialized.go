package db

import (
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// ViewDefinition is a view as SQL knows it.
type ViewDefinition struct {
	Name, SQL    string
	Materialized bool
	// Expired is nil unless it has a table for the totals of rows that have expired.
	Expired *schema.Table
}

// Statement returns the one that makes the view. One that is watched comes out as a plain one.
func (v ViewDefinition) Statement() string {
	if !v.Materialized {
		return client.View{Name: v.Name, SQL: v.SQL}.Statement()
	}
	var options string
	if v.Expired != nil && v.Expired.Retain > 0 {
		options = " WITH (retain = " + schema.QuoteText(duration.Exact(v.Expired.Retain)) + ")"
	} else if v.Expired != nil {
		options = " WITH (retain = '')"
	}
	return "CREATE MATERIALIZED VIEW " + schema.QuoteName(v.Name) + options + " AS " + v.SQL
}

func (tx *Transaction) definitionOf(v *view) ViewDefinition {
	return ViewDefinition{Name: v.Name, SQL: v.SQL, Materialized: v.materialized, Expired: tx.expiredTable(v)}
}

func (tx *Transaction) expiredTable(v *view) *schema.Table {
	t := tx.Table(schema.ExpiredTable(v.Name))
	if v.materialized && t != nil && t.Outlives != "" {
		return t
	}
	return nil
}

// materialize checks that a view of the draft can have a rollup, and adds the table that its retain needs.
func (tx *Transaction) materialize(ctx context.Context, s statement.CreateView, sql string) error {
	request := query.Request{SQL: sql}
	request.Uncommitted = &query.Uncommitted{Defined: tx.draft.byName, Views: tx.queriesIn(&tx.draft)}
	t, err := tx.db.queries.CheckRollup(ctx, request, s.Retain != nil)
	name := schema.ExpiredTable(s.View)
	old := tx.Table(name)
	switch {
	case err != nil:
		return err
	case t == nil && old != nil && old.Outlives != "":
		return refusal.Errorf(refusal.NameTaken,
			"table %s has the totals of an earlier view of this name; give the view its retain, or drop that", old.Name)
	case t == nil:
		return nil
	}
	if t.Name, t.Retain = name, *s.Retain; old != nil {
		t.History = old.History
	}
	if err := t.Validate(); err != nil {
		return refusal.Errorf(refusal.BadSQL, "the view's expired totals cannot have a table: %w", err)
	}
	if old != nil && old.SQL() == t.SQL() { // as in a dump, which has the tables first
		return nil
	}
	_, err = tx.addTable(t)
	return err
}

// unsetView takes a view out of the draft, with its expired totals.
func (tx *Transaction) unsetView(ctx context.Context, before *draft, v *view, h harm) error {
	expired := tx.expiredTable(v)
	tx.draft.setView(v.Name, nil)
	if h.name = v.Name; expired == nil {
		return tx.spare(ctx, before, h)
	}
	tx.draft.replace(expired, nil)
	err := tx.spare(ctx, before, h)
	if h.name = expired.Name; err == nil {
		err = tx.spare(ctx, before, h)
	}
	return err
}

// checkTotalsKept refuses a change that would part expired totals from their view or their table. t is nil for a drop.
func (tx *Transaction) checkTotalsKept(old, t *schema.Table) error {
	if t != nil && t.Outlives != old.Outlives {
		return refusal.Errorf(refusal.Unsupported, "the outlives option comes from the retain of a materialized view")
	}
	for _, v := range tx.viewsIn(&tx.draft) {
		expired := tx.expiredTable(v)
		switch {
		case expired == old && (t == nil || !sameButDurations(old, t)):
			return refusal.Errorf(refusal.DependedOn, "table %s has the expired totals of view %s; "+
				"only its retain and history can change, and it goes with that view", old.Name, v.Name)
		case expired != nil && t != nil && schema.FoldCase(expired.Outlives) == schema.FoldCase(old.Name) &&
			t.Time != old.Time:
			return refusal.Errorf(refusal.DependedOn,
				"view %s keeps totals by the time of table %s; drop it first", v.Name, old.Name)
		}
	}
	return nil
}

func sameButDurations(old, t *schema.Table) bool {
	t = t.Clone()
	t.Retain, t.History = old.Retain, old.History
	return t.SQL() == old.SQL() && len(t.Columns) == len(old.Columns)
}

const (
	// materializeEvery is long, since a query makes for itself the partials of the files that have come since.
	materializeEvery = 30 * time.Second
	// gatePatience ends the wait of an expiry for a statement that is itself waiting for the pipeline.
	gatePatience = 5 * time.Second
)

func (db *DB) keepMaterializing(ctx context.Context) {
	var told string
	for {
		changed := db.viewsBell.Next()
		err := db.queries.Materialize(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			db.watches.Log.Warn("a materialized view could not be brought forward", "error", err)
		}
		if bell.Await(ctx, changed, materializeEvery) != nil {
			return
		}
	}
}

// expire is the store's Expirer. Uploads wait only while it checks that the rows are those that it has added up.
func (db *DB) expire(ctx context.Context, t *schema.Table, now time.Time) error {
	if !db.expiring.TryRLock() {
		return nil
	}
	defer db.expiring.RUnlock()
	totals := &query.Totals{Expiring: storage.Expiring{Table: t, Expiry: t.ExpiryAt(now)}}
	defer totals.Close()
	ctx = engine.OutOfTurn(ctx)
	err := db.totalUp(ctx, totals)
	if err == nil {
		err = db.commitExpiry(ctx, totals)
	}
	if errors.Is(err, storage.ErrRedefined) || errors.Is(err, storage.ErrOvertaken) {
		return nil // the scheduler asks again
	}
	return err
}

func (db *DB) totalUp(ctx context.Context, totals *query.Totals) error {
	if err := db.CatchUp(ctx); err != nil {
		return err
	}
	return db.queries.Total(ctx, totals)
}

func (db *DB) commitExpiry(ctx context.Context, totals *query.Totals) error {
	patient, cancel := context.WithTimeoutCause(ctx, gatePatience, storage.ErrOvertaken)
	defer cancel()
	tables := []*schema.Table{totals.Table}
	release, err := db.gates.take(patient, tables, tables)
	if err != nil {
		return err
	}
	defer release()
	// Some servers of a cluster hear too late that they are to wait.
	for tries := 0; ; tries++ {
		err = db.store.Expire(ctx, totals.Expiring)
		if !errors.Is(err, storage.ErrOvertaken) || tries == 3 {
			return err
		}
		if err := db.totalUp(ctx, totals); err != nil {
			return err
		}
	}
}
