package pgcatalog

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// lookup returns a column of the row whose key is given.
// The names inside are such that none in the argument is taken for them.
func lookup(table, key, column, argument string) string {
	return fmt.Sprintf("(SELECT min(_value) FROM (SELECT %s AS _key, %s AS _value FROM %s) WHERE _key = %s)",
		key, column, table, argument)
}

// raise returns the engine's SQL for an error, whose text may have $1.
func raise(err error) string {
	return "error(" + strings.ReplaceAll(schema.QuoteText(pgfunc.Spell(err)), "$1", "' || $1 || '") + ")"
}

// unless returns the engine's SQL for a value, which is an error unless a test holds or $1 is NULL.
func unless(test, value, state, message string) string {
	return fmt.Sprintf("CASE WHEN %s THEN %s WHEN $1 IS NOT NULL THEN %s END",
		test, value, raise(pgfunc.Errorf(state, "%s", message)))
}

// anyPrivilege returns whether any of the privileges in the list $2 is among some words. None can be granted on.
func anyPrivilege(words, known string) string {
	one := `\s*(` + known + `)( with (grant|admin) option)?\s*`
	return fmt.Sprintf(`CASE WHEN NOT regexp_full_match(lower($2), '%s(,%[1]s)*') THEN %s `+
		`ELSE list_has_any(regexp_split_to_array(trim(lower($2)), '\s*,\s*'), string_split(%s, ' ')) END`,
		one, raise(pgfunc.Errorf("22023", "the privileges are %s", strings.ReplaceAll(known, "|", ", "))), words)
}

// spelling returns the name of the type $1. With a CASE, the engine would plan a subquery in $1 once for each type.
func spelling(otherwise string) string {
	oids, names := "0", "'-'"
	for _, t := range pgvalue.Types {
		oids += fmt.Sprintf(", %d, %d", t.OID, t.ArrayOID)
		names += fmt.Sprintf(", '%s', '%[1]s[]'", t.Spelling)
	}
	return fmt.Sprintf("coalesce([%s][list_position([%s], $1)], %s)", names, oids, otherwise)
}

