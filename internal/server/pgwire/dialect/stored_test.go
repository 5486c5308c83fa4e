package dialect_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

const everyType = `(n bigint PRIMARY KEY, price numeric(9,2) CHECK (price > -10000000 AND price <> 0.5),
	rate numeric(4,4), big numeric(38,9), fine numeric(30,20), tiny numeric(38,38),
	day date CHECK (day >= '0001-01-01'), id uuid, data bytea CHECK (data <> '\x0102'),
	tags text[], counts bigint[], loads float8[], flags boolean[], seen timestamptz[], days date[], ids uuid[],
	blobs bytea[], prices numeric(20,2)[], rates numeric(2,2)[])`

const storedRows = `INSERT INTO stored VALUES
	(1, 19.99, 0.5, 12345678901234567890.123456789, 1.00000000000000000001, 0.5, '2024-02-29',
		'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11', '\x006162', '{a,"b c",NULL,"NULL","","\"\\"}',
		'{1,NULL,-9223372036854775808}',
		'{0.1,NaN,-Infinity}', '{t,f}', '{"2026-03-01 09:00","1800-01-01 00:00"}', '{2024-02-29,NULL}',
		'{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}', ARRAY['\x006162'::bytea, '', NULL],
		'{123456789012345678.91,-0.5}', '{0.5,-0.01}'),
	(2, -9999999.99, -0.9999, -0.000000001, -2, -0.00000000000000000000000000000000000001, '0001-01-01',
		'00000000-0000-0000-0000-000000000000', '', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}'),
	(3, 9999999.99, 0, 0, 0, 0, 'December 31, 9999', 'ffffffffffffffffffffffffffffffff', 'a\\b\377', ARRAY['x' || 'y'],
		ARRAY[1 + 1], ARRAY[1.5], ARRAY[1 < 2], ARRAY[to_timestamp(0)], ARRAY[date '2000-01-01' + 1], NULL, NULL,
		ARRAY[1 + 0.5], NULL),
	(4, 19.99, NULL, 5, NULL, NULL, '1969-12-31', '80000000-0000-0000-0000-000000000000', '\x80', '{a}', '{2}', NULL,
		NULL, NULL, NULL, NULL, NULL, '{10,9}', NULL);
INSERT INTO stored (n) VALUES (5)`

var storedQueries = []string{
	"SELECT * FROM stored ORDER BY n", "SELECT * FROM stored WHERE n = 1", "SELECT * FROM stored WHERE n = 2",
	"SELECT * FROM kept ORDER BY n",
	"SELECT sum(price), avg(price), sum(rate), sum(big), avg(big), sum(fine), avg(fine), sum(tiny) FROM stored",
	"SELECT min(price), max(big), min(fine), max(tiny), min(day), max(day), min(tags), max(counts) FROM stored",
	"SELECT price * price * price, -rate, rate + 1, abs(rate), round(price, 1), ceil(rate), price / 3, price % 2, " +
		"rate::text, tiny::text, price::float8, rate::int, to_json(rate), rate || 'x' FROM stored ORDER BY n",
	"SELECT fine + 1, 1 + fine, fine * 2, -fine, round(fine, 3), coalesce(fine, 1), coalesce(1, fine), " +
		"coalesce(rate, price), greatest(price, rate), CASE WHEN n = 1 THEN big ELSE price END FROM stored ORDER BY n",
	"SELECT price, count(*) FROM stored GROUP BY price HAVING price > 1 ORDER BY 1",
	"SELECT price FROM stored UNION SELECT fine FROM stored UNION SELECT 1 ORDER BY 1",
	"SELECT rate FROM stored UNION ALL SELECT 123456.7891 ORDER BY 1",
	"SELECT n, price = 19.99, price = 19.991, price < '19.991', price IN (19.99, 0.001, 1), price > rate, big > 4, " +
		"big < 5.0000000001, fine > 1, tiny < 0, price = ANY(prices), rate BETWEEN 0 AND 1 FROM stored ORDER BY n",
	"SELECT n FROM stored WHERE price = 19.99 AND day > '2000-01-01' AND id > '80000000-0000-0000-0000-000000000000'",
	"SELECT day + 1, day - date '2000-01-01', extract(year FROM day), day::text " +
		"FROM stored WHERE n IN (1, 4) ORDER BY n",
	"SELECT n FROM stored WHERE day < timestamp '1969-12-31 00:00:01' ORDER BY n",
	`SELECT id::text, length(data), encode(data, 'hex'), data = '\x006162', data || '\xff', md5(data)
		FROM stored ORDER BY n`,
	"SELECT tags[2], cardinality(tags), 'a' = ANY(tags), tags @> '{a}', counts && '{2}', counts || 7::bigint, " +
		"prices[1], prices || 1.005, blobs[1], tags::text, prices::text, to_json(prices) FROM stored ORDER BY n",
	"SELECT n, unnest(prices) FROM stored ORDER BY 1, 2",
	"SELECT array_agg(price ORDER BY n), array_agg(id ORDER BY n), array_agg(data ORDER BY n) FROM stored",
	"SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute " +
		"WHERE attrelid = 'stored'::regclass AND attnum > 0 ORDER BY attnum",
	"SELECT data_type::text, udt_name::text, numeric_precision::text, numeric_scale::text " +
		"FROM information_schema.columns WHERE table_name = 'kept' AND ordinal_position > 1 ORDER BY ordinal_position",
}

