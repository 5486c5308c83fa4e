package pgwire_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/goleak"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/server/pgwire"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
	"github.com/hitherto-db/hitherto/internal/testutil/enginetest"
)

func TestMain(m *testing.M) {
	enginetest.Use()
	disktest.TempInMemory()
	goleak.VerifyTestMain(m)
}

// paperRows are those behind section 5.1 of TRAC.
const paperRows = `
CREATE TABLE activity (mach_id TEXT, value TEXT CHECK (value IN ('idle', 'busy')),
	event_time TIMESTAMPTZ, PRIMARY KEY (mach_id))
  WITH (source = 'mach_id', time = 'event_time');
INSERT INTO activity VALUES ('m1', 'idle', '2006-03-15 14:20:05-06'), ('m2', 'busy', '2006-03-12 17:23:00-06'),
	('m3', 'idle', '2006-03-15 14:40:05-06');
INSERT INTO activity SELECT 'm' || i, 'busy', TIMESTAMPTZ '2006-03-15 14:17:05-06' + to_minutes(i)
	FROM range(4, 12) t(i);
CREATE TABLE kinds (id BIGINT PRIMARY KEY, yes BOOLEAN, x DOUBLE, note TEXT, seen TIMESTAMPTZ, doc JSON)`

// endless is a query that only a cancel ends.
const endless = "SELECT count(*) FROM range(1000000000000000) t(i) WHERE i % 1000003 = 7"

type server struct {
	t          *testing.T
	db         *db.DB
	dir        string
	port       int
	token      string
	certFile   string
	stop       func()
	complaints *lockedText
}

type lockedText struct {
	sync.Mutex
	strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Builder.Write(p)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start serves a database that has paperRows. The test fails if the server logs anything.
func start(t *testing.T, configure ...func(*server, *pgwire.Options)) *server {
	t.Helper()
	s := &server{t: t, dir: t.TempDir(), complaints: &lockedText{}}
	options := pgwire.Options{Log: slog.New(slog.NewTextHandler(s.complaints, nil))}
	var err error
	s.db, err = db.Open(t.Context(), filepath.Join(s.dir, "data"), db.Options{})
	must(t, err)
	for _, c := range configure {
		c(s, &options)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	s.port = listener.Addr().(*net.TCPAddr).Port
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- pgwire.Serve(ctx, listener, s.db, options) }()
	s.stop = sync.OnceFunc(func() {
		stop()
		must(t, <-stopped)
	})
	t.Cleanup(func() {
		s.stop()
		must(t, s.db.Close()) // which would wait for ever if a session had kept an answer
		if s.complaints.Len() > 0 {
			t.Errorf("the server logged: %s", s.complaints)
		}
	})
	s.connect().exec(paperRows)
	return s
}

// secured has a server ask for TLS and a token.
func secured(s *server, options *pgwire.Options) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(s.t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), NotBefore: time.Now().Add(-time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "127.0.0.1"
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(s.t, err)
	s.certFile = filepath.Join(s.dir, "cert.pem")
	s.token, err = s.db.CreateToken(s.t.Context(), access.Grant{Name: "test", Role: access.Admin})
	must(s.t, err)
	must(s.t, os.WriteFile(s.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	options.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
}

func (s *server) address() string {
	text := fmt.Sprintf("host=127.0.0.1 port=%d user=hitherto dbname=hitherto", s.port)
	if s.token != "" {
		text += " password=" + s.token
	}
	if s.certFile != "" {
		text += " sslmode=verify-full sslrootcert=" + s.certFile
	}
	return text
}

// conn is a session of pgx.
type conn struct {
	*pgx.Conn
	t        *testing.T
	notices  []string
	onNotice func()
}

func (s *server) connect(settings ...string) *conn {
	s.t.Helper()
	c := &conn{t: s.t, onNotice: func() {}}
	config, err := pgx.ParseConfig(s.address() + " " + strings.Join(settings, " "))
	must(s.t, err)
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) {
		c.notices = append(c.notices, n.Message)
		c.onNotice()
	}
	c.Conn, err = pgx.ConnectConfig(s.t.Context(), config)
	must(s.t, err)
	s.t.Cleanup(func() { _ = c.Close(context.Background()) })
	return c
}

func (c *conn) exec(sql string, params ...any) pgconn.CommandTag {
	c.t.Helper()
	tag, err := c.Exec(c.t.Context(), sql, params...)
	if err != nil {
		c.t.Fatalf("%s: %v", sql, err)
	}
	return tag
}

// text returns the last answer to a simple query, with | between cells and ; between rows.
func (c *conn) text(sql string) string {
	c.t.Helper()
	results, err := c.PgConn().Exec(c.t.Context(), sql).ReadAll()
	if err != nil {
		c.t.Fatalf("%s: %v", sql, err)
	}
	var rows []string
	for _, row := range results[len(results)-1].Rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = string(cell); cell == nil {
				cells[i] = "∅"
			}
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	return strings.Join(rows, ";")
}

func (c *conn) expect(sql, want string) {
	c.t.Helper()
	if got := c.text(sql); got != want {
		c.t.Errorf("%s\n got %s\nwant %s", sql, got, want)
	}
}

func expectState(t *testing.T, err error, state string) pgconn.PgError {
	t.Helper()
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || e.Code != state {
		t.Errorf("got %v, want SQLSTATE %s", err, state)
		return pgconn.PgError{}
	}
	return *e
}

func (c *conn) refused(sql, state string) pgconn.PgError {
	c.t.Helper()
	_, err := c.Exec(c.t.Context(), sql)
	if err == nil {
		err = errors.New("no error")
	}
	return expectState(c.t, fmt.Errorf("%s: %w", sql, err), state)
}

func (c *conn) expectStatus(want byte) {
	c.t.Helper()
	if got := c.PgConn().TxStatus(); got != want {
		c.t.Errorf("the status is %c, want %c", got, want)
	}
}

// eventually waits for a condition that the server brings about by itself.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never: %s", what)
		}
	}
}
