package db_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

// TestCommitThatCannotBeTakenBackIsInDoubt has one sync fail, and then all of them.
func TestCommitThatCannotBeTakenBackIsInDoubt(t *testing.T) {
	var disk disktest.FS
	h := open(t, db.Options{Store: storage.Options{FS: &disk}}, "CREATE TABLE t (n BIGINT)")
	for failures, state := range map[int]string{1: "58000", 100: "08007"} {
		disk.Intercept(func(op disktest.Op, _ string) error {
			if op != disktest.Sync || failures == 0 {
				return nil
			}
			failures--
			return disktest.ErrInjected
		})
		_, err := h.Try(query.Request{SQL: "INSERT INTO t VALUES (1)"})
		if disk.Intercept(nil); refusal.StateOf(err) != state {
			t.Errorf("got %v, which is %s, want %s", err, refusal.StateOf(err), state)
		}
		h.Run("INSERT INTO t VALUES (2)")
	}
	h.WantRows("FROM t", "[2] [2]")
}
