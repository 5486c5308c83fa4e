package pgfunc

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

var (
	seed  = flag.Uint64("seed", 1, "of the random arguments")
	calls = flag.Int("calls", 300, "of each function, in each zone if it has one")
	shown = flag.Int("refusals", 0, "how many to show of each function")
)

var testZones = []string{"Europe/London", "UTC", "Australia/Lord_Howe", "America/Sao_Paulo"}

// failed starts an answer that is a SQLSTATE.
const failed = "error "

func TestAgainstPostgres(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), clustertest.Postgres(t)+"&default_query_exec_mode=exec")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close(t.Context()) }()
	for _, f := range Functions {
		// The other parts are tried as what they are parts of, by the translator's tests.
		name, _, _ := f.Parts()
		if name[0] != '_' || otherSQL[name] != "" {
			t.Run(strings.TrimPrefix(f.Name, "hitherto_pg_"), func(t *testing.T) { testFunction(t, conn, f) })
		}
	}
	t.Run("_sort_key", func(t *testing.T) { testSortKey(t, conn) })
	t.Run("zones", func(t *testing.T) { testZoneNames(t, conn) })
}

func ask(t *testing.T, conn *pgx.Conn, sql string, args ...any) []string {
	t.Helper()
	rows, _ := conn.Query(t.Context(), sql, args...)
	answers, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return answers
}

// testFunction allows an error where PostgreSQL has an answer, but not often.
func testFunction(t *testing.T, conn *pgx.Conn, f *Function) {
	name, params, result := f.Parts()
	g := generator{rand.New(rand.NewPCG(*seed, uint64(crc32.ChecksumIEEE([]byte(f.Signature)))))}
	ask(t, conn, fmt.Sprintf(`CREATE OR REPLACE FUNCTION pg_temp.try(a text[]) RETURNS text LANGUAGE plpgsql AS $$
		BEGIN RETURN coalesce(to_json(%s)::text, 'null'); EXCEPTION WHEN OTHERS THEN RETURN '%s' || SQLSTATE; END $$`,
		callSQL(name, params, result), failed))
	zones := testZones[:1]
	if f.Zoned {
		zones = testZones
	}
	var answered, refused, wrong int
	for _, zone := range zones {
		cases := make([][]string, *calls)
		for i := range cases {
			cases[i] = g.arguments(name, params, result)
		}
		all, _ := json.Marshal(cases)
		ask(t, conn, "SELECT set_config('TimeZone', $1, false)", zone)
		const tryEach = "SELECT pg_temp.try(ARRAY(SELECT json_array_elements_text(c))) " +
			"FROM json_array_elements($1::json) c"
		for i, want := range ask(t, conn, tryEach, string(all)) {
			got, err := callWithTexts(t, f, zone, cases[i])
			e, _ := errors.AsType[*Error](err)
			switch isError := strings.HasPrefix(want, failed); {
			case err != nil && (e == nil || e.State == internalError), err == nil && (isError || !sameJSON(got, want)):
				if wrong++; wrong <= 8 {
					t.Errorf("%s in %s of %q: got %s, %v; want %s", f.Signature, zone, cases[i], got, err, want)
				}
			case err == nil:
				answered++
			case !isError:
				if refused++; refused <= *shown {
					t.Logf("%q is %s, and refused: %v", cases[i], want, err)
				}
			}
		}
	}
	if answered < *calls/20 || refused > answered/4 {
		t.Errorf("%s: %d answers agree, and %d that PostgreSQL gives are refused", f.Signature, answered, refused)
	}
}

func sameJSON(got, want string) bool {
	var value any
	if json.Unmarshal([]byte(want), &value) != nil {
		return false
	}
	respelled, _ := json.Marshal(value)
	return got == string(respelled)
}

// otherSQL has the calls that are not written name(arguments).
var otherSQL = map[string]string{
	"_object_values":      "(SELECT value FROM %[2]s_each(%[1]s))",
	"_object_values_text": "(SELECT value FROM %[2]s_each_text(%[1]s))",
}

// callSQL gives a text, or an array of them, from the texts a[1], a[2] and so on. An array comes as JSON.
func callSQL(name string, params []string, result string) string {
	var args []string
	for i, param := range params {
		arg := fmt.Sprintf("a[%d]", i+1)
		if typeOf(param).List {
			arg = "ARRAY(SELECT json_array_elements_text(" + arg + "::json))"
		}
		args = append(args, arg+"::"+param)
		if strings.Contains(name, "extract_path") && i == 1 {
			args[i] = "VARIADIC " + args[i]
		}
	}
	call := fmt.Sprintf("pg_catalog.%q(%s)", name, strings.Join(args, ", "))
	switch {
	case otherSQL[name] != "":
		call = fmt.Sprintf(otherSQL[name], strings.Join(args, ", "), params[0])
	case name == "::":
		call = args[0] + "::" + result
	case !isLetter(name[0]):
		call = "(" + strings.Join(args[:len(args)-1], "") + " " + name + " " + args[len(args)-1] + ")"
	}
	switch {
	case strings.HasPrefix(result, "setof "):
		return "ARRAY(SELECT item::text FROM " + call + " AS items(item))"
	case typeOf(result).List:
		return call + "::text[]"
	}
	return call + "::text"
}

