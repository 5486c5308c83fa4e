package db_test

import (
	"bytes"
	"syscall"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

func TestBatchCannotLeaveItsDeletesNull(t *testing.T) {
	dbtest.Parallel(t)
	fs := &disktest.FS{}
	h := dbtest.Open(t, db.Options{Store: storage.Options{FS: fs}},
		"CREATE TABLE m (k BIGINT PRIMARY KEY)", "INSERT INTO m VALUES (1), (2)")
	rows := schema.NewBatch(h.Tables().ByName("m"))
	rows.Append([]schema.Value{schema.IntValue(2)}, false)
	rows.Append([]schema.Value{schema.IntValue(3)}, false)
	rows.Deletes().Nulls = []bool{true}
	u, err := h.NewUpload(db.UploadOptions{})
	h.Must(err)
	defer u.Close()
	h.Must(u.AddRows("m", format.Batches, charset.UTF8, bytes.NewReader(format.AppendBatch(nil, rows))))
	_, err = u.Commit(t.Context())
	h.Must(err)
	// On a full disk the engine gets the rows just as the log has them.
	fs.Intercept(func(op disktest.Op, _ string) error {
		return map[disktest.Op]error{disktest.Write: syscall.ENOSPC}[op]
	})
	defer fs.Intercept(nil)
	h.WantRows("SELECT k FROM m ORDER BY k", "[1] [2] [3]")
}
