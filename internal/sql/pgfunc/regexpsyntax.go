package pgfunc

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// RE2 respells a regular expression for the engine. Unless exact is set, that finds other matches in some texts.
func RE2(pattern string, ignoreCase bool) (re2 string, exact bool, err error) {
	p, err := compileRegexp(pattern, map[bool]string{true: "i"}[ignoreCase])
	if err != nil {
		return "", false, err
	}
	return p.String(), !p.hasBoundary, nil
}

// respelling turns one of PostgreSQL's regular expressions into one of RE2's.
type respelling struct {
	reader
	out strings.Builder
	// With these, a line's end stops a dot and a negated class, or is where ^ and $ match.
	stopsAtLine, anchorsAtLine bool
	ignoreCase, literal        bool
	hasBoundary                bool
}

func errRegexp(pattern, problem string) error {
	return Errorf("2201B", "the regular expression %s %s", refusal.Excerpt(pattern), problem)
}

// classes has the inside of a bracket for each class.
var classes = map[string]string{
	"alpha": `\pL\p{Nl}`, "digit": `0-9`, "alnum": `\pL\p{Nl}\p{Nd}`, "word": `\pL\p{Nl}\p{Nd}_`,
	"upper": `\p{Lu}\p{Lt}`, "lower": `\p{Ll}`,
	"xdigit": `0-9A-Fa-f`, "ascii": `\x00-\x7f`, "blank": ` \t`,
	"space": `\t-\r \x{1680}\x{2000}-\x{2006}\x{2008}-\x{200a}\x{2028}\x{2029}\x{205f}\x{3000}`,
}

var (
	shorthands     = map[byte]string{'d': "digit", 's': "space", 'w': "word"}
	embeddedFlags  = regexp.MustCompile(`^\(\?([a-z]+)\)`)
	repeatCount    = regexp.MustCompile(`^\{(\d{1,3})(?:,(\d{0,3}))?\}`)
	namedClass     = regexp.MustCompile(`^\[:([a-z]+):\]`)
	numberedEscape = regexp.MustCompile(`^(?:u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|x[[:xdigit:]]+)`)
)

func (p *respelling) setFlags(flags string) error {
	for _, flag := range flags {
		switch flag {
		case 'i', 'c':
			p.ignoreCase = flag == 'i'
		case 'n', 'm', 's', 'p', 'w':
			p.stopsAtLine, p.anchorsAtLine = strings.ContainsRune("nmp", flag), strings.ContainsRune("nmw", flag)
		case 'q':
			p.literal = true
		default:
			return Errorf(badParameter,
				"a regular expression here takes the flags c, i, m, n, p, q, s and w, and not %q", flag)
		}
	}
	return nil
}

// respell returns what is wrong with the pattern, or "".
func (p *respelling) respell() (problem string) {
	for i, on := range []bool{p.ignoreCase, !p.stopsAtLine, p.anchorsAtLine} {
		if on {
			p.out.WriteString("(?" + "ism"[i:i+1] + ")")
		}
	}
	if p.literal {
		p.out.WriteString(regexp.QuoteMeta(p.rest))
		return ""
	}
	for repeatable := false; p.rest != "" && problem == ""; {
		if quantifier := p.quantifier(); quantifier != "" {
			if !repeatable {
				return "repeats nothing, or too often"
			}
			p.out.WriteString(quantifier)
			repeatable = false
			continue
		}
		repeatable, problem = p.atom()
	}
	return problem
}

func (p *respelling) quantifier() (text string) {
	if parts := repeatCount.FindStringSubmatch(p.rest); parts != nil {
		least, _ := strconv.Atoi(parts[1]) // the pattern has checked these
		most, _ := strconv.Atoi(parts[2])
		text = p.next(len(parts[0]))
		if max(least, most) > 255 || len(parts[1]) > 1 && parts[1][0] == '0' ||
			len(parts[2]) > 1 && parts[2][0] == '0' {
			return "**"
		}
	} else if strings.IndexByte("*+?", p.peek()) >= 0 {
		text = p.next(1)
	}
	if text != "" && p.take('?') {
		text += "?"
	}
	return text
}

