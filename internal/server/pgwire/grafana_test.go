package pgwire_test

import (
	"fmt"
	"strings"
	"testing"
)

// These queries have the shapes of those that Grafana's PostgreSQL source sends.

const (
	rangeStart, rangeEnd = "'2026-03-01T12:00:00Z'", "'2026-03-01T13:01:40.25Z'"
	inRange              = "at BETWEEN " + rangeStart + " AND " + rangeEnd
)

func (w twins) grafanaMacros(t *testing.T) {
	for _, zone := range []string{"Asia/Kolkata", "UTC"} {
		w.exec(t, "SET TimeZone = '"+zone+"'")
		w.agree(t,
			// $__time, $__timeEpoch and $__timeFilter
			`SELECT at AS "time", host AS metric, load FROM samples WHERE `+inRange+` ORDER BY 1`,
			`SELECT extract(epoch from at) as "time", jobs FROM samples WHERE `+inRange+` ORDER BY time`,
			// $__timeFrom and $__timeTo
			`SELECT count(*), min(at) - `+rangeStart+` AS late FROM samples WHERE at > `+rangeStart+
				` AND at < `+rangeEnd,
			`SELECT hour AS "time", count(at) FROM generate_series(`+rangeStart+`::timestamptz, `+rangeEnd+
				`, '20m') hour
				LEFT JOIN samples ON at >= hour AND at < hour + '20m' GROUP BY 1 ORDER BY 1`,
			// $__unixEpochFilter, and $__unixEpochNanoFilter with its From and To
			`SELECT epoch AS "time", load FROM samples WHERE epoch >= 1772366400 AND epoch <= 1772370100 ORDER BY 1`,
			`SELECT nanos AS "time", (nanos - 1772366400000000000) / 1000000 AS ms FROM samples
				WHERE nanos >= 1772366400000000000 AND nanos <= 1772370100250000000 ORDER BY 1`)
	}
	// Grafana prints an interval's seconds as Go does a float.
	for _, seconds := range []float64{0.001, 0.2, 1, 300, 86400, 30 * 86400} {
		// $__timeGroup and $__unixEpochGroup, and each with Alias
		for _, value := range []string{"extract(epoch from at)", "(epoch)"} {
			bucket := fmt.Sprintf("floor(%s/%v)*%[2]v", value, seconds)
			w.agree(t,
				`SELECT `+bucket+` AS "time", host AS metric, avg(load) FROM samples WHERE `+inRange+
					` GROUP BY 1, 2 ORDER BY 1, 2`,
				`SELECT `+bucket+` AS "time", sum(jobs) - lag(sum(jobs)) OVER (ORDER BY `+bucket+
					`) AS rise FROM samples GROUP BY `+bucket+` ORDER BY time`)
		}
	}
}

func (w twins) grafanaBuilder(t *testing.T) {
	for _, column := range []string{"load", "jobs"} {
		list := strings.ReplaceAll("AVG(@), COUNT(@), MAX(@), MIN(@), SUM(@), STDDEV(@), VARIANCE(@)", "@", column)
		w.agree(t, "SELECT host, "+list+" FROM samples WHERE "+inRange+" GROUP BY host ORDER BY host DESC LIMIT 50 ")
	}
	w.agree(t,
		`SELECT COUNT(*), MAX(at) AS "last", MIN(host) FROM public.samples LIMIT 50 `,
		`SELECT * FROM samples WHERE (host IN ('web_1','web_2') AND (up = true OR load IS NULL) AND jobs <> 4) `+
			`ORDER BY at ASC LIMIT 5 `,
		`SELECT load FROM samples WHERE (host LIKE '%b\_1%' AND host NOT LIKE 'db%' AND NOT (jobs BETWEEN 2 AND `+
			`3)) ORDER BY load DESC LIMIT 3 `,
		`SELECT "user", "Per Cent" FROM "Disk Use" WHERE "user" = 'o''brien' LIMIT 50 `,
		`SELECT DISTINCT host AS __text, upper(host) AS __value FROM samples ORDER BY 1`)
}

func (w twins) grafanaEditor(t *testing.T) {
	const (
		path   = `string_to_array(current_setting('search_path'), ',')`
		onPath = `quote_ident(table_schema) IN (SELECT CASE
			WHEN trim(entries[n]) = '"$user"' THEN user ELSE trim(entries[n]) END
			FROM generate_series(array_lower(` + path + `, 1), array_upper(` + path + `, 1)) AS n, ` +
			path + ` entries)`
		builtIn = `('pg_catalog', 'pg_toast', 'information_schema', 'hitherto')`
	)
	w.agree(t,
		`SELECT current_setting('server_version_num')::int / 100 / 100 AS major`,
		`SELECT count(extversion) FROM pg_extension WHERE extname = 'timescaledb'`,
		`SELECT schema_name FROM information_schema.schemata WHERE schema_name NOT IN `+builtIn,
		`SELECT quote_ident(table_name) AS "table" FROM information_schema.tables WHERE quote_ident(table_schema) `+
			`= 'public' ORDER BY 1`,
		`SELECT CASE WHEN `+onPath+
			` THEN quote_ident(table_name)
				ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
			FROM information_schema.tables WHERE quote_ident(table_schema) NOT IN `+builtIn+` OR table_name = 'pg_class'
			ORDER BY CASE WHEN `+onPath+` THEN 0 ELSE 1 END, 1`)
	for _, table := range []string{`'samples'`, `'public.samples'`, `'"Disk Use"'`} {
		w.agree(t,
			strings.ReplaceAll(
				`SELECT quote_ident(column_name) AS "column", data_type AS "type" FROM information_schema.columns
			WHERE CASE WHEN array_length(parse_ident(@), 1) = 2
				THEN quote_ident(table_schema) = (parse_ident(@))[1] AND quote_ident(table_name) = (parse_ident(@))[2]
				ELSE quote_ident(table_name) = @ AND `+onPath+` END ORDER BY ordinal_position`, "@", table))
	}
}
