package query_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

func awkwardValues(t schema.Type) []schema.Value {
	values := []schema.Value{{}}
	switch t {
	case schema.Boolean:
		values = append(values, schema.BoolValue(false), schema.BoolValue(true))
	case schema.BigInt:
		for _, i := range []int64{math.MinInt64, -1, 0, 1<<53 + 1, math.MaxInt64} {
			values = append(values, schema.IntValue(i))
		}
	case schema.Double:
		for _, f := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 0, 0.1, 1e300} {
			values = append(values, schema.FloatValue(f))
		}
	case schema.Timestamp:
		for _, micros := range []int64{-62135596800e6, -1, 0, 1142454005123456} {
			values = append(values, schema.TimeValue(time.UnixMicro(micros)))
		}
	default:
		for _, s := range []string{
			"", "a", "A", "ab", "é", "éb", "a\nb", "a\x00", "%", "_", "a%", "%b", "_b", "%a%b", "__", `a\`, `\%`,
			"%_", "😀", "\uffff", strings.Repeat("é", 300),
		} {
			values = append(values, schema.TextValue(s))
		}
	}
	return values
}

// TestEvaluatorAgreesWithEngine evaluates random predicates in Go, and by the engine on files
// of several stages, whose statistics it uses to skip rows.
func TestEvaluatorAgreesWithEngine(t *testing.T) {
	dbtest.ForSeeds(t, func(t *testing.T, r *rand.Rand) {
		h := open(t, db.Options{},
			"CREATE TABLE t (b BOOLEAN, i BIGINT, f DOUBLE, f2 DOUBLE, ts TIMESTAMPTZ, s TEXT, s2 TEXT, id BIGINT)")
		table, err := h.Table("t")
		h.Must(err)
		id := len(table.Columns) - 1
		var rows [][]schema.Value
		for upload, size := range []int{60, 1, 1, 2, 2, 3, 3} {
			text := ""
			for range size {
				row, fields := make([]schema.Value, id), fmt.Sprintf(`{"id":%d`, len(rows))
				for i := range row {
					row[i] = dbtest.Pick(r, awkwardValues(table.Columns[i].Type)...)
					fields += fmt.Sprintf(",%q:%s", table.Columns[i].Name, row[i].AppendJSON(nil))
				}
				rows, text = append(rows, row), text+fields+"}\n"
			}
			if h.Send(db.UploadOptions{}, "t", text); upload < 6 {
				h.Flush(manifest.Sorted)
			}
		}
		for range 200 {
			p := randomPredicate(r, table, dbtest.Pick(r, 0, 0, 1, 2))
			var want []string
			for i, row := range rows {
				if p.Eval(row) == schema.True {
					want = append(want, fmt.Sprintf("[%d]", i))
				}
			}
			var request query.Request
			request.SQL = "SELECT id FROM t WHERE " + p.SQL(func(r schema.Ref) string {
				return table.Columns[r.Column].Name
			}, schema.Parameters(&request.Params)) + " ORDER BY id"
			a, err := h.Try(request)
			h.Must(err)
			if fmt.Sprint(a.Rows) != fmt.Sprint(want) {
				t.Fatalf("%s\nengine %v\n    Go %v", table.CheckSQL(p), a.Rows, want)
			}
		}
	})
}

func randomPredicate(r *rand.Rand, t *schema.Table, depth int) (p schema.Predicate) {
	column := schema.Ref{Column: r.IntN(len(t.Columns) - 1)}
	kind := t.Columns[column.Column].Type
	value := func() schema.Value { return dbtest.Pick(r, awkwardValues(kind)...) }
	compare := dbtest.Pick(r, schema.Eq, schema.Lt, schema.Gt)
	switch n := r.IntN(8); {
	case depth > 0:
		p = schema.AllOf(randomPredicate(r, t, depth-1), randomPredicate(r, t, depth-1))
	case n == 0:
		p = schema.Predicate{Op: schema.IsNull, Column: column}
	case n == 1:
		p = schema.InList(column, []schema.Value{value(), value(), value()})
	case n == 2 && t.Columns[column.Column+1].Type == kind:
		p = schema.Predicate{Op: compare, Column: column, Other: &schema.Ref{Column: column.Column + 1}}
	case n < 6 && kind == schema.Text:
		p = schema.Against(column, schema.Like, value())
	default:
		p = schema.Against(column, compare, value())
	}
	return dbtest.Pick(r, p, p.Not())
}

// TestLiteralsAgreeWithEngine covers the constants that the relevance analysis reads for itself.
func TestLiteralsAgreeWithEngine(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	check := func(literal string, v schema.Value, ok bool) {
		a, err := h.Try(query.Request{SQL: "SELECT $1 = " + literal, Params: []schema.Value{v}})
		if !ok || err != nil || a.Rows[0] != "[true]" {
			t.Errorf("%s was read as %v (%v): %v, %v", literal, v, ok, a.Rows, err)
		}
	}
	for _, text := range []string{
		"2006-03-15", "2004-02-29 14:20:05", "1500-03-15T14:20:05Z",
		"2006-03-15 14:20:05.1234567-06", "2006-03-15T14:20:05.5+05:30", "2006-03-15 00:00:00-0130",
	} {
		v, ok := schema.StringLiteral(text, schema.Timestamp)
		check("'"+text+"'", v, ok)
	}
	r := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		digits := fmt.Sprint(r.Int64N(1e14))
		point := r.IntN(len(digits))
		text := dbtest.Pick(r, "", "-") + digits[:point] + "." + digits[point:] + dbtest.Pick(r, "", "", "e-7")
		v, ok := schema.NumberLiteral(text, schema.Double)
		check(text, v, ok)
	}
}

// TestNaNSurvivesStatistics puts whole pages of NaN before and between numbers.
func TestNaNSurvivesStatistics(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{}, "CREATE TABLE t (a DOUBLE, b DOUBLE)",
		"INSERT INTO t SELECT if(i < 20000, 'NaN'::DOUBLE, i), if(i BETWEEN 5000 AND 25000, 'NaN'::DOUBLE, "+
			"i) FROM range(30000) r(i)")
	for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Authority} {
		h.Flush(stage)
		h.WantRows("SELECT count(*) FROM t WHERE a > 1e9", "[20000]")
		h.WantRows("SELECT count(*) FROM t WHERE a < 20010", "[10]")
		h.WantRows("SELECT count(*) FROM t WHERE b = 'NaN'", "[20001]")
		h.WantRows("SELECT min(a), max(a), min(b), max(b) FROM t", `[20000,"NaN",0,"NaN"]`)
		h.WantRows("SELECT b FROM t ORDER BY b DESC LIMIT 1", `["NaN"]`)
	}
}
