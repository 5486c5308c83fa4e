package db_test

import (
	"bytes"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/backup"
	"github.com/hitherto-db/hitherto/internal/storage/cluster"
	"github.com/hitherto-db/hitherto/internal/storage/local"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

var saveBackup = flag.String("save-backup", "", "save a sample backup here, as for a new format")

func (h *harness) backup() []byte {
	h.T.Helper()
	return h.backupWhile(func() {})
}

// backupWhile does something once the backup has begun, and before it has read any file.
func (h *harness) backupWhile(meanwhile func()) []byte {
	h.T.Helper()
	out := &interrupted{meanwhile: sync.OnceFunc(meanwhile)}
	h.Must(h.Backup(h.T.Context(), out))
	return out.written
}

type interrupted struct {
	meanwhile func()
	written   []byte
}

func (i *interrupted) Write(p []byte) (int, error) {
	i.meanwhile()
	i.written = append(i.written, p...)
	return len(p), nil
}

// restore opens a backup outside any cluster, with a clock that shows what h's does.
func (h *harness) restore(backup []byte) (*harness, local.Restored) {
	h.T.Helper()
	r := &harness{dbtest.New(h.T, h.Options)}
	r.SetClock(h.Now())
	r.Options.Backend, r.Options.Store = nil, storage.Options{Now: r.Now, Paused: true}
	restored, err := local.Restore(h.T.Context(), bytes.NewReader(backup), r.Dir, r.Options.Store)
	h.Must(err)
	r.Reopen()
	h.T.Cleanup(r.Shut)
	return r, restored
}

func (h *harness) insert(sql string) schema.Seq { return h.Query(sql).Receipt.Seq }

func (h *harness) wantLost(sql string, seq schema.Seq) {
	h.T.Helper()
	_, err := h.Try(query.Request{SQL: sql, After: seq})
	h.WantRefusal(err, refusal.BadRequest, fmt.Sprintf("upload %d is lost: the database was restored", seq))
}

func (h *harness) wantKept(sql string, seq schema.Seq) {
	h.T.Helper()
	if _, err := h.Try(query.Request{SQL: sql, After: seq}); err != nil {
		h.T.Errorf("after %d: %v", seq, err)
	}
}

// writeBackupSample has all of the sample directory, a gap, a text index, an expiry that is not carried out, and a log.
func writeBackupSample(t *testing.T) []byte {
	h := open(t, db.Options{},
		`CREATE TABLE notes ("at" TIMESTAMPTZ, note TEXT) WITH (time = 'at', retain = '1d', text = 'note')`)
	h, _ = h.restore(h.backup())
	h.writeSample()
	h.Run("DELETE FROM hitherto.rejects WHERE error LIKE 'possible gap%'")
	h.Run("INSERT INTO notes VALUES ('2006-03-01', 'disk expired'), ('2006-03-15', 'disk full')")
	h.expire()
	h.Flush(manifest.Sorted)
	h.Run("CREATE TABLE unsorted (k BIGINT)", "INSERT INTO unsorted VALUES (1)")
	return h.backup()
}

// TestBackupsOfEveryFormatRestore reads what this release writes, and what earlier ones did.
func TestBackupsOfEveryFormatRestore(t *testing.T) {
	dbtest.Parallel(t)
	backups := [][]byte{writeBackupSample(t)}
	h := open(t, db.Options{})
	if *saveBackup != "" {
		h.Must(os.WriteFile(*saveBackup, backups[0], 0o600))
	}
	samples, err := filepath.Glob("testdata/backup*.tar")
	if err != nil || len(samples) == 0 {
		t.Fatal("there are no samples:", err)
	}
	for _, sample := range samples {
		backup, err := os.ReadFile(sample)
		h.Must(err)
		backups = append(backups, backup)
	}
	for _, backup := range backups {
		r, _ := h.restore(backup)
		for range 2 {
			r.checkSample()
			r.WantRows("SELECT note FROM notes WHERE matches(note, 'disk')", `["disk full"]`)
			r.WantRows("FROM unsorted", "[1]")
			r.wantLost("FROM notes", 2)
			r.Flush(manifest.Authority)
		}
	}
}

func TestBackupIsOfOneSeq(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (host TEXT, k BIGINT) WITH (source = 'host')",
		"CREATE TABLE dropped (k BIGINT)", "INSERT INTO dropped VALUES (1)")
	h.Send(db.UploadOptions{Source: "m1"}, "t", "k\n1")
	h.Flush(manifest.Sorted)
	last := cmp.Or(h.Peer, h.Harness).Send(db.UploadOptions{Source: "m2"}, "t", "k\n2").Seq
	h.Send(db.UploadOptions{Source: "m2"}, "t", "k\n3")
	before, taken := h.Query("FROM t").Listed(), h.Now()

	// All its files and its log are replaced meanwhile.
	backup := h.backupWhile(func() {
		h.SetClock(taken.Add(time.Hour))
		h.Send(db.UploadOptions{Source: "m1"}, "t", "k\n4")
		h.Send(db.UploadOptions{Source: "m3"})
		h.Run("DROP TABLE dropped")
		h.Flush(manifest.Authority)
		h.WantRows("SELECT count(*) FROM t", "[4]")
	})
	r, restored := h.restore(backup)
	if restored.Backup != last+1 || !restored.Taken.Equal(taken) {
		t.Errorf("got %+v, want upload %d as of %v", restored, last+1, taken)
	}
	r.WantRows("SELECT k, _seq FROM t ORDER BY k", fmt.Sprintf("[1,%d] [2,%d] [3,%d]", last-1, last, last+1))
	r.WantRows("FROM dropped", "[1]")
	got := r.Query("FROM t").Listed()
	if len(got) != 2 || !maps.Equal(got, before) {
		t.Errorf("the report has %v, want %v", got, before)
	}
}

