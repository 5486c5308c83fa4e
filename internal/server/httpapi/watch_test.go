package httpapi_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

func TestWatchIsAStreamOfEvents(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.want("200", "POST /v1/tables/jobs/rows?source=m1", `{"job": 1, "at": "2006-03-15T20:40:00Z"}`)
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.Server+"/v1/watch",
		strings.NewReader(`{"sql": "SELECT count(*) AS n, e'[1,\n2]'::JSON AS j FROM jobs WHERE host = $1", `+
			`"params": ["m1"], "tolerance": "50%"}`))
	s.must(err)
	response, err := http.DefaultClient.Do(r)
	s.must(err)
	defer response.Body.Close() //nolint:errcheck // nothing was written
	if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" {
		t.Errorf("got %s", kind)
	}
	lines := bufio.NewScanner(response.Body)
	want := func(event, data string) {
		t.Helper()
		var got [3]string
		for got[0] == "" || got[0] == "event: alive" && event != "alive" {
			for i := range got {
				if !lines.Scan() {
					t.Fatal("the stream ended:", lines.Err())
				}
				got[i] = lines.Text()
			}
		}
		if got[0] != "event: "+event || !strings.HasPrefix(got[1], "data: "+data) || got[2] != "" {
			t.Fatalf("got %q", got)
		}
	}
	const columns = `{"columns":[{"name":"n","type":"BIGINT"},{"name":"j","type":"JSON"}],`
	want("value",
		columns+`"rows":[[1,[1, 2]]],"bound":0.5,"seq":3,"report":{"final":false,`+
			`"pending":{"count":1,"sources":[{"source":"m1","recency":"2006-03-15T20:40:00Z"}]},"bound":null,`+
			`"unbounded":"rows of jobs can always be replaced","mode":"joint","exact":true,"open":false,`+
			`"relevant":1,"known":1,"others":0,"rejected":0,"basis":"assumed",`+
			`"complete_through":"2006-03-15T20:40:00Z"`)
	s.want("200", "POST /v1/tables/jobs/rows?source=m1", `{"job": 2}`)
	want("value", columns+`"rows":[[2,[1, 2]]],"bound":1,"seq":4,`)
	s.want("200", "POST /v1/tables/jobs/rows?source=m1", `{"job": 3}`)
	want("alive", "{}")
	s.want("200", "POST /v1/query", `{"sql": "DROP TABLE jobs"}`)
	want("degraded", `{"reason":"there is no table \"jobs\"`)
	for _, metric := range []string{
		`hitherto_watch_messages_total{event="value"} 2`, "hitherto_watch_subscriptions 1", "hitherto_watch_fidelity ",
	} {
		s.want("\n"+metric, "GET /metrics", "")
	}
}

func TestWrongWatchesAreRefused(t *testing.T) {
	s := start(t)
	for _, tolerance := range []string{`-1`, `"-1%"`, `"abc"`, `"1%%"`, `""`, `true`, `[1]`, `"NaN"`, `1e999`} {
		s.want(`400 {"error":{"code":"bad_request","message":"tolerance: a tolerance is a number`, "POST /v1/watch",
			`{"sql": "SELECT 1", "tolerance": `+tolerance+`}`)
	}
	s.want(`400 {"error":{"code":"bad_request","message":"max_delay:`, "POST /v1/watch",
		`{"sql": "SELECT 1", "max_delay": "-1s"}`)
	s.want(`unknown field \"bound\"`, "POST /v1/watch", `{"sql": "SELECT 1", "bound": 1}`)
	s.want("sql is required", "POST /v1/watch", `{}`)
	s.want(`400 {"error":{"code":"bad_sql"`, "POST /v1/watch", `{"sql": "SELECT nothing FROM jobs"}`)
}

func TestViewHasAnETag(t *testing.T) {
	s := start(t)
	const definition = `{"sql": "SELECT count(*) FROM jobs", "tolerance": 1, "max_delay": "1h"}`
	s.want(`200 {"seq":3}`, "PUT /v1/views/busy", definition)
	s.want(`409 {"error":{"code":"exists"`, "PUT /v1/views/busy", definition)
	s.want(`{"name":"busy","sql":"SELECT count(*) FROM jobs","tolerance":1,"max_delay":"1h`, "GET /v1/views", "")
	s.want(`"rows":[[0]],"bound":1,"seq":3,"report":{`, "GET /v1/views/busy", "")
	response, err := http.Head(s.Server + "/v1/views/busy")
	s.must(err)
	s.must(response.Body.Close())
	tag := response.Header.Get("ETag")

	s.want("200", "POST /v1/tables/jobs/rows?source=m1", `{"job": 1, "at": "2006-03-15T20:40:00Z"}`)
	s.want("304", "GET /v1/views/busy", "", "If-None-Match", tag)
	s.want("200", "POST /v1/tables/jobs/rows?source=m1", `{"job": 2}`)
	for s.do("GET /v1/views/busy", "", "If-None-Match", tag) == "304 " {
		continue
	}
	s.want(`"rows":[[2]]`, "GET /v1/views/busy", "", "If-None-Match", tag)
	s.want("200", "DELETE /v1/views/busy", "")
	s.want("404", "GET /v1/views/busy", "")
	s.want("405", "POST /v1/views/busy", "")
}

func TestViewWithAToleranceOfZeroHasNoDelay(t *testing.T) {
	s := start(t)
	s.want("200", "PUT /v1/views/busy", `{"sql": "SELECT count(*) FROM jobs", "tolerance": 0, "max_delay": "1h"}`)
	s.want(`"tolerance":0,"max_delay":"0s"`, "GET /v1/views", "")
}

func TestMarginReachesEveryClient(t *testing.T) {
	s := openSite(t)
	s.Run("CREATE TABLE t (k BIGINT PRIMARY KEY, v DOUBLE, _tolerance JSON)",
		`INSERT INTO t SELECT k, k, '{"v": 0.5}' FROM range(4) r(k)`)
	for _, c := range []*client.Client{s.admin.Client, {Server: s.relay, Token: s.admin.Token}} {
		for sql, want := range map[string]string{
			"SELECT sum(v) FROM t":               `3 "bound":3,"margin":2`,
			"SELECT count(*) FROM t WHERE v > 1": `+Inf "bound":null`,
		} {
			w, err := c.Watch(t.Context(), client.Watch{SQL: sql, Tolerance: client.Tolerance{Amount: 1}})
			s.Must(err)
			e, err := w.Next()
			w.Close()
			s.Must(err)
			bound, field, _ := strings.Cut(want, " ")
			e.Value.Report = nil // which has a bound too
			text := dbtest.JSON(e.Value)
			if fmt.Sprint(e.Value.Bound) != bound || !strings.Contains(text, field) {
				t.Errorf("%s at %s: got %g in %s", sql, c.Server, e.Value.Bound, text)
			}
		}
	}
}
