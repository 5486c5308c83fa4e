package db_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/testutil/dbtest"
)

// typed has some values of each type, in their order and as answers spell them, and pyarrow's name for the type.
var typed = []struct{ name, arrow, values string }{
	{"DECIMAL(4,4)", "decimal128(4, 4)", "-0.9999 -0.0001 0.0000 0.5000 0.9999"},
	{"DECIMAL(9,2)", "decimal128(9, 2)", "-9999999.99 -0.01 0.00 19.99 9999999.99"},
	{"DECIMAL(18,0)", "decimal128(18, 0)", "-999999999999999999 -1 0 9007199254740993 999999999999999999"},
	{"DECIMAL(19,1)", "decimal128(19, 1)", "-999999999999999999.9 -0.1 0.0 922337203685477580.8 999999999999999999.9"},
	{"DECIMAL(38,9)", "decimal128(38, 9)", "-99999999999999999999999999999.999999999 -18446744073.709551616 " +
		"-0.000000001 0.000000000 18446744073.709551615 99999999999999999999999999999.999999999"},
	{"DATE", "date32[day]", `"0001-01-01" "1582-10-10" "1969-12-31" "1970-01-01" "2024-02-29" "9999-12-31"`},
	{"UUID", "extension<arrow.uuid>", `"00000000-0000-0000-0000-000000000000" "00000000-0000-0000-8000-0000000000ff" ` +
		`"7fffffff-ffff-ffff-ffff-ffffffffffff" "80000000-0000-0000-0000-000000000000" ` +
		`"ffffffff-ffff-ffff-ffff-ffffffffffff"`},
	{"BYTEA", "binary", `"" "\\x00" "\\x00a\\x62" "NULL" "\\x5Cx41" "longer-than-twelve-bytes" "\\x80" "\\xFF\\xFF"`},
	{"BOOLEAN", "bool", "false true"},
	{"BIGINT", "int64", "-9223372036854775808 0 9223372036854775807"},
	{"DOUBLE", "double", "-1.5 0.1 1e+300"},
	{"TEXT", "string", `"" "\"\n\\" "NULL" "{a,b}" "é-and-more-than-twelve"`},
	{"TIMESTAMPTZ", "timestamp[us, tz=UTC]", `"0001-01-01T00:00:00Z" "2006-03-15T20:41:00.000001Z"`},
}

// typedRows returns the columns of a table with each of those and a list of each, and its rows as JSON.
// The first few have every value.
func typedRows(r *rand.Rand, count int) (columns string, rows [][]string) {
	rows, columns = make([][]string, count), "n BIGINT PRIMARY KEY"
	for n := range rows {
		rows[n] = []string{fmt.Sprint(n)}
	}
	for c, kind := range typed {
		columns += fmt.Sprintf(", c%d %s, l%[1]d %[2]s[]", c, kind.name)
		values := append(strings.Fields(kind.values), "null")
		for n := range rows {
			items := make([]string, r.IntN(5))
			if n == 9 && kind.name == "BOOLEAN" { // more than a page holds
				items = make([]string, 10_000)
			}
			for i := range items {
				items[i] = dbtest.Pick(r, values...)
			}
			list := "[" + strings.Join(items, ",") + "]"
			if r.IntN(6) == 0 && n != 9 {
				list = "null"
			}
			rows[n] = append(rows[n], values[n%len(values)], list)
		}
	}
	return columns, rows
}

func (h *harness) sendTyped(rows [][]string) {
	var text strings.Builder
	for _, row := range rows {
		text.WriteString(`{"n":` + row[0])
		for c := range typed {
			fmt.Fprintf(&text, `,"c%d":%s,"l%[1]d":%[3]s`, c, row[1+2*c], row[2+2*c])
		}
		text.WriteString("}\n")
	}
	h.Send(db.UploadOptions{}, "t", text.String())
}

func (h *harness) wantTyped(sql string, rows [][]string) dbtest.Answer {
	h.T.Helper()
	a := h.Query(sql)
	if len(a.Rows) != len(rows) {
		h.T.Fatalf("%s gave %d rows, want %d", sql, len(a.Rows), len(rows))
	}
	for n, row := range rows {
		if want := "[" + strings.Join(row, ",") + "]"; a.Rows[n] != want {
			h.T.Fatalf("%s\n got %.2000s\nwant %.2000s", sql, a.Rows[n], want)
		}
	}
	return a
}

