package pgwire_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestCreateTableIsPartOfItsTransaction(t *testing.T) {
	s := start(t)
	ctx, other := t.Context(), s.connect()
	const listed = "SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class WHERE relname LIKE 'made_' " +
		"AND relkind = 'r'"
	const rows = "SELECT string_agg(n || s, ' ' ORDER BY n), (SELECT sum(twice) FROM made2) FROM made1"
	before := s.db.Seq()
	for _, end := range []string{"ROLLBACK", "a lost connection", "COMMIT"} {
		c := s.connect()
		c.exec("BEGIN; FROM activity; CREATE TABLE made1 (n BIGINT PRIMARY KEY); ALTER TABLE made1 ADD s TEXT")
		_, err := c.Exec(ctx, "INSERT INTO made1 VALUES ($1, $2)", 1, "a")
		must(t, err)
		_, err = c.CopyFrom(ctx, pgx.Identifier{"made1"}, []string{"n", "s"},
			pgx.CopyFromRows([][]any{{2, "b"}, {3, "c"}}))
		must(t, err)
		c.exec("DELETE FROM made1 WHERE n = 3; CREATE TABLE made2 AS SELECT 2 * n AS twice FROM made1; " +
			"CREATE TABLE made3 (n INT); DROP TABLE made3")
		c.expect(rows, "1a 2b|6")
		c.expect("SELECT s FROM made1 WHERE n = 2", "b")
		c.expect(listed, "made1 made2")
		other.expect(listed, "∅")
		other.refused("FROM made1", "42P01")
		if strings.HasPrefix(end, "a lost") {
			must(t, c.PgConn().Conn().Close())
		} else {
			c.exec(end)
		}
		if end != "COMMIT" && s.db.Seq() != before {
			t.Errorf("something is stored after %s", end)
		}
	}
	other.expect(rows, "1a 2b|6")
	other.expect(listed, "made1 made2")
}

func TestTableIsReplacedAtOnce(t *testing.T) {
	s := start(t)
	c, other := s.connect(), s.connect()
	c.exec("CREATE TABLE made AS SELECT 1 AS n")
	const replace = "DROP TABLE made; CREATE TABLE made (s TEXT); INSERT INTO made VALUES ('new')"
	c.refused(replace+"; SELECT nothing", "42703")
	c.expect("BEGIN; "+replace+"; FROM made", "new")
	other.expect("FROM made", "1")
	c.exec("COMMIT")
	other.expect("FROM made", "new")

	// With no BEGIN, what a transaction would refuse is committed in parts.
	c.expect("INSERT INTO made VALUES ('gone'); "+replace+"; ALTER TABLE made ADD n INT; FROM made", "new|∅")
}

func TestOnlyOneOfTwoTransactionsCreatesATable(t *testing.T) {
	s := start(t)
	first, second := s.connect(), s.connect()
	first.exec("BEGIN; CREATE TABLE made AS SELECT 1 AS n")
	second.exec("BEGIN; CREATE TABLE own AS SELECT 2 AS n; CREATE TABLE made AS SELECT 3 AS n; " +
		"INSERT INTO kinds (id) VALUES (1)")
	first.exec("COMMIT")
	second.expect("FROM made", "3")
	second.refused("COMMIT", "40001")
	second.expect("SELECT n, (SELECT count(*) FROM kinds) FROM made", "1|0")
	second.refused("FROM own", "42P01")
}
