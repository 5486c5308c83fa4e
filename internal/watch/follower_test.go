package watch_test

import (
	"context"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// slowLog has the next read of the write-ahead log call a function first, and fail with its error.
type slowLog struct {
	disk.OS
	before atomic.Pointer[func() error]
}

func (fs *slowLog) Open(path string, flag int) (disk.File, error) {
	file, err := fs.OS.Open(path, flag)
	if err == nil && strings.HasSuffix(path, ".log") {
		file = slowSegment{file, fs}
	}
	return file, err
}

type slowSegment struct {
	disk.File
	fs *slowLog
}

func (s slowSegment) ReadAt(p []byte, offset int64) (int, error) {
	if before := s.fs.before.Swap(nil); before != nil {
		if err := (*before)(); err != nil {
			return 0, err
		}
	}
	return s.File.ReadAt(p, offset)
}

func openSlowLog(t *testing.T) (*harness, *slowLog) {
	fs := &slowLog{}
	h := open(t, db.Options{Store: storage.Options{FS: fs}}, append(marketTables,
		"INSERT INTO prices VALUES ('S1', 'f', 10, 1, 'USD')", "INSERT INTO fx VALUES ('USD', 1), ('EUR', 2)",
		"INSERT INTO holdings VALUES ('a', 'S1', 5)")...)
	h.Flush(manifest.Authority) // so that only what follows is read from the log
	return h, fs
}

// wantThroughStall is Want, but lets a machine be so slow that the hub has by now said that it is out of touch.
func (h *harness) wantThroughStall(s dbtest.Subscription, rows string) (got bool) {
	h.T.Helper()
	e := s.Event()
	if e.Value == nil && !h.Watches().OutOfTouch() || e.Value != nil && string(e.Value.Rows) != rows {
		h.T.Fatalf("%s got %+v, %q, want %s", s.SQL, e.Value, e.Degraded, rows)
	}
	return e.Value != nil
}

func TestReadThatBlocksHoldsUpNoOtherWatch(t *testing.T) {
	dbtest.Parallel(t)
	h, fs := openSlowLog(t)
	const worth, rates = "SELECT sum(price) FROM prices", "SELECT sum(rate) FROM fx"
	stalled, unread, leaving := h.Subscribe(worth, "", 0), h.Subscribe(rates, "", 0), h.Subscribe("FROM fx", "", 0)
	stalled.Want("[[10]]")

	blocked, released := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	fs.before.Store(new(func() error {
		close(blocked)
		<-released
		return t.Context().Err()
	}))
	h.setPrice("S1", 11)
	<-blocked

	h.wantThroughStall(unread, "[[3]]")
	if leaving.Close(); h.Watches().Stats().Watches != 2 {
		t.Errorf("got %+v", h.Watches().Stats())
	}
	// A new watch starts from a snapshot that the hub has not come to.
	h.Run("INSERT INTO holdings VALUES ('a', 'S1', 6)", "INSERT INTO holdings VALUES ('a', 'S1', 7)")
	fresh := h.Subscribe("SELECT sum(shares) FROM holdings", "", 0)
	served := h.wantThroughStall(fresh, "[[7]]")
	// One who joins a watch must not be given the value from before its own upload.
	joiner := h.Subscribe(worth, "", 0)
	over, cancel := context.WithCancel(t.Context())
	cancel()
	if e, _ := joiner.Next(over); e.Value != nil {
		t.Errorf("got %s before the upload was read", e.Value.Rows)
	}

	release()
	for h.Watches().OutOfTouch() {
		runtime.Gosched()
	}
	stalled.Want("[[11]]")
	joiner.Want("[[11]]")
	if !served {
		fresh.Want("[[7]]")
	}
	fresh.WantQuiet()
	for _, shares := range []string{"8", "9"} {
		h.Run("INSERT INTO holdings VALUES ('a', 'S1', " + shares + ")")
		fresh.Want("[[" + shares + "]]")
	}
}

func TestReadThatFailsHasTheQueriesRunAgain(t *testing.T) {
	dbtest.Parallel(t)
	h, fs := openSlowLog(t)
	h.Run("INSERT INTO perimeter VALUES ('s1', 1, 0), ('s2', 1, 0)")
	// One needs the rows, and the other only who sent them.
	for _, c := range [][3]string{
		{"SELECT sum(price) FROM prices", "INSERT INTO prices VALUES ('S1', 'f', 2, 1, 'USD')", "[[10]]"},
		{"SELECT median(x) FROM perimeter WHERE sensor = 's1'", "INSERT INTO perimeter VALUES ('s1', 2, 0)", "[[1]]"},
	} {
		s := h.Subscribe(c[0], "", 0)
		s.Want(c[2])
		fs.before.Store(new(func() error { return os.ErrPermission }))
		h.Run(c[1])
		if s.Want("[[2]]"); fs.before.Load() != nil {
			t.Errorf("%s: no read failed", s.SQL)
		}
	}
}
