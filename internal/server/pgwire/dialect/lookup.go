package dialect

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// Template returns a query with parameters for its strings and integers, or "" if it has other literals or parameters.
//
// In general that is another query: ORDER BY 1 is a place, and ORDER BY $1 a value. But a lookup only compares columns
// with values and limits its rows, and there the two mean the same. So a template may be answered only as a lookup.
func Template(sql string) (template string, values []pgvalue.Param) {
	tokens, err := sqltext.Tokens(sql)
	if err != nil || !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		return "", nil
	}
	text, end := make([]byte, 0, len(sql)+32), 0
	for i, t := range tokens {
		var cast string
		switch t.Kind {
		case sqltext.String:
		case sqltext.Number:
			if i > 1 && strings.HasSuffix(sql[:t.Start], " -") && isOperator(tokens[i-2]) {
				t.Text, t.Start = "-"+t.Text, t.Start-1
			}
			_, err := strconv.ParseInt(t.Text, 10, 64)
			if err != nil || i+1 < len(tokens) && tokens[i+1].Start == t.Stop && tokens[i+1].IsName() {
				return "", nil
			}
			cast = "::int8"
		case sqltext.Parameter, sqltext.EscapeString:
			return "", nil
		default:
			continue
		}
		values = append(values, pgvalue.Param{Text: t.Text})
		text = append(append(text, sql[end:t.Start]...), " $"...)
		text, end = append(append(strconv.AppendInt(text, int64(len(values)), 10), cast...), ' '), t.Stop
	}
	return string(append(text, sql[end:]...)), values
}

// TranslateTemplate writes parameters as package query does those that it puts for literals,
// so that it finds the plan of the query that the template was made from, and has no need to read the SQL.
func TranslateTemplate(template string, values []pgvalue.Param, session Session) (*Translation, error) {
	return translate(template, &translator{session: session, params: values, bound: true, padding: " "})
}
