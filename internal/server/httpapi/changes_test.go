package httpapi_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// cutting breaks each connection after a random number of bytes.
type cutting struct {
	sync.Mutex
	r *rand.Rand
}

func (c *cutting) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := http.DefaultTransport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusOK {
		c.Lock()
		defer c.Unlock()
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, int64(5000+c.r.IntN(400_000))), response.Body}
	}
	return response, err
}

// mirror has a table's rows by their ids, or with no key how often it has each.
type mirror struct {
	table string
	seq   int64
	rows  map[string]string
	count map[string]int
}

// follow goes on for a number of batches, or until it has an upload.
func (m *mirror) follow(t *testing.T, c *client.Client, batches int, until int64) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for changes, err := range c.Follow(ctx, client.Following{Table: m.table, Since: fmt.Sprint(m.seq), Report: "off"}) {
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range changes.Rows {
			id, row := string(change.Row["id"]), fmt.Sprintf("[%s,%s]", change.Row["id"], change.Row["v"])
			switch {
			case change.Seq <= m.seq || change.Seq > changes.Seq:
				t.Fatalf("a change of upload %d comes between %d and %d", change.Seq, m.seq, changes.Seq)
			case change.Op == "upsert":
				m.rows[id] = row
			case change.Op == "insert":
				m.count[row]++
			case m.table == "keyed":
				delete(m.rows, id)
			default:
				m.count[row]--
			}
		}
		m.seq, batches = changes.Seq, batches-1
		if batches == 0 || m.seq >= until {
			return
		}
	}
}

func (m *mirror) all() []string {
	all := slices.Collect(maps.Values(m.rows))
	for row, count := range m.count {
		all = append(all, slices.Repeat([]string{row}, count)...)
	}
	return slices.Sorted(slices.Values(all))
}

func TestChangesOnCluster(t *testing.T) { dbtest.OnCluster(t, TestResumedReaderRebuildsTheTable) }

// TestResumedReaderRebuildsTheTable has it stop at random, and lose its connection at any byte.
func TestResumedReaderRebuildsTheTable(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		s := openSite(t)
		const options = ") WITH (time = 'time', retain = '1m', history = '1h')"
		s.Run("CREATE TABLE keyed (id BIGINT PRIMARY KEY, v BIGINT, time TIMESTAMPTZ"+options,
			"CREATE TABLE log (id BIGINT, v BIGINT, time TIMESTAMPTZ"+options)
		reader := &client.Client{Server: s.admin.Server, Token: s.admin.Token}
		reader.HTTP = &http.Client{Transport: &cutting{r: rand.New(rand.NewPCG(r.Uint64(), 0))}}
		mirrors := []*mirror{{table: "keyed", rows: map[string]string{}}, {table: "log", count: map[string]int{}}}
		for round := range 80 {
			s.SetClock(s.Now().Add(3 * time.Second))
			m := dbtest.Pick(r, mirrors...)
			switch n := r.IntN(10); {
			case n < 4:
				rows := "id,v,time\n"
				for range 1 + r.IntN(500) {
					at := s.Now().Add(-time.Duration(r.IntN(50)) * time.Second)
					rows += fmt.Sprintf("%d,%d,%s\n", r.IntN(900), r.IntN(3), at.Format(time.RFC3339))
				}
				s.Send(db.UploadOptions{}, m.table, rows)
			case n < 6:
				edit := dbtest.Pick(r, "DELETE FROM %s", "UPDATE %s SET v = v + 1")
				s.Run(fmt.Sprintf(edit, m.table) + fmt.Sprint(" WHERE id % 7 = ", round%7))
			case n < 8:
				s.Flush(dbtest.Pick(r, manifest.Sorted, manifest.Merged, manifest.Authority))
			default:
				m.follow(t, reader, 1+r.IntN(2), int64(s.Seq()))
			}
		}
		for _, m := range mirrors {
			m.follow(t, reader, -1, int64(s.Seq()))
			want := slices.Sorted(slices.Values(s.Query("SELECT id, v FROM " + m.table).Rows))
			got := m.all()
			if len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("the reader has of %s\n%v\nwant\n%v", m.table, got, want)
			}
		}
	})
}

