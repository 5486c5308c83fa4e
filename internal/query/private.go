package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Private is what a query sees that the queries of other clients do not. Any field may be nil.
type Private struct {
	Pin         *Pin
	Uncommitted *Uncommitted
	// Local returns the client's own table with a folded name, which hides a stored one, or nil.
	Local func(name string) *Local
	// Barred is the error for a query of any table but those.
	Barred error
}

// Uncommitted is an upload that is still being put together. A query sees it as if it came after its snapshot.
type Uncommitted struct {
	// Body is called only if a table that it writes is read.
	Body   func() (*wal.Body, error)
	Tables []*schema.Table
	// Defined has the tables that it creates or alters, by their folded names, and nil for those that it drops.
	Defined map[string]*schema.Table
	// Views is nil unless it changes any. It is then as for SetViews.
	Views map[string]string
}

// Local is a table in memory. To a report it is a reference table.
type Local struct {
	*schema.Rowset
	// Lists has the type of the items of each JSON column, whose cells are arrays and are read as lists.
	Lists map[int]schema.Type
}

type localTable struct {
	*Local
	table *schema.Table
	from  string
}

func (s *snapshot) local(name string) *schema.Table {
	name = schema.FoldCase(name)
	if i := slices.IndexFunc(s.locals, func(l localTable) bool { return l.table.Name == name }); i >= 0 {
		return s.locals[i].table
	}
	if s.Local == nil {
		return nil
	}
	l := s.Local(name)
	if l == nil {
		return nil
	}
	t := schema.NewTable(name, l.Columns...)
	s.locals = append(s.locals, localTable{l, t, s.session.ReadRows(l.Rowset)})
	return t
}

func (s *snapshot) isLocal(t *schema.Table) bool {
	return slices.ContainsFunc(s.locals, func(l localTable) bool { return l.table == t })
}

func (s *snapshot) readsStored() bool {
	return slices.ContainsFunc(s.tables, func(t *schema.Table) bool { return !s.isLocal(t) })
}

func (l localTable) sql(withSeq bool) string {
	items := make([]string, len(l.Columns))
	for i, c := range l.Columns {
		if items[i] = schema.QuoteName(c.Name); c.Type == schema.JSON {
			items[i] = fmt.Sprintf("%s::JSON::%s[] AS %[1]s", items[i], l.Lists[i])
		}
	}
	if withSeq {
		items = append(items, "NULL::BIGINT AS "+schema.SeqName)
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + l.from
}

// Pin keeps queries to one snapshot: that of the first which reads a stored table.
// Its zero value is ready for use, by one goroutine at a time. Release it.
type Pin struct {
	stored *storage.Snapshot
	cut    storage.Cut
	taken  time.Time
	lapsed bool
}

func (p *Pin) take(a *Answer) {
	if p != nil && p.stored == nil && a.ReadsStored() && a.snapshot.past == nil {
		p.stored, p.cut, p.taken = a.snapshot.stored.Again(), a.snapshot.cut, a.Snapshot.AsOf
	}
}

// Held reports whether the pin has its snapshot.
func (p *Pin) Held() bool { return p != nil && p.stored != nil }

// Release lets go of the snapshot. If there was one, no more stored tables can be read with the pin.
func (p *Pin) Release() {
	if p.Held() {
		p.stored.Leave()
		*p = Pin{lapsed: true}
	}
}

// cuts returns those at which the query could run, oldest first.
func (s *snapshot) cuts() []storage.Cut {
	switch {
	case s.Pin.Held():
		return []storage.Cut{s.Pin.cut}
	case s.Pin != nil: // later queries may read any table
		return s.stored.Cuts(s.stored.Head().Tables.All())
	}
	return s.stored.Cuts(s.tables)
}

func (s *snapshot) checkPrivate() error {
	if s.Barred != nil && s.readsStored() {
		return s.Barred
	}
	if s.Pin != nil && s.Pin.lapsed && s.readsStored() {
		return refusal.Errorf(refusal.Lapsed,
			"the transaction has been open for so long that its snapshot is gone; end it, or use autocommit")
	}
	if s.Uncommitted == nil {
		return nil
	}
	for _, written := range s.Uncommitted.Tables {
		if slices.ContainsFunc(s.tables, func(t *schema.Table) bool {
			return !s.isLocal(t) && schema.FoldCase(t.Name) == schema.FoldCase(written.Name) &&
				t.Version != written.Version
		}) {
			return refusal.Errorf(refusal.Conflict, "the definition of table %s changed during the transaction",
				written.Name)
		}
	}
	return nil
}