// callWithTexts answers in JSON.
func callWithTexts(t *testing.T, f *Function, zone string, texts []string) (string, error) {
	location, _ := LoadZone(zone)
	_, params, result := f.Parts()
	var args []Value
	if f.Zoned {
		args = append(args, Value{Text: zone})
	}
	for i, text := range texts {
		v, err := valueOf(params[i], text, location)
		if err != nil {
			t.Fatalf("the argument %q: %v", text, err)
		}
		args = append(args, v)
	}
	v, err := f.Call(args)
	if err != nil {
		return "", err
	}
	answer, err := textOf(result, v, location)
	encoded, _ := json.Marshal(answer)
	return string(encoded), err
}

func cast(from, to string, v Value, zone *time.Location) (Value, error) {
	i := slices.IndexFunc(Functions, func(f *Function) bool { return f.Signature == "::("+from+") "+to })
	if Functions[i].Zoned {
		return Functions[i].Call([]Value{{Text: zone.String()}, v})
	}
	return Functions[i].Call([]Value{v})
}

func valueOf(typ, text string, zone *time.Location) (v Value, err error) {
	switch t := typeOf(typ); {
	case t.List:
		var items []*string
		err = json.Unmarshal([]byte(text), &items)
		for _, item := range items {
			v.Items = append(v.Items, Value{Null: item == nil, Text: *cmp.Or(item, new(string))})
		}
		return v, err
	case t.Kind == TextKind:
		return Value{Text: text}, nil
	}
	return cast("text", typ, Value{Text: text}, zone)
}

func textOf(typ string, v Value, zone *time.Location) (any, error) {
	switch t := typeOf(typ); {
	case v.Null:
		return nil, nil
	case t.List:
		items := []any{}
		for _, item := range v.Items {
			text, err := textOf(strings.TrimSuffix(strings.TrimPrefix(typ, "setof "), "[]"), item, zone)
			if items = append(items, text); err != nil {
				return nil, err
			}
		}
		return items, nil
	case t.Kind == BoolKind:
		return strconv.FormatBool(v.Word != 0), nil
	case t.Kind == IntKind:
		return strconv.FormatInt(v.Word, 10), nil
	case t.Kind == TextKind:
		return v.Text, nil
	}
	v, err := cast(typ, "text", v, zone)
	return v.Text, err
}

func testSortKey(t *testing.T, conn *pgx.Conn) {
	g := generator{rand.New(rand.NewPCG(*seed, 0))}
	docs := make([]string, 5**calls)
	for i := range docs {
		docs[i] = g.json(g.IntN(3))
	}
	f := Functions[slices.IndexFunc(Functions, func(f *Function) bool {
		return f.Signature == "_sort_key(jsonb) text"
	})]
	var last struct{ rank, doc, key string }
	for i, line := range ask(t, conn,
		"SELECT rank() OVER (ORDER BY d::jsonb) || ' ' || d FROM unnest($1::text[]) d ORDER BY d::jsonb", docs) {
		rank, doc, _ := strings.Cut(line, " ")
		key, err := f.Call([]Value{{Text: doc}})
		if err != nil || i > 0 && (key.Text < last.key || (key.Text == last.key) != (rank == last.rank)) {
			t.Fatalf("%s has rank %s and key %q; %s has rank %s and key %q, %v",
				last.doc, last.rank, last.key, doc, rank, key.Text, err)
		}
		last.rank, last.doc, last.key = rank, doc, key.Text
	}
}

func testZoneNames(t *testing.T, conn *pgx.Conn) {
	const at, format = "2026-07-01 12:00:00+00", "YYYY-MM-DD HH24:MI:SS TZ OF"
	moment, _ := readInstant(time.UTC, at, time.Time{})
	names := ask(t, conn, "SELECT lower(name) FROM pg_timezone_names WHERE name !~ '^(posix|right|localtime)'")
	for _, name := range append(names, "-5", "5.5", "0", "+3", "UTC+3", "gmt-02:00", "<+03>-03", "+05:30", "ABC3",
		"Etc/GMT+3") {
		ask(t, conn, "SELECT set_config('TimeZone', $1, false)", name)
		want := ask(t, conn, "SELECT to_char($1::timestamptz, $2)", at, format)[0]
		zone, err := LoadZone(name)
		if err != nil {
			t.Error(err)
		} else if got, _ := formatInstant(zone, moment, format); got != want {
			t.Errorf("in %s: got %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"", "Local", "Mars/Olympus", "../UTC", "Europe", "UTC+", "NaN"} {
		if _, err := LoadZone(name); err == nil {
			t.Errorf("%q is taken for a zone", name)
		}
	}
	known := ask(t, conn, "SELECT abbrev FROM pg_timezone_abbrevs")
	for name := range abbreviations {
		if !slices.Contains(known, name) {
			t.Errorf("PostgreSQL has no %s", name)
		}
	}
	for _, name := range known {
		for _, wall := range []string{"1950-07-01 00:00:00", "2026-01-01 00:00:00", "2026-07-01 00:00:00"} {
			if got, err := Parse("timestamptz", wall+" "+name, "UTC", time.Time{}); err == nil {
				want := ask(t, conn, "SELECT ($1::timestamptz AT TIME ZONE 'UTC') || '+00'", wall+" "+name)[0]
				if got != want {
					t.Errorf("%s %s: got %s, want %s", wall, name, got, want)
				}
			}
		}
	}
}
