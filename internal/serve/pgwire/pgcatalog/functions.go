package pgcatalog

import (
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/serve/pgwire/pgvalue"
)

// lookup returns a column of the row whose key is given. The names inside are such that none in the argument is taken for them.
func lookup(table, key, column, argument string) string {
	return fmt.Sprintf("SELECT min(_value) FROM (SELECT %s AS _key, %s AS _value FROM %s) WHERE _key = %s", key, column, table, argument)
}

// Functions returns those that ask about the catalog, as lines of the translator's table.
func Functions() (lines []string) {
	// The last of a function's parameters may be left out, where it has a comma and a space before it.
	define := func(names, params, result, sql string) {
		for list := params; ; list = list[:strings.LastIndex(list, ", ")] {
			lines = append(lines, fmt.Sprintf("%s(%s) %s engine %s", strings.Join(strings.Fields(names), " "), list, result, sql))
			if !strings.Contains(list, ", ") {
				return
			}
		}
	}
	var spellings, oids string
	for _, t := range pgvalue.Types {
		for _, oid := range []uint32{t.OID, t.ArrayOID} {
			name, spelling := typeNames(oid)
			spellings += fmt.Sprintf(" WHEN %d THEN %s", oid, schema.QuoteText(spelling))
			oids += fmt.Sprintf(" WHEN %s THEN %d WHEN %s THEN %[2]d", schema.QuoteText(name), oid, schema.QuoteText(spelling))
		}
	}
	bare := `lower(replace(regexp_replace($1, '^"?(public|pg_catalog)"?\.', ''), '"', ''))`
	byName := func(sql string) string { return "coalesce(TRY_CAST($1 AS BIGINT), (" + sql + "))" }
	className := fmt.Sprintf("if(relnamespace = %d, '%s.', '') || relname", namespaces[system], system)
	definition := lookup("pg_definitions", "oid", "definition", "$1")
	indexDefinition := "replace((" + definition + "), 'PRIMARY KEY', 'INDEX USING sorted')"

	define("format_type", "int8,int8", "text", "CASE $1"+spellings+" END")
	define("regtypeout", "regtype", "text", "CASE $1"+spellings+" END")
	define("regclassout", "regclass", "text", lookup("pg_class", "oid", className, "$1"))
	define("regnamespaceout", "regnamespace", "text", lookup("pg_namespace", "oid", "nspname", "$1"))
	define("to_regtype", "text", "regtype", byName("CASE "+bare+oids+" END"))
	define("to_regclass", "text", "regclass", byName(lookup("pg_class", "lower("+className+")", "oid", bare)))
	define("to_regnamespace", "text", "regnamespace", byName(lookup("pg_namespace", "nspname", "oid", bare)))
	define("pg_get_constraintdef pg_get_viewdef", "int8, any", "text", definition)
	define("pg_get_viewdef", "text, any", "text", lookup("pg_views", "viewname", "definition", bare))
	define("pg_get_indexdef", "int8", "text", indexDefinition)
	define("pg_get_indexdef", "int8,int8,bool", "text", fmt.Sprintf("if($2 > 0, (%s), %s)", lookup("pg_attribute", "[attrelid, attnum]", "attname", "[$1, $2]"), indexDefinition))
	define("obj_description", "int8, any", "text", lookup("pg_description", "objoid", "description", "$1"))
	define("pg_table_is_visible", "int8", "bool", fmt.Sprintf("$1 >= %d", firstTemporary))
	define("pg_get_userbyid", "any", "text", "'hitherto'")
	define("pg_encoding_to_char", "any", "text", "'UTF8'")
	define("pg_get_expr", "text, any, any", "text", "$1")
	define("pg_my_temp_schema", "", "int8", fmt.Sprintf("CAST(%d AS BIGINT)", namespaces[temporary]))
	define("current_schemas", "bool", "text[]", "if($1, ['pg_catalog', 'public'], ['public'])")
	define(`pg_type_is_visible pg_function_is_visible pg_collation_is_visible pg_conversion_is_visible pg_opclass_is_visible pg_operator_is_visible
		pg_opfamily_is_visible pg_ts_config_is_visible pg_ts_dict_is_visible pg_ts_parser_is_visible pg_ts_template_is_visible`, "any", "bool", "true")
	define(`has_table_privilege has_schema_privilege has_database_privilege has_column_privilege has_any_column_privilege has_function_privilege
		has_foreign_data_wrapper_privilege has_language_privilege has_sequence_privilege has_server_privilege has_tablespace_privilege pg_has_role`,
		"any,any, any, any", "bool", "true")
	define("pg_is_in_recovery", "", "bool", "false")
	define("pg_relation_is_publishable pg_is_other_temp_schema", "any", "bool", "false")
	define("pg_table_size pg_relation_size pg_total_relation_size pg_database_size pg_partition_ancestors", "any, any", "int8", "CAST(NULL AS BIGINT)")
	define(`col_description shobj_description pg_get_serial_sequence pg_get_statisticsobjdef_columns pg_get_triggerdef pg_get_ruledef pg_get_partkeydef
		pg_get_function_result pg_get_function_arguments`, "any, any", "text", "CAST(NULL AS VARCHAR)")
	return append(lines, "_pg_expandarray(int8[]) setof expanded engine list_transform($1, lambda _item, _place: {'x': _item, 'n': _place})")
}
