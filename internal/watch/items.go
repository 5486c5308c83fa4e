package watch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// ItemValue is what an item has become. It is NaN for one that is gone, NULL, or not a finite number that a float64 holds.
type ItemValue struct {
	Item  coherency.Item
	Value float64
}

func (it *item) news() ItemValue {
	if math.IsInf(it.value, 0) {
		return ItemValue{it.id, math.NaN()}
	}
	return ItemValue{it.id, it.value}
}

// Listen has f told of the items that are given out: of each one's value at that time, and of its changes after each
// group of uploads, in their order. It is called under the hub's lock, so it must be quick, and must not keep the slice.
func (h *Hub) Listen(f func(seq schema.Seq, changes []ItemValue)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.listeners = append(h.listeners, f)
	present := make([]ItemValue, 0, len(h.items))
	for _, it := range h.items {
		present = append(present, it.news())
	}
	f(h.head.Seq, present)
}

func (h *Hub) tell() {
	for _, f := range h.listeners {
		f(h.head.Seq, h.news)
	}
	h.news = h.news[:0]
}

// giveOut returns an item's number, which no other has while the server runs. Call tell afterwards.
func (h *Hub) giveOut(it *item) coherency.Item {
	if it.id == 0 {
		h.lastItem++
		it.id, h.items[h.lastItem] = h.lastItem, it
		h.news = append(h.news, it.news())
	}
	return it.id
}

// Name describes an item as table[key].column.
func (h *Hub) Name(id coherency.Item) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	it := h.items[id]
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

// Holding is one column of the rows that pass a condition.
type Holding struct {
	hub                  *Hub
	table, column, where string
	life                 context.Context
	stop                 context.CancelFunc

	// These are guarded by the hub's lock. use is nil while the table cannot be held.
	use     *use
	number  int
	changed chan struct{}
}

// Hold follows some cells of a keyed table. where is written as in CHECK, or is "". Close the holding after use.
// It outlasts a table that is altered, or dropped and made again.
func (h *Hub) Hold(ctx context.Context, table, column, where string) (*Holding, error) {
	g := &Holding{hub: h, table: table, column: column, where: where, changed: make(chan struct{})}
	g.life, g.stop = context.WithCancel(h.life)
	if err := g.attach(ctx); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *Holding) resolve() (o sqltree.Joined, column int, err error) {
	if o.Table = g.hub.store.Head().Tables.ByName(g.table); o.Table == nil || o.Table.IsSystem() {
		return o, 0, refusal.Errorf(refusal.NotFound, "there is no table %s", refusal.Excerpt(g.table))
	}
	t := o.Table
	switch column = t.Find(g.column); {
	case !t.Keyed():
		return o, 0, refusal.Errorf(refusal.BadRequest, "table %s has no key, so it has no values to hold", t.Name)
	case column == schema.None:
		return o, 0, refusal.Errorf(refusal.NotFound, "table %s has no column %s", t.Name, refusal.Excerpt(g.column))
	case t.Columns[column].Type != schema.BigInt && t.Columns[column].Type != schema.Double || slices.Contains(t.Key, column):
		return o, 0, refusal.Errorf(refusal.BadRequest, "column %s of %s is not a BIGINT or DOUBLE outside the key", t.Columns[column].Name, t.Name)
	case g.where != "":
		if o.Filter, err = statement.ParseCheck(g.where, t); err != nil {
			return o, 0, refusal.Errorf(refusal.BadRequest, "where: %w", err)
		}
	}
	return o, column, nil
}

func (g *Holding) attach(ctx context.Context) error {
	h := g.hub
	o, column, err := g.resolve()
	if err != nil {
		return err
	}
	u := &use{Joined: o, moved: func(change) { g.change() }}
	u.ended = func(schema.Seq) {
		if g.use == u {
			g.use = nil
			g.change()
			h.spawn(g.reattach)
		}
	}
	err = h.beginUse(ctx, u)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err = errors.Join(err, g.life.Err()); err == nil && u.mirror == nil {
		err = errRedefined
	}
	if err != nil {
		h.endUse(u)
		return err
	}
	g.use, g.number = u, column
	g.change()
	return nil
}

func (g *Holding) reattach() {
	for g.attach(g.life) != nil {
		select {
		case <-time.After(g.hub.Tick):
		case <-g.life.Done():
			return
		}
	}
}

func (g *Holding) change() {
	close(g.changed)
	g.changed = make(chan struct{})
}

// Items gives out the items that are held now, in order, and returns a channel that is closed when that changes.
func (g *Holding) Items() ([]coherency.Item, <-chan struct{}) {
	h := g.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if g.use == nil {
		return nil, g.changed
	}
	var items []coherency.Item
	for _, r := range g.use.mirror.rows {
		if g.use.passes(r.values) {
			items = append(items, h.giveOut(g.use.mirror.item(r, g.number)))
		}
	}
	h.tell()
	slices.Sort(items)
	return items, g.changed
}

// Close ends the holding.
func (g *Holding) Close() {
	g.hub.mu.Lock()
	defer g.hub.mu.Unlock()
	if g.stop(); g.use != nil {
		u := g.use
		g.use = nil
		g.hub.endUse(u)
	}
}
