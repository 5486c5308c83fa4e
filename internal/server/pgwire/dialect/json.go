package dialect

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// toJSON returns a value as a json, which is NULL if the value is.
func (c *translator) toJSON(e expr) expr {
	var sql string
	switch t := e.typ.plain(); {
	case t.isJSON():
		sql = e.sql
	case e.typ.fixed:
		sql = c.asText(e).sql
	case t == boolean || t.isInteger():
		sql = castSQL(e.sql, "VARCHAR")
	case t == numeric || t == float8 || t == timestamp || t == timestamptz:
		return c.resolved(&call{name: "to_json", arguments: []expr{e}})
	case t == float4:
		return c.toJSON(c.cast(c.cast(e, text), float8))
	case t.foreign:
		sql = castSQL("to_json("+e.sql+")", "VARCHAR")
	case t == record:
		var arguments []expr
		for _, field := range e.items {
			arguments = append(arguments, textValue(field.name), field)
		}
		sql = e.unlessAbsent(c.jsonObject(arguments, ":", ",").sql)
	case t.array:
		sql = "('[' || " + c.function("_join_texts", c.mapItems(e, c.jsonText), textValue(","),
			c.array(nil, text.arrayOf())).sql + " || ']')"
	default:
		sql = castSQL("to_json("+c.cast(e, text).sql+")", "VARCHAR")
	}
	return expr{sql: sql, typ: json}
}

// jsonText returns the text of a value as it stands in a JSON document.
func (c *translator) jsonText(e expr) expr {
	return expr{sql: "coalesce(" + castSQL(c.toJSON(e).sql, "VARCHAR") + ", 'null')", typ: text}
}

// jsonMember returns the text of one of an object's.
func (c *translator) jsonMember(key, value expr, colon string) expr {
	s, ok := c.textOf(key)
	switch {
	case ok && key.typ.orText() == text && key.param == 0:
		key = textValue(string(schema.AppendJSONString(nil, s)))
	case key.typ.isJSON():
		failf(badValue, "the key of an object cannot be JSON; take its text with ->>")
	default:
		key = c.function("_json_key", c.jsonText(key))
	}
	return expr{sql: key.sql + " || '" + colon + "' || " + c.jsonText(value).sql, typ: text}
}

func (c *translator) jsonObject(arguments []expr, colon, comma string) expr {
	if len(arguments)%2 != 0 {
		failf(badValue, "an object needs a value after each key")
	}
	var members []expr
	for pair := range slices.Chunk(arguments, 2) {
		members = append(members, c.jsonMember(pair[0], pair[1], colon))
	}
	return enclosed("{", members, comma, "}")
}

func enclosed(open string, parts []expr, comma, end string) expr {
	if len(parts) == 0 {
		return expr{sql: quoted(open + end).sql, typ: json}
	}
	return expr{sql: "concat('" + open + "', " + joinSQL(parts, ", '"+comma+"', ") + ", '" + end + "')", typ: json}
}

// jsonCall translates the functions that make JSON from any values, and those with a path of any length.
func (c *translator) jsonCall(given *call) (expr, bool) {
	arguments := given.arguments
	gather := func(open string, part expr, end string) expr {
		return expr{
			sql: "('" + open + "' || " + given.aggregate("string_agg", part.sql+", ', '") + " || '" + end + "')",
			typ: json,
		}
	}
	var e expr
	switch name := strings.Replace(given.name, "jsonb", "json", 1); {
	case name == "json_build_object":
		e = c.jsonObject(arguments, " : ", ", ")
	case name == "json_build_array":
		items := make([]expr, len(arguments))
		for i, a := range arguments {
			items[i] = c.jsonText(a)
		}
		e = enclosed("[", items, ", ", "]")
	case strings.HasPrefix(name, "json_extract_path") && len(arguments) > 1:
		var path []expr
		for _, step := range arguments[1:] {
			if !step.typ.widensTo(text) {
				return expr{}, false
			}
			path = append(path, c.cast(step, text))
		}
		return c.resolved(&call{name: given.name, arguments: []expr{arguments[0], c.array(path, text.arrayOf())}}), true
	case name == "json_agg" && len(arguments) == 1 && given.distinct:
		e = c.toJSON(c.dispatch(&call{name: "array_agg", arguments: arguments, modifiers: given.modifiers}))
	case name == "json_agg" && len(arguments) == 1:
		e = gather("[", c.jsonText(arguments[0]), "]")
	case name == "json_object_agg" && len(arguments) == 2:
		e = gather("{ ", c.jsonMember(arguments[0], arguments[1], " : "), " }")
	case strings.HasSuffix(name, "to_json") && len(arguments) == 1:
		e = c.toJSON(arguments[0])
	case strings.HasSuffix(name, "to_json") && len(arguments) == 2:
		failf(notSupported, "%s takes one argument here; use jsonb_pretty", name)
	default:
		return expr{}, false
	}
	if strings.Contains(given.name, "jsonb") {
		return c.cast(e, jsonb), true
	}
	return e, true
}

// jsonSubscript is doc['key'] or doc[0].
func (c *translator) jsonSubscript(doc, step expr) expr {
	return c.function("#>", c.cast(doc, jsonb), c.array([]expr{c.cast(step, text)}, text.arrayOf()))
}
