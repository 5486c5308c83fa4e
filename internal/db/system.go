package db

import (
	"context"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Tokens, views and goals are kept in memory by their folded names, and stored by the names as they were given.
// So that a name is never stored in two spellings, an edit is refused unless memory is up to date, and then tried again.
// Stored data can still have two, which are then removed together.

// whenCurrent repeats an edit while other servers get in first.
func whenCurrent[T any](ctx context.Context, db *DB, edit func() (T, error)) (T, error) {
	return untilUndisturbed(func() (none T, _ error) {
		if err := db.CatchUp(ctx); err != nil {
			return none, err
		}
		return edit()
	})
}

// editNamed changes a table that is in memory as of the upload loaded. The caller must then change that alike.
func (db *DB) editNamed(ctx context.Context, t *schema.Table, loaded *atomic.Int64, put []storage.NamedRow, remove []string) (Receipt, error) {
	// What is stored must be what is in memory, even if the client leaves.
	receipt, err := db.store.EditNamedRows(context.WithoutCancel(ctx), t, schema.Seq(loaded.Load()), put, remove)
	if err == nil {
		loaded.Store(int64(receipt.Seq))
	}
	return Receipt{Receipt: receipt}, err
}

// removeNamed is editNamed for the removal of a name, in all its spellings.
func (db *DB) removeNamed(ctx context.Context, t *schema.Table, loaded *atomic.Int64, name string) (Receipt, error) {
	rows, _, err := db.store.NamedRows(t)
	if err != nil {
		return Receipt{}, err
	}
	var spellings []string
	for _, row := range rows {
		if schema.Fold(row.Name()) == schema.Fold(name) {
			spellings = append(spellings, row.Name())
		}
	}
	return db.editNamed(ctx, t, loaded, nil, spellings)
}

func textRow(texts ...string) (row storage.NamedRow) {
	for _, text := range texts {
		row = append(row, schema.TextValue(text))
	}
	return row
}