func TestEveryTypeKeepsItsValues(t *testing.T) {
	dbtest.Parallel(t)
	columns, rows := typedRows(rand.New(rand.NewPCG(1, 1)), 400)
	h := open(t, db.Options{}, "CREATE TABLE t ("+columns+")")
	check := func() {
		t.Helper()
		h.wantTyped("SELECT * FROM t ORDER BY n", rows)
		h.Query("SELECT * FROM t WHERE n >= 0 AND n < 1")
		if a := h.wantTyped("SELECT * FROM t WHERE n >= 10 AND n < 90", rows[10:90]); !a.Answer.Stats.LookedUp {
			t.Error("it was no lookup")
		}
	}
	all := rows
	rows = all[:100]
	h.sendTyped(rows)
	h.Reopen()
	check()
	h.Flush(manifest.Sorted)
	rows = all
	h.sendTyped(rows[50:])
	h.Flush(manifest.Authority)
	h.sendTyped(rows[10:20])
	h, _ = h.restore(h.backup())
	check()
	h.Flush(manifest.Authority)

	h.Run("CREATE TABLE copy AS SELECT * FROM t WHERE n < 30")
	if a, b := h.Query("DESCRIBE copy").Rows[1:], h.Query("DESCRIBE t").Rows[1:]; !slices.Equal(a, b) {
		t.Errorf("the copy has %s, want %s", a, b)
	}
	h.wantTyped("SELECT * FROM copy ORDER BY n", rows[:30])

	// A table with no key finds the rows to delete by all their values.
	h.Flush(manifest.Sorted)
	h.Run("UPDATE copy SET n = n + 100 WHERE n < 20", "DELETE FROM copy WHERE n BETWEEN 105 AND 110 OR n < 100",
		"UPDATE copy SET n = n - 100")
	h.Flush(manifest.Authority)
	h.wantTyped("SELECT * FROM copy ORDER BY n", slices.Concat(rows[:5], rows[11:20]))
	t.Run("pyarrow", func(t *testing.T) { checkWithPyarrow(t, h, rows) })
}

// The engine and the store must read each way in which the pages of a large file are stored.
func TestEveryTypeFillsRowGroups(t *testing.T) {
	dbtest.Parallel(t)
	const rows = `SELECT n, DATE '0001-01-01' + (hash(n) % 3652059)::INT AS noise,
		DATE '2006-03-15' + n::INT // 99 AS d,
		if(n % 2 = 0, 9999999.99 - n % 977, -9999999.99)::DECIMAL(9,2) AS p, (n * n - 9e9::BIGINT)::DECIMAL(25,3) AS w,
		md5((n // 3)::TEXT)::UUID AS u, if(n % 5 > 0, range(n, n + n % 3), NULL) AS l,
		[DATE '1969-12-30' + n::INT % 4 * 1000, NULL] AS m FROM range(125000) r(n)`
	h := open(t, db.Options{}, "CREATE TABLE t WITH (order = 'w') AS "+rows)
	h.Flush(manifest.Sorted)
	h.Run("INSERT INTO t SELECT * FROM t WHERE n = 7")
	h.Flush(manifest.Authority)
	const sums = "SELECT count(*), sum(hash(n, noise, d, p, w, u, l, m)) FROM "
	h.WantRows(sums+"t", h.Query(sums + "(" + rows + " UNION ALL " + rows + " WHERE n = 7)").Rows[0])
	for _, sql := range []string{
		"SELECT u, min(noise), max(d), count(l) FROM %s WHERE w >= 6600000000 GROUP BY u ORDER BY u DESC LIMIT 3",
		"SELECT p, count(*) FROM %s WHERE d = '2009-08-20' AND p > 9999000 GROUP BY p ORDER BY p",
		"SELECT w, l, m FROM %s WHERE w > 6624000000 ORDER BY w",
	} {
		want := h.Query(fmt.Sprintf(sql, "("+rows+")")).Rows
		h.Query(fmt.Sprintf(sql, "t"))
		a := h.Query(fmt.Sprintf(sql, "t"))
		if len(want) == 0 || !slices.Equal(a.Rows, want) || !a.Answer.Stats.Series {
			t.Errorf("%s\n got %v, %+v\nwant %v", sql, a.Rows, a.Answer.Stats, want)
		}
	}
}

