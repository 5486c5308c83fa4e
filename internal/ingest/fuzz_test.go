package ingest_test

import (
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// FuzzConvert checks that the server would take every part, whatever a log holds, and find the rows that were counted.
func FuzzConvert(f *testing.F) {
	names := logs.Names()
	for _, seed := range []string{
		jsonLine + `{"source":{"a":1},"time":"2006-03-15 10:00:00"}`, "a=1 ts=1142432405\nb=\"x\"", "a;b\n1,5;NA\n",
		life[0].event + life[12].event,
		`<14>1 2006-03-15T14:20:05Z h a 1 - [a b="c"] d`, `a - - [15/Mar/2006:14:20:05 +0000] "GET / HTTP/1.1" 200 1`,
		`{"__REALTIME_TIMESTAMP":"1","MESSAGE":[1],"log":"a","stream":"stdout","time":"2006-03-15T14:20:05Z"}`,
		"2006-03-15T14:20:05Z stdout F a",
	} {
		for i := range names {
			f.Add(seed, uint8(i), i%2 == 0)
		}
	}
	f.Fuzz(func(t *testing.T, text string, which uint8, whole bool) {
		o, name, pattern := options("plain"), names[int(which)%len(names)], ""
		if name == logs.Regex {
			pattern = `(?P<time>\S*) (?P<n>\S*)`
		}
		o.Dialect = must(logs.New(name, pattern, ""))
		p := piece(text)
		if p.Whole = whole; !whole {
			header, size, _ := o.Dialect.Header(p.Text, nil, true)
			p.Header, p.Text = header, p.Text[size:]
		}
		if name == logs.Regex {
			o.TimeColumn = "time"
		}
		tables := must(o.NewTables(sample(p)))
		if tables == nil {
			return
		}
		out := convert(t, o, tables, p)
		rows := map[string]int64{}
		byName := map[string]*schema.Table{schema.Rejects.Name: schema.Rejects}
		for _, table := range tables {
			byName[table.Name] = table
		}
		for _, part := range out.List() {
			records, decoder := must(format.NewReader(part.Body, format.NDJSON, charset.UTF8)),
				format.NewDecoder(byName[part.Table], o.Source)
			for r := must(records.Next()); r != nil; r = must(records.Next()) {
				if _, problem := decoder.Decode(r); problem != nil {
					t.Fatalf("the server would refuse %s: %v", r.Raw, problem)
				}
				rows[part.Table]++
			}
		}
		if out.Rejected > 0 && !strings.Contains(show(out), `"column_name"`) {
			t.Errorf("a line was lost for its content: %s", show(out))
		}
		if rows[tables[0].Name] != out.Stored || rows[schema.Rejects.Name] < out.Rejected {
			t.Errorf("the parts have %v, but the counts are %+v", rows, out.Counts)
		}
	})
}
