package pgwire_test

import (
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db/access"
)

func TestPrepareAndExecute(t *testing.T) {
	t.Parallel()
	c := start(t).connect("timezone=Asia/Kolkata")
	c.exec(`PREPARE put AS INSERT INTO kinds (id, note, seen) VALUES ($1, $2, $3); ` +
		`PREPARE "Half" (numeric, int[]) AS SELECT $1 / 2, $2`)
	if tag := c.exec("EXECUTE put (7 / 2, 'a' || 'b', '2026-03-01 09:00')"); tag.String() != "INSERT 0 1" {
		t.Error(tag)
	}
	c.exec("BEGIN; EXECUTE put (4.5, NULL, TIMESTAMPTZ '2026-03-01 09:00Z' + interval '1 hour'); " +
		"PREPARE every AS SELECT id, note, seen FROM kinds ORDER BY 1; COMMIT")
	c.expect("EXECUTE every", "3|ab|2026-03-01 09:00:00+05:30;5|∅|2026-03-01 15:30:00+05:30")
	c.expect(`EXECUTE "Half" (7, ARRAY[1, 2])`, "3.5000000000000000|{1,2}")

	// The protocol has the same statements, and can send an EXECUTE.
	_, err := c.Prepare(t.Context(), "note", "SELECT note FROM kinds WHERE id = $1")
	must(t, err)
	var note string
	err = c.QueryRow(t.Context(), "EXECUTE note (3)").Scan(&note)
	if err != nil || note != "ab" {
		t.Errorf("got %q, %v", note, err)
	}
	if result := c.PgConn().ExecPrepared(t.Context(), "every", nil, nil, nil).Read(); len(result.Rows) != 2 {
		t.Errorf("got %+v", result)
	}
	_, err = c.Prepare(t.Context(), "again", "EXECUTE again")
	expectState(t, err, "0A000")

	for sql, state := range map[string]string{
		"PREPARE note AS SELECT 1": "42P05", "EXECUTE nothing": "26000", "EXECUTE note": "42601",
		"EXECUTE note (1, 2)": "42601", "EXECUTE note ('x')": "22P02",
		"PREPARE p AS SELECT nothing FROM kinds": "42703", "PREPARE p AS DROP TABLE kinds": "42601",
		"PREPARE p (nothing) AS SELECT $1":           "42704",
		"DEALLOCATE put; EXECUTE put (1, '', now())": "26000",
	} {
		c.refused(sql, state)
	}
	c.exec("DEALLOCATE note; PREPARE note (int) AS SELECT $1")
	expectState(t, c.QueryRow(t.Context(), "EXECUTE note (3)").Scan(&note), "0A000") // pgx expects the old columns
}

func TestIndexesAreAcceptedAndNotMade(t *testing.T) {
	t.Parallel()
	s := start(t, secured)
	c := s.connect()
	c.exec(`BEGIN; CREATE TABLE frame ("index" BIGINT, note TEXT)`)
	for _, sql := range []string{
		`CREATE INDEX ix_frame_index ON frame (index)`,
		`CREATE INDEX CONCURRENTLY IF NOT EXISTS "by note" ON ONLY public.frame USING btree (note DESC NULLS LAST, ` +
			`lower(note)) INCLUDE (index) WHERE index > 0`,
		`CREATE INDEX ON frame ((index + 1), note text_pattern_ops)`,
	} {
		if tag := c.exec(sql); tag.String() != "CREATE INDEX" {
			t.Errorf("%s: %s", sql, tag)
		}
		c.expectNotice("No index was made")
	}
	c.exec("DROP INDEX IF EXISTS ix_frame_index, public.other CASCADE; COMMIT; FROM frame")
	for sql, state := range map[string]string{
		"CREATE INDEX ON nothing (a)": "42P01", "CREATE INDEX ON frame (note, nothing DESC)": "42703",
		"CREATE INDEX ON frame (note) INCLUDE (nothing)": "42703",
		"CREATE INDEX ON frame":                          "42601", "DROP INDEX ix_frame_index": "42704",
	} {
		c.refused(sql, state)
	}
	if e := c.refused("CREATE UNIQUE INDEX one ON frame (note)", "0A000"); !strings.Contains(e.Message, "PRIMARY KEY") {
		t.Error(e.Message)
	}
	s.connectAs(access.Grant{Name: "r", Role: access.Read}).refused("CREATE INDEX ON frame (note)", "42501")
}
