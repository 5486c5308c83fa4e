package db_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/bucket"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// While backends is set, each harness is one of two servers of a new cluster, which also has a worker.
var backends *clustertest.Backends

// TestCluster runs tests of the embedded database on a cluster, and then those that need one.
func TestCluster(t *testing.T) {
	backends = clustertest.For(t)
	defer func() { backends = nil }()
	for _, test := range []func(*testing.T){
		TestModel, TestModelUnderTheScheduler, TestEveryTypeAtEveryStage, TestDefinitions, TestDeleteSparesReplacedRows, TestMatches, TestUnder,
		TestMarksChangeNoAnswer, TestExpiryHasASeqOfItsOwn, TestPaperSection51, TestWaitThrough, TestViews, TestWatchOutlivesItsTable, TestCompiledWatchRunsNoQueryForAnUpdate,
		TestLateRowIsRecorded, TestWatchReportsOnItsOwnTables, TestDeleteOfRejectsSparesThoseThatItNeverSaw, TestRejectsAreRetriedOnceTheTableIsMended,
		TestTransactionDefinesTablesAndFillsThem, TestBackupIsOfOneSeq, backupLeavesAndEntersACluster,
		serversAgree, tokensReachEveryServer, deletesAndAltersSeeOtherServers, cacheKeepsItsSize, workStaysNearItsFiles, directoryMovesIn, samplesOfClustersOpen,
		nameIsTakenOnce, memberLeavesAloneWhatIsAtItsCachesPath,
		brokenLeaderIsReplaced, expelledServerRefuses, failedFoldKeepsTheCache, outagesRefuse,
	} {
		t.Run(filepath.Ext(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name())[1:], test)
	}
}

