package dialect_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
)

var (
	calls = flag.Int("calls", 12, "how many sets of arguments each entry gets")
	only  = flag.String("entry", "", "the start of the names of the entries to try")
)

// edges has values of each type, with | between them.
var edges = map[string]string{
	"bool":    "true|false",
	"int2":    "0|1|-1|2|7|-3|32767|-32768",
	"int4":    "0|1|-1|2|3|-2|5|12|31|33|-40|255|2147483647|-2147483648",
	"int8":    "0|1|-1|2|7|-7|10|20|64|10240|123456789012|9007199254740993|9223372036854775807|-9223372036854775808",
	"float4":  "0|1|-1|0.1|2.5|-0.5|16777217|1e10|3.4e38|1e-38|NaN|Infinity|-Infinity",
	"float8":  "0|-0|1|-1|0.5|-0.5|0.9996|2.5|3.5|-2.5|0.1|100|1e15|63988350421|1772355600.25|1e308|-1e308|1e-308|NaN|Infinity|-Infinity",
	"numeric": "0|0.00|1|-1|2|10|0.5|2.5|-2.5|1.10|0.001|99.995|-0.004|1234567.891|12345678901234567890123.5|0.0000000000000000000123|NaN|Infinity",
	"text": `|a|b|abc|ABC|abcdef| a b  |a,b,,c|,|é|Straße|İǆ|e` + "\u0301x|a\nb|\u00a0a\t|" +
		`web_1|web\_1|a%|_b%|%|\|a\|.|^a|b*|(a)(x)?|[a-c]+|\w+|\s*$|\1-\&|g|i|12|-1.5e2| 7 |t|%s and %L|{a,NULL}|hex|base64|61ff|'|day|hour|epoch|week|UTC|Asia/Kolkata|YYYY-MM-DD HH24:MI|2026-03-29 01:30`,
	"bytea":       `|a|\x00ff5c|\x` + strings.Repeat("6162", 40),
	"uuid":        "00000000-0000-0000-0000-000000000007|f0000000-0000-0000-0000-00000000000a",
	"date":        "2026-03-29|2026-10-25|2024-02-29|2026-01-31|1969-12-31|0001-02-01|9999-12-01|infinity|-infinity",
	"time":        "00:00|01:30|12:00:00.5|23:59:59.999999|24:00",
	"timestamp":   "2026-03-29 01:30|2026-10-25 01:30|2026-04-05 01:45|2026-10-04 02:15|2024-02-29 23:59:59.999999|1969-12-31 23:59:59.5|1800-01-01|infinity|-infinity",
	"timestamptz": "2026-03-29 00:59:59Z|2026-10-25 00:30Z|2026-10-25 01:30Z|2026-04-04 14:45Z|2026-01-31 09:00|1969-12-31 23:59:59.5Z|1800-01-01|infinity|-infinity",
	"interval":    "0|1 day|24 hours|-1 day|1 mon|30 days|15 min|1 day -1 hour|-1 year 2 mons -3 days 04:05:06.789|1000 hours|1 us|-1 mon 31 days",
	"json":        `null|1|1.50|"a"|true|[]|[1, "a", null, [2]]|{}|{"b": 1, "a": {"b": [1, 2]}, "": null}|{"a":1,"a":2}`,
	"jsonb":       `null|1|1.0|10|9|"a"|"12"|true|[]|[1, "a", null, [2]]|["a"]|{}|{"b": 1, "a": {"b": [1, 2]}, "": null}|{"b": 1.0}`,
	"text[]":      `{}|{a}|{a,b}|{b,a,a}|{a,b,0}|{NULL}|{a,NULL}|{"","x y"}`,
	"int4[]":      "{}|{1}|{1,2}|{2,1,1}|{NULL}|{1,NULL,3}",
	"float8[]":    "{}|{0.5}|{0,0.25,1}|{NaN,1e20}",
	"numeric[]":   "{}|{1}|{1.0}|{10,9.50}|{9,NULL}",
}

const (
	units    = "day|hour|minute|week|month|year|second"
	patterns = `a|b*|^a|(a)(x)?|[a-c]+|\w+|\s*$|(b+?)|.|^(.*),(.*)$|[^,]+|(?i)B|\d+|a.b|x*|(?:ab)+`
	flags    = "|i|g|gi|n|s"
)

