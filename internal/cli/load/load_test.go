package load_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/load"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

type console struct {
	input string
	notes strings.Builder
}

func (c *console) Stdin() io.Reader                             { return strings.NewReader(c.input) }
func (c *console) Note(text string)                             { c.notes.WriteString(text + "\n") }
func (c *console) Progress(string, int64) (func(int64), func()) { return func(int64) {}, func() {} }

// serve starts a server. After each upload that it has stored, it asks loseReply, if there is one, whether to hang up.
func serve(t *testing.T, loseReply func(upload int32) bool) *client.Client {
	c, _ := serveWith(t, db.Options{}, loseReply)
	return c
}

func serveWith(t *testing.T, options db.Options, loseReply func(upload int32) bool) (*client.Client, *db.DB) {
	database, err := db.Open(t.Context(), t.TempDir(), options)
	if err != nil {
		t.Fatal(err)
	}
	handler := httpapi.Handler(database, "test", slog.New(slog.DiscardHandler))
	var uploads atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/upload" && !strings.HasSuffix(r.URL.Path, "/rows") || loseReply == nil {
			handler.ServeHTTP(w, r)
			return
		}
		reply := httptest.NewRecorder()
		if handler.ServeHTTP(reply, r); loseReply(uploads.Add(1)) {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(w) // the client reports a reply that breaks off
	}))
	t.Cleanup(func() {
		server.Close()
		if err := database.Close(); err != nil {
			t.Error(err)
		}
	})
	return &client.Client{Server: server.URL}, database
}

// query returns each row with its cells between bars, and strings without their quotes.
func query(t *testing.T, c *client.Client, sql string) (result []string) {
	t.Helper()
	rows, err := c.Query(t.Context(), client.Query{SQL: sql, Report: "off"})
	if err != nil {
		t.Fatal(err)
	}
	for rows.Next() {
		cells := make([]string, len(rows.Values()))
		for i, cell := range rows.Values() {
			if json.Unmarshal(cell, &cells[i]) != nil {
				cells[i] = string(cell)
			}
		}
		result = append(result, strings.Join(cells, "|"))
	}
	if _, err := rows.Summary(); err != nil {
		t.Fatal(err)
	}
	return result
}

func expect(t *testing.T, c *client.Client, sql string, want ...string) {
	t.Helper()
	if got := query(t, c, sql); !slices.Equal(got, want) {
		t.Errorf("%s\n got %q\nwant %q", sql, got, want)
	}
}

func logOptions(t *testing.T, name, pattern string) load.Options {
	dialect, err := logs.New(name, pattern, "")
	if err != nil {
		t.Fatal(err)
	}
	times := format.Times{Now: time.Date(2024, 6, 1, 0, 0, 0, 0, time.UTC)}
	return load.Options{Options: ingest.Options{Dialect: dialect, Times: times, Host: "here"}, Quarantine: true}
}

func TestResumedLoadCountsNoRunTwice(t *testing.T) {
	ctx, kill := context.WithCancel(t.Context())
	c := serve(t, func(upload int32) bool {
		if upload == 5 {
			kill()
		}
		return upload == 5
	})
	input := "000 (1.0.0) 2006-03-15 10:00:00 Job submitted\n...\n"
	for minute := range 30 {
		input += fmt.Sprintf("001 (1.0.0) 2006-03-15 10:%02d:10 Job executing on host: <n%[1]d:1>\n...\n"+
			"004 (1.0.0) 2006-03-15 10:%02[1]d:20 Job was evicted.\n"+
			"\tUsr 0 00:00:02, Sys 0 00:00:01  -  Run Remote Usage\n...\n", minute)
	}
	options := logOptions(t, "htcondor", "")
	options.BatchBytes = 300
	if _, err := load.Run(ctx, c, []string{"-"}, options, &console{input: input}); !errors.Is(err, context.Canceled) {
		t.Fatalf("the stopped load gave %v", err)
	}
	for range 2 {
		totals, err := load.Run(t.Context(), c, []string{"-"}, options, &console{input: input})
		if err != nil || totals.Earlier == 0 {
			t.Fatalf("got %+v, %v", totals, err)
		}
		expect(t, c,
			"SELECT source, status, execute_host, cpu_seconds, (SELECT count(*) FROM condor_events) FROM condor_jobs",
			"here|idle|n29|90|61")
	}
}

