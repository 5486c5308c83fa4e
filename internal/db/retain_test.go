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
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), "t-") {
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
	if kept := h.tableFiles(); !slices.Equal(kept, before) {
		t.Errorf("for the history, the files went from %v to %v", before, kept)
	}
	h.Run("ALTER TABLE events SET (retain = '', history = '1h')")
	h.SetClock(h.Now().Add(70 * time.Minute))
	h.Flush(manifest.Authority)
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
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '1d' WHERE u = 1)`:   "no column",
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '' WHERE t IS NULL)`: "does not have this one",
		`(n BIGINT) WITH (retain = '1d' WHERE n = 1)`:                    "needs the time option",
		`(t TIMESTAMPTZ) WITH (retain = '1d')`:                           "needs the time option",
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '30')`:               "is not a duration",
		`(t TIMESTAMPTZ) WITH (time = 't', retain = '0')`:                "retain",
	} {
		h.Refuse("CREATE TABLE other "+options, refusal.BadSQL, why)
	}
	h.Refuse("ALTER TABLE events SET (time = '')", refusal.BadSQL, "needs the time option")
}

func TestRetentionWithAConditionRewritesEachFileOnce(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Store: storage.Options{FileBytes: 4 << 10}}, `CREATE TABLE lines (level TEXT, t TIMESTAMPTZ)
		WITH (time = 't', retain = '90d', retain = '3d' WHERE level IN ('debug', 'trace'))`)
	h.Run(`INSERT INTO lines SELECT ['debug', 'info', NULL][1 + i % 3], '` + h.Now().Format(time.RFC3339) +
		`'::TIMESTAMPTZ - to_hours(i // 3) FROM range(7200) r(i)`)
	const counts = "SELECT level, count(*) FROM lines GROUP BY 1 ORDER BY 1"
	const files = "SELECT file FROM hitherto.storage WHERE table_name = 'lines' AND stage <> 'history'"
	h.Flush(manifest.Authority)
	h.WantRows(counts, `["debug",73] ["info",2161] [null,2161]`)

	before := h.Query(files).Rows
	h.SetClock(h.Now().Add(2 * time.Hour))
	h.Must(h.Pipeline().Advance(t.Context(), schedule.ExpireOnce()))
	h.Run("ALTER TABLE lines RENAME level TO severity", "ALTER TABLE lines RENAME severity TO level")
	h.wantAtEachStage(counts, `["debug",71] ["info",2159] [null,2159]`)
	written := slices.DeleteFunc(h.Query(files).Rows, func(file string) bool { return slices.Contains(before, file) })
	if len(written) > 6 || len(before) < 30 {
		t.Errorf("an expiry has had %d of %d files rewritten", len(written), len(before))
	}

	h.Refuse("ALTER TABLE lines DROP level", refusal.BadSQL, "retain")
	h.Run("ALTER TABLE lines SET (retain = '', retain = '1d' WHERE level = 'info')")
	h.SetClock(h.Now().Add(1000 * time.Hour))
	h.Must(h.Pipeline().Advance(t.Context(), schedule.ExpireOnce()))
	h.Run("ALTER TABLE lines SET (retain = '' WHERE level = 'info', retain = '' WHERE level IN ('trace', 'debug'))",
		"ALTER TABLE lines DROP level")
	h.wantAtEachStage("SELECT count(*) FROM lines", "[2159]")
}

func TestKeyDoesNotComeBackWhenItsRowExpires(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, `CREATE TABLE jobs (id BIGINT PRIMARY KEY, state TEXT, t TIMESTAMPTZ)
		WITH (time = 't', wins = 'upload', retain = '30d', retain = '1h' WHERE state = 'done')`)
	h.Send(db.UploadOptions{}, "jobs",
		"id,state,t\n1,running,\n2,running,2006-03-15T10:00Z\n3,running,2006-03-15T10:00Z")
	h.Flush(manifest.Authority)
	for _, row := range []string{"1,running,2005-01-01T00:00Z", "2,done,2006-03-15T11:00Z"} {
		h.Send(db.UploadOptions{}, "jobs", "id,state,t\n"+row)
		h.Flush(manifest.Sorted)
	}
	h.Must(h.Pipeline().Advance(t.Context(), schedule.ExpireOnce()))
	h.WantRows("SELECT id FROM jobs WHERE id = 2", "")
	h.WantRows("INSERT INTO jobs (id) VALUES (1), (3) ON CONFLICT DO NOTHING RETURNING id", "[1]")
	h.wantAtEachStage("SELECT id FROM jobs ORDER BY 1", "[1] [3]")
}
