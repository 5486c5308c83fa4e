package httpapi_test

import (
	"bytes"
	"io"
	"log/slog"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestExplainAndExportsOnCluster(t *testing.T) { dbtest.OnCluster(t, otherServerExplainsAndExports) }

// otherServerExplainsAndExports asks one that has neither made the files, nor been told of the latest uploads.
func otherServerExplainsAndExports(t *testing.T) {
	h := dbtest.Open(t, db.Options{}, "CREATE TABLE t (host TEXT, k BIGINT PRIMARY KEY) WITH (source = 'host')",
		"INSERT INTO t SELECT 'old', i FROM range(5000) r(i)")
	h.Flush(manifest.Authority)
	peer := httptest.NewServer(httpapi.Handler(h.Peer.DB, "test", slog.New(slog.DiscardHandler)))
	defer peer.Close()
	s := server{Client: &client.Client{Server: peer.URL}, t: t}
	// Each has a change at the first server, and then what the other must say at once.
	for _, c := range [][3]string{
		{"DELETE FROM t WHERE k >= 10", "EXPLAIN ANALYZE FROM t", `^[^\n]*actual rows=10 `},
		{"CREATE VIEW v AS FROM t WHERE k < 3", "EXPLAIN FROM v", `(?s)Scan on t, .*t: 5000 rows in 1 authority file`},
		{"ALTER TABLE t ADD n BIGINT", "EXPLAIN UPDATE t SET n = k", `(?s)^Update t\n.*Scan on t`},
		{"CREATE TABLE u (s TEXT)", "SHOW CREATE TABLE u", `^CREATE TABLE "u" \("s" TEXT\)\n$`},
		{"CREATE OR REPLACE VIEW v AS FROM u", "SHOW CREATE TABLE v", `^CREATE VIEW "v" AS FROM u\n$`},
	} {
		h.Run(c[0])
		got := s.lines(c[1])
		if !regexp.MustCompile(c[2]).MatchString(got) || internals.MatchString(got) {
			t.Errorf("%s\ngot\n%s\nwant %s", c[1], got, c[2])
		}
	}
	rows := int64(10)
	insert := func() {
		rows++
		h.Run("INSERT INTO t SELECT 'fresh', max(k) + 1, 7 FROM t")
	}
	countRows := func(file []byte) int64 {
		read, err := parquet.OpenFile(bytes.NewReader(file), int64(len(file)))
		s.must(err)
		return read.NumRows()
	}
	for _, format := range exportFormats {
		insert()
		var file bytes.Buffer
		done, err := s.Export(t.Context(), client.Query{SQL: "FROM t"}, format, &file)
		s.must(err)
		whole := bytes.Contains(file.Bytes(), []byte(strings.Repeat("old", 10)))
		if format == client.Parquet {
			whole = countRows(file.Bytes()) == rows
		}
		if done.Rows != rows || done.Report.Known != 2 || !whole {
			t.Errorf("%s: got %+v, want %d rows", format, done, rows)
		}
	}
	dump := func(format client.DumpFormat) map[string][]byte {
		insert()
		h.Run("ALTER TABLE u ADD " + string(format) + "_column TEXT")
		files := map[string][]byte{}
		save := func(name string, r io.Reader) (err error) {
			files[name], err = io.ReadAll(r)
			return err
		}
		done, err := s.Dump(t.Context(), client.DumpRequest{Format: format}, save)
		s.must(err)
		if done.Rows != rows || done.Tables != 2 || done.Views != 1 || done.Snapshot.Seq != int64(h.Seq()) {
			t.Errorf("%s: got %+v, want %d rows at %d", format, done, rows, h.Seq())
		}
		return files
	}
	script := string(dump(client.DumpSQL)["dump.sql"])
	if strings.Count(script, "old\t") != 10 || !strings.Contains(script, "fresh\t12\t7\n") ||
		!strings.Contains(script, "sql_column") {
		t.Errorf("the script is\n%s", script)
	}
	files := dump(client.DumpParquet)
	if countRows(files["t.parquet"]) != rows || !bytes.Contains(files["schema.sql"], []byte("parquet_column")) {
		t.Errorf("the files lack rows or columns: %s", files["schema.sql"])
	}
}
