package report_test

import (
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// postgresTests follow a text, and mean something else to the engine, or nothing.
var postgresTests = []string{
	` LIKE '\a_'`, ` LIKE 'b\1'`, ` LIKE ANY ('{a%,_2}')`, ` SIMILAR TO '(a|c)%'`,
	` ~ '^[[:alpha:]]\x31'`, ` !~* 'A'`, ` = ANY ('{a1,b2}')`, ` <> ALL ('{a1,NULL}')`,
	` = substr('b1', -1)`, ` = format('%s1', 'c')`,
	` = 'a' || 3 / 2`, `::varchar(1) = 'b'`, ` = (ARRAY['a1', 'b1'])[-1]`, ` = '{"k": "a2"}'::jsonb ->> 'k'`,
	` = 'b' || extract(day FROM '2026-03-01 23:30Z'::timestamptz)`,
}

// translated reports false for a question that the PostgreSQL port would refuse.
func (w *world) translated(q question) (question, bool) {
	params := make([]pgvalue.Param, len(q.params))
	for i, v := range q.params {
		params[i].Text = v.String()
	}
	t, err := dialect.Translate(q.sql, params, postgresSession{w})
	if err != nil {
		return q, false
	}
	values, err := t.Values(params, postgresSession{w})
	w.must(err)
	return question{t.SQL, values}, true
}

type postgresSession struct{ *world }

func (postgresSession) Setting(name string) (string, error) {
	return map[string]string{"timezone": "Asia/Kolkata"}[name], nil
}

func (postgresSession) ProcessID() uint32 { return 1 }

func (postgresSession) Catalog() pgcatalog.Catalog { return pgcatalog.Catalog{} }

func (postgresSession) Began() time.Time { return time.Time{} }

func (s postgresSession) Table(name string) *schema.Table { return s.tables[name] }

func (postgresSession) Interrupted(time.Duration) error { return nil }

func (s postgresSession) Describe(sql string) ([]engine.Column, error) {
	return s.session.DescribeExactly(sql)
}
