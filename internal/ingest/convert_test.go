package ingest_test

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

var readAt = time.Date(2006, 3, 15, 20, 0, 0, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func options(name string) ingest.Options {
	return ingest.Options{
		Dialect: must(logs.New(name, "", "")), Source: "n1", Times: format.Times{Zone: time.FixedZone("", -6*3600)},
	}
}

func piece(text string) ingest.Piece {
	return ingest.Piece{File: "/log/app.log", Line: 1, Text: []byte(text), Owner: "ann", Read: readAt}
}

func sample(pieces ...ingest.Piece) iter.Seq[ingest.Piece] { return slices.Values(pieces) }

func table(definition string) []*schema.Table {
	return []*schema.Table{must(statement.ParseTable(definition, 1, 1))}
}

func show(out *ingest.Parts) string {
	var b strings.Builder
	for _, part := range out.List() {
		fmt.Fprintf(&b, "%s:\n%s", part.Table, must(io.ReadAll(part.Body)))
	}
	return b.String()
}

// convert makes the tables from the first piece, unless they are given.
func convert(t *testing.T, o ingest.Options, tables []*schema.Table, pieces ...ingest.Piece) *ingest.Parts {
	t.Helper()
	if tables == nil {
		tables = must(o.NewTables(sample(pieces[0])))
	}
	c, out := must(ingest.NewConverter(o, tables, nil)), &ingest.Parts{}
	for _, p := range pieces {
		if err := c.Convert(t.Context(), p, out); err != nil {
			t.Fatal(err)
		}
	}
	if out.Read != out.Stored+out.Rejected {
		t.Errorf("the counts do not add up: %+v", out.Counts)
	}
	return out
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestInferredTables(t *testing.T) {
	regex := options("plain")
	regex.Dialect = must(logs.New("regex", `^(?P<time>\w+ +\d+ \S+) (?P<n>\d+)( (?P<rare>x))?`, ""))
	central := options("json")
	central.SourceColumn, central.Key, central.Set = "host", []string{"n"}, []ingest.Setting{
		{Column: "site", Value: "a"},
	}
	for _, c := range []struct {
		options      ingest.Options
		sample, want string
	}{
		{options("json"), `{"ts":1142452805.5,"source":{"line":3},"_seq":1,"n":1}`,
			`json_log (source TEXT, ts TIMESTAMPTZ, n DOUBLE, message TEXT, _extra JSON) WITH (source = 'source', ` +
				`time = 'ts')`},
		{options("logfmt"), `time=12ms ok=true msg=a id=1234567890123456 stray words`,
			`logfmt_log (source TEXT, time TEXT, ok BOOLEAN, msg TEXT, id BIGINT, ` +
				`_extra JSON) WITH (source = 'source')`},
		{regex, `Mar  1 10:00:00 7`,
			`regex_log (source TEXT, time TIMESTAMPTZ, n DOUBLE, rare TEXT, message TEXT, ` +
				`_extra JSON) WITH (source = 'source', time = 'time')`},
		{
			options("json"), "starting", `json_log (source TEXT, time TIMESTAMPTZ, message TEXT, ` +
				`_extra JSON) WITH (source = 'source', time = 'time')`,
		},
		{
			central, `{"host":"a","n":1}`,
			`json_log (host TEXT, n BIGINT, _extra JSON, site TEXT, PRIMARY KEY (host, n)) WITH (source = 'host')`,
		},
	} {
		tables := must(c.options.NewTables(sample(piece(c.sample))))
		expect(t, strings.ReplaceAll(tables[0].SQL(), `"`, ""), "CREATE TABLE "+c.want)
	}
	tables, err := central.NewTables(sample(piece("starting\n")))
	if tables != nil || err != nil {
		t.Errorf("a sample without a record gave %v, %v", tables, err)
	}
}

func TestJSONIsRewrittenOnlyWhereTheServerWouldReadItOtherwise(t *testing.T) {
	second := piece(`{"time": "2006-03-15 08:00:00", "n": 2}
{"n": 3}
{"time": "2006-03-15T14:00:00Z", "source": {"line": 7}, "later": true}
{"time": "2006-03-15T14:00:00Z", "n": 1, "n": 1.5}
{"n":` + "\r" + `5,"time":1142431200}
`)
	second.Line, second.Offset = 2, 100
	expect(t, show(convert(t, options("json"), nil, piece(`{"time": "2006-03-15T08:00:00-06:00", "n": 1}`), second)), `
json_log:
{"time": "2006-03-15T08:00:00-06:00", "n": 1}
{"time":"2006-03-15T14:00:00Z","n":2}
{"time":"2006-03-15T14:00:00Z","n":3}
{"time":"2006-03-15T14:00:00Z","_extra":{"source":{"line":7},"later":true}}
{"time":"2006-03-15T14:00:00Z","n":1.5,"_extra":{"n":1}}
{"time":"2006-03-15T14:00:00Z","n":5}`)
}

func TestRowsNameTheirSourceOnALogServer(t *testing.T) {
	o := options("syslog")
	o.SourceColumn = "host"
	out := convert(t,
		o, nil, piece("Mar 15 08:00:09 web a: x\nMar 15 08:00:01 web a: y\nMar 15 08:00:02 localhost a: z\n"+
			"Dec 31 08:00:03 a: w\n"))
	expect(t, show(out), `
syslog:
{"source":"web","time":"2006-03-15T14:00:09Z","host":"web","app":"a","message":"x","file":"/log/app.log"}
{"source":"web","time":"2006-03-15T14:00:01Z","host":"web","app":"a","message":"y","file":"/log/app.log"}
{"source":"n1","time":"2006-03-15T14:00:02Z","host":"localhost","app":"a","message":"z","file":"/log/app.log"}
{"source":"n1","time":"2005-12-31T14:00:03Z","app":"a","message":"w","file":"/log/app.log"}`)
	expect(t, fmt.Sprint(out.Latest), "map[n1:2006-03-15T14:00:02Z web:2006-03-15T14:00:09Z]")
}

func TestAddedFieldsNeedNoColumn(t *testing.T) {
	o := options("plain")
	o.Set = []ingest.Setting{{Column: "app", Value: "{stem}"}}
	narrow := table("CREATE TABLE t (machine TEXT, app TEXT, message TEXT) WITH (source = 'machine')")
	expect(t, show(convert(t, o, narrow, piece("caf\xe9\n"))), `t:`+"\n"+`{"app":"app","message":"caf�"}`)

	p := piece("2006-03-15T14:00:00Z stdout F hi\n")
	p.File = "/var/log/pods/shop_cart-1_0a1b2c3d-0000-0000-0000-000000000000/web/0.log"
	expect(t, show(convert(t, options("cri"), nil, p)), `container_log:
{"time":"2006-03-15T14:00:00Z","namespace":"shop","pod":"cart-1","container":"web","stream":"stdout","message":"hi"}`)
}

func TestOptionsThatTheTableCannotTake(t *testing.T) {
	tables := table("CREATE TABLE t (source TEXT, n BIGINT, host TEXT) WITH (source = 'source')")
	for want, change := range map[string]func(*ingest.Options){
		`set: table t has no column "x"`: func(o *ingest.Options) {
			o.Set = []ingest.Setting{{Column: "x", Value: "{stem}"}}
		},
		`set: column "n": "a" is not a BIGINT`: func(o *ingest.Options) {
			o.Set = []ingest.Setting{{Column: "n", Value: "a"}}
		},
		`key: there is no column "x"`:        func(o *ingest.Options) { o.Key = []string{"x"} },
		"another source column, time or key": func(o *ingest.Options) { o.SourceColumn = "host" },
	} {
		o := options("json")
		change(&o)
		_, err := ingest.NewConverter(o, tables, nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCSVIsLearntFromAllPiecesSoFar(t *testing.T) {
	tables := table("CREATE TABLE t (source TEXT, day TIMESTAMPTZ, load DOUBLE) WITH (source = 'source')")
	first, second := piece("13/04/2006;0,5\n"), piece("03/04/2006;NA\n\"open;1\n03/04/2006;1,250\n")
	first.Header, second.Header = []byte("sep=;\nday;load\n"), []byte("sep=;\nday;load\n")
	second.Line, second.Offset, second.Encoding = 3, 1000, charset.UTF16BE
	second.Text = must(second.Encoding.Encode(second.Text))
	expect(t, show(convert(t, options("csv"), tables, first, second)), `
t:
{"day":"2006-04-13T06:00:00Z","load":0.5}
{"day":"2006-04-03T06:00:00Z"}
{"day":"2006-04-03T06:00:00Z","load":1.25}
hitherto.rejects:
{"time":"2006-03-15T20:00:00Z","source":"n1","table_name":"t","file":"/log/app.log","line":4,"error":"a quote is `+
		`never closed","record":"\"open;1","byte_offset":1028}`)
}

func TestNumbersInDoubtAreRejected(t *testing.T) {
	p := piece("0,5;1.250\n0,5;7\n")
	p.Header = []byte("sep=;\na;b\n")
	out := convert(t, options("csv"), table("CREATE TABLE t (a DOUBLE, b DOUBLE)"), p)
	got := show(out)
	if out.Stored != 1 || !strings.Contains(got, "could mark decimals or thousands") {
		t.Errorf("got %s", got)
	}
}

func TestCommandOutputAndItsKeys(t *testing.T) {
	o := options("json")
	o.Key = []string{"slot"}
	p := piece("[\n{\"slot\": 1,\n \"job\": \"a\"},\n{\"slot\": 2},\n{\"slot\": 3")
	p.Whole = true
	c, out := must(ingest.NewConverter(o, must(o.NewTables(sample(p))), nil)), &ingest.Parts{}
	var keys []ingest.Key
	c.Keep = func(key ingest.Key, _ []byte) bool {
		keys = append(keys, key)
		return true
	}
	err := c.Convert(t.Context(), p, out)
	if err != nil || len(keys) != 2 || !strings.Contains(show(out), `"line":5,"error":"the JSON ends before`) {
		t.Fatalf("got %v, %q and %s", err, keys, show(out))
	}
	out.Reset()
	c.Delete(keys[0], out)
	expect(t, show(out), "json_log:\n"+`{"_op":"delete","slot":1}`)
}

func TestRowTooLargeToUploadIsRejected(t *testing.T) {
	out := convert(t, options("plain"), nil, piece(strings.Repeat("\x01", format.MaxRecordBytes/5)+"\nnext\n"))
	if out.Stored != 1 || out.Rejected != 1 || out.Size() > format.MaxRecordBytes {
		t.Errorf("got %+v in %d bytes", out.Counts, out.Size())
	}
}

const jsonLine = `{"time":"2006-03-15T14:20:05.123456Z","level":"info","msg":"request ` +
	`served","path":"/api/v1/items/12345","status":200,"duration_ms":12.5,"n":1234567}` + "\n"

func TestJSONAllocatesNothingForEachRow(t *testing.T) {
	o, p := options("json"), piece(strings.Repeat(jsonLine+`{"later":1,"msg":"x"}`+"\n", 1000))
	c, out := must(ingest.NewConverter(o, must(o.NewTables(sample(piece(jsonLine)))), nil)), &ingest.Parts{}
	allocations := testing.AllocsPerRun(3, func() {
		out.Reset()
		err := c.Convert(t.Context(), p, out)
		if err != nil || out.Stored != 2000 {
			t.Fatal(err, out.Counts)
		}
	})
	if allocations > 50 {
		t.Errorf("2000 rows took %v allocations", allocations)
	}
}

func BenchmarkConvert(b *testing.B) {
	for name, line := range map[string]string{
		"json":   jsonLine,
		"logfmt": `time=2006-03-15T14:20:05Z level=info msg="request served" status=200 duration_ms=12.5` + "\n",
		"syslog": "Mar 15 14:20:05 web sshd[123]: Accepted publickey for ann from 192.0.2.1 port 50022\n",
		"access": `192.0.2.1 - - [15/Mar/2006:14:20:05 +0000] "GET /a HTTP/1.1" 200 512 "-" "curl/8"` + "\n",
	} {
		b.Run(name, func(b *testing.B) {
			const rows = 1000
			o, p := options(name), piece(strings.Repeat(line, rows))
			c, out := must(ingest.NewConverter(o, must(o.NewTables(sample(p))), nil)), &ingest.Parts{}
			b.ReportAllocs()
			for b.Loop() {
				out.Reset()
				err := c.Convert(b.Context(), p, out)
				if err != nil || out.Stored != rows {
					b.Fatal(err, out.Counts)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}

func TestStrayNumberCostsOnlyItsRow(t *testing.T) {
	tables := table("CREATE TABLE t (source TEXT, a DOUBLE, b DOUBLE) WITH (source = 'source')")
	for _, c := range []struct {
		pieces   []string
		want     string
		rejected int64
	}{
		{[]string{"1,5;1,250", "2.5;", "3,5;1,750"}, `{"a":1.5,"b":1.25} {"a":3.5,"b":1.75}`, 1},
		{[]string{"1,5;1,250", ";2.5", "3,5;1,750"}, `{"a":1.5,"b":1.25} {"a":3.5,"b":1.75}`, 1},
		{[]string{"1,5;\n2.5;\n3,5;"}, `{"a":1.5} {"a":3.5}`, 1},
		{[]string{"1.5;", "2,5;", "1,234.5;"}, `{"a":1.5} {"a":1234.5}`, 1},
		{[]string{"1;", "2,5;"}, `{"a":1} {"a":2.5}`, 0},
		// After a restart, the stray one may be the first.
		{[]string{"2.5;", "3,5;\n4,5;"}, `{"a":2.5} {"a":3.5} {"a":4.5}`, 0},
	} {
		var pieces []ingest.Piece
		for _, text := range c.pieces {
			p := piece(text + "\n")
			p.Header = []byte("sep=;\na;b\n")
			pieces = append(pieces, p)
		}
		out := convert(t, options("csv"), tables, pieces...)
		got := strings.Join(strings.Fields(string(maps.Collect(out.All())["t"])), " ")
		if got != c.want || out.Rejected != c.rejected {
			t.Errorf("%q gave %s", c.pieces, show(out))
		}
	}
}
