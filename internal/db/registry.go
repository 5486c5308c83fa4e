package db

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// registry has the named objects of one kind: tokens, views, goals or alerts. They are a system table's rows.
//
// Names are stored as they were given, and compared as SQL's are. So that none is stored in two spellings, an edit is
// refused unless memory is up to date, and then tried again. Data of format 1 can still have two, which go together.
type registry[T comparable] struct {
	db    *DB
	table *schema.Table
	// noun is for messages, and so is ifTaken, which says what to do about a name that is.
	noun, ifTaken string
	// limit is how many there may be, or 0 for any number.
	limit int
	// decode may return the object that the name has now, which then counts as unchanged.
	decode func(storage.NamedRow) (T, error)
	// changed follows each change, whichever server made it. No other begins until it returns.
	changed func(ctx context.Context, seq schema.Seq, removed, added []T)

	// editing is held from the check of a change until it is in memory, which is as of the upload loaded.
	editing sync.Mutex
	loaded  atomic.Int64

	mu sync.RWMutex
	// byName has the spellings of each folded name.
	byName map[string][]entry[T]
}

type entry[T any] struct {
	row    storage.NamedRow
	object T
}

func objects[T any](entries []entry[T]) (all []T) {
	for _, e := range entries {
		all = append(all, e.object)
	}
	return all
}

func (r *registry[T]) entries(name string) []entry[T] {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byName[schema.FoldCase(name)]
}

// find returns the object with a name, in whichever case.
func (r *registry[T]) find(name string) (object T, found bool) {
	for _, e := range r.entries(name) {
		object, found = e.object, true
	}
	return object, found
}

func (r *registry[T]) names() []string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Sorted(maps.Keys(r.byName))
}

// list returns what find would for each name, in their order.
func (r *registry[T]) list() (all []T) {
	for _, name := range r.names() {
		if object, found := r.find(name); found {
			all = append(all, object)
		}
	}
	return all
}

func (r *registry[T]) errMissing(name string) error {
	return refusal.Errorf(refusal.NotFound, "there is no %s %s", r.noun, refusal.Excerpt(name))
}

// load makes those in memory the same as the stored ones.
func (r *registry[T]) load(ctx context.Context) error {
	r.editing.Lock()
	defer r.editing.Unlock()
	rows, seq, err := r.db.store.NamedRows(r.table)
	if err != nil {
		return err
	}
	return r.replace(ctx, seq, r.names(), rows)
}

// reload loads them if another server, or a statement, may have changed them.
func (r *registry[T]) reload(ctx context.Context) error {
	if int64(r.db.store.Written(r.table)) <= r.loaded.Load() {
		return nil
	}
	return r.load(ctx)
}

// replace puts rows in the place of all spellings of some names.
func (r *registry[T]) replace(ctx context.Context, seq schema.Seq, names []string, rows []storage.NamedRow) error {
	removed := map[T]bool{}
	for _, name := range names {
		for _, e := range r.entries(name) {
			removed[e.object] = true
		}
	}
	var added []T
	next := map[string][]entry[T]{}
	for _, row := range rows {
		object, err := r.objectOf(row)
		if err != nil {
			return fmt.Errorf("%s %q: %w", r.noun, row.Name(), err)
		}
		if !removed[object] {
			added = append(added, object)
		}
		delete(removed, object)
		next[schema.FoldCase(row.Name())] = append(next[schema.FoldCase(row.Name())], entry[T]{row, object})
	}
	r.mu.Lock()
	if r.byName == nil {
		r.byName = map[string][]entry[T]{}
	}
	for _, name := range names {
		delete(r.byName, schema.FoldCase(name))
	}
	maps.Copy(r.byName, next)
	r.mu.Unlock()
	if len(removed)+len(added) > 0 {
		r.changed(ctx, seq, slices.Collect(maps.Keys(removed)), added)
	}
	r.loaded.Store(int64(seq))
	return nil
}

// objectOf keeps the object of a row that has not changed.
func (r *registry[T]) objectOf(row storage.NamedRow) (T, error) {
	for _, e := range r.entries(row.Name()) {
		if schema.Key(e.row).Compare(schema.Key(row)) == 0 {
			return e.object, nil
		}
	}
	return r.decode(row)
}

// edit makes the change that decide returns: the rows that are to stand for some names.
func (r *registry[T]) edit(
	ctx context.Context, decide func() (names []string, rows []storage.NamedRow, _ error),
) (Receipt, error) {
	// A statement that changes views, or rests on them, shuts their gate.
	release, err := r.db.gates.take(ctx, []*schema.Table{r.table}, nil)
	if err != nil {
		return Receipt{}, err
	}
	defer release()
	return r.db.whenCurrent(ctx, func() (Receipt, error) {
		r.editing.Lock()
		defer r.editing.Unlock()
		names, rows, err := decide()
		if err != nil || len(names) == 0 {
			return r.db.unchanged(), err
		}
		// What is stored must be what is in memory, even if the client leaves.
		ctx := context.WithoutCancel(ctx)
		receipt, err := r.db.store.EditNamedRows(ctx, r.table, schema.Seq(r.loaded.Load()), rows, r.spellings(names),
			r.auditEntries(access.From(ctx), names, rows)...)
		if err == nil {
			err = r.replace(ctx, receipt.Seq, names, rows)
		}
		return Receipt{Receipt: receipt}, err
	})
}

// spellings returns some names as they are stored.
func (r *registry[T]) spellings(names []string) (stored []string) {
	for _, name := range names {
		for _, e := range r.entries(name) {
			stored = append(stored, e.row.Name())
		}
	}
	return stored
}

func (r *registry[T]) checkRoom(name string) error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	switch {
	case r.byName[schema.FoldCase(name)] != nil:
		return refusal.Errorf(refusal.Exists, "%s %q exists already; %s", r.noun, name, r.ifTaken)
	case r.limit > 0 && len(r.byName) >= r.limit:
		return refusal.Errorf(refusal.TooLarge, "there are %d %ss, which is the limit", r.limit, r.noun)
	}
	return nil
}

// add stores a row with a new name, if check allows.
func (r *registry[T]) add(ctx context.Context, row storage.NamedRow, check func() error) (Receipt, error) {
	return r.edit(ctx, func() (names []string, rows []storage.NamedRow, err error) {
		if err = r.checkRoom(row.Name()); err == nil {
			err = check()
		}
		return []string{row.Name()}, []storage.NamedRow{row}, err
	})
}

// remove removes all spellings of a name, if check allows.
func (r *registry[T]) remove(ctx context.Context, name string, check func(spellings []T) error) (Receipt, error) {
	return r.edit(ctx, func() ([]string, []storage.NamedRow, error) {
		if spellings := objects(r.entries(name)); spellings != nil {
			return []string{name}, nil, check(spellings)
		}
		return nil, nil, r.errMissing(name)
	})
}

func textRow(texts ...string) (row storage.NamedRow) {
	for _, text := range texts {
		row = append(row, schema.TextValue(text))
	}
	return row
}
