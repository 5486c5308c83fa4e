package httpapi_test

import (
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestLimitsOnCluster(t *testing.T) {
	dbtest.OnCluster(t, TestWriterKeepsToItsStreams, TestLargeFilesAreSifted, limitsHoldOnTheOtherServer)
}

func limitsHoldOnTheOtherServer(t *testing.T) {
	s := openSite(t)
	s.Run("CREATE TABLE bill (host TEXT) WITH (source = 'host')", "CREATE TABLE other (host TEXT)",
		"INSERT INTO bill VALUES ('web'), ('db')")
	s.Send(db.UploadOptions{Source: "web", Stream: "s", Batch: 1}, "other", `{"host": "web"}`)
	peer := httptest.NewServer(httpapi.Handler(s.Peer.DB, "test", slog.New(slog.DiscardHandler)))
	defer peer.Close()
	atPeer := func(token client.Token) server {
		return server{Client: &client.Client{Server: peer.URL, Token: s.admin.as(token).Token}, t: t}
	}
	w := atPeer(client.Token{Name: "w", Role: "write", Tables: "bill"})
	w.want("403", "GET /v1/streams?source=web&stream=s", "")
	r := atPeer(reader(client.Token{Tables: "bill", Source: "web", ExpiresIn: time.Hour}))
	r.wantRows("FROM bill", `[["web"]]`)
	r.wantSQL("there is no table", "FROM other")
	s.SetClock(s.Now().Add(time.Hour))
	s.Peer.SetClock(s.Now())
	r.want("the token has expired", "GET /v1/status", "")
}

func TestWriterKeepsToItsStreams(t *testing.T) {
	s := openSite(t)
	for _, table := range []string{"bill", "other", "gone"} {
		s.Run("CREATE TABLE " + table + " (host TEXT, k BIGINT) WITH (source = 'host')")
	}
	for _, upload := range []string{
		"other/rows?source=m1&stream=closed&batch=1", "other/rows?stream=nobodys&batch=1",
		"other/rows?source=m1&stream=both&batch=1", "bill/rows?source=m1&stream=both&batch=2",
		"gone/rows?source=m1&stream=dropped&batch=1&interval=1m&problem=classified",
		"other/rows?source=m1&stream=open&interval=1m", "other/rows?source=m1&interval=1m",
		"bill/rows?source=m1&stream=own&batch=1",
	} {
		s.admin.want("200 {", "POST /v1/tables/"+upload, `{"host": "m1", "k": 1}`)
	}
	s.admin.want("200 {", "POST /v1/heartbeat?source=m2&stream=all&interval=1m", "")
	s.Run("DROP TABLE gone")
	w := s.admin.as(client.Token{Name: "w", Role: "write", Tables: "bill%"})
	for _, stream := range []string{
		"source=m1&stream=closed", "stream=nobodys", "source=m1&stream=both", "source=m1&stream=dropped",
		"source=m2&stream=all",
	} {
		w.want("403", "GET /v1/streams?"+stream, "")
		w.want("403", "POST /v1/tables/bill/rows?"+stream, `{"k": 2}`)
	}
	w.want("403", "POST /v1/tables/bill/rows?stream=open&interval=1h", `{"host": "m1", "k": 2}`)
	w.want("403", "POST /v1/tables/bill/rows?source=m1&interval=1h", `{"k": 2}`)
	w.want("200 {", "POST /v1/tables/bill/rows?source=m1", `{"k": 2}`)
	w.want("200 {", "POST /v1/tables/bill/rows?source=m1&stream=own&batch=2", `{"k": 2}`)
	w.want(`"batch":2`, "GET /v1/streams?source=m1&stream=own", "")
	for _, batch := range []string{"1", "2"} {
		w.want("200 {", "POST /v1/heartbeat?source=m1&stream=beats&through=none&batch="+batch, "")
	}
	s.Run("DROP TABLE other")
	s.admin.as(reader(client.Token{Tables: "bill%"})).wantRows("SELECT count(problem) FROM hitherto.sources", "[[0]]")
}

func TestHiddenNoticeDisplacesNoOther(t *testing.T) {
	s := openSite(t)
	for _, table := range []string{"bill", "other"} {
		s.Run("CREATE TABLE " + table + " (host TEXT, time TIMESTAMPTZ) WITH (source = 'host', time = 'time')")
		s.SetClock(s.Now().Add(time.Second))
		s.Send(db.UploadOptions{Source: "m1"}, table, `{"time": "2100-01-01T00:00:00Z"}`)
	}
	limited := s.admin.as(reader(client.Token{Tables: "bill"}))
	for table, at := range map[string]server{"bill": limited, "other": s.admin} {
		got := at.do("GET /v1/sources", "")
		if strings.Count(got, "a row for ") != 1 || !strings.Contains(got, "a row for "+table) {
			t.Errorf("%s: %s", table, got)
		}
	}
}
