package dialect_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
)

var queries = flag.Int("queries", 1200, "how many generated queries must agree")

// Both tables have these columns. A reading's host is in hosts, mostly.
var storedColumns = map[string]string{
	"id": "int8", "n": "int8", "x": "float8", "host": "text", "note": "text", "seen": "timestamptz", "up": "bool",
	"doc": "jsonb",
}

// ordinary has values that few functions refuse. The floats add up exactly, in any order.
var ordinary = map[string]string{
	"bool": "true|false", "int2": "1|3", "int4": "0|1|2|3|-2|7|10|900", "int8": "0|1|2|3|5|-7|60|86400|63988350421",
	"float4": "0.5|2", "float8": "0|0.5|-0.5|2.5|3.5|0.25|-12|100|1024.125",
	"numeric": "0|1|2|0.5|2.50|-2.5|100.0|0.9996|1234.567",
	"text":    "a|b|web_1|web-1|db1|Web_2|ERROR\nretrying|took 153ms|/api/x|é| a,b |12|",
	"date":    "2026-03-29|2026-10-25|2024-02-29",
	"time":    "00:00|01:30|23:15:00.5", "timestamp": "2026-03-29 01:30|2026-10-25 01:30|2026-03-01 09:00",
	"timestamptz": "2026-03-01 09:00|2026-03-28 23:30Z|2026-03-29 01:15Z|2026-10-24 23:59:59.5Z|2026-10-25 " +
		"01:30Z|2026-04-04 15:10Z|1969-12-31 23:59:30Z",
	"interval": "15 min|1 day|36 hours|1 mon|-90 s", "json": `{"b": [1, 2], "a": "x"}|[1, "a"]`,
	"jsonb": `{"a": 1, "b": {"a": "web_1", "b": [1, 2]}}|{"a": 10}|{"b": {"b": []}, "a": 9}|{"/api/x": 3, "a": ` +
		`null}|["a", "b", 12]|{}`,
	"text[]": "{a,b}|{web_1,NULL}|{b,a}|{}", "int4[]": "{1,2,3}|{2}|{1,NULL}", "numeric[]": "{1,2.5}",
	"float8[]": "{0.5,1}",
}

// inexact functions give floats whose last digits may differ, and any use of those would magnify that.
var inexact = strings.Fields(`^ pow power exp ln log log10 cbrt ||/ sin cos tan cot asin acos atan atan2 sinh ` +
	`cosh tanh asinh acosh atanh degrees radians`)

// generator writes random queries. An expression is a function of PostgreSQL's catalog, or one of the forms of SQL.
type generator struct {
	*rand.Rand
	byResult map[string][]signature
	aliases  int
	// columns has those in sight, by type.
	columns map[string][]string
	params  []string
}

func newGenerator(p *pair) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0)), byResult: map[string][]signature{}}
	for _, s := range usable(p) {
		ordinaryTypes := !slices.ContainsFunc(s.params, func(t string) bool {
			return ordinary[t] == "" || t == "int2" || t == "float4"
		})
		// The spelling of JSON may differ, and so then would any text that is made from it.
		spellsJSON := s.result == "text" && slices.ContainsFunc(s.params, func(t string) bool {
			return strings.HasPrefix(t, "json")
		}) && !strings.Contains(s.name, ">")
		if strings.ContainsAny(s.kind, "foc") && !s.setOf && ordinaryTypes && !spellsJSON && s.result != "json" &&
			!mayRefuse(s) && len(s.params) < 5 &&
			(s.kind != "c" || s.params[0] != "text") && (s.result != "float8" || !slices.Contains(inexact, s.name)) &&
			!slices.Contains([]string{
				"repeat", "lpad", "rpad", "factorial", "to_hex", "chr", "<<", "format", "jsonb_object",
			}, s.name) {
			g.byResult[s.result] = append(g.byResult[s.result], s)
		}
	}
	return g
}

func (g *generator) of(choices ...string) string { return pick(g.Rand, choices...) }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) value(t string) string { return g.of(strings.Split(ordinary[t], "|")...) }

func (g *generator) anyType() string {
	return g.of("int4", "int8", "int8", "float8", "numeric", "numeric", "text", "text", "bool", "timestamptz",
		"timestamptz", "timestamp", "date", "interval", "jsonb")
}

func (g *generator) constant(t string) string {
	switch v := g.value(t); {
	case g.chance(4):
		return "NULL::" + t
	case t == "int4" || t == "bool" || t == "numeric" && strings.Contains(v, "."):
		return "(" + v + ")"
	case g.chance(10):
		g.params = append(g.params, v)
		return fmt.Sprintf("$%d::%s", len(g.params), t)
	default:
		return schema.QuoteText(v) + "::" + t
	}
}

