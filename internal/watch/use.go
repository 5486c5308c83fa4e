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

// tooLargeFor is how long a table that did not fit is not tried again.
const tooLargeFor = 10 * time.Minute

// use is an interest in the rows of a table that pass a filter.
type use struct {
	sqltree.Joined
	// moved is told of a row that joins or leaves, or has a Deciding column changed. Of its two versions, one that does not pass is nil.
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
	case was && is && !slices.ContainsFunc(u.Deciding, func(column int) bool { return !sameValue(c.before[column], c.after[column]) }):
	case was && is:
		u.moved(c)
	case was:
		u.moved(change{seq: c.seq, before: c.before})
	case is:
		u.moved(change{seq: c.seq, after: c.after})
	}
}

func (h *Hub) errTooLarge(t *schema.Table) error {
	return refusal.Errorf(refusal.TooLarge, "table %s does not fit in the %d MiB that are kept for the rows of watched tables", t.Name, h.MirrorBytes>>20)
}

// beginUse puts a use in force, and waits until its table's mirror is loaded. End it even if this fails.
func (h *Hub) beginUse(ctx context.Context, u *use) error {
	t := u.Table
	if err := h.reach(ctx, t.Version); err != nil {
		return err
	}
	m := h.mirrors[t.ID]
	switch {
	case h.head.Tables.ByID(t.ID) != t:
		h.mu.Unlock()
		return errRedefined
	case time.Since(h.tooLarge[t.ID]) < tooLargeFor:
		h.mu.Unlock()
		return h.errTooLarge(t)
	case m == nil:
		m = h.newMirror(t)
	}
	u.mirror, m.uses[u] = m, struct{}{}
	for _, column := range u.Deciding {
		m.byColumn[column][u] = struct{}{}
	}
	for _, ref := range u.Filter.Refs() {
		m.byColumn[ref.Column][u] = struct{}{}
	}
	h.mu.Unlock()
	select {
	case <-m.loaded:
		return m.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// endUse needs the lock.
func (h *Hub) endUse(u *use) {
	m := u.mirror
	if u.mirror = nil; m == nil {
		return
	}
	delete(m.uses, u)
	for _, uses := range m.byColumn {
		delete(uses, u)
	}
	if len(m.uses) == 0 {
		h.closeMirror(m, 0)
	}
}

func (h *Hub) newMirror(t *schema.Table) *mirror {
	m := &mirror{hub: h, table: t, loaded: make(chan struct{}), loading: t.Keyed(), uses: map[*use]struct{}{}}
	for range t.Columns {
		m.byColumn = append(m.byColumn, map[*use]struct{}{})
	}
	if h.mirrors[t.ID] = m; m.loading {
		h.spawn(m.load)
	} else {
		close(m.loaded)
	}
	return m
}

// closeMirror ends a mirror, which may be nil or closed already, and all its uses.
func (h *Hub) closeMirror(m *mirror, seq schema.Seq) {
	if m == nil || h.mirrors[m.table.ID] != m {
		return
	}
	delete(h.mirrors, m.table.ID)
	for u := range m.uses {
		if u.mirror == m {
			u.mirror = nil
			u.ended(seq)
		}
	}
	for _, r := range m.rows {
		m.forget(r)
	}
	m.grow(-m.bytes)
}

func (h *Hub) giveUp(m *mirror, seq schema.Seq) {
	h.tooLarge[m.table.ID] = time.Now()
	h.closeMirror(m, seq)
}

// load fills a mirror from a snapshot, and then applies the changes that came after that.
func (m *mirror) load() {
	h := m.hub
	defer close(m.loaded)
	rows, size, seq, err := m.read()
	if err == nil {
		err = h.reach(h.life, seq)
	}
	if err != nil {
		h.mu.Lock()
	}
	defer h.mu.Unlock()
	switch {
	case refusal.CodeOf(err) == refusal.TooLarge, err == nil && h.mirrorBytes+size > h.MirrorBytes:
		m.err = h.errTooLarge(m.table)
		h.giveUp(m, 0)
	case h.mirrors[m.table.ID] != m:
		m.err = errRedefined
	case err != nil:
		m.err = err
		h.closeMirror(m, 0)
	default:
		m.rows, m.loading = rows, false
		m.grow(size)
		for _, c := range m.backlog {
			if c.seq > seq {
				m.apply(c)
			}
		}
		m.backlog = nil
	}
}

func (m *mirror) read() (rows map[string]*row, size int64, seq schema.Seq, err error) {
	h, t := m.hub, m.table
	columns := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		if columns[i] = schema.QuoteName(c.Name); c.Type == schema.Boolean {
			columns[i] += "::BIGINT"
		}
	}
	ctx, cancel := context.WithTimeout(h.life, h.Timeout)
	defer cancel()
	sql := fmt.Sprintf("SELECT %s FROM %s", strings.Join(columns, ", "), schema.QuoteName(t.Name))
	a, err := h.queries.Run(ctx, query.Request{SQL: sql, Derived: true, Report: report.Options{Mode: report.Off}})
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
		if rows[string(keyOf(nil, r.values, t.Key))], size = r, size+sizeOf(r.values); size > h.MirrorBytes {
			return nil, 0, 0, h.errTooLarge(t)
		}
	}
	return rows, size, a.Snapshot.Seq, a.Err()
}
