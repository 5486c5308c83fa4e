package query

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// maxTemplateBytes is the size of the longest SQL that could be a lookup.
const maxTemplateBytes = 4096

// template returns a query with parameters for some of its strings and integers, so that one plan serves
// the clients that write values into their SQL. It is "" if the query can have no plan.
func template(
	sql string, params []schema.Value, choose func([]sqltext.Token) []sqltext.Token,
) (string, []schema.Value) {
	return templateBy(sql, params, choose, valueOf)
}

// templateBy is template with another way to read the values.
func templateBy(
	sql string, params []schema.Value, choose func([]sqltext.Token) []sqltext.Token,
	valueOf func(sqltext.Token) (schema.Value, bool),
) (string, []schema.Value) {
	if len(sql) > maxTemplateBytes || !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		return "", nil
	}
	tokens, err := sqltext.Tokens(sql)
	if err != nil || len(tokens) == 0 || !tokens[0].Is("SELECT") && !tokens[0].Is("FROM") ||
		slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return t.Number() > len(params) }) {
		return "", nil
	}
	if tokens[len(tokens)-1].Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	var text strings.Builder
	from, to, all := tokens[0].Start, tokens[len(tokens)-1].Stop, slices.Clip(params)
	parameter := schema.Parameters(&all)
	for _, t := range choose(withSigns(sql, tokens)) {
		if value, ok := valueOf(t); ok {
			text.WriteString(sql[from:t.Start] + " " + parameter(value) + " ")
			from = t.Stop
		}
	}
	text.WriteString(sql[from:to])
	return text.String(), all
}

// withSigns makes one token of a number and its minus, in the memory of the list.
func withSigns(sql string, tokens []sqltext.Token) []sqltext.Token {
	joined := tokens[:1]
	for _, t := range tokens[1:] {
		last := &joined[len(joined)-1]
		if t.Kind == sqltext.Number && last.Is("-") && strings.ContainsAny(sql[last.Start-1:last.Start], " (") {
			last.Kind, last.Text, last.Stop = t.Kind, "-"+t.Text, t.Stop
		} else {
			joined = append(joined, t)
		}
	}
	return joined
}

func valueOf(t sqltext.Token) (_ schema.Value, ok bool) {
	switch t.Kind {
	case sqltext.String:
		return schema.TextValue(t.Text), true
	case sqltext.Number:
		n, err := strconv.ParseInt(t.Text, 10, 64)
		return schema.IntValue(n), err == nil
	default:
		return schema.Value{}, false
	}
}

// everywhere chooses a lookup's values.
func everywhere(tokens []sqltext.Token) []sqltext.Token { return tokens }

var (
	afterWhere  = strings.Fields(`GROUP HAVING WINDOW QUALIFY ORDER LIMIT`)
	beforeValue = strings.Fields(`= == <> != < <= > >= ( AND BETWEEN LIKE`)
)

// compared chooses a series query's values: those that its WHERE compares with.
// Others, such as an interval or a JSON path, have a part in the plan or in the columns' names.
func compared(tokens []sqltext.Token) (values []sqltext.Token) {
	where := slices.IndexFunc(tokens, func(t sqltext.Token) bool { return t.Is("WHERE") })
	chosen := 0
	for i := where + 1; where > 0 && i < len(tokens) && !slices.ContainsFunc(afterWhere, tokens[i].Is); i++ {
		isPath := tokens[i-1].Is(">") && (tokens[i-2].Is("-") || tokens[i-2].Is(">"))
		inList := tokens[i-1].Is(",") && chosen == i-2
		_, isValue := valueOf(tokens[i])
		if isValue && !isPath && (inList || slices.ContainsFunc(beforeValue, tokens[i-1].Is)) {
			values, chosen = append(values, tokens[i]), i
		}
	}
	return values
}
