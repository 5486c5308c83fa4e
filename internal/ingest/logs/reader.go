package logs

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// grammar says how lines make records, and records fields.
type grammar struct {
	parse func(*fields, []byte) error
	// joins reports whether a line continues a record. If it is nil, none does.
	joins func(record, line []byte) bool
	// split returns the length of the first record in text that may hold several. If it is nil, none does.
	split func(text []byte) int
	// end judges a record that has no line end. It is nil unless the format shows where a record ends.
	end func(*format.Record) format.End
}

// reader groups lines into records and parses them. Blank lines between records are skipped.
type reader struct {
	*format.Lines
	grammar

	// ahead is a line that was read and did not join, and rest is what split has left over.
	ahead  *format.Line
	rest   format.Line
	joined []byte
	fields fields
	record format.Record
}

func (r *reader) Next() (*format.Record, error) {
	if len(r.rest.Text) == 0 {
		if ok, err := r.gather(); !ok {
			return nil, err
		}
	}
	raw := r.rest.Text
	if r.split != nil {
		raw = raw[:r.split(raw)]
	}
	r.fields.reset()
	problem := format.ErrTooLong
	if !r.rest.TooLong {
		problem = r.parse(&r.fields, raw)
	}
	r.record = format.Record{
		Line: r.rest.Number, Offset: r.rest.Offset, Fields: r.fields.finish(), Raw: raw, Problem: problem,
	}
	if r.rest.Text = r.rest.Text[len(raw):]; len(r.rest.Text) > 0 {
		r.rest.Number += int64(bytes.Count(raw, []byte("\n")))
		if r.rest.Offset += int64(len(raw)); !r.rest.Verbatim {
			r.rest.Offset = format.NoOffset
		}
	} else if r.ahead == nil && errors.Is(problem, errCutEvent) {
		r.record.End = format.CutShort
	} else if r.rest.Unended {
		if r.record.End = format.Unended; r.end != nil {
			r.record.End = r.end(&r.record)
		}
	}
	return &r.record, nil
}

// Notes adds what the parser has found to those on the lines.
func (r *reader) Notes() []string {
	if r.fields.withheld == 0 {
		return r.Lines.Notes()
	}
	return append(r.Lines.Notes(), fmt.Sprintf("%d of its entries have NULL for a value of 4,096 bytes or more, "+
		"which journalctl has left out; export the journal with --all", r.fields.withheld))
}

func jsonEnd(r *format.Record) format.End {
	switch {
	case r.Problem == nil:
		return format.Ended
	case r.Raw[0] == '{':
		return format.CutShort
	}
	return format.Unended
}

// gather sets rest to the next line and those that join it. It reports false at the end.
func (r *reader) gather() (ok bool, err error) {
	line := r.ahead
	for r.ahead = nil; line == nil || isBlank(line); {
		if line, err = r.Lines.Next(); line == nil {
			return false, err
		}
	}
	if r.rest = *line; r.joins == nil {
		return true, nil
	}
	// A file can be cut at any record's offset, and in a piece with no LF a CR would pass for a line's end.
	r.rest.Verbatim = line.Verbatim && bytes.IndexByte(line.Text, '\r') < 0
	r.joined = append(r.joined[:0], line.Text...)
	for size := len(r.joined); ; {
		if line, err = r.Lines.Next(); err != nil {
			return false, err
		}
		// Ending a record that is too long bounds memory. What follows it starts another.
		r.rest.TooLong = r.rest.TooLong || len(r.joined) > format.MaxRecordBytes
		if line == nil || r.rest.TooLong || line.TooLong || !r.joins(r.joined, line.Text) {
			r.ahead, r.rest.Text = line, r.joined[:size]
			return true, nil
		}
		if r.joined = append(append(r.joined, '\n'), line.Text...); !isBlank(line) {
			size, r.rest.Verbatim, r.rest.Unended = len(r.joined), false, line.Unended
		}
	}
}

func isBlank(line *format.Line) bool {
	return !line.TooLong && (len(line.Text) == 0 || line.Text[0] <= ' ' && len(bytes.TrimSpace(line.Text)) == 0)
}
