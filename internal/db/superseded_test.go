package db_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const hostStates = "CREATE TABLE states (host TEXT PRIMARY KEY, state TEXT, seen TIMESTAMPTZ) " +
	"WITH (source = 'host', time = 'seen')"

// ago spells a time before the harness's.
func (h *harness) ago(d time.Duration) string { return h.Now().Add(-d).UTC().Format(time.RFC3339Nano) }

// report sends a state of the host a, or with "" a delete. It checks what the table then holds.
func (h *harness) report(o db.UploadOptions, state, seen, want string) db.Receipt {
	h.T.Helper()
	op := map[bool]string{true: "delete"}[state == ""]
	receipt := h.Send(o, "states", fmt.Sprintf("host,state,seen,_op\na,%s,%s,%s\n", state, seen, op))
	h.WantRows("SELECT coalesce(max(state), '') FROM states", dbtest.JSON([]string{want}))
	if (receipt.Superseded == 1) != (state != want) || receipt.Rows != 1 {
		h.T.Errorf("%q at %s got %+v", state, seen, receipt)
	}
	return receipt
}

var plainly db.UploadOptions

func TestLaterTimeWins(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, hostStates)
	watched := h.Subscribe("SELECT state FROM states", "", 0)
	watched.Want("[]")
	h.report(plainly, "up", h.ago(time.Hour), "up")
	watched.Want(`[["up"]]`)
	if receipt := h.report(plainly, "down", h.ago(24*time.Hour), "up"); receipt.Late != 0 {
		t.Errorf("a row that changes no answer is late: %+v", receipt)
	}
	h.report(plainly, "", h.ago(2*time.Hour), "up")
	h.report(plainly, "tied", h.ago(time.Hour), "tied")
	watched.Want(`[["tied"]]`)
	h.WantRows("SELECT count(*) FROM hitherto.revisions", "[0]")

	h.report(plainly, "undated", "", "undated")
	h.report(plainly, "old", h.ago(48*time.Hour), "old")
	h.report(db.UploadOptions{UploadWins: true}, "older", h.ago(49*time.Hour), "older")
	h.Run("ALTER TABLE states SET (wins = 'upload')")
	h.report(plainly, "oldest", h.ago(50*time.Hour), "oldest")
	h.Run("ALTER TABLE states SET (wins = 'time')")
	h.report(plainly, "ancient", h.ago(51*time.Hour), "oldest")
	h.Refuse("ALTER TABLE states SET (wins = 'first')", refusal.BadSQL, "'time' or 'upload'")
	h.Refuse("CREATE TABLE log (n BIGINT) WITH (wins = 'upload')", refusal.BadSQL, "tables with a key")
}

func TestRowFromTheFarFutureYieldsToThePresent(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{}, hostStates)
	h.report(plainly, "mistaken", h.ago(-1000*time.Hour), "mistaken")
	h.report(plainly, "delayed", h.ago(time.Hour), "mistaken")
	h.report(plainly, "up", h.ago(time.Second), "up")
}

func TestDeleteIsRememberedForADay(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, hostStates)
	old := h.ago(time.Hour)
	h.report(plainly, "up", old, "up")
	h.Run("DELETE FROM states")
	h.report(plainly, "late", old, "")
	h.Flush(manifest.Authority)
	h.SetClock(h.Now().Add(23 * time.Hour))
	h.Reopen()
	h.report(plainly, "late", old, "")

	h.SetClock(h.Now().Add(2 * time.Hour))
	h.Must(h.Pipeline().Advance(t.Context(), schedule.ExpireOnce()))
	h.Reopen()
	h.Flush(manifest.Authority)
	for _, table := range h.Pipeline().State().Tables {
		files := manifest.Files(table.Runs)
		if table.Table == schema.Deletes && len(files) > 0 {
			t.Errorf("the delete is still in %v", files)
		}
	}
	h.report(plainly, "back", old, "back")
}

func TestDeletedRowsCanBeCorrected(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{}, hostStates)
	insert := func(state string, age time.Duration) string {
		return fmt.Sprintf("INSERT INTO states VALUES ('a', '%s', '%s')", state, h.ago(age))
	}
	h.Run(insert("wrong", time.Hour))
	_, err := h.transact(func() {}, "DELETE FROM states", insert("mended", 2*time.Hour))
	h.Must(err)
	h.WantRows("SELECT state FROM states", `["mended"]`)
	h.Run("DELETE FROM states", insert("again", 4*time.Hour))
	h.Flush(manifest.Authority)
	h.Reopen()
	h.report(plainly, "newer", h.ago(3*time.Hour), "newer") // the delete no longer counts

	// A sender that is catching up has sent these in the order in which they happened.
	h.report(db.UploadOptions{Stream: "s", Batch: 1}, "", "", "")
	h.report(db.UploadOptions{Stream: "other", Batch: 1}, "late", h.ago(time.Hour), "")
	h.report(db.UploadOptions{Stream: "s", Batch: 2}, "next", h.ago(time.Hour), "next")

	h.report(plainly, "", h.ago(time.Minute), "")
	h.report(db.UploadOptions{Undelete: true}, "older", h.ago(time.Hour), "")
	h.Run("DROP TABLE states", hostStates)
	h.report(plainly, "anew", h.ago(time.Hour), "anew")
}

