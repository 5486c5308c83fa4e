package watch

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/query/series"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// hold is the items that a relay wants: one column of the rows that pass a filter.
type hold struct {
	*use
	hub    *Hub
	column int
	items  []*item
}

// FollowItems gives out the items that a relay wants to hold, and calls f with them in order: at once, and whenever
// they are others. It returns nil when they are gone, as with a table that is altered; they can then be followed anew.
func (h *Hub) FollowItems(ctx context.Context, wanted wire.Hold, f func([]coherency.Item)) error {
	o, column, err := resolve(h.store.Head().Tables, wanted)
	if err != nil {
		return err
	}
	if err := h.follower.awaitTable(ctx, o.Table); err != nil {
		return err
	}
	changed := make(chan struct{}, 1)
	signal := func(schema.Seq) { bell.Signal(changed) }
	held := &hold{use: newUse(&o, signal, signal), hub: h, column: column}
	h.locked(func() { err = h.taps.begin(held.use) })
	defer h.locked(func() {
		held.replace(nil)
		held.end()
	})
	for err == nil {
		var ids []coherency.Item
		if ids, err = held.read(ctx); err != nil {
			break
		}
		slices.Sort(ids)
		f(ids)
		select {
		case <-changed:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if errors.Is(err, errRedefined) {
		return nil
	}
	return err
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

// read gives out the items that it has now. It does not need the lock.
func (h *hold) read(ctx context.Context) (ids []coherency.Item, err error) {
	var since *backlog
	if h.hub.locked(func() {
		if h.tap != nil {
			since = h.tap.startBacklog()
		}
	}); since == nil {
		return nil, errRedefined
	}
	defer h.hub.locked(since.end)
	selected := series.Selection{Table: h.table, Where: *h.filter, Most: math.MaxInt64}
	for column := range h.table.Columns {
		reads := func(ref schema.Ref) bool { return ref.Column == column }
		if column == h.column || slices.Contains(h.table.Key, column) || slices.ContainsFunc(h.filter.Refs(), reads) {
			selected.Columns = append(selected.Columns, column)
		}
	}
	var b *schema.Batch
	var rows []int32
	seq, err := h.hub.follower.readAhead(ctx, h.table, func(snapshot *storage.Snapshot) (err error) {
		b, rows, err = selected.Read(ctx, snapshot)
		return err
	})
	if err != nil {
		return nil, err
	}
	keys := make([]rowKey, len(rows))
	for i := range keys {
		keys[i] = keyOf(h.table, rowOf(b, i))
	}
	defer h.hub.lockBetweenUploads()()
	if h.tap == nil {
		return nil, errRedefined
	}
	in, err := since.intake(seq)
	if err = firstOf(err, h.hub.taps.roomFor(int64(len(keys)-len(h.items))*rowBytes)); err != nil {
		return nil, err
	}
	items := make([]*item, len(keys))
	for i, key := range keys {
		items[i] = in.item(key, h.column, numberOf(b.Vectors[h.column].At(i)))
	}
	in.finish()
	for _, it := range items {
		ids = append(ids, h.hub.items.giveOut(it))
	}
	h.replace(items)
	h.hub.items.tell()
	return ids, nil
}

func (h *hold) replace(items []*item) {
	for _, it := range h.items {
		it.holds--
	}
	for _, it := range items {
		it.holds++
	}
	h.items = items
}
