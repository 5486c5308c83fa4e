// Package sqltext reads SQL as tokens, for the statements that the engine does not parse.
// Where quotes and comments begin and end, it agrees with the engine.
package sqltext

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// Kind is a token's.
type Kind uint8

// The kinds. End follows the last token. An EscapeString is E'…', and a Parameter is $1.
const (
	End Kind = iota
	Word
	QuotedName
	String
	EscapeString
	Number
	Parameter
	Symbol
)

// Token is a piece of SQL.
type Token struct {
	Kind Kind
	// Text is without quotes. That of an EscapeString keeps its backslashes.
	Text string
	// Start and Stop are offsets in the statement.
	Start, Stop int
}

// Is reports whether the token is the keyword or symbol.
func (t Token) Is(text string) bool {
	return (t.Kind == Word || t.Kind == Symbol) && strings.EqualFold(t.Text, text)
}

// IsName reports whether the token could be a name.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == QuotedName }

// Number returns that of a Parameter, or else 0.
func (t Token) Number() int {
	if t.Kind != Parameter {
		return 0
	}
	n, _ := strconv.Atoi(t.Text[1:]) // too many digits give the largest int
	return n
}

var unescaper = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `''`, `'`, `\n`, "\n", `\r`, "\r", `\t`, "\t")

// Constant returns the text of a string. It reports false for other tokens, and for escapes that it does not know.
func (t Token) Constant() (string, bool) {
	if t.Kind == EscapeString {
		return unescaper.Replace(t.Text), knownEscapes.MatchString(t.Text)
	}
	return t.Text, t.Kind == String
}

// Tokens returns all those of a text.
func Tokens(sql string) ([]Token, error) {
	var tokens []Token
	for l := (lexer{sql: sql}); ; {
		t, err := l.next()
		if t.Kind == End {
			return tokens, err
		}
		tokens = append(tokens, t)
	}
}

var (
	numberPattern    = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`)
	dollarPattern    = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)
	parameterPattern = regexp.MustCompile(`^\$\d+`)
	knownEscapes     = regexp.MustCompile(`^([^\\]|\\[\\'nrt])*$`)

	errUnfinished = refusal.Errorf(refusal.Syntax, "a quote or a comment is not closed")
)

type lexer struct {
	sql string
	pos int
}

func isWordByte(c byte) bool {
	return c == '_' || c >= 0x80 || 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9'
}

func (l *lexer) next() (Token, error) {
	err := l.skipSpace()
	if err != nil || l.pos == len(l.sql) {
		return Token{Start: l.pos}, err
	}
	rest := l.sql[l.pos:]
	take := func(kind Kind, n int) (Token, error) {
		l.pos += n
		return Token{kind, rest[:n], l.pos - n, l.pos}, nil
	}
	switch c := rest[0]; {
	case c == '\'':
		return l.quoted(String, 0)
	case c == '"':
		return l.quoted(QuotedName, 0)
	case c|0x20 == 'e' && strings.HasPrefix(rest[1:], "'"):
		return l.quoted(EscapeString, 1)
	case c == '$' && parameterPattern.MatchString(rest):
		return take(Parameter, len(parameterPattern.FindString(rest)))
	case c == '$' && dollarPattern.MatchString(rest):
		tag := dollarPattern.FindString(rest)
		body, _, closed := strings.Cut(rest[len(tag):], tag)
		if !closed {
			return Token{}, errUnfinished
		}
		t, _ := take(String, len(body)+2*len(tag))
		t.Text = body
		return t, nil
	case (c == '.' || '0' <= c && c <= '9') && numberPattern.MatchString(rest):
		return take(Number, len(numberPattern.FindString(rest)))
	case isWordByte(c):
		n := 1
		for n < len(rest) && (isWordByte(rest[n]) || rest[n] == '$') {
			n++
		}
		return take(Word, n)
	}
	for _, pair := range []string{"<=", ">=", "<>", "!=", "==", "::"} {
		if strings.HasPrefix(rest, pair) {
			return take(Symbol, 2)
		}
	}
	return take(Symbol, 1)
}

func (l *lexer) quoted(kind Kind, prefix int) (Token, error) {
	start, open := l.pos, l.pos+prefix
	quote := l.sql[open : open+1]
	for i := open + 1; i < len(l.sql); i++ {
		switch {
		case kind == EscapeString && l.sql[i] == '\\', strings.HasPrefix(l.sql[i:], quote+quote):
			i++
		case l.sql[i] == quote[0]:
			l.pos = i + 1
			text := l.sql[open+1 : i]
			if kind != EscapeString {
				text = strings.ReplaceAll(text, quote+quote, quote)
			}
			return Token{kind, text, start, l.pos}, nil
		}
	}
	return Token{}, errUnfinished
}

func (l *lexer) skipSpace() error {
	depth := 0
	for l.pos < len(l.sql) {
		switch rest := l.sql[l.pos:]; {
		case strings.HasPrefix(rest, "/*"):
			depth++
			l.pos += 2
		case depth > 0 && strings.HasPrefix(rest, "*/"):
			depth--
			l.pos += 2
		case depth > 0 || strings.IndexByte(" \t\r\n\f", rest[0]) >= 0:
			l.pos++
		case strings.HasPrefix(rest, "\ufeff"):
			l.pos += len("\ufeff")
		case strings.HasPrefix(rest, "--"):
			end := strings.IndexAny(rest, "\r\n")
			if end < 0 {
				end = len(rest)
			}
			l.pos += end
		default:
			return nil
		}
	}
	if depth > 0 {
		return errUnfinished
	}
	return nil
}

// Split returns the statements in script that end with a semicolon, and the
// unfinished one after them, which is "" if only space and comments remain.
func Split(script string) (complete []string, rest string) {
	l := lexer{sql: script}
	start := -1
	for {
		before := l.pos
		t, err := l.next()
		switch {
		case err != nil && start < 0:
			return complete, script[before:]
		case t.Kind == End && start < 0:
			return complete, ""
		case t.Kind == End:
			return complete, script[start:]
		case t.Kind == Symbol && t.Text == ";":
			if start >= 0 {
				complete = append(complete, script[start:t.Start])
			}
			start = -1
		case start < 0:
			start = t.Start
		}
	}
}

// Statements returns all those of a script, of which the last needs no semicolon.
func Statements(script string) []string {
	statements, last := Split(script)
	if last != "" {
		statements = append(statements, last)
	}
	return statements
}

// OneLine returns a statement without its comments, and with a space for each line end.
func OneLine(sql string) string {
	var b strings.Builder
	for l := (lexer{sql: sql}); ; {
		before := l.pos
		t, _ := l.next() // an error ends the input
		if t.Kind == End {
			return strings.NewReplacer("\r", " ", "\n", " ").Replace(b.String())
		}
		if t.Start > before && b.Len() > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(sql[t.Start:l.pos])
	}
}
