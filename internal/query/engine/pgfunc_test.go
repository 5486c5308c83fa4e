package engine

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

func TestFunctionsOfPostgres(t *testing.T) {
	e, err := Open(Config{MemoryBytes: 1 << 28, ScratchDir: t.TempDir(), SpillBytes: 1 << 20})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	s, err := e.Session(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	literal := func(typ, text string) string {
		text, err := pgfunc.Parse(typ, text, "UTC", time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		return "pg_cast_" + typ + "_text('" + text + "'::" + strings.Replace(typ, "float4", "float8", 1) + ")"
	}
	for _, c := range []struct{ sql, want string }{
		{`sum(pg_cast_text_int4(nullif(i, 7)::VARCHAR)) FROM range(5000) t(i)`, "12497493"},
		{
			`[pg_cast_float4_text(i * 1e6), pg_cast_float8_text(i * 1e6), ` +
				`pg_cast_float8_text(i / 3)] FROM range(1, 2) t(i)`,
			`["1e+06","1000000","0.3333333333333333"]`,
		},
		{`[pg_cast_text_bool('yes'), pg_cast_text_bool('off'), pg_cast_text_bool(NULL)]`, "[true,false,null]"},
		{
			`pg_plus_timestamptz_interval_timestamptz('europe/london', '2026-03-28 12:00+00', ` +
				`INTERVAL '1 day 1 second')`, `"2026-03-29T11:00:01Z"`,
		},
		{`pg_star_interval_float8_interval(INTERVAL '1 month 1 hour', -1.5)::VARCHAR`, `"-1 month -15 days -01:30:00"`},
		{
			`[pg_cast_timestamptz_date('-5', '1970-01-01 00:00+00'), pg_cast_timestamptz_date('UTC', '-infinity')]`,
			`["1969-12-31","-Infinity"]`,
		},
		{
			`[pg_cast_date_text('infinity'), pg_cast_timestamp_text('-infinity'), pg_cast_time_text('24:00')]`,
			`["infinity","-infinity","24:00:00"]`,
		},
		{
			`count(*) FROM range(5000) t(i) WHERE pg_minusgtgt_jsonb_text_text('{"7": 1}', (i % 10)::VARCHAR) IS NULL`,
			"4500",
		},
		{
			`sum(pg_hasand_jsonb_texts_bool('["1", "2"]', [(i % 4)::VARCHAR, NULL, '2'])::INT) FROM range(5000) t(i)`,
			"2500",
		},
		{`[count(*), count(x), sum(length(x))] FROM (SELECT unnest(pg_jsonb_array_elements_text_jsonb_setof_text(
			CASE WHEN i % 5 > 0 THEN '[null, "longer than twelve", ' || i % 10 || ']' WHEN i % 2 = 0 THEN '[]' END)) x
				FROM range(5000) t(i))`,
			"[12000,8000,76000]"},
		{`pg_generate_series_timestamp_timestamp_interval_setof_timestamp('2026-01-31', '2026-03-30', '1 month')`,
			`["2026-01-31T00:00:00Z","2026-02-28T00:00:00Z","2026-03-28T00:00:00Z"]`},
		{literal("interval", "-1 year 2 days -1000000:00:00.5"), `"-1 years +2 days -1000000:00:00.5"`},
		{literal("float8", "-inf"), `"-Infinity"`},
		{literal("float4", "0.1"), `"0.1"`},
		{literal("time", "11:59:60 pm"), `"24:00:00"`},
		{literal("date", "-Infinity"), `"-infinity"`},
		{
			`pg_cast_text_int2((i * 10)::VARCHAR) FROM range(5000) t(i) ORDER BY 1`,
			`22003 value "32770" is out of range for type smallint`,
		},
		{`pg_cast_text_bool('maybe')`, `22P02 invalid input syntax for type boolean: "maybe"`},
		{`error('SQLSTATE 22012: division by zero')`, "22012 division by zero"},
	} {
		var got string
		rows, err := s.Query("SELECT "+strings.ReplaceAll(c.sql, "pg_", "hitherto_pg_"), nil)
		if err == nil {
			if rows.Next() {
				got = string(rows.AppendJSON(nil, 0))
			}
			err = rows.Err()
			rows.Close()
		}
		raised, ok := errors.AsType[*pgfunc.Error](err)
		if ok && refusal.CodeOf(err) == refusal.BadSQL {
			got = raised.State + " " + raised.Message
		}
		if got != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.sql, got, err, c.want)
		}
	}
}
