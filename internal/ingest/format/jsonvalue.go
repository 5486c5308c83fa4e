package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// maxJSONDepth is how deeply a JSON value may nest. The engine walks values by recursion.
const maxJSONDepth = 512

// shortEscapes are what may follow a backslash, besides u.
const shortEscapes = `"\/bfnrt`

// appendUnescaped decodes the inside of a JSON string. Half a surrogate pair becomes U+FFFD.
func appendUnescaped(dst, b []byte) ([]byte, bool) {
	for {
		i := bytes.IndexByte(b, '\\')
		if i < 0 {
			return append(dst, b...), true
		}
		dst, b = append(dst, b[:i]...), b[i:]
		if k := strings.IndexByte(shortEscapes, b[1]); k >= 0 {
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
// encoding/json would take four times as long, and neither bound the depth nor mend half a surrogate pair.
func appendCompactJSON(dst, value []byte) ([]byte, error) {
	c := compactor{in: value, out: dst}
	switch ok := c.value(0); {
	case c.tooDeep:
		return dst, fmt.Errorf("the JSON is nested more than %d deep", maxJSONDepth)
	case !ok || c.peek() != 0 || c.at < len(value):
		return dst, fmt.Errorf("%s is not JSON", refusal.Excerpt(value))
	}
	return append(c.out, value[c.copied:]...), nil
}

// compactor has checked its input up to at. It copies that to out only when it comes to something to change.
type compactor struct {
	in, out    []byte
	at, copied int
	tooDeep    bool
}

// replace puts a text in place of the next bytes.
func (c *compactor) replace(size int, text string) {
	c.out = append(append(c.out, c.in[c.copied:c.at]...), text...)
	c.at += size
	c.copied = c.at
}

// peek drops any space, and returns the next byte, or 0 at the end.
func (c *compactor) peek() byte {
	if c.at < len(c.in) && c.in[c.at] > ' ' {
		return c.in[c.at]
	}
	rest := skipSpace(c.in[c.at:])
	if c.replace(len(c.in)-c.at-len(rest), ""); len(rest) == 0 {
		return 0
	}
	return rest[0]
}

func (c *compactor) accept(next byte) bool {
	if c.peek() != next {
		return false
	}
	c.at++
	return true
}

func (c *compactor) value(depth int) bool {
	switch c.peek() {
	case '"':
		return c.text()
	case '{':
		return c.members(depth+1, '}')
	case '[':
		return c.members(depth+1, ']')
	}
	word := c.in[c.at:]
	word = word[:max(0, valueEnd(word))]
	c.at += len(word)
	return isPlainNumber(word) || string(word) == "true" || string(word) == "false" || string(word) == "null"
}

// members reads an object or an array.
func (c *compactor) members(depth int, closing byte) bool {
	if c.tooDeep = depth > maxJSONDepth; c.tooDeep {
		return false
	}
	if c.at++; c.accept(closing) {
		return true
	}
	for {
		named := closing == ']' || c.peek() == '"' && c.text() && c.accept(':')
		if !named || !c.value(depth) {
			return false
		} else if !c.accept(',') {
			return c.accept(closing)
		}
	}
}

func (c *compactor) text() bool {
	for c.at++; ; {
		c.at = plainTextEnd(c.in, c.at)
		switch rest := c.in[c.at:]; {
		case len(rest) > 0 && rest[0] == '"':
			c.at++
			return true
		case len(rest) < 2 || rest[0] != '\\':
			return false
		case strings.IndexByte(shortEscapes, rest[1]) >= 0:
			c.at += 2
		default:
			if r, size := unicodeEscape(rest); size == 0 {
				return false
			} else if r == utf8.RuneError {
				c.replace(size, `\ufffd`)
			} else {
				c.at += size
			}
		}
	}
}

// plainTextEnd returns the place of the first quote, backslash or control character from i on, or len(b).
// It tests eight bytes at a time.
func plainTextEnd(b []byte, i int) int {
	for ; i+8 <= len(b); i += 8 {
		word := binary.LittleEndian.Uint64(b[i:])
		if found := firstBelow(word^ones*'"', 1) | firstBelow(word^ones*'\\', 1) | firstBelow(word, ' '); found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(b) && b[i] != '"' && b[i] != '\\' && b[i] >= ' ' {
		i++
	}
	return i
}