func TestWatchesFollowEveryType(t *testing.T) {
	dbtest.Parallel(t)
	const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	h := open(t, db.Options{},
		"CREATE TABLE t (id UUID, day DATE, price DECIMAL(20,2), n BIGINT, tags TEXT[], PRIMARY KEY (id, day))",
		"INSERT INTO t VALUES ('"+id+"', '2006-03-15', 0.1, 1, '{a}')")
	whole := h.Subscribe("SELECT id, tags, sum(price) FROM t GROUP BY ALL", "", 0)
	compiled := h.Subscribe("SELECT id, day, sum(n) FROM t WHERE price < 1 GROUP BY ALL", "1", 0)
	whole.Want(`[["` + id + `",["a"],0.10]]`)
	compiled.Want(`[["` + id + `","2006-03-15",1]]`)
	h.Run("INSERT INTO t VALUES ('" + id + "', '2006-03-15', 0.25, 5, '{a,b}')")
	whole.Want(`[["` + id + `",["a","b"],0.25]]`)
	compiled.Want(`[["` + id + `","2006-03-15",5]]`)
	h.Run("INSERT INTO t VALUES ('" + id + "', '2006-03-15', 1, 5, '{a,b}')")
	compiled.Want(`[]`)
}

// pyarrowReader prints the types of a file's columns, and then its rows, as lists of what answers would have.
const pyarrowReader = `
import datetime, decimal, glob, json, sys, uuid, pyarrow.parquet
def plain(v):
    if isinstance(v, bytes): return v.hex()
    if isinstance(v, datetime.datetime): return v.isoformat().replace('+00:00', 'Z')
    return format(v, 'f') if isinstance(v, decimal.Decimal) else str(v)
path, = glob.glob(glob.escape(sys.argv[1]) + '/**/' + sys.argv[2], recursive=True)
table = pyarrow.parquet.ParquetFile(path).read()
print(json.dumps([str(t) for t in table.schema.types]))
print(json.dumps([list(row.values()) for row in table.to_pylist()], default=plain))`

func checkWithPyarrow(t *testing.T, h *harness, rows [][]string) {
	if exec.CommandContext(t.Context(), "python3", "-c", "import pyarrow.parquet").Run() != nil {
		if os.Getenv("HITHERTO_TEST_CLIENTS") == "1" {
			t.Fatal("pyarrow is not installed")
		}
		t.Skip("pyarrow is not installed")
	}
	file := strings.Trim(h.Query("SELECT file FROM hitherto.storage WHERE table_name = 't'").Rows[0], `[]"`)
	command := exec.CommandContext(t.Context(), "python3", "-c", pyarrowReader, h.Dir, file)
	command.Stderr = os.Stderr
	out, err := command.Output()
	var types []string
	var got [][]json.RawMessage
	head, body, _ := strings.Cut(string(out), "\n")
	if err != nil || json.Unmarshal([]byte(head), &types) != nil || json.Unmarshal([]byte(body), &got) != nil {
		t.Fatalf("%v: %.300s", err, out)
	}
	for c, kind := range typed {
		if types[1+2*c] != kind.arrow || types[2+2*c] != "list<element: "+kind.arrow+">" {
			t.Errorf("%s and its list are %s", kind.name, types[1+2*c:][:2])
		}
		for n, row := range rows {
			for _, i := range []int{1 + 2*c, 2 + 2*c} {
				if want := asPython(row[i], kind.name); asPython(string(got[n][i]), "") != want {
					t.Fatalf("row %d has %.200s for the %s %.200s", n, got[n][i], kind.name, want)
				}
			}
		}
	}
}

// asPython spells a cell so that ours and pyarrowReader's are alike.
func asPython(cell, kind string) string {
	var items []json.RawMessage
	if cell[0] == '[' && json.Unmarshal([]byte(cell), &items) == nil {
		texts := make([]string, len(items))
		for i, item := range items {
			texts[i] = asPython(string(item), kind)
		}
		return fmt.Sprintf("%q", texts)
	}
	var v schema.Value
	if cell[0] == '"' && json.Unmarshal([]byte(cell), &cell) == nil && kind == "BYTEA" {
		_ = v.Parse(schema.Bytea, []byte(cell))
		return fmt.Sprintf("%x", v.Bytes)
	}
	return cell
}

