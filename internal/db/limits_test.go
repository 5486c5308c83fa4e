package db_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// An ALTER, and a DELETE whose table has changed, read that at the commit, while uploads wait at the gate.
func TestUnreadAnswersKeepNoGateShut(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, n BIGINT) WITH (source = 'host')",
		"INSERT INTO t VALUES ('m1', 1)", createCounters, "INSERT INTO counters VALUES (1, 1, 'a')")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	for _, sql := range []string{"ALTER TABLE t ALTER n TYPE TEXT", "DELETE FROM counters WHERE v = 1"} {
		result, err := tx.Exec(ctx, query.Request{SQL: sql}, 0)
		h.Must(err)
		result.Close()
	}
	h.Run("INSERT INTO counters VALUES (2, 2, 'b')")
	for range 64 {
		unread, err := h.Exec(ctx, query.Request{SQL: "FROM range(100000)"}, 0)
		h.Must(err)
		defer unread.Close()
	}
	_, err := tx.Commit(ctx)
	h.Must(err)
	h.Send(db.UploadOptions{}, "t", "host,n\nm1,text\n")
}

func TestOnlyAnAdminsStatementRunsForOverAnHour(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createCounters)
	for role, want := range map[access.Role]time.Duration{access.Read: time.Hour, access.Admin: 48 * time.Hour} {
		by, request := access.Grant{Role: role}, query.Request{SQL: "SELECT v FROM counters WHERE k = 1"}
		own, err := h.ExecAs(t.Context(), by, request, 48*time.Hour)
		h.Must(err)
		onBehalf, err := h.Exec(access.With(t.Context(), by), request, 48*time.Hour) // as for a sender's own rows
		h.Must(err)
		tx := h.Begin(by)
		for i, result := range []*db.Result{own, onBehalf, tx.Lookup(t.Context(), request, 48*time.Hour)} {
			if got := time.Until(result.Deadline).Round(time.Hour); got != want {
				t.Errorf("query %d of %s may take %s, want %s", i, role, got, want)
			}
			result.Close()
		}
		tx.Close()
	}
}

// Each request of a cluster's server waits while that takes up a change of the views or the goals.
func TestUnreadAnswersHoldUpNoChangeOfGoals(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for _, name := range []string{"stays", "goes"} {
		h.Must(h.addGoal(db.Goal{Name: name, SQL: "SELECT 1", TargetLatency: time.Hour}))
	}
	for range 64 {
		unread, err := h.Exec(t.Context(), query.Request{SQL: "FROM range(100000)"}, 0)
		h.Must(err)
		defer unread.Close()
	}
	removed := make(chan error, 1)
	go func() {
		_, err := h.RemoveGoal(t.Context(), "goes")
		removed <- err
	}()
	select {
	case err := <-removed:
		h.Must(err)
	case <-time.After(10 * time.Second):
		t.Error("it waits for the answers")
	}
}

func TestStatesHaveALimitInTotal(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Limits: db.Limits{StateBytes: 10_000}})
	send := func(stream string, bytes int) error {
		u, err := h.NewUpload(db.UploadOptions{Source: "m1", Stream: stream, Batch: h.Position("m1", stream).Batch + 1})
		h.Must(err)
		defer u.Close()
		h.Must(u.SetState(strings.NewReader(strings.Repeat("x", bytes))))
		_, err = u.Commit(t.Context())
		return err
	}
	h.Must(send("a", 9000))
	h.Reopen()
	h.WantRefusal(send("b", 1000), refusal.Overloaded, "_state")
	h.Must(send("a", 19_000))
	h.WantRefusal(send("a", 21_000), refusal.Overloaded, "_state")
	h.WantRefusal(send("b", 0), refusal.Overloaded, "_state")
	h.Must(send("a", 10))
	h.Must(send("b", 1000))
}
