package load_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/cli/load"
)

// passes notes what each pass over the files is called.
type passes struct {
	console
	names []string
}

func (p *passes) Progress(what string, total int64) (func(int64), func()) {
	p.names = append(p.names, what)
	return p.console.Progress(what, total)
}

func TestValueFarDownTheFileDecidesTheType(t *testing.T) {
	c := serve(t, nil)
	for i, s := range []struct{ layout, last, passes, want string }{
		{"%d,1", "7,1", "reading loading", "BIGINT|1|501"},
		{"%d,1", "0.5,1", "reading reading checking loading", "DOUBLE|0.5|501"},
		{"%d,1", "007,1", "reading checking loading", "VARCHAR|007|501"},
		{"1.%03d,1", `"1,234.5",1`, "reading loading", "DOUBLE|1.001|501"},
		{
			"01/02/2%03d,1", "01/13/2001,1", "reading reading checking loading",
			"TIMESTAMP WITH TIME ZONE|2001-01-02T00:00:00Z|501",
		},
	} {
		d, out := newDesk(t, c, fmt.Sprint("t", i), ""), &passes{}
		d.options.BatchBytes = 6400
		path := d.write("a.csv", "a,b\n"+lines(s.layout, 1, 500)+s.last+"\n")
		if _, err := load.Run(t.Context(), c, []string{path}, d.options, out); err != nil {
			t.Fatal(err)
		}
		if d.has("any_value(typeof(a)), min(a), count(*)", s.want); strings.Join(out.names, " ") != s.passes {
			t.Errorf("%s took the passes %q", s.last, out.names)
		}
	}
}

func TestBlocksKeepTheOrderOfTheFile(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "")
	d.options.BatchBytes, d.options.Key = 6400, []string{"k"}
	query(t, d.server, "CREATE TABLE t (k BIGINT PRIMARY KEY, n BIGINT CHECK (n < 900))")
	d.load("a.csv", "k,n\n\"1\",\"\n0\"\n"+lines("1,%d", 1, 1200), `!a.csv line 903, column "n": "900" fails CHECK`)
	d.has("count(*)", "0")
	d.options.Quarantine = true
	d.load("a.csv", "k,n\n"+lines("1,%d", 1, 1200), "replaces 898 before it")
	d.has("n", "899")
	expect(t, d.server, "SELECT count(*), min(line), min(byte_offset) FROM hitherto.rejects", "301|901|5290")
}

func TestRepeatedHourIsCarriedFromBlockToBlock(t *testing.T) {
	zone, err := time.LoadLocation("America/Chicago")
	if err != nil {
		t.Fatal(err)
	}
	text := "n,at\n"
	for n := range 600 {
		at := time.Date(2006, 10, 29, 2, n, 0, 0, time.UTC)
		text += fmt.Sprintf("%d,%s\n", at.Unix(), at.In(zone).Format(time.DateTime))
	}
	d := newDesk(t, serve(t, nil), "t", "")
	d.options.BatchBytes, d.options.TimeColumn, d.options.Times.Zone = 12800, "at", zone
	d.load("a.csv", text[:len("n,at\n")+330*len("1162087200,2006-10-28 21:00:00\n")], "")
	d.load("a.csv", text, "resumed after the 330 records")
	d.has("count(*), count(*) FILTER (epoch(t.at) = n)", "600|600")
}

func TestFileIsReadAgainIfItCannotBeStashed(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "")
	d.options.BatchBytes = 640
	t.Setenv("TMPDIR", filepath.Join(d.dir, "missing"))
	d.load("a.csv", "n\n"+lines("%d", 1, 300), "")
	d.has(counts, "300|300")
}
