package journal

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"
)

// Cursor is the place of an entry, as in s=RUN;i=NUMBER;b=BOOT;m=UPTIME;t=TIME;x=HASH.
type Cursor string

// Within a value, the quotes would be escaped.
const cursorKey = `"__CURSOR"`

// Older versions of journalctl put spaces around the colon.
var cursorValue = regexp.MustCompile(`^ ?: ?"([^"]*)"`)

// LastCursor returns the last that is whole in some entries' JSON, or "".
func LastCursor(text []byte) Cursor {
	for start := len(text); ; {
		if start = bytes.LastIndex(text[:start], []byte(cursorKey)); start < 0 {
			return ""
		}
		if value := cursorValue.FindSubmatch(text[start+len(cursorKey):]); value != nil {
			return Cursor(value[1])
		}
	}
}

// JSON returns an entry that has nothing else.
func (c Cursor) JSON() []byte { return []byte("{" + cursorKey + `:"` + string(c) + `"}`) }

func (c Cursor) field(name string) string {
	_, rest, _ := strings.Cut(";"+string(c), ";"+name+"=")
	value, _, _ := strings.Cut(rest, ";")
	return value
}

func (c Cursor) number(name string) uint64 {
	n, _ := strconv.ParseUint(c.field(name), 16, 64) // any other text counts as 0
	return n
}

func (c Cursor) shares(name string, other Cursor) bool {
	return c.field(name) != "" && c.field(name) == other.field(name)
}

// Is reports whether two are of one entry. That gets another run and number when it moves from memory to disk.
func (c Cursor) Is(other Cursor) bool {
	if c.shares("s", other) || c.field("x") == "" {
		return c == other
	}
	return c.shares("b", other) && c.shares("m", other) && c.shares("x", other)
}

// isBefore reports whether an entry is known to be earlier than another.
func (c Cursor) isBefore(other Cursor) bool {
	if c.shares("s", other) {
		return c.number("i") < other.number("i")
	}
	return c.shares("b", other) && c.number("m") < other.number("m")
}

// follows reports whether an entry is known to be the very next after another.
func (c Cursor) follows(other Cursor) bool {
	return c.shares("s", other) && c.number("i") == other.number("i")+1
}
