package query_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// readCounter counts the server's own reads of files.
type readCounter struct {
	disk.OS
	reads atomic.Int64
}

type countedFile struct {
	disk.File
	reads *atomic.Int64
}

func (c *readCounter) Open(path string, flag int) (disk.File, error) {
	f, err := c.OS.Open(path, flag)
	return countedFile{f, &c.reads}, err
}

func (f countedFile) ReadAt(b []byte, offset int64) (int, error) {
	f.reads.Add(1)
	return f.File.ReadAt(b, offset)
}

func TestLastRowsAreKeptByTheirSize(t *testing.T) {
	dbtest.Parallel(t)
	var gauges []string
	for i := range 10 {
		gauges = append(gauges, fmt.Sprint("g", i))
	}
	fs := &readCounter{}
	h := open(t, db.Options{Store: storage.Options{FS: fs, CacheBytes: 64 << 10}},
		"CREATE TABLE t WITH (source = 'host', time = 'ts') AS SELECT 'h' || range % 2 AS host, to_timestamp(range) "+
			"AS ts, range AS "+strings.Join(gauges, ", range AS ")+" FROM range(1000)")
	h.Flush(manifest.Authority)
	dashboard := func() (reads int64) {
		before := fs.reads.Load()
		for _, gauge := range gauges {
			h.WantRows("SELECT arg_max("+gauge+", ts) FROM t GROUP BY host ORDER BY 1", "[998] [999]")
		}
		return fs.reads.Load() - before
	}
	first, second := dashboard(), dashboard()
	if first == 0 || second > 0 {
		t.Errorf("a panel for each gauge takes %d reads, and then %d", first, second)
	}
	if h.Query("SELECT g0, max(ts) FROM t GROUP BY g0").Answer.Stats.Skipped > 0 {
		t.Error("last rows are kept that are larger than the cache")
	}
}
