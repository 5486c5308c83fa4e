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

// template returns a query with parameters for its strings and integers, so that one plan serves
// the clients that write values into their SQL. It is "" if the query cannot be a lookup.
func template(sql string, params []schema.Value) (string, []schema.Value) {
	return templateOf(sql, params, func([]sqltext.Token, int) bool { return true })
}

// whereTemplate is template for only the values in WHERE. Others have a part in the plan, or in the columns' names.
func whereTemplate(sql string, params []schema.Value) (string, []schema.Value) {
	inWhere := false
	return templateOf(sql, params, func(tokens []sqltext.Token, i int) bool {
		t := tokens[i]
		inWhere = t.Is("WHERE") || inWhere && !t.Is("GROUP") && !t.Is("ORDER") && !t.Is("LIMIT")
		// After a word such as INTERVAL, a value is part of the syntax.
		return inWhere && (tokens[i-1].Kind != sqltext.Word || slices.ContainsFunc(beforeValues, tokens[i-1].Is)) &&
			(t.Kind != sqltext.Number || !strings.ContainsAny(t.Text, ".eE")) &&
			(!t.Is("-") || i+1 < len(tokens) && !strings.ContainsAny(tokens[i+1].Text, ".eE"))
	})
}

var beforeValues = strings.Fields(`WHERE AND OR NOT BETWEEN LIKE`)

// templateOf asks of each token in turn whether it may become a parameter.
func templateOf(
	sql string, params []schema.Value, variable func(tokens []sqltext.Token, i int) bool,
) (string, []schema.Value) {
	if len(sql) > maxTemplateBytes || !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		return "", nil
	}
	tokens, err := sqltext.Tokens(sql)
	if err != nil || len(tokens) == 0 || !tokens[0].Is("SELECT") && !tokens[0].Is("FROM") {
		return "", nil
	}
	if tokens[len(tokens)-1].Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	var text strings.Builder
	given, end := len(params), tokens[0].Start
	params = slices.Clip(params)
	parameter := schema.Parameters(&params)
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		text.WriteString(sql[end:t.Start])
		if !variable(tokens, i) {
			t.Kind = sqltext.Word
		} else if t.Is("-") && i+1 < len(tokens) && tokens[i+1].Kind == sqltext.Number &&
			strings.ContainsAny(sql[t.Start-1:t.Start], " (") {
			i++
			t.Kind, t.Text, t.Stop = sqltext.Number, "-"+tokens[i].Text, tokens[i].Stop
		}
		switch end = t.Stop; t.Kind {
		case sqltext.String:
			text.WriteString(" " + parameter(schema.TextValue(t.Text)) + " ")
		case sqltext.Number:
			n, err := strconv.ParseInt(t.Text, 10, 64)
			if err != nil {
				return "", nil
			}
			text.WriteString(" " + parameter(schema.IntValue(n)) + " ")
		default:
			if tokens[i].Number() > given {
				return "", nil
			}
			text.WriteString(sql[t.Start:t.Stop])
		}
	}
	return text.String(), params
}