// stream returns a function that reads the next event of a table's changes, other than a sign of life.
func (s server) stream(path string, headers ...string) (next func() string) {
	r, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, s.Server+path, nil)
	s.must(err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(r) //nolint:bodyclose // the test's context ends it
	s.must(err)
	lines := bufio.NewScanner(response.Body)
	return func() (event string) {
		for lines.Scan() {
			switch {
			case lines.Text() != "":
				event += lines.Text() + "; "
			case strings.HasPrefix(event, "event: alive"):
				event = ""
			default:
				return event
			}
		}
		return "the end"
	}
}

func TestStreamOfChanges(t *testing.T) {
	t.Parallel()
	s := start(t)
	want := func(next func() string, parts ...string) {
		t.Helper()
		got := next()
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got, part) }) {
			t.Fatalf(" got %s\nwant %s", got, parts)
		}
	}
	s.wantSQL(`"seq":3`, "INSERT INTO notes VALUES ('m1', 'before')")
	next := s.stream("/v1/tables/notes/changes?where=note<>'skipped'")
	want(next, `event: columns; data: [{"name":"host","type":"TEXT"},`, `{"name":"_seq","type":"BIGINT"}]`)
	want(next, `event: position; data: {"seq":3,"report":{"final":false,`, `"relevant":1,`, "; id: 3; ")

	s.wantSQL(`"seq":4`, "INSERT INTO notes VALUES ('m1', 'skipped'), ('m2', 'after')")
	want(next, `event: change; data: {"host":"m2","note":"after","_op":"insert","_seq":4}; `)
	want(next, `{"seq":4,"report"`, `"relevant":2,`)
	s.want(`"seq":5`, "POST /v1/heartbeat?source=m2&through=2006-03-15T20:40:30Z", "")
	want(next, `{"seq":5,"report"`, `{"source":"m2","recency":"2006-03-15T20:4`)

	again := s.stream("/v1/tables/notes/changes?since=0", "Last-Event-ID", "3")
	want(again, "event: columns")
	want(again, `"_seq":4`)

	s.wantSQL("TRUNCATE TABLE", "TRUNCATE notes")
	want(next, `event: error; data: {"code":"gone","message":"the changes of table notes can be read only since seq 7`)
	want(next, "the end")
	s.want(`410 {"error":{"code":"gone"`, "GET /v1/tables/notes/changes?since=5", "")
	s.want(`404 {"error"`, "GET /v1/tables/none/changes", "")
	s.want(`400 {"error":{"code":"bad_sql"`, "GET /v1/tables/notes/changes?where=nothing", "")
	s.want(`since: \"soon\" is not a seq`, "GET /v1/tables/notes/changes?since=soon", "")
	for _, err := range s.Follow(t.Context(), client.Following{Table: "notes", Since: "5"}) {
		refused, ok := errors.AsType[*client.Error](err)
		if !ok || refused.Code != "gone" {
			t.Fatalf("the client gives %v", err)
		}
	}
}

func TestAsOf(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.wantSQL(`"seq":3`, "INSERT INTO notes VALUES ('m1', 'first')")
	s.wantSQL(`"seq":4`, "UPDATE notes SET note = 'second'")
	const first = `"rows":[["m1","first"]],` +
		`"snapshot":{"seq":3,"as_of":"2006-03-15T20:41:00Z","staleness_seconds":0,"past":true}`
	for body, want := range map[string]string{
		`3`: first, `"3"`: first, `3, "progressive": true, "after": 4`: first, `"now"`: `"second"`, `null`: `"second"`,
		`"2006-03-15 21:41", "timezone": "Europe/Paris"`: `"second"`,
		`"-1s"`:                 `410 {"error":{"code":"gone"`,
		`3, "wait_final": true`: "can never be final",
		`3, "engine": "trino"`:  "trino reads only the present",
		`1.5`:                   `as_of: \"1.5\" is not a seq`,
	} {
		s.want(want, "POST /v1/query", `{"sql": "FROM notes", "as_of": `+body+`}`)
	}
	s.want(`"seq":3`, "POST /v1/explain", `{"sql": "FROM notes, changes('notes', 0)", "as_of": 3}`)
}
