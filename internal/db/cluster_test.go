package db_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// TestCluster runs tests of the embedded database on a cluster, and then those that need one.
func TestCluster(t *testing.T) {
	dbtest.OnCluster(t,
		TestTotalsOutliveTheirRows, TestExpiryUnderUploadsLosesNoTotal,
		TestModel, TestConcurrentEditsLoseNothing, TestPurgeLeavesNoByteOfWhatWasDeleted,
		TestDefinitions, TestDeleteSparesReplacedRows, TestExpiryHasASeqOfItsOwn,
		TestLateRowIsRecorded, TestWatchReportsOnItsOwnTables, TestDeleteOfRejectsSparesThoseThatItNeverSaw,
		TestRejectsAreRetriedOnceTheTableIsMended, TestTransactionDefinesTablesAndFillsThem, TestBackupIsOfOneSeq,
		TestLaterTimeWins, TestDeleteIsRememberedForADay, TestConcurrentUploadsAreJudgedInTheirOrder,
		TestSourceThatKeptARhythmFallsSilent, TestEndedSourceLeavesOnceItsStragglersAreIn,
		TestDropAndRenamesRewriteNothing, TestRenameKeepsReports, TestChangeOfTypeLosesNoUpload,
		TestTransactionConvertsAtItsCommit, TestPlainViews, TestAuditListsChanges, TestTruncateRevisesAllThatItRemoves,
		backupLeavesAndEntersACluster, serversAgree, tokensReachEveryServer, deletesAndAltersSeeOtherServers,
		cacheKeepsItsSize, workStaysNearItsFiles, directoryMovesIn, samplesOfClustersOpen, nameIsTakenOnce,
		memberLeavesAloneWhatIsAtItsCachesPath, brokenLeaderIsReplaced, expelledServerRefuses, failedFoldKeepsTheCache,
		outagesRefuse, TestUploadsRaceToMakeTablesAndColumns,
		TestFullLogRefusesByPriority, TestPipelineRefusesByPriority, TestUploadsOfAllPrioritiesArrive,
		TestBodyIsRememberedForAnHour, TestServersMergeFields, TestEverySampleHasItsSeries, failoverLosesNothing)
}

