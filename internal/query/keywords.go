package query

import (
	"regexp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// syntaxState is that of refusal.Syntax.
const syntaxState = "42601"

var wordOrQuote = regexp.MustCompile(`'[^']*'|"[^"]*"|\w+`)

// explainSyntax adds to a syntax error its likeliest cause: a name that the engine takes for a keyword.
// The engine's own message points at the word after it.
func (s *snapshot) explainSyntax(err error, sql string) error {
	if refusal.StateOf(err) != syntaxState {
		return err
	}
	words := wordOrQuote.FindAllString(schema.FoldCase(sql), -1)
	for _, keyword := range s.session.Keywords() {
		if slices.Contains(words, keyword) &&
			slices.ContainsFunc(s.stored.Head().Tables.All(), func(t *schema.Table) bool {
				return slices.Contains(words, schema.FoldCase(t.Name)) &&
					(t.Find(keyword) != schema.None || schema.FoldCase(t.Name) == keyword)
			}) {
			return refusal.Errorf(refusal.BadSQL, "%w; %s is a keyword, so as a name it is written %s",
				err, keyword, schema.QuoteName(keyword))
		}
	}
	return err
}
