package db_test

import (
	"sync"
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// TestValuesKeepTheirOwnTypes has values that the engine would cast to the type of those in other rows.
func TestValuesKeepTheirOwnTypes(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (i BIGINT, f DOUBLE, s TEXT, ts TIMESTAMPTZ, j JSON, b BOOLEAN)",
		`INSERT INTO t VALUES
		(9007199254740993, '2.567', 1.5, DATE '2006-03-15', '{"a": 1}', true), -- a comment, (with signs
		(1e0, 1.5, 2, '2006-03-15 14:20:05-06', {'a': [1, 2]}, 'f'),
		('3', 'inf'::DOUBLE, concat('a,', ')'), TIMESTAMP '2006-03-15 01:02:03', NULL, NULL)`)
	h.WantRows("FROM t", `[9007199254740993,2.567,"1.5","2006-03-15T00:00:00Z",{"a":1},true] `+
		`[1,1.5,"2","2006-03-15T20:20:05Z",{"a":[1,2]},false] `+
		`[3,"Infinity","a,)","2006-03-15T01:02:03Z",null,null]`)
	h.Refuse("INSERT INTO t (i) VALUES (1), ('2.5')", refusal.BadRow, `line 2, column "i": "2.5" is not a BIGINT`)
	_, err := h.Try(query.Request{
		SQL:    "INSERT INTO t (i, j) VALUES ($1, $2), ($2, $1)",
		Params: []schema.Value{schema.IntValue(7), schema.TextValue("8")},
	})
	h.Must(err)
	h.WantRows("SELECT i, j FROM t WHERE i IN (7, 8)", "[7,8] [8,7]")
}

func TestDefinitions(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (s TEXT, n BIGINT) WITH (source = 's')",
		"INSERT INTO t VALUES ('a1', 1), ('b1', NULL)",
		"CREATE TABLE IF NOT EXISTS T (x TEXT)", "DROP TABLE IF EXISTS u",
		"ALTER TABLE t ADD COLUMN IF NOT EXISTS n TEXT",
		"ALTER TABLE t ADD c TEXT CHECK (c <> 'x'), SET (sources = '_1')")
	for sql, text := range map[string]string{
		"CREATE TABLE T (x TEXT)":                   "exists already",
		"DROP TABLE u":                              `no table "u"`,
		"DROP TABLE hitherto.rejects":               "system tables",
		"ALTER TABLE t SET (sources = 'a%')":        `do not satisfy "s" LIKE 'a%'`,
		"ALTER TABLE t ADD d BIGINT NOT NULL":       `do not satisfy "d" IS NOT NULL`,
		"ALTER TABLE t ADD d BIGINT CHECK (n > 1)":  `do not satisfy "n" > 1`,
		"ALTER TABLE t SET (source = 'c')":          "cannot be changed",
		"INSERT INTO t VALUES (1)":                  "row 1 needs one value for each of s, n, c, and has 1",
		"INSERT INTO t SELECT 1":                    "each row needs one value for each of s, n, c, and has 1",
		"DELETE FROM t WHERE true) UNION SELECT (1": "expected nothing more",
	} {
		h.Refuse(sql, refusal.BadSQL, text)
	}
	h.Refuse("INSERT INTO t VALUES ('a1', 2, NULL), ('a1', 2.5, NULL)", refusal.BadRow,
		`line 2, column "n": "2.5" is not a BIGINT`)
	h.Refuse("INSERT INTO t VALUES ('a1', 2, 'x')", refusal.BadRow, `fails CHECK ("c" <> 'x')`)
	h.Refuse("INSERT INTO t VALUES ('a2', 2, NULL)", refusal.BadRow, "may not write here")
	h.WantRows("FROM t ORDER BY s", `["a1",1,null] ["b1",null,null]`)
}

// TestDeleteSparesReplacedRows races a delete against an upload that makes the row no longer match.
// In either order, the uploaded row must be there afterwards.
func TestDeleteSparesReplacedRows(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (k BIGINT PRIMARY KEY, v TEXT)")
	h.Refuse("DELETE FROM t WHERE false UNION SELECT 'delete', 1", refusal.BadSQL, "UNION")
	for round := range 20 {
		h.Send(db.UploadOptions{}, "t", "k,v\n1,old")
		var racers sync.WaitGroup
		racers.Go(func() { h.Run("DELETE FROM t WHERE v = 'old'") })
		for range round {
			h.Run("SELECT 1")
		}
		h.Send(db.UploadOptions{}, "t", "k,v\n1,new")
		racers.Wait()
		h.WantRows("FROM t", `[1,"new"]`)
	}
}
