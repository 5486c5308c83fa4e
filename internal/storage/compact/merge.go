package compact

import (
	"iter"
	"slices"
	"sort"

	"github.com/hitherto-db/hitherto/internal/base/gallop"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// cursor is a position in a sorted stream.
type cursor struct {
	next func() (*schema.Batch, error, bool)
	stop func()
	// batch is nil at the end.
	batch *schema.Batch
	row   int
	// age is higher for streams with newer rows.
	age int
}

func newCursor(rows Stream) (*cursor, error) {
	c := &cursor{}
	c.next, c.stop = iter.Pull2(rows)
	return c, c.load()
}

func (c *cursor) load() (err error) {
	c.batch, err, _ = c.next()
	c.row = 0
	return err
}

func (c *cursor) moveTo(row int) error {
	if c.row = row; row == c.batch.Len() {
		return c.load()
	}
	return nil
}

// extent returns the end of the cursor's next rows that pass a test, which fails from some row on.
func (c *cursor) extent(passes func(row int) bool) int {
	return gallop.Search(c.row, c.batch.Len(), passes)
}

// merge combines sorted streams, given oldest first, into one. Of the rows that share
// a key it keeps the newest. In a table with no key it keeps all, oldest first.
func (w Worker) merge(t *schema.Table, streams ...Stream) Stream {
	if len(streams) == 1 {
		return streams[0]
	}
	return func(yield func(*schema.Batch, error) bool) {
		m := merger{order: fullOrder(t), keyed: t.Keyed(), keeper: w.Keeper}
		for age, rows := range streams {
			c, err := newCursor(rows)
			defer c.stop()
			if err != nil {
				fail(yield, err)
				return
			}
			c.age = age
			m.queue = slices.Insert(m.queue, 0, c)
			m.requeue()
		}
		out := schema.NewBatch(t)
		for steps := 1; len(m.queue) > 0; steps++ {
			if err := m.step(out); err != nil {
				fail(yield, err)
				return
			}
			full := out.Len() >= w.batchRows() || steps%32 == 0 && out.Size() >= batchBytes
			if out.Len() > 0 && (full || len(m.queue) == 0) {
				if !yield(out, nil) {
					return
				}
				out.Reset()
			}
		}
	}
}

type merger struct {
	order  schema.Order
	keyed  bool
	keeper *Keeper
	// queue is sorted by each cursor's row, then by age. It is short, and unlike
	// a heap it has the runner-up at hand, which bounds how far the first may go.
	queue []*cursor
}

// step moves rows from the first cursor to out, or skips one that is superseded.
func (m *merger) step(out *schema.Batch) error {
	first := m.queue[0]
	end := first.batch.Len()
	if len(m.queue) > 1 {
		second := m.queue[1]
		end = first.extent(func(row int) bool {
			c := m.order.Compare(first.batch, row, second.batch, second.row)
			return c < 0 || c == 0 && !m.keyed && first.age < second.age
		})
	}
	if end > first.row {
		out.AppendRange(first.batch, first.row, end)
	} else {
		m.keeper.replaced(first.batch, end, m.queue[1].batch, m.queue[1].row) // a newer stream has this key
		end++
	}
	if err := first.moveTo(end); err != nil {
		return err
	}
	m.requeue()
	return nil
}

// requeue moves the first cursor to its place in the queue, or drops it if it is at its end.
func (m *merger) requeue() {
	c, rest := m.queue[0], m.queue[1:]
	if c.batch == nil {
		m.queue = rest
		return
	}
	place := sort.Search(len(rest), func(i int) bool {
		order := m.order.Compare(c.batch, c.row, rest[i].batch, rest[i].row)
		return order < 0 || order == 0 && c.age < rest[i].age
	})
	copy(m.queue, rest[:place])
	m.queue[place] = c
}
