package statement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/refusal"
)

// parser is a cursor over tokens. Its first error sticks, and ends the input,
// so that the grammar can be written without a check after every token.
type parser struct {
	lexer
	token token
	err   error
}

func newParser(sql string) *parser {
	p := &parser{lexer: lexer{sql: sql}}
	p.advance()
	return p
}

func (p *parser) advance() token {
	t := p.token
	if p.err == nil {
		p.token, p.err = p.next()
	}
	return t
}

func (p *parser) failf(format string, args ...any) {
	if p.err == nil {
		p.err, p.token = fmt.Errorf(format, args...), token{}
	}
}

func (p *parser) expected(what string) {
	if p.token.kind == endOfInput {
		p.failf("expected %s at the end of the statement", what)
		return
	}
	p.failf("expected %s at %s", what, refusal.Excerpt(p.sql[p.token.start:]))
}

// at reports whether the next token is the keyword or symbol.
func (p *parser) at(text string) bool {
	return (p.token.kind == word || p.token.kind == symbol) && strings.EqualFold(p.token.text, text)
}

// accept takes the keywords or symbols if all of them come next.
func (p *parser) accept(texts ...string) bool {
	before := *p
	for _, text := range texts {
		if !p.at(text) {
			*p = before
			return false
		}
		p.advance()
	}
	return true
}

func (p *parser) expect(texts ...string) {
	if !p.accept(texts...) {
		p.expected(strings.Join(texts, " "))
	}
}

func (p *parser) name(what string) string {
	if p.token.kind != word && p.token.kind != quotedName {
		p.expected(what)
	}
	return p.advance().text
}

func (p *parser) tableName() string {
	name := p.name("a table name")
	if p.accept(".") {
		name += "." + p.name("a table name")
	}
	return name
}

// list reads items in parentheses, separated by commas.
func (p *parser) list(item func()) {
	p.expect("(")
	for item(); p.accept(",") && !p.at(")"); {
		item()
	}
	if !p.accept(")") {
		p.expected("a comma or a closing parenthesis")
	}
}

func (p *parser) nameList() []string {
	var names []string
	p.list(func() { names = append(names, p.name("a column name")) })
	return names
}

// parenthesized returns the text inside the parentheses that come next.
func (p *parser) parenthesized() string {
	p.expect("(")
	text := p.until(")")
	p.advance()
	return text
}

// expression returns the text of an item of a list.
func (p *parser) expression() string { return p.until(",", ")") }

// until returns the text before the next of these symbols that is in no brackets.
func (p *parser) until(ends ...string) string {
	start := p.token.start
	for depth := 0; depth > 0 || !slices.ContainsFunc(ends, p.at); p.advance() {
		switch {
		case p.token.kind == endOfInput:
			p.expected("a closing parenthesis")
			return ""
		case p.at("(") || p.at("[") || p.at("{"):
			depth++
		case depth > 0 && (p.at(")") || p.at("]") || p.at("}")):
			depth--
		}
	}
	return p.sql[start:p.token.start]
}

// rest takes all that remains, for the engine to parse.
func (p *parser) rest() string {
	if p.token.kind == endOfInput {
		return ""
	}
	rest := p.sql[p.token.start:]
	p.pos, p.token = len(p.sql), token{}
	return rest
}

func (p *parser) finish() error {
	if p.token.kind != endOfInput {
		p.expected("nothing more")
	}
	return p.err
}
