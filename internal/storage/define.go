package storage

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// A table's id is the seq that created it, so each definition needs a seq of its own.
// The last of a commit shares that of the rows, and the others take those just before.
// All are in one frame with no rows between them, so no crash and no cut parts them.

// Definition replaces Old with New. With no Old it creates a table, and with no New it drops one.
type Definition struct{ Old, New *schema.Table }

// Rewrites reports whether New has another id, and so only the rows of this upload. It keeps Old's sources.
func (d Definition) Rewrites() bool { return d.Old != nil && d.New != nil && d.Old.ID != d.New.ID }

// Empties reports whether that is to be rid of Old's rows, and not to convert them.
func (d Definition) Empties() bool { return d.Rewrites() && d.New.Origin != d.Old.FirstID() }

// redefinition is what some definitions would do to a group. Its zero value does nothing.
type redefinition struct {
	// uploads starts at the seq first.
	first   schema.Seq
	uploads []*wal.Upload
	tables  schema.Tables
	// ids has the lasting id of each table that is created, by its provisional one.
	ids map[schema.TableID]schema.TableID
	// These have folded names. renamed gives the new one for the old.
	dropped []string
	renamed map[string]string
}

// redefine numbers the definitions from the upload next on.
// With expires the rows get an upload of their own, since one cannot be both a definition and an expiry.
func redefine(
	tables schema.Tables, definitions []Definition, next *wal.Upload, expires bool,
) (r redefinition, err error) {
	if len(definitions) == 0 {
		return r, nil
	}
	r = redefinition{
		first: next.Seq, tables: tables, ids: map[schema.TableID]schema.TableID{}, renamed: map[string]string{},
	}
	for _, d := range definitions {
		if d.Old != nil && r.tables.ByID(d.Old.ID) != d.Old {
			return r, ErrRedefined
		}
		if err := r.add(d); err != nil {
			return r, refusal.Errorf(refusal.BadSQL, "%w", err)
		}
	}
	// Only the outcome counts, as tables may swap their names.
	if r.tables.SharesName() {
		return r, ErrRedefined
	}
	if expires {
		r.uploads = append(r.uploads, &wal.Upload{Seq: r.nextSeq()})
	}
	for _, u := range r.uploads {
		u.Acknowledged = next.Acknowledged
	}
	return r, nil
}

func (r *redefinition) nextSeq() schema.Seq { return r.first + schema.Seq(len(r.uploads)) }

func (r *redefinition) add(d Definition) error {
	switch {
	case d.Old == nil:
		return r.create(d.New)
	case d.New == nil:
		r.dropped = append(r.dropped, schema.FoldCase(d.Old.Name))
		return r.log(d.Old.ID, "")
	}
	if old, name := schema.FoldCase(d.Old.Name), schema.FoldCase(d.New.Name); old != name {
		r.renamed[old] = name
	}
	if !d.Rewrites() {
		return r.log(d.Old.ID, d.New.StoredSQL())
	}
	if err := r.log(d.Old.ID, ""); err != nil {
		return err
	}
	return r.create(d.New)
}

func (r *redefinition) create(t *schema.Table) error {
	id := schema.TableID(r.nextSeq())
	if t.ID.Provisional() {
		r.ids[t.ID] = id
	}
	return r.log(id, t.StoredSQL())
}

func (r *redefinition) log(id schema.TableID, sql string) (err error) {
	u := &wal.Upload{Seq: r.nextSeq(), Definition: &wal.Definition{Table: id, SQL: sql}}
	r.uploads = append(r.uploads, u)
	r.tables, err = define(r.tables, u)
	return err
}

// highest is the sources' own, as it will be after apply. A table that is made anew has only what holds for any table.
func (r *redefinition) highest(sources *recency.Edit) func(source, table string) recency.Mark {
	if len(r.dropped)+len(r.renamed) == 0 {
		return sources.Highest
	}
	return func(source, table string) recency.Mark {
		name := schema.FoldCase(table)
		for old, renamed := range r.renamed {
			if renamed == name {
				return sources.Highest(source, old)
			}
		}
		if slices.Contains(r.dropped, name) || r.renamed[name] != "" {
			table = ""
		}
		return sources.Highest(source, table)
	}
}

// apply makes next the last of the uploads, whose rows are in body.
func (r *redefinition) apply(g *group, next *wal.Upload, body *wal.Body) {
	last := len(r.uploads) - 1
	if last < 0 {
		return
	}
	g.tables, g.preceding, *next = r.tables, r.uploads[:last], *r.uploads[last]
	body.Identify(r.ids)
	for _, name := range r.dropped {
		g.sources.Drop(name)
	}
	g.sources.Rename(r.renamed)
}
