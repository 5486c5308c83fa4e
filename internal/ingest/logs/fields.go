package logs

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// fields collects what a parser finds in one record, in memory that serves again for the next.
type fields struct {
	list []format.Field
	// made holds text that is not in the record as it stands.
	made []byte
	// others holds `,"name":value` for what has no column of its own.
	others []byte
	object format.ObjectParser
	// parameters is only kept for its memory.
	parameters []parameter
	// withheld counts the entries of a journal, of all so far, that lack a long value.
	withheld int64
}

func (f *fields) reset() { f.list, f.made, f.others = f.list[:0], f.made[:0], f.others[:0] }

func (f *fields) finish() []format.Field {
	if len(f.others) > 0 {
		f.others = append(f.others, '}')
		f.others[0] = '{'
		f.add(othersColumn, format.Nested, f.others)
	}
	return f.list
}

func (f *fields) keep(text string) []byte {
	f.made = append(f.made, text...)
	return f.made[len(f.made)-len(text):]
}

func (f *fields) add(name string, kind format.Kind, text []byte) {
	f.list = append(f.list, format.Field{Name: f.keep(name), Kind: kind, Text: text})
}

// text adds a field, unless the record lacks it.
func (f *fields) text(name string, text []byte) {
	if !isAbsent(text) {
		f.add(name, format.String, text)
	}
}

// number is text for a number.
func (f *fields) number(name string, digits []byte) {
	if isAbsent(digits) {
		return
	}
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	f.add(name, format.Number, digits)
}

// other adds text that has no column, unless the record lacks it.
func (f *fields) other(name string, text []byte) {
	if !isAbsent(text) {
		f.others = schema.AppendJSONString(format.AppendName(f.others, name), text)
	}
}

func isAbsent(text []byte) bool { return len(text) == 0 || string(text) == "-" }

func isDigit(c byte) bool { return c-'0' <= 9 }

// isNumber reports whether b is digits, few enough for a BIGINT.
func isNumber(b []byte) bool {
	return len(b) > 0 && len(b) <= 18 && !slices.ContainsFunc(b, func(c byte) bool { return !isDigit(c) })
}

// hasShape reports whether b starts like shape, in which 0 stands for any digit.
func hasShape(b []byte, shape string) bool {
	if len(b) < len(shape) {
		return false
	}
	for i := range len(shape) {
		if b[i] != shape[i] && (shape[i] != '0' || !isDigit(b[i])) {
			return false
		}
	}
	return true
}

// word cuts b at its first space.
func word(b []byte) (first, rest []byte) {
	first, rest, _ = bytes.Cut(b, []byte(" "))
	return first, rest
}

// quoted reads the string that b starts with. A backslash before one of escapes stands for the byte
// at that place in meanings, and before anything else for itself.
func (f *fields) quoted(b []byte, escapes, meanings string) (text, rest []byte, ok bool) {
	if len(b) == 0 || b[0] != '"' {
		return nil, b, false
	}
	end := 1 + bytes.IndexByte(b[1:], '"')
	if end > 0 && bytes.IndexByte(b[:end], '\\') < 0 {
		return b[1:end], b[end+1:], true
	}
	start := len(f.made)
	for i := 1; i < len(b); i++ {
		c := b[i]
		if c == '"' {
			return f.made[start:], b[i+1:], true
		}
		if c == '\\' && i+1 < len(b) {
			if k := strings.IndexByte(escapes, b[i+1]); k >= 0 {
				c, i = meanings[k], i+1
			}
		}
		f.made = append(f.made, c)
	}
	return nil, b, false
}

func (f *fields) plain(text []byte) error {
	f.add("message", format.String, text)
	return nil
}

func (f *fields) json(text []byte) (err error) {
	f.list, err = f.object.Parse(text)
	return err
}

var errNoMatch = errors.New("the record does not match the pattern")

func (f *fields) match(pattern *regexp.Regexp, text []byte) error {
	places := pattern.FindSubmatchIndex(text)
	if places == nil {
		return errNoMatch
	}
	for i, name := range pattern.SubexpNames() {
		if name != "" && places[2*i] >= 0 {
			f.add(name, format.Bare, text[places[2*i]:places[2*i+1]])
		}
	}
	return nil
}

// escapeInvalid is for bytes that a log spells out. Those that are not UTF-8 stay spelled out, as \xe9.
func escapeInvalid(raw []byte) string {
	var text []byte
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		if r == utf8.RuneError && size == 1 {
			text = fmt.Appendf(text, `\x%02x`, raw[0])
		} else {
			text = append(text, raw[:size]...)
		}
		raw = raw[size:]
	}
	return string(text)
}
