package load_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// archive is a server whose days can be made to pass.
type archive struct {
	*testing.T
	*client.Client
	database *db.DB
	days     atomic.Int64
}

func newArchive(t *testing.T) *archive {
	a := &archive{T: t}
	now := func() time.Time { return time.Now().AddDate(0, 0, int(a.days.Load())) }
	a.Client, a.database = serveWith(t, db.Options{Store: storage.Options{Now: now}}, nil)
	return a
}

func (a *archive) run(statements ...string) {
	a.Helper()
	for _, sql := range statements {
		if _, err := a.Exec(a.Context(), sql); err != nil {
			a.Fatal(err)
		}
	}
}

// pass lets rows expire and loads be forgotten, and reports whether any were.
func (a *archive) pass(days int64, forgets bool) {
	a.Helper()
	a.days.Add(days)
	before := a.database.StateBytes()
	if err := a.Flush(a.Context(), client.Authority); err != nil {
		a.Fatal(err)
	}
	if err := a.database.ForgetLoads(a.Context()); err != nil {
		a.Fatal(err)
	}
	if after := a.database.StateBytes(); (after < before) != forgets {
		a.Errorf("on day %d the states went from %d bytes to %d", a.days.Load(), before, after)
	}
}

func TestLoadsAreForgottenWithTheirTable(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	d := newDesk(t, a.Client, "data", "")
	load := func(says string) {
		t.Helper()
		d.load("a.csv", "n\n1\n2\n", says)
		d.load("alike.csv", "n\n1\n3\n4\n", says)
		d.has("count(*)", "5")
	}
	load("")
	a.run("ALTER TABLE data RENAME TO other")
	a.pass(400, false)
	a.run("CREATE TABLE copy AS FROM other", "DROP TABLE other")
	a.pass(29, true) // only what went by the table's id
	a.run("CREATE TABLE data (n BIGINT)", "INSERT INTO data FROM copy")
	a.pass(31, false)
	load("already loaded")
	a.run("DROP TABLE data")
	if a.pass(31, true); a.database.StateBytes() != 0 {
		t.Errorf("%d bytes are left", a.database.StateBytes())
	}
	load("")
}

func TestLoadsAreForgottenOnceTheirRowsHaveExpired(t *testing.T) {
	t.Parallel()
	a := newArchive(t)
	a.run("CREATE TABLE data (n BIGINT, time TIMESTAMPTZ) WITH (time = 'time', retain = '40d')")
	d := newDesk(t, a.Client, "data", "")
	file := func(first string, days ...int) string {
		rows := []string{"n,time", first + ",2000-01-01T00:00:00Z"}
		for _, day := range days {
			rows = append(rows, "0,"+time.Now().AddDate(0, 0, day).Format(time.RFC3339))
		}
		return strings.Join(rows, "\n") + "\n"
	}
	// The second outlasts the first of its series, and the third has a row that outlasts them all.
	old, alike, lasting := file("1", 0), file("1", 20), file("2", 100)
	d.load("old.csv", old, "")
	d.load("alike.csv", alike, "")
	d.load("lasting.csv", lasting, "")
	a.pass(45, false)
	d.load("alike.csv", alike, "already loaded")
	a.pass(20, true)
	d.load("lasting.csv", lasting, "already loaded")
	d.has("count(*)", "1")
	a.pass(100, true)
	d.has("count(*)", "0")
}