// fill writes a form, in which <type> is an expression, 'type' a bare string of that type, and T one type throughout.
func (g *generator) fill(form string, depth int) string {
	form = strings.NewReplacer("<T>", "<@>", "'T'", "'@'").Replace(form)
	form = strings.ReplaceAll(form, "@", g.anyType())
	for t := range ordinary {
		form = strings.NewReplacer("<"+t+">", "\x00e"+t+"\x00", "'"+t+"'", "\x00s"+t+"\x00").Replace(form)
	}
	parts := strings.Split(form, "\x00")
	for i := 1; i < len(parts); i += 2 {
		if t := parts[i][1:]; parts[i][0] == 'e' {
			parts[i] = g.expr(t, depth-1)
		} else {
			parts[i] = schema.QuoteText(g.value(t))
		}
	}
	return "(" + strings.Join(parts, "") + ")"
}

// forms has, by type, what is syntax and no entry of the catalog, and what people write most.
var forms = map[string][]string{
	"bool": {
		"<T> = <T>", "<T> < 'T'", "<T> >= <T>", "<T> IS NULL", "<T> IS NOT DISTINCT FROM <T>", "<T> IN (<T>, 'T')",
		"<T> NOT IN (<T>, <T>)", "<T> BETWEEN <T> AND <T>",
		"<bool> AND <bool> OR NOT <bool>", "<bool> IS NOT TRUE", "<int8> < <numeric>", "<float8> <= <numeric>",
		"<date> < <timestamptz>",
		"(<int8>, <T>) < (<int8>, <T>)", "(<text>, <T>) IN ((<text>, <T>), ('text', 'T'))",
		"<T> = ANY (ARRAY[<T>, <T>])", "<text> <> ALL (<text[]>)",
		"<int8> > ANY (<int4[]>)", `<text> LIKE 'web\_%'`, "<text> NOT ILIKE '%B_'", "<text> LIKE 'web!_%' ESCAPE '!'",
		"<text> LIKE ANY (ARRAY['%1', 'a%'])",
		"<text> SIMILAR TO '(web|db)_%'", "<text> ~ 'ERROR.*retry'", `<text> !~* '^w\w+$'`,
		"<text> = 'a' OR <jsonb> -> 'b' ->> 'a' = 'web_1'", `<jsonb> @> '{"a": 1.0}'`,
	},
	"int8": {
		"<int8> / 900 * 900", "-<int8> % 7 + <int4> * 2",
		"extract(epoch FROM <timestamptz>)::bigint / 900", "round(<numeric>)::bigint",
	},
	"int4": {"(<int4[]>)[<int4>]", "position('b' IN <text>)", "<float8>::int", "<date> - <date>"},
	"numeric": {
		"100.0 * <int8> / nullif(<int8>, 0)", "round(<float8>::numeric * 100, 2)",
		"floor(extract(epoch FROM <timestamptz>) / 300) * 300", "extract(hour FROM <timestamptz>)",
		"extract(epoch FROM <timestamptz> - <timestamptz>)", "<numeric>::numeric(18, 1)",
		"CASE WHEN <bool> THEN 100.0 ELSE 0 END", "trunc(<numeric>, 1) - 2 ^ 2.0",
		"coalesce(<int8>, <numeric>)",
	},
	"float8": {
		"<int8>::float / 4", "<float8> * 1.5 + <int8>", "date_part('dow', <timestamptz>)", "greatest(<float8>, <int4>)",
	},
	"text": {
		"<text> || <int8> || <bool>", "<numeric>::text", "<timestamptz>::text", "<text>::varchar(3)",
		`substring(<text> FROM '(\d+)m')`, "substring(<text> FROM <int4> FOR 2)",
		"trim(BOTH 'a ' FROM <text>)", "format('%s has %L', <text>, <int8>)",
		"to_char(<timestamptz>, 'Dy DD HH24:MI')", "concat_ws('-', <bool>, <float8>, <date>)",
		"<jsonb> #>> '{b,a}'", `regexp_replace(<text>, '[_-](\d)', '.\1', 'g')`, "array_to_string(<int4[]>, ',')",
	},
	"timestamptz": {
		"date_trunc('day', <timestamptz>)", "<timestamptz> - interval '1 day'",
		"<timestamp> AT TIME ZONE 'America/New_York'", "<date>::timestamptz",
		"date_bin('15 min', <timestamptz>, '2001-01-01')", "coalesce(<timestamptz>, <date>)",
	},
	"timestamp": {"<timestamptz> AT TIME ZONE 'Asia/Kolkata'", "<timestamptz>::timestamp(0)"},
	"date":      {"<timestamptz>::date"},
	"interval":  {"make_interval(mins => <int4>)", "<int4> * interval '1' hour"},
	"jsonb": {
		"<jsonb> -> 'b'", "jsonb_build_object('k', <T>, 'l', <text[]>)", "to_jsonb(<T>)", `<jsonb> || '{"c": 2}'`,
	},
	"text[]": {"ARRAY[<text>, 'text']", "(<text[]>)[<int4>:2]", "<text[]> || <text>"},
}

