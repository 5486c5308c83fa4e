package db

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// draft is the tables that a transaction or an upload creates, alters and drops.
// Only it sees them so, until they are committed with its rows.
type draft struct {
	// definitions has one for each table, from what is stored to what the transaction has made of it.
	definitions []storage.Definition
	// byName has the same by folded names, with nil for a table that is dropped.
	byName  map[string]*schema.Table
	created schema.TableID
	// rewrites has one for each table in which it changes a type, by the new id.
	rewrites map[schema.TableID]rewrite

	// views has those that it changes by their folded names, with nil for one that is dropped.
	views map[string]*view
	// viewed has the stored tables that those read.
	viewed []*schema.Table
	// viewsAt is 0, or else the first upload that it may not have seen when it looked at the stored views.
	viewsAt schema.Seq
	edits   int
}

func (d *draft) isEmpty() bool { return len(d.definitions)+len(d.views) == 0 }

// clone returns a copy that changes of the draft do not reach.
func (d *draft) clone() draft {
	c := *d
	c.definitions, c.viewed = slices.Clone(d.definitions), slices.Clip(d.viewed)
	c.byName, c.rewrites, c.views = maps.Clone(d.byName), maps.Clone(d.rewrites), maps.Clone(d.views)
	return c
}

// setView takes nil to drop one.
func (d *draft) setView(name string, v *view) {
	if d.views == nil {
		d.views = map[string]*view{}
	}
	d.views[schema.FoldCase(name)] = v
	d.edits++
}

// restOnViews has the commit refused if the stored views change from now on.
func (d *draft) restOnViews(db *DB) {
	d.viewsAt = cmp.Or(d.viewsAt, schema.Seq(db.views.loaded.Load())+1)
}

// restsOn returns the stored tables that must not get rows between the commit's checks and its end.
func (d *draft) restsOn() (tables []*schema.Table) {
	for _, def := range d.alterations() {
		tables = append(tables, def.Old)
	}
	if d.viewsAt > 0 {
		tables = append(tables, schema.Views)
	}
	if d.touchesRejects() {
		tables = append(tables, schema.Rejects)
	}
	return tables
}

// newTag has 65 random bits.
func newTag() string { return rand.Text()[:13] }

// provisional returns a table that is to be created, under the id that it has until then.
func (d *draft) provisional(t *schema.Table) *schema.Table {
	t = t.Clone()
	t.ID = schema.FirstProvisional + d.created
	d.created++
	if t.Keyed() && t.Tag == "" {
		t.Tag = newTag()
	}
	return t
}

// replace takes tables as in a store.Definition, but old is as the transaction sees it.
func (d *draft) replace(old, t *schema.Table) {
	if d.byName == nil {
		d.byName = map[string]*schema.Table{}
	}
	if d.edits++; old != nil {
		d.byName[schema.FoldCase(old.Name)] = nil
	}
	if t != nil {
		d.byName[schema.FoldCase(t.Name)] = t
	}
	switch i := slices.IndexFunc(d.definitions, func(earlier storage.Definition) bool {
		return old != nil && earlier.New == old
	}); {
	case i < 0:
		d.definitions = append(d.definitions, storage.Definition{Old: old, New: t})
	case t == nil && d.definitions[i].Old == nil:
		d.definitions = slices.Delete(d.definitions, i, i+1)
	default:
		d.definitions[i].New = t
	}
}

// alterations returns the definitions that change a stored table.
func (d *draft) alterations() []storage.Definition {
	return slices.DeleteFunc(slices.Clone(d.definitions), func(d storage.Definition) bool {
		return d.Old == nil || d.New == nil
	})
}

// checkNotAltered refuses the use of a table whose stored rows are held to its new constraints only at the commit.
func (d *draft) checkNotAltered(t *schema.Table) error {
	if d.byName[schema.FoldCase(t.Name)] == t && (!t.ID.Provisional() || t.Origin != 0) {
		return refusal.Errorf(refusal.InTransaction,
			"table %s is altered only at the end of this transaction; commit first", t.Name)
	}
	return nil
}

// Table returns the definition of a table as the transaction sees it, or nil.
func (tx *Transaction) Table(name string) *schema.Table { return tx.draft.table(tx.db, name) }

func (d *draft) table(db *DB, name string) *schema.Table {
	if t, defined := d.byName[schema.FoldCase(name)]; defined {
		return t
	}
	return db.Tables().ByName(name)
}

// stored returns the definition that the transaction has made one of its own from.
func (tx *Transaction) stored(t *schema.Table) *schema.Table {
	for _, d := range tx.draft.definitions {
		if d.New == t {
			return d.Old
		}
	}
	return t
}

// tables returns all of those, by their ids.
func (tx *Transaction) tables() []*schema.Table {
	all := slices.DeleteFunc(tx.db.Tables().All(), func(t *schema.Table) bool {
		_, defined := tx.draft.byName[schema.FoldCase(t.Name)]
		return defined
	})
	for _, d := range tx.draft.definitions {
		if d.New != nil {
			all = append(all, d.New)
		}
	}
	slices.SortFunc(all, func(a, b *schema.Table) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// Has reports whether there is a table or a view of the name.
func (tx *Transaction) Has(name string) bool {
	return tx.Table(name) != nil || tx.isView(name)
}

// Readable lists the tables that a query can read, the system's too.
func (tx *Transaction) Readable() []*schema.Table {
	return append(slices.DeleteFunc(tx.tables(), (*schema.Table).Hidden), query.DerivedTables()...)
}

// userTable returns a table that a statement may change.
func (tx *Transaction) userTable(name string) (*schema.Table, error) {
	if strings.HasPrefix(schema.FoldCase(name), "hitherto.") {
		return nil, refusal.Errorf(refusal.Unsupported, "system tables, such as %s, cannot be changed",
			refusal.Excerpt(name))
	}
	if t := tx.Table(name); t != nil {
		return t, nil
	}
	return nil, refusal.Errorf(refusal.NoTable, "%w", tx.db.errNoTable(name))
}
