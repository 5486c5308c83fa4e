package pgwire_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestExplain(t *testing.T) {
	c := start(t).connect()
	c.exec("BEGIN; CREATE TABLE drafts (name TEXT, n BIGINT); INSERT INTO drafts VALUES ('a', 7), ('b', 1)")
	for sql, want := range map[string]string{
		"EXPLAIN SELECT n FROM public.drafts WHERE n > $1 AND to_char(n, '9') = name":        "to_char(",
		"EXPLAIN (ANALYZE, BUFFERS) SELECT upper(name) FROM drafts WHERE n / 2 = $1":         "actual rows=1 ",
		"EXPLAIN DELETE FROM drafts WHERE n > $1 RETURNING name":                             "Scan on drafts",
		"EXPLAIN SELECT set_config('application_name', 'x', false) FROM drafts WHERE n > $1": "Scan on drafts",
	} {
		rows, _ := c.Query(t.Context(), sql, 3) // the rows have the error too
		lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
		got := strings.Join(lines, "\n")
		if err != nil || !strings.Contains(got, want) || strings.Contains(got, "hitherto_") {
			t.Errorf("%s\ngot %s, %v\nwant %s", sql, got, err, want)
		}
	}
	c.expect("SELECT count(*) FROM drafts WHERE current_setting('application_name') <> 'x'", "2")
	c.exec("COMMIT")
	c.refused("EXPLAIN (FORMAT JSON) SELECT 1", "0A000")
	c.refused("EXPLAIN ANALYZE DELETE FROM drafts", "0A000")
}