// Each value is in a file of its own, and is the only one that its source may have.
func TestConditionsOnEveryTypeSkipOnlyWhatTheyMay(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{})
	for c, kind := range typed[:8] {
		table, values := fmt.Sprint("t", c), strings.Fields(kind.values)
		h.Run(fmt.Sprintf("CREATE TABLE %s (k %s PRIMARY KEY, n BIGINT)", table, kind.name))
		for _, n := range rand.New(rand.NewPCG(2, 2)).Perm(len(values)) {
			h.Send(db.UploadOptions{}, table, fmt.Sprintf(`{"k":%s,"n":%d}`, values[n], n))
			h.Flush(manifest.Sorted)
		}
		for _, stage := range []manifest.Stage{manifest.Sorted, manifest.Authority}[:1+c%2] {
			h.Flush(stage)
			h.WantRows("SELECT k FROM "+table+" ORDER BY k", "["+strings.Join(values, "] [")+"]")
			for n, value := range values {
				literal := value
				if json.Unmarshal([]byte(value), &literal) == nil {
					literal = schema.QuoteText(literal)
				}
				for op, want := range map[string]int{"=": 1, "<": n, ">=": len(values) - n} {
					condition := dbtest.Pick(rand.New(rand.NewPCG(uint64(n), uint64(len(stage)))),
						"k %s %s", "k %s (%s)::"+kind.name, "n >= 0 AND k %s %s")
					sql := "SELECT count(*) FROM " + table + " WHERE " + fmt.Sprintf(condition, op, literal)
					h.WantRows(sql, fmt.Sprintf("[%d]", want))
				}
			}
		}
	}
	h.Query("SELECT n FROM t6 WHERE k = '00000000-0000-0000-0000-000000000000'")
	a := h.Query("SELECT n FROM t6 WHERE k = '{80000000000000000000000000000000}'")
	if !a.Answer.Stats.LookedUp || !slices.Equal(a.Rows, []string{"[3]"}) {
		t.Errorf("a UUID gave %v, %+v", a.Rows, a.Answer.Stats)
	}
	// These constants are no values of their columns.
	for sql, want := range map[string]string{
		"t1 WHERE k < 19.991": "[4]", "t1 WHERE k = 19.991": "[0]", "t1 WHERE k < 1e9": "[5]",
		"t1 WHERE k < 100000000000": "[5]", "t1 WHERE k < 50000000000 * 2": "[5]", "t1 WHERE k = '19.990'": "[1]",
		"t1 WHERE k IN (19.99, 0.001)": "[1]", "t0 WHERE k BETWEEN 0 AND 1": "[3]",
		"t5 WHERE k < TIMESTAMP '1970-01-01 00:00:01'": "[4]", "t5 WHERE k < 'infinity'::DATE": "[6]",
		"t5 WHERE k = '1970-01-01 10:00:00'": "[1]", "t7 WHERE k = unhex('006162')": "[1]",
	} {
		h.WantRows("SELECT count(*) FROM "+sql, want)
	}
	h.Refuse("SELECT count(*) FROM t1 WHERE k = '19.991'", refusal.BadSQL, "would be rounded")
}

