package pgwire_test

import (
	"strings"
	"testing"
)

// TestDashboardsReadRollups has queries as Grafana writes them, whose aggregates the dialect spells in its own way.
func TestDashboardsReadRollups(t *testing.T) {
	t.Parallel()
	c := start(t).connect()
	c.exec("CREATE TABLE gauges (host text, time timestamptz, v float8, n bigint) " +
		"WITH (source = 'host', time = 'time')")
	c.exec(`INSERT INTO gauges SELECT 'h' || i % 3, '2026-03-28T00:00:00Z'::timestamptz + i * interval '1 minute',
		i % 8, i
		FROM generate_series(1, 4000) i`)
	const during = "time BETWEEN '2026-03-28T10:17:00Z' AND '2026-03-30T01:02:00Z'"
	queries := []string{
		"SELECT floor(extract(epoch FROM time) / 7200) * 7200, avg(v) FROM gauges WHERE " + during +
			" GROUP BY 1 ORDER BY 1",
		"SELECT host, date_trunc('day', time), sum(n), avg(n), max(v) FROM gauges GROUP BY 1, 2 ORDER BY 1, 2",
		"SELECT date_bin('3 hours', time, '2000-01-01T00:00:00Z'), count(*) FILTER (WHERE v > 5) FROM gauges " +
			"WHERE host IN ('h0', 'h1') AND " + during + " GROUP BY 1 ORDER BY 1",
	}
	zones, want := []string{"UTC", "Europe/Paris"}, map[string]string{}
	for _, zone := range zones {
		c.exec("SET TIME ZONE '" + zone + "'")
		for _, sql := range queries {
			want[zone+sql] = c.text(sql)
		}
	}
	c.exec("SET TIME ZONE 'UTC'")
	tag := c.exec(`CREATE MATERIALIZED VIEW public.hourly AS SELECT host, date_trunc('hour', time) AS hour,
		avg(v) AS v, sum(n)::float8 AS n, count(*) FILTER (WHERE v > 5) AS high FROM gauges GROUP BY 1, 2 WITH DATA`)
	if tag.String() != "CREATE MATERIALIZED VIEW" {
		t.Errorf("the tag is %s", tag)
	}
	c.expect("SELECT sum(high) FROM hourly", "1000")
	for _, zone := range zones {
		c.exec("SET TIME ZONE '" + zone + "'")
		for _, sql := range queries {
			c.expect(sql, want[zone+sql])
			if !strings.Contains(c.text("EXPLAIN "+sql), "materialized view hourly") {
				t.Errorf("%s in %s does not read the rollup", sql, zone)
			}
		}
	}
	c.refused("REFRESH MATERIALIZED VIEW hourly", "0A000")
	c.exec("DROP MATERIALIZED VIEW IF EXISTS public.hourly")
	c.refused("SELECT * FROM hourly", "42P01")
}
