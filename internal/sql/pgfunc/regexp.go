package pgfunc

import (
	"cmp"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

func init() {
	fn2("similar_to_escape(text, text) text", SimilarToRegexp)
	fn3("regexp_like(text, text, text) bool", withRegexp(func(p *pattern, s string) (bool, error) {
		return p.MatchString(s), nil
	}))
	fn3("regexp_match(text, text, text) text[]", withRegexp((*pattern).firstGroups))
	fn3("_regexp_count_all(text, text, text) int4", withRegexp(func(p *pattern, s string) (int64, error) {
		matches, err := p.find(s, -1)
		return int64(len(matches)), err
	}))
	fn3("_regexp_first(text, text, text) text", withRegexp(func(p *pattern, s string) (string, error) {
		matches, err := p.find(s, 1)
		if matches == nil {
			return "", cmp.Or(err, errNull)
		}
		return s[matches[0][0]:matches[0][1]], nil
	}))
	fn3("regexp_split_to_array(text, text, text) text[]", withRegexp((*pattern).split))
	// _regexp_arrays has each match as the text of an array, since there are no lists of lists here.
	fn3("_regexp_arrays(text, text, text) text[]", func(s, source, flags string) ([]string, error) {
		return withRegexp(func(p *pattern, s string) (arrays []string, err error) {
			matches, err := p.find(s, countFor(flags))
			for _, match := range matches {
				arrays = append(arrays, string(AppendArray(nil, groups(s, match))))
			}
			return arrays, err
		})(s, source, strings.ReplaceAll(flags, "g", ""))
	})
	fn4("regexp_replace(text, text, text, text) text", func(s, source, replacement, flags string) (string, error) {
		return withRegexp(func(p *pattern, s string) (string, error) {
			return p.replace(s, replacement, countFor(flags))
		})(s, source, strings.ReplaceAll(flags, "g", ""))
	})
}

func countFor(flags string) int {
	if strings.Contains(flags, "g") {
		return -1
	}
	return 1
}

// pattern is a regular expression that finds what PostgreSQL would.
//
// There, the first quantifier decides whether the whole match is the longest or the shortest,
// and each group then takes all that it can. Go prefers by the order of alternatives instead.
// For a flat pattern, which has no alternatives and repeats only single characters, that comes to the same.
// For any other, a match counts only if its groups can be found in no other way.
type pattern struct {
	*regexp.Regexp
	tree *syntax.Regexp
	// contrary has the opposite preferences, or is nil.
	contrary *regexp.Regexp
	// undecided is set if all that can be told is whether there is a match.
	undecided   bool
	hasBoundary bool
}

// The key of a pattern is its flags, a slash and its source.
var patterns = newMemo(func(key string) (*pattern, error) {
	flags, source, _ := strings.Cut(key, "/")
	r := &respelling{reader: reader{source}}
	parts := embeddedFlags.FindStringSubmatch(source)
	if parts != nil && !strings.Contains(flags, "q") {
		r.next(len(parts[0]))
		flags += parts[1]
	}
	if err := r.setFlags(flags); err != nil {
		return nil, err
	}
	if problem := r.respell(); problem != "" {
		return nil, errRegexp(source, problem)
	}
	tree, err := syntax.Parse(r.out.String(), syntax.Perl)
	if err != nil {
		return nil, errRegexp(source, "is not valid")
	}
	p := &pattern{Regexp: regexp.MustCompile(r.out.String()), tree: tree, hasBoundary: r.hasBoundary}
	p.prefer(strings.Contains(r.out.String(), "|"))
	return p, nil
})

func compileRegexp(source, flags string) (*pattern, error) {
	return patterns.get(strings.ReplaceAll(flags, "/", "?") + "/" + source)
}

func isRepeat(re *syntax.Regexp) bool {
	return re.Op == syntax.OpStar || re.Op == syntax.OpPlus || re.Op == syntax.OpQuest ||
		re.Op == syntax.OpRepeat && re.Min != re.Max
}

func walk(re *syntax.Regexp, visit func(*syntax.Regexp)) {
	visit(re)
	for _, sub := range re.Sub {
		walk(sub, visit)
	}
}

func (p *pattern) prefer(hasAlternatives bool) {
	flat, greedy, lazy := !hasAlternatives, false, false
	walk(p.tree, func(re *syntax.Regexp) {
		isLazy := re.Flags&syntax.NonGreedy != 0
		if p.undecided = p.undecided || re.Op == syntax.OpRepeat && isLazy; isRepeat(re) {
			greedy, lazy = greedy || !isLazy, lazy || isLazy
		}
		if isRepeat(re) || re.Op == syntax.OpRepeat {
			// Which round of a repeated group is its last differs too, if it may be empty or has alternatives.
			body := re.Sub[0]
			if body.MaxCap() > 0 && re.Op != syntax.OpQuest {
				p.undecided = p.undecided || matchesEmpty(body, ^syntax.EmptyOp(0)) ||
					strings.Contains(body.String(), "|")
			}
			flat = flat && len(re.Sub[0].Sub) == 0 && (re.Sub[0].Op != syntax.OpLiteral || len(re.Sub[0].Rune) == 1)
		}
	})
	p.undecided = p.undecided || lazy && (greedy || !flat)
	if lazy || flat {
		return
	}
	if p.Longest(); p.NumSubexp() > 0 {
		contrary, _ := syntax.Parse(p.String(), syntax.Perl) // it has been parsed before
		walk(contrary, func(re *syntax.Regexp) {
			if re.Op == syntax.OpAlternate {
				slices.Reverse(re.Sub)
			} else if isRepeat(re) {
				re.Flags |= syntax.NonGreedy
			}
		})
		p.contrary = regexp.MustCompile(contrary.String())
		p.contrary.Longest()
	}
}

func withRegexp[R any](use func(*pattern, string) (R, error)) func(s, source, flags string) (R, error) {
	return func(s, source, flags string) (none R, _ error) {
		p, err := compileRegexp(source, flags)
		if err != nil {
			return none, err
		}
		if p.hasBoundary && strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf }) {
			return none, Errorf(notSupported, `\y is supported only in ASCII text; use (^|\W) and (\W|$)`)
		}
		return use(p, s)
	}
}

