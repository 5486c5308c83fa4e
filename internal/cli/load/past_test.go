package load_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/load"
)

// desk loads files from one directory into one table.
type desk struct {
	*testing.T
	server  *client.Client
	dir     string
	options load.Options
}

// newDesk is for a log of a format, or with "" for data.
func newDesk(t *testing.T, c *client.Client, table, format string) *desk {
	d := &desk{T: t, server: c, dir: t.TempDir()}
	if format != "" {
		d.options = logOptions(t, format, "")
	}
	d.options.Table = table
	return d
}

func (d *desk) write(name, text string) string {
	if strings.HasSuffix(name, ".gz") {
		var packed strings.Builder
		w := gzip.NewWriter(&packed)
		_, err := io.WriteString(w, text)
		if err != nil || w.Close() != nil {
			d.Fatal(err)
		}
		text = packed.String()
	}
	path := filepath.Join(d.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		d.Fatal(err)
	}
	return path
}

// load writes a file and loads it. What the load says must have a text in it, and that starts with ! if it is to fail.
func (d *desk) load(name, text, says string) {
	d.Helper()
	out := &console{}
	_, err := load.Run(d.Context(), d.server, []string{d.write(name, text)}, d.options, out)
	says, fails := strings.CutPrefix(says, "!")
	if (err != nil) != fails || !strings.Contains(fmt.Sprint(&out.notes, err), says) {
		d.Errorf("%s with %.60q gave %v, and the notes %q", name, text, err, &out.notes)
	}
}

func (d *desk) has(columns, want string) {
	d.Helper()
	if got := strings.Join(query(d.T, d.server, "SELECT "+columns+" FROM "+d.options.Table), " "); got != want {
		d.Errorf("%s has %q, want %q", d.options.Table, got, want)
	}
}

// lines returns a line for each number from first to last.
func lines(layout string, first, last int) (text string) {
	for n := first; n <= last; n++ {
		text += fmt.Sprintf(layout+"\n", n)
	}
	return text
}

const (
	counts  = "count(*), count(DISTINCT n)"
	changed = "!has changed since it was loaded"
	dated   = `{"time":"2024-03-03T10:00:00Z","n":%d}`
)

func TestGrownFileStoresOnlyItsNewRows(t *testing.T) {
	c := serve(t, nil)
	d := newDesk(t, c, "data", "")
	d.options.BatchBytes = 60
	d.load("a.csv", "n\n"+lines("%d", 1, 30), "")
	d.load("a.csv", "n\n"+lines("%d", 1, 50)+"51", "resumed after the 30 records")
	d.load("a.csv", "n\r\n"+lines("\"%d\"\r", 1, 60), "resumed after the 51 records")
	d.load("b.csv.gz", "n\n"+lines("%d", 1, 70), "resumed after the 60 records")
	d.load("b.csv.gz", "n\n"+lines("%d", 1, 80), "resumed after the 70 records")
	d.load("c.csv", "n\n"+lines("%d", 1, 80), "already loaded")
	d.load("old.csv", "n\n"+lines("%d", 1, 45), "!the start of a longer file")
	d.has(counts, "80|80")
	d.load("alike.csv", "n\n1\n-2\n", "")
	d.load("alike.csv", "n\n1\n-2\n-3\n", "resumed after the 2 records")
	d.has(counts, "83|82")

	d = newDesk(t, c, "rotated", "json")
	d.load("app.log", "starting\n"+lines(dated, 1, 5), "")
	d.load("app.log", "starting\n"+lines(dated, 9, 10), "")
	d.load("app.log.1.gz", "starting\n"+lines(dated, 1, 8), "resumed after the 6 records")
	d.load("app.log", "starting\n"+lines(dated, 9, 12), "resumed after the 3 records")
	d.has(counts, "14|12")

	d = newDesk(t, c, "plain", "plain")
	d.load("app.log", "starting\nok\na\nb\n", "")
	d.load("app.log", "starting\nc\nok\nd\n", "")
	d.load("app.log", "starting\nC\nok\nd\n", changed)
	d.has("count(*)", "8")
}

