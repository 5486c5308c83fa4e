package format

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// CopyStyle says how the rows of PostgreSQL's COPY are written: as CSV, or as text with backslashes.
type CopyStyle struct {
	CSV, Header              bool
	Delimiter, Quote, Escape byte
	Null                     string
	Encoding                 charset.Encoding
}

// CopyReader reads such rows, whose fields are known by their places.
type CopyReader struct {
	*input
	style  CopyStyle
	names  [][]byte
	record Record
	// ending is the last byte of the first line.
	ending byte
	// text holds the fields of the record, and ends where each stops.
	text []byte
	ends []int
}

// NewCopyReader returns a reader of rows that have a field for each name.
func NewCopyReader(r io.Reader, style CopyStyle, names []string) (*CopyReader, error) {
	in, err := newInput(r, style.Encoding, copyAdvice)
	c := &CopyReader{input: in, style: style}
	for _, name := range names {
		c.names = append(c.names, []byte(name))
	}
	return c, err
}

// Header reads the first line as names, even if it is blank.
func (c *CopyReader) Header() (names []string, err error) {
	raw, ok, err := c.nextRow()
	if !ok {
		return nil, err
	}
	c.record.Raw = raw
	c.split(&c.record)
	for _, f := range c.record.Fields {
		names = append(names, string(f.Text))
	}
	return names, nil
}

// Next implements Reader.
func (c *CopyReader) Next() (*Record, error) {
	for ended := false; ; {
		line := c.line
		raw, ok, err := c.nextRow()
		switch {
		case !ok:
			return nil, err
		// as editors leave them
		case len(raw) == 0 && (ended || len(c.names) > 1), string(raw) == "\x1a" && c.eof && len(c.window()) == 0:
			continue
		case ended:
			return nil, badCopy(line,
				`there are rows after the line \., which marks the end; quote it if it is a value`)
		case string(raw) == `\.`:
			ended = true
			continue
		}
		r := &c.record
		r.Line, r.Offset, r.Problem = line, NoOffset, nil
		r.Raw = raw
		if c.split(r); len(r.Fields) != len(c.names) {
			r.Problem = refusal.Errorf(refusal.BadCopy, "the row has %d fields, and needs one for each of %s",
				len(r.Fields), bytes.Join(c.names, []byte(", ")))
			if len(r.Fields) < len(c.names) && bytes.ContainsAny(r.Fields[0].Text, ",;|\t") {
				r.Problem = fmt.Errorf("%w; is its DELIMITER not %q?", r.Problem, c.style.Delimiter)
			}
		} else if slices.ContainsFunc(r.Fields, func(f Field) bool { return !utf8.Valid(f.Text) }) {
			r.Problem = c.notText
		}
		return r, nil
	}
}

// nextRow returns one without its line end.
func (c *CopyReader) nextRow() (raw []byte, ok bool, err error) {
	for {
		w := c.window()
		end, quoted := c.rowEnd(w)
		size := 0
		if end < len(w) {
			size = c.lineEnd(w[end:])
		}
		switch {
		case size > 0 && c.ending != 0 && w[end+size-1] != c.ending:
			return nil, false, badCopy(c.line, "this line does not end as the first does; "+
				"a line end in a value must be quoted, or written with a backslash")
		case size > 0 || c.eof && len(w) > 0 && !quoted:
			if size > 0 {
				c.ending = w[end+size-1]
			}
			c.pos, c.line = c.pos+end+size, c.line+countLines(w[:end+size])
			return w[:end], true, nil
		case c.eof && quoted:
			return nil, false, badCopy(c.line, "a quote is not closed")
		case c.eof:
			return nil, false, nil
		}
		if err := c.fill(); err != nil {
			return nil, false, err
		}
	}
}

func (c *CopyReader) rowEnd(w []byte) (end int, quoted bool) {
	s := c.style
	for ; end < len(w); end++ {
		switch b := w[end]; {
		case !s.CSV && b == '\\', quoted && s.escapes(w[end:]):
			end++
		case s.CSV && b == s.Quote:
			quoted = !quoted
		case !quoted && (b == '\n' || b == '\r'):
			return end, false
		}
	}
	return len(w), quoted
}

