// Package influx reads InfluxDB's line protocol:
//
//	measurement,tag=value,… field=value,… time
//
// A line that is malformed costs no other.
package influx

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Tag is one of those that name a series.
type Tag struct{ Name, Value []byte }

// Field is a named value. An unsigned integer that is too large for a BIGINT is JSON.
type Field struct {
	Name  []byte
	Value schema.Value
}

// Point is one line. It is valid until the next is read.
type Point struct {
	Place
	Raw []byte
	// Problem is set if the line is malformed. The rest then has what came whole before the fault.
	Problem     error
	Measurement []byte
	Tags        []Tag
	Fields      []Field
	// Series stands for the measurement and the tags, in whatever order. It is stored, and so must stay as it is.
	Series int64
	// Nanos count from 1970.
	Nanos int64
}

// Place is where a line starts in its body. Lines count from 1.
type Place struct{ Offset, Line int32 }

// Tag returns the value of one, or nil.
func (p *Point) Tag(name string) []byte {
	for i := range p.Tags {
		if string(p.Tags[i].Name) == name {
			return p.Tags[i].Value
		}
	}
	return nil
}

var precisions = map[string]time.Duration{
	"": time.Nanosecond, "n": time.Nanosecond, "ns": time.Nanosecond, "u": time.Microsecond, "us": time.Microsecond,
	"µ": time.Microsecond, "ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour,
}

// Reader reads the points of a body.
type Reader struct {
	body  []byte
	next  Place
	unit  int64
	now   int64
	point Point
	// sound is set if all the body is UTF-8, which spares each line the check.
	sound     bool
	unescaped []byte
	tagNames  []uint64
	// wasted counts the bytes of the strings in malformed points, whose later lines are read again.
	wasted int
}

// Past so many times its size in those, a body's strings end with their lines, or the work would be quadratic.
const maxRereads = 8