// fitting has, by the places of some functions' arguments, texts that make more sense there than most edges.
var fitting = map[string]map[int]string{
	"date_trunc": {0: units, 2: "UTC|Asia/Kolkata"}, "date_part": {0: units + "|epoch|dow"}, "extract": {0: units + "|epoch|dow"},
	"timezone": {0: "UTC|Asia/Kolkata|PST|UTC+3"}, "make_timestamptz": {6: "UTC|Asia/Kolkata"},
	"to_char": {1: "YYYY-MM-DD HH24:MI:SS|Dy, DD Mon|999D99|FM990.0"}, "encode": {1: "hex|base64"}, "decode": {1: "hex|base64"}, "convert_to": {1: "UTF8"},
	"~": {1: patterns}, "~*": {1: patterns}, "!~": {1: patterns}, "!~*": {1: patterns}, "substring": {1: patterns}, "regexp_count": {1: patterns},
	"regexp_substr": {1: patterns}, "regexp_like": {1: patterns, 2: flags}, "regexp_match": {1: patterns, 2: flags}, "regexp_matches": {1: patterns, 2: flags},
	"regexp_replace": {1: patterns, 3: flags}, "regexp_split_to_array": {1: patterns, 2: flags}, "regexp_split_to_table": {1: patterns, 2: flags},
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// signature is one of PostgreSQL's, with a type of edges for each that is polymorphic.
type signature struct {
	name string
	// kind is as in pg_proc, or o for an operator, c for a cast and s for an ordered-set aggregate.
	kind   string
	params []string
	result string
	// variadic is set if the last parameter is the item of a list of any length.
	variadic, setOf, volatile bool
}

const signaturesSQL = `
	WITH entries(name, kind, params, result, variadic_type, set_of, volatility) AS (
		SELECT proname, CASE WHEN aggkind IN ('o', 'h') THEN 's' ELSE prokind END, proargtypes::oid[], prorettype, provariadic, proretset, provolatile
		FROM pg_proc LEFT JOIN pg_aggregate ON aggfnoid = oid WHERE pronamespace = 'pg_catalog'::regnamespace
		UNION ALL SELECT oprname, 'o', array_remove(ARRAY[oprleft, oprright], 0), oprresult, 0, false, 'i' FROM pg_operator
		UNION ALL SELECT '::', 'c', ARRAY[castsource], casttarget, 0, false, 'i' FROM pg_cast WHERE castsource <> casttarget
		UNION SELECT '::', 'c', ARRAY[a.oid], b.oid, 0, false, 'i' FROM pg_type a, pg_type b WHERE (a.typname = 'text') <> (b.typname = 'text') AND 'p' NOT IN (a.typtype, b.typtype))
	SELECT name, kind, (SELECT coalesce(string_agg(typname, ' ' ORDER BY n), '') FROM unnest(params) WITH ORDINALITY p(oid, n) JOIN pg_type USING (oid)),
		(SELECT typname FROM pg_type WHERE oid = result), variadic_type <> 0, set_of, volatility = 'v'
	FROM entries ORDER BY 1, 2, 3, 4`

// signatures returns all of PostgreSQL's that take only types which we have.
func signatures(p *pair) (all []signature) {
	catalog := ask(p.t, p.theirs, signaturesSQL)
	if catalog.err != nil {
		p.t.Fatal(catalog.err)
	}
	for _, row := range catalog.rows {
		variants := []string{""}
		if strings.Contains(row[2], "anyarray") || strings.Contains(row[2], "anycompatiblearray") {
			variants = []string{"int4", "text", "numeric"}
		} else if strings.Contains(row[2], "any") {
			variants = []string{"int4", "text", "numeric", "float8", "bool", "timestamptz", "interval", "jsonb"}
		}
		for _, variant := range variants {
			concrete := func(name string) string {
				switch item, isArray := strings.CutPrefix(name, "_"); {
				case name == "anyarray" || name == "anycompatiblearray":
					return variant + "[]"
				case slices.Contains([]string{"any", "anyelement", "anynonarray", "anycompatible"}, name):
					return variant
				case isArray:
					return item + "[]"
				}
				return name
			}
			s := signature{name: row[0], kind: row[1], result: concrete(row[3]), variadic: row[4] == "t", setOf: row[5] == "t", volatile: row[6] == "t"}
			for name := range strings.FieldsSeq(row[2]) {
				s.params = append(s.params, concrete(name))
			}
			if last := len(s.params) - 1; s.variadic {
				s.params[last] = strings.TrimSuffix(s.params[last], "[]")
			}
			if !slices.ContainsFunc(s.params, func(t string) bool { return edges[t] == "" }) && (s.kind != "c" || edges[s.result] != "") {
				all = append(all, s)
			}
		}
	}
	return all
}

func (s signature) String() string {
	return fmt.Sprintf("%s(%s) %s", s.name, strings.Join(s.params, ", "), s.result)
}

func (s signature) class() string {
	if s.kind != "c" {
		return dialect.Class(s.name, s.params...)
	}
	if strings.HasSuffix(s.params[0]+s.result, "[]") || strings.HasSuffix(s.params[0], "[]") {
		return "code"
	}
	return dialect.Class(s.name, s.params[0], s.result)
}

func (s signature) call(arguments []string) string {
	last := len(arguments) - 1
	switch s.kind {
	case "c":
		return "CAST(" + arguments[0] + " AS " + s.result + ")"
	case "o":
		return "(" + strings.Join(arguments[:last], "") + " " + s.name + " " + arguments[last] + ")"
	case "s":
		return fmt.Sprintf("%s(%s) WITHIN GROUP (ORDER BY %s)", s.name, strings.Join(arguments[:last], ", "), arguments[last])
	}
	return fmt.Sprintf(`pg_catalog.%q(%s)`, s.name, strings.Join(arguments, ", "))
}

func engineNames(t *testing.T, sql string) (names []string) {
	e, err := engine.Open(engine.Config{MemoryBytes: 1 << 30, SpillDir: t.TempDir(), SpillBytes: 1 << 30})
	must(t, err)
	defer e.Close()
	session, err := e.Session(t.Context())
	must(t, err)
	defer session.Close()
	rows, err := session.Query(sql, nil)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		names = append(names, string(rows.Bytes(0)))
	}
	must(t, rows.Err())
	return names
}

