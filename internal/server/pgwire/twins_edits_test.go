package pgwire_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// outcome returns a statement's tag or SQLSTATE, its columns, and its rows in an order.
func outcome(t *testing.T, conn *pgconn.PgConn, sql string, simple bool, params ...[]byte) string {
	var result *pgconn.Result
	if simple {
		results, err := conn.Exec(t.Context(), sql).ReadAll()
		if result = (&pgconn.Result{Err: err}); err == nil {
			result = results[len(results)-1]
		}
	} else {
		result = conn.ExecParams(t.Context(), sql, params, nil, nil, nil).Read()
	}
	if refused, ok := errors.AsType[*pgconn.PgError](result.Err); ok {
		return refused.Code
	}
	must(t, result.Err)
	var lines []string
	for _, row := range result.Rows {
		lines = append(lines, fmt.Sprintf("%q", row))
	}
	slices.Sort(lines)
	for _, field := range result.FieldDescriptions {
		lines = append(lines, fmt.Sprint(field.Name, ":", field.DataTypeOID))
	}
	return result.CommandTag.String() + " " + strings.Join(lines, " ")
}

// edits runs the statements that change rows, first some that are chosen and then random ones.
func (w twins) edits(t *testing.T) {
	w.exec(t, `CREATE TABLE stock (id BIGINT PRIMARY KEY, name TEXT NOT NULL, n BIGINT CHECK (n < 1000),
			ratio DOUBLE PRECISION, sold BOOLEAN, seen TIMESTAMPTZ);
		CREATE TABLE moves (id BIGINT, name TEXT, n BIGINT)`)
	r := rand.New(rand.NewPCG(1, 2))
	same := func(sql string, params ...[]byte) {
		t.Helper()
		simple := params == nil && r.IntN(2) == 0
		ours, theirs := outcome(t, w.ours, sql, simple, params...), outcome(t, w.theirs, sql, simple, params...)
		if ours != theirs {
			t.Errorf("%s\n got %s\nwant %s", sql, ours, theirs)
		}
	}
	for sql := range strings.SplitSeq(`INSERT INTO stock (id, name, n) VALUES (1, 'a', 7), (2, 'b', 9) RETURNING *;
		INSERT INTO moves SELECT id, name, n FROM stock UNION ALL SELECT 1, 'a', 7 RETURNING moves.n / 2 AS half, 'x';
		UPDATE stock SET n = n / 2, ratio = n / 2.0, sold = n > 7, seen = '2026-03-01 09:00Z' RETURNING *;
		UPDATE public.stock AS s SET (name, ratio) = (upper(name) || n, DEFAULT) WHERE s.name LIKE 'a%' RETURNING s.*;
		UPDATE stock s SET n = m.total FROM (SELECT id, sum(n) total FROM moves GROUP BY 1) m WHERE m.id = s.id;
		UPDATE moves SET n = (SELECT max(n) FROM stock WHERE stock.id = moves.id) WHERE id IS DISTINCT FROM 2;
		UPDATE stock SET n = 0 WHERE false RETURNING id, length(name);
		UPDATE stock SET n = 1000;
		UPDATE stock SET name = NULL;
		UPDATE stock SET id = 2 WHERE id = 1;
		UPDATE stock SET nothing = 1;
		UPDATE stock SET n = 1 RETURNING 1 / (n - 1);
		UPDATE stock SET n = count(*);
		UPDATE nowhere SET n = 1;
		INSERT INTO stock (id, name) VALUES (1, 'c'), (3, 'c'), (3, 'd') ON CONFLICT DO NOTHING RETURNING id, name;
		INSERT INTO stock (id, name, n) VALUES (3, 'e', 1), (4, 'e', 1) ON CONFLICT (id) DO UPDATE SET n = EXCLUDED.n;
		INSERT INTO stock AS s (id, name, n) SELECT DISTINCT id, name, 5 FROM moves ON CONFLICT ON CONSTRAINT stock_pkey
			DO UPDATE SET n = s.n + excluded.n / 2, sold = NOT s.sold WHERE s.id > 1 RETURNING s.id, n, sold;
		INSERT INTO stock (id, name) VALUES (1, 'x'), (1, 'y') ON CONFLICT (id) DO UPDATE SET name = excluded.name;
		INSERT INTO stock (id, name) VALUES (1, 'x') ON CONFLICT (name) DO NOTHING;
		INSERT INTO stock (id, name) VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET n = n + 1;
		DELETE FROM moves m USING stock WHERE stock.id = m.id AND stock.sold IS NOT TRUE RETURNING m.name, m.n;
		BEGIN; TRUNCATE moves; INSERT INTO moves VALUES (5, 'new', 1); SELECT * FROM moves; ROLLBACK;
		SELECT * FROM moves; SELECT * FROM stock;
		TRUNCATE TABLE stock, public.moves RESTART IDENTITY CASCADE; TRUNCATE nowhere`, ";") {
		same(sql)
	}
	same("INSERT INTO stock (id, name) VALUES ($2, $1) ON CONFLICT (id) DO UPDATE SET n = $3 RETURNING id + $4",
		[]byte("it's"), []byte("1"), []byte("2"), []byte("3"))
	same("UPDATE stock SET n = $1, seen = $3 WHERE name = $2 RETURNING *",
		[]byte("4"), []byte("it's"), []byte("2026-01-01Z"))

	for range 80 {
		table := dbtest.Pick(r, "stock", "moves")
		row := fmt.Sprintf("(%d, '%c', %d)", r.IntN(8), 'a'+r.IntN(3), r.IntN(9))
		where := dbtest.Pick(r, " WHERE id % 3 = 1", " WHERE name = 'b' OR n > 5", " WHERE n IS NULL",
			" WHERE id IN (SELECT n FROM moves)", fmt.Sprint(" WHERE id = ", r.IntN(8)))
		same(dbtest.Pick(r,
			"INSERT INTO moves VALUES "+row+", "+row,
			"INSERT INTO stock (id, name, n) VALUES "+row+" ON CONFLICT DO NOTHING",
			"INSERT INTO stock (id, name, n) VALUES "+row+" ON CONFLICT (id) DO UPDATE SET n = stock.n + excluded.n",
			"UPDATE "+table+" SET n = nullif(n * 3 % 10, 6)"+where,
			"UPDATE "+table+" SET name = chr(97 + (id % 3)::int), n = id"+where,
			"DELETE FROM "+table+where,
		) + dbtest.Pick(r, "", " RETURNING id, name, n"))
		switch {
		case r.IntN(6) > 0:
		case w.ours.TxStatus() == 'I':
			same("BEGIN")
		default:
			same(dbtest.Pick(r, "COMMIT", "COMMIT", "ROLLBACK"))
		}
	}
	same("SELECT * FROM stock")
	same("SELECT * FROM moves")
	w.exec(t, "COMMIT; DROP TABLE stock; DROP TABLE moves")
}