// NewReader takes the unit of the times as a request names it. Points that have none are from now.
func NewReader(body []byte, precision string, now time.Time) (*Reader, error) {
	unit, known := precisions[precision]
	if !known {
		return nil, fmt.Errorf("precision %s is not ns, us, ms, s, m or h", refusal.Excerpt(precision))
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff")) // or a file from Windows would have a measurement of its own
	return &Reader{
		body: body, next: Place{Line: 1}, unit: int64(unit), now: now.Truncate(unit).UnixNano(),
		sound: utf8.Valid(body),
	}, nil
}

// Seek makes the point of a place the next.
func (r *Reader) Seek(to Place) { r.next = to }

// Next returns nil at the end.
func (r *Reader) Next() *Point {
	for p := &r.point; int(r.next.Offset) < len(r.body); {
		text := r.body[r.next.Offset:]
		c := text[0]
		if c == ' ' || c == '\t' || c == '\r' {
			r.next.Offset++
			continue
		}
		p.Place = r.next
		size, isPoint := lineSize(text), text[0] != '#' && text[0] != '\n'
		if isPoint {
			size = r.read(text, size)
		}
		r.next.Offset, r.next.Line = r.next.Offset+int32(size)+1, r.next.Line+1
		if isPoint {
			return p
		}
	}
	return nil
}

func lineSize(text []byte) int {
	if size := bytes.IndexByte(text, '\n'); size >= 0 {
		return size
	}
	return len(text)
}

// read takes the point that text starts with, and returns its size: that of its first line, unless a string goes on.
func (r *Reader) read(text []byte, firstLine int) (size int) {
	p := &r.point
	if r.wasted > maxRereads*len(r.body) {
		text = text[:firstLine]
	}
	rest, err := r.parse(text)
	if size = len(text) - len(rest); err != nil {
		size, r.wasted = firstLine, r.wasted+len(r.unescaped)
	} else if size > firstLine {
		r.next.Line += int32(bytes.Count(text[:size], []byte("\n")))
	}
	p.Raw, p.Problem = text[:size], err
	switch {
	case size > format.MaxRecordBytes:
		p.Problem = format.ErrTooLong
	case err == nil && !r.sound && !utf8.Valid(p.Raw):
		p.Problem = errors.New("the line is not valid UTF-8")
	}
	return size
}

func (r *Reader) parse(b []byte) (rest []byte, err error) {
	p := &r.point
	p.Tags, p.Fields, r.unescaped = p.Tags[:0], p.Fields[:0], r.unescaped[:0]
	if p.Measurement, b = r.name(b, endsMeasurement); len(p.Measurement) == 0 {
		return nil, errors.New("the line has no measurement")
	}
	if b, err = r.tags(b); err != nil {
		return nil, err
	}
	if b = skipSpaces(b); isEnd(b) {
		return nil, errors.New("the line has no fields")
	}
	if b, err = r.fields(b); err != nil {
		return nil, err
	}
	return r.time(skipSpaces(b))
}

func (r *Reader) tags(b []byte) ([]byte, error) {
	p := &r.point
	series := xxh3.Hash(p.Measurement)
	for r.tagNames = r.tagNames[:0]; startsWith(b, ','); {
		var tag Tag
		tag.Name, b = r.name(b[1:], endsName)
		if len(tag.Name) == 0 || !startsWith(b, '=') {
			return nil, fmt.Errorf("tag %s is not name=value", refusal.Excerpt(tag.Name))
		}
		if tag.Value, b = r.name(b[1:], endsTagValue); len(tag.Value) == 0 {
			return nil, fmt.Errorf("tag %s has no value", refusal.Excerpt(tag.Name))
		}
		name := xxh3.Hash(tag.Name)
		if len(p.Tags) == schema.MaxColumns {
			return nil, fmt.Errorf("the line has more than %d tags", schema.MaxColumns)
		}
		for _, earlier := range r.tagNames {
			if earlier == name {
				return nil, fmt.Errorf("the line has the tag %s twice", refusal.Excerpt(tag.Name))
			}
		}
		p.Tags, r.tagNames = append(p.Tags, tag), append(r.tagNames, name)
		series += xxh3.HashSeed(tag.Value, name)
	}
	p.Series = int64(series)
	return b, nil
}

// maxFields bounds the memory for one line.
const maxFields = 10_000

func (r *Reader) fields(b []byte) (_ []byte, err error) {
	for p := &r.point; len(p.Fields) < maxFields; b = b[1:] {
		p.Fields = append(p.Fields, Field{})
		f := &p.Fields[len(p.Fields)-1]
		f.Name, b = r.name(b, endsFieldName)
		if len(f.Name) == 0 || !startsWith(b, '=') {
			return nil, fmt.Errorf("field %s is not name=value", refusal.Excerpt(f.Name))
		}
		if b, err = r.value(b[1:], &f.Value); err != nil {
			return nil, fmt.Errorf("field %s: %w", refusal.Excerpt(f.Name), err)
		}
		if !startsWith(b, ',') {
			return b, nil
		}
	}
	return nil, fmt.Errorf("the line has more than %d fields", maxFields)
}

func (r *Reader) time(b []byte) ([]byte, error) {
	if r.point.Nanos = r.now; isEnd(b) {
		return b, nil
	}
	text := b[:wordSize(b)]
	units, ok := parseInt(text)
	rest := skipSpaces(b[len(text):])
	switch {
	case !ok || !isEnd(rest):
		return nil, fmt.Errorf("%s is not a time", refusal.Excerpt(b[:lineSize(b)]))
	case r.unit > 1 && (units > math.MaxInt64/r.unit || units < math.MinInt64/r.unit):
		return nil, fmt.Errorf("the time %s is out of range; is the precision right?", text)
	}
	r.point.Nanos = units * r.unit
	return rest, nil
}

func startsWith(b []byte, c byte) bool { return len(b) > 0 && b[0] == c }
func isEnd(b []byte) bool              { return len(b) == 0 || b[0] == '\n' }

func skipSpaces(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t' || b[0] == '\r') {
		b = b[1:]
	}
	return b
}
