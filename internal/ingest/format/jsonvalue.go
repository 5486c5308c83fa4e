package format

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// maxJSONDepth is how deeply a JSON value may nest. The engine walks values by recursion.
const maxJSONDepth = 512

// appendUnescaped decodes the inside of a JSON string. Half a surrogate pair becomes U+FFFD.
func appendUnescaped(dst, b []byte) ([]byte, bool) {
	for {
		i := bytes.IndexByte(b, '\\')
		if i < 0 {
			return append(dst, b...), true
		}
		dst, b = append(dst, b[:i]...), b[i:]
		if k := strings.IndexByte(`"\/bfnrt`, b[1]); k >= 0 {
			dst, b = append(dst, "\"\\/\b\f\n\r\t"[k]), b[2:]
			continue
		}
		r, size := unicodeEscape(b)
		if size == 0 {
			return dst, false
		}
		dst, b = utf8.AppendRune(dst, r), b[size:]
	}
}

// unicodeEscape reads \uXXXX, or a surrogate pair of them. The size is 0 if b starts with neither.
func unicodeEscape(b []byte) (r rune, size int) {
	unit := func(b []byte) rune {
		if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
			return -1
		}
		n, err := strconv.ParseUint(string(b[2:6]), 16, 16)
		if err != nil {
			return -1
		}
		return rune(n)
	}
	switch r = unit(b); {
	case r < 0:
		return 0, 0
	case !utf16.IsSurrogate(r):
		return r, 6
	}
	if r = utf16.DecodeRune(r, unit(b[6:])); r == utf8.RuneError {
		return r, 6
	}
	return r, 12
}

// appendCompactJSON checks a JSON value, and appends it without spaces and in a form that the engine accepts.
func appendCompactJSON(dst, value []byte) ([]byte, error) {
	buf := bytes.NewBuffer(dst)
	if json.Compact(buf, value) != nil {
		return dst, fmt.Errorf("%s is not JSON", refusal.Excerpt(value))
	}
	b := buf.Bytes()
	depth, inString := 0, false
	for i := len(dst); i < len(b); i++ {
		switch c := b[i]; {
		case c == '\\':
			r, size := unicodeEscape(b[i:])
			if r == utf8.RuneError {
				copy(b[i:], `\ufffd`)
			}
			i += max(size, 2) - 1
		case c == '"':
			inString = !inString
		case inString:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxJSONDepth {
				return dst, fmt.Errorf("the JSON is nested more than %d deep", maxJSONDepth)
			}
		}
	}
	return b, nil
}
