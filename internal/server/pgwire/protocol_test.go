package pgwire_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// exchange sends messages, and returns the kinds of those that come back up to ReadyForQuery. Rows are counted.
func (c *conn) exchange(messages ...pgproto3.FrontendMessage) string {
	c.t.Helper()
	frontend := c.PgConn().Frontend()
	for _, m := range messages {
		frontend.Send(m)
	}
	must(c.t, frontend.Flush())
	var got []string
	for rows := 0; ; {
		m, err := frontend.Receive()
		must(c.t, err)
		if _, isRow := m.(*pgproto3.DataRow); isRow {
			rows++
			continue
		} else if rows > 0 {
			got, rows = append(got, fmt.Sprint(rows, " rows")), 0
		}
		switch m := m.(type) {
		case *pgproto3.ReadyForQuery:
			return strings.Join(append(got, string(m.TxStatus)), ", ")
		case *pgproto3.CommandComplete:
			got = append(got, string(m.CommandTag))
		case *pgproto3.ErrorResponse:
			got = append(got, m.Code)
		default:
			got = append(got, strings.TrimPrefix(fmt.Sprintf("%T", m), "*pgproto3."))
		}
	}
}

type messages = []pgproto3.FrontendMessage

func statement(sql string) messages {
	return messages{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{}}
}

func bindAndRun(name string) messages {
	return messages{&pgproto3.Bind{PreparedStatement: name}, &pgproto3.Execute{}}
}

func simple(sql string) messages { return messages{&pgproto3.Query{String: sql}} }

func batch(parts ...messages) (all messages) {
	for _, part := range parts {
		all = append(all, part...)
	}
	return append(all, &pgproto3.Sync{})
}

func TestMessages(t *testing.T) {
	c := start(t).connect()
	page := &pgproto3.Execute{Portal: "p", MaxRows: 1024}
	const bound = "ParseComplete, BindComplete, "
	for _, step := range []struct {
		send messages
		want string
	}{
		{simple("-- ping"), "EmptyQueryResponse, I"},
		{simple(";"), "EmptyQueryResponse, I"},
		{batch(statement("-- ping")), bound + "EmptyQueryResponse, I"},
		{
			batch(messages{
				&pgproto3.Parse{Query: ";"}, &pgproto3.Describe{ObjectType: 'S'}, &pgproto3.Bind{},
				&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{},
			}),
			"ParseComplete, ParameterDescription, NoData, BindComplete, NoData, EmptyQueryResponse, I",
		},

		{simple("BEGIN"), "BEGIN, T"},
		{
			batch(messages{&pgproto3.Parse{Query: "FROM range(3000)"}, &pgproto3.Bind{DestinationPortal: "p"}, page}),
			bound + "1024 rows, PortalSuspended, T",
		},
		{simple("SELECT 1"), "RowDescription, 1 rows, SELECT 1, T"},
		{batch(messages{page, page, page}), "1024 rows, PortalSuspended, 952 rows, SELECT 952, SELECT 0, T"},
		{simple("COMMIT"), "COMMIT, I"},
		{batch(messages{page}), "34000, I"},

		// Up to a Sync, statements are one transaction, and those after an error are skipped.
		{
			batch(statement("INSERT INTO kinds (id) VALUES (1)"), statement("INSERT INTO kinds (id) VALUES (NULL)"),
				statement("SELECT 1")), bound + "INSERT 0 1, " + bound + "23502, I",
		},
		{simple("INSERT INTO kinds (id) VALUES (1); SELECT nothing; SELECT 1"), "INSERT 0 1, 42703, I"},
		{simple("FROM kinds"), "RowDescription, SELECT 0, I"},
		{simple("INSERT INTO kinds (id) VALUES (1); FROM kinds"), "INSERT 0 1, RowDescription, 1 rows, SELECT 1, I"},

		{batch(statement("SELECT 1; SELECT 2")), "42601, I"},
		{
			batch(messages{
				&pgproto3.Parse{Name: "s", Query: "SELECT $1"}, &pgproto3.Parse{Name: "s", Query: "SELECT 2"},
			}), "ParseComplete, 42P05, I",
		},
		{batch(messages{&pgproto3.Bind{PreparedStatement: "s"}}), "08P01, I"},
		{batch(messages{&pgproto3.Bind{PreparedStatement: "s", Parameters: [][]byte{{0xff}}}}), "22P02, I"},
		{simple("DEALLOCATE s"), "DEALLOCATE, I"},
		{batch(messages{&pgproto3.Bind{PreparedStatement: "s"}}), "26000, I"},
		{
			batch(messages{&pgproto3.Parse{Name: "s", Query: "SELECT 1"}}, statement("DISCARD ALL"),
				messages{&pgproto3.Bind{PreparedStatement: "s"}}), "ParseComplete, " + bound + "DISCARD ALL, 26000, I",
		},

		{simple("SELECT '" + strings.Repeat("x", 17<<20) + "'"), "54000, I"},
		{simple("SELECT " + strings.Repeat("(", 100_000) + "1" + strings.Repeat(")", 100_000)), "54001, I"},
		{simple("SELECT " + strings.Repeat("sign(", 90) + "1 / 3.0" + strings.Repeat(")", 90)), "54001, I"},

		{
			append(simple("COPY kinds (id) FROM STDIN"), &pgproto3.CopyData{Data: []byte("2\n")}, &pgproto3.CopyFail{}),
			"CopyInResponse, 57014, I",
		},
		{
			append(simple("COPY kinds (id) FROM STDIN"), &pgproto3.CopyData{
				Data: []byte("x\n" + strings.Repeat("3\n", 100_000)),
			}, &pgproto3.CopyDone{}), "CopyInResponse, 22P02, I",
		},
		{
			batch(batch(statement("COPY kinds (id) FROM STDIN")), messages{
				&pgproto3.CopyData{Data: []byte("4")}, &pgproto3.CopyData{Data: []byte("5\n")}, &pgproto3.CopyDone{},
			}), bound + "CopyInResponse, COPY 1, I",
		},
		{
			append(simple("COPY kinds (id, note) FROM STDIN CSV HEADER"), &pgproto3.CopyData{Data: []byte("\n45,a\n")},
				&pgproto3.CopyDone{}), "CopyInResponse, COPY 1, I",
		},
		{
			simple("FROM kinds WHERE id IN (1, 45); SELECT count(*) FROM kinds HAVING count(*) = 2"),
			"RowDescription, 2 rows, SELECT 2, RowDescription, 1 rows, SELECT 1, I",
		},
	} {
		if got := c.exchange(step.send...); got != step.want {
			t.Errorf("%.100s\n got %s\nwant %s", fmt.Sprint(step.send[0]), got, step.want)
		}
	}
}

