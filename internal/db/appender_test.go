package db_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func TestTypedRowsGetEveryCheck(t *testing.T) {
	dbtest.Parallel(t)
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
	h.WantRows("SELECT n FROM m ORDER BY 1", "[1] [3] [4]")
	h.WantRows("SELECT source, fields->>'n' FROM hitherto.rejects ORDER BY line", `["web1","0"] [null,null]`)
}

func TestBatchesAreCheckedLikeRows(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE m (host TEXT, ts TIMESTAMPTZ) WITH (source = 'host', time = 'ts')")
	encode := func(hosts ...string) []byte {
		rows := schema.NewBatch(h.Tables().ByName("m"))
		for i, host := range hosts {
			rows.Append([]schema.Value{schema.TextValue(host), schema.TimeValue(time.Unix(int64(i), 0))}, false)
		}
		return format.AppendBatch(nil, rows)
	}
	good := encode("web1", "web1")
	for _, c := range []struct {
		body []byte
		want string
	}{
		{good, "2 0 <nil>"},
		{good, "2 1 <nil>"},
		{slices.Concat(good, encode("web2", "db1")), `table m, line 4: token "web" is for sources like`},
		{encode("web\xc3", "\xa9"), `line 1, column "host": the text is not valid UTF-8`},
		{good[:len(good)-1], "reading the body: unexpected EOF"},
		{slices.Concat(good, good[:2]), "reading the body: unexpected EOF"},
		{[]byte("host,ts\n"), "reading the body: malformed"},
	} {
		u, err := h.NewUpload(db.UploadOptions{By: access.Grant{Name: "web", Role: access.Write, Sources: "web%"}})
		h.Must(err)
		var receipt db.Receipt
		if err = u.AddRows("m", format.Batches, "", bytes.NewReader(c.body)); err == nil {
			receipt, err = u.Commit(t.Context())
		}
		u.Close()
		if got := fmt.Sprint(receipt.Rows, receipt.Late, err); !strings.Contains(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	h.WantRows("SELECT count(*) FROM m", "[4]")
}

func TestInsertKeepsTypedValuesAsTheyAre(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE m (x DOUBLE, ts TIMESTAMPTZ, j JSON, s TEXT, n BIGINT)",
		`INSERT INTO m (j, x, ts, s) SELECT 'null'::JSON, 0.1::DOUBLE, '2006-03-15 14:20:05.000001Z'::TIMESTAMPTZ, 'é'`,
		`INSERT INTO m (j, x, n) SELECT '[1, 2]'::JSON, 'NaN'::DOUBLE, -9223372036854775807::BIGINT`)
	h.WantRows("SELECT x, ts, j::TEXT, s, n::TEXT FROM m ORDER BY x",
		`[0.1,"2006-03-15T14:20:05.000001Z","null","é",null] ["NaN",null,"[1,2]",null,"-9223372036854775807"]`)
	h.Refuse("INSERT INTO m (ts) SELECT 'infinity'::TIMESTAMPTZ", refusal.BadRow, "not in the years 1 to 9999")
}
