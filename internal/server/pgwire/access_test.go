package pgwire_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/server/pgwire"
)

func (s *server) connectAs(g access.Grant) *conn {
	secret, err := s.db.CreateToken(s.t.Context(), g)
	must(s.t, err)
	return s.connect("password=" + secret)
}

func TestSessionsHaveTheirTokensRole(t *testing.T) {
	const denied, lookup = "42501", "SELECT value FROM activity WHERE mach_id = 'm1'"
	s := start(t, secured)
	admin, reader := s.connect(), s.connectAs(access.Grant{Name: "r", Role: access.Read})
	writer := s.connectAs(access.Grant{Name: "w", Role: access.Write, Source: "m1"})
	copyIn := func(c *conn, rows string) error {
		_, err := c.PgConn().CopyFrom(t.Context(), strings.NewReader(rows), "COPY activity (mach_id, value) FROM STDIN")
		return err
	}

	reader.expect(lookup, "idle") // from now on it needs no engine
	for _, sql := range []string{
		"INSERT INTO activity VALUES ('m1', 'busy')", "DELETE FROM activity WHERE true", "DROP TABLE activity",
		"CREATE TABLE t (k BIGINT)",
	} {
		reader.refused(sql, denied)
		reader.refused("BEGIN; "+sql, denied)
		reader.exec("ROLLBACK")
	}
	expectState(t, copyIn(reader, "m1\tbusy\n"), denied)

	writer.expect("SELECT count(*) FROM pg_tables WHERE tablename = 'activity'", "1")
	writer.exec("BEGIN; INSERT INTO activity (mach_id, value) VALUES ('m1', 'idle'); COMMIT")
	must(t, copyIn(writer, "m1\tbusy\n"))
	expectState(t, copyIn(writer, "m1\tidle\nm2\tidle\n"), denied)
	for _, sql := range []string{
		lookup, "COPY activity TO STDOUT", "SELECT * FROM recencyReport($$ SELECT 1 FROM activity $$)",
		"SELECT * FROM hitherto.sources",
		"INSERT INTO activity (mach_id, value) VALUES ('m2', 'idle')", "ALTER TABLE activity ADD more TEXT",
	} {
		writer.refused(sql, denied)
	}
	writer.exec("SET hitherto.report = 'all'; SELECT * FROM recencyReport($$ SELECT 1 $$)")
	writer.refused("SELECT * FROM recency_normal", "42P01") // there was no report

	writer.exec("BEGIN; INSERT INTO activity (mach_id, value) VALUES ('m1', 'idle')")
	must(t, s.db.RevokeToken(t.Context(), "w"))
	_, err := writer.Exec(t.Context(), "COMMIT")
	expectState(t, err, "28000")
	admin.expect(lookup, "busy")
}

func TestTokensAreProvedAndNeverSent(t *testing.T) {
	t.Parallel()
	s := start(t, secured)
	s.connect("require_auth=scram-sha-256 user=anybody").expect("SELECT current_user", "anybody")
	revoked, err := s.db.CreateToken(t.Context(), access.Grant{Name: "gone", Role: access.Read})
	must(t, err)
	must(t, s.db.RevokeToken(t.Context(), "gone"))
	for _, wrong := range []string{"''", revoked, string(access.DigestOf(s.token))} {
		_, err := pgx.Connect(t.Context(), s.address()+" require_auth=scram-sha-256 password="+wrong)
		expectState(t, err, "28P01")
	}
}

func TestTokensOfTheFirstReleaseComeToBeProved(t *testing.T) {
	t.Parallel()
	s := start(t, func(s *server, _ *pgwire.Options) {
		must(t, s.db.Close())
		dir := filepath.Join(s.dir, "old")
		must(t, os.CopyFS(dir, os.DirFS("../../db/testdata/format1-catalog4")))
		var err error
		s.db, err = db.Open(t.Context(), dir, db.Options{})
		must(t, err)
		result, err := s.db.Exec(t.Context(), query.Request{SQL: "FROM secret"}, 0)
		must(t, err)
		defer result.Close()
		result.Answer.Next()
		s.token = string(result.Answer.Bytes(0))
	})
	// The first session has sent it in the clear.
	s.connect("require_auth=scram-sha-256").expect("SELECT 1", "1")
	if !strings.Contains(s.complaints.String(), "root") {
		t.Errorf("the log has %q", s.complaints)
	}
	s.complaints.Reset()
}