// roam changes servers, as a client may at any time.
func (h *harness) roam() {
	h.DB, h.Peer.DB = h.Peer.DB, h.DB
	h.Dir, h.Peer.Dir = h.Peer.Dir, h.Dir
	h.Options, h.Peer.Options = h.Peer.Options, h.Options
	h.Must(h.CatchUp(h.T.Context()))
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// checkBucketComesToHold takes the files as rows of JSON. A server looks for orphans when it first leads.
func (h *harness) checkBucketComesToHold(files []string) {
	h.Peer.Shut()
	h.Reopen()
	h.awaitBucket(files)
}

func (h *harness) awaitBucket(files []string) {
	objects, err := bucket.Open(h.T.Context(), h.Cluster().Store)
	h.Must(err)
	defer objects.Close()
	slices.Sort(files)
	eventually(h.T, func() error {
		var found []string
		for name, err := range objects.List(h.T.Context(), "") {
			h.Must(err)
			if name != "CLUSTER" && name != "PROGRESS" && !isOfHiddenTable(strings.TrimPrefix(name, "tables/")) {
				found = append(found, dbtest.JSON([]string{strings.TrimPrefix(name, "tables/")}))
			}
		}
		if slices.Sort(found); !slices.Equal(found, files) {
			return fmt.Errorf("the bucket holds %v, want %v", found, files)
		}
		return nil
	})
}

func serversAgree(t *testing.T) {
	ctx, h := t.Context(), open(t, db.Options{},
		"CREATE TABLE prices (symbol TEXT PRIMARY KEY, feed TEXT, price DOUBLE) WITH (source = 'feed')")
	h.Must(h.Peer.CatchUp(ctx))
	watched := h.Peer.Subscribe("SELECT sum(price) FROM prices", "", 0)
	watched.Want("[[null]]")
	first := db.UploadOptions{Source: "f", Stream: "s", Batch: 1}
	sent := h.Send(first, "prices", "symbol,price\nS1,10")
	watched.Want("[[10]]")
	again := h.Peer.Send(first, "prices", "symbol,price\nS1,10")
	if !again.Duplicate || again.Seq != sent.Seq {
		t.Errorf("a retry on the other server gave %+v", again)
	}
	for _, n := range []string{"1", "2"} {
		_, err := h.AddView(ctx, client.View{Name: "v", SQL: "SELECT " + n + " * sum(price) FROM prices"})
		h.Must(err)
		h.Peer.WantRows("FROM v", "["+n+"0]")
		_, err = h.RemoveView(ctx, "v")
		h.Must(err)
	}
	h.Peer.Refuse("FROM v", refusal.BadSQL, "no table")

	_, err := h.AddGoal(ctx, db.Goal{Name: "g", SQL: "FROM prices", TargetLatency: time.Second})
	h.Must(err)
	for range 3 {
		h.Query("SELECT max(price) FROM prices")
	}
	h.Must(h.Pipeline().Pause(ctx))
	h.Flush(manifest.Authority)
	eventually(t, func() error {
		goals, status := dbtest.JSON(h.Peer.Goals()), h.Peer.Status()
		if !strings.Contains(goals, `"g"`) || !strings.Contains(goals, "max(price)") || len(status.Recent) == 0 {
			return fmt.Errorf("the other server has the goals %s, and the steps %v", goals, status.Recent)
		}
		return nil
	})
}

func tokensReachEveryServer(t *testing.T) {
	ctx, h := t.Context(), open(t, db.Options{AdminToken: "given"})
	secret, err := h.CreateToken(ctx, access.Grant{Name: "r", Role: access.Read})
	h.Must(err)
	pass, err := h.Peer.Admit(ctx, secret, false)
	h.Must(err)
	h.Must(h.RevokeToken(ctx, "r"))
	eventually(t, func() error {
		_, err := h.Peer.Admit(ctx, secret, false)
		if !errors.Is(err, db.ErrNoToken) || pass.Life.Err() == nil {
			return errors.New("the other server still takes the token")
		}
		return nil
	})
}

// Each key goes from old to new once.
// A DELETE of the old ones must never take a new one, and a constraint must hold for all rows.
func deletesAndAltersSeeOtherServers(t *testing.T) {
	const senders, each = 4, 60
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, state TEXT)")
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range 2 * each {
				_, err := h.Peer.Try(query.Request{
					SQL: fmt.Sprintf("INSERT INTO t VALUES (%d, '%s')", sender*each+i/2, []string{"old", "new"}[i%2]),
				})
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	done, finish := context.WithCancel(t.Context())
	go func() {
		sending.Wait()
		finish()
	}()
	for done.Err() == nil {
		h.Run("DELETE FROM t WHERE state = 'old'")
		time.Sleep(20 * time.Millisecond)
	}
	h.WantRows("SELECT state, count(*) FROM t GROUP BY 1", fmt.Sprintf(`["new",%d]`, senders*each))

	for i := range 20 {
		h.Run(fmt.Sprintf("CREATE TABLE c%d (host TEXT) WITH (source = 'host')", i))
		var inserted error
		sending.Go(func() {
			_, inserted = h.Peer.Try(query.Request{SQL: fmt.Sprintf("INSERT INTO c%d VALUES ('x')", i)})
		})
		_, altered := h.Try(query.Request{SQL: fmt.Sprintf("ALTER TABLE c%d SET (sources = 'm%%')", i)})
		if sending.Wait(); (inserted == nil) == (altered == nil) {
			t.Fatalf("the INSERT gave %v, and the ALTER %v", inserted, altered)
		}
	}
}

func cacheKeepsItsSize(t *testing.T) {
	const room = 100 << 10
	backend := dbtest.NewCluster(t)
	backend.DiskBytes = room
	h := open(t, db.Options{Backend: backend, Store: storage.Options{FileBytes: 64 << 10}},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)",
		"INSERT INTO t SELECT range, md5(range::TEXT) FROM range(30000)")
	h.Flush(manifest.Authority)
	cached := func() (paths []string, size int) {
		entries, err := os.ReadDir(h.Dir + "/tables")
		h.Must(err)
		for _, e := range entries {
			if info, err := e.Info(); err == nil {
				paths, size = append(paths, h.Dir+"/tables/"+e.Name()), size+int(info.Size())
			}
		}
		return paths, size
	}
	for range 2 {
		h.WantRows("SELECT count(*) FILTER (v = md5(k::TEXT)), "+
			"(SELECT sum(bytes) > 400000 FROM hitherto.storage) FROM t", "[30000,true]")
		for k := 0; k < 30000; k += 1000 {
			h.WantRows(fmt.Sprint("SELECT k FROM t WHERE k = ", k), fmt.Sprintf("[%d]", k))
		}
		h.Shut()
		paths, size := cached()
		if size == 0 || size > room {
			t.Errorf("the cache has %d bytes", size)
		}
		for _, path := range paths { // as after a power cut
			h.Must(os.Truncate(path, 100))
		}
		h.Reopen()
	}
}