func (g *generator) expr(t string, depth int) string {
	switch own := "<" + t + ">"; {
	case depth <= 0 || g.chance(15):
		columns := g.columns[t]
		if columns != nil && g.chance(80) {
			return g.of(columns...)
		}
		return g.constant(t)
	case g.chance(12) && t != "json":
		return g.fill(strings.ReplaceAll(g.of("coalesce(#, #)", "CASE WHEN <bool> THEN # ELSE # END",
			"CASE <T> WHEN <T> THEN # END", "nullif(#, #)", "least(#, #)"), "#", own), depth)
	case g.chance(4) && t != "json" && !strings.HasSuffix(t, "]"):
		return g.subquery(t, depth)
	case forms[t] != nil && g.chance(55):
		return g.fill(g.of(forms[t]...), depth)
	case g.byResult[t] == nil:
		return g.expr(t, 0)
	}
	s := pick(g.Rand, g.byResult[t]...)
	arguments := make([]string, len(s.params))
	for i, p := range s.params {
		values := fitting[s.name][i]
		if values != "" && p == "text" {
			arguments[i] = schema.QuoteText(g.of(strings.Split(values, "|")...))
		} else {
			arguments[i] = g.expr(p, depth-1)
		}
	}
	return s.call(arguments)
}

// table brings one into sight, beside those that are.
func (g *generator) table() (item, alias string) {
	g.aliases++
	alias = fmt.Sprint("t", g.aliases)
	columns := map[string][]string{}
	for _, name := range []string{"id", "n", "x", "host", "note", "seen", "up", "doc"} {
		t := storedColumns[name]
		columns[t] = append(columns[t], alias+"."+name)
	}
	// A stored column is json here, and jsonb there.
	columns["jsonb"] = []string{alias + ".doc::jsonb"}
	for t, outer := range g.columns {
		columns[t] = append(columns[t], outer...)
	}
	g.columns = columns
	return g.of("readings", "readings", "hosts") + " " + alias, alias
}

func (g *generator) subquery(t string, depth int) string {
	outer := g.columns
	defer func() { g.columns = outer }()
	compared := g.anyType()
	left := g.expr(compared, depth-1)
	from, alias := g.table()
	from = " FROM " + from + " WHERE " + g.expr("bool", depth-1)
	switch {
	case t != "bool":
		return "(SELECT " + g.expr(t, depth-1) + from + " ORDER BY " + alias + ".id DESC LIMIT 1)"
	case g.chance(30):
		return "(EXISTS (SELECT" + from + "))"
	}
	return "(" + left + g.of(" IN ", " NOT IN ", " < ANY ", " >= ALL ") + "(SELECT " +
		g.expr(compared, depth-1) + from + "))"
}

// from also returns the columns that tell its rows apart.
func (g *generator) from() (sql, key string) {
	g.columns = nil
	sql, first := g.table()
	if key = first + ".id"; g.chance(25) {
		item, second := g.table()
		on := g.of(fmt.Sprintf("ON %s.host = %s.host", first, second), "USING (host)", "USING (n, up)")
		sql, key = sql+g.of(" JOIN ", " LEFT JOIN ", " FULL JOIN ", " RIGHT JOIN ")+item+" "+on, key+", "+second+".id"
	}
	if g.chance(50) {
		sql += " WHERE " + g.expr("bool", 2)
	}
	return " FROM " + sql, key
}

func (g *generator) direction() string {
	return g.of("", "", " DESC", " DESC", " NULLS FIRST", " DESC NULLS LAST")
}

// groupable returns an expression whose equal values are spelled alike.
func (g *generator) groupable() string {
	return g.fill(g.of("<text>", "<int8>", "<bool>", "<timestamptz>", "<date>", "round(<numeric>, 2)",
		"trim_scale(<numeric>)", "<jsonb> -> 'a'"), 3)
}

func (g *generator) aggregate(key string) string {
	sql := g.fill(g.of(
		"count(*)", "count(DISTINCT <T>)", "sum(<int8>)", "sum(<int4>)", "sum(<numeric>)", "avg(<int8>)",
		"avg(<numeric>)", "avg(<float8>)", "max(<text>)", "min(<timestamptz>)",
		"stddev(<int8>)", "sum(<interval>)", "bool_and(<bool>)", "string_agg(<text>, ',' ORDER BY "+key+")",
		"array_agg(DISTINCT <text>)", "jsonb_agg(<T> ORDER BY "+key+")",
		"percentile_cont(0.9) WITHIN GROUP (ORDER BY <int8>)",
		"percentile_disc(0.5) WITHIN GROUP (ORDER BY <text> DESC)", "mode() WITHIN GROUP (ORDER BY <int8>)",
		"max(round(<numeric>, 1))",
	), 2)
	if sql = sql[1 : len(sql)-1]; g.chance(20) {
		sql += " FILTER (WHERE " + g.expr("bool", 1) + ")"
	}
	return sql
}