func (p *respelling) atom() (repeatable bool, problem string) {
	switch {
	case strings.HasPrefix(p.rest, "(?:"):
		p.out.WriteString(p.next(3))
	case strings.HasPrefix(p.rest, "(?"):
		return false, "looks ahead or behind, which is not supported; combine several conditions"
	case strings.IndexByte("(|^$", p.peek()) >= 0:
		p.out.WriteString(p.next(1))
	case p.peek() == ')' || p.peek() == '.':
		p.out.WriteString(p.next(1))
		return true, ""
	case p.peek() == '{' && len(p.rest) > 1 && isDigit(p.rest[1]):
		return false, "has a wrong count"
	case p.take('['):
		return true, p.bracket()
	case len(p.rest) > 1 && p.peek() == '\\' && shorthands[p.rest[1]|0x20] != "":
		letter := p.next(2)[1]
		p.out.WriteString(map[bool]string{true: "[^", false: "["}[letter < 'a'] +
			classes[shorthands[letter|0x20]] + "]")
		return true, ""
	case len(p.rest) > 1 && p.peek() == '\\' && strings.IndexByte("AZyY", p.rest[1]) >= 0:
		letter := p.next(2)[1]
		p.out.WriteString(map[byte]string{'A': `\A`, 'Z': `\z`, 'y': `\b`, 'Y': `\B`}[letter])
		p.hasBoundary = p.hasBoundary || letter|0x20 == 'y'
	default:
		r, problem := p.character()
		p.out.WriteString(spellRune(r))
		return true, problem
	}
	return false, ""
}

func spellRune(r rune) string {
	if r > ' ' && r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
		return string(r)
	}
	return fmt.Sprintf(`\x{%x}`, r)
}

// character reads one, which may be an escape.
func (p *respelling) character() (r rune, problem string) {
	escaped := p.take('\\')
	digits := numberedEscape.FindString(p.rest)
	if escaped && digits != "" {
		n, _ := strconv.ParseInt(p.next(len(digits))[1:], 16, 32) // one that is too large fails to compile
		return rune(n), ""
	}
	r, size := utf8.DecodeRuneInString(p.rest)
	p.next(size)
	switch i := strings.IndexRune("abBefnrtv", r); {
	case size == 0:
		return r, "is unfinished"
	case !escaped || !unicode.IsLetter(r) && !unicode.IsDigit(r):
		return r, ""
	case i >= 0:
		return rune("\a\b\\\x1b\f\n\r\t\v"[i]), ""
	}
	return r, fmt.Sprintf(`has \%c, which is not supported there; for the edge of a word, use \y`, r)
}

// bracket reads what follows its [.
func (p *respelling) bracket() (problem string) {
	p.out.WriteByte('[')
	negated := p.take('^')
	if negated {
		p.out.WriteByte('^')
	}
	for first := true; problem == "" && (first || !p.take(']')); first = false {
		class := ""
		if parts := namedClass.FindStringSubmatch(p.rest); parts != nil {
			class = p.next(len(parts[0]))[2 : len(parts[0])-2]
		} else if len(p.rest) > 1 && p.peek() == '\\' && shorthands[p.rest[1]] != "" {
			class = shorthands[p.next(2)[1]]
		}
		switch {
		case class != "" && (classes[class] == "" || p.atRange()),
			len(p.rest) > 1 && p.peek() == '[' && strings.IndexByte(".=:", p.rest[1]) >= 0 && class == "":
			return "has a class that is not supported; list its characters"
		case class != "":
			p.out.WriteString(classes[class])
		default:
			problem = p.characterRange()
		}
	}
	if negated && p.stopsAtLine {
		p.out.WriteString(`\n`)
	}
	p.out.WriteByte(']')
	return problem
}

func (p *respelling) atRange() bool { return p.peek() == '-' && !strings.HasPrefix(p.rest, "-]") }

func (p *respelling) characterRange() (problem string) {
	r, problem := p.character()
	p.out.WriteString(spellRune(r))
	if problem != "" || !p.atRange() {
		return problem
	}
	p.take('-')
	r, problem = p.character()
	if p.out.WriteString("-" + spellRune(r)); p.atRange() {
		return "has a wrong range"
	}
	return problem
}

// SimilarToRegexp respells a pattern of SIMILAR TO as a regular expression.
func SimilarToRegexp(pattern, escape string) (string, error) {
	if utf8.RuneCountInString(escape) > 1 {
		return "", errEscape
	}
	var b strings.Builder
	escaped, inBracket := false, false
	for _, r := range pattern {
		switch {
		case escaped && r == '"',
			inBracket && (r == '[' || r == ']' && strings.ContainsAny(b.String()[b.Len()-1:], "[^")):
			return "", Errorf(notSupported, "this pattern of SIMILAR TO is not supported; use a regular expression")
		case escaped:
			b.WriteString(`\` + string(r))
		case string(r) == escape:
		case r == '\\', !inBracket && strings.ContainsRune(".^$", r):
			b.WriteString(`\` + string(r))
		case !inBracket && strings.ContainsRune("%_(", r):
			b.WriteString(map[rune]string{'%': ".*", '_': ".", '(': "(?:"}[r])
		default:
			b.WriteRune(r)
			inBracket = r == '[' || inBracket && r != ']'
		}
		escaped = !escaped && string(r) == escape
	}
	return "^(?:" + b.String() + ")$", nil
}