// Functions returns those that ask about the catalog, as lines of the translator's table.
func Functions() (lines []string) {
	// The last of a function's parameters may be left out, where it has a comma and a space before it.
	add := func(names, params, rest string) {
		for list := params; ; list = list[:strings.LastIndex(list, ", ")] {
			lines = append(lines, fmt.Sprintf("%s(%s) %s", strings.Join(strings.Fields(names), " "), list, rest))
			if !strings.Contains(list, ", ") {
				return
			}
		}
	}
	define := func(names, params, result, sql string) { add(names, params, result+" engine "+sql) }
	derive := func(names, params, result, sql string) { add(names, params, result+" as "+sql) }

	for typeName, n := range namings {
		oid := lookup("pg_names", "name", "oid", fmt.Sprintf("'%s ' || %s($1)", typeName, n.keySQL))
		define("to_"+typeName, "text", typeName, oid)
		define("_read_"+typeName, "text,bool", typeName, fmt.Sprintf(`CASE WHEN $2 AND $1 = '-' THEN 0 `+
			`WHEN $2 AND regexp_full_match($1, '\d+') THEN CAST($1 AS UINTEGER) `+
			`WHEN $1 IS NOT NULL THEN coalesce(%s, %s) END`, oid, raise(n.errMissing("$1"))))
	}
	const number = "if($1 = 0, '-', CAST($1 AS VARCHAR))"
	about := func(column string) string { return lookup("pg_definitions", "oid", column, "$1") }
	define("_name_of_regtype", "regtype", "text", spelling(number))
	define("_name_of_regclass", "regclass", "text", "coalesce("+about("name")+", "+number+")")
	define("_name_of_regnamespace", "regnamespace", "text",
		"coalesce("+lookup("pg_namespace", "oid", "nspname", "$1")+", "+number+")")
	define("_name_of_regproc", "regproc", "text", "coalesce("+lookup("pg_proc", "oid", "proname", "$1")+", "+number+")")
	define("pg_function_is_visible", "int8", "bool", lookup("pg_proc", "oid", "true", "$1"))
	const sized = "format('numeric({},{})', ($2 - 4) >> 16, ($2 - 4) & 65535)"
	define("format_type", "int8,int8", "text", fmt.Sprintf(
		"CASE WHEN coalesce($2, -1) < 0 THEN %s WHEN $1 = %d AND $2 >= 4 THEN %s WHEN $1 = %d AND $2 >= 4 "+
			"THEN %[3]s || '[]' ELSE %[5]s END",
		spelling("if($1 IS NULL, NULL, '???')"), pgtype.NumericOID, sized, pgtype.NumericArrayOID,
		raise(pgfunc.Errorf("0A000", "only a numeric column has a size; give format_type -1"))))
	define("pg_type_is_visible", "int8", "bool", lookup("pg_type", "oid", "true", "$1"))
	define("pg_table_is_visible", "int8", "bool", about("visible"))

	define("pg_get_constraintdef", "int8, bool", "text", about("constraintdef"))
	define("pg_get_viewdef", "int8, any", "text", about("viewdef"))
	derive("pg_get_viewdef", "text, bool", "text", "pg_get_viewdef($1::regclass)")
	define("pg_get_indexdef", "int8", "text", about("indexdef"))
	define("pg_get_indexdef", "int8,int8,bool", "text",
		fmt.Sprintf(
			"CASE WHEN $2 = 0 THEN if($3, %s, %s) WHEN %[2]s IS NOT NULL THEN coalesce(pg.quote_ident(%s), '') END",
			about("prettyindexdef"), about("indexdef"),
			lookup("pg_attribute", "[attrelid, attnum]", "attname", "[$1, $2]")))
	description := lookup("pg_description", "objoid", "description", "$1")
	define("obj_description", "int8", "text", description)
	define("obj_description", "int8,text", "text", "CASE $2 WHEN 'pg_class' THEN "+description+" END")

	define("pg_get_userbyid", "int8", "text",
		fmt.Sprintf("if($1 = %d, 'hitherto', 'unknown (OID=' || $1 || ')')", owner))
	define("pg_encoding_to_char", "int8", "text", fmt.Sprintf("if($1 <> %d, %s, if($1 IS NULL, NULL, 'UTF8'))",
		utf8, raise(pgfunc.Errorf("0A000", "the only encoding is UTF8"))))
	define("pg_get_expr", "text,any, any", "text", "$1")
	define("pg_my_temp_schema", "", "int8", fmt.Sprintf("CAST(%d AS BIGINT)", namespaces[temporary]))
	define("current_schemas", "bool", "text[]",
		"CASE $1 WHEN true THEN ['pg_catalog', 'public'] WHEN false THEN ['public'] END")
	define("pg_is_in_recovery", "", "bool", "false")
	define("pg_is_other_temp_schema", "int8", "bool", "$1 <> $1")
	derive("pg_relation_is_publishable", "any", "bool", "_publishable($1::regclass)")
	define("_publishable", "int8", "bool", about("publishable"))

	// Each of these is an error for a name that nothing has, and NULL for such an OID.
	const ofColumns = "select|insert|update|references"
	define("_database", "text", "int8", unless("$1 = '"+Database+"'", "1", "3D000", "there is no database $1"))
	schemaOID := lookup("pg_namespace", "nspname", "oid", "$1")
	define("_schema", "text", "int8", unless(schemaOID+" IS NOT NULL", schemaOID, "3F000", "there is no schema $1"))
	for _, f := range []struct{ name, oid, held, known string }{
		{"has_table_privilege", "$1::regclass", "relprivileges", ofColumns + "|delete|truncate|trigger"},
		{"has_any_column_privilege", "$1::regclass", "relprivileges", ofColumns},
		{"has_schema_privilege", "_schema($1)", "nspprivileges", "create|usage"},
		{"has_database_privilege", "_database($1)", "datprivileges", "create|connect|temporary|temp"},
	} {
		define(f.name, "int8,text", "bool", anyPrivilege(about(f.held), f.known))
		derive(f.name, "text,text", "bool", "NAME("+f.oid+", $2)")
		for _, object := range []string{"int8", "text"} {
			derive(f.name, "any,"+object+",text", "bool", "CASE WHEN _is_session($1) THEN NAME($2, $3) END")
		}
	}
	column := func(key string) string {
		return lookup("pg_attribute", "attrelid || ' ' || "+key, "true", "$1 || ' ' || $2")
	}
	define("_has_column", "regclass,int8", "bool", column("attnum"))
	define("_has_column", "regclass,text", "bool",
		fmt.Sprintf("CASE WHEN $2 IS NOT NULL AND %s THEN coalesce(%s, %s) END",
			about("name")+" IS NOT NULL", column("attname"),
			raise(pgfunc.Errorf("42703", "the table has no such column"))))
	for _, params := range []string{"int8,int8", "int8,text", "text,int8", "text,text"} {
		derive("has_column_privilege", params+",text", "bool",
			"CASE WHEN _has_column($1::regclass, $2) THEN has_any_column_privilege($1, $3) END")
		derive("has_column_privilege", "any,"+params+",text", "bool",
			"CASE WHEN _is_session($1) THEN NAME($2, $3, $4) END")
	}
	// The one role is the session's, by whatever name that connected.
	const noRole = "there is no role $1; privileges are told only for the session's own"
	define("_is_session", "int8", "bool", unless(fmt.Sprint("$1 = ", owner), "true", "42704", noRole))
	define("_is_role", "text,text", "bool", unless("$1 IN ($2, 'hitherto')", "true", "42704", noRole))
	derive("_is_session", "text", "bool", "_is_role($1, current_user())")
	define("_role_privilege", "bool,text", "bool", anyPrivilege("if($1, 'usage member', NULL)", "usage|member"))
	derive("pg_has_role", "any,text", "bool", "_role_privilege(_is_session($1), $2)")
	derive("pg_has_role", "any,any,text", "bool", "_role_privilege(_is_session($1) = _is_session($2), $3)")

	define("_size", "int8", "int8", lookup("pg_sizes", "oid", "bytes", "$1"))
	derive("pg_table_size pg_relation_size pg_total_relation_size", "any", "int8", "_size($1::regclass)")
	define("pg_database_size", "int8", "int8",
		"CASE $1 WHEN 1 THEN (SELECT CAST(sum(bytes) AS BIGINT) FROM pg_sizes) END")
	derive("pg_database_size", "text", "int8", "NAME(_database($1))")
	derive("pg_get_serial_sequence", "text,text", "text", "CASE WHEN _has_column($1::regclass, $2) THEN NULL::text END")

	// These are about things of which there are none.
	define("pg_partition_ancestors", "any", "setof regclass", "CAST([] AS BIGINT[])")
	define(`pg_collation_is_visible pg_conversion_is_visible pg_opclass_is_visible
		pg_operator_is_visible pg_opfamily_is_visible
		pg_ts_config_is_visible pg_ts_dict_is_visible pg_ts_parser_is_visible pg_ts_template_is_visible`, "any",
		"bool", "CAST(NULL AS BOOLEAN)")
	const noText = "CAST(NULL AS VARCHAR)"
	define("col_description shobj_description", "any,any", "text", noText)
	define("pg_get_triggerdef pg_get_ruledef", "any, any", "text", noText)
	define("pg_get_statisticsobjdef_columns pg_get_partkeydef pg_get_function_result pg_get_function_arguments",
		"any", "text", noText)
	return append(lines, "_pg_expandarray(int8[]) setof expanded engine list_transform($1, lambda _item, _place: "+
		"{'x': _item, 'n': _place})")
}
