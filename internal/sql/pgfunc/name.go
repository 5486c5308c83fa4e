package pgfunc

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

func init() {
	fn1("parse_ident(text) text[]", parseIdent)
	fn1("_name_key(text) text", NameKey)
	fn1("_type_key(text) text", func(s string) (string, error) { return TypeKey(s), nil })
}

// namePart returns a pattern for the first part of a name with dots.
// It captures the part if quoted, the part if not, and the dot.
func namePart(unquoted string) *regexp.Regexp {
	return regexp.MustCompile(`^\s*(?:"((?:[^"]|"")+)"|(` + unquoted + `))\s*(\.|$)`)
}

var (
	identPart = namePart(`(?:[A-Za-z_]|[^[:ascii:]])(?:[\w$]|[^[:ascii:]])*`)
	// In a cast to regclass, few names need quotes.
	loosePart = namePart(`[^\s."][^\s.]*`)
)

func splitName(s string, part *regexp.Regexp) (parts []string, ok bool) {
	for {
		found := part.FindStringSubmatch(s)
		if found == nil {
			return nil, false
		}
		parts, s = append(parts, strings.ReplaceAll(found[1], `""`, `"`)+schema.FoldCase(found[2])), s[len(found[0]):]
		if found[3] == "" {
			return parts, true
		}
	}
}

func parseIdent(s string) ([]string, error) {
	parts, ok := splitName(s, identPart)
	if !ok {
		return nil, Errorf(badParameter, "string is not a valid identifier: %.100q", s)
	}
	return parts, nil
}

// NameKey returns the same for all ways to write the name of a table or a schema.
// Here those are the same in any case, even in quotes.
func NameKey(s string) (string, error) {
	parts, ok := splitName(s, loosePart)
	if !ok {
		return "", Errorf("42602", "%.100q is not a name", s)
	}
	return KeyOfName(parts...), nil
}

// KeyOfName is NameKey for a name that is in parts.
func KeyOfName(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = QuoteIdent(schema.FoldCase(part))
	}
	return strings.Join(quoted, ".")
}

var (
	floatBits     = regexp.MustCompile(`^\s*float\s*\(\s*(\d+)\s*\)`)
	typeModifiers = regexp.MustCompile(`\([\d\s,-]+\)`)
	arrayBounds   = regexp.MustCompile(`(\s+array|\s*\[\s*\d*\s*\])+\s*$`)
)

// TypeKey returns the name of a type in lower case, with no precision, length or bounds.
func TypeKey(s string) string {
	s = schema.FoldCase(s)
	if found := floatBits.FindStringSubmatch(s); found != nil {
		bits, err := strconv.Atoi(found[1])
		if err == nil && bits <= 24 {
			s = "real" + s[len(found[0]):]
		}
	}
	s = arrayBounds.ReplaceAllString(typeModifiers.ReplaceAllString(s, " "), "[]")
	return strings.Join(strings.Fields(s), " ")
}