// query returns one whose rows are in one order only.
func (g *generator) query() string {
	g.params = nil
	from, key := g.from()
	limit := g.of("", "", " LIMIT 5", " OFFSET 2 FETCH FIRST 3 ROWS ONLY")
	switch g.IntN(10) {
	case 0, 1, 2:
		return "SELECT " + g.groupable() + " AS g, " + g.aggregate(key) + from + " GROUP BY " + g.of("1", "g") +
			g.of("", " HAVING count(*) > 1") + " ORDER BY g" + g.direction() + limit
	case 3:
		call := g.fill(g.of("rank()", "sum(<int8>)", "avg(<numeric>)", "count(<T>)", "max(<text>)"), 2)
		if g.chance(40) {
			return fmt.Sprintf("SELECT lag(%s) OVER (ORDER BY %s)%s ORDER BY %[2]s", g.expr(g.anyType(), 2), key, from)
		}
		return fmt.Sprintf("SELECT %s OVER (PARTITION BY %s ORDER BY %s%s)%s ORDER BY %s",
			call[1:len(call)-1], g.expr(g.anyType(), 1), g.expr(g.anyType(), 1), g.direction(), from, key)
	case 4:
		return g.of("SELECT DISTINCT ", "SELECT DISTINCT ON (1) ") + g.groupable() + from + " ORDER BY 1" +
			g.direction() + limit
	case 5:
		t := g.of("text", "int8", "timestamptz", "bool")
		left := "SELECT " + g.expr(t, 2) + from
		from, _ = g.from()
		return left + g.of(" UNION ", " UNION ALL ", " EXCEPT ", " INTERSECT ALL ") + "SELECT " +
			g.expr(strings.Replace(t, "int8", "int4", 1), 2) + from + " ORDER BY 1" + g.direction() + limit
	case 6:
		t := g.anyType()
		inner := fmt.Sprintf("SELECT %s AS v, row_number() OVER (ORDER BY %s) AS place%s", g.expr(t, 2), key, from)
		g.columns = map[string][]string{t: {"v"}, "int8": {"place"}}
		return fmt.Sprintf("WITH w AS (%s) SELECT *, %s FROM w ORDER BY v%s, place",
			inner, g.expr(g.anyType(), 2), g.direction())
	}
	return "SELECT " + g.expr(g.anyType(), 3) + ", " + g.expr(g.anyType(), 2) + from + " ORDER BY " + g.of("1", "2") +
		g.direction() + ", " + key + limit
}

func (g *generator) fillTables(p *pair) {
	for table, rows := range map[string]int{"readings": 24, "hosts": 6} {
		p.both("CREATE TABLE " + table + " (id BIGINT PRIMARY KEY, n BIGINT, x DOUBLE PRECISION, host TEXT, " +
			"note TEXT, seen TIMESTAMPTZ, up BOOLEAN, doc JSONB)")
		r := rand.New(rand.NewPCG(*seed, uint64(rows)))
		for id := range rows {
			values := []string{fmt.Sprint(id)}
			for _, name := range []string{"n", "x", "host", "note", "seen", "up", "doc"} {
				v := schema.QuoteText(pick(r, strings.Split(ordinary[storedColumns[name]], "|")...))
				values = append(values, pick(r, v, v, v, v, v, v, "NULL"))
			}
			p.both("INSERT INTO " + table + " VALUES (" + strings.Join(values, ", ") + ")")
		}
	}
}

func TestGeneratedQueries(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	g, counts := newGenerator(p), map[outcome]int{}
	p.both("SET TimeZone = '" + zones[0] + "'")
	g.fillTables(p)
	for i, zone := range zones {
		p.both("SET TimeZone = '" + zone + "'")
		for counts[agreed] < *queries*(i+1)/len(zones)+1 && counts[differed] < 10 && counts[onlyWeRefused] < *queries {
			sql := g.query()
			// Whether an error shows depends on the order in which each system works.
			if theirs := ask(t, p.theirs, sql, g.params...); theirs.err == nil {
				counts[p.judge(sql, theirs, true, g.params...)]++
			}
		}
	}
	t.Logf("%d queries agree, and we refuse %d", counts[agreed], counts[onlyWeRefused])
	if counts[onlyWeRefused] > *queries/20 {
		t.Error("that is too many")
	}
}
