package dialect

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// cursor is a place in a text. It can go back and forth, since FROM is read before the select list.
type cursor struct {
	sql    string
	tokens []sqltext.Token
	// closers has, for each opening bracket, the place of the one that closes it.
	closers []int
	pos     int
}

const operatorBytes = "+-*/<>=~!@#%^&|`?"

func isOperator(t sqltext.Token) bool {
	return t.Kind == sqltext.Symbol && strings.IndexByte(operatorBytes, t.Text[0]) >= 0
}

func newCursor(sql string) cursor {
	if !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		failf(syntaxError, "SQL must be UTF-8 text without NUL bytes")
	}
	tokens, err := sqltext.Tokens(sql)
	if err != nil {
		failf(syntaxError, "%v", err)
	}
	c := cursor{sql: sql, tokens: joinTokens(sql, tokens)}
	c.closers = make([]int, len(c.tokens))
	var open []int
	for i, t := range c.tokens {
		switch {
		case t.Kind != sqltext.Symbol:
		case strings.ContainsAny(t.Text, "([{"):
			open = append(open, i)
			checkDepth(len(open))
		case strings.ContainsAny(t.Text, ")]}") && len(open) > 0:
			c.closers[open[len(open)-1]], open = i, open[:len(open)-1]
		}
	}
	if len(open) > 0 {
		failf(syntaxError, "syntax error: a bracket is not closed, at %s",
			refusal.Excerpt(sql[c.tokens[open[0]].Start:]))
	}
	return c
}

var isGrouped = regexp.MustCompile(`^(_\d+)+$`).MatchString

// joinTokens makes operators of the symbols that touch, and plain strings of those with escapes. It reuses tokens.
func joinTokens(sql string, tokens []sqltext.Token) []sqltext.Token {
	joined := tokens[:0]
	for i := 0; i < len(tokens); i++ {
		t, last := tokens[i], i
		touches := func() bool { return last+1 < len(tokens) && tokens[last+1].Start == tokens[last].Stop }
		switch {
		case isOperator(t):
			for touches() && isOperator(tokens[last+1]) {
				last++
				checkDepth(last - i)
			}
			// In 1*-2 the sign is no part of the operator.
			if !strings.ContainsAny(sql[t.Start:tokens[last].Stop], "~!@#%^&|`?") {
				for last > i && (tokens[last].Text == "+" || tokens[last].Text == "-") {
					last--
				}
			}
			t.Text = sql[t.Start:tokens[last].Stop]
		case t.Kind == sqltext.Number && touches() && tokens[i+1].Kind == sqltext.Word:
			if last++; !isGrouped(tokens[last].Text) {
				failf(syntaxError, "syntax error: %s is not a number", refusal.Excerpt(sql[t.Start:tokens[last].Stop]))
			}
			t.Text += strings.ReplaceAll(tokens[last].Text, "_", "")
		case t.Kind == sqltext.EscapeString:
			t.Kind, t.Text = sqltext.String, unescape(t.Text)
		}
		t.Stop, i = tokens[last].Stop, last
		joined = append(joined, t)
	}
	return joined
}

var escape = regexp.MustCompile(`(?s)''|\\([0-7]{1,3}|x[[:xdigit:]]{1,2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`)

// unescape reads the inside of E'…'.
func unescape(text string) string {
	text = escape.ReplaceAllStringFunc(text, func(e string) string {
		switch kind := e[1]; {
		case '0' <= kind && kind <= '7':
			n, _ := strconv.ParseUint(e[1:], 8, 16) // the pattern has checked these
			return string([]byte{byte(n)})
		case kind == 'x' && len(e) > 2:
			n, _ := strconv.ParseUint(e[2:], 16, 8)
			return string([]byte{byte(n)})
		case strings.IndexByte("bfnrtuU", kind) >= 0:
			plain, err := strconv.Unquote(`"` + e + `"`)
			if err != nil {
				failf(badText, "%s is not the escape of a character", e)
			}
			return plain
		}
		return e[1:]
	})
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		failf(badText, "a string must be UTF-8 text without NUL bytes")
	}
	return text
}

// token returns the one at a place, or the end.
func (c *cursor) token(i int) sqltext.Token {
	if i < 0 || i >= len(c.tokens) {
		return sqltext.Token{}
	}
	return c.tokens[i]
}

