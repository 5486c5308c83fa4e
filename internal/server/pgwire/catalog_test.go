package pgwire_test

import (
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/db/access"
)

func TestPrivilegesAreThoseOfTheToken(t *testing.T) {
	t.Parallel()
	const sql = `SELECT has_table_privilege('kinds', 'SELECT'), has_table_privilege(user, 'kinds', 'Insert'),
		has_column_privilege('kinds', 'id', 'INSERT'),
		has_schema_privilege('public', 'CREATE'), has_table_privilege('pg_class', 'INSERT'),
			has_table_privilege('pg_class', 'INSERT, SELECT'),
		has_database_privilege('hitherto', 'CONNECT'), has_database_privilege('hitherto', 'TEMP')`
	s := start(t, secured)
	s.connect().expect(sql, "t|t|t|t|f|t|t|f")
	s.connectAs(access.Grant{Name: "r", Role: access.Read}).expect(sql, "t|f|f|f|f|t|t|f")
	s.connectAs(access.Grant{Name: "w", Role: access.Write}).expect(sql, "f|t|t|t|f|t|t|f")
}

func TestSizesAndWidthsAreReal(t *testing.T) {
	t.Parallel()
	s := start(t)
	_, err := s.db.AddView(t.Context(), client.View{Name: "pairs", SQL: "SELECT id, note FROM kinds"})
	must(t, err)
	c := s.connect()
	c.expect("SELECT relnatts, pg_table_size(oid), pg_table_size('kinds') FROM pg_class WHERE relname = 'pairs'",
		"2|0|0")
	c.expect("SELECT has_column_privilege('pairs', 'note', 'SELECT')", "t")
	c.exec("INSERT INTO kinds (id, note) SELECT n, md5(n::text) FROM generate_series(1, 1000) n")
	c.expect("SELECT pg_table_size('kinds') BETWEEN 16000 AND 100000", "t")
}

// eachWay returns queries that cast some texts: one that has them as constants, and one that has them in rows.
func eachWay(to string, texts ...string) []string {
	return []string{
		"SELECT '" + strings.Join(texts, "'::"+to+"::text, '") + "'::" + to + "::text",
		"SELECT name::" + to + "::text FROM unnest(ARRAY['" + strings.Join(texts, "', '") +
			"']) WITH ORDINALITY names(name, n) ORDER BY n",
	}
}

func (w twins) names(t *testing.T) {
	w.agree(t, eachWay("regclass", "samples", " Public . SAMPLES ", `"Disk Use"`, `public."Disk Use_pkey"`,
		"pg_catalog.pg_class", "information_schema.tables")...)
	w.agree(t, eachWay("regclass", "1247", "7", "-")[0])
	w.agree(t, eachWay("regnamespace", "public", `"pg_catalog"`, "11", "7")...)
	w.agree(t, eachWay("regtype", "int", "INT8", "pg_catalog.text", `"bool"`, "double  precision", "float", "float(24)",
		"decimal(10, 2)", "varchar(3)[]", "_int4",
		"bigint ARRAY", "timestamp(3) with time zone", "timestamp", "25", "7", "0")...)
	w.agree(t, eachWay("regproc", "array_in", "pg_catalog.int8recv")...)
	// ours lists the names that our catalog has, which are some of PostgreSQL's.
	ours := func(column, from string) string {
		result := w.ours.ExecParams(t.Context(), "SELECT string_agg(quote_literal("+column+"), ', ') FROM "+from,
			nil, nil, nil, nil).Read()
		must(t, result.Err)
		return string(result.Rows[0][0])
	}
	w.agree(t,
		`SELECT relname, oid::int8, relkind::text, pg_table_is_visible(oid) FROM pg_class
			WHERE relname IN ('pg_class', `+ours("relname", "pg_class WHERE relnamespace = 11 AND relkind = 'r'")+
			`) ORDER BY 1`,
		`SELECT typname, oid::int8, typinput::text, typoutput::text, typreceive::text,
			typsend::text, typinput = 'array_in'::regproc FROM pg_type
			WHERE typreceive <> 0 AND typname IN (`+ours("typname", "pg_type")+`) ORDER BY 1`,
		`SELECT table_schema, table_name, table_type FROM information_schema.tables WHERE table_name IN ('pg_type', `+
			`'pg_views', 'columns') ORDER BY 2`,
		`SELECT attname FROM pg_attribute WHERE attrelid = 'pg_namespace'::regclass AND attnum > 0 ORDER BY attnum`,
		`SELECT to_regclass('nothing')::text, to_regclass('pg_catalog.samples')::text,
			to_regclass('tables')::text, to_regclass('1259')::text,
			to_regtype('nothing')::text, to_regnamespace('nothing')::text,
				to_regclass(NULL)::text, NULL::text::regclass::text`,
		`SELECT format_type(7, -1), format_type(0, NULL), format_type(NULL, NULL),
			format_type(1016, -1), pg_get_userbyid(7), pg_table_is_visible(7),
			pg_type_is_visible(7), pg_type_is_visible(25), pg_function_is_visible(7),
				pg_table_is_visible('information_schema.tables'::regclass)`,
		`SELECT has_table_privilege('samples', 'SELECT'), has_table_privilege(7::oid, 'SELECT'), `+
			`has_schema_privilege(user, 'public', 'USAGE')`,
		`SELECT pg_get_indexdef(oid), pg_get_constraintdef(oid), pg_get_viewdef(oid), obj_description(oid, `+
			`'pg_type') FROM pg_class WHERE relname = 'samples'`,
		`SELECT regexp_replace(pg_get_indexdef(indexrelid, n, pretty), 'USING \w+', '')
			FROM pg_index, generate_series(0, 2) n, unnest(ARRAY[true, false]) pretty
			WHERE indrelid = '"Disk Use"'::regclass ORDER BY n, pretty`,
		`SELECT indexname, regexp_replace(indexdef, 'USING \w+', '') FROM pg_indexes WHERE schemaname = 'public' `+
			`ORDER BY 1`,
		`SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'public'::regnamespace `+
			`ORDER BY 1`,
		`SELECT parse_ident(' A . "b"".C".é$1')`)
}

func (w twins) unknownNames(t *testing.T) {
	for _, name := range []string{"nothing", "pg_catalog.samples", "tables", "Disk Use", ""} {
		w.refuse(t, eachWay("regclass", name)...)
	}
	w.refuse(t, eachWay("regproc", "nothing")...)
	w.refuse(t, eachWay("regtype", "nothing")...)
	w.refuse(t, eachWay("regnamespace", "nothing")...)
	w.refuse(t,
		`SELECT 1 FROM pg_attrdef WHERE false AND adrelid = 'nothing'::regclass`,
		`SELECT pg_get_viewdef('nothing')`, `SELECT pg_total_relation_size('nothing')`,
		`SELECT pg_get_serial_sequence('nothing', 'id')`,
		`SELECT has_table_privilege('nothing', 'SELECT')`, `SELECT has_schema_privilege(user, 'nothing', 'USAGE')`,
		`SELECT parse_ident('a.')`, `SELECT parse_ident('1a')`)
}
