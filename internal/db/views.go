package db

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/watch"
)

const maxViews = 1000

// views are the named watches, by their folded names. They are stored as the rows of schema.Views.
type views struct {
	// editing is held while one is added or removed, and mu only for the map.
	editing sync.Mutex
	mu      sync.Mutex
	byName  map[string]*view
	// loaded is the seq at which they were last read.
	loaded atomic.Int64
}

type view struct {
	client.View
	live *watch.View
}

func (v *view) close() {
	if v.live != nil {
		v.live.Close()
	}
}

func requestFor(v client.View) watch.Request {
	r := watch.Request{SQL: v.SQL, MaxDelay: v.MaxDelay}
	if v.Tolerance.Amount > 0 {
		r.Tolerance = &v.Tolerance
	}
	return r
}

// loadViews makes those in memory the same as the stored ones.
func (db *DB) loadViews(ctx context.Context) error {
	db.views.editing.Lock()
	defer db.views.editing.Unlock()
	rows, seq, err := db.store.NamedRows(schema.Views)
	if err != nil {
		return err
	}
	stored := map[string]client.View{}
	for _, row := range rows {
		v := client.View{Name: row.Name(), SQL: row.Text(1)}
		if v.Tolerance, err = client.ParseTolerance(row.Text(2)); err == nil {
			v.MaxDelay, err = duration.Parse(row.Text(3))
		}
		if err != nil {
			return fmt.Errorf("view %q: %w", v.Name, err)
		}
		stored[schema.Fold(v.Name)] = v
	}
	removed := false
	for _, v := range db.Views() {
		if name := schema.Fold(v.Name); stored[name] == v {
			delete(stored, name)
		} else {
			defer db.findView(name).close()
			db.setView(name, nil)
			removed = true
		}
	}
	for _, v := range stored {
		db.setView(v.Name, &view{View: v})
	}
	// All have to be known first, since one may read another. With no server, nobody could ask for their values.
	for _, v := range stored {
		if !db.alone {
			db.setView(v.Name, &view{v, db.watches.OpenView(requestFor(v))})
		}
	}
	if len(stored) > 0 || removed {
		db.watches.ViewsChanged(seq)
		db.redeclareGoals(ctx)
	}
	db.views.loaded.Store(int64(seq))
	return nil
}

// setView adds a view, or with nil removes it.
func (db *DB) setView(name string, v *view) {
	db.views.mu.Lock()
	defer db.views.mu.Unlock()
	if db.views.byName[schema.Fold(name)] = v; v == nil {
		delete(db.views.byName, schema.Fold(name))
	}
	queries := map[string]string{}
	for name, v := range db.views.byName {
		queries[name] = v.SQL
	}
	db.queries.SetViews(queries)
}

func (db *DB) findView(name string) *view {
	db.views.mu.Lock()
	defer db.views.mu.Unlock()
	return db.views.byName[schema.Fold(name)]
}

func (db *DB) closeViews() {
	for _, v := range db.views.byName {
		v.close()
	}
}

func errNoView(name string) error {
	return refusal.Errorf(refusal.NotFound, "there is no view %s", refusal.Excerpt(name))
}

// View returns a running view.
func (db *DB) View(name string) (*watch.View, error) {
	if v := db.findView(name); v != nil && v.live != nil {
		return v.live, nil
	}
	return nil, errNoView(name)
}

// Views lists the views by name.
func (db *DB) Views() []client.View {
	db.views.mu.Lock()
	defer db.views.mu.Unlock()
	list := []client.View{}
	for _, name := range slices.Sorted(maps.Keys(db.views.byName)) {
		list = append(list, db.views.byName[name].View)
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
	return whenCurrent(ctx, db, func() (Receipt, error) { return db.addView(ctx, v) })
}

func (db *DB) addView(ctx context.Context, v client.View) (Receipt, error) {
	db.views.editing.Lock()
	defer db.views.editing.Unlock()
	switch {
	case db.exists(v.Name):
		return Receipt{}, refusal.Errorf(refusal.Exists, "there is a table %q", v.Name)
	case db.findView(v.Name) != nil:
		return Receipt{}, refusal.Errorf(refusal.Exists, "view %q exists already; remove it first", v.Name)
	case len(db.Views()) == maxViews:
		return Receipt{}, refusal.Errorf(refusal.TooLarge, "there are %d views, which is the limit", maxViews)
	}
	trial, err := db.watches.Subscribe(ctx, requestFor(v))
	if err != nil {
		return Receipt{}, err
	}
	defer trial.Close()
	row := textRow(v.Name, v.SQL, v.Tolerance.String(), v.MaxDelay.String())
	receipt, err := db.editNamed(ctx, schema.Views, &db.views.loaded, []storage.NamedRow{row}, nil)
	if err == nil {
		db.setView(v.Name, &view{v, db.watches.OpenView(requestFor(v))})
		db.watches.ViewsChanged(receipt.Seq)
		db.redeclareGoals(ctx)
	}
	return receipt, err
}

// RemoveView stops a view, and forgets it.
func (db *DB) RemoveView(ctx context.Context, name string) (Receipt, error) {
	return whenCurrent(ctx, db, func() (Receipt, error) { return db.removeView(ctx, name) })
}

func (db *DB) removeView(ctx context.Context, name string) (Receipt, error) {
	db.views.editing.Lock()
	defer db.views.editing.Unlock()
	v := db.findView(name)
	if v == nil {
		return Receipt{}, errNoView(name)
	}
	receipt, err := db.removeNamed(ctx, schema.Views, &db.views.loaded, name)
	if err == nil {
		db.setView(name, nil)
		v.close()
		db.watches.ViewsChanged(receipt.Seq)
		db.redeclareGoals(ctx)
	}
	return receipt, err
}
