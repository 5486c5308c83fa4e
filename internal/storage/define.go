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

// redefinition is what some definitions would do to a group. Its zero value does nothing.
type redefinition struct {
	uploads []*wal.Upload
	tables  schema.Tables
	// ids has the lasting id of each table that is created, by its provisional one.
	ids     map[schema.TableID]schema.TableID
	dropped []string
}

// redefine numbers the definitions from the upload next on.
func redefine(tables schema.Tables, definitions []Definition, next *wal.Upload) (r redefinition, err error) {
	if len(definitions) == 0 {
		return r, nil
	}
	r.tables, r.ids = tables, map[schema.TableID]schema.TableID{}
	for i, d := range definitions {
		u := &wal.Upload{Seq: next.Seq + schema.Seq(i), Acknowledged: next.Acknowledged, Definition: &wal.Definition{}}
		switch {
		case d.Old == nil && r.tables.ByName(d.New.Name) == nil:
			u.Definition.Table = schema.TableID(u.Seq)
			if d.New.ID.Provisional() {
				r.ids[d.New.ID] = u.Definition.Table
			}
		case d.Old != nil && r.tables.ByID(d.Old.ID) == d.Old:
			u.Definition.Table = d.Old.ID
		default:
			return r, ErrRedefined
		}
		if d.New != nil {
			u.Definition.SQL = d.New.StoredSQL()
		} else {
			r.dropped = append(r.dropped, schema.FoldCase(d.Old.Name))
		}
		if r.tables, err = define(r.tables, u); err != nil {
			return r, refusal.Errorf(refusal.BadSQL, "%w", err)
		}
		r.uploads = append(r.uploads, u)
	}
	return r, nil
}

// highest is the sources' own, as it will be after apply. A table that is made anew has only what holds for any table.
func (r redefinition) highest(sources *recency.Edit) func(source, table string) recency.Mark {
	if len(r.dropped) == 0 {
		return sources.Highest
	}
	return func(source, table string) recency.Mark {
		if slices.Contains(r.dropped, schema.FoldCase(table)) {
			table = ""
		}
		return sources.Highest(source, table)
	}
}

// apply makes next the last of the uploads, whose rows are in body.
func (r redefinition) apply(g *group, next *wal.Upload, body *wal.Body) {
	last := len(r.uploads) - 1
	if last < 0 {
		return
	}
	g.tables, g.preceding, *next = r.tables, r.uploads[:last], *r.uploads[last]
	body.Identify(r.ids)
	for _, name := range r.dropped {
		g.sources.Drop(name)
	}
}
