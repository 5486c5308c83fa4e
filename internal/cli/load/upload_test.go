package load_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/cli/load"
)

func TestTableIsDroppedDuringALoad(t *testing.T) {
	const create = "CREATE TABLE t (n BIGINT)"
	var c *client.Client
	var dropAfter int32
	c = serve(t, func(upload int32) bool {
		if upload == dropAfter {
			query(t, c, "DROP TABLE t")
			query(t, c, create)
		}
		return false
	})
	query(t, c, create)
	d := newDesk(t, c, "t", "")
	d.options.BatchBytes = 250
	text := "n\n" + lines("%d", 1, 100)
	// A load is four uploads. The first is dropped under after its second, and the next after its last.
	for _, dropAfter = range []int32{2, 7} {
		totals, err := load.Run(t.Context(), c, []string{d.write("a.csv", text)}, d.options, &console{})
		if err == nil || !strings.HasPrefix(err.Error(), "table t was dropped during the load") || totals.Stored != 0 {
			t.Errorf("got %+v, %v", totals, err)
		}
		d.has(counts, "0|0")
	}
	d.load("a.csv", text, "")
	d.has(counts, "100|100")
}

func TestDroppedJobsAreMadeAgainFromTheFile(t *testing.T) {
	d := newDesk(t, serve(t, nil), "condor_events", "htcondor")
	d.options.BatchBytes = 300
	text := lines("000 (%d.0.0) 2006-03-15 10:00:00 Job submitted\n...", 1, 10)
	d.load("job.log", text, "")
	query(t, d.server, "DROP TABLE condor_jobs")
	d.load("job.log", text, "already loaded")
	d.has("count(*), (SELECT count(*) FROM condor_jobs)", "10|10")
	expect(t, d.server, "SELECT table_name, hour(recency) FROM hitherto.source_tables ORDER BY 1", "condor_events|10",
		"condor_jobs|10")
}

func TestLoadVouchesForItsOwnTable(t *testing.T) {
	c := serve(t, nil)
	at := func(year, hour int) string { return fmt.Sprintf(`{"time":"%d-03-03T%02d:00:00Z"}`+"\n", year, hour) }
	errs, cpu := newDesk(t, c, "errs", "json"), newDesk(t, c, "cpu", "json")
	errs.load("a.log", at(2024, 6)+at(2238, 1)+"panic: x\n", "")
	cpu.load("b.log", at(2024, 9), "")
	newDesk(t, c, "notes", "logfmt").load("c.log", "a=1\n", "")
	expect(t, c, "SELECT table_name, basis, year(recency) = 2024 AND hour(recency) = 6 FROM hitherto.source_tables "+
		"WHERE recency IS NOT NULL ORDER BY 1",
		"cpu|assumed|false", "errs|assumed|true", "notes|assumed|false")

	totals := run(t, c, cpu.options, cpu.write("b.log", at(2024, 9)+at(2024, 7)+at(2024, 10)))
	if totals.Late != 1 || totals.Earlier != 1 {
		t.Errorf("got %+v", totals)
	}
}

func TestOlderServerIsNamed(t *testing.T) {
	server, err := url.Parse(serve(t, nil).Server)
	if err != nil {
		t.Fatal(err)
	}
	// To this one, as to the release, the table's id is a parameter that it does not know.
	older := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(server)
		r.Out.URL.RawQuery = strings.Replace(r.Out.URL.RawQuery, "table_id=", "unheard_of=", 1)
	}})
	defer older.Close()
	d := newDesk(t, &client.Client{Server: older.URL}, "t", "")
	_, err = load.Run(t.Context(), d.server, []string{d.write("a.csv", "n\n1\n")}, d.options, &console{})
	if err == nil || !strings.HasSuffix(err.Error(), "Upgrade it, and then load again") {
		t.Errorf("got %v", err)
	}
}

func TestEveryUploadOfALoadHasItsPriority(t *testing.T) {
	c := serve(t, nil)
	var priorities []string
	c.HTTP = &http.Client{Transport: spy(func(r *http.Request) {
		if r.Method == http.MethodPost && r.URL.Path != "/v1/query" {
			priorities = append(priorities, r.URL.Query().Get("priority"))
		}
	})}
	d := newDesk(t, c, "t", "")
	d.options.BatchBytes, d.options.Priority = 250, client.Low
	d.load("a.csv", "n\n"+lines("%d", 1, 100), "")
	if len(priorities) < 2 || !slices.Equal(slices.Compact(priorities), []string{"low"}) {
		t.Errorf("they had %q", priorities)
	}
}

type spy func(*http.Request)

func (s spy) RoundTrip(r *http.Request) (*http.Response, error) {
	s(r)
	r.Close = true
	return http.DefaultTransport.RoundTrip(r)
}
