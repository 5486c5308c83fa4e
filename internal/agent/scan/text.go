package scan

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/charset"
)

// MaxTextBytes is the size of the largest file whose text is sent.
const MaxTextBytes = 1 << 20

// decodeText returns the text of a file, or reports that it is none. If its start is not text, neither is the whole.
// Bytes that are not valid stay, to be mended and counted as those of a log are.
func decodeText(content []byte, e charset.Encoding) (text []byte, ok bool) {
	e, mark := e.Marked(content)
	if text = e.Decode(content[mark:], true); slices.ContainsFunc(text, isBinary) {
		return nil, false
	}
	return text, true
}

// isBinary reports whether b is a control character other than those of layout, of terminals, and DOS's end of file.
func isBinary(b byte) bool {
	return b < '\a' || '\r' < b && b < ' ' && b != '\x1a' && b != '\x1b'
}
