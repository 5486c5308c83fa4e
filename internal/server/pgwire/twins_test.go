package pgwire_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// twins are a session on PostgreSQL and one on us, with the same tables and rows.
type twins struct{ theirs, ours *pgconn.PgConn }

// Some rows are on the ends of the range that the panels ask for, and some just outside.
const twinRows = `
CREATE TABLE samples (host TEXT, at TIMESTAMPTZ, epoch BIGINT, nanos BIGINT, load DOUBLE PRECISION,
	jobs BIGINT, up BOOLEAN, PRIMARY KEY (host, at));
INSERT INTO samples SELECT 'web_' || n % 3, to_timestamp(s / 4.0::float8), s / 4,
	s * 250000000, nullif(n % 7, 0) / 8.0, n * n % 11, n % 5 > 0
  FROM (SELECT n, 7089465600 + n * 361 AS s FROM generate_series(-3, 44) n) steps;
CREATE TABLE "Disk Use" ("user" TEXT PRIMARY KEY, "Per Cent" DOUBLE PRECISION NOT NULL, labels JSON);
INSERT INTO "Disk Use" VALUES ('o''brien', 99.96, NULL), ('root', 0.5, NULL);
CREATE TABLE events (at TIMESTAMPTZ, note TEXT)`

func TestBesidePostgreSQL(t *testing.T) {
	t.Parallel()
	theirs, err := pgconn.Connect(t.Context(), clustertest.Postgres(t))
	must(t, err)
	t.Cleanup(func() { _ = theirs.Close(context.Background()) })
	ours := start(t).connect()
	ours.exec("DROP TABLE activity; DROP TABLE kinds")
	both := twins{theirs, ours.PgConn()}
	both.exec(t, twinRows)
	t.Run("Grafana's macros", both.grafanaMacros)
	t.Run("Grafana's builder", both.grafanaBuilder)
	t.Run("Grafana's editor", both.grafanaEditor)
	t.Run("edits", both.edits)
	t.Run("names", both.names)
	t.Run("unknown names", both.unknownNames)
	t.Run("ISO intervals", both.isoIntervals)
	t.Run("alterations", both.alterations)
	t.Run("views", both.views)
}

func (w twins) isoIntervals(t *testing.T) {
	w.exec(t, "SET IntervalStyle = iso_8601")
	w.agree(t, `SELECT d, ARRAY[d]
		FROM unnest('{0, -1 year -2 mons 3 days -04:05:06.7, 100 hours, 1 mon, -0.25 s, P1DT10M}'::interval[]) d`)
	_, err := answer(t, w.ours, "SELECT to_json(interval '1 day')")
	expectState(t, err, "0A000")
	w.exec(t, "RESET IntervalStyle")
}

func (w twins) exec(t *testing.T, sql string) {
	t.Helper()
	must(t, w.theirs.Exec(t.Context(), sql).Close())
	must(t, w.ours.Exec(t.Context(), sql).Close())
}

// answer returns a line with the names and types of the columns, and one for each row. Floats lose their last digits.
func answer(t *testing.T, conn *pgconn.PgConn, sql string) (lines []string, err error) {
	reader := conn.ExecParams(t.Context(), sql, nil, nil, nil, nil)
	var heads []string
	for _, field := range reader.FieldDescriptions() {
		oid := field.DataTypeOID
		if oid == pgtype.VarcharOID || oid == pgtype.NameOID {
			oid = pgtype.TextOID
		}
		heads = append(heads, fmt.Sprint(field.Name, ":", oid))
	}
	lines = append(lines, strings.Join(heads, " "))
	for reader.NextRow() {
		var cells []string
		for i, cell := range reader.Values() {
			text := strconv.Quote(string(cell))
			if cell == nil {
				text = "NULL"
			} else {
				f, err := strconv.ParseFloat(string(cell), 64)
				if err == nil && reader.FieldDescriptions()[i].DataTypeOID == pgtype.Float8OID {
					text = strconv.FormatFloat(f, 'g', 13, 64)
				}
			}
			cells = append(cells, text)
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	_, err = reader.Close()
	return lines, err
}

// agree expects the same answers, each of which has a row.
func (w twins) agree(t *testing.T, queries ...string) {
	t.Helper()
	for _, sql := range queries {
		theirs, err := answer(t, w.theirs, sql)
		if err != nil || len(theirs) < 2 {
			t.Errorf("%s\nPostgreSQL has no rows: %v", sql, err)
		} else {
			ours, err := answer(t, w.ours, sql)
			if err != nil || !slices.Equal(ours, theirs) {
				t.Errorf("%s\n got %.1000s %v\nwant %.1000s", sql, fmt.Sprint(ours), err, fmt.Sprint(theirs))
			}
		}
	}
}

// refuse expects the same SQLSTATE.
func (w twins) refuse(t *testing.T, queries ...string) {
	t.Helper()
	for _, sql := range queries {
		_, err := answer(t, w.theirs, sql)
		theirs, ok := errors.AsType[*pgconn.PgError](err)
		if !ok {
			t.Fatalf("%s\nPostgreSQL has no error: %v", sql, err)
		}
		ours, err := answer(t, w.ours, sql)
		expectState(t, errors.Join(fmt.Errorf("%s: %v", sql, ours), err), theirs.Code)
	}
}