func workStaysNearItsFiles(t *testing.T) {
	h := open(t, db.Options{
		Backend: dbtest.NewCluster(t), Store: storage.Options{Workers: storage.NoWorkers, FileBytes: 64 << 10},
	},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)",
		"INSERT INTO t SELECT range, md5(range::TEXT) FROM range(30000)")
	h.WantRefusal(h.Pipeline().Flush(t.Context(), manifest.Sorted), refusal.Unavailable, "no worker")
	workers := []*storage.Store{h.AddWorker(1, 0), h.AddWorker(1, 0)}
	// Each fold rewrites every file, in two shares.
	foldAll := func(times int) (stored, fetched [2]int64) {
		for range times {
			h.Run("INSERT INTO t SELECT range, 'new' FROM range(0, 30000, 500)")
			h.Flush(manifest.Authority)
		}
		for i, w := range workers {
			meters := map[string]int64{}
			for _, m := range w.Meters() {
				meters[m.Name] = int64(m.Value)
			}
			stored[i], fetched[i] = meters["cluster_stored_bytes_total"], meters["cluster_fetched_bytes_total"]
		}
		return stored, fetched
	}
	storedBefore, fetchedBefore := foldAll(3)
	stored, fetched := foldAll(8)
	for i := range workers {
		wrote, read := stored[i]-storedBefore[i], fetched[i]-fetchedBefore[i]
		if wrote < 8*200_000 || read > wrote/4 {
			t.Errorf("worker %d stored %d bytes, and fetched %d", i, wrote, read)
		}
	}
}

// The servers are running already, and have to notice.
func directoryMovesIn(t *testing.T) {
	h, dir := open(t, db.Options{}), t.TempDir()
	h.Must(os.CopyFS(dir, os.DirFS("testdata/format1-catalog4")))
	_, err := cluster.Migrate(t.Context(), dir, *h.Cluster())
	h.Must(err)
	for range 2 {
		h.checkSample()
		h.Flush(manifest.Authority)
		h.roam()
	}
	_, err = cluster.Migrate(t.Context(), dir, *h.Cluster())
	if err == nil || !strings.Contains(err.Error(), "has had uploads") {
		t.Errorf("a second migration gave %v", err)
	}
}

