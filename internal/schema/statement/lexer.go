package statement

import (
	"errors"
	"regexp"
	"strings"
)

type tokenKind uint8

const (
	endOfInput tokenKind = iota
	word
	quotedName
	stringLiteral
	// escapeString is E'…', which only the engine decodes.
	escapeString
	number
	symbol
)

type token struct {
	kind tokenKind
	// text is without quotes.
	text string
	// start is the offset in the statement.
	start int
}

var (
	numberPattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`)
	dollarPattern = regexp.MustCompile(`^\$([\pL_][\pL\d_]*)?\$`)

	errUnfinished = errors.New("a quote or a comment is not closed")
)

// lexer splits SQL into tokens, as the engine does where quotes and comments are concerned.
type lexer struct {
	sql string
	pos int
}

func isWordByte(c byte) bool {
	return c == '_' || c >= 0x80 || 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9'
}

func (l *lexer) next() (token, error) {
	if err := l.skipSpace(); err != nil || l.pos == len(l.sql) {
		return token{start: l.pos}, err
	}
	rest := l.sql[l.pos:]
	take := func(kind tokenKind, n int) (token, error) {
		l.pos += n
		return token{kind, rest[:n], l.pos - n}, nil
	}
	switch c := rest[0]; {
	case c == '\'':
		return l.quoted(stringLiteral, 0)
	case c == '"':
		return l.quoted(quotedName, 0)
	case c|0x20 == 'e' && strings.HasPrefix(rest[1:], "'"):
		return l.quoted(escapeString, 1)
	case c == '$' && dollarPattern.MatchString(rest):
		tag := dollarPattern.FindString(rest)
		body, _, closed := strings.Cut(rest[len(tag):], tag)
		if !closed {
			return token{}, errUnfinished
		}
		t, _ := take(stringLiteral, len(body)+2*len(tag))
		t.text = body
		return t, nil
	case (c == '.' || '0' <= c && c <= '9') && numberPattern.MatchString(rest):
		return take(number, len(numberPattern.FindString(rest)))
	case isWordByte(c):
		n := 1
		for n < len(rest) && (isWordByte(rest[n]) || rest[n] == '$') {
			n++
		}
		return take(word, n)
	}
	for _, pair := range []string{"<=", ">=", "<>", "!=", "=="} {
		if strings.HasPrefix(rest, pair) {
			return take(symbol, 2)
		}
	}
	return take(symbol, 1)
}

func (l *lexer) quoted(kind tokenKind, prefix int) (token, error) {
	start, open := l.pos, l.pos+prefix
	quote := l.sql[open : open+1]
	for i := open + 1; i < len(l.sql); i++ {
		switch {
		case kind == escapeString && l.sql[i] == '\\', strings.HasPrefix(l.sql[i:], quote+quote):
			i++
		case l.sql[i] == quote[0]:
			l.pos = i + 1
			return token{kind, strings.ReplaceAll(l.sql[open+1:i], quote+quote, quote), start}, nil
		}
	}
	return token{}, errUnfinished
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
		case t.kind == endOfInput && start < 0:
			return complete, ""
		case t.kind == endOfInput:
			return complete, script[start:]
		case t.kind == symbol && t.text == ";":
			if start >= 0 {
				complete = append(complete, script[start:t.start])
			}
			start = -1
		case start < 0:
			start = t.start
		}
	}
}

// OneLine returns a statement without its comments, and with a space for each line end.
func OneLine(sql string) string {
	var b strings.Builder
	for l := (lexer{sql: sql}); ; {
		before := l.pos
		t, _ := l.next() // an error ends the input
		if t.kind == endOfInput {
			return strings.NewReplacer("\r", " ", "\n", " ").Replace(b.String())
		}
		if t.start > before && b.Len() > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(sql[t.start:l.pos])
	}
}
