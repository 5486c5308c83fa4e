package pgwire_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/server/pgwire"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
)

func TestStatementsAreLimited(t *testing.T) {
	const tooLarge = "54000"
	c := start(t).connect()
	send := func(sql string) error { return c.PgConn().Exec(t.Context(), sql).Close() }
	expectState(t, send(strings.Repeat(" ", 16<<20)), tooLarge)
	for want, sql := range map[string]string{
		"nested more than 200 deep": "SELECT " + strings.Repeat("(", 201) + "1" + strings.Repeat(")", 201),
		"at most 2000 of JOIN":      "SELECT 1" + strings.Repeat(" UNION ALL SELECT 1", 2001),
	} {
		err := send(sql)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	_, err := c.PgConn().CopyFrom(t.Context(), strings.NewReader("1\t"+strings.Repeat("x", 17<<20)),
		"COPY kinds (id, note) FROM STDIN")
	expectState(t, err, tooLarge)

	// A name takes room too, and costs the test no parsing.
	prepare := func(i int) error {
		_, err := c.PgConn().Prepare(t.Context(), strconv.Itoa(i)+strings.Repeat("x", 15<<20), "BEGIN", nil)
		return err
	}
	for i := range 4 {
		must(t, prepare(i))
	}
	expectState(t, prepare(4), tooLarge)
	c.exec("DEALLOCATE ALL")
	must(t, prepare(4))
}

func TestSessionsShareTheirRoom(t *testing.T) {
	s := start(t, func(_ *server, options *pgwire.Options) { options.KeptBytes = 1 << 20 })
	first, second := s.connect(), s.connect()
	bind := func(c *pgconn.PgConn, portal string, size int) error {
		c.Frontend().Send(&pgproto3.Bind{
			DestinationPortal: portal, PreparedStatement: "s", Parameters: [][]byte{bytes.Repeat([]byte("x"), size)},
		})
		return c.ExecPrepared(t.Context(), "s", [][]byte{nil}, nil, nil).Read().Err
	}
	for _, c := range []*pgconn.PgConn{first.PgConn(), second.PgConn()} {
		_, err := c.Prepare(t.Context(), "s", "SELECT length($1::TEXT)", nil)
		must(t, err)
	}
	first.exec("BEGIN")
	must(t, bind(first.PgConn(), "large", 1000<<10))
	expectState(t, bind(second.PgConn(), "large", 100<<10), "53000")
	must(t, errors.Join(bind(second.PgConn(), "small", 50<<10), bind(second.PgConn(), "", 2<<20)))
	first.exec("COMMIT")
	must(t, bind(second.PgConn(), "large", 100<<10))

	uploads := s.db.NewShare(pace.Normal)
	must(t, uploads.Grow(1<<30))
	copyRows := func(n int) error {
		_, err := first.PgConn().CopyFrom(t.Context(), strings.NewReader(strings.Repeat(rand.Text()+"\n", n)),
			"COPY lines FROM STDIN")
		return err
	}
	first.exec("CREATE TABLE lines (line TEXT)")
	must(t, copyRows(100))
	expectState(t, copyRows(200_000), "53000")
	uploads.Release()
	must(t, copyRows(200_000))
	first.expect("SELECT count(*) FROM lines", "200100")
}

func TestShutdownLetsAStatementFinish(t *testing.T) {
	s := start(t)
	const all = 3000 // far more than a socket holds
	rows, err := s.connect().Query(t.Context(), "SELECT range, repeat('x', 10000) FROM range($1::BIGINT)", all)
	if must(t, err); !rows.Next() {
		t.Fatal(rows.Err())
	}
	idle := s.connect()
	go s.stop()
	if _, err := idle.PgConn().Frontend().Receive(); err != nil { // it is told of the shutdown
		t.Fatal(err)
	}
	n := 1
	for rows.Next() {
		n++
	}
	if n != all || rows.Err() != nil {
		t.Errorf("got %d rows, and %v", n, rows.Err())
	}
}
