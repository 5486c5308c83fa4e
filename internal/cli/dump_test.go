package cli

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

const dumped = `
CREATE TABLE typed (k BIGINT PRIMARY KEY, b BOOL DEFAULT true, gone TEXT, f DOUBLE CHECK (f <> 7), s TEXT DEFAULT 'x',
	t TIMESTAMPTZ DEFAULT now(), j JSON, d DATE, u UUID, y BYTEA, n DECIMAL(4, 2), w DECIMAL, ls TEXT[], ly BYTEA[],
	lf DOUBLE[], lt TIMESTAMPTZ[], _extra JSON);
INSERT INTO typed (k, b, s, t) VALUES (1, NULL, NULL, NULL);
INSERT INTO typed SELECT -9223372036854775808, false, 'g', '-0'::DOUBLE, '', '0001-01-01 00:00:00Z', 'null',
	'0001-01-01',
	'f0e1d2c3-b4a5-4697-8879-6a5b4c3d2e1f', unhex(''), -1.5, '-12345678901234567890123456789.123456789', []::TEXT[],
	[unhex(''), NULL, unhex('00'), unhex('5c22ff')], ['nan', '-inf', NULL, '1e-320']::DOUBLE[],
	['9999-12-31 23:59:59.999999Z'], '{"z":[1]}';
INSERT INTO typed (k, f, j, y, ls) SELECT 2, 'nan'::DOUBLE, '{"b": "\u0000\\n", "a": 1.10, "a": 1e400}', unhex('00'),
	['', NULL, 'NULL', ' a,"b\{}', E'\t\n' || chr(0)];
INSERT INTO typed (k, f, j, y) SELECT 3, 0.1::DOUBLE + 0.2, '"text"', unhex('5c783431');
ALTER TABLE typed DROP COLUMN gone;
ALTER TABLE typed ADD COLUMN later BIGINT DEFAULT 5;
CREATE TABLE "Odd ""name"" é" ("a b" TEXT);
INSERT INTO "Odd ""name"" é" SELECT unnest([chr(65279) || 'mark', '', NULL, '', '\.', '\N', 'NULL', 'Total',
	'=1+1', ' ',
	E'a\r\nb\t', 'a' || chr(0) || 'b', chr(26), '\! echo', ':USER', 'é😀']);
CREATE TABLE state (host TEXT, job TEXT, v BIGINT, PRIMARY KEY (host, job)) WITH (source = 'host');
INSERT INTO state VALUES ('m1', 'a', 1), ('m1', '', 2), ('m2', 'a', 3), ('m2', 'b', 4);
UPDATE state SET v = 7 WHERE job = 'b';
DELETE FROM state WHERE v = 1;
CREATE TABLE log (host TEXT, seen TIMESTAMPTZ, line TEXT) WITH (source = 'host', time = 'seen', text = 'line');
INSERT INTO log SELECT 'm' || i % 2, to_timestamp(1e9 + i // 4), 'same' FROM range(8) t(i);
CREATE TABLE empty (a BIGINT);
CREATE TABLE "[a]*" AS SELECT 1 AS a;
CREATE VIEW z_half AS SELECT v / 2 AS half, [v, 1][1], {'a': v} AS s FROM state;
CREATE VIEW a_sum AS SELECT sum(half) FROM z_half -- of halves
`

// dumpServer also listens for psql.
type dumpServer struct {
	*client.Client
	t    *testing.T
	port int
}

func startDumpServer(t *testing.T, flags ...string) dumpServer {
	port, err := porttest.Reserve(1)
	if err != nil {
		t.Fatal(err)
	}
	p, err := startListening(t.Context(), append([]string{
		"serve", "--data", t.TempDir(), "--http", "127.0.0.1:0", "--pg", fmt.Sprint("127.0.0.1:", port),
	}, flags...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.kill)
	return dumpServer{&client.Client{Server: p.url}, t, port}
}

func (s dumpServer) try(args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), hitherto.Path(), append(args, "--server", s.Server)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", args[0], err, &stderr)
	}
	return string(out), err
}

func (s dumpServer) run(args ...string) string {
	s.t.Helper()
	out, err := s.try(args...)
	if err != nil {
		s.t.Fatal(err)
	}
	return out
}

func (s dumpServer) psql(script string) ([]byte, error) {
	cmd := exec.CommandContext(s.t.Context(), "psql", "-Xq", "-h", "127.0.0.1", "-p", fmt.Sprint(s.port), "-f", "-")
	cmd.Stdin = strings.NewReader(script)
	return cmd.CombinedOutput()
}

