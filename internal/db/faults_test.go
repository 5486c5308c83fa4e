package db_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

// TestEachWriteFailsInTurn runs one script again and again, with another call to the disk failing each time.
// The store's own tests restart after each such failure.
func TestEachWriteFailsInTurn(t *testing.T) {
	dbtest.Parallel(t)
	fs := &disktest.FS{}
	h := open(t, db.Options{Store: storage.Options{FS: fs}},
		"CREATE TABLE t (s TEXT, k BIGINT, PRIMARY KEY (s, k)) WITH (source = 's')")
	var want []string
	check := func() {
		h.WantRows("SELECT s FROM t ORDER BY s", strings.Join(want, " "))
		h.WantRows("SELECT source FROM hitherto.sources ORDER BY 1", strings.Join(want, " "))
		h.Flush(manifest.Authority)
	}
	for failAt, reached := int64(1), true; reached && !t.Failed(); failAt++ {
		fs.FailAt(failAt)
		for k, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged, manifest.Authority} {
			source := fmt.Sprintf("s%03d-%d", failAt, k)
			if _, err := h.Upload(db.UploadOptions{Source: source}, "t", fmt.Sprint("k\n", k)); err == nil {
				want = append(want, dbtest.JSON([]string{source}))
			} else {
				h.WantRefusal(err, refusal.Unavailable, "cannot write to its disk: "+disktest.ErrInjected.Error())
			}
			_ = h.Pipeline().Flush(t.Context(), stage) // it may be what fails
		}
		reached = fs.FailAt(0)
		check()
	}
	h.Reopen()
	check()
}

// TestCutOffUploadIsRefused breaks the input off between two zstd frames, where it could also have ended.
func TestCutOffUploadIsRefused(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT)")
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	h.Must(err)
	u, err := h.NewUpload(db.UploadOptions{})
	h.Must(err)
	defer u.Close()
	frame := bytes.NewReader(encoder.EncodeAll([]byte("k\n1\n"), nil))
	h.WantRefusal(u.AddRows("t", format.CSV, charset.UTF8,
		io.MultiReader(frame, iotest.ErrReader(io.ErrUnexpectedEOF))), refusal.BadRequest, "cut off")
}

func TestDamagedTableHoldsUpNoOther(t *testing.T) {
	dbtest.Parallel(t)
	// The damaged table comes first, and there is one worker.
	h := open(t, db.Options{Store: storage.Options{Workers: 1}}, "CREATE TABLE bad (k BIGINT PRIMARY KEY)",
		"CREATE TABLE good (k BIGINT PRIMARY KEY)")
	for range 2 {
		h.Run("INSERT INTO bad VALUES (1)", "INSERT INTO good VALUES (1)")
		h.Flush(manifest.Sorted)
	}
	name := strings.Trim(h.Query("SELECT file FROM hitherto.storage WHERE table_name = 'bad'").Rows[0], `["]`)
	h.Must(os.Truncate(filepath.Join(h.Dir, "tables", name), 10))
	h.SetClock(h.Now().Add(time.Hour))
	h.Must(h.Pipeline().Resume(t.Context()))
	for tries := 0; len(h.Query("FROM hitherto.storage WHERE table_name = 'good' AND stage = 'authority'").Rows) ==
		0; tries++ {
		if time.Sleep(50 * time.Millisecond); tries == 1000 {
			t.Fatal("the good table was never folded")
		}
	}
	h.WantRefusal(h.Status().Failure, refusal.Internal, "table bad")
}

func TestStepsGoOnAroundADamagedFile(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT)")
	for range 20 {
		h.Run("INSERT INTO t VALUES (1)")
		h.Flush(manifest.Sorted)
	}
	path := filepath.Join(h.Dir, "tables",
		strings.Trim(h.Query("SELECT file FROM hitherto.storage WHERE table_name = 't' ORDER BY first_seq").Rows[10],
			`["]`))
	content, err := os.ReadFile(path)
	h.Must(err)
	h.Must(os.Remove(path))
	h.Refuse("FROM t", refusal.Internal, "is missing")
	h.Must(h.Pipeline().Advance(t.Context(), schedule.Default))
	h.WantRows("SELECT count(*) < 16 FROM hitherto.storage WHERE table_name = 't'", "[true]")
	h.Flush(manifest.Authority)
	h.WantRows("SELECT DISTINCT stage FROM hitherto.storage WHERE table_name = 't'", `["authority"]`)
	h.Refuse("FROM t", refusal.Internal, "is missing")

	h.Must(os.WriteFile(path, content, 0o600))
	h.Flush(manifest.Authority)
	h.WantRows("SELECT count(*) FROM t", "[20]")
}

func TestUploadCanLeaveAShutGate(t *testing.T) {
	dbtest.Parallel(t)
	const endless = "SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1"
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	ctx, cancel := context.WithCancel(t.Context())
	var altering sync.WaitGroup
	defer altering.Wait()
	defer cancel()
	altering.Go(func() {
		_, err := h.Exec(ctx, query.Request{SQL: "ALTER TABLE t ALTER k TYPE TEXT USING (" + endless + ")"}, time.Hour)
		if err == nil {
			t.Error("an endless ALTER ended")
		}
	})
	// An upload succeeds until the ALTER has shut the gate.
	var err error
	for err == nil {
		var result *db.Result
		if result, err = h.Exec(t.Context(), query.Request{SQL: "INSERT INTO t VALUES (1)"}, time.Second); err == nil {
			result.Close()
		}
	}
	h.WantRefusal(err, refusal.Timeout, "timeout")
}

func TestBacklogRefusesUploadsUntilSorted(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Store: storage.Options{BacklogBytes: 1}})
	first := db.UploadOptions{Source: "a", Stream: "s", Batch: 1}
	h.Send(first)
	_, err := h.Upload(db.UploadOptions{Source: "b"})
	h.WantRefusal(err, refusal.Overloaded, "waiting to be sorted")
	if !h.Send(first).Duplicate {
		t.Error("a retry was not recognised")
	}
	h.Flush(manifest.Sorted)
	h.Send(db.UploadOptions{Source: "b"})
}
