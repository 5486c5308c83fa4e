package dialect_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/testutil/clustertest"
)

// newQuestionedPair returns sessions that have the same role, database, tables and privileges.
func newQuestionedPair(t *testing.T) *pair {
	const theirRole = `CREATE ROLE agent; GRANT SELECT, INSERT, DELETE ON machines TO agent;
		GRANT CREATE ON SCHEMA public TO agent; REVOKE TEMP ON DATABASE hitherto FROM public;
		SET SESSION AUTHORIZATION agent`
	address := clustertest.Postgres(t)
	must(t, connect(t, address).Exec(t.Context(), "CREATE DATABASE hitherto").Close())
	separator := map[bool]string{true: "&", false: "?"}[strings.Contains(address, "?")]
	p := &pair{t, connect(t, address+separator+"dbname=hitherto"), connect(t, serve(t)+"?user=agent")}
	must(t, p.theirs.Exec(t.Context(), fleet+";"+theirRole).Close())
	must(t, p.ours.Exec(t.Context(), fleet).Close())
	p.both("SET application_name = '" + dialect.Watched + "'")
	return p
}

// These stand for things that each server has its own number for.
var oids = strings.NewReplacer(
	"@table", "'machines'::regclass::oid", "@index", "'machines_pkey'::regclass::oid",
	"@schema", "'public'::regnamespace::oid",
	"@role", "(SELECT max(oid) FROM pg_roles)",
	"@key", "(SELECT oid FROM pg_constraint WHERE conname = 'machines_pkey')",
	"@database", "(SELECT oid FROM pg_database WHERE datname = 'hitherto')", "@none", "7::oid")

// questions are select lists that both must answer alike. One with «a|b» has an item for each choice.
var questions = []string{
	// What varies has the same type and range.
	`random() >= 0 AND random() < 1, random() * 0, count(DISTINCT random()) FROM machines`,
	`gen_random_uuid()::text ~ '^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab]', pg_typeof(gen_random_uuid())`,
	`«now|transaction_timestamp|statement_timestamp|clock_timestamp»() - now() BETWEEN '0' AND '1 min'`,
	`to_char(«now|transaction_timestamp|statement_timestamp|clock_timestamp»(), 'OF')`,
	`left(version(), 14), pg_backend_pid() > 0, pg_typeof(pg_backend_pid()), pg_my_temp_schema()::int8 >= 0`,

	`current_database(), current_schema(), current_user, pg_catalog.session_user(), pg_is_in_recovery()`,
	`current_schemas(«true|false|NULL»)::text[]`,
	`current_setting('TimeZone'), current_setting('a.none', true), set_config('a.b', 'c', true)`,
	`pg_encoding_to_char(«6|NULL»)`,

	`to_regclass(«'machines'|'nothing'|NULL»)::text`,
	`to_regtype('int')::text, to_regnamespace('public')::text, to_regproc('int4in')::text, format_type(20, -1)`,
	`a::regclass::text, b::regtype::text, c::regnamespace::text, d::regproc::text
		FROM (VALUES ('machines', 'int', 'public', 'int4in'), (NULL, '20', '11', NULL)) v(a, b, c, d)`,
	`pg_table_is_visible(«@table|@none»)`,
	`pg_type_is_visible(20), pg_function_is_visible('int4in'::regproc), pg_get_userbyid(@none)`,
	`pg_«collation|conversion|opclass|operator|opfamily|ts_config|ts_dict|ts_parser|ts_template»_is_visible(@none)`,
	`pg_is_other_temp_schema(«@schema|NULL»)`,
	`pg_relation_is_publishable(«'machines'|'pg_class'|@index|@none»)`,
	`pg_get_constraintdef(@key«|, true»)`,
	`pg_get_viewdef(«@table|'machines'»«|, true»)`,
	`regexp_replace(pg_get_indexdef(@index«|, 0, true|, 1, false»), 'USING \w+', '')`,
	`pg_get_expr(relpartbound, oid«|, true») IS NULL FROM pg_class WHERE relname = 'machines'`,
	`obj_description(@index«|, 'pg_class'»)`,
	`col_description(@table, 1), shobj_description(@database, 'pg_database'),
		pg_get_serial_sequence('machines', 'cores')`,
	`pg_get_«statisticsobjdef_columns|triggerdef|ruledef|partkeydef|function_result|function_arguments»(@none)`,
	`pg_get_«triggerdef|ruledef»(@none, true)`,
	`count(*) FROM pg_partition_ancestors('machines')`,
	`(information_schema._pg_expandarray(ARRAY[5, 7]::int8[])).x`,

	`sign(pg_«table|relation|total_relation»_size(«'machines'|'pg_views'|@table|@none»)::float8)`,
	`pg_database_size(«'hitherto'|@database») >= pg_table_size('machines')`,

	`has_«table|any_column»_privilege(«|'agent', |@role, »«'machines'|@table», 'update, Insert')`,
	`has_table_privilege(«'machines'|'pg_class'|@schema», «'SELECT'|'delete'|'SELECT WITH GRANT OPTION'|NULL»)`,
	`has_column_privilege(«|user, »«'machines'|@table», «'host'|2::int2», 'SELECT')`,
	`has_column_privilege(«'machines'|@none», «'host'|9::int2|NULL», 'UPDATE')`,
	`has_schema_privilege(«|user, »«'public'|'pg_catalog'|@schema|@table», 'CREATE')`,
	`has_database_privilege(«|user, »«'hitherto'|@database», «'CONNECT'|'TEMP'»)`,
	`pg_has_role(«|user, »«'agent'|@role», «'MEMBER'|'USAGE WITH ADMIN OPTION'»)`,

	// PostgreSQL's catalog does not list these, or has other types for them.
	`«coalesce|greatest|least|nullif»(cores, 7) FROM machines`,
	`(labels -> 'disk' -> 'sda')::«int2|int4|int8|float8|numeric», (labels -> 'none')::bool FROM machines`,
	`extract(epoch FROM seen), extract(epoch FROM seen::timestamp) FROM machines`,
	`floor(extract(epoch FROM seen) / 300), floor(extract(epoch FROM seen::timestamp - interval '99 years') / 7) ` +
		`FROM machines`,
	`(seen + '0.45 s')::«timestamp|timestamptz»(1) FROM machines`,
	`date(seen::«date|text») FROM machines`,
	`load::numeric(4, 2), to_json(seen::timestamp),
		row_to_json(ROW(host, seen)), convert_to(host, 'UTF8') FROM machines`,
	`jsonb_«set|insert»(labels, '{new}', '1') FROM machines`,
	`array_agg(DISTINCT cores / 2.0), string_agg(host, cores::text ORDER BY host) FROM machines`,
	`* FROM json_each('{"a": "b"}'), json_each_text('{"a": "b"}'),
		jsonb_each('{"a": 1}'), jsonb_each_text('{"a": null}')`,
	`generate_series(0.5, 2«|, 0.75»), parse_ident('a."B"')`,
	`grouping(host) FROM machines GROUP BY ROLLUP (host)`,
	`(seen, interval '1 hour') OVERLAPS (t, t) FROM machines, to_timestamp(1772410800) t`,
	`to_date('01.03.2026', 'DD.MM.YYYY'), to_timestamp('29.03.2026 01:30', 'DD.MM.YYYY HH24:MI'),
		to_char(2.5::float8, '9D9')`,
}

