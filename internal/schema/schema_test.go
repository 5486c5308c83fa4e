package schema_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

func table(t *testing.T, definition string) *schema.Table {
	t.Helper()
	parsed, err := statement.ParseTable("CREATE TABLE t "+definition, 1, 1)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestDefinitionReadsBackAsItIs(t *testing.T) {
	for definition, kind := range map[string]schema.Kind{
		`("a ""b""" TEXT NOT NULL CHECK ("a ""b""" <> 'it''s'), j JSON)`:               schema.Reference,
		`(s TEXT, ts TIMESTAMPTZ) WITH (source = 's', time = 'ts', retain = '36h')`:    schema.Log,
		`(s TEXT, k BIGINT, PRIMARY KEY (s, k)) WITH (source = 's', order = 'k, s')`:   schema.Owned,
		`(s TEXT, k TEXT PRIMARY KEY) WITH (source = 's', sources = 'a%', tree = 'k')`: schema.Shared,
	} {
		first := table(t, definition)
		again, err := statement.ParseTable(first.SQL(), 1, 1)
		if err != nil || !reflect.DeepEqual(again, first) || first.Kind() != kind {
			t.Errorf("%s is a %s table, and reads back as %+v, %v", first.SQL(), first.Kind(), again, err)
		}
	}
}

func TestDefinitionsThatAreRefused(t *testing.T) {
	for want, change := range map[string]func(*schema.Table){
		"must not start with _":     func(t *schema.Table) { t.Name = "_t" },
		"is not printable":          func(t *schema.Table) { t.Columns[0].Name = "a\n" },
		"is reserved":               func(t *schema.Table) { t.Columns[0].Name = "_SEQ" },
		"already a column":          func(t *schema.Table) { t.Columns[0].Name = "N" },
		"cannot be in a key":        func(t *schema.Table) { t.Key = []int{2} },
		"must be TEXT":              func(t *schema.Table) { t.Source = 1 },
		"must be TIMESTAMPTZ":       func(t *schema.Table) { t.Time = 1 },
		"needs the time option":     func(t *schema.Table) { t.Retain = time.Hour },
		"must list exactly its key": func(t *schema.Table) { t.Key, t.Order = []int{0}, schema.Order{1} },
		"needs a source column":     func(t *schema.Table) { t.Sources = "a%" },
	} {
		changed := table(t, "(s TEXT, n BIGINT, j JSON)")
		if change(changed); !strings.Contains(fmt.Sprint(changed.Validate()), want) {
			t.Errorf("got %v, want %s", changed.Validate(), want)
		}
	}
}

func TestRules(t *testing.T) {
	rules := table(t, `(s TEXT, k BIGINT, a BIGINT NOT NULL, b BIGINT CHECK (b < a OR b IN (7, 9)), PRIMARY KEY (s, k))
		WITH (source = 's', sources = 'w_b%')`).Rules("")
	var null schema.Value
	text, n := schema.TextValue, schema.IntValue
	for _, c := range []struct {
		row     []schema.Value
		deleted bool
		want    string
	}{
		{[]schema.Value{text(""), n(1), n(2), n(1)}, false, "0 a source name cannot be empty"},
		{[]schema.Value{text("wéb1"), n(1), n(2), n(7)}, false, "-1 <nil>"},
		{[]schema.Value{text("wéb1"), n(1), n(2), null}, false, "-1 <nil>"},
		{[]schema.Value{text("db"), n(1), n(2), n(1)}, false, `0 source "db" may not write here`},
		{[]schema.Value{null, n(1), n(2), n(1)}, true, "0 the row names no source"},
		{[]schema.Value{text("web"), null, n(2), n(1)}, true, "1 a key column needs a value"},
		{[]schema.Value{text("web"), n(1), null, n(1)}, false, "2 a NOT NULL column needs a value"},
		{[]schema.Value{text("web"), n(1), null, n(8)}, true, "-1 <nil>"},
		{[]schema.Value{text("web"), n(1), n(2), n(8)}, false, `3 "8" fails CHECK`},
	} {
		column, err := rules.Check(c.row, c.deleted)
		if got := fmt.Sprint(column, " ", err); !strings.HasPrefix(got, c.want) {
			t.Errorf("%v: got %s, want %s", c.row, got, c.want)
		}
	}
}

// ascending has some values of each type, in their order.
var ascending = map[schema.Type][]schema.Value{
	schema.Boolean: {{}, schema.BoolValue(false), schema.BoolValue(true)},
	schema.BigInt:  {{}, schema.IntValue(math.MinInt64), schema.IntValue(0), schema.IntValue(math.MaxInt64)},
	schema.Double: {
		{}, schema.FloatValue(math.Inf(-1)), schema.FloatValue(-1), schema.FloatValue(1e-9),
		schema.FloatValue(math.Inf(1)),
		schema.FloatValue(math.NaN()),
	},
	schema.Text: {
		{}, schema.TextValue(""), schema.TextValue("\x01\"\\\n"), schema.TextValue("Z"), schema.TextValue("é"),
	},
	schema.Timestamp: {{}, schema.TimeValue(time.Time{}), schema.TimeValue(time.Unix(0, 1000))},
	schema.JSON:      {{}, {Type: schema.JSON, Bytes: []byte("[1]")}, {Type: schema.JSON, Bytes: []byte("{}")}},
}

func TestValuesAreOrderedAndPrintAsJSON(t *testing.T) {
	for kind, values := range ascending {
		rows := schema.NewBatch(schema.NewTable("t", schema.Column{Type: kind}))
		for _, v := range values {
			if rows.Append([]schema.Value{v}, false); !json.Valid(v.AppendJSON(nil)) {
				t.Errorf("%s is not JSON", v.AppendJSON(nil))
			}
		}
		for i, a := range values {
			for j, b := range values {
				want := cmp.Compare(i, j)
				if schema.Compare(a, b) != want || (schema.Order{0}).Compare(rows, i, rows, j) != want {
					t.Errorf("%v and %v are out of order", a, b)
				}
			}
		}
	}
}

// TestVectorsAgreeWithSlices appends to a vector in every way, and encodes it.
func TestVectorsAgreeWithSlices(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, kind := range slices.Sorted(maps.Keys(ascending)) {
		values, definition := ascending[kind], schema.NewTable("t", schema.Column{Type: kind})
		from := schema.NewBatch(definition)
		for _, v := range values {
			from.Append([]schema.Value{v}, false)
		}
		for range 200 {
			rows, want := schema.NewSmallBatch(definition, 2), []schema.Value{}
			for range 5 {
				switch i, j := random.IntN(len(values)), random.IntN(len(values)); random.IntN(3) {
				case 0:
					rows.Append(values[i:i+1], false)
					want = append(want, values[i])
				case 1:
					rows.AppendRange(from, min(i, j), max(i, j))
					want = append(want, values[min(i, j):max(i, j)]...)
				default:
					rows.AppendRows(from, []int32{int32(i), int32(j)})
					want = append(want, values[i], values[j])
				}
			}
			decoded := schema.NewBatch(definition)
			err := codec.DecodeBatch(decoded, codec.AppendBatch(nil, rows), 1)
			if err != nil || decoded.Len() != len(want) {
				t.Fatalf("%v gave %d rows, %v", want, decoded.Len(), err)
			}
			for i, v := range want {
				got := decoded.Row(i, make([]schema.Value, 1))[0]
				if got.Key() != v.Key() || rows.Column(0).At(i).Key() != v.Key() {
					t.Fatalf("value %d of %v is %v", i, want, got)
				}
			}
		}
	}
}

func TestNegationAndRangesAgreeWithEvaluation(t *testing.T) {
	random, order := rand.New(rand.NewPCG(1, 1)), schema.Order{0, 1}
	for range 2000 {
		var tests []schema.Predicate
		for range 1 + random.IntN(3) {
			op := schema.Eq + schema.Op(random.IntN(6))
			tests = append(tests,
				schema.Against(schema.Ref{Column: random.IntN(2)}, op, schema.IntValue(random.Int64N(3))))
		}
		all := schema.AllOf(tests...)
		negated := all.Not()
		keys, exact := order.RangeOf(tests)
		for i := range int64(9) {
			row := schema.Key{schema.IntValue(i / 3), schema.IntValue(i % 3)}
			passes := all.Eval(row) == schema.True
			if passes && !keys.Has(row) || exact && !passes && keys.Has(row) {
				t.Fatalf("%+v gave the range %+v, which is wrong for %v", tests, keys, row)
			}
			if row[i%2] = (schema.Value{}); negated.Eval(row) != -all.Eval(row) {
				t.Fatalf("%+v and its negation disagree on %v", tests, row)
			}
		}
	}
}

func TestLikeAgreesWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	some := func(letters ...string) (text string) {
		for range random.IntN(6) {
			text += letters[random.IntN(len(letters))]
		}
		return text
	}
	for range 3000 {
		text, pattern := some("a", "é", "%"), some("a", "é", "%", "_")
		want := regexp.MustCompile("^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$").
			MatchString(text)
		if schema.Matches([]byte(text), []byte(pattern)) != want {
			t.Fatalf("%q LIKE %q should be %t", text, pattern, want)
		}
	}
}