func TestReportsUseTheNewTypesSoundly(t *testing.T) {
	dbtest.Parallel(t)
	const high = "ffffffff-ffff-ffff-ffff-fffffffffffe"
	h := open(t, db.Options{}, `CREATE TABLE t (host TEXT, id UUID CHECK (id > '`+high+`'),
		price DECIMAL(20,2) CHECK (price BETWEEN 0 AND 10), day DATE CHECK (day >= DATE '2006-01-01'),
		data BYTEA CHECK (data >= '\xFF'), tags TEXT[] CHECK (tags IS NOT NULL)) WITH (source = 'host')`,
		"CREATE TABLE owners (host TEXT, id UUID, day DATE, price DECIMAL(20,2), data BYTEA)",
		`INSERT INTO t VALUES ('a', NULL, 1, NULL, NULL, '[]'), ('b', NULL, NULL, NULL, NULL, '{}')`,
		`INSERT INTO owners VALUES ('a', '`+high+`', '2006-03-15', -1.5, '\xFF'), ('b', NULL, NULL, NULL, NULL)`)
	h.Reopen()
	for condition, want := range map[string]int{
		"price > 10": 0, "price > 9.99": 2, "price > 9.999": 2, "price > 9.98 AND price < 9.99": 0,
		"price > 9.97 AND price < 9.99": 2, "price < 0": 0,
		"day < '2006-01-01'": 0, "day < DATE '2006-01-01' + 1": 2, "day < TIMESTAMP '2006-01-01 00:00:01'": 2,
		"id = '" + high + "'": 0, "id = 'ffffffff-ffff-ffff-ffff-ffffffffffff'": 2, "id > '" + high + "'": 2,
		`data = '\xFF\x80'`: 2, `data < '\xFF'`: 0, `data > '\xFF' AND data < '\xFF\x01'`: 2, "tags = ['a']": 2,
		"host IN (SELECT host FROM owners WHERE id = '" + high + "' AND day = '2006-03-15' AND price = -1.5 " +
			`AND data = '\xFF' AND price > -100000000000000000000)`: 1,
	} {
		if got := h.Query("SELECT count(*) FROM t WHERE " + condition).Listed(); len(got) != want {
			t.Errorf("%s lists %v, want %d", condition, got, want)
		}
	}
	h.Refuse("INSERT INTO t (host, price, tags) VALUES ('a', 10.01, '[]')", refusal.BadRow, "10.01")
}

