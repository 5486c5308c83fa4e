package pgwire_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// bothServers returns a session on PostgreSQL and one on us, in a zone that has summer time.
func bothServers(t *testing.T) (theirs, ours *conn) {
	address := clustertest.Postgres(t)
	postgres, err := pgx.Connect(t.Context(), address)
	must(t, err)
	t.Cleanup(func() { _ = postgres.Close(context.Background()) })
	theirs, ours = &conn{Conn: postgres, t: t}, start(t).connect()
	theirs.exec("SET TimeZone = 'Europe/London'")
	ours.exec("SET TimeZone = 'Europe/London'")
	return theirs, ours
}

func TestCopyReadsValuesAsPostgreSQLDoes(t *testing.T) {
	t.Parallel()
	theirs, ours := bothServers(t)
	for _, kind := range []struct{ typ, taken, others string }{
		{
			"timestamptz", `2026-07-01 09:00:00|2026-07-01T09:00:00Z|2026-07-01|2026-07-01 09:00|2026-03-29 ` +
				`01:30:00|2026-10-25 01:30:00|` +
				`2026-07-01 09:00:00.1234567+02|2026-07-01 09:00:00 IST|2026-07-01 09:00:00 CST|7/1/2026 9:00 ` +
				`PM|20260701|1800-01-01 00:00:00|2026-07-01 24:00:00|epoch`,
			`1700000000||infinity|0044-03-15 12:00:00 BC|13/1/2026|2026-02-30|01/Jul/2026:09:00:00 +0000|Jul  ` +
				`1 09:00:00`,
		},
		{"boolean", `t|f|TRUE|on|of|y|0| no |tr`, `|2|o`},
		{"bigint", `0|-12|+7| 8 |007|9223372036854775807`, `|1.0|1e3|1,000|9223372036854775808|0x10|-`},
		{"float8", `1.5|-.5|5.|1e3| 2 |NaN|-Infinity|inf|007.5`, `|1,5|1e999|1e-999|NA|.|1.2.3`},
		{"jsonb", `{"a": 1}|"x"|[null]|1`, `|x|{"a": }`},
	} {
		create := fmt.Sprintf("DROP TABLE IF EXISTS copied; CREATE TABLE copied (n BIGINT, v %s)", kind.typ)
		theirs.exec(create)
		ours.exec(create)
		for n, field := range strings.Split(kind.taken+"|"+kind.others, "|") {
			read := func(c *conn) (string, error) {
				_, err := c.PgConn().CopyFrom(t.Context(), strings.NewReader(fmt.Sprintf("%d\t%s\n", n, field)),
					"COPY copied FROM STDIN")
				return strings.ReplaceAll(c.text(fmt.Sprint("SELECT v FROM copied WHERE n = ", n)), ": ", ":"), err
			}
			want, refusal := read(theirs)
			got, err := read(ours)
			mayRefuse := n > strings.Count(kind.taken, "|")
			if err == nil && (got != want || refusal != nil) || err != nil && !mayRefuse {
				t.Errorf("%s %q: got %s, %v; want %s, %v", kind.typ, field, got, err, want, refusal)
			}
		}
	}
}

func TestValuesAreSentAsPostgreSQLSendsThem(t *testing.T) {
	t.Parallel()
	theirs, ours := bothServers(t)
	ways := map[string]func(c *conn, query string) ([]byte, error){
		"FETCH": func(c *conn, query string) ([]byte, error) {
			c.exec("CLOSE ALL; DECLARE c CURSOR WITH HOLD FOR " + query)
			result := c.PgConn().ExecParams(t.Context(), "FETCH c", nil, nil, nil, nil).Read()
			return fmt.Appendf(nil, "%q", result.Rows), result.Err
		},
		"binary": func(c *conn, query string) ([]byte, error) {
			result := c.PgConn().ExecParams(t.Context(), query, nil, nil, nil, []int16{1}).Read()
			return fmt.Appendf(nil, "%q", result.Rows), result.Err
		},
	}
	for _, format := range []string{"text", "csv", "binary"} {
		ways["COPY as "+format] = func(c *conn, query string) ([]byte, error) {
			var out bytes.Buffer
			_, err := c.PgConn().CopyTo(t.Context(), &out, "COPY ("+query+") TO STDOUT (FORMAT "+format+")")
			return out.Bytes(), err
		}
	}
	for value := range strings.SplitSeq(
		`1.50; 1 / 3.0; 0.000; -0.00001234; 100000000::numeric; 1e40 + 0.5; 10000.00; 'NaN'::numeric
		sum(3::int8); avg(2); ARRAY[1.50, NULL, 1 / 3.0]; '{}'::numeric[]; '{"b": [1, 2.50], "a": "x\ty"}'::jsonb; `+
			`'{"b":1,  "a":2}'::json; 'null'::jsonb; '"x"'::jsonb
		ARRAY['{"b": 1, "a": 12345678901234567890.10}'::jsonb, '"x"', 'null', NULL]; ARRAY['{"b":1,  `+
			`"a":2}'::json]; ARRAY['a b', '', NULL, 'NULL', '"\']
		interval '1 year -2 days 3 hours'; interval '-1 month 2 days -00:00:01.5'; interval '-14 months'; interval `+
			`'0'; interval '-1 day +100 hours'
		ARRAY[interval '-1 day 1 hour', interval '1 month -1 second']; ARRAY[timestamptz '2026-07-01 09:00', `+
			`'infinity']; ARRAY[date '2026-07-01']; ARRAY[timestamp '2026-07-01 09:00']
		timestamptz '1800-01-01'; date 'infinity'; time '24:00'; ARRAY[time '09:00:00.5']; 1.5::float4; `+
			`ARRAY[1.5::float8, '-Infinity']; ARRAY[true, NULL]; ARRAY[1::int2]; '\x00ff'::bytea`, "\n") {
		for value := range strings.SplitSeq(value, "; ") {
			for name, way := range ways {
				want, err := way(theirs, "SELECT "+value)
				must(t, err)
				got, err := way(ours, "SELECT "+value)
				if err != nil || !bytes.Equal(got, want) {
					t.Errorf("%s by %s:\n got %q, %v\nwant %q", value, name, got, err, want)
				}
			}
		}
	}
}

func TestArraysOfJSONAreTakenInBinary(t *testing.T) {
	t.Parallel()
	c := start(t).connect().PgConn()
	const text = `{"{\"a\": 12345678901234567890.10}","\"x\"","null",NULL}`
	sent := c.ExecParams(t.Context(), "SELECT $1::jsonb[]", [][]byte{[]byte(text)}, nil, nil, []int16{1}).Read()
	must(t, sent.Err)
	back := c.ExecParams(t.Context(), "SELECT $1::jsonb[]", sent.Rows[0], nil, []int16{1}, nil).Read()
	if must(t, back.Err); string(back.Rows[0][0]) != text {
		t.Errorf("got %s", back.Rows[0][0])
	}
}