func TestTimes(t *testing.T) {
	chicago, err := time.LoadLocation("America/Chicago")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"2006-03-15": "2006-03-15T06:00:00Z", "2006-03-15T14:20:05.1234567Z": "2006-03-15T14:20:05.123456Z",
		"2004-02-29 23:00:00-0130": "2004-03-01T00:30:00Z", "0001-01-01T00:00:00Z": "0001-01-01T00:00:00Z",
		// The clocks skip the one, and repeat the other.
		"2006-04-02 02:30:00": "2006-04-02T08:30:00Z", "2006-10-29 01:30:00": "2006-10-29T07:30:00Z",
		"2006-02-29": "", "2006-03-15 24:00:00": "", "2006-03-15 14:20": "", "2006-03-15 14:20:05+16": "",
		"0000-01-01": "",
		"99x9-01-01": "", "x999-01-01": "",
	} {
		v, ok := schema.StringLiteralIn(text, schema.Timestamp, schema.ClocksOf(chicago))
		if ok != (want != "") || ok && v.String() != want {
			t.Errorf("%s gave %v, %t", text, v, ok)
		}
	}
}

func TestExpiriesRemoveOnlyEarlierUploads(t *testing.T) {
	expiries := schema.Expiries{}.With(schema.Expiry{Seq: 3, Before: 10}, schema.Expiry{Seq: 5, Before: 20},
		schema.Expiry{Seq: 7, Before: 15})
	rows, removed := schema.NewBatch(table(t, "(ts TIMESTAMPTZ)")), ""
	for i, row := range [][2]int64{{4, 19}, {4, 20}, {5, 19}, {6, 14}, {7, 14}} {
		rows.Append([]schema.Value{{Type: schema.Timestamp, Word: row[1]}}, false)
		rows.Seqs().Words[i] = row[0]
		removed += fmt.Sprint(expiries.Remove(rows, i), " ")
	}
	if len(expiries) != 2 || removed != "true false false true false " {
		t.Errorf("%v removed %s", expiries, removed)
	}
}