func TestChangedFileIsRefusedWithoutAKey(t *testing.T) {
	c := serve(t, nil)
	for name, format := range map[string]string{"data": "", "log": "json"} {
		d := newDesk(t, c, name, format)
		d.load("a.json", lines(dated, 1, 200), "")
		for _, text := range []string{
			lines(dated, 0, 200), lines(dated, 100, 300), lines(dated, 1, 99) + lines(dated, 101, 210),
			lines(dated, 1, 199) + lines(dated, 2000, 2000),
		} {
			d.load("a.json", text, changed)
		}
		d.load("a.json", lines(dated, 1, 3), "!--again")
		d.has(counts, "200|200")
		d.options.Again = true
		d.load("a.json", lines(dated, 0, 200), "")
		d.options.Again = false
		d.load("a.json", lines(dated, 0, 201), "resumed after the 201 records")
		d.has(counts, "402|202")
	}

	d := newDesk(t, c, "keyed", "")
	d.options.Key = []string{"k"}
	for _, rows := range []string{"a,idle", "a,busy", "a,idle", "a,busy\nb,idle", "a,busy\nb,busy", "a,busy\nb,idle"} {
		d.load("now.csv", "k,state\n"+rows+"\n", "")
		d.has("string_agg(k || ',' || state, '\n' ORDER BY k)", rows)
	}
}

const left = "is left for the next load"

func TestUnfinishedLastRecord(t *testing.T) {
	c := serve(t, nil)
	d := newDesk(t, c, "torn", "json")
	d.load("app.log", `{"n":1}`+"\n"+`{"n":2`, left)
	d.load("app.log", `{"n":1}`+"\n"+`{"n":25}`, "resumed")
	d.has("n, message", "1| 25|")

	// Nobody will finish the line of a file that is old.
	path, old := d.write("crashed.log", `{"n":3`), time.Now().Add(-2*time.Hour)
	if err := os.Chtimes(path, old, old); err != nil {
		t.Fatal(err)
	}
	run(t, c, d.options, path)
	d.has("count(message)", "1")

	d = newDesk(t, c, "traces", "syslog")
	d.load("messages", "Mar 15 14:20:05 web a: failed\n", "")
	d.load("messages", "Mar 15 14:20:05 web a: failed\n\tat main\nMar 15 14:20:06 web a: up\n", "")
	d.has("source, second(time), message", "web|5|failed web|5|\tat main web|6|up")
}

func TestFinishedFileNeedsNoLastLineEnd(t *testing.T) {
	c := serve(t, nil)
	d := newDesk(t, c, "block", "")
	d.load("a.csv", "pad,n\n"+strings.Repeat("x", 4083)+",1\nb,12", "") // 4,096 bytes
	d.has("n", "1 12")

	d = newDesk(t, c, "trace", "access")
	d.load("a.log", `h - - [03/Mar/2024:10:15:05 +0000] "GET / HTTP/1.1" 200 5`+"\n[error] oops", "")
	d.has("count(*)", "2")
}

func TestLineIsLeftWhileItsWriterHasTheFileOpen(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells who writes to a file")
	}
	d := newDesk(t, serve(t, nil), "t", "")
	for name, mode := range map[string]int{"logged.csv": os.O_WRONLY, "shown.csv": os.O_RDWR} {
		opened, err := os.OpenFile(d.write(name, ""), mode, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer opened.Close() //nolint:errcheck // nothing is written
	}
	d.load("logged.csv", "n\n1\n12", left)
	d.load("logged.csv", "n\n1\n125\n", "resumed")
	d.load("shown.csv", "n\n7", "")
	d.has("n", "1 125 7")
}