func (c *cursor) peek(ahead int) sqltext.Token { return c.token(c.pos + ahead) }

func (c *cursor) next() sqltext.Token {
	c.pos++
	return c.peek(-1)
}

// skip returns the place after the token at i, or after its brackets.
func (c *cursor) skip(i int) int { return max(i, c.closers[i]) + 1 }

// at reports whether these keywords or symbols come next.
func (c *cursor) at(texts ...string) bool {
	for i, text := range texts {
		if !c.peek(i).Is(text) {
			return false
		}
	}
	return true
}

func (c *cursor) accept(texts ...string) bool {
	if !c.at(texts...) {
		return false
	}
	c.pos += len(texts)
	return true
}

// acceptAny takes one of some keywords, and returns it as it is given here, or "".
func (c *cursor) acceptAny(words ...string) string {
	if i := slices.IndexFunc(words, c.peek(0).Is); i >= 0 {
		c.pos++
		return words[i]
	}
	return ""
}

func (c *cursor) expect(texts ...string) {
	if !c.accept(texts...) {
		c.expected(strings.Join(texts, " "))
	}
}

func (c *cursor) expected(what string) {
	if c.pos >= len(c.tokens) {
		failf(syntaxError, "syntax error: expected %s at the end of the statement", what)
	}
	failf(syntaxError, "syntax error: expected %s at %s", what, refusal.Excerpt(c.sql[c.peek(0).Start:]))
}

func (c *cursor) finish() {
	if c.pos < len(c.tokens) {
		c.expected("nothing more")
	}
}

// nameOf returns a name in lower case, unless it was quoted.
func nameOf(t sqltext.Token) string {
	if t.Kind == sqltext.Word {
		return schema.FoldCase(t.Text)
	}
	return t.Text
}

func (c *cursor) name() string {
	if !c.peek(0).IsName() || c.peek(0).Text == "" {
		c.expected("a name")
	}
	return nameOf(c.next())
}

// list reads items with commas between them. The engine allows one after the last.
func (c *cursor) list(item func()) {
	for item(); c.accept(",") && !c.atClauseEnd(); {
		item()
	}
}

// parenthesized reads a list in parentheses.
func (c *cursor) parenthesized(item func()) {
	c.expect("(")
	c.list(item)
	c.expect(")")
}

// words is a set of keywords, in lower case.
type words map[string]bool

func wordsOf(text string) words {
	set := words{}
	for word := range strings.FieldsSeq(text) {
		set[word] = true
	}
	return set
}

func (w words) has(t sqltext.Token) bool { return t.Kind == sqltext.Word && w[schema.FoldCase(t.Text)] }

var (
	clauseWords = wordsOf("select from where group having qualify window order limit offset fetch for union except " +
		"intersect into returning using")
	// reserved words are no names unless quoted.
	reserved = wordsOf(
		`all and any array as asc asymmetric between both case cast check collate
			constraint create cross default desc distinct do else end
		except false fetch for from full group having ilike in inner intersect into is isnull
		join lateral leading left like limit natural not notnull null
		offset on only or order outer overlaps placing qualify returning right select similar
		some symmetric table tablesample then to trailing true union
		using variadic when where window with`)
)

func (c *cursor) atClauseEnd() bool {
	t := c.peek(0)
	return t.Kind == sqltext.End || t.Is(")") || t.Is("]") || t.Is("}") || clauseWords.has(t)
}

// find returns the place of the next token outside brackets for which found holds,
// or else that of the end of the brackets that it is in.
func (c *cursor) find(found func(i int) bool) int {
	i := c.pos
	for i < len(c.tokens) && !c.tokens[i].Is(")") && !c.tokens[i].Is("]") && !found(i) {
		i = c.skip(i)
	}
	return i
}

// startsClause reports whether a token does, and is not part of an expression or a name.
func (c *cursor) startsClause(i int) bool {
	before := c.token(i - 1)
	return clauseWords.has(c.token(i)) && !before.Is(".") && !before.Is("AS") && !before.Is("WITHIN") &&
		(!before.Is("DISTINCT") || c.token(i-2).Is("SELECT"))
}

// reading has the cursor in another text while read reads all of it.
func (c *translator) reading(text cursor, read func()) {
	outer := c.cursor
	defer func() { c.cursor = outer }()
	c.cursor = text
	read()
	c.finish()
}
