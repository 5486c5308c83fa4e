package db_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/influx"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// sending returns what fills an upload with a row for each field, which has 1 there.
func sending(table, host string, key schema.Order, fields ...string) func(*db.Upload) error {
	t := schema.NewTable(table, schema.Column{Name: "host", Type: schema.Text},
		schema.Column{Name: "at", Type: schema.Timestamp}, schema.Column{Name: "field", Type: schema.Text})
	t.Source, t.Time, t.Key = 0, 1, key
	return func(u *db.Upload) error {
		a, err := u.Make(t)
		if err != nil {
			return err
		}
		for _, field := range fields {
			column, err := a.Column(schema.Column{Name: field, Type: schema.BigInt})
			if err != nil {
				return err
			}
			row := make([]schema.Value, len(a.Definition().Columns))
			row[0], row[1], row[2] = schema.TextValue(host), schema.TimeValue(time.Unix(1, 0)), schema.TextValue(field)
			row[column] = schema.IntValue(1)
			if err := a.Append(row, false); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestUploadsRaceToMakeTablesAndColumns(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	servers := []*db.DB{h.DB}
	if h.Peer != nil {
		servers = append(servers, h.Peer.DB)
	}
	const senders = 12
	keys := map[string]schema.Order{"log": nil, "by_upload": {0, 2, 1}, "by_time": {0, 2}}
	var racing errgroup.Group
	for table, key := range keys {
		for i := range senders {
			racing.Go(func() error {
				fill := sending(table, fmt.Sprint("m", i), key, "shared", fmt.Sprint("own", i), "last")
				_, err := servers[i%len(servers)].Collect(t.Context(), db.UploadOptions{}, fill)
				return err
			})
		}
	}
	h.Must(racing.Wait())
	check := func() {
		for table := range keys {
			h.WantRows("SELECT count(*), sum(shared), sum(last), sum(own0), sum(own11) FROM "+table, "[36,12,12,1,1]")
		}
	}
	check()
	h.Reopen()
	h.Flush(manifest.Authority)
	check()
}

func TestTableIsMadeWithItsRowsOrNotAtAll(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{Limits: db.Limits{Tables: 6}}, "CREATE TABLE plain (host TEXT)",
		"CREATE TABLE theirs (host TEXT, at TIMESTAMPTZ, field TEXT) WITH (source = 'host', sources = 'db%')")
	collect := func(by access.Grant, fill func(*db.Upload) error) error {
		_, err := h.Collect(t.Context(), db.UploadOptions{By: by}, fill)
		return err
	}
	writer, bound := access.Grant{Role: access.Write}, access.Grant{Role: access.Write, Source: "web"}
	h.WantRefusal(collect(bound, sending("t", "db", nil, "a")), refusal.Denied, "is for the source")
	h.Refuse("FROM t", refusal.BadSQL, "no table")
	h.WantRefusal(collect(bound, sending("plain", "web", nil, "a")), refusal.Denied, "has no source")
	h.WantRefusal(collect(bound, sending("theirs", "web", nil, "a")), refusal.BadRequest, "may not write")

	before := h.Seq()
	h.Must(collect(bound, sending("t", "web", nil, "a", "b")))
	h.Must(collect(bound, sending("T", "web", nil, "B", "c")))
	h.WantRows(fmt.Sprintf("SELECT _seq - %d, a, b, c FROM t ORDER BY _seq, lower(field)", before),
		"[1,1,null,null] [1,null,1,null] [2,null,1,null] [2,null,null,1]")

	var many []string
	for i := range schema.MaxColumns {
		many = append(many, fmt.Sprint("f", i))
	}
	for want, fill := range map[string]func(*db.Upload) error{
		`table "fourth" cannot be made: uploads make tables only while there are fewer than 3`: sending(
			"fourth", "web", nil, "a"),
		`column "f994" cannot be made: table t has 1000`: sending("t", "web", nil, many...),
		`column name "_seq" is reserved`:                 sending("t", "web", nil, "_seq"),
	} {
		err := collect(writer, fill)
		if !errors.Is(err, db.ErrUnmade) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLargeBodiesTakeTurns(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	turn := func(size int64) error {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_, err := h.AwaitRoom(ctx, pace.Normal, size)
		return err
	}
	done, err := h.AwaitRoom(t.Context(), pace.Normal, db.MaxBodyBytes)
	h.Must(err)
	if turn(db.MaxBodyBytes) == nil {
		t.Error("two of the largest bodies have their turn at once")
	}
	h.Must(turn(1000))
	done()
	_, err = h.AwaitRoom(t.Context(), pace.Normal, db.MaxBodyBytes)
	h.Must(err)
}

func TestBodyIsRememberedForAnHour(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	h.SetClock(time.Date(2006, 3, 15, 14, 0, 0, 0, time.UTC))
	send := func(to *db.DB, n int, wantDuplicate bool) {
		t.Helper()
		body := fmt.Appendf(nil, `{"host": "h", "time": "2006-03-15T13:00:00.0005Z", "n": %d}`, n)
		receipt, err := to.Collect(t.Context(), db.UploadOptions{}, func(u *db.Upload) error {
			return u.Logs(body, db.Sender{}).AddDocuments(db.Documents{
				Table: "app", SourceColumn: "host", Records: format.Records(body, format.NDJSON, ""),
			})
		})
		if h.Must(err); receipt.Duplicate != wantDuplicate {
			t.Errorf("body %d at %v gave %+v", n, h.Now(), receipt)
		}
	}
	other := func() *db.DB {
		if h.Peer != nil {
			return h.Peer.DB
		}
		return h.DB
	}
	send(h.DB, 1, false)
	send(other(), 1, true)
	h.SetClock(h.Now().Add(59 * time.Minute))
	h.Flush(manifest.Authority)
	h.Reopen()
	send(h.DB, 1, true)
	send(other(), 2, false)
	h.SetClock(h.Now().Add(30 * time.Minute))
	h.Run("ALTER TABLE app SET (retain = '30d')")
	h.Must(h.Pipeline().Settle(t.Context()))
	h.Reopen()
	send(h.DB, 2, true)
	send(h.DB, 1, false)
	h.WantRows("SELECT n FROM app ORDER BY n", "[1] [1] [2]")
}

func TestServersMergeFields(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	servers := []*db.DB{h.DB}
	if h.Peer != nil {
		servers = append(servers, h.Peer.DB)
	}
	const times = 5
	var racing errgroup.Group
	for field := range 4 {
		racing.Go(func() (err error) {
			for at := 0; at < times && err == nil; at++ {
				_, err = servers[field%len(servers)].Collect(t.Context(), db.UploadOptions{}, func(u *db.Upload) error {
					points, _ := influx.NewReader(fmt.Appendf(nil, "m,host=h f%d=1 %d", field, at), "s", h.Now())
					return u.AddPoints(t.Context(), points, "", "")
				})
			}
			return err
		})
	}
	h.Must(racing.Wait())
	h.WantRows("SELECT count(*), sum(f0 + f1 + f2 + f3) FROM m", fmt.Sprintf("[%d,%d]", times, 4*times))
}
