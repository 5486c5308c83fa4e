package db_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestAuditListsChanges(t *testing.T) {
	h := dbtest.Open(t, db.Options{})
	ann := access.Grant{Name: "ann", Role: access.Admin}
	ctx := access.With(t.Context(), ann)
	last := func(seq schema.Seq, want string) {
		t.Helper()
		h.WantRows(fmt.Sprint("SELECT token, action, name, definition FROM hitherto.audit WHERE seq = ", seq), want)
	}
	exec := func(sql string) schema.Seq {
		t.Helper()
		result, err := h.ExecAs(t.Context(), ann, query.Request{SQL: sql}, 0)
		h.Must(err)
		result.Close()
		return result.Receipt.Seq
	}
	seq := func(receipt db.Receipt, err error) schema.Seq {
		t.Helper()
		h.Must(err)
		return receipt.Seq
	}
	last(exec("CREATE TABLE t (a TEXT)"), `["ann","CREATE TABLE","t","CREATE TABLE \"t\" (\"a\" TEXT)"]`)
	last(exec("ALTER TABLE t ADD b BIGINT"),
		`["ann","ALTER TABLE","t","CREATE TABLE \"t\" (\"a\" TEXT, \"b\" BIGINT)"]`)
	exec("INSERT INTO t VALUES ('x', 1)")
	last(seq(h.AddView(ctx, client.View{Name: "v", SQL: "FROM t"})), `["ann","CREATE VIEW","v","FROM t"]`)
	last(seq(h.RemoveView(ctx, "V")), `["ann","DROP VIEW","v",null]`)
	last(seq(h.AddGoal(ctx, db.Goal{Name: "g", SQL: "FROM t", TargetLatency: time.Second})),
		`["ann","CREATE GOAL","g","FROM t"]`)
	last(exec("DELETE FROM hitherto.rejects WHERE record = 'marker'"), `["ann","DELETE","hitherto.rejects",null]`)
	last(seq(h.RemoveGoal(ctx, "g")), `["ann","DROP GOAL","g",null]`)
	last(exec("ALTER TABLE t DROP COLUMN b"), `["ann","ALTER TABLE","t","CREATE TABLE \"t\" (\"a\" TEXT)"]`)
	last(exec("ALTER TABLE t RENAME TO u"), `["ann","ALTER TABLE","t","CREATE TABLE \"u\" (\"a\" TEXT)"]`)
	last(exec("CREATE VIEW p AS FROM u"), `["ann","CREATE VIEW","p","FROM u"]`)
	last(exec("CREATE OR REPLACE VIEW p AS SELECT a FROM u"), `["ann","ALTER VIEW","p","SELECT a FROM u"]`)
	last(exec("DROP TABLE u CASCADE"), `["ann","DROP TABLE","u",null] ["ann","DROP VIEW","p",null]`)

	_, err := h.CreateToken(t.Context(), ann)
	h.Must(err)
	last(h.Seq(), `[null,"CREATE TOKEN","ann","role admin"]`)
	_, err = h.CreateToken(ctx, access.Grant{Name: "w", Role: access.Write, Sources: "web%"})
	h.Must(err)
	last(h.Seq(), `["ann","CREATE TOKEN","w","role write, sources 'web%'"]`)
	h.Must(h.RevokeToken(ctx, "w"))
	last(h.Seq(), `["ann","DROP TOKEN","w",null]`)

	collector := db.UploadOptions{By: access.Grant{Name: "c", Role: access.Write}}
	last(seq(h.Collect(ctx, collector, func(u *db.Upload) error {
		a, err := u.Make(schema.NewTable("made", schema.Column{Name: "n", Type: schema.BigInt}))
		if err != nil {
			return err
		}
		return a.Append([]schema.Value{schema.IntValue(1)}, false)
	})), `["c","CREATE TABLE","made","CREATE TABLE \"made\" (\"n\" BIGINT)"]`)
	h.WantRows("SELECT count(*), count(time) FROM hitherto.audit", "[17,17]")
}
