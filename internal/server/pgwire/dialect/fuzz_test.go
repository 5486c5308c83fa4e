package dialect_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

var machines = schema.NewTable("machines",
	schema.Column{Name: "host", Type: schema.Text}, schema.Column{Name: "cores", Type: schema.BigInt},
	schema.Column{Name: "load", Type: schema.Double},
	schema.Column{Name: "seen", Type: schema.Timestamp}, schema.Column{Name: "labels", Type: schema.JSON})

// session has the table machines, and an engine to which everything is a list of structs.
type session struct{}

func (session) Setting(string) (string, error) { return "Asia/Kolkata", nil }
func (session) ProcessID() uint32              { return 1 }
func (session) Catalog() pgcatalog.Catalog     { return pgcatalog.Catalog{} }
func (session) Began() time.Time               { return time.Time{} }

func (session) Interrupted(time.Duration) error { return nil }

func (session) Table(name string) *schema.Table {
	return map[string]*schema.Table{machines.Name: machines}[name]
}

func (session) Describe(sql string) ([]engine.Column, error) {
	if strings.Contains(sql, "\x00") {
		panic("the engine is asked about a parameter: " + sql)
	}
	if len(sql)%4 == 0 {
		return nil, errors.New("refused")
	}
	return []engine.Column{{Name: "a", Type: "STRUCT(a INTEGER)[]"}}, nil
}

// Lookups, reports and the text index know only plain comparisons of a column with a constant.
func TestPlainQueriesStayPlain(t *testing.T) {
	const from = `SELECT "machines"."host" FROM "machines" AS "machines" WHERE `
	for where, want := range map[string]string{
		"host = $1 AND cores >= -2 LIMIT $2": `(("machines"."host" = $1) AND ("machines"."cores" >= ` +
			`-2)) LIMIT $2`,
		"seen < '2026-03-01 09:00' OR load = 1": `(("machines"."seen" < '2026-03-01 03:30:00+00') ` +
			`OR ("machines"."load" = 1))`,
		"host = ANY ('{a,b}') AND host LIKE 'a%'": `(("machines"."host" IN ('a', ` +
			`'b')) AND ("machines"."host" LIKE 'a%'))`,
		"matches(host, $1) ORDER BY host LIMIT $2::int": `matches("machines"."host", ` +
			`$1) ORDER BY "machines"."host" LIMIT $2`,
	} {
		got, err := dialect.Translate("SELECT host FROM machines WHERE "+where,
			[]pgvalue.Param{{Text: "a"}, {Text: "1"}}, session{})
		must(t, err)
		if strings.ReplaceAll(got.SQL, "@1", "") != from+want || !got.Reusable(session{}) {
			t.Errorf("%s\n got %s\nwant %s", where, got.SQL, from+want)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	t.Parallel()
	for _, sql := range []string{
		strings.Repeat("(", 40) + "true" + strings.Repeat(" BETWEEN true AND true)", 40),
		strings.Repeat("1, ", 2000) + "1", "1 FROM machines" + strings.Repeat(" CROSS JOIN machines", 2000),
		strings.Repeat("(", 1000),
	} {
		_, err := dialect.Translate("SELECT "+sql, nil, session{})
		e, _ := errors.AsType[*pgfunc.Error](err)
		if e == nil || e.State != "54001" {
			t.Errorf("%.60s: %v", sql, err)
		}
	}
}

func FuzzTranslate(f *testing.F) {
	for _, c := range append(engineCases, cases...) {
		f.Add("SELECT " + c[0])
	}
	for _, sql := range []string{
		"INSERT INTO machines (host, seen) VALUES ($1, DEFAULT), ('a', $2::date)",
		"DELETE FROM public.machines m WHERE m.host = ANY ($1)",
		"CREATE TABLE public.t (a TIMESTAMP CHECK (a > '2026-01-01'))", "CREATE TABLE t AS TABLE machines",
		"SELECT set_config($1, 'b', $2), 'a'::regtype FROM pg_type, recencyReport('FROM machines') x(a int), " +
			"recency($1), f($2) WITH ORDINALITY",
		"SELECT $1[1:$2], ($1, 1) IN (SELECT $2, $1), make_interval(days => $1), trim($1 FROM $2), " +
			"CASE $1 WHEN $2 THEN random() END, count(DISTINCT (host, $1)) FROM machines",
	} {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		described, _ := dialect.Describe(sql, make([]pgvalue.Param, 2), session{})
		translated, _ := dialect.Translate(sql, []pgvalue.Param{{Text: "{1}"}, {Null: true}}, session{})
		for _, got := range []*dialect.Translation{described, translated} {
			if got != nil && strings.Contains(got.SQL, "\x00") {
				t.Errorf("%q gives %q", sql, got.SQL)
			}
		}
	})
}
