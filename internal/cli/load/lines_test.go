package load_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/load"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// follow sends texts as the agent does: it makes the table from the first, and uploads each as a piece.
func follow(t *testing.T, c *client.Client, o ingest.Options, texts []string) {
	t.Helper()
	if o.Source, o.Host = o.Host, ""; o.Dialect.NamesHost() {
		o.SourceColumn = "host"
	}
	header, size, _ := o.Dialect.Header([]byte(texts[0]), nil, true)
	p := ingest.Piece{File: "app.log", Line: 1, Header: header, Text: []byte(texts[0][size:]), Read: o.Times.Now}
	tables, err := o.NewTables(slices.Values([]ingest.Piece{p}))
	if err != nil {
		t.Fatal(err)
	}
	for _, table := range tables {
		query(t, c, table.SQL())
	}
	converter, err := ingest.NewConverter(o, tables, c)
	for i := 0; err == nil && i < len(texts); i++ {
		if i > 0 {
			p.Offset, p.Text = p.Offset+int64(len(p.Text)), []byte(texts[i])
		}
		var out ingest.Parts
		if err = converter.Convert(t.Context(), p, &out); err == nil {
			_, err = c.Upload(t.Context(), client.Upload{Source: o.UploadSource(), Parts: out.List()})
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

// TestNoLineIsLostForItsContent makes a table from the first text of each case, and then adds the others.
func TestNoLineIsLostForItsContent(t *testing.T) {
	const at, stamp = `{"time":"2024-03-03T10:00:00Z",`, "strftime(time, '%m-%d %H:%M:%S.%g')"
	c := serve(t, nil)
	for i, s := range []struct {
		format  string
		texts   []string
		columns string
		want    string
	}{
		{"json", []string{`{"took":12}`, `{"took":12.5}`}, "sum(took)", "24.5"},
		{"json", []string{`{"id":7}`, `{"id":"a7"}`}, "id, _extra", `7| |{"id":"a7"}`},
		{
			"json", []string{`{"id":7}`, `{"id":9007199254740993}`}, "id > 0, _extra",
			`true| true|{"id":9007199254740993}`,
		},
		{"json", []string{`{"id":9007199254740993}`}, "id", "9007199254740993"},
		{"json", []string{`{"message":"first","message":"second"}`}, "message, _extra", `second|{"message":"first"}`},
		{
			"json", []string{`{"uid":0,"UID":"root"}`, `{"UID":"bin","uid":1}`}, "uid + 1, _extra",
			`1|{"UID":"root"} 2|{"UID":"bin"}`,
		},
		{"json", []string{`{"_op":"create"}`, `{"_op":"delete"}`}, "_extra", `{"_op":"create"} {"_op":"delete"}`},
		{
			"json", []string{`{"a":1}`, `{"_extra":{"b":1},"b":NaN,"c":[NaN]}`}, "_extra",
			` {"b":"NaN","c":"[NaN]","b_2":1}`,
		},
		{"json", []string{`{"time":"2016-12-31T23:59:60Z"}`}, "time", "2016-12-31T23:59:59.999999Z"},
		{
			"json", []string{at + `"a":1}`, `{"time":"soon","a":2}`}, "time, _extra",
			`2024-03-03T10:00:00Z| 2024-03-03T10:00:00Z|{"time":"soon"}`,
		},
		{
			"json", []string{"up\n" + at + `"a":1}`, "panic: something went wrong", `{"a":2,"b":"cu`},
			"hour(time), a, message",
			`10||up 10|1| 10||panic: something went wrong 10|2|{"a":2,"b":"cu`,
		},
		{"json", []string{"panic: at once"}, "message", "panic: at once"},
		{"logfmt", []string{"caller=a.go:1 caller=b.go:2 msg=x", "caller=c caller=d caller=e"}, "caller, _extra",
			`b.go:2|{"caller":"a.go:1"} e|{"caller":"c","caller_2":"d"}`},
		{
			"logfmt", []string{"ts=2024-03-03T10:00:00Z msg=x", "panic: something went wrong"}, "hour(ts), msg",
			"10|x 10|panic: something went wrong",
		},
		{
			"syslog", []string{"<187>4411: Mar  3 10:15:02.118: %LINK-3-UPDOWN: port down"},
			stamp + ", severity, app, message",
			"03-03 10:15:02.118|err|%LINK-3-UPDOWN|port down",
		},
		{
			"syslog", []string{"<187>4412: edge7: Mar  3 10:15:04.500 UTC: %LINK-3-UPDOWN: port up"},
			stamp + ", source", "03-03 10:15:04.500|edge7",
		},
		{
			"syslog", []string{"<181> Sep 8 18:11:57 radius-1 auth login refused"}, stamp + ", host, message",
			"09-08 18:11:57.000|radius-1|login refused",
		},
		{"syslog", []string{"<14>switch-2 port 3 up"}, "source, severity, message", "here|info|switch-2 port 3 up"},
		{
			"syslog", []string{"<166>2026-03-03T10:17:46Z fw-3 : no route\nMar 03 2026 10:17:43 fw-4 app: allowed"},
			"source, time, message",
			"fw-3|2026-03-03T10:17:46Z|no route fw-4|2026-03-03T10:17:43Z|allowed",
		},
		{
			"syslog", []string{"Feb 28 10:00:00 h a: x", "Feb 30 10:00:00 h a: y"}, "day(time), fields",
			`28| 28|{"time":"Feb 30 10:00:00"}`,
		},
		{
			"access", []string{
				`192.0.2.4, 198.51.100.7 - - [03/Mar/2026:10:15:05 +0000] "GET /caf\xC3\xA9 HTTP/2.0" 200 5`,
				"[error] oops",
			},
			"day(time), client, user_name IS NULL, path, fields",
			`3|192.0.2.4|true|/café|{"proxies":"198.51.100.7"} 3||true||{"message":"[error] oops"}`,
		},
		{
			"journald", []string{`{"__REALTIME_TIMESTAMP":"5","_HOSTNAME":"h","MESSAGE":"a"}`, "-- No entries --"},
			"source, year(time), message",
			"h|1970|a h|1970|-- No entries --",
		},
		{"cri", []string{"2024-03-03T10:00:00Z stdout F a", "junk"}, "day(time), message", "3|a 3|junk"},
		{
			"docker", []string{`{"log":"a\n","stream":"stdout","time":"2024-03-03T10:00:00Z"}`, `{"log":"b`},
			"day(time), message", `3|a 3|{"log":"b`,
		},
		{
			"htcondor", []string{
				"000 (1.0.0) 2024-03-03 10:00:00 a\n...", "stray\n...", "001 (1.0.0) 2024-02-30 10:00:00 b\n...",
			},
			"day(time), code, message[:5]", "3|0|a 3||stray 3|1|001 (",
		},
		{
			"csv", []string{"n,n,m\n1,2,3", "4,5,x", "ragged"}, "n, m, _extra",
			`2|3|{"n":"1"} 5||{"n":"4","m":"x"} ||{"message":"ragged"}`,
		},
		{"regex", []string{"n 1", "n x", "other"}, "n, message, _extra", `1|| ||{"n":"x"} |other|`},
	} {
		options := logOptions(t, s.format, map[string]string{"regex": `^n (?P<n>\S+)`}[s.format])
		texts := make([]string, len(s.texts))
		options.Table = fmt.Sprint("loaded", i)
		for i, text := range s.texts {
			texts[i] = text + "\n"
			_, err := load.Run(t.Context(), c, []string{"-"}, options, &console{input: strings.Join(texts, "")})
			if err != nil {
				t.Fatal(text, err)
			}
		}
		options.Table = fmt.Sprint("followed", i)
		follow(t, c, options.Options, texts)
		for _, table := range []string{"loaded", "followed"} {
			got := strings.Join(query(t, c, fmt.Sprintf("SELECT %s FROM %s%d", s.columns, table, i)), " ")
			if got != s.want {
				t.Errorf("%q, %s:\n got %s\nwant %s", s.texts, table, got, s.want)
			}
		}
	}
	expect(t, c, "FROM "+schema.Rejects.Name)
}

func TestTimesThatCannotBeReadAskForTheirFormat(t *testing.T) {
	c, options := serve(t, nil), logOptions(t, "regex", `^(?P<time>\S+) (?P<message>.*)`)
	try := func(input string) error {
		_, err := load.Run(t.Context(), c, []string{"-"}, options, &console{input: input})
		return err
	}
	// The second time, the table exists.
	for _, input := range []string{"240303-1015 a\n", "240303-1016 b\n"} {
		options.Times.Layout = ""
		err := try(input)
		if err == nil || !strings.Contains(err.Error(), "--time-format") {
			t.Errorf("got %v", err)
		}
		if options.Times.Layout = "060102-1504"; try(input) != nil {
			t.Error("the format did not help")
		}
	}
	expect(t, c, "SELECT time FROM regex_log ORDER BY 1", "2024-03-03T10:15:00Z", "2024-03-03T10:16:00Z")
}
