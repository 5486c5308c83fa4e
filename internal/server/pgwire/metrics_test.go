package pgwire_test

import (
	"testing"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
	"github.com/hitherto-db/hitherto/internal/testutil/metrictest"
)

func TestMetricsIsAViewLikeAnother(t *testing.T) {
	t.Parallel()
	s := start(t)
	h := dbtest.Harness{T: t, DB: s.db}
	h.WriteMetrics(metrictest.Sample{Series: "load instance=a job=api", Millis: 1000, Value: 1},
		metrictest.Sample{Series: "load instance=b job=db", Millis: 1000, Value: 2})
	c := s.connect()
	c.expect("SELECT table_type FROM information_schema.tables WHERE table_name = 'metrics'", "VIEW")
	c.expect("SELECT column_name FROM information_schema.columns WHERE table_name = 'metrics' "+
		"ORDER BY ordinal_position", "time;instance;name;labels;value")
	c.expect("SELECT labels->>'job', sum(value) FROM public.metrics GROUP BY labels ORDER BY 1", "api|1;db|2")
	for _, where := range []string{"= 'db'", "IN ('db', 'web')", "~ '^d'"} {
		sql := "SELECT value FROM metrics WHERE name = 'load' AND labels->>'job' " + where
		c.expect("SELECT * FROM recencyReport($$"+sql+"$$)", "2")
		c.expect(listed, "b")
	}
}
