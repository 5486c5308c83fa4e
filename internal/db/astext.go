package db

import (
	"fmt"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// asText returns SQL for the text from which an upload reads an expression's value, for a column of some type.
// zoned is set if the statement is in another zone than UTC.
func asText(expression string, t schema.Type, zoned bool) string {
	if digits := numberIn(expression, t); digits != "" {
		return schema.QuoteText(digits)
	}
	// The engine prints an offset without its seconds, and some bytes as if they were in hex.
	var from, spelling string
	switch {
	case t.Item() == schema.Timestamp && zoned:
		from, spelling = "TIMESTAMP WITH TIME ZONE", "timezone('UTC', %s) || 'Z'"
	case t.Item() == schema.Bytea:
		from, spelling = "BLOB", `'\x' || hex(%s)`
	}
	value := "(" + expression + ")"
	ifIs := func(engineType, then, otherwise string) string {
		return fmt.Sprintf("if(typeof(%s) = '%s', %s, %s)", value, engineType, then, otherwise)
	}
	switch plain := value + "::VARCHAR"; {
	case t == schema.JSON:
		return ifIs("VARCHAR", plain, "to_json"+value+"::VARCHAR")
	case t.IsList():
		items := plain + "[]"
		if from != "" {
			each := fmt.Sprintf(spelling, "_item")
			items = ifIs(from+"[]", fmt.Sprintf("list_transform(%s::%s[], lambda _item: %s)", value, from, each), items)
		}
		return fmt.Sprintf("if(typeof(%s) LIKE '%%]', to_json(%s)::VARCHAR, %s)", value, items, plain)
	case from != "":
		return ifIs(from, fmt.Sprintf(spelling, value+"::"+from), plain)
	default:
		return plain
	}
}
