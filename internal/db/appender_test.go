package db_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestTypedRowsGetEveryCheck(t *testing.T) {
	h := open(t, db.Options{},
		`CREATE TABLE m (host TEXT, at TIMESTAMPTZ, n BIGINT CHECK (n > 0), PRIMARY KEY (host, at))
		WITH (source = 'host', time = 'at')`)
	row := func(host string, second, n int64) []schema.Value {
		return []schema.Value{schema.TextValue(host), schema.TimeValue(time.Unix(second, 0)), schema.IntValue(n)}
	}
	upload := func(options db.UploadOptions, rows ...[]schema.Value) string {
		options.By = access.Grant{Name: "web", Role: access.Write, Sources: "web%"}
		u, err := h.NewUpload(options)
		if err != nil {
			t.Fatal(err)
		}
		defer u.Close()
		a, err := u.Table("m")
		for i := 0; err == nil && i < len(rows); i++ {
			err = a.Append(rows[i], rows[i][2].Word == 9)
		}
		if err != nil {
			return fmt.Sprint(refusal.CodeOf(err), ": ", err)
		}
		receipt, err := u.Commit(t.Context())
		return fmt.Sprint(receipt.Rows, receipt.Rejected, receipt.Late, err)
	}
	for _, c := range []struct{ got, want string }{
		{upload(db.UploadOptions{}, row("web1", 10, 1), row("web1", 20, 2)), "2 0 0 <nil>"},
		{
			upload(db.UploadOptions{}, row("web1", 30, 1), row("web1", 40, 0)),
			`bad_row: table m, line 2, column "n": "0" fails CHECK`,
		},
		{upload(db.UploadOptions{}, row("db1", 30, 1)), `denied: table m, line 1: token "web" is for sources like`},
		{upload(db.UploadOptions{}, row("web1", 15, 3), row("web1", 20, 9)), "2 0 1 <nil>"},
		{
			upload(db.UploadOptions{Quarantine: true}, row("web1", 50, 0), row("db1", 50, 1), row("web1", 60, 4)),
			"1 2 0 <nil>",
		},
	} {
		if !strings.HasPrefix(c.got, c.want) {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
	h.wantRows("SELECT n FROM m ORDER BY 1", "[1] [3] [4]")
	h.wantRows("SELECT source, fields->>'n' FROM hitherto.rejects ORDER BY line", `["web1","0"] [null,null]`)
}
