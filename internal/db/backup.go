package db

import (
	"context"
	"io"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Backup writes an archive of every upload that has been acknowledged, for store.Restore.
func (db *DB) Backup(ctx context.Context, w io.Writer) error {
	if err := db.CatchUp(ctx); err != nil {
		return err
	}
	return db.store.Backup(ctx, w)
}

// Require refuses a seq unless the database has its upload, as it may not after a restore.
func (db *DB) Require(seq schema.Seq) error {
	v := db.store.View()
	defer v.Leave()
	return v.Require(seq)
}
