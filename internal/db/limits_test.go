package db_test

import (
	"context"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// An ALTER reads its table at the commit, while uploads wait at the gate.
func TestUnreadAnswersKeepNoGateShut(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, n BIGINT) WITH (source = 'host')",
		"INSERT INTO t VALUES ('m1', 1)")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	result, err := tx.Exec(ctx, query.Request{SQL: "ALTER TABLE t ALTER n TYPE TEXT"}, 0)
	h.Must(err)
	result.Close()
	for range 64 {
		unread, err := h.Exec(ctx, query.Request{SQL: "FROM range(100000)"}, 0)
		h.Must(err)
		defer unread.Close()
	}
	_, err = tx.Commit(ctx)
	h.Must(err)
	h.Send(db.UploadOptions{}, "t", "host,n\nm1,text\n")
}

func TestOnlyAnAdminsStatementRunsForOverAnHour(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for role, want := range map[access.Role]time.Duration{access.Read: time.Hour, access.Admin: 48 * time.Hour} {
		result, err := h.ExecAs(t.Context(), access.Grant{Role: role}, query.Request{SQL: "SELECT 1"}, 48*time.Hour)
		h.Must(err)
		if got := time.Until(result.Deadline).Round(time.Hour); got != want {
			t.Errorf("%s may take %s, want %s", role, got, want)
		}
		result.Close()
	}
}
