package db_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

const notesTable = "CREATE TABLE notes (host TEXT, note TEXT) WITH (source = 'host')"

// takes reports whether a note of so many bytes is stored. It must be refused only as too much.
func (h *harness) takes(p pace.Priority, bytes int) bool {
	h.T.Helper()
	_, err := h.Upload(db.UploadOptions{Source: "a", Priority: p}, "notes", "note\n"+strings.Repeat("x", bytes))
	if err != nil {
		h.WantRefusal(err, refusal.Overloaded, "")
	}
	return err == nil
}

func TestFullLogRefusesByPriority(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Store: storage.Options{BacklogBytes: 1 << 20}}, notesTable)
	for _, p := range []pace.Priority{pace.Low, pace.Normal, pace.High} {
		taken := 0
		for taken < 20 && h.takes(p, 64<<10) {
			taken++
		}
		if taken != 8 {
			t.Errorf("%s priority had room for %d more", p, taken)
		}
	}
	h.Send(db.UploadOptions{Source: "a", Priority: pace.Low}) // a heartbeat
	h.Flush(manifest.Sorted)
	if !h.takes(pace.Low, 1) {
		t.Error("it is still refused")
	}
}

func TestPipelineRefusesByPriority(t *testing.T) {
	dbtest.Parallel(t)
	stuck := func(schedule.State) []schedule.Step { return nil }
	h := open(t, db.Options{Store: storage.Options{Policy: stuck}}, notesTable)
	// In a cluster, what one server takes has to make room for the lesser uploads of another.
	lesser := h
	if h.Peer != nil {
		lesser = &harness{Harness: h.Peer}
	}
	for range 2 * schedule.MaxFanIn {
		h.takes(pace.Normal, 1)
		h.Flush(manifest.Sorted)
	}
	h.Must(errors.Join(h.Pipeline().Resume(t.Context()), lesser.Pipeline().Resume(t.Context())))
	until := func(what string, done func() bool) {
		t.Helper()
		eventually(t, func() error {
			if !done() {
				return fmt.Errorf("never: %s", what)
			}
			return nil
		})
	}
	until("low is refused", func() bool { return len(lesser.Pipeline().Refusals(pace.Low)) > 0 })
	if lesser.takes(pace.Low, 1) || !h.takes(pace.Normal, 80_000) {
		t.Fatal("low is not the first to be refused")
	}
	refusing := lesser.Status().Refusing
	if fmt.Sprint(refusing) != "[table notes has 32 update files (low priority only)]" {
		t.Errorf("the status says %q", refusing)
	}
	// The pipeline gets no further, and still low uploads get an eighth of what the others have sent.
	until("low gets its share", func() bool { return lesser.takes(pace.Low, 6000) })
	if !lesser.takes(pace.Low, 6000) || lesser.takes(pace.Low, 6000) {
		t.Error("that was not its share")
	}
}

func TestUploadsOfAllPrioritiesArrive(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, notesTable)
	const senders, uploads = 9, 6
	var all sync.WaitGroup
	for i := range senders {
		all.Go(func() {
			options := db.UploadOptions{Source: fmt.Sprint(i), Stream: "s", Priority: pace.Low + pace.Priority(i%3)}
			for n := range uploads {
				// Some are light enough to join any group, and some have to lead one.
				rows := strings.Repeat(strings.Repeat("x", 99)+"\n", []int{1, 15_000, 50_000}[(n+i/3)%3])
				options.Batch++
				if _, err := h.Upload(options, "notes", "note\n"+rows); err != nil {
					t.Error(err)
				}
			}
		})
	}
	all.Wait()
	h.Reopen()
	h.WantRows("SELECT count(*), min(n), max(n) FROM (SELECT count(*) AS n FROM notes GROUP BY host)",
		"[9,130002,130002]")
}