func TestValuesAreNeverRoundedToFit(t *testing.T) {
	dbtest.Parallel(t)
	h := open(t, db.Options{},
		"CREATE TABLE t (p DECIMAL(5,2), w NUMERIC, d DATE, u UUID, b BLOB, l INT[], m DECIMAL(30,2)[], s BYTEA[])")
	for _, c := range [][3]string{
		{"p", "1.005", "would be rounded"}, {"p", "1000", "too large"}, {"p", "1 / 3", "would be rounded"},
		{"p", "'NaN'", "not a number"}, {"w", "0.1000000000000000000000000000000000000001", "would be rounded"},
		{"d", "now()", "time of day"}, {"d", "'2006-02-30'", "not a DATE"}, {"d", "'infinity'::DATE", "not a DATE"},
		{"u", "'1234'", "32 hex digits"}, {"b", `'\q'`, "two hex digits"}, {"l", "[1, 2.5]", "item 2"},
		{"l", "[[1]]", "item 1"}, {"l", "'1'", "write it like"}, {"m", "[0.001]", "would be rounded"},
	} {
		h.Refuse(fmt.Sprintf("INSERT INTO t (%s) VALUES (%s)", c[0], c[1]), refusal.BadRow, c[2])
		h.Refuse(fmt.Sprintf("INSERT INTO t (%s, s) VALUES (%s, [])", c[0], c[1]), refusal.BadRow, c[2])
	}
	if _, err := h.Try(query.Request{SQL: "INSERT INTO t (d) SELECT 'infinity'::DATE"}); err == nil {
		t.Error("an infinite date was stored")
	}
	h.Run(`INSERT INTO t VALUES (1.5e1, 2 * 3, DATE '2006-03-15' + 1,
		'{00000000000000000000000000000000}'::UUID, unhex('006162'), range(2),
		[1234567890123456789012345678.91, NULL], [unhex('006162')])`)
	h.Send(db.UploadOptions{}, "t", "p,w,d,u,b,l,m,s\n"+
		`-.5,1e-9,15 Mar 2006,A0EEBC999C0B4EF8BB6D6BB9BD380A11,\x006162,"{1, NULL}",[],"{""\\x00ff""}"`+"\n")
	h.WantRows("SELECT * FROM t ORDER BY p",
		`[-0.50,0.000000001,"2006-03-15","a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",`+
			`"\\x00a\\x62",[1,null],[],["\\x00\\xFF"]] `+
			`[15.00,6.000000000,"2006-03-16","00000000-0000-0000-0000-000000000000","\\x00a\\x62",[0,1],`+
			`[1234567890123456789012345678.91,null],["\\x00a\\x62"]]`)
	for set, want := range map[string]string{
		"p = p * 1.0001": "would be rounded", "d = 'infinity'::DATE": "years 1 to 9999", "l = [0.5]": "item 1",
	} {
		h.Refuse("UPDATE t SET "+set, refusal.BadRow, want)
	}
	h.Refuse("ALTER TABLE t ALTER p TYPE DECIMAL(3,0)", refusal.BadRow, "would be rounded")
	h.Run("UPDATE t SET p = round(p * 1.0001, 2), l = l || [7], b = '\\xFF'",
		"ALTER TABLE t ALTER p TYPE DECIMAL(20,1)",
		"ALTER TABLE t ADD r DECIMAL(2,2)[] DEFAULT '{}'", "ALTER TABLE t ALTER l TYPE TEXT[]")
	h.WantRows("SELECT p, l, b, r FROM t ORDER BY p",
		`[-0.5,["1",null,"7"],"\\xFF",[]] [15.0,["0","1","7"],"\\xFF",[]]`)
	for _, sql := range []string{
		`SELECT * FROM t WHERE b = '%s'`, `SELECT count(*) FILTER (WHERE t.b IN ('', '%s')) FROM t`,
		`SELECT '%s' < b FROM t`, `SELECT coalesce(b, '%s') FROM t`,
	} {
		h.Refuse(fmt.Sprintf(sql, `\x006162`), refusal.BadSQL, "unhex")
		h.Run(fmt.Sprintf(sql, `\x00a\x62`))
	}
	h.Refuse(`INSERT INTO t (b) VALUES ('\x006162'::BYTEA)`, refusal.BadSQL, "unhex")
	for _, sql := range []string{
		"SELECT * FROM t WHERE p = %s", "SELECT p = %s FROM t", "SELECT count(*) FILTER (WHERE %s < p) FROM t",
		"SELECT coalesce(p, %s) FROM t", "SELECT CASE WHEN p < 0 THEN %s ELSE p END FROM t",
		"SELECT 1 FROM t GROUP BY d HAVING sum(p) > %s", "SELECT q IN (1, %s) FROM (SELECT p + 1 AS q FROM t)",
		"SELECT p FROM t ORDER BY p BETWEEN '1' AND %s", "SELECT count(*) > %s FROM t", "SELECT greatest(p, %s) FROM t",
		"SELECT CASE p WHEN %s THEN 1 END FROM t", "SELECT typeof('2.5'), length('0.5'), nullif(p, %s) FROM t",
		"UPDATE t SET p = coalesce(p, %s)", "SELECT lag(p, 1, %s) OVER () FROM t",
	} {
		h.Refuse(fmt.Sprintf(sql, "'14.96'"), refusal.BadSQL, "would be rounded")
		_, err := h.Try(query.Request{SQL: fmt.Sprintf(sql, "$1"), Params: []schema.Value{schema.TextValue("14.96")}})
		h.WantRefusal(err, refusal.BadSQL, "would be rounded")
		h.Run(fmt.Sprintf(sql, "'15.00'"))
	}
	h.WantRows(`SELECT p = '14.96', '14.96'::DECIMAL(3,1), w > '0.5', p::DOUBLE < '14.96'
		FROM (SELECT p::TEXT AS p, w FROM t WHERE p > 0)`, "[false,15.0,true,false]")
	h.Refuse("DELETE FROM t WHERE p IN ('14.96', '1')", refusal.BadSQL, "would be rounded")
	h.WantRows("SELECT p FROM t WHERE p = '15.00' AND p > 14.96", "[15.0]")
	for sql, param := range map[string]string{
		"INSERT INTO t (b) VALUES ($1::BLOB)": `\x006162`, "SELECT * FROM t WHERE p > $1": "14.96",
	} {
		_, err := h.Try(query.Request{SQL: sql, Params: []schema.Value{schema.TextValue(param)}})
		h.WantRefusal(err, refusal.BadSQL, param[1:])
	}
	for _, other := range []schema.Value{
		{}, schema.IntValue(1), schema.FloatValue(0.5), schema.BoolValue(true), schema.TimeValue(h.Now()),
	} {
		params := []schema.Value{other, schema.TextValue("14.96")}
		_, err := h.Try(query.Request{SQL: "SELECT $1, p > $2 FROM t", Params: params})
		h.WantRefusal(err, refusal.BadSQL, "would be rounded")
	}
	h.Refuse("CREATE TABLE k (l TEXT[] PRIMARY KEY)", refusal.BadSQL, "cannot be in a key")
}
