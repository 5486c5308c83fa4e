package pgwire_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/server/pgwire"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

const ids = "SELECT string_agg(id || coalesce(note, ''), ' ' ORDER BY id) FROM kinds"

func TestTransactionKeepsOneSnapshot(t *testing.T) {
	s := start(t)
	c, other := s.connect(), s.connect()
	c.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; FROM pg_class")
	c.expectStatus('T')
	other.exec("INSERT INTO kinds (id) VALUES (1)")
	c.expect("SELECT count(*) FROM activity", "11")
	other.exec("INSERT INTO kinds (id) VALUES (2); DELETE FROM activity; CREATE TABLE later AS SELECT 1 AS n")
	must(t, s.db.Pipeline().Flush(t.Context(), manifest.Authority))
	c.expect(ids, "1")
	c.expect("FROM later", "")
	c.expect("SELECT count(*) FROM recencyReport($$FROM activity$$)", "11")
	c.expectNotice("leaves out the uploads of the last")
	c.exec("COMMIT")
	c.expectStatus('I')
	c.expect(ids, "1 2")
}

func TestEachQuerySeesWhatWasCommittedByDefault(t *testing.T) {
	t.Parallel()
	s := start(t)
	c, other := s.connect(), s.connect()
	c.expect("BEGIN; INSERT INTO kinds (id) VALUES (1); "+ids, "1")
	other.exec("INSERT INTO kinds (id) VALUES (2)")
	c.expect(ids, "1 2")

	// A new default is for later transactions.
	c.exec("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL REPEATABLE READ; " + ids)
	c.expect("SHOW transaction_isolation", "read committed")
	other.exec("INSERT INTO kinds (id) VALUES (3)")
	c.expect(ids, "1 2 3")
	c.exec("COMMIT; BEGIN; " + ids)
	other.exec("INSERT INTO kinds (id) VALUES (4)")
	c.expect(ids, "1 2 3")

	other.refused("BEGIN; INSERT INTO kinds (id) VALUES (5); SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "25001")
}

func TestWritesAreOneUploadOrNone(t *testing.T) {
	s := start(t)
	c, other := s.connect(), s.connect()
	c.exec("INSERT INTO kinds (id) VALUES (1), (2)")
	const writes = `BEGIN; INSERT INTO kinds (id, note) VALUES (2, 'a'), (3, 'a'),
		(4, 'a'); DELETE FROM kinds WHERE id IN (1, 4);
		INSERT INTO kinds (id, note) SELECT id, note || 'b' FROM kinds WHERE id = 3; INSERT INTO activity
			VALUES ('m2', 'idle', '2006-03-16 00:00:00')`
	before := s.db.Seq()
	for _, end := range []string{"ROLLBACK", "SELECT nothing", "COMMIT"} {
		c.exec(writes)
		c.expect(ids, "2a 3ab")
		other.expect(ids, "1 2")
		if end == "SELECT nothing" {
			c.refused(end, "42703")
			c.expectStatus('E')
			c.refused("SELECT 1", "25P02")
			if tag := c.exec("COMMIT"); tag.String() != "ROLLBACK" {
				t.Errorf("a failed transaction ended with %s", tag)
			}
		} else {
			c.exec(end)
		}
	}
	other.expect(ids, "2a 3ab")
	other.expect("SELECT recency FROM hitherto.sources WHERE source = 'm2'", "2006-03-16 00:00:00+00")
	if s.db.Seq() != before+1 {
		t.Errorf("there were %d uploads", s.db.Seq()-before)
	}
}

func TestTransactionReadsWritesThatOutgrewMemory(t *testing.T) {
	c := start(t).connect()
	c.exec("BEGIN; INSERT INTO kinds (id, note) SELECT i, repeat('x', 1000) || i FROM range(12000) t(i); " +
		"DELETE FROM kinds WHERE id % 2 = 0")
	const check = "SELECT count(*) FROM kinds WHERE id % 2 = 1 AND note = repeat('x', " +
		"1000) || id HAVING count(*) = (SELECT count(*) FROM kinds)"
	c.expect(check, "6000")
	c.expect("COMMIT; "+check, "6000")
}

func TestDeleteNeverRemovesARowThatItDidNotSee(t *testing.T) {
	s := start(t)
	c, other := s.connect(), s.connect()
	for _, begin := range []string{"BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"} {
		c.exec("DELETE FROM kinds; INSERT INTO kinds (id, note) VALUES (1, 'old'), (2, 'old')")
		c.exec(begin + "; DELETE FROM kinds WHERE note = 'old'")
		other.exec("INSERT INTO kinds (id, note) VALUES (2, 'new')")
		c.refused("COMMIT", "40001")
		c.expectStatus('I')
		c.expect(ids, "1old 2new")

		c.exec(begin + "; DELETE FROM kinds WHERE note = 'old'")
		other.exec("INSERT INTO kinds (id, note) VALUES (2, 'newer'), (3, 'old')")
		c.expect("COMMIT; "+ids, "2newer 3old")
	}
}

func TestDefinitionsInATransaction(t *testing.T) {
	s := start(t)
	c := s.connect()
	c.exec("CREATE TABLE made (n INT)")
	c.exec("BEGIN; DROP TABLE made; ALTER TABLE kinds ADD COLUMN more TEXT; ROLLBACK; FROM made")
	c.refused("SELECT more FROM kinds", "42703")
	for sql, state := range map[string]string{
		"DROP TABLE made; FROM made":                                    "42P01",
		"INSERT INTO made VALUES (1); DROP TABLE made":                  "25001",
		"INSERT INTO made VALUES (1); ALTER TABLE made ADD m INT":       "25001",
		"ALTER TABLE made ADD m INT; INSERT INTO made VALUES (1, 2)":    "25001",
		"ALTER TABLE made ADD m INT; FROM made":                         "25001",
		"DROP TABLE made; ALTER TABLE activity ADD m INT NOT NULL; END": "23502",
	} {
		c.refused("BEGIN; "+sql, state)
		c.expect("ROLLBACK; FROM made", "")
	}
	c.exec("BEGIN; DROP TABLE made; ALTER TABLE kinds ADD COLUMN more TEXT; COMMIT; SELECT more FROM kinds")
	c.refused("FROM made", "42P01")

	c.exec("CREATE TABLE made (n INT)")
	c.exec("BEGIN; DROP TABLE made")
	s.connect().exec("DROP TABLE made; CREATE TABLE made AS SELECT 2 AS n")
	c.refused("COMMIT", "40001")
	c.expect("FROM made", "2")

	c.exec("BEGIN; INSERT INTO kinds (id) VALUES (1)")
	s.connect().exec("ALTER TABLE kinds ADD COLUMN most TEXT NOT NULL")
	c.refused("COMMIT", "40001")
	c.expect(ids, "∅")
}

func TestCreateAs(t *testing.T) {
	c := start(t).connect()
	c.exec("CREATE TABLE copied WITH (source = 'mach_id') AS SELECT mach_id, sum(1) AS n, " +
		"min(event_time)::DATE AS day, list(value) AS states FROM activity GROUP BY ALL")
	c.expect("FROM copied WHERE mach_id = 'm2'", "m2|1|2006-03-12|{busy}")
	c.expect("SELECT max(recency) < '2007-01-01' FROM hitherto.sources", "t")
	c.exec("CREATE TABLE IF NOT EXISTS copied AS SELECT 1")
	c.refused("CREATE TABLE copied AS SELECT 1", "42P07")
	c.refused("CREATE TABLE huge AS SELECT 2::HUGEINT << 100 AS n", "22P02")
	c.refused("FROM huge", "42P01")
}

func TestModesAndSavepoints(t *testing.T) {
	c := start(t).connect()
	for begin, state := range map[string]string{
		"BEGIN READ ONLY; RESET ALL": "25006", "BEGIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE": "0A000",
	} {
		c.exec(begin + "; FROM kinds")
		c.refused("INSERT INTO kinds (id) VALUES (1)", state)
		c.exec("ROLLBACK")
	}
	c.refused("BEGIN; FROM kinds; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "25001")
	c.exec("ROLLBACK; BEGIN; INSERT INTO kinds (id) VALUES (9); DECLARE ghost CURSOR WITH HOLD FOR FROM kinds; " +
		"ROLLBACK")
	c.refused("FETCH ghost", "34000")
	c.refused("SAVEPOINT a", "25P01")
	c.exec("BEGIN; INSERT INTO kinds (id) VALUES (1); SAVEPOINT a")
	c.refused("SELECT nothing", "42703")
	c.exec("ROLLBACK TO a; RELEASE a; COMMIT")
	c.exec("BEGIN; SAVEPOINT a; INSERT INTO kinds (id) VALUES (2)")
	c.refused("ROLLBACK TO SAVEPOINT a", "0A000")
	c.refused("ROLLBACK TO b", "3B001")
	c.expect("COMMIT; "+ids, "1")
}

func TestSnapshotLapses(t *testing.T) {
	c := start(t, func(_ *server, options *pgwire.Options) { options.SnapshotLife = time.Millisecond }).connect()
	c.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM kinds; INSERT INTO kinds (id) VALUES (1); SAVEPOINT a")
	eventually(t, "the snapshot is gone", func() bool {
		_, err := c.Exec(t.Context(), "FROM kinds")
		return err != nil && strings.Contains(err.Error(), "72000")
	})
	c.expect("ROLLBACK TO a; COMMIT; "+ids, "1")
}
