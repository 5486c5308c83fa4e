package ingest

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
)

// Convert adds the rows and rejects of a piece to out. No content makes it fail: an error
// is from asking the server about HTCondor jobs, and out must then be reset.
func (c *Converter) Convert(ctx context.Context, p Piece, out *Parts) error {
	if !p.Read.IsZero() {
		c.options.Times.Now = p.Read
	}
	c.Study(slices.Values([]Piece{p}))
	badSetting := c.Start(File{Name: p.File, Owner: p.Owner, Read: p.Read})
	c.resume(p)
	places, next := placer{piece: &p}, 0
	var earlier Parts
	for r := range c.options.records(p, nil) {
		next++
		if p.End > 0 && next > p.End {
			break
		}
		var problem *format.RowError
		switch {
		case next <= p.First && p.End > 0:
			_, _ = c.Decode(r) // for the sake of the line after it
			continue
		case next <= p.First:
			// With the last slice of a command's output, Keep is shown all that it printed.
			_ = c.Add(r, &earlier)
			earlier.Reset()
			continue
		case badSetting != nil:
			r.Problem, problem = badSetting, &format.RowError{Line: r.Line, Cause: badSetting}
		default:
			problem = c.Add(r, out)
		}
		if problem != nil {
			r.Offset = places.inFile(r.Offset)
			c.Reject(r, problem, out)
		}
	}
	if !p.Whole && len(p.Text) > 0 {
		c.ends.Add(place{p.File, p.Offset + int64(len(p.Text))}, c.before)
	}
	if p.First == 0 {
		out.Mended += invalidLines(p.Decoded())
	}
	return c.ApplyEvents(ctx, out)
}

// Study learns from pieces how each column is spelled. Convert does so with its own.
func (c *Converter) Study(sample iter.Seq[Piece]) {
	// JSON has types, and the other formats one spelling.
	o := c.options
	if !o.infers() || o.is(logs.JSON) {
		return
	}
	if c.survey == nil {
		c.survey = o.NewSurvey(c.table)
	}
	for p := range sample {
		o.surveyPiece(c.survey, p)
	}
	c.survey.Decide()
	_, _ = c.Learn(c.survey) // the values that are in doubt become rejects
}

// surveyPiece reports whether any record can be a row of a new table. In one with a key, only a record that parses can.
func (o Options) surveyPiece(survey *format.Survey, p Piece) (usable bool) {
	for r := range o.records(p, survey.AddHeader) {
		survey.Add(r)
		usable = usable || r.Problem == nil || len(o.Key) == 0
	}
	return usable
}

// records yields those of a piece, after showing their reader to opened unless that is nil.
// Where a reader of a command's output gives up, the rest is one more, with a Problem.
func (o Options) records(p Piece, opened func(format.Reader)) iter.Seq[*format.Record] {
	return func(yield func(*format.Record) bool) { o.readPiece(p, opened, yield) }
}

func (o Options) readPiece(p Piece, opened func(format.Reader), yield func(*format.Record) bool) {
	var records format.Reader
	var err error
	text := p.Decoded()
	if p.Whole {
		records, err = o.Dialect.Open(bytes.NewReader(text), charset.UTF8)
	} else {
		records = o.Dialect.Piece(p.Header, text, p.Line)
	}
	if err == nil && opened != nil {
		opened(records)
	}
	for err == nil {
		var r *format.Record
		r, err = records.Next()
		if err == nil && (r == nil || !yield(r)) {
			return
		}
	}
	rest := format.Record{Line: 1, Raw: text, Problem: err}
	if problem, ok := errors.AsType[*format.RowError](err); ok {
		for ; rest.Line < problem.Line; rest.Line++ {
			rest.Raw = rest.Raw[bytes.IndexByte(rest.Raw, '\n')+1:]
		}
		rest.Offset, rest.Problem = int64(len(text)-len(rest.Raw)), problem.Cause
	}
	yield(&rest)
}

// Decoded returns the piece's text in UTF-8, but for what was not valid.
func (p *Piece) Decoded() []byte { return p.Encoding.Decode(p.Text, true) }

func invalidLines(text []byte) (count int64) {
	if utf8.Valid(text) {
		return 0
	}
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) {
			count++
		}
	}
	return count
}

// placer finds where in its file a byte of a piece's decoded text was.
type placer struct {
	piece *Piece
	// So much text came from so many raw bytes. Keeping count spares starting over for each reject.
	text, raw int
}

func (p *placer) inFile(offset int64) int64 {
	if offset == format.NoOffset {
		return offset
	}
	if int(offset) < p.text {
		p.text, p.raw = 0, 0
	}
	p.text, p.raw = int(offset), p.raw+p.piece.Encoding.RawSize(p.piece.Text[p.raw:], int(offset)-p.text)
	return p.piece.Offset + int64(p.raw)
}