func TestCompressedInputGivesTheSameRows(t *testing.T) {
	const text = "Mar 15 14:20:05 web a: one\nMar 15 14:20:06 web a: two\n"
	var gzipped strings.Builder
	w := gzip.NewWriter(&gzipped)
	_, err := io.WriteString(w, text)
	if err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	c, options := serve(t, nil), logOptions(t, "syslog", "")
	for name, content := range map[string]string{
		"plain": text, "gz": gzipped.String(), "zst": string(encoder.EncodeAll([]byte(text), nil)),
	} {
		options.Table = name
		path := filepath.Join(t.TempDir(), "messages."+name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		// Standard input has the same content, which is not stored again.
		totals, err := load.Run(t.Context(), c, []string{path, "-"}, options, &console{input: text})
		if err != nil || totals.Earlier != 2 {
			t.Errorf("%s gave %+v, %v", name, totals, err)
		}
		expect(t, c, "SELECT source, time, message FROM "+name+" ORDER BY time", "web|2024-03-15T14:20:05Z|one",
			"web|2024-03-15T14:20:06Z|two")
	}
}

func TestParquet(t *testing.T) {
	type row struct {
		Zip   string  `parquet:"zip"`
		Price int64   `parquet:"price,decimal(2:18)"`
		Ratio float64 `parquet:"ratio"`
		Count uint64  `parquet:"count"`
	}
	var file strings.Builder
	err := parquet.Write(&file, []row{{"2006-03-15", 900719925474099301, 1, 1}, {"2006-03-16", 150, 2, 1 << 63}})
	if err != nil {
		t.Fatal(err)
	}
	c := serve(t, nil)
	run := func(table string, quarantine bool) (string, error) {
		out := &console{input: file.String()}
		_, err := load.Run(t.Context(), c, []string{"-"},
			load.Options{Options: ingest.Options{Table: table}, Quarantine: quarantine}, out)
		return out.notes.String(), err
	}
	_, err = run("t", false)
	if err == nil || !strings.Contains(err.Error(), `line 2, column "count": "9223372036854775808" is not a BIGINT`) {
		t.Errorf("got %v", err)
	}
	for _, want := range []string{"", "was already loaded"} {
		notes, err := run("t", true)
		if err != nil || !strings.Contains(notes, want) {
			t.Errorf("got %v, and the notes %s", err, notes)
		}
	}
	expect(t, c, "SELECT zip, price, typeof(price), typeof(ratio) FROM t",
		"2006-03-15|9007199254740993.01|DECIMAL(18,2)|DOUBLE")
	query(t, c, "CREATE TABLE declared (zip TIMESTAMPTZ, price DOUBLE, ratio BIGINT, count TEXT)")
	notes, err := run("declared", false)
	if err != nil || !strings.Contains(notes, "more digits than a DOUBLE holds, and are rounded") {
		t.Errorf("got %v, and the notes %s", err, notes)
	}
}

func TestLoadsThatCreateOneTableAtOnce(t *testing.T) {
	c, dir := serve(t, nil), t.TempDir()
	var loads sync.WaitGroup
	for i := range 8 {
		path := filepath.Join(dir, fmt.Sprint(i, ".csv"))
		if err := os.WriteFile(path, fmt.Appendf(nil, "n,name\n%d,a\n", 10+i), 0o600); err != nil {
			t.Fatal(err)
		}
		loads.Go(func() {
			options := load.Options{Options: ingest.Options{Table: "shared"}}
			if _, err := load.Run(t.Context(), c, []string{path}, options, &console{}); err != nil {
				t.Error(err)
			}
		})
	}
	loads.Wait()
	expect(t, c, "SELECT count(*), sum(n) FROM shared", "8|108")
}

// TestLoadSurvivesInterruptions loses one reply and then stops a load, and runs it again.
func TestLoadSurvivesInterruptions(t *testing.T) {
	ctx, kill := context.WithCancel(t.Context())
	c := serve(t, func(upload int32) bool {
		if upload == 6 {
			kill()
		}
		return upload == 3 || upload == 6
	})

	// The newest row comes first, and the source early has no row in the last batch.
	input := "host,n,at\nearly,0,2006-03-15T00:00:00Z\n"
	for n := 1; n < 1000; n++ {
		input += fmt.Sprintf("late,%d,%d\n", n, 1142380800-n)
	}
	options := load.Options{
		Options: ingest.Options{Table: "t", SourceColumn: "host", TimeColumn: "at"}, BatchBytes: 1024,
	}
	state := func() string {
		rows, err := c.Query(t.Context(), client.Query{SQL: "SELECT count(*), count(DISTINCT n) FROM t"})
		if err != nil || !rows.Next() {
			t.Fatal(err)
		}
		counts := fmt.Sprintf("%s", rows.Values())
		summary, _ := rows.Summary()
		return fmt.Sprint(counts, " ", summary.Report.NeverReported.Count, " ", summary.Report.CompleteThrough)
	}

	_, err := load.Run(ctx, c, []string{"-"}, options, &console{input: input})
	if !errors.Is(err, context.Canceled) ||
		err.Error() != "the load was interrupted\nRun the same command again to resume" {
		t.Fatalf("the stopped load gave %v", err)
	}
	if got := state(); got != "[142 142] 2 <nil>" {
		t.Errorf("four batches should be there, and vouch for nothing: %s", got)
	}
	for _, want := range []string{"resumed after the 142 records", "was already loaded"} {
		out := &console{input: input}
		totals, err := load.Run(t.Context(), c, []string{"-"}, options, out)
		if err != nil || totals.Read != 1000 || totals.Stored != 1000 || !strings.Contains(out.notes.String(), want) {
			t.Errorf("got %+v, %v, and the notes %q", totals, err, &out.notes)
		}
		if got := state(); got != "[1000 1000] 0 2006-03-14 23:59:59 +0000 UTC" {
			t.Errorf("got %s", got)
		}
	}
}

func TestOlderRowsAreLoadedOnlyAfterADelete(t *testing.T) {
	c := serve(t, nil)
	options := load.Options{Options: ingest.Options{Table: "t", Key: []string{"k"}, TimeColumn: "at"}}
	run := func(row string, superseded int64, want string) {
		t.Helper()
		totals, err := load.Run(t.Context(), c, []string{"-"}, options, &console{input: "k,v,at\n" + row + "\n"})
		if err != nil || totals.Superseded != superseded {
			t.Fatalf("got %+v, %v", totals, err)
		}
		expect(t, c, "SELECT v FROM t", want)
	}
	run("1,wrong,2006-03-15T12:00:00Z", 0, "wrong")
	run("1,older,2006-03-15T11:00:00Z", 1, "wrong")
	if _, err := c.Exec(t.Context(), "DELETE FROM t"); err != nil {
		t.Fatal(err)
	}
	run("1,mended,2006-03-15T10:00:00Z", 0, "mended")
}
