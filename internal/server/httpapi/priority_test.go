package httpapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// TestEveryDoorTakesAPriority goes by a log that is too full for all but high uploads.
func TestEveryDoorTakesAPriority(t *testing.T) {
	s := openSiteWith(t, db.Options{Store: storage.Options{BacklogBytes: 1 << 20}})
	s.Run("CREATE TABLE t (host TEXT, v TEXT) WITH (source = 'host')")
	s.Send(db.UploadOptions{Source: "a"}, "t", "v\n"+strings.Repeat("x", 1<<20))
	conn, err := pgconn.Connect(t.Context(), fmt.Sprintf("postgres://u:%s@%s/hitherto", s.admin.Token, s.postgres))
	s.Must(err)
	defer conn.Close(t.Context()) //nolint:errcheck // nothing is pending
	const insert = "INSERT INTO t VALUES ('a', 'b')"
	overPort := func(p string, write func() error) string {
		s.Must(conn.Exec(t.Context(), "SET hitherto.priority = "+p).Close())
		return fmt.Sprint(write())
	}
	for name, send := range map[string]func(priority string) string{
		"rows": func(p string) string { return s.admin.do("POST /v1/tables/t/rows?source=a&priority="+p, "v\nx") },
		"create": func(p string) string {
			return s.admin.do("POST /v1/tables/u/rows?create=true&priority="+p, `{"a": 1}`)
		},
		"influx": func(p string) string { return s.admin.do("POST /write?priority="+p, "m,host=a v=1") },
		"header": func(p string) string { return s.admin.do("POST /write", "m,host=a v=2", "Hitherto-Priority", p) },
		"client": func(p string) string {
			part := client.Part{Table: "t", Body: strings.NewReader("v\nx")}
			_, err := s.admin.Upload(t.Context(),
				client.Upload{Source: "a", Priority: client.Priority(p), Parts: []client.Part{part}})
			return fmt.Sprint(err)
		},
		"statement": func(p string) string {
			rows, err := s.admin.Query(t.Context(), client.Query{SQL: insert, Priority: client.Priority(p)})
			if err == nil {
				_, err = rows.Summary()
			}
			return fmt.Sprint(err)
		},
		"INSERT": func(p string) string {
			return overPort(p, func() error { return conn.Exec(t.Context(), insert).Close() })
		},
		"transaction": func(p string) string {
			return overPort(p, func() error { return conn.Exec(t.Context(), "BEGIN;"+insert+";COMMIT").Close() })
		},
		"COPY": func(p string) string {
			return overPort(p, func() error {
				_, err := conn.CopyFrom(t.Context(), strings.NewReader("a\tb\n"), "COPY t FROM STDIN")
				return err
			})
		},
	} {
		if got := send("normal"); !strings.Contains(got, "waiting to be sorted") {
			t.Errorf("%s at normal priority: %s", name, got)
		}
		got := send("high")
		if got != "<nil>" && !strings.HasPrefix(got, "20") {
			t.Errorf("%s at high priority: %s", name, got)
		}
	}
	for _, route := range []string{"/v1/tables/t/rows", "/v1/heartbeat", "/write"} {
		s.admin.want("is not low, normal or high", "POST "+route+"?priority=urgent", "")
	}
}