func TestBackupOfALongLogWritesNothing(t *testing.T) {
	dbtest.Parallel(t)
	const sources, each = 260, 16 // more than one of its segments takes
	faulty := &disktest.FS{}
	h := open(t, db.Options{Store: storage.Options{FS: faulty}},
		"CREATE TABLE t (host TEXT, k BIGINT) WITH (source = 'host')")
	var senders sync.WaitGroup
	for source := range sources {
		senders.Go(func() {
			for range each {
				if _, err := h.Upload(db.UploadOptions{Source: fmt.Sprint(source)}, "t", "k\n1"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	faulty.FailAt(1)
	backup := h.backup()
	if faulty.FailAt(0) {
		t.Error("it wrote to the server's disk")
	}
	r, _ := h.restore(backup)
	r.WantRows("SELECT count(DISTINCT _seq), sum(k) FROM t", fmt.Sprintf("[%d,%[1]d]", sources*each))
}

func TestNoSeqIsGivenOutTwice(t *testing.T) {
	dbtest.Parallel(t)
	const lookup, scan = "SELECT k FROM t WHERE k = 1", "SELECT count(*) FROM t"
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY)")
	kept, backup := h.insert("INSERT INTO t VALUES (1)"), h.backup()
	lost := h.insert("INSERT INTO t VALUES (2)")

	first, _ := h.restore(backup)
	lostAgain := first.insert("INSERT INTO t VALUES (3)")
	h.SetClock(h.Now().Add(time.Second))
	r, restored := h.restore(backup)
	// What a client is told before there is any new upload, it may ask for.
	told := r.Query(scan).Answer.Snapshot.Seq
	latest := r.insert("INSERT INTO t VALUES (4)")
	if lostAgain <= lost || told <= lostAgain || latest != restored.Restore+1 || latest >= 1<<53 {
		t.Fatalf("the seqs were %d, %d, %d and %d", lost, lostAgain, told, latest)
	}
	r.Reopen()
	if r.Query(lookup); !r.Query(lookup).Answer.Stats.LookedUp {
		t.Fatal("the key is not looked up")
	}
	for _, sql := range []string{lookup, scan} {
		for _, seq := range []schema.Seq{lost, lostAgain} {
			r.wantLost(sql, seq)
			r.WantRows(fmt.Sprint("SELECT k FROM t WHERE _seq > ", seq), "[4]")
		}
		for _, seq := range []schema.Seq{kept, told, latest} {
			r.wantKept(sql, seq)
		}
	}
	_, err := r.Try(query.Request{SQL: "INSERT INTO t SELECT k + 10 FROM t", After: lost})
	r.WantRefusal(err, refusal.BadRequest, "is lost")

	// Progressive answers step over the gap.
	r.Flush(manifest.Sorted)
	r.Run("INSERT INTO t VALUES (1)")
	r.SetClock(r.Now().Add(time.Second))
	for request, more := (query.Request{SQL: scan, MaxStaleness: time.Hour, Progress: query.First}), true; more; {
		a, err := r.Try(request)
		r.Must(err)
		request, more = a.Answer.Refinement()
		if restored.Has(a.Answer.Snapshot.Seq) || !more && a.Rows[0] != "[2]" {
			t.Errorf("upload %d gave %v", a.Answer.Snapshot.Seq, a.Rows)
		}
	}

	// A clock that has been set back still does not lead behind the backup's own.
	r.SetClock(r.Now().Add(time.Hour))
	backup, lostLast := r.backup(), r.insert("INSERT INTO t VALUES (5)")
	h.SetClock(time.Unix(0, 0))
	r, _ = h.restore(backup)
	r.wantLost(scan, lost)
	r.wantLost(scan, lostLast)
	r.wantKept(scan, latest)
}

func TestBackupNamesADamagedFile(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (note TEXT)", "INSERT INTO t VALUES ('sorted')")
	h.Flush(manifest.Sorted)
	h.Run("INSERT INTO t VALUES ('still in the log')", "FROM t") // the files have been verified once
	for _, pattern := range []string{"tables/t1_*", "log/*.log"} {
		names, err := fs.Glob(os.DirFS(h.Dir), pattern)
		h.Must(err)
		found := filepath.Join(h.Dir, names[0])
		sound, err := os.ReadFile(found)
		h.Must(err)
		for _, damaged := range [][]byte{bytes.ReplaceAll(sound, []byte("s"), []byte("z")), sound[:30]} {
			h.Must(os.WriteFile(found, damaged, 0o600))
			var out bytes.Buffer
			failed := h.Backup(t.Context(), &out)
			_, refused := backup.Verify(&out)
			for _, err := range []error{failed, refused} {
				if err == nil || !strings.Contains(err.Error(), filepath.Base(found)) {
					t.Errorf("got %v, want it to name %s", err, found)
				}
			}
		}
		h.Must(os.WriteFile(found, sound, 0o600))
	}
}

func TestCloseWaitsForABackup(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	database, closed := h.DB, make(chan error, 1)
	h.DB = nil
	err := database.Backup(t.Context(), &interrupted{meanwhile: sync.OnceFunc(func() {
		go func() { closed <- database.Close() }()
		select {
		case err := <-closed:
			t.Fatal("the database closed under a backup, with", err)
		case <-time.After(100 * time.Millisecond):
		}
	})})
	if err != nil { // on a busy machine it may be over first
		h.WantRefusal(err, refusal.Unavailable, "shutting down")
	}
	h.Must(<-closed)
	h.WantRefusal(database.Backup(t.Context(), io.Discard), refusal.Unavailable, "shutting down")
}

func TestRestoreIsAllOrNothing(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT)", "INSERT INTO t VALUES (1)")
	h.Flush(manifest.Sorted)
	h.Run("INSERT INTO t VALUES (2)")
	backup, ctx := h.backup(), t.Context()
	h.Shut()
	h.Dir = t.TempDir()

	// What a crash would leave is refused.
	crashed := filepath.Join(t.TempDir(), "crashed")
	atEnd := readerFunc(func([]byte) (int, error) {
		return 0, cmp.Or(os.CopyFS(crashed, os.DirFS(h.Dir)), io.ErrClosedPipe)
	})
	_, err := local.Restore(ctx, io.MultiReader(bytes.NewReader(backup), atEnd), h.Dir, storage.Options{})
	if !errors.Is(err, io.ErrClosedPipe) {
		t.Fatal(err)
	}
	_, err = db.Open(ctx, crashed, db.Options{})
	if err == nil || !strings.Contains(err.Error(), "a restore into it has not finished") {
		t.Errorf("half a restore gave %v", err)
	}

	faulty := &disktest.FS{}
	for n := int64(1); ; n++ {
		entries, readErr := os.ReadDir(h.Dir)
		if readErr != nil || len(entries) > 0 {
			t.Fatalf("a restore that failed at call %d left %v, %v", n-1, entries, readErr)
		}
		faulty.FailAt(n)
		_, err := local.Restore(ctx, bytes.NewReader(backup), h.Dir, storage.Options{FS: faulty, Workers: 1})
		if err != nil && !errors.Is(err, disktest.ErrInjected) {
			t.Fatalf("call %d: %v", n, err)
		} else if err != nil {
			continue
		}
		// It may do without a call, such as the removal of a file that it has replaced.
		h.Reopen()
		h.WantRows("FROM t ORDER BY k", "[1] [2]")
		if h.Shut(); !faulty.FailAt(0) {
			return
		}
		h.Dir = t.TempDir()
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestRestoreChecksWhatTheManifestPromises(t *testing.T) {
	dbtest.Parallel(t)
	listed := map[schema.TableID][]manifest.Run{
		schema.Rejects.ID: {{Table: schema.Rejects.ID, Through: 1, Files: []tablefile.File{{Name: "../FORMAT"}}}},
	}
	for want, manifest := range map[string]*manifest.Manifest{
		`lacks table file "../FORMAT"`: {Sorted: 2, Tables: schema.NewTables(), Runs: listed},
		"ends at upload 1, but 2":      {Sorted: 1, Tables: schema.NewTables()},
	} {
		var file bytes.Buffer
		w, err := backup.NewWriter(&file, backup.Contents{Seq: 2, Manifest: manifest})
		if err != nil || w.Finish() != nil {
			t.Fatal(err)
		}
		_, err = local.Restore(t.Context(), &file, t.TempDir(), storage.Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func backupLeavesAndEntersACluster(t *testing.T) {
	h := open(t, db.Options{})
	h.writeSample()
	h.roam()
	backup, lost := h.backup(), h.insert("INSERT INTO reference VALUES (1)")
	r, restored := h.restore(backup)
	r.checkSample()
	r.Shut()

	h = open(t, db.Options{})
	_, err := cluster.Migrate(t.Context(), r.Dir, *h.Cluster())
	h.Must(err)
	if seq := h.insert("CREATE TABLE later (k BIGINT)"); seq != restored.Restore+1 {
		t.Errorf("the cluster went on with %d after %+v", seq, restored)
	}
	h.Run("INSERT INTO later VALUES (7)")
	for range 2 {
		h.checkSample()
		h.wantLost("FROM reference", lost)
		h.Flush(manifest.Authority)
		h.roam()
		h.WantRows("FROM later", "[7]")
	}
}