// TestSetIsClosed fails if a new engine has a name of PostgreSQL's that the table does not deal with.
func TestSetIsClosed(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	shared := append(engineNames(t, "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type <> 'pragma'"), "::")
	checked := 0
	for _, s := range signatures(p) {
		// With no arguments, this one is the rows of a view.
		if slices.Contains(shared, s.name) && s.name != "pg_timezone_names" {
			if checked++; s.class() == "" {
				t.Errorf("the table lacks %v", s)
			}
		}
	}
	for _, row := range ask(t, p.theirs, "SELECT DISTINCT proname FROM pg_proc WHERE 'oid'::regtype = ANY (proargtypes) OR 'regclass'::regtype = ANY (proargtypes)").rows {
		if slices.Contains(shared, row[0]) && !slices.Contains(dialect.Names(), row[0]) {
			t.Errorf("the table lacks %s, which takes an OID", row[0])
		}
	}
	for _, name := range engineNames(t, "SELECT DISTINCT lower(type_name) FROM duckdb_types() WHERE NOT contains(type_name, ' ')") {
		if ask(t, p.theirs, "SELECT NULL::"+name).err == nil && !dialect.HasType(name) {
			t.Errorf("the type %s is in both, and is left to the engine", name)
		}
	}
	if t.Logf("%d signatures", checked); checked < 500 {
		t.Error("that is too few")
	}
}

func edge(r *rand.Rand, typeName string) string {
	if r.IntN(20) == 0 {
		return "NULL::" + typeName
	}
	return schema.QuoteText(pick(r, strings.Split(edges[typeName], "|")...)) + "::" + typeName
}

// asksAboutServer has the functions whose answers are rightly our own.
var asksAboutServer = strings.Fields(`version now transaction_timestamp statement_timestamp clock_timestamp current_database current_user session_user
	pg_backend_pid current_setting current_schemas pg_my_temp_schema pg_encoding_to_char to_regclass to_regtype to_regnamespace to_regproc pg_get_viewdef
	pg_get_serial_sequence pg_partition_ancestors`)

// usable returns the signatures that the table translates, and that give both systems the same to answer.
func usable(p *pair) []signature {
	return slices.DeleteFunc(signatures(p), func(s signature) bool {
		class := s.class()
		return class == "" || class == "refused" || s.volatile || slices.Contains(asksAboutServer, s.name) || strings.HasPrefix(s.name, "has_")
	})
}

