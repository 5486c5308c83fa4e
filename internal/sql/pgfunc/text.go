package pgfunc

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

func init() {
	fn1("upper(text) text", func(s string) (string, error) { return strings.ToUpper(s), nil })
	fn1("initcap(text) text", initcap)
	fn1("reverse(text) text", func(s string) (string, error) {
		runes := []rune(s)
		slices.Reverse(runes)
		return string(runes), nil
	})
	fn3("substr(text, int4, int4) text", substring)
	fn2("substr(text, int4) text", func(s string, from int64) (string, error) { return s[runeOffset(s, from-1):], nil })
	fn3("lpad(text, int4, text) text", func(s string, width int64, fill string) (string, error) {
		kept, padding, err := pad(s, width, fill)
		return padding + kept, err
	})
	fn3("rpad(text, int4, text) text", func(s string, width int64, fill string) (string, error) {
		kept, padding, err := pad(s, width, fill)
		return kept + padding, err
	})
	fn3("split_part(text, text, int4) text", splitPart)
	fn2("like_escape(text, text) text", likeEscape)
	fn1("quote_ident(text) text", func(s string) (string, error) { return QuoteIdent(s), nil })
	fn1("quote_literal(text) text", func(s string) (string, error) { return quoteLiteral(s), nil })
	fn2("_format_texts(text, text[]) text", format)
	fn1("pg_size_pretty(int8) text", prettySize)
}

func initcap(s string) (string, error) {
	inWord := false
	return strings.Map(func(r rune) rune {
		change := unicode.ToUpper
		if inWord {
			change = unicode.ToLower
		}
		inWord = unicode.IsLetter(r) || unicode.IsDigit(r)
		return change(r)
	}, s), nil
}

// runeOffset returns the size of the first n characters.
func runeOffset(s string, n int64) int {
	for i := range s {
		if n--; n < 0 {
			return i
		}
	}
	return len(s)
}

func substring(s string, from, count int64) (string, error) {
	if count < 0 {
		return "", Errorf("22011", "negative substring length not allowed")
	}
	return s[runeOffset(s, from-1):runeOffset(s, from-1+count)], nil
}

func pad(s string, width int64, fill string) (kept, padding string, err error) {
	missing := width - int64(utf8.RuneCountInString(s))
	switch {
	case missing <= 0 || fill == "":
		return s[:runeOffset(s, width)], "", nil
	case missing > MaxResultBytes/utf8.UTFMax:
		return "", "", errTooLarge
	}
	padding = strings.Repeat(fill, int(missing)/utf8.RuneCountInString(fill)+1)
	return s, padding[:runeOffset(padding, missing)], nil
}

func splitPart(s, separator string, place int64) (string, error) {
	parts := []string{s}
	if separator != "" {
		parts = strings.Split(s, separator)
	}
	switch {
	case place == 0:
		return "", Errorf(badParameter, "field position must not be zero")
	case place > int64(len(parts)) || -place > int64(len(parts)):
		return "", nil
	case place < 0:
		place += int64(len(parts)) + 1
	}
	return parts[place-1], nil
}

var errEscape = Errorf("22025", "an escape is one character or none")

// likeEscape respells a pattern so that its escape is the backslash.
func likeEscape(pattern, escape string) (string, error) {
	if utf8.RuneCountInString(escape) > 1 {
		return "", errEscape
	}
	var b strings.Builder
	escaped := false
	for _, r := range pattern {
		switch isEscape := string(r) == escape && !escaped; {
		case isEscape:
			b.WriteByte('\\')
		case r == '\\' && !escaped:
			b.WriteString(`\\`)
		default:
			b.WriteRune(r)
		}
		escaped = string(r) == escape && !escaped
	}
	if escape == `\` {
		return pattern, nil
	}
	return b.String(), nil
}

var (
	isPlainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`).MatchString
	// keywords are those of PostgreSQL 15 that are no names in some places.
	keywords = strings.Fields(
		`all analyse analyze and any array as asc asymmetric authorization
			between bigint binary bit boolean both case cast char
		character check coalesce collate collation column concurrently constraint create
		cross current_catalog current_date current_role current_schema
		current_time current_timestamp current_user dec decimal default deferrable desc
		distinct do else end except exists extract false fetch float for
		foreign freeze from full grant greatest group grouping having ilike in initially
		inner inout int integer intersect interval into is isnull join
		lateral leading least left like limit localtime localtimestamp national natural nchar
		none normalize not notnull null nullif numeric offset on only
		or order out outer overlaps overlay placing position precision primary real references
		returning right row select session_user setof similar smallint
		some substring symmetric table tablesample then time timestamp to trailing treat trim
		true union unique user using values varchar variadic verbose
		when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest
		xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable`)
)

// QuoteIdent puts a name in quotes if PostgreSQL needs them.
func QuoteIdent(s string) string {
	if isPlainName(s) && !slices.Contains(keywords, s) {
		return s
	}
	return `"` + strings.ReplaceAll(s, `"`, `""`) + `"`
}

func quoteLiteral(s string) string {
	literal := "'" + strings.ReplaceAll(s, "'", "''") + "'"
	if strings.Contains(s, `\`) {
		return "E" + strings.ReplaceAll(literal, `\`, `\\`)
	}
	return literal
}

var conversion = regexp.MustCompile(`(?s)%(?:(\d{1,9})\$)?(-*)(\d{0,9})(.?)`)

func format(pattern string, arguments []Value) (_ string, err error) {
	next, size := 0, 0
	return conversion.ReplaceAllStringFunc(pattern, func(spec string) string {
		parts := conversion.FindStringSubmatch(spec)
		if next++; parts[1] != "" {
			next, _ = strconv.Atoi(parts[1]) // the pattern has checked these
		}
		width, _ := strconv.ParseInt(parts[3], 10, 64)
		switch {
		case spec == "%%":
			next--
			return "%"
		case !strings.ContainsAny(parts[4], "sIL"):
			err = Errorf(badParameter,
				"format takes %%s, %%I and %%L, with a position and a width in digits, and not %s", spec)
		case next < 1 || next > len(arguments):
			err = Errorf(badParameter, "too few arguments for format()")
		case parts[4] == "I" && arguments[next-1].Null:
			err = Errorf(nullNotAllowed, "null values cannot be formatted as an SQL identifier")
		case size+int(width) > MaxResultBytes:
			err = errTooLarge
		}
		if err != nil {
			return ""
		}
		s := converted(arguments[next-1], parts[4])
		padding := strings.Repeat(" ", max(0, int(width)-utf8.RuneCountInString(s)))
		if size += len(s) + len(padding); parts[2] != "" {
			return s + padding
		}
		return padding + s
	}), err
}

func converted(v Value, as string) string {
	switch {
	case as == "I":
		return QuoteIdent(v.Text)
	case as == "L" && v.Null:
		return "NULL"
	case as == "L":
		return quoteLiteral(v.Text)
	}
	return v.Text
}

// prettySize takes the first unit in which a size has at most four digits or so.
func prettySize(bytes int64) (string, error) {
	if bytes > -10240 && bytes < 10240 {
		return strconv.FormatInt(bytes, 10) + " bytes", nil
	}
	halves, units := bytes/512, []string{"kB", "MB", "GB", "TB", "PB"}
	for len(units) > 1 && max(halves, -halves) >= 2*10240-1 {
		halves, units = halves/1024, units[1:]
	}
	return strconv.FormatInt(halves-halves/2, 10) + " " + units[0], nil
}