func (s *server) dial() net.Conn {
	raw, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", fmt.Sprint("127.0.0.1:", s.port))
	must(s.t, err)
	s.t.Cleanup(func() { _ = raw.Close() })
	return raw
}

func TestEncryptionIsDeclinedCleanly(t *testing.T) {
	raw := start(t).dial()
	frontend := pgproto3.NewFrontend(raw, raw)
	for _, request := range (messages{&pgproto3.GSSEncRequest{}, &pgproto3.SSLRequest{}}) {
		frontend.Send(request)
		must(t, frontend.Flush())
		var reply [1]byte
		_, err := io.ReadFull(raw, reply[:])
		if err != nil || reply[0] != 'N' {
			t.Fatalf("%T got %q, %v", request, reply, err)
		}
	}
	frontend.Send(&pgproto3.StartupMessage{
		ProtocolVersion: pgproto3.ProtocolVersion32, Parameters: map[string]string{"user": "anyone"},
	})
	must(t, frontend.Flush())
	for _, want := range []string{"*pgproto3.NegotiateProtocolVersion", "*pgproto3.AuthenticationOk"} {
		if m, err := frontend.Receive(); fmt.Sprintf("%T", m) != want {
			t.Errorf("got %T, %v, want %s", m, err, want)
		}
	}
}

func TestAnotherProtocolIsToldSo(t *testing.T) {
	raw := start(t).dial()
	_, err := io.WriteString(raw, "GET / HT")
	must(t, err)
	if reply, _ := io.ReadAll(raw); !strings.Contains(string(reply), "speaks PostgreSQL's protocol") {
		t.Errorf("got %q", reply)
	}
}

func TestTokenAndTLS(t *testing.T) {
	s := start(t, secured)
	for settings, state := range map[string]string{
		"password=wrong": "28P01", "sslmode=disable": "28000", "options='-c hitherto.report=some'": "22023",
	} {
		_, err := pgx.Connect(t.Context(), s.address()+" "+settings)
		expectState(t, err, state)
	}
	s.connect(`options='-c hitherto.max_staleness=5\\ min --application-name=x'`).
		expect("SELECT current_setting('hitherto.max_staleness'), current_setting('application_name')", "5 min|x")
}

