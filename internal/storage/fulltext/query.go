package fulltext

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// The limits on a search.
const (
	maxWords       = 256
	maxPhraseWords = 64
	maxDepth       = 32
)

// Query is a parsed search. It is immutable.
type Query struct {
	source  string
	root    expression
	phrases []phrase
}

// phrase is one or more words in a row. With prefix, the last is only the start of one.
type phrase struct {
	words  [][]byte
	prefix bool
}

func (p *phrase) isPrefix(i int) bool { return p.prefix && i == len(p.words)-1 }

type operator string

const (
	and operator = "AND"
	or  operator = "OR"
	not operator = "NOT"
)

// expression is an operator with its operands, or else the number of a phrase.
type expression struct {
	operator operator
	operands []expression
	phrase   int
}

func (q *Query) String() string { return q.source }

// Parse reads a search: words, "phrases" and prefixes*, joined by AND, OR, NOT and brackets. A space means AND.
func Parse(search string) (*Query, error) {
	p := parser{Query: &Query{source: search}, rest: search}
	if p.root = p.either(0); p.peek() != "" {
		p.fail(errors.New("a bracket is closed that was not opened"))
	}
	if p.err != nil {
		return nil, refusal.Errorf(refusal.BadSQL, "the search %s: %w", refusal.Excerpt(search), p.err)
	}
	return p.Query, nil
}

type parser struct {
	*Query
	rest  string
	words int
	err   error
}

func (p *parser) fail(err error) {
	if p.rest = ""; p.err == nil {
		p.err = err
	}
}

// peek returns the next token, or "" at the end.
func (p *parser) peek() string {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	end := strings.IndexFunc(p.rest, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`()"`, r) })
	switch {
	case end < 0:
		return p.rest
	case end > 0 || p.rest[0] != '"':
		return p.rest[:max(1, end)]
	}
	inside, after, closed := strings.Cut(p.rest[1:], `"`)
	switch {
	case !closed:
		p.fail(errors.New("a quote is never closed"))
		return ""
	case strings.HasPrefix(after, "*"):
		return p.rest[:len(inside)+3]
	}
	return p.rest[:len(inside)+2]
}

func (p *parser) accept(token string) bool {
	ok := p.peek() == token
	if ok {
		p.rest = p.rest[len(token):]
	}
	return ok
}

func (p *parser) either(depth int) expression {
	e := expression{operator: or}
	for more := true; more; more = p.accept(string(or)) {
		all := expression{operator: and, operands: []expression{p.operand(depth)}}
		for next := p.peek(); next != "" && next != ")" && next != string(or); next = p.peek() {
			p.accept(string(and))
			all.operands = append(all.operands, p.operand(depth))
		}
		e.operands = append(e.operands, all)
	}
	return e
}

func (p *parser) operand(depth int) (e expression) {
	token := p.peek()
	switch p.rest = p.rest[len(token):]; {
	case depth > maxDepth:
		p.fail(fmt.Errorf("it is nested more than %d deep", maxDepth))
	case token == "":
		p.fail(errors.New("it ends where a word is needed"))
	case token == ")" || token == string(and) || token == string(or):
		p.fail(fmt.Errorf("a word is needed before %s", token))
	case token == string(not):
		return expression{operator: not, operands: []expression{p.operand(depth + 1)}}
	case token == "(":
		if e = p.either(depth + 1); !p.accept(")") {
			p.fail(errors.New("a bracket is never closed"))
		}
	default:
		e.phrase, p.phrases = len(p.phrases), append(p.phrases, p.phrase(token))
	}
	return e
}

func (p *parser) phrase(token string) phrase {
	token, prefix := strings.CutSuffix(token, "*")
	prefix = prefix || strings.HasSuffix(token, `*"`) && !strings.HasSuffix(token, ` *"`)
	found, split := phrase{prefix: prefix}, words{rest: []byte(token)}
	for word := split.next(); word != nil && len(found.words) <= maxPhraseWords; word = split.next() {
		found.words = append(found.words, bytes.Clone(word))
	}
	switch p.words += len(found.words); {
	case len(found.words) == 0:
		p.fail(fmt.Errorf("%s has no letter or digit, and only those can be searched for", refusal.Excerpt(token)))
	case token[0] == '-':
		p.fail(errors.New("a word cannot start with -; write NOT to leave it out, or put it in quotes to find it"))
	case token[0] != '"' && strings.Contains(token, "*"):
		p.fail(errors.New("a * can only end a word"))
	case len(found.words) > maxPhraseWords || p.words > maxWords:
		p.fail(fmt.Errorf("it has more than %d words, or a phrase of more than %d", maxWords, maxPhraseWords))
	}
	return found
}
