package pgfunc

import (
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// These find their way in valid JSON, and build nothing.

var errNotJSON = Errorf(badText, "invalid input syntax for type json")

func isJSONGap(c byte) bool { return c <= ' ' || c == ',' || c == ':' }

// jsonValue takes the next value or key as it is written, or nothing at the end of a container.
func (r *reader) jsonValue() string {
	r.while(isJSONGap)
	c := r.peek()
	if c != '"' && c != '{' && c != '[' {
		return r.while(func(c byte) bool { return !isJSONGap(c) && c != '}' && c != ']' })
	}
	text, depth := r.rest, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		}
		if depth == 0 {
			return r.next(min(i+1, len(text)))
		}
	}
	return r.next(len(text))
}

// jsonItems yields the quoted keys and the values of an object, or the elements of an array with no keys.
func jsonItems(container string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for r := (reader{container[1:]}); ; {
			var key string
			if container[0] == '{' {
				key = r.jsonValue()
			}
			value := r.jsonValue()
			if value == "" || !yield(key, value) {
				return
			}
		}
	}
}

func jsonLength(container string) (n int64) {
	for range jsonItems(container) {
		n++
	}
	return n
}

func jsonTypeName(value string) string {
	switch value[0] {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}

const escapeLetters, escapedBytes = "\"\\bfnrt/", "\"\\\b\f\n\r\t/"

func unquoteJSON(quoted string) (string, error) { return unescapeJSON(quoted[1 : len(quoted)-1]) }

// unescapeJSON refuses what text cannot hold: a NUL, and half of a surrogate pair.
func unescapeJSON(text string) (string, error) {
	plain, rest, found := strings.Cut(text, `\`)
	if !found {
		return text, nil
	}
	out := make([]byte, 0, len(text))
	for ; found; plain, rest, found = strings.Cut(rest, `\`) {
		out = append(out, plain...)
		if i := strings.IndexByte(escapeLetters, rest[0]); i >= 0 {
			out, rest = append(out, escapedBytes[i]), rest[1:]
			continue
		}
		c, _ := strconv.ParseInt(rest[1:5], 16, 32)
		if rest = rest[5:]; c == 0 {
			return "", Errorf("22P05", `unsupported Unicode escape sequence: \u0000 cannot be converted to text`)
		}
		if utf16.IsSurrogate(rune(c)) {
			var low int64
			if strings.HasPrefix(rest, `\u`) {
				low, _ = strconv.ParseInt(rest[2:6], 16, 32)
				rest = rest[6:]
			}
			if c = int64(utf16.DecodeRune(rune(c), rune(low))); c == utf8.RuneError {
				return "", Errorf(badText,
					"invalid input syntax for type json: a Unicode surrogate lacks its other half")
			}
		}
		out = utf8.AppendRune(out, rune(c))
	}
	return string(append(out, plain...)), nil
}

func appendJSONString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	for _, c := range []byte(text) {
		if c >= ' ' && c != '"' && c != '\\' {
			dst = append(dst, c)
		} else if i := strings.IndexByte(escapedBytes, c); i >= 0 {
			dst = append(dst, '\\', escapeLetters[i])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', '0'+c>>4, "0123456789abcdef"[c&15])
		}
	}
	return append(dst, '"')
}
