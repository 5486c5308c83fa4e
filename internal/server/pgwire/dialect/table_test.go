package dialect_test

import (
	"fmt"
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

// edges has values of each type, with | between them.
var edges = map[string]string{
	"bool":   "true|false",
	"int2":   "0|1|-1|2|7|-3|32767|-32768",
	"int4":   "0|1|-1|2|3|-2|5|12|31|33|-40|255|2147483647|-2147483648",
	"int8":   "0|1|-1|2|7|-7|10|20|64|10240|123456789012|9007199254740993|9223372036854775807|-9223372036854775808",
	"float4": "0|1|-1|0.1|2.5|-0.5|16777217|1e10|3.4e38|1e-38|NaN|Infinity|-Infinity",
	"float8": "0|-0|1|-1|0.5|-0.5|0.9996|2.5|3.5|-2.5|0.1|100|1e15|63988350421|1772355600.25|1e308|" +
		"-1e308|1e-308|NaN|Infinity|" +
		"-Infinity",
	"numeric": "0|0.00|1|-1|2|10|0.5|2.5|-2.5|1.10|0.001|99.995|-0.004|1234567.891|12345678901234567890123.5|" +
		"0.0000000000000000000123|NaN|Infinity",
	"text": `|a|b|abc|ABC|abcdef| a b  |a,b,,c|,|é|Straße|İǆ|e` + "\u0301x|a\nb|\u00a0a\t|" +
		`web_1|web\_1|a%|_b%|%|\|a\|.|^a|b*|(a)(x)?|[a-c]+|\w+|\s*$|\1-\&|g|i|12|-1.5e2| 7 |t|%s and ` +
		`%L|{a,NULL}|hex|base64|61ff|'|day|hour|epoch|week|UTC|Asia/Kolkata|YYYY-MM-DD HH24:MI|2026-03-29 01:30`,
	"bytea": `|a|\x00ff5c|\x` + strings.Repeat("6162", 40),
	"uuid":  "00000000-0000-0000-0000-000000000007|f0000000-0000-0000-0000-00000000000a",
	"date":  "2026-03-29|2026-10-25|2024-02-29|2026-01-31|1969-12-31|0001-02-01|9999-12-01|infinity|-infinity",
	"time":  "00:00|01:30|12:00:00.5|23:59:59.999999|24:00",
	"timestamp": "2026-03-29 01:30|2026-10-25 01:30|2026-04-05 01:45|2026-10-04 02:15|2024-02-29 " +
		"23:59:59.999999|1969-12-31 23:59:59.5|1800-01-01|infinity|-infinity",
	"timestamptz": "2026-03-29 00:59:59Z|2026-10-25 00:30Z|2026-10-25 01:30Z|2026-04-04 14:45Z|2026-01-31 " +
		"09:00|1969-12-31 23:59:59.5Z|1800-01-01|infinity|-infinity",
	"interval": "0|1 day|24 hours|-1 day|1 mon|30 days|15 min|1 day -1 hour|-1 year 2 mons -3 days " +
		"04:05:06.789|1000 hours|1 us|-1 mon 31 days",
	"json": `null|1|1.50|"a"|true|[]|[1, "a", null, [2]]|{}|{"b": 1, "a": {"b": [1, 2]}, "": ` +
		`null}|{"a":1,"a":2}`,
	"jsonb": `null|1|1.0|10|9|"a"|"12"|true|[]|[1, "a", null, [2]]|["a"]|{}|{"b": 1, "a": {"b": [1, 2]}, "": ` +
		`null}|{"b": 1.0}`,
	"text[]":    `{}|{a}|{a,b}|{b,a,a}|{a,b,0}|{NULL}|{a,NULL}|{"","x y"}`,
	"int4[]":    "{}|{1}|{1,2}|{2,1,1}|{NULL}|{1,NULL,3}",
	"float8[]":  "{}|{0.5}|{0,0.25,1}|{NaN,1e20}",
	"numeric[]": "{}|{1}|{1.0}|{10,9.50}|{9,NULL}",
}

const (
	units    = "day|hour|minute|week|month|year|second"
	patterns = `a|b*|^a|(a)(x)?|[a-c]+|\w+|\s*$|(b+?)|.|^(.*),(.*)$|[^,]+|(?i)B|\d+|a.b|x*|(?:ab)+`
	flags    = "|i|g|gi|n|s"
)

// fitting has, by the places of some functions' arguments, values that make more sense there than most edges.
var fitting = map[string]map[int]string{
	"date_trunc": {0: units, 2: "UTC|Asia/Kolkata"}, "date_part": {0: units + "|epoch|dow"},
	"extract":       {0: units + "|epoch|dow"},
	"make_interval": {0: "0|1|-40", 2: "0|2|-1", 6: "0|1.5|-2.5|1e6"},
	"timezone":      {0: "UTC|Asia/Kolkata|PST|UTC+3"}, "make_timestamptz": {6: "UTC|Asia/Kolkata"},
	"to_char": {1: "YYYY-MM-DD HH24:MI:SS|Dy, DD Mon|999D99|FM990.0"}, "encode": {1: "hex|base64"},
	"decode": {1: "hex|base64"}, "convert_to": {1: "UTF8"},
	"~": {1: patterns}, "~*": {1: patterns}, "!~": {1: patterns}, "!~*": {1: patterns}, "substring": {1: patterns},
	"regexp_count":  {1: patterns},
	"regexp_substr": {1: patterns}, "regexp_like": {1: patterns, 2: flags}, "regexp_match": {1: patterns, 2: flags},
	"regexp_matches": {1: patterns, 2: flags},
	"regexp_replace": {1: patterns, 3: flags}, "regexp_split_to_array": {1: patterns, 2: flags},
	"regexp_split_to_table": {1: patterns, 2: flags},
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
		SELECT proname, CASE WHEN aggkind IN ('o', 'h') THEN 's' ELSE prokind END,
			proargtypes::oid[], prorettype, provariadic, proretset, provolatile
		FROM pg_proc LEFT JOIN pg_aggregate ON aggfnoid = oid WHERE pronamespace = 'pg_catalog'::regnamespace
		UNION ALL SELECT oprname, 'o', array_remove(ARRAY[oprleft, oprright], 0),
			oprresult, 0, false, 'i' FROM pg_operator
		UNION ALL SELECT '::', 'c', ARRAY[castsource], casttarget, 0, false, 'i'
		FROM pg_cast WHERE castsource <> casttarget
		UNION SELECT '::', 'c', ARRAY[a.oid], b.oid, 0, false, 'i' FROM pg_type a, pg_type b
			WHERE (a.typname = 'text') <> (b.typname = 'text') AND 'p' NOT IN (a.typtype, b.typtype))
	SELECT name, kind, (SELECT coalesce(string_agg(typname, ' ' ORDER BY n), '')
		FROM unnest(params) WITH ORDINALITY p(oid, n) JOIN pg_type USING (oid)),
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
			s := signature{
				name: row[0], kind: row[1], result: concrete(row[3]), variadic: row[4] == "t", setOf: row[5] == "t",
				volatile: row[6] == "t",
			}
			for name := range strings.FieldsSeq(row[2]) {
				s.params = append(s.params, concrete(name))
			}
			if last := len(s.params) - 1; s.variadic {
				s.params[last] = strings.TrimSuffix(s.params[last], "[]")
			}
			if !slices.ContainsFunc(s.params, func(t string) bool { return edges[t] == "" }) &&
				(s.kind != "c" || edges[s.result] != "") {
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
		return fmt.Sprintf("%s(%s) WITHIN GROUP (ORDER BY %s)",
			s.name, strings.Join(arguments[:last], ", "), arguments[last])
	}
	return fmt.Sprintf(`pg_catalog.%q(%s)`, s.name, strings.Join(arguments, ", "))
}