func newCluster(t *testing.T) *cluster.Backend {
	catalogURL, storeURL, err := backends.NewCluster(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return &cluster.Backend{Catalog: catalogURL, Store: storeURL, Name: "a test", Lease: 15 * time.Second}
}

func (h *harness) cluster() *cluster.Backend { return h.options.Backend.(*cluster.Backend) }

func (h *harness) joinNewCluster() {
	h.options.Backend = newCluster(h.t)
	h.peer = &harness{t: h.t, dir: h.t.TempDir(), options: h.options}
	// One server puts all rows in objects, and the other few of them.
	h.peer.options.Store.Workers, h.peer.options.Backend = storage.NoWorkers, new(*h.cluster())
	h.cluster().InlineBytes = 1
	h.peer.reopen()
	h.t.Cleanup(h.peer.close)

	h.addWorker(h.options.Store.Workers, 4096)
}

func (h *harness) addWorker(slots int, diskBytes int64) *storage.Store {
	options, working := h.options.Store, *h.cluster()
	options.Workers, options.WorkOnly, working.DiskBytes = slots, true, diskBytes
	worker, err := working.Open(h.t.Context(), h.t.TempDir(), options)
	h.must(err)
	h.t.Cleanup(func() { h.must(worker.Close()) })
	return worker
}

// roam changes servers, as a client may at any time.
func (h *harness) roam() {
	h.DB, h.peer.DB = h.peer.DB, h.DB
	h.dir, h.peer.dir = h.peer.dir, h.dir
	h.options, h.peer.options = h.peer.options, h.options
	h.must(h.CatchUp(h.t.Context()))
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
	h.peer.close()
	h.reopen()
	h.awaitBucket(files)
}

func (h *harness) awaitBucket(files []string) {
	objects, err := bucket.Open(h.t.Context(), h.cluster().Store)
	h.must(err)
	defer objects.Close()
	slices.Sort(files)
	eventually(h.t, func() error {
		var found []string
		for name, err := range objects.List(h.t.Context(), "") {
			if h.must(err); name != "CLUSTER" && name != "PROGRESS" && !strings.HasPrefix(name, fmt.Sprintf("tables/t%d_", schema.Streams.ID)) {
				found = append(found, toJSON([]string{strings.TrimPrefix(name, "tables/")}))
			}
		}
		if slices.Sort(found); !slices.Equal(found, files) {
			return fmt.Errorf("the bucket holds %v, want %v", found, files)
		}
		return nil
	})
}

func serversAgree(t *testing.T) {
	ctx, h := t.Context(), open(t, db.Options{}, marketTables[0])
	h.must(h.peer.CatchUp(ctx))
	watched := h.peer.watch("SELECT sum(price) FROM prices", "", 0)
	watched.want("[[null]]")
	first := db.UploadOptions{Source: "f", Stream: "s", Batch: 1}
	sent := h.send(first, "prices", "symbol,price\nS1,10")
	watched.want("[[10]]")
	if again := h.peer.send(first, "prices", "symbol,price\nS1,10"); !again.Duplicate || again.Seq != sent.Seq {
		t.Errorf("a retry on the other server gave %+v", again)
	}
	for _, n := range []string{"1", "2"} {
		_, err := h.AddView(ctx, client.View{Name: "v", SQL: "SELECT " + n + " * sum(price) FROM prices"})
		h.must(err)
		h.peer.wantRows("FROM v", "["+n+"0]")
		_, err = h.RemoveView(ctx, "v")
		h.must(err)
	}
	h.peer.refuse("FROM v", refusal.BadSQL, "no table")

	_, err := h.AddGoal(ctx, db.Goal{Name: "g", SQL: "FROM prices", TargetLatency: time.Second})
	h.must(err)
	for range 3 {
		h.query("SELECT max(price) FROM prices")
	}
	h.must(h.Pipeline().Pause(ctx))
	h.flush(manifest.Authority)
	eventually(t, func() error {
		goals, status := toJSON(h.peer.Goals()), h.peer.Status()
		if !strings.Contains(goals, `"g"`) || !strings.Contains(goals, "max(price)") || len(status.Recent) == 0 {
			return fmt.Errorf("the other server has the goals %s, and the steps %v", goals, status.Recent)
		}
		return nil
	})
}

func tokensReachEveryServer(t *testing.T) {
	ctx, h := t.Context(), open(t, db.Options{AdminToken: "given"})
	secret, err := h.CreateToken(ctx, access.Grant{Name: "r", Role: access.Read})
	h.must(err)
	pass, err := h.peer.Admit(ctx, secret, false)
	h.must(err)
	h.must(h.RevokeToken(ctx, "r"))
	eventually(t, func() error {
		if _, err := h.peer.Admit(ctx, secret, false); !errors.Is(err, db.ErrNoToken) || pass.Life.Err() == nil {
			return errors.New("the other server still takes the token")
		}
		return nil
	})
}

// Each key goes from old to new once. A DELETE of the old ones must never take a new one, and a constraint must hold for all rows.
func deletesAndAltersSeeOtherServers(t *testing.T) {
	const senders, each = 4, 60
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, state TEXT)")
	var sending sync.WaitGroup
	for sender := range senders {
		sending.Go(func() {
			for i := range 2 * each {
				if _, err := h.peer.try(query.Request{SQL: fmt.Sprintf("INSERT INTO t VALUES (%d, '%s')", sender*each+i/2, []string{"old", "new"}[i%2])}); err != nil {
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
		h.exec("DELETE FROM t WHERE state = 'old'")
		time.Sleep(20 * time.Millisecond)
	}
	h.wantRows("SELECT state, count(*) FROM t GROUP BY 1", fmt.Sprintf(`["new",%d]`, senders*each))

	for i := range 20 {
		h.exec(fmt.Sprintf("CREATE TABLE c%d (host TEXT) WITH (source = 'host')", i))
		var inserted error
		sending.Go(func() { _, inserted = h.peer.try(query.Request{SQL: fmt.Sprintf("INSERT INTO c%d VALUES ('x')", i)}) })
		_, altered := h.try(query.Request{SQL: fmt.Sprintf("ALTER TABLE c%d SET (sources = 'm%%')", i)})
		if sending.Wait(); (inserted == nil) == (altered == nil) {
			t.Fatalf("the INSERT gave %v, and the ALTER %v", inserted, altered)
		}
	}
}

func cacheKeepsItsSize(t *testing.T) {
	const room = 100 << 10
	backend := newCluster(t)
	backend.DiskBytes = room
	h := open(t, db.Options{Backend: backend, Store: storage.Options{FileBytes: 64 << 10}},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)", "INSERT INTO t SELECT range, md5(range::TEXT) FROM range(30000)")
	h.flush(manifest.Authority)
	cached := func() (paths []string, size int) {
		entries, err := os.ReadDir(h.dir + "/tables")
		h.must(err)
		for _, e := range entries {
			if info, err := e.Info(); err == nil {
				paths, size = append(paths, h.dir+"/tables/"+e.Name()), size+int(info.Size())
			}
		}
		return paths, size
	}
	for range 2 {
		h.wantRows("SELECT count(*) FILTER (v = md5(k::TEXT)), (SELECT sum(bytes) > 400000 FROM hitherto.storage) FROM t", "[30000,true]")
		for k := 0; k < 30000; k += 1000 {
			h.wantRows(fmt.Sprint("SELECT k FROM t WHERE k = ", k), fmt.Sprintf("[%d]", k))
		}
		h.close()
		paths, size := cached()
		if size == 0 || size > room {
			t.Errorf("the cache has %d bytes", size)
		}
		for _, path := range paths { // as after a power cut
			h.must(os.Truncate(path, 100))
		}
		h.reopen()
	}
}

func workStaysNearItsFiles(t *testing.T) {
	h := open(t, db.Options{Backend: newCluster(t), Store: storage.Options{Workers: storage.NoWorkers, FileBytes: 64 << 10}},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)", "INSERT INTO t SELECT range, md5(range::TEXT) FROM range(30000)")
	h.wantRefusal(h.Pipeline().Flush(t.Context(), manifest.Sorted), refusal.Unavailable, "no worker")
	workers := []*storage.Store{h.addWorker(1, 0), h.addWorker(1, 0)}
	// Each fold rewrites every file, in two shares.
	foldAll := func(times int) (stored, fetched [2]int64) {
		for range times {
			h.exec("INSERT INTO t SELECT range, 'new' FROM range(0, 30000, 500)")
			h.flush(manifest.Authority)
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
		if wrote, read := stored[i]-storedBefore[i], fetched[i]-fetchedBefore[i]; wrote < 8*200_000 || read > wrote/4 {
			t.Errorf("worker %d stored %d bytes, and fetched %d", i, wrote, read)
		}
	}
}

// The servers are running already, and have to notice.
func directoryMovesIn(t *testing.T) {
	h, dir := open(t, db.Options{}), t.TempDir()
	h.must(os.CopyFS(dir, os.DirFS("testdata/format1-catalog4")))
	_, err := cluster.Migrate(t.Context(), dir, *h.cluster())
	h.must(err)
	for range 2 {
		h.checkSample()
		h.flush(manifest.Authority)
		h.roam()
	}
	if _, err := cluster.Migrate(t.Context(), dir, *h.cluster()); err == nil || !strings.Contains(err.Error(), "has had uploads") {
		t.Errorf("a second migration gave %v", err)
	}
}

func brokenLeaderIsReplaced(t *testing.T) {
	backend := newCluster(t)
	backend.Lease = 3 * time.Second
	broken, sound := open(t, db.Options{Backend: backend, Store: storage.Options{Workers: storage.NoWorkers}}), open(t, db.Options{Backend: backend})
	broken.must(broken.Pipeline().Pause(t.Context())) // which takes the lead
	broken.must(os.RemoveAll(broken.dir + "/scratch"))
	sound.exec("CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	broken.refuse("FROM t", refusal.Unavailable, "cannot keep up")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	sound.must(sound.Pipeline().Flush(ctx, manifest.Authority))

	broken.must(os.Mkdir(broken.dir+"/scratch", 0o700))
	eventually(t, func() error {
		_, err := broken.try(query.Request{SQL: "INSERT INTO t SELECT k + 1 FROM t"})
		return err
	})
	sound.wantRows("FROM t ORDER BY 1", "[1] [2]")
}

// The files of the last snapshot that a server knows go once it is expelled.
func expelledServerRefuses(t *testing.T) {
	backend := newCluster(t)
	backend.Lease = time.Second
	sound := open(t, db.Options{Backend: backend}, "CREATE TABLE t (k BIGINT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	sound.flush(manifest.Authority)
	administer := func(sql string) {
		conn, err := pgx.Connect(t.Context(), backend.Catalog)
		sound.must(err)
		_, err = conn.Exec(t.Context(), sql)
		sound.must(errors.Join(err, conn.Close(t.Context())))
	}
	administer("CREATE USER other SUPERUSER")
	asOther := *backend
	asOther.Catalog += "&user=other"
	cutOff := open(t, db.Options{Backend: &asOther, Store: storage.Options{Workers: storage.NoWorkers}})
	administer("ALTER USER other NOLOGIN")
	administer("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'other'")
	sound.exec("INSERT INTO t VALUES (1)")
	sound.flush(manifest.Authority)
	sound.awaitBucket(sound.query("SELECT file FROM hitherto.storage").rows)
	_, err := cutOff.try(query.Request{SQL: "FROM t", MaxStaleness: time.Hour})
	cutOff.wantRefusal(err, refusal.Unavailable, "out of touch")
}

func failedFoldKeepsTheCache(t *testing.T) {
	h := open(t, db.Options{Backend: newCluster(t), Store: storage.Options{Workers: 1, FileBytes: 64 << 10}},
		"CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)", "INSERT INTO t SELECT range, md5(range::TEXT) FROM range(30000)")
	h.flush(manifest.Authority)
	h.exec("INSERT INTO t VALUES (29999, 'x')")
	h.flush(manifest.Sorted)
	h.must(backends.KillS3())
	defer func() { h.must(backends.StartS3(t.Context())) }()
	h.wantRefusal(h.Pipeline().Flush(t.Context(), manifest.Authority), refusal.Unavailable, "store is unavailable")
	h.wantRows("SELECT count(v) FROM t", "[30000]")
}

func outagesRefuse(t *testing.T) {
	ctx, h := t.Context(), open(t, db.Options{}, "CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	watched := h.watch("SELECT count(*) FROM t", "", 0)
	watched.want("[[1]]")
	h.must(backends.KillPostgres())
	h.refuse("FROM t", refusal.Unavailable, "catalog is unavailable")
	h.refuse("INSERT INTO t VALUES (2)", refusal.Unavailable, "catalog is unavailable")
	if e := watched.next(); !strings.Contains(e.Degraded, "cannot reach") {
		t.Errorf("the watch got %+v", e)
	}
	if a, err := h.try(query.Request{SQL: "FROM t", MaxStaleness: time.Hour}); err != nil || len(a.rows) != 1 || a.Answer.Snapshot.Staleness < 2*time.Second {
		t.Errorf("a stale query gave %v, %v", a, err)
	}
	_, err := h.try(query.Request{SQL: "FROM t", MaxStaleness: time.Second})
	h.wantRefusal(err, refusal.Unavailable, "catalog is unavailable")

	h.must(backends.StartPostgres(ctx))
	eventually(t, func() error { return h.peer.CatchUp(ctx) })
	const large = "INSERT INTO t SELECT hash(range) // 2 FROM range(20000)"
	h.must(backends.KillS3())
	h.peer.refuse("FROM t", refusal.Unavailable, "store is unavailable")
	h.peer.refuse(large, refusal.Unavailable, "store is unavailable")
	h.peer.exec("INSERT INTO t VALUES (3)") // which needs no object
	h.must(backends.StartS3(ctx))
	h.wantRows("FROM t ORDER BY 1", "[1] [3]")
	for e := watched.next(); e.Value == nil || string(e.Value.Rows) != "[[2]]"; {
		e = watched.next()
	}
}
