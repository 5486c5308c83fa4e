package pgwire_test

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/hitherto-db/hitherto/client"
)

// need skips a test whose client is missing, unless HITHERTO_TEST_CLIENTS says that all must be there.
func need(t *testing.T, found bool, what string) {
	t.Helper()
	switch {
	case testing.Short():
		t.Skip("it runs another program")
	case !found && os.Getenv("HITHERTO_TEST_CLIENTS") != "":
		t.Fatalf("%s is not installed", what)
	case !found:
		t.Skipf("%s is not installed", what)
	}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func (s *server) environment() []string {
	env := []string{
		"PGHOST=127.0.0.1", fmt.Sprint("PGPORT=", s.port), "PGUSER=hitherto", "PGDATABASE=hitherto", "LC_ALL=C.UTF-8",
	}
	if s.token != "" {
		env = append(env, "PGPASSWORD="+s.token, "PGSSLMODE=verify-full", "PGSSLROOTCERT="+s.certFile)
	}
	return env
}

func (s *server) command(program string, arguments ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, arguments...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") }),
		s.environment()...)
	return cmd
}

func (s *server) addView() {
	_, err := s.db.AddView(s.t.Context(), client.View{
		Name: "idle", SQL: "SELECT count(*) AS machines FROM activity WHERE value = 'idle'",
	})
	must(s.t, err)
}

// expectOK runs a program whose last line is OK if it has found nothing wrong.
func expectOK(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.HasSuffix("\n"+string(out), "\nOK\n") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestPsql(t *testing.T) {
	need(t, installed("psql"), "psql")
	scripts, err := filepath.Glob("testdata/psql/*.txtar")
	if err != nil || len(scripts) == 0 {
		t.Fatal("no scripts", err)
	}
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			s := start(t)
			if strings.Contains(script, "secured") {
				s = start(t, secured)
			}
			s.addView()
			testscript.Run(t, testscript.Params{Files: []string{script}, Setup: func(env *testscript.Env) error {
				env.Vars = append(env.Vars, s.environment()...)
				return nil
			}})
		})
	}
}

func TestCtrlCInPsql(t *testing.T) {
	need(t, installed("psql") && installed("script"), "psql, with script for a terminal")
	s := start(t)
	cmd := s.command("script", "-qec", "exec psql -XAtn -P pager=off", os.DevNull)
	keys, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
	screen := bufio.NewScanner(out)
	press := func(text string) { _, _ = io.WriteString(keys, text) } // see fails if psql has gone
	see := func(text string) {
		t.Helper()
		for !strings.Contains(screen.Text(), text) {
			if !screen.Scan() {
				t.Fatalf("psql never printed %q", text)
			}
		}
	}
	// The notice comes with the first rows, and the last never do.
	press("SELECT pg_backend_pid() AS before \\gset\n" +
		"FROM recencyReport($$FROM range(1000000000000000) t(i) WHERE sqrt(i) < 1500$$);\n")
	see("NOTICE")
	press("\x03")
	see("canceling statement due to user request")
	press("SELECT 'same ' || (pg_backend_pid() = :before);\n\\q\n")
	see("same true")
	must(t, cmd.Wait())
}

// python returns an interpreter that has some modules.
func python(t *testing.T, modules ...string) string {
	t.Helper()
	const findAll = "import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"
	pythons := []string{"python3", "/usr/bin/python3"}
	i := slices.IndexFunc(pythons, func(python string) bool {
		return exec.CommandContext(t.Context(), python, append([]string{"-c", findAll}, modules...)...).Run() == nil
	})
	need(t, i >= 0, "Python with "+strings.Join(modules, ", "))
	return pythons[i]
}

func TestPsycopg(t *testing.T) {
	t.Parallel()
	for _, module := range []string{"psycopg", "psycopg2"} {
		t.Run(module, func(t *testing.T) {
			program := python(t, module)
			expectOK(t, start(t, secured).command(program, "testdata/notebook.py", module))
		})
	}
}

func TestSQLAlchemyPandasAndPolars(t *testing.T) {
	t.Parallel()
	program := python(t, "sqlalchemy", "pandas", "polars", "adbc_driver_postgresql", "pyarrow", "psycopg", "psycopg2")
	s := start(t)
	s.addView()
	expectOK(t, s.command(program, "testdata/frames.py"))
}

func TestNode(t *testing.T) {
	t.Parallel()
	need(t, exec.CommandContext(t.Context(), "node", "-e", "require.resolve('pg')").Run() == nil,
		"node, with pg in NODE_PATH")
	s := start(t, secured)
	cmd := s.command("node", "testdata/service.js")
	cmd.Env = append(cmd.Env, "NODE_EXTRA_CA_CERTS="+s.certFile, "TZ=Asia/Kolkata")
	expectOK(t, cmd)
}

func TestJDBC(t *testing.T) {
	t.Parallel()
	jar := cmp.Or(os.Getenv("PGJDBC_JAR"), "/usr/share/java/postgresql.jar")
	_, err := os.Stat(jar)
	need(t, err == nil && installed("javac"), "a JDK, with the driver at "+jar)
	expectOK(t, start(t, secured).command("java", "-Duser.timezone=Asia/Kolkata", "-cp", jar, "testdata/Client.java"))
}
