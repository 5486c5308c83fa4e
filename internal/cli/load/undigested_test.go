package load_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/ingest"
)

// loadAsFirstRelease stores what that left of a JSON log: the rows, in a stream that is named after the whole content.
func (d *desk) loadAsFirstRelease(source, content, rows string) {
	d.Helper()
	table, err := ingest.FetchTable(d.Context(), d.server, d.options.Table)
	if err != nil {
		d.Fatal(err)
	}
	name := fmt.Sprintf(`"%d 0 json <nil> <nil>" ["%x" "[]"]`, table.ID, xxhash.Sum64String(content))
	part := client.Part{Table: table.Name, Body: strings.NewReader(rows)}
	upload := client.Upload{
		Parts: []client.Part{part}, Source: source, Stream: fmt.Sprintf("load-%.16x", sha256.Sum256([]byte(name))),
		Batch: 1,
	}
	if _, err := d.server.Upload(d.Context(), upload); err != nil {
		d.Fatal(err)
	}
}

func TestFileThatTheFirstReleaseLoaded(t *testing.T) {
	c, text := serve(t, nil), lines(dated, 1, 600)
	for i, s := range []struct {
		then, rows, says, want string
	}{
		{text, text, "already loaded", "600|600"},
		{lines(dated, 1, 300), lines(dated, 1, 300), "resumed after the 300 records", "600|600"},
		{lines(dated, 1, 300) + `{"ti`, lines(dated, 1, 300), "resumed after the 300 records", "600|600"},
		{"something else", lines(dated, 1, 300), "!has its first row already", "300|300"},
	} {
		d := newDesk(t, c, fmt.Sprint("t", i), "json")
		query(t, c, "CREATE TABLE "+d.options.Table+
			" (source TEXT, time TIMESTAMPTZ, n BIGINT, _extra JSON) WITH (source = 'source', time = 'time')")
		d.loadAsFirstRelease("here", s.then, s.rows)
		d.load("app.log", text, s.says)
		if d.has(counts, s.want); s.says[0] != '!' {
			d.load("app.log", lines(dated, 1, 601), "resumed after the 600 records")
		}
	}
}

func TestFilesThatTheFirstReleaseLoadedAmongNewOnes(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "json")
	query(t, d.server, "CREATE TABLE t (source TEXT, time TIMESTAMPTZ, n BIGINT, x DOUBLE, ok BOOLEAN, "+
		"s TEXT) WITH (source = 'source', time = 'time')")
	var paths []string
	for i, fields := range []string{
		`"x":0.1`, `"s":"it's \"[a, b]\" \\ \u0000"`, `"x":NaN,"ok":true`, `"s":"NULL"`, `"s":""`, `"ok":false`,
	} {
		layout := fmt.Sprintf(`{"time":"2024-03-0%dT10:00:00.000001Z",%s,"n":%[1]d%%d}`, i+1, fields)
		if i != 0 {
			d.loadAsFirstRelease("here", lines(layout, 1, 3), lines(layout, 1, 3))
		}
		paths = append(paths, d.write(fmt.Sprint(i, ".log"), lines(layout, 1, 5)))
	}
	run(t, d.server, d.options, paths...)
	d.has(counts, "30|30")
}

func TestFirstReleaseOnAnotherMachine(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "json")
	d.load("a.log", lines(dated, 1, 3), "Created")
	d.loadAsFirstRelease("there", lines(dated, 4, 6), lines(dated, 4, 6))
	d.options.Host = "there"
	d.load("b.log", lines(dated, 4, 9), "resumed after the 3 records")
	d.has(counts, "9|9")
}

func TestOverlappingFileIsRefused(t *testing.T) {
	d := newDesk(t, serve(t, nil), "t", "json")
	d.load("a.log", lines(dated, 1, 10), "Created")
	d.load("b.log", lines(dated, 6, 15), "!b.log: the table has its first row already")
	d.has(counts, "10|10")
}

// requests counts those for each path. A load makes one at a time.
type requests map[string]int

func (c requests) RoundTrip(r *http.Request) (*http.Response, error) {
	c[r.URL.Path]++
	return http.DefaultTransport.RoundTrip(r)
}

func TestNewFilesCostNoQueryEach(t *testing.T) {
	const files = 8
	c := serve(t, nil)
	for _, s := range []struct {
		table, before, layout string
		queries               int
	}{
		{"made", "", `{"n":%d}`, 0},
		{"made_dated", "", dated, 1},
		{"empty", "CREATE TABLE empty (n BIGINT)", `{"n":%d}`, 0},
		{"filled", "CREATE TABLE filled AS SELECT 0::BIGINT AS n", `{"n":%d}`, 2},
	} {
		d := newDesk(t, c, s.table, "")
		if s.layout == dated {
			d.options.TimeColumn = "time"
		}
		if s.before != "" {
			query(t, c, s.before)
		}
		d.load("first.json", lines(s.layout, 1, 1), "")
		var paths []string
		for n := range files {
			paths = append(paths, d.write(fmt.Sprint(n, ".json"), lines(s.layout, n+2, n+2)))
		}
		made := requests{}
		run(t, &client.Client{Server: c.Server, HTTP: &http.Client{Transport: made}}, d.options, paths...)
		if made["/v1/query"] != s.queries || made["/v1/streams"] > 5*files {
			t.Errorf("%s took %v, want %d queries", s.table, made, s.queries)
		}
	}
}
