package pgvalue

import (
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

func appendBytea(dst, data []byte) []byte { return hex.AppendEncode(append(dst, `\x`...), data) }

// ParseBytea reads one in hex, or in the older format with escapes in octal.
func ParseBytea(text string) (data []byte, err error) {
	rest, isHex := strings.CutPrefix(text, `\x`)
	if isHex {
		for _, digits := range strings.Fields(rest) {
			if data, err = hex.AppendDecode(data, []byte(digits)); err != nil {
				return nil, errNotBytea(text)
			}
		}
		return data, nil
	}
	for {
		plain, escape, found := strings.Cut(rest, `\`)
		if data = append(data, plain...); !found {
			return data, nil
		}
		switch code, err := strconv.ParseUint(escape[:min(3, len(escape))], 8, 8); {
		case strings.HasPrefix(escape, `\`):
			data, rest = append(data, '\\'), escape[1:]
		case err == nil && len(escape) >= 3:
			data, rest = append(data, byte(code)), escape[3:]
		default:
			return nil, errNotBytea(text)
		}
	}
}

func errNotBytea(text string) error {
	return pgfunc.Errorf("22P02", `%s is not a bytea; write \x and two hex digits for each byte`, refusal.Excerpt(text))
}
