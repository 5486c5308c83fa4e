package httpapi_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestMetricsNameLateSourcesAndServeTheAlerts(t *testing.T) {
	s := start(t)
	s.want("200", "POST /v1/heartbeat?source=good&interval=10s", "")
	s.want("200", "POST /v1/heartbeat?source=%22late%22&interval=10s&through=2006-03-15T20:31:00Z", "")
	s.want("200", "POST /v1/sources/expect", `{"sources": ["new"]}`)
	s.wantSQL("400", "nonsense")
	s.want(`"rejected":1,"late":2,"superseded":1`, "POST /v1/tables/jobs/rows?source=good&on_error=quarantine",
		"job,at\n1,2006-03-15 20:00\n2,2006-03-15 20:01\n2,2006-03-15 19:00\nx,")
	metrics := s.do("GET /metrics", "")
	for _, want := range []string{
		`hitherto_source_lag_seconds{source="\"late\"",state="behind"} 600`, `hitherto_sources{state="reporting"} 1`,
		`hitherto_sources{state="expected"} 1`,
		`hitherto_sources{state="silent"} 0`, `hitherto_http_refusals_total{code="bad_sql"} 1`, "hitherto_seq 6",
		`hitherto_late_rows_total{basis="promised",table="jobs"} 2`, `hitherto_rejects{table="jobs"} 1`,
		`hitherto_superseded_rows_total{table="jobs"} 1`,
	} {
		if !strings.Contains(metrics, want+"\n") || strings.Contains(metrics, "good") {
			t.Errorf("there is no %s, or a series for a source that is on time", want)
		}
	}
	alerts, err := os.ReadFile("../../../packaging/alerts.yaml")
	s.must(err)
	for _, name := range regexp.MustCompile(`hitherto_\w+`).FindAllString(string(alerts), -1) {
		if !strings.Contains(metrics, "# TYPE "+name+" ") {
			t.Errorf("an alert uses %s, which is no metric", name)
		}
	}
}
