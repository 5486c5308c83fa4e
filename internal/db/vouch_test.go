package db_test

import (
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/recency"
)

const (
	recencies      = "SELECT source, strftime(recency, '%d %H:%M'), state FROM hitherto.sources ORDER BY 1"
	tableRecencies = "SELECT source, table_name, strftime(recency, '%d %H:%M'), " +
		"basis FROM hitherto.source_tables ORDER BY 1, 2"
)

func openVouching(t *testing.T) *harness {
	return open(t, db.Options{}, dbtest.ActivityTable,
		"CREATE TABLE notes (host TEXT, n BIGINT) WITH (source = 'host')",
		"INSERT INTO activity VALUES ('m1', 'idle', '2006-03-01 12:00:00Z')")
}

func TestQuarantinedRowIsNoReasonToVouchForNow(t *testing.T) {
	dbtest.Parallel(t)
	h := openVouching(t)
	h.Send(db.UploadOptions{Source: "m1", Quarantine: true}, "activity",
		"value,event_time\noff,2006-03-02 12:00:00", "notes", "n\n1")
	h.WantRows(tableRecencies, `["m1","activity","01 12:00","assumed"] ["m1","notes","15 20:41","assumed"]`)
	h.Send(db.UploadOptions{Source: "m2", Quarantine: true}, "notes", "n\nx")
	h.WantRows(recencies, `["m1","01 12:00","reporting"] ["m2",null,"reporting"]`)
}

func TestCopiedRowsVouchForNobody(t *testing.T) {
	dbtest.Parallel(t)
	h := openVouching(t)
	_, err := h.Retire(t.Context(), []string{"m1"})
	h.Must(err)
	h.Run("INSERT INTO notes SELECT mach_id, 1 FROM activity UNION SELECT 'new', 2")
	h.WantRows(recencies, `["m1","01 12:00","retired"] ["new",null,"reporting"]`)
	h.Run("CREATE TABLE typed (host TEXT)", "INSERT INTO typed VALUES ('new')",
		"INSERT INTO notes SELECT host, 3 FROM typed")
	h.WantRows(recencies, `["m1","01 12:00","retired"] ["new","15 20:41","reporting"]`)
}

func TestRecencyFollowsAClockThatIsSetBack(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	right := h.Now()
	for _, clock := range []time.Time{right.Add(24 * time.Hour), right} {
		h.SetClock(clock)
		h.Send(db.UploadOptions{Source: "open", Interval: time.Minute})
		h.Send(db.UploadOptions{Source: "plain"})
	}
	h.WantRows(recencies, `["open","15 20:41","reporting"] ["plain","15 20:41","reporting"]`)
}

func TestRecencyByAClockThatWasWrongIsNotBelieved(t *testing.T) {
	dbtest.Parallel(t)
	h := openFleet(t)
	right := h.Now()
	h.SetClock(right.Add(24 * time.Hour))
	h.Send(from("dead"))
	h.Send(from("quiet"))
	h.SetClock(right)
	h.Send(db.UploadOptions{Source: "quiet", Through: new(recency.Never)})
	h.WantRows(recencies, `["dead",null,"reporting"] ["quiet",null,"reporting"]`)
	h.WantRows("SELECT count(recency) FROM hitherto.source_tables", "[0]")
	h.wantReport("FROM errs", "dead@never quiet@never")
}

func TestProblemStandsUntilTheNextUpload(t *testing.T) {
	dbtest.Parallel(t)
	const problems = "SELECT source, problem FROM hitherto.sources ORDER BY 1"
	h := open(t, db.Options{})
	h.Send(db.UploadOptions{Source: "m1", Stream: "a", Batch: 1, Interval: time.Minute, Problem: "a disk is gone"})
	h.Send(db.UploadOptions{Source: "m1", Stream: "b", Interval: time.Minute, Sent: h.Now().Add(time.Hour)})
	h.Send(db.UploadOptions{Source: "m2", Interval: time.Minute, Sent: h.Now().Add(time.Second)})
	h.Reopen()
	h.WantRows(problems, `["m1","a disk is gone; its clock is 1h fast"] ["m2",null]`)
	h.Send(db.UploadOptions{Source: "m1", Stream: "a", Batch: 2, Interval: time.Minute})
	h.WantRows(problems, `["m1","its clock is 1h fast"] ["m2",null]`)
	_, err := h.Retire(t.Context(), []string{"m1"})
	h.Must(err)
	h.WantRows(problems, `["m1",null] ["m2",null]`)
}
