package examples_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/query/trino"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// scripted is a cluster that packaging/cluster.sh runs.
type scripted struct {
	*site
	*client.Client
	dir  string
	port int
}

func startScripted(t *testing.T, flags ...string) *scripted {
	port, err := porttest.Reserve(11, 10000)
	check(t, err)
	dir, err := os.MkdirTemp("", "hitherto cluster ")
	check(t, errors.Join(err, os.Chmod(dir, 0o711))) // PostgreSQL may run as another user
	servers := fmt.Sprintf("127.0.0.1:%d,127.0.0.1:%d", port, port+1)
	c := &scripted{&site{t, t.TempDir(), servers}, &client.Client{Server: servers}, dir, port}
	t.Cleanup(func() {
		//nolint:noctx // the test's has ended
		out, err := exec.Command("../packaging/cluster.sh", "stop", dir).CombinedOutput()
		if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	})
	c.script("start", flags...)
	return c
}

func (c *scripted) script(verb string, flags ...string) {
	cmd := c.command("../packaging/cluster.sh", append([]string{verb, c.dir}, flags...)...)
	cmd.Env = append(cmd.Env, fmt.Sprint("PORT=", c.port), "PUBLISH=2s")
	c.run(cmd)
}

func (c *scripted) exec(statements ...string) {
	c.t.Helper()
	for _, sql := range statements {
		_, err := c.Exec(c.t.Context(), sql)
		check(c.t, err)
	}
}

// Each server is killed in its turn, so that whichever the agent and the command begin with, they have to move.
func TestClusterScript(t *testing.T) {
	clustertest.Need(t)
	t.Parallel()
	c, log := startScripted(t), ""
	m := c.machine("web-1")
	for n := 1; n <= 2; n++ {
		c.run(c.command("sh", "-c", `kill -KILL "$(cat "$0")"`, filepath.Join(c.dir, fmt.Sprintf("server-%d.pid", n))))
		log += fmt.Sprintf("2026-03-15T14:20:0%d+00:00 web-1 cron[812]: line %[1]d\n", n)
		m.write("/var/log/syslog", log)
		m.report("../packaging/agent.yaml")
		check(t, c.Flush(t.Context(), client.Authority))
		check(t, c.answers("SELECT count(*), max(message) FROM syslog", fmt.Sprintf("%d,line %[1]d", n)))
		if c.script("stop"); c.answers("SELECT 1", "1") == nil {
			t.Fatal("a server is still running")
		}
		if n == 1 {
			c.script("start")
		}
	}
}

// whole is all of an answer that must not depend on the engine.
type whole struct {
	Columns []client.Column
	Rows    []string
	Seq     int64
	Report  *client.Report
}

func (c *scripted) ask(q client.Query) (a whole, err error) {
	q.List = -1
	rows, err := c.Query(c.t.Context(), q)
	if err != nil {
		return a, err
	}
	for a.Columns = rows.Columns; rows.Next(); {
		a.Rows = append(a.Rows, fmt.Sprintf("%s", rows.Values()))
	}
	summary, err := rows.Summary()
	a.Seq, a.Report = summary.Snapshot.Seq, summary.Report
	return a, err
}

func (c *scripted) compareTypes() {
	c.exec(`CREATE TABLE typed WITH (order = 'w') AS SELECT n, DATE '1969-01-01' + (n * n % 99991)::INT AS d,
		(if(n % 2 = 0, 9999999.99, -999.5) - n)::DECIMAL(9,2) AS p, (n / 4)::DECIMAL(18,3) AS q,
		(n * n - 5000)::DECIMAL(25,3) AS w, md5(n::TEXT)::UUID AS u, unhex(md5((n % 7)::TEXT)) AS b,
		if(n % 5 > 0, range(n, n + n % 3), NULL) AS l, ['a' || n % 9, NULL] AS t, [w] AS ws, [d] AS ds, [u] AS us
		FROM range(20000) r(n)`)
	c.compare("SELECT * FROM typed WHERE n % 997 < 3 ORDER BY n",
		"SELECT min(d) AS d, sum(p) AS p, max(q) AS q, min(w) AS w, max(u) AS u, max(b) AS b FROM typed",
		"SELECT n FROM typed WHERE w < 0 AND p > 0 AND d > DATE '1970-01-01' ORDER BY n",
		"SELECT n FROM typed WHERE u = UUID 'c4ca4238-a0b9-2382-0dcc-509a6f75849b'")
}

func (c *scripted) compareEngines() (seq int64) {
	c.t.Helper()
	return c.compare(
		"SELECT state, count(*) AS n, CAST(sum(job) AS BIGINT) AS jobs, max(cpu) AS cpu, "+
			"min(seen) AS seen FROM jobs GROUP BY state ORDER BY state",
		"SELECT * FROM jobs WHERE host IN ('m1', $1) AND job < 40 ORDER BY job",
		"SELECT count(*) AS n FROM routing r JOIN jobs j ON j.host = r.neighbor WHERE r.host = $1 AND j.state = 'idle'",
		"WITH u AS (SELECT k FROM unused) SELECT count(*) AS n FROM u")
}

func (c *scripted) compare(queries ...string) (seq int64) {
	c.t.Helper()
	for _, sql := range queries {
		var texts [2][]byte
		for i, engine := range []string{"trino", "local"} {
			q := client.Query{SQL: sql, Engine: engine}
			if strings.Contains(sql, "$1") {
				q.Params = []any{"m4"}
			}
			a, err := c.ask(q)
			check(c.t, err)
			texts[i], err = json.Marshal(a)
			if err != nil || len(a.Rows) == 0 || a.Report == nil {
				c.t.Fatalf("%s on %s gave %+v, %v", sql, engine, a, err)
			}
			seq = a.Seq
		}
		if string(texts[0]) != string(texts[1]) {
			c.t.Errorf("%s\nTrino: %s\nlocal: %s", sql, texts[0], texts[1])
		}
	}
	return seq
}

