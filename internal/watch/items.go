package watch

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// ItemValue is what an item has become.
// It is NaN for one that is gone, NULL, or not a finite number that a float64 holds.
type ItemValue struct {
	Item  coherency.Item
	Value float64
}

// items are those that have been given out, and who listens to them.
type items struct {
	follower *follower
	byID     map[coherency.Item]*item
	lastID   coherency.Item
	// news has the changes that the listeners have yet to hear.
	news      []ItemValue
	listeners []func(schema.Seq, []ItemValue)
}

func (it *item) news() ItemValue {
	if math.IsInf(it.value, 0) {
		return ItemValue{it.id, math.NaN()}
	}
	return ItemValue{it.id, it.value}
}

func (is *items) note(it *item) { is.news = append(is.news, it.news()) }

// forget notes that a row's items are gone.
func (is *items) forget(r *row) {
	for _, it := range r.items {
		if it != nil && it.id != 0 {
			is.news = append(is.news, ItemValue{it.id, math.NaN()})
			delete(is.byID, it.id)
		}
	}
}

// Listen has f told of the items that are given out: of each one's value at that time, and of its changes after each
// group of uploads, in their order.
// It is called under the hub's lock, so it must be quick, and must not keep the slice.
func (h *Hub) Listen(f func(seq schema.Seq, changes []ItemValue)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.items.listeners = append(h.items.listeners, f)
	present := make([]ItemValue, 0, len(h.items.byID))
	for _, it := range h.items.byID {
		present = append(present, it.news())
	}
	f(h.follower.head.Seq, present)
}

func (is *items) tell() {
	for _, f := range is.listeners {
		f(is.follower.head.Seq, is.news)
	}
	is.news = is.news[:0]
}

// giveOut returns an item's number, which no other has while the server runs. Call tell afterwards.
func (is *items) giveOut(it *item) coherency.Item {
	if it.id == 0 {
		is.lastID++
		it.id, is.byID[is.lastID] = is.lastID, it
		is.note(it)
	}
	return it.id
}

// Name describes an item as table[key].column.
func (h *Hub) Name(id coherency.Item) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	it := h.items.byID[id]
	if it == nil {
		return fmt.Sprintf("item %d", id)
	}
	t := it.mirror.table
	key := make([]string, len(t.Key))
	for i, column := range t.Key {
		key[i] = it.row.values[column].String()
	}
	return fmt.Sprintf("%s[%s].%s", t.Name, strings.Join(key, ", "), t.Columns[it.column].Name)
}

// FollowItems gives out the items that a relay wants to hold, and calls f with them in order: at once, and whenever
// they are others. It returns nil when they are gone, as with a table that is altered; they can then be followed anew.
func (h *Hub) FollowItems(ctx context.Context, hold wire.Hold, f func([]coherency.Item)) error {
	o, column, err := resolve(h.store.Head().Tables, hold)
	if err != nil {
		return err
	}
	if err := h.follower.awaitTable(ctx, o.Table); err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	u := &use{Joined: o, moved: func(change) { bell.Signal(changed) }, ended: func(schema.Seq) { bell.Signal(changed) }}
	defer func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		u.end()
	}()
	if err := h.mirrors.begin(ctx, u); err != nil {
		return err
	}
	for {
		ids, inForce := h.giveOutColumn(u, column)
		if !inForce {
			return nil
		}
		slices.Sort(ids)
		f(ids)
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func resolve(tables schema.Tables, hold wire.Hold) (o sqltree.Joined, column int, err error) {
	t := tables.ByName(hold.Table)
	if t == nil || t.IsSystem() {
		return o, 0, refusal.Errorf(refusal.NotFound, "there is no table %s", refusal.Excerpt(hold.Table))
	}
	switch o.Table, column = t, t.Find(hold.Column); {
	case !t.Keyed():
		return o, 0, refusal.Errorf(refusal.BadRequest, "table %s has no key, so it has no values to hold", t.Name)
	case column == schema.None:
		return o, 0, refusal.Errorf(refusal.NotFound, "table %s has no column %s", t.Name, refusal.Excerpt(hold.Column))
	case t.Columns[column].Type != schema.BigInt && t.Columns[column].Type != schema.Double ||
		slices.Contains(t.Key, column):
		return o, 0, refusal.Errorf(refusal.BadRequest, "column %s of %s is not a BIGINT or DOUBLE outside the key",
			t.Columns[column].Name, t.Name)
	case hold.Where != "":
		if o.Filter, err = statement.ParseCheck(hold.Where, t); err != nil {
			return o, 0, refusal.Errorf(refusal.BadRequest, "where: %w", err)
		}
	}
	return o, column, nil
}

func (h *Hub) giveOutColumn(u *use, column int) (ids []coherency.Item, inForce bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if u.mirror == nil {
		return nil, false
	}
	for _, r := range u.mirror.rows {
		if u.passes(r.values) {
			ids = append(ids, h.items.giveOut(u.mirror.item(r, column)))
		}
	}
	h.items.tell()
	return ids, true
}