// TestEveryEntry calls each with edge values, both as constants and from rows.
func TestEveryEntry(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	total := map[outcome]int{}
	for _, s := range usable(p) {
		if !strings.HasPrefix(s.name, *only) {
			continue
		}
		r := rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(s.String())))))
		counts := map[outcome]int{}
		for _, zone := range zones {
			if zone == zones[0] || strings.Contains(s.String(), "timestamptz") {
				p.both("SET TimeZone = '" + zone + "'")
				p.tryEntry(s, r, counts)
			}
		}
		for outcome, n := range counts {
			total[outcome] += n
		}
		if counts[onlyWeRefused] > counts[agreed] && !mayRefuse(s) {
			t.Errorf("%v: %d answers agree, and %d are refused", s, counts[agreed], counts[onlyWeRefused])
		}
	}
	t.Logf("%d calls agree, both refuse %d, and only we refuse %d", total[agreed], total[bothRefused], total[onlyWeRefused])
}

func TestRefusedEntriesAreRefused(t *testing.T) {
	t.Parallel()
	p, r := newPair(t), rand.New(rand.NewPCG(*seed, 0))
	for _, s := range signatures(p) {
		if s.class() != "refused" {
			continue
		}
		var arguments []string
		for _, param := range s.params {
			arguments = append(arguments, "coalesce("+edge(r, param)+")")
		}
		if got := ask(t, p.ours, "SELECT "+s.call(arguments)); got.err == nil || got.err.Code != "0A000" {
			t.Errorf("%v gives %v", s, got)
		}
	}
}

// mayRefuse reports whether most of the edges are beyond what we do with an entry.
func mayRefuse(s signature) bool {
	switch s.name {
	case "@>", "<@", "&&", "array_position", "array_remove":
		return s.params[0] == "numeric[]"
	case "to_date", "to_timestamp":
		return true // most texts are no formats, and package pgfunc tries those that are
	case "to_char":
		return s.params[0] == "float8" // likewise
	case "json_object_agg", "jsonb_object_agg":
		return s.params[0] == "jsonb" // which PostgreSQL takes for a key only if there are no rows
	case "array_to_json":
		return len(s.params) == 2
	}
	return false
}

// Of equal values that are spelled differently, an aggregate may give any.
var withoutTies = strings.NewReplacer("'0.00'", "'0'", "'{1.0}'", "'{1}'", "'-0'", "'0'", "'24 hours'", "'1 day'", "'30 days'", "'1 mon'", "'-1 mon 31 days'", "'1 day'")

// One of these decides the result of most aggregates.
var withoutExtremes = strings.NewReplacer("1e308", "7", "1e-308", "8", "3.4e38", "4", "NaN", "1.25", "Infinity", "3", "12345678901234567890123", "6")

// tryEntry sends all the calls that PostgreSQL answers in one query, unless we refuse that.
func (p *pair) tryEntry(s signature, r *rand.Rand, counts map[outcome]int) {
	params := s.params
	if s.variadic {
		params = append(slices.Clone(params), params[len(params)-1])
	}
	names := strings.Split("abcdefgh", "")[:len(params)]
	var tuples [][]string
	for range *calls {
		var tuple []string
		for _, t := range params {
			tuple = append(tuple, edge(r, t))
		}
		for place, values := range fitting[s.name] {
			if place < len(tuple) && params[place] == "text" && r.IntN(8) > 0 {
				tuple[place] = schema.QuoteText(pick(r, strings.Split(values, "|")...)) + "::text"
			}
		}
		tuples = append(tuples, tuple)
	}
	fromRows := func(tuples [][]string) string {
		rows := make([]string, len(tuples))
		for i, tuple := range tuples {
			rows[i] = "(" + strings.Join(append([]string{fmt.Sprint(i)}, tuple...), ", ") + ")"
		}
		return " FROM (VALUES " + strings.Join(rows, ", ") + ") v(" + strings.Join(append([]string{"n"}, names...), ", ") + ")"
	}
	if s.kind == "a" || s.kind == "w" || s.kind == "s" {
		for group := range slices.Chunk(slices.Concat(tuples, tuples), 4) {
			sql := "SELECT " + s.overRows(names, group[0], r) + withoutTies.Replace(fromRows(group[:1+r.IntN(len(group))]))
			if r.IntN(4) > 0 {
				sql = withoutExtremes.Replace(sql)
			}
			p.count(counts, sql, ask(p.t, p.theirs, sql))
		}
		return
	}
	for _, write := range []func([][]string) string{
		func(tuples [][]string) string { return "SELECT n, " + s.call(names) + fromRows(tuples) },
		func(tuples [][]string) string {
			var items []string
			for _, tuple := range tuples {
				items = append(items, s.call(tuple))
			}
			return "SELECT " + strings.Join(items, ", ")
		},
	} {
		var answered [][]string
		for _, tuple := range tuples {
			if s.mayBeHuge(tuple) {
				continue
			}
			sql := write([][]string{tuple})
			if theirs := ask(p.t, p.theirs, sql); theirs.err == nil {
				answered = append(answered, tuple)
			} else if counts[bothRefused] < *calls/2 {
				p.count(counts, sql, theirs)
			}
		}
		p.tryTogether(counts, answered, write)
		tuples = tuples[:len(tuples)/3]
	}
}

