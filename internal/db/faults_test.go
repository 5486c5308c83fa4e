package db_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/disk/disktest"
)

// TestEachWriteFailsInTurn runs one script again and again, with another call to the disk failing each time.
func TestEachWriteFailsInTurn(t *testing.T) {
	for failAt, reached := int64(1), true; reached; failAt++ {
		t.Run(fmt.Sprint(failAt), func(t *testing.T) {
			fs := &disktest.FS{}
			h := open(t, db.Options{Store: store.Options{FS: fs}}, "CREATE TABLE t (s TEXT, k BIGINT, PRIMARY KEY (s, k)) WITH (source = 's')")
			fs.FailAt(failAt)
			var want []string
			for k, stage := range []catalog.Stage{catalog.Sorted, catalog.Merged, catalog.Authority} {
				source := fmt.Sprint("s", k)
				if _, err := h.upload(db.UploadOptions{Source: source}, "t", fmt.Sprint("k\n", k)); err == nil {
					want = append(want, toJSON([]string{source}))
				} else {
					h.wantRefusal(err, refusal.Unavailable, "cannot write to its disk: "+disktest.ErrInjected.Error())
				}
				_ = h.Pipeline().Flush(t.Context(), stage) // it may be what fails
			}
			reached = fs.FailAt(0)
			for range 2 {
				h.wantRows("SELECT s FROM t ORDER BY s", strings.Join(want, " "))
				h.wantRows("SELECT source FROM hitherto.sources ORDER BY 1", strings.Join(want, " "))
				h.flush(catalog.Authority)
				h.reopen()
			}
		})
	}
}

func TestBacklogRefusesUploadsUntilSorted(t *testing.T) {
	h := open(t, db.Options{Store: store.Options{BacklogBytes: 1}})
	first := db.UploadOptions{Source: "a", Stream: "s", Batch: 1}
	h.send(first)
	_, err := h.upload(db.UploadOptions{Source: "b"})
	h.wantRefusal(err, refusal.Overloaded, "waiting to be sorted")
	if !h.send(first).Duplicate {
		t.Error("a retry was not recognised")
	}
	h.flush(catalog.Sorted)
	h.send(db.UploadOptions{Source: "b"})
}
