package httpapi_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/client"
)

// startStaged has one folded job, and then so many that are each in a file of their own.
func startStaged(t *testing.T, sorted int) server {
	s := start(t)
	s.must(s.Pause(t.Context()))
	for job := range sorted + 1 {
		s.want("200", "POST /v1/tables/jobs/rows?source=m1", fmt.Sprint("job\n", job))
		if s.must(s.Flush(t.Context(), client.Sorted)); job == 0 {
			s.must(s.Flush(t.Context(), client.Authority))
		}
	}
	return s
}

func TestTargetLatency(t *testing.T) {
	s := startStaged(t, 3)
	for fields, want := range map[string][2]string{
		`"target_latency": "1h"`:                      {`"rows":[[4]]`, `"missed":[]`},
		`"target_latency": "1ns"`:                     {`"rows":[[1]]`, `"missed":["target_latency"]`},
		`"target_latency": "1ns", "max_staleness": 0`: {`"rows":[[4]]`, `"missed":["target_latency"]`},
		`"target_latency": "1ns", "after": 5`:         {`"rows":[[3]]`, `"seq":5`},
		`"target_latency": 0`:                         {"400", "must be above 0"},
		`"target_latency": "soon"`:                    {"400", "target_latency: "},
	} {
		got := s.do("POST /v1/query", `{"sql": "SELECT count(*) FROM jobs", `+fields+`}`)
		if !strings.Contains(got, want[0]) || !strings.Contains(got, want[1]) {
			t.Errorf("%s\n got %s\nwant %s", fields, got, want)
		}
	}
}

func TestProgressiveAnswers(t *testing.T) {
	s := startStaged(t, 3)
	counts := func(q client.Query, most int) (counts []string, err error) {
		for rows, err := range s.Progressive(t.Context(), q) {
			if err != nil {
				return counts, err
			}
			for rows.Next() {
				counts = append(counts, string(rows.Values()[0]))
			}
			if len(counts) == most {
				break
			}
		}
		return counts, nil
	}
	q := client.Query{SQL: "SELECT count(*) FROM jobs"}
	got, err := counts(q, 9)
	if err != nil || got[0] != "1" || got[len(got)-1] != "4" || len(got) > 3 || !slices.IsSorted(got) {
		t.Errorf("got %v, %v", got, err)
	}
	got, err = counts(q, 1)
	if err != nil || len(got) != 1 {
		t.Errorf("stopping early gave %v, %v", got, err)
	}
	q.MaxStaleness = client.Fresh
	got, err = counts(q, 9)
	if err != nil || !slices.Equal(got, []string{"4"}) {
		t.Errorf("a fresh query gave %v, %v", got, err)
	}
	got, err = counts(client.Query{
		SQL: "SELECT CASE WHEN count(*) = 4 THEN error('only when fresh') ELSE 7 END FROM jobs",
	}, 9)
	if len(got) == 0 || err == nil || !strings.Contains(err.Error(), "only when fresh") {
		t.Errorf("a late error gave %v, %v", got, err)
	}

	lines := strings.Split(s.do("POST /v1/query",
		`{"sql": "SELECT '[1,\n2]'::JSON, count(*) FROM jobs", "progressive": true}`), "\n")
	if len(lines) < 2 || slices.ContainsFunc(lines, func(line string) bool { return !strings.HasSuffix(line, "}}") }) {
		t.Errorf("these are not whole answers: %q", lines)
	}

	body := strings.NewReader(`{"sql": "SELECT 1", "progressive": true}`)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.Server+"/v1/query", body)
	reply, err := http.DefaultClient.Do(request)
	if err != nil || reply.Body.Close() != nil || reply.Header.Get("X-Accel-Buffering") != "no" {
		t.Errorf("nginx would hold the answers back: %v, %v", reply, err)
	}
}

func TestGoalRoutes(t *testing.T) {
	s := start(t)
	s.want(`200 {"goals":[]}`, "GET /v1/goals", "")
	s.want(`200 {"seq":3}`, "PUT /v1/goals/g", `{"sql": "FROM jobs", "target_latency": "1m", "priority": 2}`)
	s.want("409", "PUT /v1/goals/g", `{"sql": "FROM jobs", "target_latency": "1m"}`)
	s.want("needs a target latency", "PUT /v1/goals/h", `{"sql": "FROM jobs"}`)
	s.want(`{"name":"g","sql":"FROM jobs","max_staleness_seconds":60,"target_latency_ms":60000,"priority":2,`+
		`"automatic":false,"state":"met","predicted_ms":`, "GET /v1/goals", "")
	s.want(`200 {"seq":4}`, "DELETE /v1/goals/g", "")
	s.want("404", "DELETE /v1/goals/g", "")
}

func TestRowThatNeverExpiresLeavesTheStatusReadable(t *testing.T) {
	s := start(t)
	for _, sql := range []string{
		"CREATE TABLE f (t TIMESTAMPTZ) WITH (time = 't', retain = '30d')", "INSERT INTO f VALUES ('9999-12-31')",
	} {
		_, err := s.Exec(t.Context(), sql)
		s.must(err)
	}
	s.must(s.Flush(t.Context(), client.Sorted))
	s.want(`200 {"version"`, "GET /v1/status", "")
}

func TestTableThatIsFarBehindIsRefusedUntilItHasCaughtUp(t *testing.T) {
	s := startStaged(t, 64)
	upload := func(table, rows string) error {
		_, err := s.Upload(t.Context(), client.Upload{
			Source: "m1", Parts: []client.Part{{Table: table, Body: strings.NewReader(rows)}},
		})
		return err
	}
	s.must(upload("jobs", "job\n100")) // to wait for a paused pipeline would not help

	release := s.holdPipeline()
	refused, ok := errors.AsType[*client.Error](upload("jobs", "job\n101"))
	if !ok || refused.Status != http.StatusTooManyRequests || refused.RetryAfter != 5*time.Second ||
		!strings.Contains(refused.Message, "table jobs has 65 update files") {
		t.Errorf("got %+v", refused)
	}
	s.want(`"refusing":["table jobs has 65 update files"]`, "GET /v1/status", "")
	s.want("200", "POST /v1/heartbeat?source=m1", "")
	s.must(upload("notes", "note\nx"))
	s.wantRows("SELECT count(*) FROM jobs", "[[66]]")

	release()
	for deadline := time.Now().Add(time.Minute); upload("jobs", "job\n101") != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it has not caught up")
		}
	}
}

// holdPipeline resumes it, but has it start nothing until release is called.
func (s server) holdPipeline() (release func()) {
	s.held.Store(true)
	s.must(s.Resume(s.t.Context()))
	s.must(s.Flush(s.t.Context(), client.Sorted))
	return func() { s.held.Store(false) }
}

func TestExplainPredictsEverySnapshot(t *testing.T) {
	s := startStaged(t, 3)
	e, err := s.Explain(t.Context(), client.Query{SQL: "SELECT count(*) FROM jobs", Report: "off"})
	s.must(err)
	var seqs []int64
	for _, p := range e.Curve {
		seqs = append(seqs, p.Seq)
	}
	if !slices.Equal(seqs, []int64{6, 5, 4, 3}) || e.Curve[3].PredictedMS <= 0 ||
		e.Curve[3].PredictedMS >= e.Curve[0].PredictedMS {
		t.Errorf("a fresh query has the curve %+v", e.Curve)
	}
}
