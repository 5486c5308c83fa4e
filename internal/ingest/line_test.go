package ingest_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// clocks returns the time of day of each row, in UTC.
func clocks(out *ingest.Parts) (list string) {
	for _, m := range regexp.MustCompile(`"time":"[-\d]+T(\d\d:\d\d)`).FindAllStringSubmatch(show(out), -1) {
		list += m[1] + " "
	}
	return list
}

// TestTimesFollowTheLineBefore reads a file in one piece, in a piece for each line,
// and with a restart before each line.
func TestTimesFollowTheLineBefore(t *testing.T) {
	o := options("syslog")
	o.Times.Zone = must(time.LoadLocation("Europe/Paris"))
	tables := must(o.NewTables(nil))
	var text string
	for _, clock := range []string{
		"01:59", "", "02:30", "02:28", "02:59", "02:00", "02:59", "", "02:10", "02:58", "03:01",
	} {
		if clock == "" {
			text += "panic: x\n"
		} else {
			text += "Oct 30 " + clock + ":00 h a: x\n"
		}
	}
	const want = "23:59 23:59 00:30 00:28 00:59 01:00 00:59 00:59 01:10 01:58 02:01"
	whole := piece(text)
	expect(t, clocks(convert(t, o, tables, whole)), want)

	var lines []ingest.Piece
	from := 0
	for _, to := range append(o.Seams(whole), len(text)) {
		lines, from = append(lines, whole.Slice(from, to)), to
	}
	expect(t, clocks(convert(t, o, tables, lines...)), want)
	expect(t, clocks(convert(t, o, tables, lines[0], lines[1], lines[2], lines[1])), "23:59 23:59 00:30 23:59")

	path, restarted := filepath.Join(t.TempDir(), "messages"), ""
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, p := range lines {
		p.File = path
		restarted += clocks(convert(t, o, tables, p))
	}
	expect(t, restarted, want)

	// What has taken the file's name since says nothing of the piece.
	lines[1].File, lines[1].Text = path, []byte("panic: y\n")
	expect(t, clocks(convert(t, o, tables, lines[1])), "20:00")
}

func TestRepeatedHourIsToldAcrossARotation(t *testing.T) {
	o := options("syslog")
	o.Times.Zone = must(time.LoadLocation("Europe/Paris"))
	old, next := piece("Oct 30 02:59:00 h a: x\n"), piece("Oct 30 02:00:00 h a: x\n")
	next.Before = time.Date(2005, 10, 30, 0, 59, 0, 0, time.UTC)
	expect(t, clocks(convert(t, o, nil, old, next, next, old, next)), "00:59 01:00 01:00 00:59 01:00")

	// A piece that is converted again does not follow itself.
	long := piece("Oct 30 02:00:00 h a: x\nOct 30 02:59:00 h a: x\n")
	expect(t, clocks(convert(t, o, nil, long, long)), "00:00 00:59 00:00 00:59")
}

func TestOnlyALinesOwnTimeVouches(t *testing.T) {
	o := options("syslog")
	o.SourceColumn = "host"
	out := convert(t, o, nil, piece("starting\nMar 15 08:00:09 web a: x\npanic: x\n<14>port 3 up\n"))
	expect(t, clocks(out), "14:00 14:00 14:00 14:00")
	expect(t, strings.Join(regexp.MustCompile(`n1|web`).FindAllString(show(out), -1), " "), "n1 web web web n1")
	if len(out.Latest) != 1 || out.Latest["web"] == nil {
		t.Errorf("got %v", out.Latest)
	}
}

// TestRejectCanBeRetried gives each reject's fields to a decoder like the server's, for the mended table.
func TestRejectCanBeRetried(t *testing.T) {
	const roles = ") WITH (source = 'host', time = 'time')"
	for _, c := range []struct {
		format, columns, line string
		central               bool
		source, fields        string
		mended                string
	}{
		{"json", "n BIGINT, _extra JSON", `{"n":12.5,"x":1,"x":2,"_op":"create"}`, false, "n1",
			`{"host":"n1","time":"2006-03-15T20:00:00Z","site":"a","_extra":{"x":1,"x_2":2,"_op":"create"},"n":12.5}`,
			"n DOUBLE, _extra JSON"},
		{"csv", "n DOUBLE CHECK (n < 1)", "2006-03-15 08:00:00;1,5;1.234,5;15.03.2006 09:00", false, "n1",
			`{"host":"n1","time":"2006-03-15T14:00:00Z","site":"a","n":1.5,"m":1234.5,"at":"2006-03-15T15:00:00Z"}`,
			"n DOUBLE, m DOUBLE, at TIMESTAMPTZ"},
		{"logfmt", "n BIGINT NOT NULL, _extra JSON", "host=web n=a7", true, "web",
			`{"host":"web","time":"2006-03-15T20:00:00Z","site":"a","n":"a7"}`, "n TEXT"},
		{"logfmt", "n BIGINT", "n=1 n=2 x=y", false, "n1",
			`{"host":"n1","time":"2006-03-15T20:00:00Z","site":"a","n":1,"_extra":{"n":"2"},"x":"y"}`,
			"n BIGINT, _extra JSON"},
		{"json", "n BIGINT, PRIMARY KEY (host, n)", `{"_op":"delete","n":0.5}`, false, "n1",
			`{"_op":"delete","host":"n1","site":"a","n":0.5}`, "n DOUBLE, PRIMARY KEY (host, n)"},
		{"json", "n BIGINT, message TEXT, PRIMARY KEY (host, n)", `{"n":1,"message":"cut`, true, "", "", ""},
		{"json", "n BIGINT", `{"x":"` + strings.Repeat("x", 3<<20) + `"}`, false, "n1", "", ""},
	} {
		define := func(columns string) []*schema.Table {
			return table("CREATE TABLE t (host TEXT, time TIMESTAMPTZ, site TEXT, " + columns + roles)
		}
		o, p := options(c.format), piece(c.line+"\n")
		o.Set, p.Header = []ingest.Setting{{Column: "site", Value: "a"}}, []byte("sep=;\ntime;n;m;at\n")
		if c.central {
			o.SourceColumn = "host"
		}
		var reject struct {
			Source string
			Fields json.RawMessage
		}
		err := json.Unmarshal(maps.Collect(convert(t, o, define(c.columns), p).All())[schema.Rejects.Name], &reject)
		if err != nil {
			t.Fatalf("%.80s: %v", c.line, err)
		}
		if expect(t, reject.Source+" "+string(reject.Fields), c.source+" "+c.fields); c.fields == "" {
			continue
		}
		record := must(must(format.NewUploadReader(strings.NewReader(c.fields), format.NDJSON, charset.UTF8)).Next())
		if _, problem := format.NewDecoder(define(c.mended)[0], "").Decode(record); problem != nil {
			t.Errorf("%s: %v", c.fields, problem)
		}
	}
}
