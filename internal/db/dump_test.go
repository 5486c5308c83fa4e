package db_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestDumpKeepsItsSnapshot(t *testing.T) {
	h := dbtest.Open(t, db.Options{}, "CREATE TABLE a (n BIGINT)", "CREATE TABLE b (n BIGINT)",
		"INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (1)")
	d, err := h.Dump(t.Context(), access.Grant{}, nil)
	if err != nil || len(d.Tables) != 2 {
		t.Fatal(d, err)
	}
	defer d.Close()
	h.Run("INSERT INTO a VALUES (2)", "ALTER TABLE a ADD COLUMN m TEXT", "DROP TABLE b", "CREATE TABLE b (other TEXT)")
	for _, table := range d.Tables {
		result, err := d.Rows(t.Context(), table)
		if err != nil {
			t.Fatal(err)
		}
		rows := result.Answer
		if len(rows.Columns) != 1 || !rows.Next() || rows.Int(0) != 1 || rows.Next() || rows.Err() != nil {
			t.Errorf("%s is not as it was: %v, %v", table.Name, rows.Columns, rows.Err())
		}
		result.Close()
	}
}
