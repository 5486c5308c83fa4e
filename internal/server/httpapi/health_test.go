package httpapi_test

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
)

func TestHealthFailsWhileTheDirectoryIsAway(t *testing.T) {
	dir := t.TempDir() + "/d"
	database, err := db.Open(t.Context(), dir, db.Options{})
	if err != nil {
		t.Fatal(err)
	}
	listening := httptest.NewServer(httpapi.Handler(database, "test", slog.New(slog.DiscardHandler)))
	defer listening.Close()
	s := server{Client: &client.Client{Server: listening.URL}, t: t}
	s.must(os.Rename(dir, dir+".moved"))
	s.want(`503 {"error":{"code":"unavailable","message":"the data directory`, "GET /healthz", "")
	s.want("503", "POST /v1/heartbeat?source=m1", "")
	s.must(os.Rename(dir+".moved", dir))
	s.want("200", "GET /healthz", "")
	s.must(database.Close())
}
