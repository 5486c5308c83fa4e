package format

import (
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/charset"
)

func TestTitleOrOneColumn(t *testing.T) {
	const ragged = "TEXT|line 2: the row has 2 fields, but the header has 1|line 3: " +
		"the row has 2 fields, but the header has 1"
	checkSurveys(t, []surveyCase{
		{"", "name|foo, bar|baz, qux", ragged, ""},
		{"", "name|foo,bar|baz,qux", ragged, ""},
		{"", "full name|Doe, Jane|Roe, Richard", ragged, ""},
		{"", "path|a;b|c;d", `TEXT|"a;b"|"c;d"`, ""},
		{"", "Hosts|name,cores|m1,4", `TEXT BIGINT|"m1" 4`, ""},
		{"", "All hosts|name,rack|m1,east", `TEXT TEXT|"m1" "east"`, ""},
		{"", "Hosts||name, rack|m1, east", `TEXT TEXT|"m1" "east"`, ""},
	})
}

func readAll(t *testing.T, input string) Reader {
	t.Helper()
	r, err := NewReader(strings.NewReader(input), Unknown, charset.UTF8)
	for err == nil {
		var record *Record
		if record, err = r.Next(); record == nil {
			break
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestHeaderWithoutRows(t *testing.T) {
	plain, extra := decoderFor(t, "(host TEXT, cpu_load DOUBLE)", "").table, decoderFor(t,
		"(host TEXT, cpu_load DOUBLE, _extra JSON)", "").table
	for input, accepted := range map[string][2]bool{
		"": {true, true}, "[]": {true, true}, "Host,CPU Load,_op": {true, true}, "host,n\n": {false, true},
		"hello world\n": {}, "m1,5\n": {}, "host,cpu_loadm1,5": {},
	} {
		r := readAll(t, input)
		if got := [2]bool{CheckHeader(plain, r) == nil, CheckHeader(extra, r) == nil}; got != accepted {
			t.Errorf("%q: accepted without and with _extra: %v", input, got)
		}
	}
}

func TestUploadIsReadAsItsHeaderSays(t *testing.T) {
	for input, want := range map[string]string{
		"a\nstart;ok\nretry;3\n":      `"start;ok" null|"retry;3" null`,
		"\r\na;b\r\n1,5;x\r\nTotal;y": `"1,5" "x"|"Total" "y"`,
		"a\tb\nx,y,z\tw\n":            `"x,y,z" "w"`,
		"sep=;\na;b\n1;2\n":           `"1" "2"`,
		"a,\"b\"\nx;y;z,w\n":          `"x;y;z" "w"`,
		"a\nb,a\n": "line 2: the row has 2 fields, but the header has 1; " +
			"the first line of an upload is its header",
		"Report\na;b\n":    `line 2, column "Report": table t has no such column`,
		"\na;b,c\n1;2,3\n": "line 2: the header has both ';' and ',', so its separator is not known",
	} {
		var got []string
		d := decoderFor(t, "(a TEXT, b TEXT)", "")
		r, err := NewUploadReader(strings.NewReader(input), Unknown, charset.UTF8)
		for err == nil {
			var record *Record
			if record, err = r.Next(); record == nil {
				break
			}
			if row, problem := d.Decode(record); problem != nil {
				err = problem
			} else {
				got = append(got, string(row.Values[0].AppendJSON(nil))+" "+string(row.Values[1].AppendJSON(nil)))
			}
		}
		if err != nil && !strings.HasPrefix(err.Error(), want) || err == nil && strings.Join(got, "|") != want {
			t.Errorf("%q gave %q, %v", input, got, err)
		}
	}
}

func TestHeaderOfTwoRows(t *testing.T) {
	const want = "line 2: the row has values beyond field 3, the last that the header on line 1 names"
	if got := infer("Host,,Load,\nname,rack,min,max\nm1,east,1,2"); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}