// escapes reports whether, between quotes, b starts with an escape and what it escapes.
func (s CopyStyle) escapes(b []byte) bool {
	return b[0] == s.Escape && len(b) > 1 && (b[1] == s.Quote || b[1] == s.Escape)
}

func (c *CopyReader) split(r *Record) {
	c.text, c.ends, r.Fields = c.text[:0], c.ends[:0], r.Fields[:0]
	for rest := r.Raw; ; rest = rest[1:] {
		size, f := c.field(rest), Field{Kind: Quoted}
		if string(rest[:size]) == c.style.Null {
			f.Kind, c.text = Null, c.text[:lastOf(c.ends)]
		}
		if len(r.Fields) < len(c.names) {
			f.Name = c.names[len(r.Fields)]
		}
		r.Fields, c.ends = append(r.Fields, f), append(c.ends, len(c.text))
		if rest = rest[size:]; len(rest) == 0 {
			break
		}
	}
	for i, end := range c.ends {
		r.Fields[i].Text = slices.Clip(c.text[lastOf(c.ends[:i]):end])
	}
}

func lastOf(ends []int) int {
	if len(ends) == 0 {
		return 0
	}
	return ends[len(ends)-1]
}

// field adds the first field of b to the text, and returns its size in b.
func (c *CopyReader) field(b []byte) (size int) {
	s := c.style
	for quoted := false; size < len(b) && (quoted || b[size] != s.Delimiter); size++ {
		switch next := b[size]; {
		case !s.CSV && next == '\\' && size+1 < len(b):
			next, n := unescape(b[size+1:])
			c.text, size = append(c.text, next), size+n
		case quoted && s.escapes(b[size:]):
			size++
			c.text = append(c.text, b[size])
		case s.CSV && next == s.Quote:
			quoted = !quoted
		default:
			c.text = append(c.text, next)
		}
	}
	return size
}

// unescape returns the byte that what follows a backslash stands for, and how long that is.
func unescape(b []byte) (value byte, size int) {
	if i := strings.IndexByte("bfnrtv", b[0]); i >= 0 {
		return "\b\f\n\r\t\v"[i], 1
	}
	base, skip := 8, 0
	if b[0] == 'x' {
		base, skip = 16, 1
	}
	for size = min(3, len(b)); size > skip; size-- {
		if n, err := strconv.ParseUint(string(b[skip:size]), base, 16); err == nil {
			return byte(n), size
		}
	}
	return b[0], 1
}

// AppendField appends text that is not NULL, as a CopyReader of this style would read it.
func (s CopyStyle) AppendField(dst, text []byte) []byte {
	// A reader would take these for the end of a file, and its start.
	marked := bytes.HasPrefix(text, []byte("\x1a")) || bytes.HasPrefix(text, []byte("\ufeff"))
	if !s.CSV {
		if marked {
			dst, text = fmt.Appendf(dst, `\%03o`, text[0]), text[1:]
		}
		for _, b := range text {
			if i := strings.IndexByte("\b\f\n\r\t\v", b); i >= 0 {
				dst = append(dst, '\\', "bfnrtv"[i])
			} else if b == '\\' || b == s.Delimiter {
				dst = append(dst, '\\', b)
			} else {
				dst = append(dst, b)
			}
		}
		return dst
	}
	special := func(b byte) bool { return b == s.Delimiter || b == s.Quote || b == '\n' || b == '\r' }
	if !marked && string(text) != s.Null && string(text) != `\.` && !slices.ContainsFunc(text, special) {
		return append(dst, text...)
	}
	dst = append(dst, s.Quote)
	for _, b := range text {
		if b == s.Quote || b == s.Escape {
			dst = append(dst, s.Escape)
		}
		dst = append(dst, b)
	}
	return append(dst, s.Quote)
}

func badCopy(line int64, message string) error {
	return &RowError{Line: line, Cause: refusal.Errorf(refusal.BadCopy, "%s", message)}
}
