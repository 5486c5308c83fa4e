package db

import (
	"context"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const maxViews = 1000

// view is a named watch.
type view struct {
	client.View
	// live is nil if there is no server, since nobody could then ask for its value.
	live atomic.Pointer[watch.View]
}

func (db *DB) newViews() *registry[*view] {
	return &registry[*view]{
		db: db, table: schema.Views, noun: "view", ifTaken: "remove it first", limit: maxViews,
		decode: viewOf, changed: db.viewsChanged,
	}
}

func viewOf(row storage.NamedRow) (v *view, err error) {
	v = &view{View: client.View{Name: row.Name(), SQL: row.Text(1)}}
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
	queries := map[string]string{}
	for _, v := range db.views.list() {
		queries[schema.FoldCase(v.Name)] = v.SQL
	}
	db.queries.SetViews(queries)
	for _, v := range removed {
		v.close()
	}
	for _, v := range added {
		if !db.alone {
			v.live.Store(db.watches.OpenView(requestFor(v.View)))
		}
	}
	db.watches.ViewsChanged(seq)
	db.declareGoals(ctx) // their queries may read views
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

// Selectable lists the views that a query can read: the user's, and that of metrics.
func (db *DB) Selectable() []client.View {
	if db.metricsView(schema.MetricsName) == nil {
		return db.Views()
	}
	return append(db.Views(), client.View{Name: schema.MetricsName, SQL: schema.MetricsSQL})
}

// View returns a running view, for use until ctx ends.
func (db *DB) View(ctx context.Context, name string) (*watch.View, error) {
	v, found := db.views.find(name)
	if !found || v.live.Load() == nil || !db.hasView(name) {
		return nil, db.views.errMissing(name)
	}
	if db.Limited() {
		return db.ownView(ctx, requestFor(v.View), v.live.Load()), nil
	}
	return v.live.Load(), nil
}

// Views lists the views by name.
func (db *DB) Views() []client.View {
	list := []client.View{}
	for _, v := range db.views.list() {
		if db.hasView(v.Name) {
			list = append(list, v.View)
		}
	}
	return list
}

// AddView stores a view and starts it, if its query can be watched.
func (db *DB) AddView(ctx context.Context, v client.View) (_ Receipt, err error) {
	// It has to be a name that SQL can select from.
	if err := schema.NewTable(v.Name, schema.Column{Name: "any"}).Validate(); err != nil {
		return Receipt{}, refusal.Errorf(refusal.BadRequest, "a view is named as a table is: %w", err)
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
	return db.views.add(ctx, textRow(v.Name, v.SQL, v.Tolerance.String(), v.MaxDelay.String()), func() (err error) {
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
	return db.views.remove(ctx, name, func([]*view) error { return nil })
}
