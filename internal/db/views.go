package db

import (
	"context"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const maxViews = 1000

// view is a query that has a name. Unless it is plain, it is also watched.
type view struct {
	client.View
	plain, materialized bool
	// live is nil too if there is no server, since nobody could then ask for its value.
	live atomic.Pointer[watch.View]
}

func (db *DB) newViews() *registry[*view] {
	return &registry[*view]{
		db: db, table: schema.Views, noun: "view", ifTaken: "remove it first", limit: maxViews,
		decode: viewOf, changed: db.viewsChanged,
	}
}

func viewOf(row storage.NamedRow) (v *view, err error) {
	v = &view{View: client.View{Name: row.Name(), SQL: row.Text(1)}, plain: row[2].IsNull()}
	if v.materialized = row[4].Word != 0; v.plain {
		return v, nil
	}
	if v.Tolerance, err = client.ParseTolerance(row.Text(2)); err == nil {
		v.MaxDelay, err = duration.Parse(row.Text(3))
	}
	return v, err
}

func (v *view) close() {
	if live := v.live.Load(); live != nil {
		live.Close()
	}
}

func requestFor(v client.View) watch.Request {
	r := watch.Request{SQL: v.SQL, MaxDelay: v.MaxDelay}
	if v.Tolerance.Amount > 0 {
		r.Tolerance = &v.Tolerance
	}
	return r
}

func (db *DB) viewsChanged(ctx context.Context, seq schema.Seq, removed, added []*view) {
	// All have to be known first, since one may read another.
	var materialized []string
	for _, v := range db.views.list() {
		if v.materialized {
			materialized = append(materialized, schema.FoldCase(v.Name))
		}
	}
	db.queries.SetMaterialized(materialized)
	db.queries.SetViews(queriesOf(db.views.list()))
	db.viewsBell.Ring()
	for _, v := range removed {
		v.close()
	}
	for _, v := range added {
		if !db.alone && !v.plain {
			v.live.Store(db.watches.OpenView(requestFor(v.View)))
		}
	}
	db.watches.ViewsChanged(seq)
	db.declareGoals(ctx) // their queries may read views
}

func queriesOf(views []*view) map[string]string {
	queries := map[string]string{}
	for _, v := range views {
		queries[schema.FoldCase(v.Name)] = v.SQL
	}
	return queries
}

func (db *DB) isView(name string) bool {
	return db.hasView(name) || db.metricsView(name) != nil
}

// metricsView returns the view of metrics, if it has that name and nothing of the user's hides it.
func (db *DB) metricsView(name string) *schema.Table {
	if schema.FoldCase(name) != schema.MetricsName || db.exists(name) || db.hasView(name) {
		return nil
	}
	tables := db.Tables()
	return schema.NewMetrics(tables.ByName(schema.Samples.Name), tables.ByName(schema.Series.Name))
}

// View returns a running view, for use until ctx ends.
func (db *DB) View(ctx context.Context, name string) (*watch.View, error) {
	v, found := db.views.find(name)
	if found && v.plain && db.hasView(name) {
		return nil, refusal.Errorf(refusal.NotFound,
			"view %q is not watched; select from it, or watch a query of it", v.Name)
	}
	if !found || v.live.Load() == nil || !db.hasView(name) {
		return nil, db.views.errMissing(name)
	}
	if db.Limited() {
		return db.ownView(ctx, requestFor(v.View), v.live.Load()), nil
	}
	return v.live.Load(), nil
}

// Views lists the watched views by name.
func (db *DB) Views() []client.View {
	list := []client.View{}
	for _, v := range db.views.list() {
		if !v.plain && db.hasView(v.Name) {
			list = append(list, v.View)
		}
	}
	return list
}

// checkViewName refuses one that SQL could not select from.
func checkViewName(name string) error {
	if err := schema.NewTable(name, schema.Column{Name: "any"}).Validate(); err != nil {
		return refusal.Errorf(refusal.BadRequest, "a view is named as a table is: %w", err)
	}
	return nil
}

// AddView stores a view and starts it, if its query can be watched.
func (db *DB) AddView(ctx context.Context, v client.View) (_ Receipt, err error) {
	if err := checkViewName(v.Name); err != nil {
		return Receipt{}, err
	}
	if v.SQL, err = watchable(v.SQL); err != nil {
		return Receipt{}, err
	}
	// The trial stays open until the view has started, which so takes over its watch.
	var trial *watch.Subscription
	defer func() {
		if trial != nil {
			trial.Close()
		}
	}()
	row := append(textRow(v.Name, v.SQL, v.Tolerance.String(), v.MaxDelay.String()), schema.BoolValue(false))
	return db.views.add(ctx, row, func() (err error) {
		if db.exists(v.Name) || db.metricsView(v.Name) != nil {
			return refusal.Errorf(refusal.Exists, "there is a table %q", v.Name)
		}
		if trial == nil {
			trial, err = db.watches.Subscribe(ctx, requestFor(v))
		}
		return err
	})
}

// RemoveView stops a view, and forgets it.
func (db *DB) RemoveView(ctx context.Context, name string) (Receipt, error) {
	return db.views.remove(ctx, name, func(spellings []*view) error {
		if spellings[0].materialized {
			return errMaterialized(spellings[0])
		}
		return db.Begin(access.From(ctx)).draftDrop(ctx, spellings[0], false) // only to be refused
	})
}
