package httpapi_test

import (
	"log/slog"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/terminal"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

func TestFaultsOfTheDiskAreShown(t *testing.T) {
	dir, fs := t.TempDir(), &disktest.FS{}
	database, err := db.Open(t.Context(), dir, db.Options{Store: storage.Options{FS: fs, Paused: true}})
	if err != nil {
		t.Fatal(err)
	}
	listening := httptest.NewServer(httpapi.Handler(database, "test", slog.New(slog.DiscardHandler)))
	s := server{Client: &client.Client{Server: listening.URL}, t: t}
	defer func() {
		listening.Close()
		s.must(database.Close())
	}()
	s.want("200", "POST /v1/query", `{"sql": "CREATE TABLE t (k BIGINT)"}`)
	s.want("200", "POST /v1/tables/t/rows", "k\n1", "Content-Type", "text/csv")
	s.want("200", "POST /v1/pipeline/flush?to=authority", "")
	s.want("hitherto_storage_damaged_files 0\n", "GET /metrics", "")
	s.want("hitherto_storage_full 0\n", "GET /metrics", "")

	files, err := filepath.Glob(filepath.Join(dir, "tables", "t1_*"))
	s.must(err)
	s.must(os.Remove(files[0]))
	fs.SetSpace(&disk.Space{Total: 1 << 30})
	missing := "table file " + filepath.Base(files[0]) + ": it is missing"
	s.want(missing, "POST /v1/query", `{"sql": "FROM t"}`)
	s.want("503", "POST /v1/tables/t/rows", "k\n2", "Content-Type", "text/csv")
	s.want("hitherto_storage_damaged_files 1\n", "GET /metrics", "")
	s.want("hitherto_storage_full 1\n", "GET /metrics", "")
	status, err := s.Status(t.Context())
	s.must(err)
	var shown strings.Builder
	s.must(terminal.Status(&shown, status, time.Now()))
	if !strings.Contains(shown.String(), missing) || !strings.Contains(shown.String(), "the disk is full") {
		t.Errorf("the status is\n%s", &shown)
	}
}