func TestStoredTypesAreAsInPostgreSQL(t *testing.T) {
	p := newPair(t)
	agree := func(sql string, params ...string) {
		t.Helper()
		theirs := ask(t, p.theirs, sql, params...)
		if len(theirs.rows) == 0 || p.judge(sql, theirs, true, params...) == onlyWeRefused {
			t.Errorf("%s\nPostgreSQL: %v\n        we: %v", sql, theirs, ask(t, p.ours, sql, params...))
		}
	}
	p.both("SET TimeZone = 'Europe/London'")
	p.both("CREATE TABLE stored " + everyType)
	for sql := range strings.SplitSeq(storedRows, ";\n") {
		p.both(sql)
	}
	p.both("CREATE TABLE kept AS SELECT * FROM stored")
	for _, sql := range storedQueries {
		agree(sql)
	}
	for _, column := range strings.Fields("price rate big fine tiny day id data tags counts prices blobs") {
		agree(fmt.Sprintf("SELECT n FROM stored ORDER BY %s, n", column))
		agree(fmt.Sprintf("SELECT count(DISTINCT %s) FROM stored", column))
		value := ask(t, p.theirs, "SELECT "+column+" FROM stored WHERE n = 1").rows[0][0]
		agree(fmt.Sprintf("SELECT n FROM stored WHERE %s = $1 ORDER BY n", column), value)
	}

	// What PostgreSQL writes, we read. What we then write is the same, byte for byte.
	for i, format := range []string{"text", "csv", "binary"} {
		table := fmt.Sprint("copied", i)
		p.both("CREATE TABLE " + table + everyType)
		var theirs, ours bytes.Buffer
		out := "COPY (SELECT * FROM %s ORDER BY n) TO STDOUT (FORMAT " + format + ")"
		_, err := p.theirs.CopyTo(t.Context(), &theirs, fmt.Sprintf(out, "stored"))
		must(t, err)
		_, err = p.ours.CopyFrom(t.Context(), bytes.NewReader(theirs.Bytes()),
			"COPY "+table+" FROM STDIN (FORMAT "+format+")")
		must(t, err)
		_, err = p.ours.CopyTo(t.Context(), &ours, fmt.Sprintf(out, table))
		must(t, err)
		// Go's NaN has one more bit set.
		if !bytes.Equal(bytes.ReplaceAll(ours.Bytes(), []byte("\x7f\xf8\x00\x00\x00\x00\x00\x01"),
			[]byte("\x7f\xf8\x00\x00\x00\x00\x00\x00")), theirs.Bytes()) {
			t.Errorf("in %s\n got %q\nwant %q", format, &ours, &theirs)
		}
	}

	// So it is with parameters.
	marks := "$1"
	for i := range strings.Count(everyType, "[]") + 8 {
		marks += fmt.Sprint(", $", i+2)
	}
	for format := range int16(2) {
		table, formats := fmt.Sprint("bound", format), []int16{format}
		p.both("CREATE TABLE " + table + everyType)
		rows := p.theirs.ExecParams(t.Context(), "SELECT * FROM stored", nil, nil, nil, formats).Read()
		must(t, rows.Err)
		for _, row := range rows.Rows {
			sql := "INSERT INTO " + table + " VALUES (" + marks + ")"
			must(t, p.ours.ExecParams(t.Context(), sql, row, nil, formats, nil).Read().Err)
		}
		p.judge("SELECT * FROM "+table+" ORDER BY n", ask(t, p.theirs, storedQueries[0]), true)
	}

	p.both(`CREATE TABLE sized AS SELECT * FROM (SELECT avg(big)::numeric(30,2) AS a, max(price)::numeric(12,1) AS b,
		'{1.005,NULL}'::numeric(5,2)[] AS c, (1 / 3.0)::numeric(25,20) AS d FROM stored) s`)
	p.both(`CREATE TABLE mixed AS SELECT a, v, coalesce(v::numeric(4,1), 0) AS w
		FROM (SELECT 1::numeric(2,1) AS a UNION ALL SELECT 100.5) u, (VALUES (2::numeric(2,1)), (200.5)) r(v)`)
	agree("SELECT *, '{abc}'::varchar(2)[] FROM sized, mixed ORDER BY mixed.a, v")
	agree("SELECT format_type(atttypid, atttypmod) FROM pg_attribute " +
		"WHERE attrelid = 'sized'::regclass AND attnum > 0 ORDER BY attnum")

	// A quotient of DECIMALs does not become a DOUBLE unasked.
	p.both("CREATE TABLE rounded AS SELECT n, round(big / 3, 2) AS a, big % 7 AS b, ceil(price / 3) AS c FROM stored")
	agree("SELECT * FROM rounded ORDER BY n")
	p.both("CREATE TABLE averaged AS SELECT avg(n) AS a FROM stored")
	for _, sql := range []string{
		"TABLE lossy AS SELECT avg(big) AS a FROM stored", "TABLE lossy AS SELECT ARRAY[price] AS a FROM stored",
		"VIEW lossy AS SELECT b / 3 AS a FROM (SELECT big AS b FROM stored) s",
	} {
		a := ask(t, p.ours, "CREATE "+sql)
		if a.err == nil || !strings.Contains(a.err.Message, "would lose digits") {
			t.Errorf("%s gave %v", sql, a)
		}
	}

	p.both(`UPDATE stored SET price = round(price * 0.9, 2), big = big - 0.5, fine = '1.5', day = day - 1,
		data = '\x0a0b',
		tags = tags || 'new'::text, prices = prices || 2.5, rates = '{0.25}', id = '{00000000000000000000000000000001}'
		WHERE price > 0`)
	p.both("DELETE FROM stored WHERE id = '00000000000000000000000000000001' AND day < '2000-01-01'")
	p.both("CREATE VIEW seen AS SELECT * FROM stored")
	agree("SELECT * FROM seen ORDER BY n")

	// PostgreSQL would round these.
	for _, values := range []string{
		"(n, price) VALUES (9, 1.005)", "(n, price) VALUES (9, '1.005')", "(n, price) SELECT 9, 1 / 3.0",
		"(n, price) SELECT 9, rate FROM stored WHERE n = 2", "(n, prices) VALUES (9, '{1.005}')",
		"(n, prices) SELECT 9, ARRAY[rate] FROM stored WHERE n = 2", "(n, day) VALUES (9, now())",
	} {
		a := ask(t, p.ours, "INSERT INTO stored "+values)
		if a.err == nil || !strings.HasPrefix(a.err.Code, "22") {
			t.Errorf("%s gave %v", values, a)
		}
	}
}
