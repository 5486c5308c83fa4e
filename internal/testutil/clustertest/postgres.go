package clustertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// nobody runs PostgreSQL in the place of root, which it refuses.
const nobody = 65534

type postgres struct {
	daemon
	programs, dir string
	port          int
}

// Postgres starts a PostgreSQL by itself, to compare answers with, and returns its URL. It lasts as long as the test.
// Text is ordered by its bytes, and has Unicode's letter cases. If none is installed the test is skipped, unless HITHERTO_TEST_CLIENTS is set.
func Postgres(t testing.TB) (url string) {
	t.Helper()
	if _, err := postgresPrograms(); err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
		t.Skip(err)
	}
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	port, err := FreeRange(t.Context(), 1)
	check(err)
	dir, err := os.MkdirTemp("", "hitherto-postgres-") // another user could not enter t.TempDir
	check(err)
	t.Cleanup(func() { check(os.RemoveAll(dir)) })
	check(os.Chmod(dir, 0o711))
	p, err := newPostgres(filepath.Join(dir, "postgres"), port, "--fsync=off", "--jit=off", "--timezone=UTC", "--log_min_messages=fatal")
	check(err)
	t.Cleanup(func() { check(p.kill()) })
	check(p.initialize("--lc-ctype=C.UTF-8"))
	check(p.start(t.Context()))
	return p.url("postgres")
}

func newPostgres(dir string, port int, options ...string) (*postgres, error) {
	programs, err := postgresPrograms()
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return nil, err
		}
	}
	p := &postgres{programs: programs, dir: dir, port: port}
	p.daemon = daemon{
		name: "PostgreSQL",
		log:  dir + ".log",
		command: func() *exec.Cmd {
			return p.program("postgres", append(options, "-p", strconv.Itoa(port),
				"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=", "-c", "max_connections=300")...)
		},
		serves: func(ctx context.Context) error { return p.exec(ctx, "SELECT pg_current_xact_id()") },
		fatal:  syscall.SIGQUIT, // SIGKILL would leave its children running, and its shared memory allocated
	}
	return p, nil
}

// postgresPrograms finds the directory of initdb and postgres: on the PATH, or where Debian puts them.
func postgresPrograms() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errors.New("PostgreSQL's initdb is not on the PATH: install PostgreSQL's server")
}

func (p *postgres) program(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.programs, name), append([]string{"-D", p.dir}, args...)...)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// initialize skips only its own sync. The server's commits are synced as usual.
func (p *postgres) initialize(options ...string) error {
	options = append(options, "--username=hitherto", "--auth=trust", "--locale=C", "--encoding=UTF8", "--no-sync")
	out, err := p.program("initdb", options...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

func (p *postgres) url(database string) string {
	return "postgres://hitherto@" + loopback(p.port) + "/" + database + "?sslmode=disable"
}

func (p *postgres) exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.url("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}
