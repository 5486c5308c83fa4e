package db_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const createEvents = `CREATE TABLE events (host TEXT, n BIGINT, "at" TIMESTAMPTZ) WITH (source = 'host', ` +
	`time = 'at', retain = '1d')`

// addEvent adds one of some age.
func (h *harness) addEvent(n int, age time.Duration) {
	h.T.Helper()
	h.Run(fmt.Sprintf("INSERT INTO events VALUES ('m1', %d, '%s')", n, h.Now().Add(-age).Format(time.RFC3339)))
}

// expire does that, and no fold.
func (h *harness) expire() {
	h.T.Helper()
	h.Flush(manifest.Sorted)
	h.Must(h.Pipeline().Advance(h.T.Context(), schedule.ExpireOnce()))
}

func TestExpiryHasASeqOfItsOwn(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createEvents, "INSERT INTO events VALUES ('m1', 0, NULL)")
	const all = "SELECT n FROM events ORDER BY n"
	h.addEvent(1, 23*time.Hour)
	h.addEvent(2, time.Hour)
	h.Flush(manifest.Authority)
	before := h.Query(all)

	// Time alone changes no answer, so neither does it change that of a snapshot.
	h.SetClock(h.Now().Add(2 * time.Hour))
	h.WantRows(all, "[0] [1] [2]")
	h.expire()
	after := h.Query(all)
	got := strings.Join(after.Rows, " ")
	if got != "[0] [2]" || after.Answer.Snapshot.Seq != before.Answer.Snapshot.Seq+1 {
		t.Errorf("got %s at %d, after %d", got, after.Answer.Snapshot.Seq, before.Answer.Snapshot.Seq)
	}
	if dbtest.JSON(after.Listed()) != dbtest.JSON(before.Listed()) {
		t.Errorf("the expiry vouched for a source: %v", after.Listed())
	}

	// A row that comes too old stays until the next expiry.
	h.addEvent(3, 48*time.Hour)
	stale, err := h.Try(query.Request{SQL: all, MaxStaleness: time.Hour, Progress: query.First})
	h.Must(err)
	if stale.Answer.Snapshot.Seq != before.Answer.Snapshot.Seq || !slices.Equal(stale.Rows, before.Rows) {
		t.Errorf("the snapshot before it is now %v, at %d", stale.Rows, stale.Answer.Snapshot.Seq)
	}
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged} {
		h.Reopen()
		h.WantRows(all, "[0] [2] [3]")
		h.Flush(stage)
	}
	h.Flush(manifest.Authority)
	h.WantRows(all, "[0] [2]")
}

func TestLongerRetentionBringsNothingBack(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createEvents)
	h.addEvent(1, 48*time.Hour)
	h.expire()
	h.Run("ALTER TABLE events SET (retain = '')")
	h.addEvent(2, 48*time.Hour)
	h.WantRows("SELECT n FROM events", "[2]")
	h.Flush(manifest.Authority)
	h.WantRows("SELECT n FROM events", "[2]")
}

func (h *harness) tableFiles() (names []string) {
	h.Reopen() // which waits for what is being removed
	h.Must(filepath.WalkDir(filepath.Join(h.Dir, "tables"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

func TestExpiredFilesGoWithoutBeingRewritten(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Store: storage.Options{FileBytes: 1}}, createEvents)
	for n := range 6 {
		h.addEvent(n, time.Duration(20-n)*time.Hour)
		h.Flush(manifest.Authority)
	}
	before := h.tableFiles()
	h.SetClock(h.Now().Add(7*time.Hour + time.Minute))
	h.Flush(manifest.Authority)
	h.WantRows("SELECT n FROM events ORDER BY n", "[4] [5]")
	after := h.tableFiles()
	if len(after) != len(before)-4 ||
		slices.ContainsFunc(after, func(name string) bool { return !slices.Contains(before, name) }) {
		t.Errorf("the files went from %v to %v", before, after)
	}
}

func TestWatchesSeeRowsExpire(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createEvents)
	h.addEvent(1, 23*time.Hour)
	h.addEvent(2, time.Hour)
	compiled, general :=
		h.Subscribe("SELECT sum(n) FROM events", "", 0), h.Subscribe("SELECT count(DISTINCT n) FROM events", "", 0)
	compiled.Want("[[3]]")
	general.Want("[[2]]")
	h.SetClock(h.Now().Add(2 * time.Hour))
	h.expire()
	compiled.Want("[[2]]")
	general.Want("[[1]]")
}

func TestWrongRetention(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, createEvents)
	for options, why := range map[string]string{
		`(k BIGINT PRIMARY KEY, t TIMESTAMPTZ) WITH (time = 't', retain = '1d')`: "for tables with no key",
		`(t TIMESTAMPTZ) WITH (retain = '1d')`:                                   "needs the time option",
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '30')`:                       "is not a duration",
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '0')`:                        "retain",
	} {
		h.Refuse("CREATE TABLE other "+options, refusal.BadSQL, why)
	}
	h.Refuse("ALTER TABLE events SET (time = '')", refusal.BadSQL, "needs the time option")
}
