package db

import (
	"context"
	"io"
)

// Backup writes an archive of every upload that has been acknowledged, for store.Restore.
func (db *DB) Backup(ctx context.Context, w io.Writer) error {
	if err := db.CatchUp(ctx); err != nil {
		return err
	}
	return db.store.Backup(ctx, w)
}