func brokenLeaderIsReplaced(t *testing.T) {
	backend := dbtest.NewCluster(t)
	backend.Lease = 3 * time.Second
	broken, sound := open(t, db.Options{Backend: backend, Store: storage.Options{Workers: storage.NoWorkers}}),
		open(t, db.Options{Backend: backend})
	broken.Must(broken.Pipeline().Pause(t.Context())) // which takes the lead
	broken.Must(os.RemoveAll(broken.Dir + "/scratch"))
	sound.Run("CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	broken.Refuse("FROM t", refusal.Unavailable, "cannot keep up")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	sound.Must(sound.Pipeline().Flush(ctx, manifest.Authority))

	broken.Must(os.Mkdir(broken.Dir+"/scratch", 0o700))
	eventually(t, func() error {
		_, err := broken.Try(query.Request{SQL: "INSERT INTO t SELECT k + 1 FROM t"})
		return err
	})
	sound.WantRows("FROM t ORDER BY 1", "[1] [2]")
}

// The files of the last snapshot that a server knows go once it is expelled.
func expelledServerRefuses(t *testing.T) {
	backend := dbtest.NewCluster(t)
	backend.Lease = time.Second
	sound := open(t, db.Options{Backend: backend}, "CREATE TABLE t (k BIGINT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	sound.Flush(manifest.Authority)
	administer := func(sql string) {
		conn, err := pgx.Connect(t.Context(), backend.Catalog)
		sound.Must(err)
		_, err = conn.Exec(t.Context(), sql)
		sound.Must(errors.Join(err, conn.Close(t.Context())))
	}
	administer("CREATE USER other SUPERUSER")
	asOther := *backend
	asOther.Catalog += "&user=other"
	cutOff := open(t, db.Options{Backend: &asOther, Store: storage.Options{Workers: storage.NoWorkers}})
	administer("ALTER USER other NOLOGIN")
	administer("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'other'")
	sound.Run("INSERT INTO t VALUES (1)")
	sound.Flush(manifest.Authority)
	sound.awaitBucket(sound.Query("SELECT file FROM hitherto.storage WHERE table_name <> 'hitherto.sources'").Rows)
	_, err := cutOff.Try(query.Request{SQL: "FROM t", MaxStaleness: time.Hour})
	cutOff.WantRefusal(err, refusal.Unavailable, "out of touch")
}

func failedFoldKeepsTheCache(t *testing.T) {
	h := open(t, db.Options{Backend: dbtest.NewCluster(t), Store: storage.Options{Workers: 1, FileBytes: 64 << 10}},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)",
		"INSERT INTO t SELECT range, md5(range::TEXT) FROM range(30000)")
	h.Flush(manifest.Authority)
	h.Run("INSERT INTO t VALUES (29999, 'x')")
	h.Flush(manifest.Sorted)
	h.Must(dbtest.Backends.KillS3())
	defer func() { h.Must(dbtest.Backends.StartS3(t.Context())) }()
	h.WantRefusal(h.Pipeline().Flush(t.Context(), manifest.Authority), refusal.Unavailable, "store is unavailable")
	h.WantRows("SELECT count(v) FROM t", "[30000]")
}

func outagesRefuse(t *testing.T) {
	ctx, h := t.Context(), open(t, db.Options{}, "CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	watched := h.Subscribe("SELECT count(*) FROM t", "", 0)
	watched.Want("[[1]]")
	h.Must(dbtest.Backends.KillPostgres())
	h.Refuse("FROM t", refusal.Unavailable, "catalog is unavailable")
	h.Refuse("INSERT INTO t VALUES (2)", refusal.Unavailable, "catalog is unavailable")
	if e := watched.Event(); !strings.Contains(e.Degraded, "cannot reach") {
		t.Errorf("the watch got %+v", e)
	}
	stale, staleErr := h.Try(query.Request{SQL: "FROM t", MaxStaleness: time.Hour})
	if staleErr != nil || len(stale.Rows) != 1 || stale.Answer.Snapshot.Staleness < 2*time.Second {
		t.Errorf("a stale query gave %v, %v", stale, staleErr)
	}
	_, err := h.Try(query.Request{SQL: "FROM t", MaxStaleness: time.Second})
	h.WantRefusal(err, refusal.Unavailable, "catalog is unavailable")

	h.Must(dbtest.Backends.StartPostgres(ctx))
	eventually(t, func() error { return h.Peer.CatchUp(ctx) })
	const large = "INSERT INTO t SELECT hash(range) // 2 FROM range(20000)"
	h.Must(dbtest.Backends.KillS3())
	h.Peer.Refuse("FROM t", refusal.Unavailable, "store is unavailable")
	h.Peer.Refuse(large, refusal.Unavailable, "store is unavailable")
	h.Peer.Run("INSERT INTO t VALUES (3)") // which needs no object
	h.Must(dbtest.Backends.StartS3(ctx))
	h.WantRows("FROM t ORDER BY 1", "[1] [3]")
	for e := watched.Event(); e.Value == nil || string(e.Value.Rows) != "[[2]]"; {
		e = watched.Event()
	}
}