func (c *scripted) checkProtocol() {
	ctx := c.t.Context()
	conn, err := pgx.Connect(ctx,
		fmt.Sprintf(
			"postgres://hitherto@127.0.0.1:%d/hitherto?sslmode=disable&hitherto.engine=trino&hitherto.report=joint",
			c.port+9))
	check(c.t, err)
	defer conn.Close(ctx) //nolint:errcheck // nothing was written
	const halved = "SELECT CAST(job / 2 AS DOUBLE) FROM jobs WHERE host = 'm5' AND job = 5"
	var half float64
	var source string
	check(c.t, errors.Join(conn.QueryRow(ctx, halved).Scan(&half),
		conn.QueryRow(ctx, "SELECT source FROM recency_normal").Scan(&source)))
	_, err = conn.Exec(ctx, "BEGIN; "+halved+"; COMMIT")
	check(c.t, err)
	_, err = conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; "+halved)
	if half != 2 || source != "m5" || err == nil || !strings.Contains(err.Error(), "autocommit") {
		c.t.Errorf("a session got %v from %s, and in a transaction %v", half, source, err)
	}
}

func TestTrinoAgreesWithTheLocalEngine(t *testing.T) {
	if os.Getenv("HITHERTO_TEST_TRINO") != "1" {
		t.Skip("docs/cluster.md says how to run this")
	}
	ctx, c := t.Context(), startScripted(t, "--trino")
	c.compareTypes()
	c.exec("CREATE TABLE jobs (host TEXT, job BIGINT, state TEXT, cpu DOUBLE, seen TIMESTAMPTZ, ok BOOLEAN, "+
		"PRIMARY KEY (host, job)) WITH (source = 'host', time = 'seen')",
		"CREATE TABLE Routing (host TEXT PRIMARY KEY, neighbor TEXT) WITH (source = 'host')",
		"CREATE TABLE unused (k BIGINT)",
		"INSERT INTO routing SELECT 'm' || i, 'm' || (i + 2) % 9 FROM range(9) t(i)",
		"INSERT INTO jobs SELECT 'm' || i % 9, i, ['idle', 'é', NULL][1 + i % 3], i / 4, to_timestamp(1.1e9 + i), "+
			"i % 2 = 0 FROM range(3000000) t(i)")
	folded := c.compareEngines()

	c.exec("INSERT INTO jobs SELECT host, job, 'done', -cpu, seen + INTERVAL 1 DAY, NULL FROM jobs WHERE job % 5 = 0",
		"INSERT INTO routing VALUES ('m4', 'm0')")
	stale, err := c.ask(client.Query{
		SQL: "SELECT count(*) FROM jobs WHERE state = 'done'", Engine: "trino", MaxStaleness: time.Hour,
	})
	wantRow := map[bool]string{true: "[0]", false: "[600000]"}[stale.Seq <= folded]
	if err != nil || stale.Rows[0] != wantRow {
		t.Errorf("a stale query gave %+v, %v, with upload %d before the change", stale, err, folded)
	}
	c.compareEngines()
	c.exec("DELETE FROM jobs WHERE job % 7 = 0", "ALTER TABLE jobs ADD note TEXT")
	c.compareEngines()
	c.exec("INSERT INTO jobs (host, job, note) VALUES ('m4', 4, 'new')")
	check(t, c.Flush(ctx, client.Authority))
	c.compareEngines()

	// In Trino 5 / 2 is 2, so no source can be ruled out by that.
	a, err := c.ask(client.Query{SQL: "SELECT host FROM jobs WHERE job = 5 / 2", Engine: "trino"})
	if err != nil || len(a.Rows) != 1 || a.Report.Relevant != 9 {
		t.Errorf("got %+v, %v", a, err)
	}
	for sql, want := range map[string]string{
		"FROM jobs": "engine option", "SELECT * FROM hitherto.sources": "only your own tables",
		"SELECT * FROM jobs WHERE matches(state, 'a')": "matches",
	} {
		_, err := c.ask(client.Query{SQL: sql, Engine: "trino"})
		refused, ok := errors.AsType[*client.Error](err)
		if !ok || refused.Status != 400 || !strings.Contains(refused.Message, want) {
			t.Errorf("%s gave %v, want %q", sql, err, want)
		}
	}
	out := c.run(c.command(hitherto.Path(), "query", "--engine", "trino", "SELECT version()"))
	if !strings.Contains(out, " 4") {
		t.Errorf("it was not Trino that answered:\n%s", out)
	}

	c.checkProtocol()

	// Another engine reads what is published, by itself.
	const published = "SELECT (SELECT count(*) FROM jobs), recency FROM hitherto.sources WHERE source = 'm9'"
	c.exec("INSERT INTO jobs (host, job, seen) VALUES ('m9', 1, '2006-03-15')")
	want, err := c.ask(client.Query{SQL: published})
	check(t, err)
	direct, err := trino.New(fmt.Sprint("http://127.0.0.1:", c.port+7))
	check(t, err)
	defer direct.Close()
	eventually(t, func() error {
		rows, err := direct.Query(ctx, "public", published, nil)
		if err != nil {
			return err
		}
		defer rows.Close()
		if !rows.Next() || fmt.Sprintf("[%s %s]", rows.AppendJSON(nil, 0), rows.AppendJSON(nil, 1)) != want.Rows[0] {
			return errors.Join(fmt.Errorf("what is published is not %s", want.Rows[0]), rows.Err())
		}
		return nil
	})
}
