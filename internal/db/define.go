package db

import (
	"context"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// ErrWritten refuses to alter or drop a table for which the transaction has rows.
var ErrWritten = refusal.Errorf(refusal.InTransaction,
	"a transaction cannot alter or drop a table that it has written to; commit in between")

// unchanged is the receipt of a statement that had nothing to do.
func (db *DB) unchanged() Receipt { return Receipt{Receipt: storage.Receipt{Seq: db.Seq()}} }

func (db *DB) exists(table string) bool { return db.Tables().ByName(table) != nil }

func (tx *Transaction) create(ctx context.Context, s statement.Create) (Receipt, error) {
	if !s.IfNotExists || tx.Table(s.Table.Name) == nil {
		if _, err := tx.addTable(s.Table); err != nil {
			return Receipt{}, err
		}
	}
	return tx.finish(ctx)
}

// addTable returns the table under its provisional id.
func (tx *Transaction) addTable(t *schema.Table) (*schema.Table, error) {
	if err := tx.checkFree(t.Name); err != nil {
		return nil, err
	}
	if t.Outlives != "" { // which holds up the expiry of another table
		if err := tx.by.Need("the outlives option"); err != nil {
			return nil, err
		}
	}
	if err := tx.db.limits.checkTables(append(tx.tables(), tx.db.hiddenTables()...)); err != nil {
		return nil, err
	}
	if err := tx.beginUpload(); err != nil {
		return nil, err
	}
	t = tx.draft.provisional(t)
	tx.draft.replace(nil, t)
	tx.writes++
	return t, nil
}

// checkFree refuses a name that a table or a view has.
func (tx *Transaction) checkFree(name string) error {
	err := tx.checkNoView(name)
	if err == nil && tx.Table(name) != nil {
		return refusal.Errorf(refusal.NameTaken, "table %q exists already", name)
	}
	return err
}

func (tx *Transaction) checkNoView(name string) error {
	switch v, drafted := tx.draft.views[schema.FoldCase(name)]; {
	case !drafted:
		return tx.db.checkNoView(name)
	case v != nil:
		return errViewExists(name)
	}
	return nil
}

func errViewExists(name string) error {
	return refusal.Errorf(refusal.NameTaken, "there is a view %q", name)
}

func (db *DB) checkNoView(name string) error {
	if err := db.checkOwnName(name); err != nil {
		return err
	}
	if db.whole.isView(name) {
		return errViewExists(name)
	}
	return nil
}

func (tx *Transaction) drop(ctx context.Context, s statement.Drop) (Receipt, error) {
	return tx.change(ctx, s.Table, s.IfExists, func(old *schema.Table) error {
		if err := tx.checkTotalsKept(old, nil); err != nil {
			return err
		}
		before := tx.draft.clone()
		tx.draft.replace(old, nil)
		return tx.spare(ctx, &before, harm{
			what: "table " + old.Name + " cannot be dropped", name: old.Name, onlyPlain: true, cascade: s.Cascade,
		})
	})
}

func (tx *Transaction) alter(ctx context.Context, s statement.Alter, request query.Request) (Receipt, error) {
	return tx.change(ctx, s.Table, s.IfExists, func(old *schema.Table) error {
		altered, err := s.Apply(old, tx.db.Now())
		t := altered.Table
		if err != nil || len(altered.Using) == 0 && t.SQL() == old.SQL() && len(t.Columns) == len(old.Columns) {
			return err
		}
		if err := tx.checkTotalsKept(old, t); err != nil {
			return err
		}
		if schema.FoldCase(t.Name) != schema.FoldCase(old.Name) {
			if err := tx.checkFree(t.Name); err != nil {
				return err
			}
		}
		if len(altered.Using) > 0 {
			if t, err = tx.planRewrite(ctx, old, altered, request); err != nil {
				return err
			}
		}
		return tx.replaceSparing(ctx, old, t, altered)
	})
}

// change has edit change a table that is there, or with ifExists need not be.
func (tx *Transaction) change(
	ctx context.Context, name string, ifExists bool, edit func(*schema.Table) error,
) (Receipt, error) {
	if tx.Table(name) == nil && tx.viewIn(&tx.draft, name) != nil {
		return Receipt{}, refusal.Errorf(refusal.WrongKind, "%s is a view, not a table", refusal.Excerpt(name))
	}
	if ifExists && tx.Table(name) == nil {
		return tx.finish(ctx)
	}
	old, err := tx.userTable(name)
	if err != nil {
		return Receipt{}, err
	}
	return tx.redraft(ctx, func() error {
		err := edit(old)
		written := func(t *schema.Table) bool { return t.ID == old.ID }
		if err == nil && tx.Table(name) != old && slices.ContainsFunc(tx.upload.tables, written) {
			return ErrWritten
		}
		return err
	})
}

// redraft ends a statement whose edit changes the draft. If that fails, the draft is as it was.
func (tx *Transaction) redraft(ctx context.Context, edit func() error) (Receipt, error) {
	if err := tx.beginUpload(); err != nil {
		return Receipt{}, err
	}
	before := tx.draft.clone()
	if err := edit(); err != nil {
		tx.draft = before
		return Receipt{}, err
	}
	if tx.draft.edits > before.edits {
		tx.writes++
	}
	return tx.finish(ctx)
}

// settle does at the commit what the draft has left for that, and makes sure of what the sequencer cannot.
// The gates of the draft's tables must be shut. It is called again if the commit has to be tried again.
func (tx *Transaction) settle(ctx context.Context) (err error) {
	d := &tx.draft
	if d.viewsAt > 0 && tx.db.store.Written(schema.Views) >= d.viewsAt {
		return storage.ErrRedefined
	}
	for _, v := range d.views {
		if v != nil && tx.Table(v.Name) != nil {
			return storage.ErrRedefined
		}
	}
	for _, t := range d.viewed {
		if tx.db.Tables().ByID(t.ID) != t {
			return storage.ErrRedefined
		}
	}
	for _, def := range d.definitions {
		if def.Old != nil && tx.db.Tables().ByID(def.Old.ID) != def.Old {
			return storage.ErrRedefined
		}
		if def.New != nil && (def.Old == nil || def.Old.Name != def.New.Name) {
			err = tx.checkNoView(def.New.Name)
		}
		if err == nil && def.Old != nil && def.New != nil && !def.Rewrites() {
			err = tx.db.checkStored(ctx, def.Old, def.New)
		}
		if err != nil {
			return err
		}
	}
	if err := tx.reviseEmptied(ctx); err != nil {
		return err
	}
	return tx.addDraftRows(ctx)
}

// addDraftRows adds the rows that follow from the draft, in the place of any from an earlier try.
func (tx *Transaction) addDraftRows(ctx context.Context) error {
	u, d := tx.upload, &tx.draft
	if len(d.views)+len(d.rewrites) == 0 && !d.touchesRejects() {
		return nil
	}
	if err := u.restart(); err != nil {
		return err
	}
	if err := tx.carryRejects(ctx); err != nil {
		return err
	}
	tx.addViewRows()
	for _, def := range d.definitions {
		if !def.Rewrites() || def.Empties() {
			continue
		}
		if err := tx.rewrite(ctx, def.Old, def.New); err != nil {
			return err
		}
	}
	return nil
}

// restart gives the upload a body with only the rows that it had at the first call.
func (u *Upload) restart() error {
	if u.written == nil {
		if err := u.flush(); err != nil {
			return err
		}
		u.written = u.body
	} else {
		_ = u.body.Close() // the next start removes a spool that is left
	}
	u.body = u.db.store.NewBody()
	for _, t := range u.tables {
		for rows, err := range u.written.Batches(t, 0) {
			if err == nil {
				err = u.body.Add(t.ID, rows)
			}
			if err != nil {
				return storage.Unwritable(err)
			}
		}
	}
	return nil
}
