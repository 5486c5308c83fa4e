package logs

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

var errNotLogfmt = errors.New("the line is not logfmt: it does not start with key=value")

// logfmt reads key=value pairs. A key alone is true, except at the start, where it shows the line to be prose.
func (f *fields) logfmt(b []byte) error {
	const space = " \t"
	for b = bytes.TrimLeft(b, space); len(b) > 0; b = bytes.TrimLeft(b, space) {
		field := format.Field{Kind: format.Bool, Text: f.keep("true")}
		field.Name, b = until(b, space+`="`)
		value, isPair := bytes.CutPrefix(b, []byte("="))
		switch {
		case !isPair && len(f.list) == 0:
			return errNotLogfmt
		case len(field.Name) == 0:
			return fmt.Errorf("a key is missing before %s", refusal.Excerpt(b))
		case isPair && bytes.HasPrefix(value, []byte(`"`)):
			var ok bool
			if field.Text, b, ok = f.goString(value); !ok {
				return fmt.Errorf("the quote after %s is never closed", refusal.Excerpt(field.Name))
			}
			field.Kind = format.Quoted
		case isPair:
			field.Kind = format.Bare
			field.Text, b = until(value, space)
		}
		f.list = append(f.list, field)
	}
	return nil
}

// goString reads a quoted value with Go's escapes, which most writers use, or else with only \" and \\.
func (f *fields) goString(b []byte) (text, rest []byte, ok bool) {
	text, rest, ok = f.quoted(b, `"\`, `"\`)
	written := b[:len(b)-len(rest)]
	if ok && bytes.IndexByte(written, '\\') >= 0 {
		if unquoted, err := strconv.Unquote(string(written)); err == nil {
			text = []byte(escapeInvalid([]byte(unquoted)))
		}
	}
	return text, rest, ok
}

// until cuts b before the first of some bytes.
func until(b []byte, stops string) (before, rest []byte) {
	if i := bytes.IndexAny(b, stops); i >= 0 {
		return b[:i], b[i:]
	}
	return b, nil
}
