package disk_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/storage/disk"
)

func TestOnlyOldDraftsOfAPathAreRemoved(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		of    string
		hours time.Duration
		stays bool
	}{{"ours", 25, false}, {"ours", 23, true}, {"theirs", 25, true}} {
		d, err := disk.NewDraft(filepath.Join(dir, c.of))
		if err == nil {
			err = errors.Join(d.Close(), os.Chtimes(d.Name(), time.Time{}, time.Now().Add(-c.hours*time.Hour)))
		}
		if err != nil {
			t.Fatal(err)
		}
		disk.RemoveOldDrafts(filepath.Join(dir, "ours"))
		if _, err := os.Stat(d.Name()); (err == nil) != c.stays {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
