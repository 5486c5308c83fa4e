package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

var (
	errAfterQuote = errors.New(`text follows a closing quote; write a quote inside quotes as ""`)
	errOpenQuote  = errors.New("a quote is never closed")
)

// csvSplitter splits one record into fields.
type csvSplitter struct {
	separator byte
	// padded is set for files that put a space after every separator.
	padded bool
	// lenient is set for logs, in which a stray quote must not take the lines after it along,
	// and a name may be repeated.
	lenient bool

	fields  []Field
	problem error
	// lines counts the line ends inside quotes.
	lines     int64
	unescaped []byte
}

// split returns the length of the record that b starts with, without its line end.
// It returns -1 if b ends inside quotes.
func (s *csvSplitter) split(b []byte) int {
	s.fields, s.problem, s.lines, s.unescaped = s.fields[:0], nil, 0, s.unescaped[:0]
	separator := s.separator
	for i := 0; ; i++ {
		start := i
		for i < len(b) && b[i] == ' ' {
			i++
		}
		if s.padded {
			start = i
		}
		s.fields = append(s.fields, Field{})
		field := &s.fields[len(s.fields)-1]
		if i < len(b) && b[i] == '"' {
			var size int
			if field.Text, size = s.unquote(b[i+1:]); size < 0 {
				return -1
			}
			i += 1 + size
			field.Kind, start = Quoted, i
		}
		i = fieldEnd(b, i, separator)
		switch {
		case field.Kind == Quoted:
			if len(bytes.TrimSpace(b[start:i])) > 0 {
				s.problem = errAfterQuote
			}
		case i > start:
			field.Kind, field.Text = Bare, b[start:i]
		}
		if i == len(b) || b[i] != separator {
			return i
		}
	}
}

// ones has 1 in each byte.
const ones = 0x0101010101010101

// firstBelow returns a word whose lowest set bit is in the first byte that is below a limit, or 0.
func firstBelow(word, limit uint64) uint64 { return (word - ones*limit) &^ word & (ones * 0x80) }

// fieldEnd returns the place of the first separator or line end from i on, or len(b). It tests eight bytes at a time.
func fieldEnd(b []byte, i int, separator byte) int {
	for ; i < len(b); i++ {
		for ; i+8 < len(b); i += 8 {
			word := binary.LittleEndian.Uint64(b[i:])
			if found := firstBelow(word^ones*uint64(separator), 1) | firstBelow(word, ' '); found != 0 {
				i += bits.TrailingZeros64(found) / 8
				break
			}
		}
		c := b[i]
		if c == separator || c == '\n' || c == '\r' {
			break
		}
	}
	return i
}

// unquote reads up to and including a closing quote, and returns the text and how much it read.
func (s *csvSplitter) unquote(b []byte) ([]byte, int) {
	start := len(s.unescaped)
	for i := 0; ; {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return nil, -1
		}
		quote := i + n
		if quote+1 < len(b) && b[quote+1] == '"' {
			s.unescaped, i = append(s.unescaped, b[i:quote+1]...), quote+2
			continue
		}
		text := b[:i+n]
		if bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0 {
			s.lines += countLines(text)
		}
		if i > 0 {
			s.unescaped = append(s.unescaped, b[i:i+n]...)
			text = s.unescaped[start:]
		}
		return text, i + n + 1
	}
}

func isBlank(f Field) bool { return len(bytes.TrimSpace(f.Text)) == 0 }

func anyFilled(fields []Field) bool {
	for i := range fields {
		if len(bytes.TrimSpace(fields[i].Text)) > 0 {
			return true
		}
	}
	return false
}

type csvReader struct {
	*input
	csvSplitter
	// names are the header's, and width is its number of fields, with any unnamed ones at the end.
	names  [][]byte
	width  int
	record Record
	notes  []string
	// repeats counts the times that the header came again, as in files that were joined.
	repeats int
	// headerLine is where the header is, and oneLine is set if the input ends with it, without a line end.
	headerLine int64
	oneLine    bool
	// ended is set if the last row had a line end.
	ended bool
	// hasRecords is set once Next has returned one.
	hasRecords bool
	// advice follows the problem of a row that does not fit the header.
	advice string
	// badHeader is why no row of a piece can be read.
	badHeader error
}

// nextRow reads any row, blank or not.
func (r *csvReader) nextRow() (*Record, error) {
	for {
		b := r.window()
		size, end := r.splitRow(b, r.eof), 0
		switch {
		case len(b) == 0 && r.eof:
			return nil, nil
		case size < 0 && r.eof:
			return nil, &RowError{Line: r.line, Cause: errOpenQuote}
		case size < 0 || size == len(b) && !r.eof:
			end = -1
		case size < len(b):
			end = r.lineEnd(b[size:])
		}
		if end < 0 {
			if err := r.fill(); err != nil {
				return nil, err
			}
			continue
		}
		raw, mended := r.mend(b[:size])
		if mended && r.problem == nil {
			r.split(raw)
			r.problem = r.notText
		}
		r.record.Offset = r.offset()
		r.record.Line, r.record.Fields, r.record.Raw, r.record.Problem = r.line, r.fields, raw, r.problem
		r.pos, r.line, r.ended = r.pos+size+end, r.line+r.lines+1, end > 0
		if r.record.End = Ended; !r.ended {
			r.record.End = Unended
		}
		return &r.record, nil
	}
}

func (r *csvReader) Next() (*Record, error) {
	for {
		record, err := r.nextRow()
		switch {
		case record == nil:
			return nil, err
		case record.Problem != nil:
			return r.malformed(record.Problem), nil //nolint:nilerr // the problem is this record's, and reading goes on
		case !anyFilled(record.Fields) && (r.width > 1 || record.Fields[0].Kind != Quoted),
			string(record.Raw) == "\x1a":
			continue // an empty row, or the mark with which DOS ends a file
		case r.badHeader != nil:
			return r.malformed(r.badHeader), nil //nolint:nilerr // as above
		case r.isHeader(record.Fields):
			r.repeats++
			continue
		}
		n := len(record.Fields)
		if n < len(r.names) || n > r.width {
			return r.malformed(fmt.Errorf("the row has %s, but the header has %d%s",
				countFields(n), len(r.names), r.advice)), nil
		}
		if anyFilled(record.Fields[len(r.names):]) {
			const beyond = "the row has values beyond field %d, the last that the header on line %d names%s"
			return r.malformed(fmt.Errorf(beyond, len(r.names), r.headerLine, r.advice)), nil
		}
		r.hasRecords = true
		record.Fields = record.Fields[:len(r.names)]
		for i, name := range r.names {
			record.Fields[i].Name = name
		}
		return record, nil
	}
}

// malformed gives the current record a problem. None of its fields is then known to be under its name.
func (r *csvReader) malformed(problem error) *Record {
	r.hasRecords, r.record.Problem, r.record.Fields = true, problem, nil
	if !r.ended {
		r.record.End = CutShort
	}
	return &r.record
}

func countFields(n int) string {
	if n == 1 {
		return "1 field"
	}
	return fmt.Sprintf("%d fields", n)
}

func (r *csvReader) isHeader(fields []Field) bool {
	return len(r.names) > 1 && len(fields) == r.width &&
		slices.EqualFunc(fields[:len(r.names)], r.names, func(f Field, name []byte) bool {
			return bytes.Equal(f.Text, name)
		})
}

func (r *csvReader) Notes() []string {
	notes := append(r.input.Notes(), r.notes...)
	if r.repeats > 0 {
		notes = append(notes, fmt.Sprintf("repeats of the header were skipped (lines: %d)", r.repeats))
	}
	return notes
}
