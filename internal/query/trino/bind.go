package trino

import (
	"encoding/hex"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// bind replaces parameters with literals, and drops a final semicolon, which Trino refuses.
//
// Trino knows no nested comments, E'…' or $$…$$, and so could take a parameter's text for SQL.
// Hence comments are blanked, and those strings become plain ones.
func bind(sql string, params []schema.Value) (string, error) {
	tokens, err := sqltext.Tokens(sql)
	if err != nil {
		return "", refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	for len(tokens) > 0 && tokens[len(tokens)-1].Is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	wanted := 0
	for _, t := range tokens {
		wanted = max(wanted, t.Number())
	}
	if wanted != len(params) {
		return "", refusal.Errorf(refusal.BadRequest, "the number of parameters must be %d for this query, and is %d",
			wanted, len(params))
	}

	var bound strings.Builder
	var previous sqltext.Token
	for _, t := range tokens {
		text := sql[t.Start:t.Stop]
		// The spaces keep a literal from joining its neighbours.
		switch constant, known := t.Constant(); {
		case t.Number() > 0:
			text = " " + literal(params[t.Number()-1], previous) + " "
		case known && text[0] != '\'':
			text = " " + schema.QuoteText(constant) + " "
		case t.Kind == sqltext.EscapeString && !known, t.Is("`"):
			return "", refusal.Errorf(refusal.BadSQL, "Trino cannot read %s; %s", refusal.Excerpt(text), advice)
		}
		bound.WriteString(strings.Map(blank, sql[previous.Stop:t.Start]) + text)
		previous = t
	}
	return bound.String(), nil
}

// blank keeps the lines and columns that Trino's messages name.
func blank(r rune) rune {
	if r == '\n' {
		return r
	}
	return ' '
}

// beforeCounts are the keywords after which Trino takes only bare digits.
var beforeCounts = []string{"LIMIT", "OFFSET", "FIRST", "NEXT"}

func literal(v schema.Value, previous sqltext.Token) string {
	switch {
	case v.Type == schema.Bytea:
		return "X'" + hex.EncodeToString(v.Bytes) + "'"
	case v.Type.IsDecimal():
		return "DECIMAL '" + v.String() + "'"
	case v.Type == schema.Date, v.Type == schema.UUID:
		return v.Type.String() + " " + v.SQL()
	case v.Type.HasBytes():
		return schema.QuoteText(string(v.Bytes))
	case v.Type == schema.Timestamp:
		return "TIMESTAMP '" + v.Time().Format("2006-01-02 15:04:05.000000") + " UTC'"
	case v.Type == schema.Double, v.Type == schema.BigInt && !slices.ContainsFunc(beforeCounts, previous.Is):
		return v.Type.String() + " '" + v.String() + "'"
	}
	return v.String()
}
