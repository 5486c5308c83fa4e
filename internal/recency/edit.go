package recency

import (
	"sync"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Edit makes the next version of a registry.
//
// Every change is also given as rows of schema.Streams, which hold results and
// not requests. Restore needs only those rows, so stored data does not depend
// on the rules by which it was worked out.
type Edit struct {
	id   int64
	next Registry
	// changed has the tables whose pages it has copied.
	changed []*tablePages
	rows    *schema.Batch
	// scratch is nil between Done and the next change.
	*scratch
	lists lists
}

// scratch has the source that is being changed, as it was and as it becomes.
type scratch struct{ old, source source }

// scratches outlast an edit, since each upload has one, and a source of many tables is large.
var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (e *Edit) needScratch() {
	if e.scratch == nil {
		e.scratch = scratches.Get().(*scratch)
	}
}

// Edit starts a new version. The registry itself stays as it is.
func (r *Registry) Edit() *Edit {
	e := &Edit{next: *r}
	e.begin()
	return e
}

func (e *Edit) begin() {
	e.id = lastEdit.Add(1)
	e.next.sources = e.next.sources.editable(e.id)
}

// Done returns the new version. Further changes do not reach it.
func (e *Edit) Done() *Registry {
	if e.seal(); e.scratch != nil {
		scratches.Put(e.scratch)
		e.scratch = nil
	}
	done := e.next
	e.begin()
	return &done
}

// Highest is the Registry's, as the edit has left it so far.
func (e *Edit) Highest(source, table string) Mark { return e.next.Highest(source, table) }

// Rejected is the Registry's, likewise.
func (e *Edit) Rejected() int64 { return e.next.rejected }

// take unpacks a source, to be changed and packed again.
func (e *Edit) take(name string) (ID, *source) {
	var id ID
	id, e.next.list = e.next.names.intern(name)
	e.needScratch()
	e.next.unpack(&e.old, id)
	e.old.copyTo(&e.source)
	return id, &e.source
}

func (e *Edit) tableID(name string) tableID {
	var id ID
	id, e.next.tableList = e.next.tableNames.intern(schema.FoldCase(name))
	return tableID(id)
}

// change applies a rule to a source, and records what has changed.
// The rule may add tables, but not remove or reorder any.
//
// A report may have been made from any mark that the source has had, so one that falls is remembered,
// as far as it is before limit.
func (e *Edit) change(name string, limit Instant, rule func(*source)) {
	id, s := e.take(name)
	rule(s)
	above := func(was Mark, is progress) Mark {
		if was = was.least(promise(limit)); is.most(was) != is.Mark {
			return was
		}
		return noMark
	}
	hadEnded := e.old.hasEnded()
	// spokenFor is the old highest. Reports have taken a source that is back at limit to have nothing until then.
	spokenFor := func(t *table, stillEnded bool) Mark {
		highest := e.old.highest(t)
		if !stillEnded && limit != forever && e.old.hasLeft(t, hadEnded) {
			highest.Recency = limit
		}
		return highest
	}
	for i := range s.tables {
		var was *table
		if i < len(e.old.tables) {
			was = &e.old.tables[i]
		}
		if t := &s.tables[i]; t.member {
			t.reached = above(spokenFor(was, t.ended), s.in(t))
		}
	}
	s.reached = above(spokenFor(nil, s.hasEnded()), s.elsewhere())
	e.record(id, &e.old, s)
	e.pack(id, &e.old, s)
}

// Expect makes sources known before they report, and brings retired ones back.
// It expects them for some tables, or with none for all.
func (e *Edit) Expect(names, tables []string) {
	for _, name := range names {
		e.change(name, forever, func(s *source) {
			if s.phase, s.wanted = active, true; s.contact == Never {
				s.phase = expected
			}
			if len(tables) == 0 && s.scope == ownTables {
				s.scope = allTables
			}
			for _, table := range tables {
				s.addTable(e.tableID(table)).member = true
			}
		})
	}
}

// without returns what is left of a table's facts when the source is no longer one of its own.
func (t *table) without(reached Mark) tableFacts {
	return tableFacts{reached: reached, presence: noPresence, counts: t.counts}
}

// each changes the sources of a table that pass a test.
func (e *Edit) each(id tableID, test func(p *tablePage, i int, member bool) bool, rule func(*table)) {
	for number := range e.next.pagesOf(id).count() {
		if p, _ := e.next.pagesOf(id).page(number); p == nil {
			continue
		}
		for i := range pageSize {
			p, members := e.next.tablePage(id, number)
			if has(p.used, i) && test(p, i, has(members, i)) {
				e.change(e.next.Name(ID(number*pageSize+i)), forever, func(s *source) { rule(s.addTable(id)) })
			}
		}
	}
}

// Drop forgets the sources of a table. Its rejects stay, as they may fit the next table of that name.
func (e *Edit) Drop(name string) {
	remembered := func(p *tablePage, i int, member bool) bool { return member || p.reached.get(i) != noMark }
	e.each(e.next.tableID(name), remembered, func(t *table) {
		t.tableFacts, t.courses = t.without(noMark), t.courses[:0]
	})
}
