package db

import (
	"context"
	"errors"
	"io"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Backup writes an archive of every upload that has been acknowledged, for local.Restore.
// It leaves out the table files that the receiver has.
func (db *DB) Backup(ctx context.Context, w io.Writer, has ...string) error {
	// A log that has gone back has nothing to catch up with, and a backup is the way out.
	err := db.CatchUp(ctx)
	if err != nil && !errors.Is(err, storage.ErrGoneBack) {
		return err
	}
	return db.store.Backup(ctx, w, has...)
}

// Require refuses a seq unless the database has its upload, as it may not after a restore.
func (db *DB) Require(seq schema.Seq) error {
	v := db.store.Snapshot()
	defer v.Leave()
	return v.Require(seq)
}
