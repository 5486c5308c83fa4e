package watch

import (
	"fmt"
	"math"

	"github.com/hitherto-db/hitherto/internal/coherency"
	"github.com/hitherto-db/hitherto/internal/schema"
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
		if it.id != 0 {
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
	t := it.row.tap.table
	return fmt.Sprintf("%s[%s].%s", t.Name, it.row.name, t.Columns[it.column].Name)
}
