package format

import (
	"strings"
	"testing"
)

func TestTitleOrOneColumn(t *testing.T) {
	const ragged = "TEXT|line 2: the row has 2 fields, but the header has 1|line 3: the row has 2 fields, but the header has 1"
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
	r, err := NewReader(strings.NewReader(input), Unknown)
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
	plain, extra := decoderFor(t, "(host TEXT, cpu_load DOUBLE)", "").table, decoderFor(t, "(host TEXT, cpu_load DOUBLE, _extra JSON)", "").table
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

func TestTotalIsPointedOut(t *testing.T) {
	if notes := readAll(t, "host,n\nm1,1\nTotal,1\n\n").Notes(); len(notes) != 1 || !strings.HasPrefix(notes[0], "line 3 looks like a total") {
		t.Errorf("got %q", notes)
	}
	if notes := readAll(t, "kind,n\ntotal,1\nfree,1\n").Notes(); len(notes) > 0 {
		t.Errorf("got %q", notes)
	}
}

func TestHeaderOfTwoRows(t *testing.T) {
	const want = "line 2: the row has values beyond field 3, the last that the header on line 1 names"
	if got := infer("Host,,Load,\nname,rack,min,max\nm1,east,1,2"); !strings.Contains(got, want) {
		t.Errorf("got %s", got)
	}
}
