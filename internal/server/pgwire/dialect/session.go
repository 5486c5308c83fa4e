package dialect

import (
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

// keywordValues are the functions that are written without parentheses.
var keywordValues = map[string]string{
	"current_timestamp": "now()", "localtimestamp": "now()::timestamp", "localtime": "now()::time",
	"current_date": "now()::date",
	"current_time": "current_time()", "current_catalog": "current_database()", "current_schema": "current_schema()",
	"current_user": "current_user()", "session_user": "current_user()", "current_role": "current_user()",
	"user": "current_user()",
}

func (c *translator) keywordValue(name string) expr {
	var e expr
	c.reading(newCursor(keywordValues[name]), func() { e = c.expr() })
	return e.named(name)
}

// sessionCall puts in the value of a function that asks about the session.
func (c *translator) sessionCall(call *call) (expr, bool) {
	if c.specific = true; c.DefinesView {
		failf(notSupported, "a view cannot ask about the session, as %s does", call.name)
	}
	switch call.name {
	case "version":
		return textValue(pgcatalog.Banner), true
	case "current_database":
		return textValue(pgcatalog.Database), true
	case "current_schema":
		return textValue(pgcatalog.Schema), true
	case "current_user", "session_user":
		return textValue(must(c.session.Setting("session_authorization"))), true
	case "pg_backend_pid":
		return c.cast(integer(int(c.session.ProcessID())), int4), true
	case "current_setting":
		return c.currentSetting(call), true
	case "set_config":
		texts := c.constants(call, text, text, boolean)
		if len(texts) != 3 {
			failf(noFunction, "set_config takes a name, a value and whether that is local")
		}
		local, _ := pgfunc.ParseBool(texts[2])
		c.Sets = append(c.Sets, pgsql.Set{Name: schema.FoldCase(texts[0]), Value: &texts[1], Local: local})
		return textValue(texts[1]), true
	}
	panic("the table has no code for " + call.name)
}

func (c *translator) currentSetting(call *call) expr {
	texts := append(c.constants(call, text, boolean), "")
	value, err := c.session.Setting(schema.FoldCase(texts[0]))
	missingOK, _ := pgfunc.ParseBool(texts[1])
	if err != nil && (missingOK || !c.bound) {
		return nullOf(text)
	}
	return textValue(must(value, err))
}

// constants returns the texts of a call's arguments, which have the first of some types.
// That of a parameter is "" until it is bound.
func (c *translator) constants(call *call, types ...Type) (texts []string) {
	if len(call.arguments) == 0 || len(call.arguments) > len(types) {
		failf(noFunction, "there is no function %s", signature(call.name, call.arguments))
	}
	for i, a := range call.arguments {
		s, ok := c.textOf(c.cast(a, types[i]))
		if !ok && (c.bound || a.param == 0) {
			failf(notSupported, "%s takes only constants and parameters, and no NULL", call.name)
		}
		texts = append(texts, s)
	}
	return texts
}