func TestTransactionReadsOnlyItsRowsThatWin(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{}, hostStates)
	h.report(plainly, "up", h.ago(time.Hour), "up")
	tx := h.Begin(access.Grant{})
	defer tx.Close()
	var answer dbtest.Answer
	for _, sql := range []string{
		fmt.Sprintf("INSERT INTO states VALUES ('a', 'down', '%s'), ('b', 'up', '%[1]s')", h.ago(2*time.Hour)),
		fmt.Sprintf("INSERT INTO states VALUES ('b', 'down', '%s')", h.ago(3*time.Hour)),
		"SELECT state FROM states",
	} {
		result, err := tx.Exec(t.Context(), query.Request{SQL: sql}, 0)
		h.Must(err)
		answer, err = dbtest.Drain(result)
		h.Must(err)
	}
	receipt, err := tx.Commit(t.Context())
	h.Must(err)
	if fmt.Sprint(answer.Rows) != `[["up"] ["up"]]` || receipt.Superseded != 2 {
		t.Errorf("it read %v, and got %+v", answer.Rows, receipt)
	}
}

func TestDoublesThatAreEqualAreOneKey(t *testing.T) {
	t.Parallel()
	h := open(t, db.Options{}, "CREATE TABLE t (k DOUBLE PRIMARY KEY, seen TIMESTAMPTZ) WITH (time = 'seen')")
	h.Send(plainly, "t", "k,seen\n0.0,2006-01-02\nNaN,2006-01-02\n")
	for range 2 {
		if receipt := h.Send(plainly, "t", "k,seen\n-0.0,2006-01-01\nNaN,2006-01-01\n"); receipt.Superseded != 2 {
			t.Errorf("got %+v", receipt)
		}
		h.Flush(manifest.Sorted)
		h.Reopen()
	}
}

// The first upload is in order, and so is taken in bulk. It is too large to be indexed in memory.
func TestLargeUploadsAreJudged(t *testing.T) {
	t.Parallel()
	const keys = 140
	h := open(t, db.Options{Store: storage.Options{SortBytes: 4096}},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, seen TIMESTAMPTZ, v TEXT) WITH (time = 'seen')")
	send := func(width int, age func(k int) int, superseded int64) {
		t.Helper()
		text, v := []byte("k,seen,v\n"), strings.Repeat("v", width)
		for k := range keys {
			text = fmt.Appendf(text, "%d,%s,%s\n", k, h.ago(time.Duration(age(k))*time.Second), v)
		}
		if receipt := h.Send(plainly, "t", string(text)); receipt.Superseded != superseded {
			t.Errorf("got %+v, want %d superseded", receipt, superseded)
		}
	}
	send(512<<10, func(k int) int { return keys - k }, 0)
	send(16<<10, func(k int) int { return k + 1 }, keys/2)
}

// TestConcurrentUploadsAreJudgedInTheirOrder has senders fight over a few keys, through each server, while those sort.
func TestConcurrentUploadsAreJudgedInTheirOrder(t *testing.T) {
	type sent struct {
		db.Receipt
		rows []plainRow
	}
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{Store: storage.Options{SortBytes: 2048, CacheBytes: 1 << r.IntN(20)}},
			`CREATE TABLE t (k BIGINT PRIMARY KEY, v BIGINT, "at" TIMESTAMPTZ) WITH (time = 'at')`)
		all := make([][]sent, 6)
		var senders sync.WaitGroup
		for i := range all {
			server, r := h.Harness, rand.New(rand.NewPCG(r.Uint64(), 0))
			if h.Peer != nil && i%2 == 0 {
				server = h.Peer
				h.Must(server.CatchUp(t.Context()))
			}
			senders.Go(func() {
				for round := range 40 {
					var s sent
					var text strings.Builder
					for range 1 + r.IntN(dbtest.Pick(r, 2, 6, 14)) {
						row := plainRow{"k": r.IntN(8), "v": r.Int32(), "_op": dbtest.Pick(r, "", "", "", "", "delete")}
						if r.IntN(10) > 0 {
							row["at"] = h.Now().Add(time.Duration(round+r.IntN(8)-44) * time.Second)
						}
						s.rows = append(s.rows, row)
						text.WriteString(dbtest.JSON(row) + "\n")
					}
					var err error
					s.Receipt, err = server.Upload(plainly, "t", text.String())
					if err == nil && i == 1 && round%10 == 0 {
						err = server.Pipeline().Flush(t.Context(), manifest.Sorted)
					}
					if all[i] = append(all[i], s); err != nil {
						t.Error(err)
					}
				}
			})
		}
		senders.Wait()
		want := &plainTable{
			key: []string{"k"}, byTime: true, rows: map[string]plainRow{}, deletes: map[string]plainDelete{},
		}
		for _, s := range slices.SortedFunc(slices.Values(slices.Concat(all...)), func(a, b sent) int {
			return int(a.Seq - b.Seq)
		}) {
			var superseded int64
			for _, row := range s.rows {
				if !want.put(row, plainSender{seq: s.Seq, received: h.Now()}) {
					superseded++
				}
			}
			if s.Superseded != superseded {
				t.Fatalf("upload %d has %d rows superseded, want %d", s.Seq, s.Superseded, superseded)
			}
		}
		var rows []string
		for _, key := range slices.Sorted(maps.Keys(want.rows)) {
			rows = append(rows, want.values(want.rows[key], []string{"k", "v"}))
		}
		h.WantRows("SELECT k, v FROM t ORDER BY k", strings.Join(rows, " "))
	})
}