// running starts the endless query, and returns when the server has it.
func (c *conn) running() (result <-chan error) {
	c.t.Helper()
	reader := c.PgConn().Exec(context.Background(), "ROLLBACK; "+endless+"; SELECT 1")
	ended, warned := make(chan error, 1), make(chan struct{})
	c.onNotice = func() { close(warned) }
	go func() { ended <- reader.Close() }()
	<-warned
	return ended
}

func TestCancel(t *testing.T) {
	s := start(t)
	c := s.connect()
	ended := c.running()
	raw := s.dial()
	_, err := raw.Write(append(binary.BigEndian.AppendUint32([]byte{0, 0, 0, 16, 4, 210, 22, 46}, c.PgConn().PID()),
		c.PgConn().SecretKey()[0]+1, 0, 0, 0))
	must(t, err)
	_, _ = io.ReadAll(raw) // the server hangs up once it has dealt with it
	select {
	case err := <-ended:
		t.Fatalf("the wrong key ended the query with %v", err)
	case <-time.After(200 * time.Millisecond):
	}
	must(t, c.PgConn().CancelRequest(t.Context()))
	expectState(t, <-ended, "57014")

	// With nothing running, it is forgotten.
	must(t, c.PgConn().CancelRequest(t.Context()))
	c.expect("SELECT 1", "1")
	c.exec("SET statement_timeout = 50")
	c.refused(endless, "57014")
}

func TestQueryOfAClientThatLeftIsCancelled(t *testing.T) {
	s := start(t)
	c := s.connect()
	c.PgConn().Frontend().Send(&pgproto3.Query{String: endless})
	must(t, c.PgConn().Frontend().Flush())
	raw := c.PgConn().Conn().(*net.TCPConn)
	must(t, errors.Join(raw.CloseWrite(), raw.SetReadDeadline(time.Now().Add(time.Minute))))
	if reply, err := io.ReadAll(raw); !strings.Contains(string(reply), "the client has left") {
		t.Errorf("got %q, %v", reply, err)
	}
}

func TestCopyThatBreaksOffStoresNothing(t *testing.T) {
	s := start(t)
	c, before := s.connect(), s.db.Seq()
	frontend := c.PgConn().Frontend()
	frontend.Send(&pgproto3.Query{String: "COPY kinds (id) FROM STDIN"})
	frontend.Send(&pgproto3.CopyData{Data: []byte("1\n2\n")})
	must(t, frontend.Flush())
	must(t, c.PgConn().Conn().(*net.TCPConn).CloseWrite())
	_, _ = io.ReadAll(c.PgConn().Conn()) // until the session has ended
	if s.db.Seq() != before {
		t.Error("there was an upload")
	}
}

func TestUnfetchedAnswersAreLimited(t *testing.T) {
	c := start(t).connect()
	for i := range 8 {
		c.exec(fmt.Sprintf("DECLARE c%d CURSOR WITH HOLD FOR FROM range(10000)", i))
	}
	c.refused("SELECT 1", "54000")
	c.exec("CLOSE ALL; SET hitherto.timeout = '1s'")
	for i := range 8 {
		c.exec(fmt.Sprintf("DECLARE c%d CURSOR WITH HOLD FOR FROM range(10000)", i))
	}
	eventually(t, "a cursor is closed at its timeout", func() bool {
		_, err := c.Exec(t.Context(), "SELECT 1")
		return err == nil
	})
	c.refused("FETCH ALL FROM c0", "57014")
}

func TestUnfetchedAnswersLeaveRoomForQueries(t *testing.T) {
	s := start(t)
	var c *conn
	for i := range 32 {
		if i%8 == 0 {
			c = s.connect()
		}
		c.exec(fmt.Sprintf("DECLARE c%d CURSOR WITH HOLD FOR SELECT 1", i))
	}
	last := s.connect()
	last.refused("DECLARE c CURSOR WITH HOLD FOR SELECT 1", "53000")
	last.expect("SELECT 1", "1")
	c.exec("CLOSE c31")
	last.exec("DECLARE c CURSOR WITH HOLD FOR SELECT 1")
}

func TestShutdownTellsIdleSessions(t *testing.T) {
	s := start(t)
	c := s.connect()
	c.exec("BEGIN; INSERT INTO kinds (id) VALUES (1); DECLARE c CURSOR FOR FROM activity")
	before := s.db.Seq()
	s.stop()
	m, err := c.PgConn().Frontend().Receive()
	if response, ok := m.(*pgproto3.ErrorResponse); ok {
		err = pgconn.ErrorResponseToPgError(response)
	}
	if expectState(t, err, "57P01"); s.db.Seq() != before {
		t.Error("the transaction was committed")
	}
}
