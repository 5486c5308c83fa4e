package db

import (
	"cmp"
	"crypto/rand"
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
}

// tagLength gives 65 random bits.
const tagLength = 13

// provisional returns a table that is to be created, under the id that it has until then.
func (d *draft) provisional(t *schema.Table) *schema.Table {
	t = t.Clone()
	t.ID = schema.FirstProvisional + d.created
	d.created++
	if t.Keyed() && t.Tag == "" {
		t.Tag = rand.Text()[:tagLength]
	}
	return t
}

// replace takes tables as in a store.Definition, but old is as the transaction sees it.
func (d *draft) replace(old, t *schema.Table) {
	if d.byName == nil {
		d.byName = map[string]*schema.Table{}
	}
	d.byName[schema.FoldCase(cmp.Or(old, t).Name)] = t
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
	if d.byName[schema.FoldCase(t.Name)] == t && !t.ID.Provisional() {
		return refusal.Errorf(refusal.InTransaction,
			"table %s is altered only at the end of this transaction; commit first", t.Name)
	}
	return nil
}

// Table returns the definition of a table as the transaction sees it, or nil.
func (tx *Transaction) Table(name string) *schema.Table {
	if t, defined := tx.draft.byName[schema.FoldCase(name)]; defined {
		return t
	}
	return tx.db.Tables().ByName(name)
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
	return tx.Table(name) != nil || tx.db.isView(name)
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
