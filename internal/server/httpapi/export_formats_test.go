package httpapi_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

var exportFormats = map[string]client.ExportFormat{"arrow": client.Arrow, "parquet": client.Parquet}

// failsLate does so after more rows than a reply holds back.
const failsLate = "SELECT hash(i)::DOUBLE, CASE WHEN i = 1500000 THEN error('at last') END FROM range(1500001) t(i)"

// download returns all that came, even if the connection then broke.
func (s server) download(sql string, format client.ExportFormat) ([]byte, error) {
	s.t.Helper()
	body := strings.NewReader(dbtest.JSON(map[string]string{"sql": sql}))
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.Server+"/v1/query", body)
	s.must(err)
	r.Header.Set("Accept", "application/json;q=0.5, "+string(format))
	response, err := http.DefaultClient.Do(r)
	s.must(err)
	file, err := io.ReadAll(response.Body)
	if got := response.Header.Get("Content-Type"); got != string(format) {
		s.t.Fatalf("%s: got %s: %.300s", sql, got, file)
	}
	return file, errors.Join(err, response.Body.Close())
}

func TestPythonReadsExports(t *testing.T) {
	err := exec.CommandContext(t.Context(), "python3", "-c",
		"import importlib.util as u, pyarrow.parquet; assert u.find_spec('pandas') and u.find_spec('polars')").Run()
	if err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
		t.Skip("pyarrow with Parquet, pandas or polars is not installed")
	}
	s, dir := start(t), t.TempDir()
	const lookup = "SELECT * FROM typed WHERE k = 1"
	for _, sql := range []string{
		`CREATE TABLE typed (k BIGINT PRIMARY KEY, b BOOL, i BIGINT, f DOUBLE, s TEXT, t TIMESTAMPTZ, j JSON, d DATE,
			u UUID, y BYTEA, n DECIMAL(4, 2), w DECIMAL, ls TEXT[], ln DECIMAL(20, 1)[], lt TIMESTAMPTZ[], lb BOOL[])`,
		`INSERT INTO typed SELECT 1, true, -9223372036854775808, '-inf'::DOUBLE, E'=é\n"' || chr(0),
			'2006-03-15 14:20:05.000001Z', '{"a":[1]}', '0001-01-01', 'f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f',
			unhex('00ff41'), -1.5, '-12345678901234567890123456789.123456789', ['', NULL, 'a'], [NULL, -0.1],
			['2006-03-15 14:20:05.000001Z'], []`,
		"INSERT INTO typed (k) VALUES (2)", lookup,
	} {
		_, err := s.Exec(t.Context(), sql)
		s.must(err)
	}
	for name, sql := range map[string]string{
		"stored": "SELECT * EXCLUDE k FROM typed ORDER BY k", "lookup": lookup, "none": "FROM typed LIMIT 0",
		"others": `SELECT -3::TINYINT AS a, 1000000000000000000000000000000::HUGEINT AS "A",
			18446744073709551615::UBIGINT AS big, 0.1::FLOAT AS fl, TIMESTAMP '2006-03-15 14:20:05.000001' AS clock,
			INTERVAL 1 DAY AS span, {'x': 1} AS st, [0.5::FLOAT, NULL] AS fls, [[1]] AS deep, NULL AS nothing`,
		"many": `SELECT i, if(i % 7 = 0, NULL, i::TEXT) AS s, if(i % 5 = 0, NULL, i % 3 = 0) AS b, [i, NULL] AS l
			FROM range(150000) t(i)`,
		"broken": failsLate,
	} {
		for ending, format := range exportFormats {
			file, err := s.download(sql, format)
			if (err != nil) != (name == "broken") {
				t.Errorf("%s.%s: the reply ended with %v", name, ending, err)
			}
			s.must(os.WriteFile(filepath.Join(dir, name+"."+ending), file, 0o600))
		}
	}
	script, err := filepath.Abs("testdata/read_exports.py")
	s.must(err)
	python := exec.CommandContext(t.Context(), "python3", script)
	python.Dir = dir
	if out, err := python.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestExportIsWholeOrAnError(t *testing.T) {
	s := start(t)
	var file bytes.Buffer
	done, err := s.Export(t.Context(), client.Query{SQL: "FROM range(3)"}, client.Parquet, &file)
	s.must(err)
	read, err := parquet.OpenFile(bytes.NewReader(file.Bytes()), int64(file.Len()))
	s.must(err)
	summary, _ := read.Lookup("hitherto")
	if done.Rows != 3 || done.Report == nil || read.NumRows() != 3 || !strings.Contains(summary, `"report":{`) {
		t.Errorf("got %+v, and a file of %d rows with %s", done, read.NumRows(), summary)
	}
	for sql, want := range map[string]string{
		failsLate:                                          "at last",
		"SELECT 'infinity'::DATE AS d":                     `column "d" cannot be written as DATE`,
		"SELECT ['-infinity'::TIMESTAMP]":                  "infinite time",
		"SELECT (1::HUGEINT << 126) + (1::HUGEINT << 125)": "cannot be written as DECIMAL(38,0)",
		"INSERT INTO notes VALUES ('a', 'b')":              "only a query",
	} {
		for _, format := range exportFormats {
			_, err := s.Export(t.Context(), client.Query{SQL: sql}, format, io.Discard)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s as %s: got %v, want %s", sql, format, err, want)
			}
		}
	}
	s.wantRows("FROM notes", "[]")
	s.want("400 ", "POST /v1/query", `{"sql": "SELECT 1", "progressive": true}`, "Accept", string(client.Arrow))
	s.want(`"rows":[[1]]`, "POST /v1/query", `{"sql": "SELECT 1"}`, "Accept", string(client.Arrow)+";q=0")
}