func (p *pair) tryTogether(counts map[outcome]int, tuples [][]string, write func([][]string) string) {
	if len(tuples) == 0 {
		return
	}
	sql := write(tuples)
	if theirs := ask(p.t, p.theirs, sql); len(tuples) == 1 {
		p.count(counts, sql, theirs)
	} else if theirs.same(ask(p.t, p.ours, sql), false) {
		counts[agreed] += len(tuples)
	} else {
		p.tryTogether(counts, tuples[:len(tuples)/2], write)
		p.tryTogether(counts, tuples[len(tuples)/2:], write)
	}
}

// count also fails the test if we answer where the values are an error to PostgreSQL.
func (p *pair) count(counts map[outcome]int, sql string, theirs answer) {
	outcome := p.judge(sql, theirs, false)
	// PostgreSQL's average of floats overflows in a sum of squares that it has no use for.
	if counts[outcome]++; outcome == onlyTheyRefused && strings.HasPrefix(theirs.err.Code, "2") && !strings.Contains(sql, `"avg"`) {
		p.t.Errorf("%s\nPostgreSQL: %v\n        we: %v", sql, theirs, ask(p.t, p.ours, sql))
	}
}

// mayBeHuge reports whether a call could keep PostgreSQL busy for long.
func (s signature) mayBeHuge(arguments []string) bool {
	all := strings.Join(arguments, " ")
	hasAny := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(all, part) })
	}
	switch s.name {
	case "generate_series":
		return s.result != "int4" && s.result != "int8" && !hasAny("1000 hours", "30 days", "'1 mon'") || hasAny("infinity", "21474", "12345", "9007", "9223", "10240")
	case "repeat", "lpad", "rpad", "factorial":
		return hasAny("21474", "12345", "9007", "9223")
	}
	return false
}

// overRows writes the call of an aggregate or a window function. What must be a constant is taken from a row.
func (s signature) overRows(names, constants []string, r *rand.Rand) string {
	arguments := slices.Clone(names)
	switch {
	case s.kind == "s" && len(names) > 1, s.name == "ntile":
		arguments[0] = constants[0]
	case s.name == "string_agg":
		arguments[1] = constants[1]
	}
	switch call := s.call(arguments); {
	case s.kind == "s":
		return strings.TrimSuffix(call, ")") + []string{")", " DESC)"}[r.IntN(2)]
	case s.kind == "w" || r.IntN(3) == 0:
		return "n, " + call + " OVER (ORDER BY n)"
	case len(names) == 0:
		return s.name + "(*)"
	default:
		return strings.TrimSuffix(call, ")") + " ORDER BY n)" + []string{"", "", " FILTER (WHERE n > 0)"}[r.IntN(3)]
	}
}

// TestManualListsWhatIsRefused keeps a part of the manual equal to the table.
func TestManualListsWhatIsRefused(t *testing.T) {
	refusals, list := dialect.Refusals(), "| Refused | Instead |\n|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(dialect.RefusedTypes)) {
		instead := "use " + dialect.RefusedTypes[name]
		refusals[instead] = append(refusals[instead], "::"+name)
	}
	for _, instead := range slices.SortedFunc(maps.Keys(refusals), func(a, b string) int { return strings.Compare(refusals[a][0], refusals[b][0]) }) {
		list += fmt.Sprintf("| `%s` | %s |\n", strings.Join(refusals[instead], "`, `"), strings.ReplaceAll(instead, "*", `\*`))
	}
	page, err := os.ReadFile("../../../../docs/postgres-sql.md")
	if err != nil || !strings.Contains(string(page)+"\n", list+"\n") {
		t.Errorf("docs/postgres-sql.md must have this table (%v):\n%s", err, list)
	}
}
