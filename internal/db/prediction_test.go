package db_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// slowFiles takes far longer over a table file than any model would guess.
type slowFiles struct{ disk.OS }

func (fs slowFiles) Open(path string, flag int) (disk.File, error) {
	if flag == disk.Create && strings.HasSuffix(path, ".parquet") {
		time.Sleep(300 * time.Millisecond)
	}
	return fs.OS.Open(path, flag)
}

// Uploads are refused by this prediction, so one that is far too long would stall them.
func TestSlowSortIsLearnedOnce(t *testing.T) {
	h := open(t, db.Options{Store: storage.Options{FS: slowFiles{}}}, "CREATE TABLE t (k BIGINT)")
	for range 2 {
		h.Send(db.UploadOptions{}, "t", "k\n1")
		h.Flush(manifest.Sorted)
	}
	sorts := h.Pipeline().Journal().Recent
	if len(sorts) != 2 || sorts[1].Predicted > sorts[0].Took*3/2 {
		t.Errorf("the second of two like sorts must be predicted from the first: %+v", sorts)
	}
}
