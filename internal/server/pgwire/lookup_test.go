package pgwire_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

const readings = `DROP TABLE IF EXISTS readings;
	CREATE TABLE readings (host TEXT, n BIGINT, at TIMESTAMPTZ, x DOUBLE, PRIMARY KEY (host, n));
	INSERT INTO readings SELECT h, n, '2026-03-01 09:00Z'::timestamptz + n * interval '1 hour', -n
	FROM unnest(ARRAY['a', '1', 'it''s', '$1']) h, generate_series(-1, 3) n`

// A session keeps no translation of a long statement, so one with a long comment is translated anew.
func TestKeptTranslationsGiveTheSameAnswers(t *testing.T) {
	t.Parallel()
	c, r := start(t).connect(), rand.New(rand.NewPCG(1, 0))
	literals := map[string][]string{
		"@host": {"'a'", "'a'", "'1'", "'it''s'", "$$a$$", "'$1'", "''", "E'\\x61'", "1", "'\xff'"},
		"@n":    {"1", "2", "1", "-1", "- 1", "'2'", "' 3'", "'x'", "1.0", "1.5", "1_0", "1x", "9223372036854775808"},
		"@at":   {"'2026-03-01 10:00'", "'2026-03-01 15:30'", "'2026-03-01 10:00Z'", "'infinity'", "'epoch'", "'no'"},
		"@few":  {"1", "2", "0", "3", "-1"},
	}
	forms := []string{
		"SELECT * FROM readings WHERE host = @host AND n = @n",
		"SELECT n FROM readings WHERE host=@host AND n!=@n ORDER BY n LIMIT @few",
		"SELECT n, x FROM readings WHERE host = 'a' AND x < @n ORDER BY @few",
		"SELECT n FROM readings WHERE host = 'a' AND at <= @at ORDER BY n",
		"SELECT n FROM readings WHERE host = 'a' AND at <= TIMESTAMPTZ @at ORDER BY n",
		"SELECT count(*) FROM readings WHERE host = @host",
		"SELECT count(*) FROM readings WHERE host = $1 AND n > $2",
	}
	ask := func(sql string, params [][]byte, types []uint32) string {
		got := c.PgConn().ExecParams(t.Context(), sql, params, types, nil, nil).Read()
		return fmt.Sprintf("%v %q %v", got.FieldDescriptions, got.Rows, got.Err)
	}
	for _, change := range []string{
		readings, "SET TimeZone = 'Asia/Kolkata'", "ALTER TABLE readings ADD COLUMN more TEXT",
		strings.Replace(readings, "n BIGINT", "n TEXT", 1), "BEGIN; " + readings + "; COMMIT",
		"SET hitherto.engine = 'trino'",
	} {
		c.exec(change)
		for i := range 90 {
			sql := forms[i%len(forms)]
			for _, hole := range []string{"@host", "@n", "@at", "@few"} {
				sql = strings.Replace(sql, hole, literals[hole][r.IntN(1+r.IntN(len(literals[hole])))], 1)
			}
			var params [][]byte
			var types []uint32
			if strings.HasSuffix(sql, "$2") {
				params = [][]byte{[]byte("a"), fmt.Append(nil, r.IntN(3))}
				types = []uint32{0, []uint32{0, pgtype.Int2OID, pgtype.BoolOID}[r.IntN(3)]}
			}
			// The end of a statement is in some messages, so the comment is near its start.
			long := strings.Replace(sql, " ", " /*"+strings.Repeat(" ", 5000)+"*/ ", 1)
			if got, want := ask(sql, params, types), ask(long, params, types); got != want {
				t.Errorf("after %.30s: %s\n got %.300s\nwant %.300s", change, sql, got, want)
			}
		}
	}
}

func TestPreparedWriteNoticesItsTable(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	_, err := c.Prepare(t.Context(), "add", "INSERT INTO halves VALUES (7 / 2)")
	must(t, err)
	c.refused("add", "42P01")
	c.exec("CREATE TABLE halves (n DOUBLE)")
	c.exec("add")
	c.expect("TABLE halves", "3")
}

func TestTranslationHeedsTheTimeout(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	// Its mistake is at the end, which a translation that stops does not reach.
	long := "SELECT 1 FROM kinds WHERE id IN (" + strings.Repeat("1 + 1, ", 20_000) + "nothing)"
	c.refused(long, "42703")
	c.exec("SET statement_timeout = 1")
	c.refused(long, "57014")
}

func TestTranslationHeedsACancel(t *testing.T) {
	t.Parallel()
	c, ended := start(t).connect().PgConn(), make(chan error)
	// Left alone, it is refused for its size after some seconds.
	go func() { ended <- c.Exec(t.Context(), "SELECT 1 IN ("+strings.Repeat("1+1,", 300_000)+"1)").Close() }()
	eventually(t, "the statement ends", func() bool {
		select {
		case err := <-ended:
			expectState(t, err, "57014")
			return true
		default:
			must(t, c.CancelRequest(t.Context()))
			return false
		}
	})
}
