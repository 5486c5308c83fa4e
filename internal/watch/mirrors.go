package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
)

const (
	// tooLargeFor is how long a table that did not fit is not tried again.
	tooLargeFor = 10 * time.Minute
	// maxInboxBytes is the most that a mirror's inbox keeps from one upload to the next.
	maxInboxBytes = 256 << 10
)

// mirrors are those of the tables that are in use.
type mirrors struct {
	*env
	follower *follower
	items    *items

	byID map[schema.TableID]*mirror
	// tooLarge says when each table last proved too large for a mirror.
	tooLarge       map[schema.TableID]time.Time
	bytes, updates int64
}

// use is an interest in the rows of a table that pass a filter.
type use struct {
	sqltree.Joined
	// moved is told of a row that joins or leaves, or has a Deciding column changed.
	// Of its two versions, one that does not pass is nil.
	moved func(change)
	// ended is called if the mirror goes.
	ended func(schema.Seq)

	// mirror is nil unless the use is in force.
	mirror *mirror
	visit  int64
}

func newUse(a *sqltree.Arithmetic, occurrence int, w *watch) *use {
	u := &use{Joined: a.Occurrences[occurrence], moved: func(c change) { w.reshape(c.seq) }, ended: w.reset}
	if a.Tally {
		u.moved, u.Deciding = w.tally, slices.Clone(u.Deciding)
		for _, input := range a.Inputs {
			if !input.Constant {
				u.Deciding = append(u.Deciding, input.Column)
			}
		}
	}
	return u
}

func (u *use) passes(values []schema.Value) bool {
	return values != nil && u.Filter.Eval(values) == schema.True
}

func (u *use) see(c change) {
	was, is := u.passes(c.before), u.passes(c.after)
	switch {
	case was && is && !slices.ContainsFunc(u.Deciding, func(column int) bool {
		return !sameValue(c.before[column], c.after[column])
	}):
	case was && is:
		u.moved(c)
	case was:
		u.moved(change{seq: c.seq, before: c.before})
	case is:
		u.moved(change{seq: c.seq, after: c.after})
	}
}

func (ms *mirrors) errTooLarge(t *schema.Table) error {
	return refusal.Errorf(refusal.TooLarge,
		"table %s does not fit in the %d MiB that are kept for the rows of watched tables", t.Name, ms.MirrorBytes>>20)
}

// begin puts a use in force, and waits until its table's mirror is loaded. End it even if this fails.
func (ms *mirrors) begin(ctx context.Context, u *use) error {
	m, err := ms.add(u)
	if err != nil {
		return err
	}
	select {
	case <-m.loaded:
		return m.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (ms *mirrors) add(u *use) (*mirror, error) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	t, m := u.Table, ms.byID[u.Table.ID]
	switch {
	case ms.follower.head.Tables.ByID(t.ID) != t:
		return nil, errRedefined
	case time.Since(ms.tooLarge[t.ID]) < tooLargeFor:
		return nil, ms.errTooLarge(t)
	case m == nil:
		m = ms.open(t)
	}
	u.mirror, m.uses[u] = m, struct{}{}
	for _, column := range u.Deciding {
		m.byColumn[column][u] = struct{}{}
	}
	for _, ref := range u.Filter.Refs() {
		m.byColumn[ref.Column][u] = struct{}{}
	}
	return m, nil
}

func (u *use) end() {
	m := u.mirror
	if u.mirror = nil; m == nil {
		return
	}
	delete(m.uses, u)
	for _, uses := range m.byColumn {
		delete(uses, u)
	}
	if len(m.uses) == 0 {
		m.close(0)
	}
}

func (ms *mirrors) open(t *schema.Table) *mirror {
	m := &mirror{
		all: ms, table: t, loaded: make(chan struct{}), inbox: schema.NewBatch(t),
		uses: map[*use]struct{}{}, values: make([]schema.Value, len(t.Columns)),
	}
	for range t.Columns {
		m.byColumn = append(m.byColumn, map[*use]struct{}{})
	}
	if ms.byID[t.ID] = m; t.Keyed() {
		m.backlog = schema.NewBatch(t)
		ms.spawn(m.load)
	} else {
		close(m.loaded)
	}
	return m
}

// take applies the rows that have been read for a mirror.
func (ms *mirrors) take(a arrival, seq schema.Seq) {
	m := a.mirror
	if m == nil || m.closed() {
		return
	}
	ms.updates += int64(m.inbox.Len())
	if a.unread {
		m.close(seq)
	} else if !m.take(m.inbox) {
		m.giveUp(seq)
	}
	if m.inbox.Size() > maxInboxBytes {
		m.inbox = schema.NewBatch(m.table)
	}
	m.inbox.Reset()
}

func (m *mirror) closed() bool { return m.all.byID[m.table.ID] != m }

// close ends a mirror and all its uses. It may be called again.
func (m *mirror) close(seq schema.Seq) {
	if m.closed() {
		return
	}
	delete(m.all.byID, m.table.ID)
	for u := range m.uses {
		if u.mirror == m {
			u.mirror = nil
			u.ended(seq)
		}
	}
	for _, r := range m.rows {
		m.all.items.forget(r)
	}
	m.grow(-m.bytes)
}

func (m *mirror) giveUp(seq schema.Seq) {
	m.all.tooLarge[m.table.ID] = time.Now()
	m.close(seq)
}

// load fills a mirror from a snapshot, and then applies the changes that came after that.
func (m *mirror) load() {
	defer close(m.loaded)
	rows, size, seq, err := m.read()
	m.all.mu.Lock()
	defer m.all.mu.Unlock()
	if err == nil && !m.closed() {
		backlog := m.backlog
		m.rows, m.since, m.backlog = rows, seq, nil
		if m.grow(size); m.take(backlog) {
			return
		}
		err = m.all.errTooLarge(m.table)
	}
	switch {
	case refusal.CodeOf(err) == refusal.TooLarge:
		m.err = m.all.errTooLarge(m.table)
		m.giveUp(0)
	case m.closed():
		m.err = errRedefined
	default:
		m.err = err
		m.close(0)
	}
}

func (m *mirror) read() (rows map[string]*row, size int64, seq schema.Seq, err error) {
	ms, t := m.all, m.table
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		if columns[i] = schema.QuoteName(c.Name); c.Dropped {
			columns[i] = c.UnstoredSQL()
		}
		if c.Type == schema.Boolean {
			columns[i] += "::BIGINT"
		}
	}
	ctx, cancel := context.WithTimeout(ms.life, ms.Timeout)
	defer cancel()
	sql := fmt.Sprintf("SELECT %s FROM %s", strings.Join(columns, ", "), schema.QuoteName(t.Name))
	a, err := ms.queries.Run(ctx, query.Request{SQL: sql, Derived: true, Report: report.Options{Mode: report.Off}})
	if err != nil {
		return nil, 0, 0, err
	}
	defer a.Close()
	if a.Tables()[0] != t {
		return nil, 0, 0, errRedefined
	}
	for rows = map[string]*row{}; a.Next(); {
		r := &row{values: make([]schema.Value, len(t.Columns))}
		for i, c := range t.Columns {
			r.values[i] = a.Value(i, c.Type)
		}
		if rows[string(keyOf(nil, r.values, t.Key))], size = r, size+sizeOf(r.values); size > ms.MirrorBytes {
			return nil, 0, 0, ms.errTooLarge(t)
		}
	}
	return rows, size, a.Snapshot.Seq, a.Err()
}
