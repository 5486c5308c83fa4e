package storage

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Recall is the keys of a table whose stored rows an upload builds on.
// The sequencer refuses that with ErrOvertaken if any has been written since, so no gate has to be shut.
type Recall struct {
	table *schema.Table
	seen  schema.Seq
	keys  keyMap[struct{}]
}

// Recall looks for the rows of some keys, in a table whose key has its time. keys has the columns of the table's order.
// found is shown a key's versions, oldest first, with nil for a delete.
//
// Few keys need a search, since the table's ledger knows most of them to be later than any row of their source.
func (s *Store) Recall(
	ctx context.Context, t *schema.Table, keys *schema.Batch, found func(key int, row []schema.Value),
) (*Recall, error) {
	v := s.Snapshot()
	defer v.Leave()
	if v.Head().Tables.ByID(t.ID) != t {
		return nil, ErrRedefined
	}
	ledger, err := s.ledgers.ledgerOf(ctx, v, t)
	if err != nil {
		return nil, err
	}
	r, order := &Recall{table: t, seen: v.Head().Seq}, t.SortOrder()
	stamper := &stamper{owner: slices.Index(order, t.Source), time: slices.Index(order, t.Time)}
	for i := range order {
		stamper.key = append(stamper.key, i)
	}
	contenders := make([]contender, keys.Len())
	for i := range contenders {
		c := &contenders[i]
		c.stamp, c.bar = stamp{stamper.fingerprint(keys, i), stamper.standing(keys, i)}, noTime
		c.time-- // the ledger tells of rows that are later
		r.keys.put(c.key)
	}
	search := rivalSearch{Snapshot: v, table: t, keys: keys, from: slices.Clone(keys.Column(stamper.time).Words)}
	_, search.wanted, _ = s.ledgers.consult(ledger, contenders)
	for i := range contenders {
		if contenders[i].bar != noTime {
			search.wanted = append(search.wanted, int32(i))
		}
	}
	values := make([]schema.Value, len(t.Columns))
	for column := range values {
		search.vectors = append(search.vectors, column)
	}
	search.found = func(key int32, b *schema.Batch, row int) {
		if b.IsDelete(row) {
			found(int(key), nil)
		} else {
			found(int(key), b.Row(row, values))
		}
	}
	return r, search.run(ctx, r.seen)
}

// groupBody is that of an upload which a group has accepted. Its keys are worked out only if a Recall asks.
type groupBody struct {
	*wal.Body
	writes map[*schema.Table]*writes
}

func (b *groupBody) writesTo(t *schema.Table) (w *writes, err error) {
	if b.writes[t] == nil {
		if w, err = stampAll(newStamper(t, noTime), b.Batches(t, 0), !b.Spooled()); err != nil {
			return nil, Unwritable(err)
		}
		if b.writes == nil {
			b.writes = map[*schema.Table]*writes{}
		}
		b.writes[t] = w
	}
	return b.writes[t], nil
}

func (r *Recall) uphold(s *Store, g *group) error {
	for i := range g.bodies {
		if err := r.check(g.bodies[i].writesTo(r.table)); err != nil {
			return err
		}
	}
	if s.replica.Changed(r.table) <= r.seen {
		return nil
	}
	now := s.Snapshot()
	defer now.Leave()
	if now.state.Manifest.Sorted > r.seen {
		return ErrOvertaken
	}
	for _, u := range now.state.uploads(r.seen, now.Head().Seq) {
		large := sizeOf(r.table, []*wal.Upload{u}).Bytes > maxUnknownBytes
		if large && s.ledgers.latestWrites.get(r.table, u.Seq) == nil {
			return ErrOvertaken
		}
		if err := r.check(s.ledgers.writesOf(now, r.table, u)); err != nil {
			return err
		}
	}
	return nil
}

// check takes the writes of another upload, which are nil if it has none.
func (r *Recall) check(w *writes, err error) error {
	if err != nil || w == nil || w.latest == noTime {
		return err
	}
	if !w.listed || slices.ContainsFunc(w.stamps, func(s stamp) bool { return r.keys.get(s.key) != nil }) {
		return ErrOvertaken
	}
	return nil
}