func engineNames(t *testing.T, sql string) (names []string) {
	e, err := engine.Open(engine.Config{MemoryBytes: 1 << 30, ScratchDir: t.TempDir(), SpillBytes: 1 << 30})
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
	shared := append(engineNames(t,
		"SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type <> 'pragma'"), "::")
	checked := 0
	for _, s := range signatures(p) {
		// With no arguments, this one is the rows of a view.
		if slices.Contains(shared, s.name) && s.name != "pg_timezone_names" {
			if checked++; s.class() == "" {
				t.Errorf("the table lacks %v", s)
			}
		}
	}
	for _, row := range ask(t, p.theirs, "SELECT DISTINCT proname FROM pg_proc WHERE 'oid'::regtype = "+
		"ANY (proargtypes) OR 'regclass'::regtype = ANY (proargtypes)").rows {
		if slices.Contains(shared, row[0]) && !slices.Contains(dialect.Names(), row[0]) {
			t.Errorf("the table lacks %s, which takes an OID", row[0])
		}
	}
	for _, name := range engineNames(t,
		"SELECT DISTINCT lower(type_name) FROM duckdb_types() WHERE NOT contains(type_name, ' ')") {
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

// asksAboutServer has the functions whose answers are rightly our own. The questions compare what can be of them.
var asksAboutServer = strings.Fields(
	`version now transaction_timestamp statement_timestamp clock_timestamp current_database current_user session_user
	pg_backend_pid current_setting current_schemas pg_my_temp_schema pg_encoding_to_char
	to_regclass to_regtype to_regnamespace to_regproc pg_get_viewdef
	pg_get_serial_sequence pg_partition_ancestors`)

// usable returns the signatures that the table translates, and that give both systems the same to answer.
func usable(p *pair) []signature {
	return slices.DeleteFunc(signatures(p), func(s signature) bool {
		class := s.class()
		return class == "" || class == "refused" || s.volatile || slices.Contains(asksAboutServer, s.name) ||
			strings.HasPrefix(s.name, "has_")
	})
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
		got := ask(t, p.ours, "SELECT "+s.call(arguments))
		if got.err == nil || got.err.Code != "0A000" {
			t.Errorf("%v gives %v", s, got)
		}
	}
}

// TestManualListsWhatIsRefused keeps a part of the manual equal to the table.
func TestManualListsWhatIsRefused(t *testing.T) {
	refusals, list := dialect.Refusals(), "| Refused | Instead |\n|---|---|\n"
	for _, name := range slices.Sorted(maps.Keys(dialect.RefusedTypes)) {
		instead := "use " + dialect.RefusedTypes[name]
		refusals[instead] = append(refusals[instead], "::"+name)
	}
	for _, instead := range slices.SortedFunc(maps.Keys(refusals), func(a, b string) int {
		return strings.Compare(refusals[a][0], refusals[b][0])
	}) {
		list += fmt.Sprintf("| `%s` | %s |\n",
			strings.Join(refusals[instead], "`, `"), strings.ReplaceAll(instead, "*", `\*`))
	}
	page, err := os.ReadFile("../../../../docs/postgres-sql.md")
	if err != nil || !strings.Contains(string(page)+"\n", list+"\n") {
		t.Errorf("docs/postgres-sql.md must have this table (%v):\n%s", err, list)
	}
}
