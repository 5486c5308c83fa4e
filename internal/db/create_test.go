package db_test

import (
	"cmp"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

// transact runs statements in one transaction, and calls meanwhile before its commit.
func (h *harness) transact(meanwhile func(), statements ...string) (db.Receipt, error) {
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	for _, sql := range statements {
		result, err := tx.Exec(h.T.Context(), query.Request{SQL: sql}, 0)
		if err != nil {
			return db.Receipt{}, err
		}
		result.Close()
	}
	meanwhile()
	return tx.Commit(h.T.Context())
}

func TestCreateAsIsOneUpload(t *testing.T) {
	dbtest.Parallel(t)
	faulty := &disktest.FS{}
	h := open(t, db.Options{Store: storage.Options{FS: faulty}})
	// From some call on the disk takes nothing more, as after a kill.
	for lasts := 0; ; lasts++ {
		left := lasts
		faulty.Intercept(func(disktest.Op, string) error {
			if left--; left < 0 {
				return disktest.ErrKilled
			}
			return nil
		})
		a, err := h.Try(query.Request{SQL: "CREATE TABLE t AS FROM range(3)"})
		_ = h.Close() // it may fail to take back a write
		faulty.Intercept(nil)
		h.DB = nil
		h.Reopen()
		if h.Seq() == 0 && err != nil {
			continue
		}
		h.WantRows("SELECT count(*), max(_seq) FROM t", "[3,1]")
		if err == nil && a.Receipt.Seq != 1 {
			t.Errorf("the receipt is %+v", a.Receipt)
		}
		return
	}
}

func TestTransactionDefinesTablesAndFillsThem(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE kept (k BIGINT)", "CREATE TABLE altered (k BIGINT)",
		"INSERT INTO altered VALUES (1)")
	other := cmp.Or(h.Peer, h.Harness)
	receipt, err := h.transact(func() {
		other.Refuse("FROM small", refusal.BadSQL, "no table")
		other.Run("CREATE TABLE meanwhile (k BIGINT)") // it takes the id that would have been next
	},
		"CREATE TABLE small (k BIGINT)", "INSERT INTO small VALUES (1)", "INSERT INTO kept VALUES (2)",
		"ALTER TABLE altered ADD v TEXT",
		"CREATE TABLE spooled AS SELECT repeat('x', 10000) || range AS v FROM range(700)",
		"CREATE TABLE empty (k BIGINT)")
	h.Must(err)
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Authority} {
		other.WantRows("SELECT (FROM small), (FROM kept), (SELECT count(DISTINCT v) FROM spooled), * FROM altered",
			"[1,2,700,1,null]")
		other.WantRows("FROM empty UNION ALL FROM meanwhile", "")
		h.Reopen()
		h.WantRows("SELECT _seq FROM small UNION SELECT _seq FROM spooled", dbtest.JSON([]any{receipt.Seq}))
		h.Flush(stage)
	}
}

func TestTableThatIsMadeAnewHasItsOwnRecency(t *testing.T) {
	dbtest.Parallel(t)
	const create = "CREATE TABLE t (host TEXT, seen TIMESTAMPTZ) WITH (source = 'host', time = 'seen')"
	h := open(t, db.Options{}, create, "INSERT INTO t VALUES ('m1', '2006-03-15'), ('m2', '2006-03-15')")
	receipt, err := h.transact(func() {}, "DROP TABLE t", create, "INSERT INTO t VALUES ('m1', '2006-03-01')")
	if err != nil || receipt.Late != 0 {
		t.Fatalf("got %+v, %v", receipt, err)
	}
	for range 2 {
		h.WantRows("SELECT source, recency FROM hitherto.source_tables WHERE table_name = 't' ORDER BY 1",
			`["m1","2006-03-01T00:00:00Z"]`)
		h.Reopen()
	}
}