func TestStoredHalfLineRefusesTheWholeOne(t *testing.T) {
	c := serve(t, nil)
	d := newDesk(t, c, "log", "plain")
	d.load("a.log", "hal", "")
	d.load("a.log", "half\nnext\n", "!line 1 was stored before it was finished")
	d.has("message", "hal")

	d = newDesk(t, c, "data", "")
	d.load("a.csv", "n\n1\n12", "")
	d.load("b.csv", "n\n1\n125\n3\n", "!line 3 was stored before it was finished")
	d.has("n", "1 12")

	// A half that is no row is no obstacle.
	d = newDesk(t, c, "rejected", "")
	d.options.Quarantine = true
	query(t, c, "CREATE TABLE rejected (ok BOOLEAN)")
	d.load("a.csv", "ok\ntrue\nfal", "The first reject")
	d.load("a.csv", "ok\ntrue\nfalse\n", "resumed")
	d.has("ok", "true false")

	// Nor is one that the whole line replaces.
	d = newDesk(t, c, "keyed", "")
	d.options.Key = []string{"k"}
	d.load("a.csv", "k,n\na,1", "")
	d.load("a.csv", "k,n\na,12\n", "")
	d.load("b.csv", "n,k\n3,we", "")
	d.load("b.csv", "n,k\n3,web\n", "!DELETE that row")
	query(t, c, "DELETE FROM keyed WHERE k = 'we'")
	d.options.Again = true
	d.load("b.csv", "n,k\n3,web\n", "")
	d.has("string_agg(k || n, ' ' ORDER BY k)", "a12 web3")
}

func TestLoadsAtOnceStoreEachRowOnce(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "")
	d.options.BatchBytes = 100
	query(t, d.server, "CREATE TABLE t (n BIGINT)")
	var loads sync.WaitGroup
	for i := range 6 {
		path := d.write(fmt.Sprint(i, ".csv"), "n\n0\n"+lines("%d", 100*(i/2)+1, 100*(i/2)+60))
		loads.Go(func() {
			if _, err := load.Run(t.Context(), d.server, []string{path}, d.options, &console{}); err != nil {
				t.Error(err)
			}
		})
	}
	loads.Wait()
	d.has(counts, "183|181")
}

func TestClosingTotalIsNoRow(t *testing.T) {
	const skipped, stored = "is the total of the rows above it, and is not stored", "so it is stored as a row"
	c := serve(t, nil)
	for i, s := range []struct{ text, says, want string }{
		{"name,n\na,1\nb,2\nTotal,3\n\n", skipped, "1 2"},
		{"name;n\na;1,25\nb;1.000,5\nGrand total:;1.001,8\n", skipped, "1.25 1000.5"},
		{"at,name,n\n2024-03-03,a,1\n2024-03-04,b,2\n,TOTAL,1.5\n", skipped, "1 2"},
		{"id,n\n1,1\n2,2\nTotal,3\n", "id  BIGINT", "1 2"},
		{"name,n\nShell,1\nBP,2\nTotal,7\n", stored, "1 2 7"},
		{"name,n\ntotal,3\nused,1\nfree,2\n", "", "3 1 2"},
	} {
		d := newDesk(t, c, fmt.Sprint("t", i), "")
		d.load("a.csv", s.text, s.says)
		d.has("n", s.want)
	}
	d := newDesk(t, c, "t0", "")
	d.load("a.csv", "name,n\na,1\nb,2\nc,4\nTotal,7\n", "resumed after the 2 records")
	d.has("n", "1 2 4")
}

func TestFileIsDatedByItsLastChange(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "plain")
	path, written := d.write("a.log", "a\n"), time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	if err := os.Chtimes(path, written, written); err != nil {
		t.Fatal(err)
	}
	run(t, d.server, d.options, path)
	d.has("time, (SELECT recency IS NULL FROM hitherto.sources)", "2020-01-02T03:04:05Z|true")

	d = newDesk(t, d.server, "old", "syslog")
	err := os.Chtimes(d.write("a.log", "Dec 31 23:00:00 h a: x\nJan  1 01:00:00 h a: y\n"), written, written)
	if err != nil {
		t.Fatal(err)
	}
	run(t, d.server, d.options, filepath.Join(d.dir, "a.log"))
	d.has("year(time)", "2019 2020")
}

func TestEarlierRejectsAreNotCountedAsStored(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "json")
	query(t, d.server, "CREATE TABLE t (n BIGINT)")
	text := `{"n":1}` + "\n" + `{"m":2}` + "\n"
	d.load("a.log", text, "The first reject")
	query(t, d.server, "ALTER TABLE t ADD COLUMN m BIGINT")
	for range 2 {
		totals := run(t, d.server, d.options, d.write("a.log", text+`{"m":3}`))
		if totals.Stored != 2 || totals.Rejected != 1 {
			t.Errorf("got %+v", totals)
		}
	}
}
