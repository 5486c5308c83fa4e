package db

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Dump is tables and views as of one snapshot. Close it.
type Dump struct {
	Snapshot query.Snapshot
	Tables   []*schema.Table
	// Views has each after those that it reads.
	Views []ViewDefinition

	tx *Transaction
}

// dumpTimeout is that of one table in an admin's dump. A client that stops reading is cut off long before.
const dumpTimeout = 7 * 24 * time.Hour

// Dump takes a snapshot of the tables and views with some names, or with none of all that the client may see.
func (db *DB) Dump(ctx context.Context, by access.Grant, names []string) (*Dump, error) {
	for {
		d := &Dump{tx: db.Begin(by)}
		d.tx.KeepSnapshot(true)
		d.Tables, d.Views = d.tx.definitions()
		first, err := d.tx.Exec(ctx, derived("FROM hitherto.sources LIMIT 0", query.Request{}), 0)
		if err == nil {
			d.Snapshot = first.Answer.Snapshot
			first.Close()
			tables, views := d.tx.definitions()
			if !slices.Equal(tables, d.Tables) || !slices.Equal(views, d.Views) {
				d.Close() // they changed as the snapshot was taken
				continue
			}
			err = d.choose(names)
		}
		if err == nil {
			err = d.orderViews()
		}
		if err != nil {
			d.Close()
			return nil, err
		}
		return d, nil
	}
}

func (tx *Transaction) definitions() (tables []*schema.Table, views []ViewDefinition) {
	for _, v := range tx.viewsIn(&tx.draft) {
		views = append(views, tx.definitionOf(v))
	}
	return slices.DeleteFunc(slices.Clone(tx.tables()), (*schema.Table).IsSystem), views
}

func (d *Dump) choose(names []string) error {
	if len(names) == 0 {
		return nil
	}
	found := map[string]bool{}
	unwanted := func(name string) bool {
		found[schema.FoldCase(name)] = true
		return !slices.ContainsFunc(names, func(n string) bool { return schema.FoldCase(n) == schema.FoldCase(name) })
	}
	d.Views = slices.DeleteFunc(d.Views, func(v ViewDefinition) bool { return unwanted(v.Name) })
	d.Tables = slices.DeleteFunc(d.Tables, func(t *schema.Table) bool {
		return unwanted(t.Name) && !slices.ContainsFunc(d.Views, func(v ViewDefinition) bool { return v.Expired == t })
	})
	for _, name := range names {
		if !found[schema.FoldCase(name)] {
			return refusal.Errorf(refusal.NoTable, "there is no table or view %s to dump; SHOW TABLES lists them",
				refusal.Excerpt(name))
		}
	}
	return nil
}

func (d *Dump) orderViews() error {
	left, all := map[string]ViewDefinition{}, d.Views
	for _, v := range all {
		left[schema.FoldCase(v.Name)] = v
	}
	d.Views = nil
	var add func(name string) error
	add = func(name string) error {
		v, waits := left[schema.FoldCase(name)]
		if !waits {
			return nil
		}
		delete(left, schema.FoldCase(name))
		reads, err := d.tx.db.queries.NamesIn(v.SQL)
		for i := 0; i < len(reads) && err == nil; i++ {
			err = add(reads[i])
		}
		d.Views = append(d.Views, v)
		return err
	}
	for _, v := range all {
		if err := add(v.Name); err != nil {
			return err
		}
	}
	return nil
}

// Rows starts to read those of one of its tables.
func (d *Dump) Rows(ctx context.Context, t *schema.Table) (*Result, error) {
	return d.tx.Exec(ctx, derived("FROM "+schema.QuoteName(t.Name), query.Request{}), dumpTimeout)
}

// Close lets go of the snapshot.
func (d *Dump) Close() { d.tx.Close() }
