package format

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/charset"
)

// CSVHeader is what it takes to read rows from the middle of a CSV file: a sep= line, and the header.
type CSVHeader []byte

// splitRow is split, but if lenient it ends a record whose quotes do not pair up at its first line end.
func (s *csvSplitter) splitRow(b []byte, final bool) int {
	size := s.split(b)
	stray := size < 0 && final || size >= 0 && s.lines > 0 && s.problem != nil
	if !s.lenient || !stray {
		return size
	}
	s.problem, s.lines = errOpenQuote, 0
	if end := bytes.IndexAny(b, "\r\n"); end >= 0 {
		return end
	}
	return len(b)
}

// NewCSVLog returns a reader of a whole CSV file, in which a stray quote costs only its own line.
func NewCSVLog(r io.Reader, e charset.Encoding) (Reader, error) {
	in, err := newLogInput(r, e)
	if err != nil {
		return nil, err
	}
	return openCSV(in, true)
}

// Piece returns a reader of rows that were written under this header. Its lines are numbered from first.
func (h CSVHeader) Piece(text []byte, first int64) Reader {
	r := h.reader()
	r.input = pieceInput(text, first)
	return r
}

func (h CSVHeader) reader() *csvReader {
	r, err := openCSV(pieceInput(h, 0), true)
	if problem, ok := errors.AsType[*RowError](err); ok {
		r.badHeader = fmt.Errorf("the file's header cannot be used: %w", problem.Cause)
	} else if len(r.names) == 0 {
		r.badHeader = errors.New("the file has no header")
	}
	return r
}

// Whole returns the length of the whole rows that b starts with.
func (h CSVHeader) Whole(b []byte) int { return h.reader().whole(b) }

// FindCSVHeader returns the header of a file that begins with start, and how many bytes come before its first row.
// Unless start is final, it reports false while more of the file could change that. previous is the header of
// the file that this one replaced, or nil: a writer that does not notice a rotation writes no new header.
func FindCSVHeader(start []byte, previous CSVHeader, final bool) (header CSVHeader, size int, ok bool) {
	if !final {
		start = bytes.TrimSuffix(start, []byte("\r"))
		start = start[:bytes.LastIndexAny(start, "\r\n")+1]
	}
	r, row, err := seekHeader(pieceInput(start, 1))
	switch {
	case row == nil && !final && countLines(start) < sampleRows:
		return nil, 0, false
	case row == nil && err == nil:
		return previous, len(start), true
	case row == nil && previous != nil:
		return previous, 0, true
	case row == nil:
		return bytes.Clone(start), 0, true // each row is then refused, with the header's fault
	}
	size = r.pos
	header = append(fmt.Appendf(nil, "sep=%c\n", r.separator), start[row.Offset:size]...)
	if previous != nil {
		switch old := previous.reader(); {
		case old.isHeader(row.Fields), bytes.Equal(TrimLine(header), TrimLine(previous)):
			return header, size, true
		case old.badHeader == nil && !separatorLine.Match(start) && old.takesAsData(start):
			return previous, 0, true
		}
	}
	// Until a row fits a full header, that might be a title.
	shapes := sampleShapes(start[row.Offset:], r.separator, sampleRows)
	decided := len(shapes) > 1 && shapes[0].filled > max(1, shapes[0].width-2) && shapes[1].width == shapes[0].width
	if !final && !decided && countLines(start) < sampleRows {
		return nil, 0, false
	}
	return header, size, true
}

// takesAsData reports whether a file's first row is one more under r's header, rather than a title or a changed header.
func (r *csvReader) takesAsData(start []byte) bool {
	r.input = pieceInput(start, 1)
	row, _ := r.nextRow() // a lenient reader of a piece does not fail
	for row != nil && !anyFilled(row.Fields) {
		row, _ = r.nextRow()
	}
	if row == nil {
		return false
	}
	hasValue := slices.ContainsFunc(row.Fields, func(f Field) bool { return numberLike.Match(f.Text) })
	hasName := slices.ContainsFunc(row.Fields, func(f Field) bool {
		return slices.ContainsFunc(r.names, func(name []byte) bool {
			return bytes.EqualFold(name, bytes.TrimSpace(f.Text))
		})
	})
	// A truncation can leave half a row, which is then refused. A title is told from it by the header below.
	if len(row.Fields) != r.width {
		next, _ := r.nextRow()
		return !hasName && (hasValue || next != nil && len(next.Fields) == r.width && !r.isHeader(next.Fields))
	}
	return hasValue || !hasName
}