// contents has every cell as text, in which JSON's null is not NULL.
func (s dumpServer) contents() string {
	sql := "SHOW TABLES"
	for _, name := range []string{"typed", `"Odd ""name"" é"`, "state", "log", "empty", `"[a]*"`, "z_half", "a_sum"} {
		sql += "; SELECT COLUMNS(*)::TEXT FROM " + name + " ORDER BY ALL"
	}
	return s.run("query", "--output", "ndjson", sql)
}

func (s dumpServer) wantRestored(want string) {
	s.t.Helper()
	if got := s.contents(); got != want {
		s.t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	for _, table := range []string{"state", "log"} {
		summary, err := s.Exec(s.t.Context(), "FROM "+table)
		if err != nil || summary.Report.NeverReported.Count != 2 || summary.Report.CompleteThrough != nil {
			s.t.Errorf("%s: the rows have vouched for their sources: %+v, %v", table, summary.Report, err)
		}
	}
}

func TestDumpComesBackExactly(t *testing.T) {
	t.Parallel()
	from := startDumpServer(t)
	from.run("query", dumped)
	for _, end := range "ab" { // names as long as they can be, and too long for files
		from.run("query", fmt.Sprintf(`CREATE TABLE "%s%c" AS SELECT 1 AS a`, strings.Repeat("é", 127), end))
	}
	want, dir := from.contents(), filepath.Join(t.TempDir(), "dump")
	t.Run("load", func(t *testing.T) {
		to := startDumpServer(t)
		from.run("dump", "--to", dir)
		to.run("load", dir)
		to.run("load", dir) // which stores nothing twice
		to.wantRestored(want)

		to.run("query", "ALTER TABLE empty ADD COLUMN b TEXT")
		for wrong, args := range map[string][]string{
			"another definition": {"load", dir}, "takes no --table": {"load", dir, "--table", "t"},
			"new directory": {"dump", "--to", dir}, "no table or view": {"dump", "state", "none"},
		} {
			_, err := to.try(args...)
			if err == nil || !strings.Contains(err.Error(), wrong) {
				t.Errorf("%s: got %v, want %s", args, err, wrong)
			}
		}
		definitions := filepath.Join(dir, client.DumpDefinitions)
		if err := os.WriteFile(definitions, []byte("DROP TABLE log"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := to.try("load", dir)
		if err == nil || !strings.Contains(err.Error(), "is not CREATE TABLE") {
			t.Errorf("load ran a DROP: %v", err)
		}
	})
	t.Run("psql", func(t *testing.T) {
		_, err := exec.LookPath("psql")
		if err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
			t.Skip("psql is not installed")
		}
		to, one := startDumpServer(t), from.run("dump", "LOG")
		for _, end := range []string{"same", "\\.", "RESET"} {
			if out, err := to.psql(one[:strings.LastIndex(one, end)+2]); err == nil {
				t.Errorf("psql took a dump that ends at %s for whole: %s", end, out)
			}
			count := to.run("query", "--output", "csv", "SELECT count(*) FROM log; DROP TABLE log")
			if end != "RESET" && count != "count(*)\n0\n" {
				t.Errorf("a COPY that ends at %s has left %s", end, count)
			}
		}
		if out, err := to.psql(from.run("dump")); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		to.wantRestored(want)
	})
}

// TestDumpLeavesAndEntersACluster gives each command to another server than the one before it.
func TestDumpLeavesAndEntersACluster(t *testing.T) {
	backends := clustertest.For(t)
	catalog, store, err := backends.NewCluster(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	one := startDumpServer(t, "--catalog", catalog, "--store", store)
	other := startDumpServer(t, "--catalog", catalog, "--store", store)
	one.run("query", dumped)
	if err := one.Flush(t.Context(), client.Authority); err != nil {
		t.Fatal(err)
	}
	want, dir := one.contents(), filepath.Join(t.TempDir(), "dump")
	other.run("dump", "--to", dir)
	script := other.run("dump")
	const drop = `DROP VIEW a_sum; DROP VIEW z_half; DROP TABLE typed; DROP TABLE "Odd ""name"" é"; DROP TABLE state;
		DROP TABLE log; DROP TABLE empty; DROP TABLE "[a]*"`
	one.run("query", drop)
	other.run("load", dir)
	if got := one.contents(); got != want {
		t.Errorf("by load, got\n%s\nwant\n%s", got, want)
	}
	if _, err := exec.LookPath("psql"); err != nil {
		return // TestDumpComesBackExactly says whether it should be there
	}
	other.run("query", drop)
	if out, err := one.psql(script); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	if got := other.contents(); got != want {
		t.Errorf("by psql, got\n%s\nwant\n%s", got, want)
	}
}
