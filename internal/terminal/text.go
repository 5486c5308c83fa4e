// Package terminal prints answers, recency reports and status for people, and
// rows for other programs. Whatever a user's text holds, it is shown as text:
// it cannot move a terminal's cursor, or become a spreadsheet's formula.
package terminal

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/duration"
)

// Escape returns text with control characters, and those that reverse the writing direction, spelled out.
func Escape(text string) string {
	text = strings.ToValidUTF8(text, "\ufffd")
	if !strings.ContainsFunc(text, hidden) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if hidden(r) {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

func hidden(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
}

// EscapeJSON is Escape for lines of JSON, which stay the same JSON.
func EscapeJSON(text []byte) []byte {
	if !bytes.ContainsFunc(text, hidden) {
		return text
	}
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		// A line end or a tab may be between values, where it cannot be escaped.
		if hidden(r) && r != '\n' && r != '\t' {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return escaped
}

// EscapeLines is Escape for a message, which keeps its line ends.
func EscapeLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Escape(line)
	}
	return strings.Join(lines, "\n")
}

// Count returns n with a noun, in the plural unless n is 1.
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func seconds(s float64) string { return duration.Approx(time.Duration(s * float64(time.Second))) }

// clock prints an instant in now's zone, with only as much of the date as differs from now's.
func clock(t, now time.Time) string {
	switch t = t.In(now.Location()); {
	case t.Year() != now.Year():
		return t.Format("2 Jan 2006 15:04:05")
	case t.YearDay() != now.YearDay():
		return t.Format("2 Jan 15:04:05")
	}
	return t.Format(time.TimeOnly)
}

// ByteSize writes a size to three digits, in the unit that suits it.
func ByteSize(n int64) string {
	size, unit := float64(n), "B"
	for _, larger := range []string{"kB", "MB", "GB", "TB"} {
		if size >= 999.5 {
			size, unit = size/1000, larger
		}
	}
	return fmt.Sprintf("%.3g %s", size, unit)
}
