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

	"github.com/hitherto-db/hitherto/internal/testutil/porttest"
)

// nobody runs PostgreSQL in the place of root, which it refuses.
const nobody = 65534

type postgres struct {
	daemon
	programs, dir string
	port          int
}

// Postgres starts a PostgreSQL by itself, to compare answers with, and returns its URL. It lasts as long as the test.
// Text is ordered by its bytes, and has Unicode's letter cases.
// If none is installed the test is skipped, unless HITHERTO_TEST_CLIENTS is set.
func Postgres(t testing.TB) (url string) {
	t.Helper()
	_, err := postgresPrograms()
	if err != nil && os.Getenv("HITHERTO_TEST_CLIENTS") == "" {
		t.Skip(err)
	}
	url, stop, err := StartPostgres(t.Context(), []string{"--lc-ctype=C.UTF-8", "--no-sync"},
		"--fsync=off", "--jit=off", "--timezone=UTC", "--log_min_messages=fatal")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
	return url
}

// StartPostgres starts one by itself, with options for initdb and for the server. Stopping it removes its data.
func StartPostgres(ctx context.Context, initdb []string, options ...string) (url string, stop func() error, err error) {
	port, err := porttest.Reserve(1)
	if err != nil {
		return "", nil, err
	}
	dir, err := openTempDir()
	if err != nil {
		return "", nil, err
	}
	p, err := newPostgres(filepath.Join(dir, "postgres"), port, options...)
	if err == nil {
		err = p.initialize(ctx, initdb...)
	}
	if err != nil {
		return "", nil, errors.Join(err, os.RemoveAll(dir))
	}
	return p.url("postgres"), func() error { return errors.Join(p.kill(), os.RemoveAll(dir)) }, nil
}

// openTempDir makes one that PostgreSQL can enter, though it runs as another user.
func openTempDir() (string, error) {
	dir, err := os.MkdirTemp("", "hitherto-backends-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o711)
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
		initdb, err = filepath.EvalSymlinks(initdb)
		return filepath.Dir(initdb), err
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

// initialize makes its data, and starts it.
func (p *postgres) initialize(ctx context.Context, options ...string) error {
	options = append(options, "--username=hitherto", "--auth=trust", "--locale=C", "--encoding=UTF8")
	out, err := p.program("initdb", options...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return p.start(ctx)
}

func (p *postgres) url(database string) string {
	return "postgres://hitherto@" + porttest.Loopback(p.port) + "/" + database + "?sslmode=disable"
}

func (p *postgres) exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, p.url("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}
