package sqltext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// Parser is a cursor over tokens. Its first error sticks, and ends the input,
// so that the grammar can be written without a check after every token.
type Parser struct {
	lexer
	// Token is the next one.
	Token Token
	err   error
}

// NewParser returns a parser at the start of a text. A copy of it can look ahead.
func NewParser(sql string) *Parser {
	p := &Parser{lexer: lexer{sql: sql}}
	p.Advance()
	return p
}

// Advance takes a token.
func (p *Parser) Advance() Token {
	t := p.Token
	if p.err == nil {
		p.Token, p.err = p.next()
	}
	return t
}

// Failed reports whether there has been an error.
func (p *Parser) Failed() bool { return p.err != nil }

// Failf ends the input with an error, unless it has one.
func (p *Parser) Failf(format string, args ...any) {
	if p.err == nil {
		p.err, p.Token = fmt.Errorf(format, args...), Token{}
	}
}

// Refusef is Failf for an error of a finer kind.
func (p *Parser) Refusef(kind refusal.Kind, format string, args ...any) {
	p.Failf("%w", refusal.Errorf(kind, format, args...))
}

// Expected fails with a syntax error, and says what should have come next.
func (p *Parser) Expected(what string) { p.ExpectedAs(refusal.Syntax, what) }

// ExpectedAs is Expected for an error of another kind.
func (p *Parser) ExpectedAs(kind refusal.Kind, what string) {
	place := "the end of the statement"
	if p.Token.Kind != End {
		place = refusal.Excerpt(p.sql[p.Token.Start:])
	}
	p.Refusef(kind, "expected %s at %s", what, place)
}

// At reports whether the next token is the keyword or symbol.
func (p *Parser) At(text string) bool { return p.Token.Is(text) }

// Accept takes the keywords or symbols if all of them come next.
func (p *Parser) Accept(texts ...string) bool {
	before := *p
	for _, text := range texts {
		if !p.At(text) {
			*p = before
			return false
		}
		p.Advance()
	}
	return true
}

// Expect takes the keywords or symbols, or fails.
func (p *Parser) Expect(texts ...string) {
	if !p.Accept(texts...) {
		p.Expected(strings.Join(texts, " "))
	}
}

// Name takes one, which is described as what.
func (p *Parser) Name(what string) string {
	if !p.Token.IsName() {
		p.Expected(what)
	}
	return p.Advance().Text
}

// TableName takes a name that may have a dot.
func (p *Parser) TableName() string {
	name := p.Name("a table name")
	if p.Accept(".") {
		name += "." + p.Name("a table name")
	}
	return name
}

// List reads items in parentheses, separated by commas.
func (p *Parser) List(item func()) {
	p.Expect("(")
	for item(); p.Accept(",") && !p.At(")"); {
		item()
	}
	if !p.Accept(")") {
		p.Expected("a comma or a closing parenthesis")
	}
}

// NameList reads the names of columns, in parentheses.
func (p *Parser) NameList() []string {
	var names []string
	p.List(func() { names = append(names, p.Name("a column name")) })
	return names
}

// Parenthesized returns the text inside the parentheses that come next.
func (p *Parser) Parenthesized() string {
	p.Expect("(")
	text := p.Until(")")
	p.Advance()
	return text
}

// Expression returns the text of an item of a list.
func (p *Parser) Expression() string { return p.Until(",", ")") }

// Until returns the text before the next of these symbols that is in no brackets.
func (p *Parser) Until(ends ...string) string {
	start := p.Token.Start
	for depth := 0; depth > 0 || !slices.ContainsFunc(ends, p.At); p.Advance() {
		switch {
		case p.Token.Kind == End:
			p.Expected("a closing parenthesis")
			return ""
		case p.At("(") || p.At("[") || p.At("{"):
			depth++
		case depth > 0 && (p.At(")") || p.At("]") || p.At("}")):
			depth--
		}
	}
	return p.sql[start:p.Token.Start]
}

// Between returns the text from one token up to and with another.
func (p *Parser) Between(first, last Token) string { return p.sql[first.Start:last.Stop] }

// Rest takes all that remains, for the engine to parse.
func (p *Parser) Rest() string {
	if p.Token.Kind == End {
		return ""
	}
	rest := p.sql[p.Token.Start:]
	p.pos, p.Token = len(p.sql), Token{}
	return rest
}

// Finish returns the first error, or one for any input that is left.
func (p *Parser) Finish() error {
	if p.Token.Kind != End {
		p.Expected("nothing more")
	}
	return p.err
}
