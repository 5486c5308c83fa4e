package httpapi_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/server/httpapi"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/schedule"
)

type server struct {
	*client.Client
	t *testing.T
	// While held is set the scheduler starts nothing, as if its workers were stuck.
	held    *atomic.Bool
	handler http.Handler
	db      *db.DB
}

// start serves a database whose clock stands at 2006-03-15 20:41 UTC.
func start(t *testing.T) server { return startWithin(t, db.Limits{}) }

func startWithin(t *testing.T, limits db.Limits) server {
	now := func() time.Time { return time.Date(2006, 3, 15, 20, 41, 0, 0, time.UTC) }
	held := new(atomic.Bool)
	policy := func(s schedule.State) []schedule.Step {
		if held.Load() {
			return nil
		}
		return schedule.Default(s)
	}
	database, err := db.Open(t.Context(), t.TempDir(), db.Options{
		Store: storage.Options{Now: now, Policy: policy}, Limits: limits,
	})
	if err != nil {
		t.Fatal(err)
	}
	listening := httptest.NewServer(httpapi.Handler(database, "test", slog.New(slog.DiscardHandler)))
	s := server{&client.Client{Server: listening.URL}, t, held, listening.Config.Handler, database}
	t.Cleanup(func() {
		listening.Close()
		s.must(database.Close())
	})
	for _, sql := range []string{
		"CREATE TABLE jobs (host TEXT, job BIGINT, at TIMESTAMPTZ, PRIMARY KEY (host, job)) WITH (source = 'host', " +
			"time = 'at')",
		"CREATE TABLE notes (host TEXT, note TEXT) WITH (source = 'host')",
	} {
		_, err := s.Exec(t.Context(), sql)
		s.must(err)
	}
	return s
}

