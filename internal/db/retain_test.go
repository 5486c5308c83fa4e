package db_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

const createEvents = `CREATE TABLE events (host TEXT, n BIGINT, "at" TIMESTAMPTZ) WITH (source = 'host', time = 'at', retain = '1d')`

// addEvent adds one of some age.
func (h *harness) addEvent(n int, age time.Duration) {
	h.t.Helper()
	h.exec(fmt.Sprintf("INSERT INTO events VALUES ('m1', %d, '%s')", n, h.now().Add(-age).Format(time.RFC3339)))
}

// expire does that, and no fold.
func (h *harness) expire() {
	h.t.Helper()
	h.flush(manifest.Sorted)
	h.must(h.Pipeline().Advance(h.t.Context(), schedule.ExpireOnce()))
}

func TestExpiryHasASeqOfItsOwn(t *testing.T) {
	h := open(t, db.Options{}, createEvents, "INSERT INTO events VALUES ('m1', 0, NULL)")
	const all = "SELECT n FROM events ORDER BY n"
	h.addEvent(1, 23*time.Hour)
	h.addEvent(2, time.Hour)
	h.flush(manifest.Authority)
	before := h.query(all)

	// Time alone changes no answer, so neither does it change that of a snapshot.
	h.setClock(h.now().Add(2 * time.Hour))
	h.wantRows(all, "[0] [1] [2]")
	h.expire()
	after := h.query(all)
	if got := strings.Join(after.rows, " "); got != "[0] [2]" || after.Answer.Snapshot.Seq != before.Answer.Snapshot.Seq+1 {
		t.Errorf("got %s at %d, after %d", got, after.Answer.Snapshot.Seq, before.Answer.Snapshot.Seq)
	}
	if toJSON(after.listed()) != toJSON(before.listed()) {
		t.Errorf("the expiry vouched for a source: %v", after.listed())
	}

	// A row that comes too old stays until the next expiry.
	h.addEvent(3, 48*time.Hour)
	stale, err := h.try(query.Request{SQL: all, MaxStaleness: time.Hour, Progress: query.First})
	if h.must(err); stale.Answer.Snapshot.Seq != before.Answer.Snapshot.Seq || !slices.Equal(stale.rows, before.rows) {
		t.Errorf("the snapshot before it is now %v, at %d", stale.rows, stale.Answer.Snapshot.Seq)
	}
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Merged} {
		h.reopen()
		h.wantRows(all, "[0] [2] [3]")
		h.flush(stage)
	}
	h.flush(manifest.Authority)
	h.wantRows(all, "[0] [2]")
}

func TestLongerRetentionBringsNothingBack(t *testing.T) {
	h := open(t, db.Options{}, createEvents)
	h.addEvent(1, 48*time.Hour)
	h.expire()
	h.exec("ALTER TABLE events SET (retain = '')")
	h.addEvent(2, 48*time.Hour)
	h.wantRows("SELECT n FROM events", "[2]")
	h.flush(manifest.Authority)
	h.wantRows("SELECT n FROM events", "[2]")
}

func (h *harness) tableFiles() (names []string) {
	h.reopen() // which waits for what is being removed
	h.must(filepath.WalkDir(filepath.Join(h.dir, "tables"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, entry.Name())
		}
		return err
	}))
	return names
}

func TestExpiredFilesGoWithoutBeingRewritten(t *testing.T) {
	h := open(t, db.Options{Store: storage.Options{FileBytes: 1}}, createEvents)
	for n := range 6 {
		h.addEvent(n, time.Duration(20-n)*time.Hour)
		h.flush(manifest.Authority)
	}
	before := h.tableFiles()
	h.setClock(h.now().Add(7*time.Hour + time.Minute))
	h.flush(manifest.Authority)
	h.wantRows("SELECT n FROM events ORDER BY n", "[4] [5]")
	after := h.tableFiles()
	if len(after) != len(before)-4 || slices.ContainsFunc(after, func(name string) bool { return !slices.Contains(before, name) }) {
		t.Errorf("the files went from %v to %v", before, after)
	}
}

func TestWatchesSeeRowsExpire(t *testing.T) {
	h := open(t, db.Options{}, createEvents)
	h.addEvent(1, 23*time.Hour)
	h.addEvent(2, time.Hour)
	compiled, general := h.watch("SELECT sum(n) FROM events", "", 0), h.watch("SELECT count(DISTINCT n) FROM events", "", 0)
	compiled.want("[[3]]")
	general.want("[[2]]")
	h.setClock(h.now().Add(2 * time.Hour))
	h.expire()
	compiled.want("[[2]]")
	general.want("[[1]]")
}

func TestWrongRetention(t *testing.T) {
	h := open(t, db.Options{}, createEvents)
	for options, why := range map[string]string{
		`(k BIGINT PRIMARY KEY, t TIMESTAMPTZ) WITH (time = 't', retain = '1d')`: "for tables with no key",
		`(t TIMESTAMPTZ) WITH (retain = '1d')`:                                   "needs the time option",
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '30')`:                       "is not a duration",
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '0')`:                        "retain",
	} {
		h.refuse("CREATE TABLE other "+options, refusal.BadSQL, why)
	}
	h.refuse("ALTER TABLE events SET (time = '')", refusal.BadSQL, "needs the time option")
}
