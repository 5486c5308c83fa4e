package httpapi_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/db"
)

const notes = "POST /v1/tables/notes/rows?source=a"

func (s server) packed(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed) // the level is valid
	_, err := io.WriteString(w, text)
	s.must(errors.Join(err, w.Close()))
	return out.String()
}

func TestUploadSizeIsLimitedOnceDecompressed(t *testing.T) {
	const tooLarge = "an upload holds at most 1 MiB"
	s := startWithin(t, db.Limits{UploadBytes: 1 << 20})
	row, blank := `{"note": "x"}`, strings.Repeat(strings.Repeat(" ", 1023)+"\n", 600)
	s.want("200", notes, s.packed(row+blank))
	s.want(tooLarge, notes, s.packed(row+blank+blank))
	for _, body := range []string{
		multipartBody("notes", s.packed(row+blank), "notes", s.packed(row+blank)),
		s.packed(blank + blank + multipartBody("notes", row)),
		s.packed(multipartBody("_state", blank, "_state", blank)),
	} {
		s.want(`413 {"error":{"code":"too_large"`, "POST /v1/upload?source=a&stream=s&batch=1", body, "Content-Type",
			multipartType)
	}
	s.wantRows("SELECT count(*) FROM notes", "[[1]]")
}

func TestShapeOfInputIsLimited(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.want("a record is longer than 16 MiB", notes, s.packed(`{"note": "`+strings.Repeat("x", 17<<20)))
	s.want("nested more than 512 deep", notes, `{"note": `+strings.Repeat("[", 600)+strings.Repeat("]", 600)+"}")
	s.want("window size exceeded", notes, "\x28\xb5\x2f\xfd\x00\x90\x09\x00\x00\n") // zstd, with a window of 256 MiB
	s.want("_state holds at most 1 MiB", "POST /v1/upload?stream=s&batch=1",
		s.packed(multipartBody("_state", strings.Repeat("x", 1<<20+1))), "Content-Type", multipartType)
	s.want("fewer than 10000 parts", "POST /v1/upload?source=a",
		multipartBody(slices.Repeat([]string{"notes", ""}, 10_000)...), "Content-Type", multipartType)
	columns := "c0 TEXT"
	for i := range 1000 {
		columns += fmt.Sprintf(", c%d TEXT", i+1)
	}
	s.wantSQL("1000 columns", "CREATE TABLE wide ("+columns+")")
	s.wantSQL("nested more than 1000 deep", "SELECT "+strings.Repeat("(", 1001)+"1"+strings.Repeat(")", 1001))
	s.wantSQL("at most 2000 of JOIN, UNION", "SELECT 1"+strings.Repeat(" union all SELECT 1", 2001))
	s.wantSQL("depth limit of 1000", "SELECT 1"+strings.Repeat("+1", 1001))
	s.wantRows("SELECT length('"+strings.Repeat("(", 2000)+"')", "[[2000]]")
}

func TestSourcesStreamsAndTablesAreLimited(t *testing.T) {
	s := startWithin(t, db.Limits{UploadSources: 2, Sources: 3, OpenStreams: 1, Tables: 2})
	const rows = "POST /v1/tables/notes/rows"
	s.want("an upload names at most 2 sources", rows, "host,note\na,x\nb,x\nc,x")
	s.want("200", rows, "host,note\na,x\nb,x")
	s.want(`429 {"error":{"code":"overloaded","message":"the server has room for 3 sources`,
		rows, "host,note\nc,x\nd,x")
	s.want("200", rows, "host,note\na,x\nc,x")
	s.wantSQL("room for 3 sources", "INSERT INTO notes VALUES ('d', 'x')")
	s.want("200", "POST /v1/sources/retire", `{"sources": ["c"]}`)
	s.want("200", "POST /v1/heartbeat?source=d", "")

	s.want("200", "POST /v1/heartbeat?source=a&stream=s&interval=1m", "")
	s.want("has 1 open streams", "POST /v1/heartbeat?source=a&stream=other&interval=1m", "")
	s.want("200", "POST /v1/heartbeat?source=a&stream=s&interval=1m", "")

	s.wantSQL("there are 2 tables", "CREATE TABLE third (k BIGINT)")
	s.wantSQL("there are 2 tables", "CREATE TABLE third AS SELECT 'x' AS k")
	s.wantSQL("200", "CREATE TABLE IF NOT EXISTS notes (k BIGINT)")
}

func TestLargeUploadsShareTheirRoom(t *testing.T) {
	s := startWithin(t, db.Limits{HeldBytes: 1 << 20})
	large := `{"note": "x"}` + strings.Repeat(strings.Repeat(" ", 1023)+"\n", 900)
	body, sender := io.Pipe()
	first, done := httptest.NewRecorder(), make(chan struct{})
	go func() {
		defer close(done)
		defer body.Close() //nolint:errcheck // never fails
		s.handler.ServeHTTP(first, httptest.NewRequestWithContext(t.Context(), http.MethodPost,
			"http://localhost/v1/tables/notes/rows?source=a", body))
	}()
	_, err := io.WriteString(sender, large)
	s.must(err)
	s.want(`429 {"error":{"code":"overloaded"`, notes, large)
	s.want("200", notes, `{"note": "small"}`)
	some := func(kib int) string { return large[:kib<<10] }
	s.want("200", notes, some(200))
	s.want("429", notes+"&priority=low", some(200))
	s.want("200", notes+"&priority=low", some(180)) // which is assured
	s.want("200", notes+"&priority=high", some(700))
	s.want("429", notes+"&priority=high", large)
	s.must(sender.Close())
	if <-done; first.Code != http.StatusOK {
		t.Errorf("the first got %s", first.Body)
	}
	s.want("200", notes, large)
}