func (s server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// do sends a request such as "POST /path", with pairs of a header and its value, and returns the status and the body.
func (s server) do(request, body string, headers ...string) string {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.Server+path, strings.NewReader(body))
	s.must(err)
	if s.Token != "" {
		r.Header.Set("Authorization", "Bearer "+s.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(r)
	s.must(err)
	reply, err := io.ReadAll(response.Body)
	s.must(errors.Join(err, response.Body.Close()))
	return fmt.Sprintf("%d %s", response.StatusCode, bytes.TrimSpace(reply))
}

func (s server) want(want, request, body string, headers ...string) {
	s.t.Helper()
	if got := s.do(request, body, headers...); !strings.Contains(got, want) {
		s.t.Errorf("%s\n got %s\nwant %s", request, got, want)
	}
}

func (s server) wantRows(sql, want string) {
	s.t.Helper()
	s.want(`"rows":`+want+",", "POST /v1/query", fmt.Sprintf(`{"sql": %q}`, sql))
}

func TestAnswerHasEveryField(t *testing.T) {
	s := start(t)
	s.want(`200 {"seq":3,"rows":3,"rejected":0,"late":0,"superseded":0,"duplicate":false}`, "POST /v1/tables/jobs/rows",
		"host,job,at\nm1,1,2006-03-15 20:20:05\nm2,2,2006-03-12 23:23:00\nm3,3,2006-03-15 20:40:05",
		"Content-Type", "text/csv")
	s.want(`200 {"seq":4}`, "POST /v1/sources/expect", `{"sources": ["m9"]}`)
	got := s.do("POST /v1/query", `{"sql": "SELECT host FROM jobs WHERE job = $1", "params": [1], "max_staleness": `+
		`"5m", "after": 4, "list": 1, "timeout": "30s"}`)
	want := `200 {"columns":[{"name":"host","type":"TEXT"}],"rows":[["m1"]],` +
		`"snapshot":{"seq":4,"as_of":"2006-03-15T20:41:00Z","staleness_seconds":0},` +
		`"report":{"final":false,"pending":{"count":4,"sources":[{"source":"m9","recency":null}]},"bound":null,` +
		`"unbounded":"rows of jobs can always be replaced",` +
		`"mode":"joint","exact":true,"open":true,"relevant":4,"known":4,"others":0,"rejected":0,` +
		`"basis":"assumed","complete_through":null,` +
		`"least_recent":{"source":"m1","recency":"2006-03-15T20:20:05Z"},"most_recent":{"source":"m3",` +
		`"recency":"2006-03-15T20:40:05Z"},"inconsistency_seconds":1200,` +
		`"normal":{"count":2,"sources":[{"source":"m1","recency":"2006-03-15T20:20:05Z"}]},` +
		`"exceptional":{"count":1,"sources":[{"source":"m2","recency":"2006-03-12T23:23:00Z"}]},` +
		`"never_reported":{"count":1,"sources":[{"source":"m9","recency":null}]}},"missed":[],` +
		`"stats":{"elapsed_ms":0,"report_ms":0,"predicted_ms":0,"files":{"authority":0,"merged":0,"sorted":0,` +
		`"unsorted":1}}}`
	if got = regexp.MustCompile(`_ms":[\d.]+`).ReplaceAllString(got, `_ms":0`); got != want {
		t.Errorf(" got %s\nwant %s", got, want)
	}
	s.want(`"staleness_seconds":0},"missed"`, "POST /v1/query", `{"sql": "FROM jobs", "report": "off"}`)
	s.want(`"rows":[[9007199254740993,0.5,"x",true,null,2]]`, "POST /v1/query",
		`{"sql": "SELECT $1, $2, $3, $4, $5, len($6::BIGINT[])", "params": [9007199254740993, 0.5, "x", true, `+
			`null, [1, 2]]}`)
	s.want(`"rows":[[999999999999999.12,0.1000000000000000000001,0.1,19.99]]`, "POST /v1/query",
		`{"sql": "SELECT $1, $2, $3, $4", `+
			`"params": [999999999999999.12, 0.1000000000000000000001, 0.10000000000000001, 19.990]}`)
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := start(t)
	for _, c := range [][3]string{
		{
			`400 {"error":{"code":"bad_request","message":"the body must be a JSON object: ` +
				`unknown field \"staleness\""}}`, "POST /v1/query", `{"sql": "SELECT 1", "staleness": "5m"}`,
		},
		{`max_staleness: \"5\" is not a duration`, "POST /v1/query", `{"sql": "SELECT 1", "max_staleness": 5}`},
		{`is not joint, single, all or off`, "POST /v1/query", `{"sql": "SELECT 1", "report": "some"}`},
		{`wait_through: \"soon\" is not now`, "POST /v1/query", `{"sql": "SELECT 1", "wait_through": "soon"}`},
		{
			`412 {"error":{"code":"incomplete","message":"the answer is not complete through 2006-03-15T20:40:30Z: ` +
				`\"m9\" has never reported"},"missed":["wait_through"],"report":{"final":false`,
			"POST /v1/query", `{"sql": "FROM jobs WHERE host = 'm9'", "wait_through": "-30s", "timeout": "2s"}`,
		},
		{
			`timezone: \"UTC+3\" is not UTC or the name of a zone`, "POST /v1/query",
			`{"sql": "SELECT 1", "timezone": "UTC+3"}`,
		},
		{`timezone: \"-05\" is not`, "POST /v1/query", `{"sql": "SELECT 1", "timezone": "-05"}`},
		{`timezone: \"Local\" is not`, "POST /v1/explain", `{"sql": "SELECT 1", "timezone": "Local"}`},
		{`there is no upload 99`, "POST /v1/query", `{"sql": "SELECT 1", "after": 99}`},
		{`400 {"error":{"code":"bad_sql"`, "POST /v1/query", `{"sql": "SELEC 1"}`},
		{
			`400 {"error":{"code":"timeout"`, "POST /v1/query",
			`{"sql": "SELECT max(hash(range)) FROM range(10000000000000)", "timeout": "20ms"}`,
		},
		{`413 {"error":{"code":"too_large"`, "POST /v1/query", `{"sql": "` + strings.Repeat(" ", 16<<20)},
		{`404 {"error":{"code":"not_found"`, "POST /v1/tables/nope/rows", "a\n1"},
		{`404 {"error":{"code":"not_found"`, "GET /v2", ""},
		{`405 {"error"`, "GET /v1/query", ""},
		{`unknown URL parameter \"sorce\"`, "POST /v1/heartbeat?sorce=a", ""},
		{`needs a source`, "POST /v1/heartbeat", ""},
		{`needs a stream`, "POST /v1/heartbeat?source=a&batch=1", ""},
		{`is not printable`, "POST /v1/heartbeat?source=a%1b", ""},
		{`through: \"noon\" is not a time`, "POST /v1/heartbeat?source=a&through=noon", ""},
		{`is not sorted, merged or authority`, "POST /v1/pipeline/flush?to=unsorted", ""},
		{
			`400 {"error":{"code":"bad_row","message":"table jobs, line 3, column \"job\": \"x\" is not a BIGINT"}}`,
			"POST /v1/tables/jobs/rows?source=a", "job\n1\nx",
		},
	} {
		s.want(c[0], c[1], c[2])
	}
	s.want("403", "POST /v1/query", `{"sql": "DROP TABLE jobs"}`, "Origin", "https://elsewhere.example")
	s.want(`"seq":2,"sources":{}`, "GET /v1/status", "")
}

func multipartBody(parts ...string) string {
	body := ""
	for i := 0; i < len(parts); i += 2 {
		body += fmt.Sprintf("--edge\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", parts[i], parts[i+1])
	}
	return body + "--edge--\r\n"
}

const multipartType = "multipart/form-data; boundary=edge"

func TestUploadIsAllOrNothing(t *testing.T) {
	s := start(t)
	bad := multipartBody("notes", "note\nfine", "jobs", `{"job": 1}`+"\n"+`{"job": "x"}`)
	s.want(`table jobs, line 2, column \"job\"`, "POST /v1/upload?source=a", bad, "Content-Type", multipartType)
	whole := multipartBody("notes", "note\nfine", "jobs", `{"job": 1}`)
	for size := range len(whole) - len("\r\n") {
		s.want("400", "POST /v1/upload?source=a", whole[:size], "Content-Type", multipartType)
	}
	s.wantRows("SELECT (SELECT count(*) FROM notes), count(*) FROM hitherto.sources", "[[0,0]]")

	s.want(`"rows":2,"rejected":1`, "POST /v1/upload?source=a&on_error=quarantine", bad, "Content-Type", multipartType)
	s.wantRows("SELECT * EXCLUDE (time), _seq FROM hitherto.rejects",
		`[["a","jobs",null,2,"job","\"x\" is not a BIGINT","{\"job\": \"x\"}",null,{"host":"a","job":"x"},null,3]]`)
}

func TestCompressedBodies(t *testing.T) {
	s := start(t)
	gzipped := func(text string) string {
		var b strings.Builder
		w := gzip.NewWriter(&b)
		_, err := io.WriteString(w, text)
		s.must(errors.Join(err, w.Close()))
		return b.String()
	}
	s.want(`"rows":1`, "POST /v1/tables/notes/rows?source=a", gzipped("note\n1"), "Content-Encoding", "gzip")
	s.want(`"rows":1`, "POST /v1/tables/notes/rows?source=a", string(zstd.EncodeTo(nil, []byte(`[{"note": 2}]`))),
		"Content-Encoding", "zstd")
	s.want(`"rows":1`, "POST /v1/upload?source=a", gzipped(multipartBody("notes", gzipped("note\n3"))),
		"Content-Encoding", "gzip", "Content-Type", multipartType)
	whole := gzipped("note\n4\n5\n")
	s.want("400", "POST /v1/tables/notes/rows?source=a", whole[:len(whole)-3], "Content-Encoding", "gzip")
	s.want("not gzip or zstd", "POST /v1/tables/notes/rows?source=a", "note\n6", "Content-Encoding", "br")
	s.wantRows("SELECT list(note ORDER BY note) FROM notes", `[[["1","2","3"]]]`)
}

func TestCharsetNamesTheEncoding(t *testing.T) {
	s := start(t)
	const upload, body = "POST /v1/tables/notes/rows?source=a", "note\n\xe9"
	s.want("line 2: the text is not valid UTF-8; name its encoding, such as charset=", upload, body)
	s.want("not an encoding", upload, body, "Content-Type", "text/csv; charset=x")
	s.want(`"rows":1`, upload, body, "Content-Type", "text/csv; charset=Windows-1251")
	s.wantRows("SELECT note FROM notes", `[["й"]]`)
}

func TestRecencyFromParameters(t *testing.T) {
	s := start(t)
	for _, c := range [][3]string{
		{"heartbeat?source=receipt", "", "20:41:00"},
		{"heartbeat?source=offset&through=2006-03-15T21:10:00+01:00", "", "20:10:00"},
		{"heartbeat?source=future&through=2007-01-01T00:00:00Z", "", "20:41:00"},
		{"heartbeat?source=fast&through=2006-03-15T20:40:00Z&sent=2006-03-15T20:46:00Z", "", "20:35:00"},
		{"heartbeat?source=slow&through=2006-03-15T20:10:00Z&sent=2006-03-15T20:11:00Z", "", "20:10:00"},
		{"tables/jobs/rows?source=rows", "job,at\n1,2006-03-15T20:30:00Z\n2,2006-03-15T20:20:00Z", "20:30:00"},
		{"tables/jobs/rows?source=rows&through=none", "job,at\n3,2006-03-15T20:39:00Z", "20:30:00"},
		{"tables/jobs/rows?source=rows&on_error=quarantine", "job\nx", "20:30:00"},
		{"tables/notes/rows?source=untimed", "note\nx", "20:41:00"},
	} {
		s.want("200", "POST /v1/"+c[0], c[1])
		source := regexp.MustCompile(`source=(\w+)`).FindStringSubmatch(c[0])[1]
		s.want(fmt.Sprintf(
			`{"source":%q,"recency":"2006-03-15T%sZ","last_contact":"2006-03-15T20:41:00Z","state":"reporting"}`,
			source, c[2]), "GET /v1/sources", "")
	}
}

func TestRetriesStoreOnce(t *testing.T) {
	s := start(t)
	send := func(batch int64, rows string) (client.Receipt, error) {
		return s.Upload(t.Context(), client.Upload{
			Source: "a", Stream: "s", Batch: batch, State: "offset 7", Quarantine: true,
			Parts: []client.Part{{Table: "notes", Format: client.CSV, Body: strings.NewReader(rows)}},
		})
	}
	receipts := make([]client.Receipt, 8)
	var senders sync.WaitGroup
	for i := range receipts {
		senders.Go(func() { receipts[i], _ = send(1, "note\nx\ny,z") })
	}
	senders.Wait()
	text := fmt.Sprint(receipts)
	if strings.Count(text, "{3 1 1 0 0 true}") != 7 || strings.Count(text, "{3 1 1 0 0 false}") != 1 {
		t.Errorf("eight copies of one batch gave %s", text)
	}
	for _, batch := range []int64{1, 3} {
		_, err := send(batch, "note\nother")
		e, ok := errors.AsType[*client.Error](err)
		if !ok || e.Status != http.StatusConflict || *e.LastBatch != 1 {
			t.Errorf("batch %d gave %v", batch, err)
		}
	}
	got, err := s.Stream(t.Context(), "a", "s")
	if err != nil || got != (client.Stream{Batch: 1, Seq: 3, State: "offset 7"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	s.wantRows("SELECT count(*) FROM notes", "[[1]]")
}

func TestErrorLateInAnAnswer(t *testing.T) {
	s := start(t)
	rows, err := s.Query(t.Context(), client.Query{
		SQL: "SELECT if(range < 1500000, range, error('late')) FROM range(2000000)",
	})
	s.must(err)
	var last int64
	for i := 0; i < 1000 && rows.Next(); i++ {
		s.must(rows.Scan(&last))
	}
	_, err = rows.Summary()
	e, ok := errors.AsType[*client.Error](err)
	if last != 999 || !ok || !strings.Contains(e.Message, "late") {
		t.Errorf("got row %d, and then %v", last, err)
	}
}

// TestLeavingCancelsTheQuery would hang in its cleanup, which waits for every request, if it did not.
func TestLeavingCancelsTheQuery(t *testing.T) {
	s := start(t)
	rows, err := s.Query(t.Context(), client.Query{SQL: "FROM range(10000000000000)", Timeout: 24 * time.Hour})
	s.must(err)
	rows.Close()

	impatient := client.Client{Server: s.Server, HTTP: &http.Client{Timeout: 100 * time.Millisecond}}
	_, err = impatient.Query(t.Context(), client.Query{
		SQL: "SELECT max(hash(range)) FROM range(10000000000000)", Timeout: 24 * time.Hour,
	})
	if err == nil {
		t.Error("an endless query ended")
	}
}