var (
	errUndecided = Errorf(notSupported,
		"a regular expression here cannot mix *? with * or |, and a repeated group that has | or may be empty "+
			"must be (?:…); write [^x]*x for .*?x")
	errAmbiguous = Errorf(notSupported, "a regular expression's groups could divide a match in several ways; "+
		"make each end at a character that it cannot have")
)

// find returns the places of up to count matches and of their groups.
func (p *pattern) find(s string, count int) (matches [][]int, _ error) {
	found := p.FindAllStringSubmatchIndex(s, count)
	switch {
	case found != nil && p.undecided:
		return nil, errUndecided
	case p.contrary != nil && !slices.EqualFunc(found, p.contrary.FindAllStringSubmatchIndex(s, count), slices.Equal):
		return nil, errAmbiguous
	}
	// Go passes over an empty match where another has just ended.
	for i, match := range found {
		end := match[1]
		matches = append(matches, match)
		if count > 0 || match[0] == end || i+1 < len(found) && found[i+1][0] == end ||
			!matchesEmpty(p.tree, contextAt(s, end)) {
			continue
		}
		if p.NumSubexp() > 0 && p.contrary != nil {
			return nil, errAmbiguous
		}
		matches = append(matches, slices.Repeat([]int{end}, len(match)))
	}
	return matches, nil
}

func contextAt(s string, i int) syntax.EmptyOp {
	before, _ := utf8.DecodeLastRuneInString(s[:i])
	after, size := utf8.DecodeRuneInString(s[i:])
	if size == 0 {
		after = -1
	}
	return syntax.EmptyOpContext(before, after)
}

var anchors = map[syntax.Op]syntax.EmptyOp{
	syntax.OpBeginLine: syntax.EmptyBeginLine, syntax.OpEndLine: syntax.EmptyEndLine,
	syntax.OpBeginText: syntax.EmptyBeginText,
	syntax.OpEndText:   syntax.EmptyEndText, syntax.OpWordBoundary: syntax.EmptyWordBoundary,
	syntax.OpNoWordBoundary: syntax.EmptyNoWordBoundary,
}

func matchesEmpty(re *syntax.Regexp, at syntax.EmptyOp) bool {
	switch re.Op {
	case syntax.OpEmptyMatch, syntax.OpStar, syntax.OpQuest:
		return true
	case syntax.OpAlternate:
		return slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return matchesEmpty(sub, at) })
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat:
		return re.Op == syntax.OpRepeat && re.Min == 0 ||
			!slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !matchesEmpty(sub, at) })
	}
	return at&anchors[re.Op] != 0
}

// groups returns those of a match, or the whole if it has none.
func groups(s string, match []int) (items []Value) {
	if len(match) > 2 {
		match = match[2:]
	}
	for span := range slices.Chunk(match, 2) {
		items = append(items, Value{Null: span[0] < 0, Text: s[max(0, span[0]):max(0, span[1])]})
	}
	return items
}

func (p *pattern) firstGroups(s string) ([]Value, error) {
	matches, err := p.find(s, 1)
	if err != nil {
		return nil, err
	}
	if matches == nil {
		return nil, errNull
	}
	return groups(s, matches[0]), nil
}

// split passes over empty matches at either end, and just after another.
func (p *pattern) split(s string) (parts []string, _ error) {
	matches, err := p.find(s, -1)
	start := 0
	for _, match := range matches {
		if match[0] < match[1] || match[0] > start && match[0] < len(s) {
			parts, start = append(parts, s[start:match[0]]), match[1]
		}
	}
	return append(parts, s[start:]), err
}

func (p *pattern) replace(s, replacement string, count int) (string, error) {
	matches, err := p.find(s, count)
	var b strings.Builder
	start := 0
	for _, match := range matches {
		b.WriteString(s[start:match[0]])
		for r := (reader{replacement}); r.rest != ""; {
			if b.WriteString(r.while(func(c byte) bool { return c != '\\' })); !r.take('\\') {
				break
			}
			if group := 2 * strings.IndexByte("&123456789", r.peek()); group < 0 {
				r.take('\\')
				b.WriteByte('\\')
			} else {
				r.next(1)
				if group < len(match) && match[group] >= 0 {
					b.WriteString(s[match[group]:match[group+1]])
				}
			}
		}
		if start = match[1]; b.Len() > MaxResultBytes {
			return "", errTooLarge
		}
	}
	return b.String() + s[start:], err
}