// mistakes are select lists that both must refuse alike.
var mistakes = []string{
	`has_table_privilege('nobody', 'machines', 'SELECT')`, `has_table_privilege('machines', 'CONNECT')`,
	`has_column_privilege('machines', 'nothing', 'SELECT')`, `has_column_privilege('machines', 'host', 'DELETE')`,
	`has_schema_privilege('PUBLIC', 'USAGE')`, `has_database_privilege('nothing', 'CONNECT')`,
	`pg_database_size('nothing')`,
	`pg_has_role('nobody', 'USAGE')`, `pg_has_role('nobody', 'agent', 'USAGE')`, `pg_has_role('agent', 'SELECT')`,
	`pg_table_size('1259'::text)`, `pg_get_serial_sequence('machines', 'nothing')`,
}

var choice = regexp.MustCompile(`«(.*?)»`)

// spelledOut returns an item for each way to choose.
func spelledOut(item string) (items []string) {
	found := choice.FindStringSubmatch(item)
	if found == nil {
		return []string{item}
	}
	for one := range strings.SplitSeq(found[1], "|") {
		items = append(items, spelledOut(strings.Replace(item, found[0], one, 1))...)
	}
	return items
}

func (e *examination) askQuestions() {
	for _, question := range questions {
		list, _, _ := strings.Cut(question, " FROM ")
		sql := "SELECT " + oids.Replace(strings.Join(spelledOut(list), ", ")) + question[len(list):]
		outcome := e.count(signature{}, sql)
		if outcome != agreed && outcome != differed {
			e.t.Errorf("%s\nPostgreSQL: %v\n        we: %v", question, ask(e.t, e.theirs, sql), ask(e.t, e.ours, sql))
		}
	}
	const own = "SELECT matches('disk full', 'full'), matches('disk full', 'ful'), under('a/b', 'a'), " +
		"under('ab', 'a'), (SELECT completeness() FROM (VALUES (1)) v), rate(n, t), increase(n, t), " +
		"rate(n, t, 1), increase(n, t, 1), histogram_quantile(0.5, le, n), " +
		"(SELECT locf(count(*)) FROM to_timestamp(0) t GROUP BY time_bucket_gapfill('1s', t)), " +
		"(SELECT count(*) FROM to_timestamp(0) t GROUP BY time_bucket_gapfill('1s', t, 'epoch', 'epoch')) " +
		"FROM (VALUES (2, to_timestamp(0), '1'), (4, to_timestamp(2), '+Inf')) v(n, t, le)"
	dialect.TakeUsed()
	if got := ask(e.t, e.ours, own); got.text() != "t|f|t|f|1|1|2|1|2|1|1|1" { // PostgreSQL has none of them
		e.t.Errorf("%s: %v", own, got)
	}
	e.note(signature{}, agreed, 1)
	for _, mistake := range mistakes {
		theirs, ours := ask(e.t, e.theirs, "SELECT "+mistake), ask(e.t, e.ours, "SELECT "+mistake)
		if theirs.err == nil || ours.text() != theirs.text() {
			e.t.Errorf("%s\nPostgreSQL: %v\n        we: %v", mistake, theirs, ours)
		}
	}
}
