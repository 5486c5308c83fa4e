// Package format turns bytes into rows, for the server and its clients alike.
//
// A Reader splits input into records of named fields, and a Decoder makes each a
// typed row of a table, or says why it cannot be one. Neither rounds, drops or
// guesses silently. A Survey works out types and spellings from a whole file.
package format

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// Format is a way of writing records.
type Format string

// The formats. With Unknown, the first bytes decide.
const (
	Unknown Format = ""
	CSV     Format = "csv"
	NDJSON  Format = "ndjson"
	JSON    Format = "json"
	// Batches are typed columns, as AppendBatch writes them. They have no records.
	Batches Format = "batches"
)

// Named returns the format that a user's name or a file's extension stands for, or Unknown.
func Named(name string) Format {
	switch strings.ToLower(name) {
	case "csv", "tsv":
		return CSV
	case "ndjson", "jsonl":
		return NDJSON
	case "json":
		return JSON
	}
	return Unknown
}

// SplitName returns a file's name without directory and extensions, and the format that those suggest.
func SplitName(file string) (stem string, f Format) {
	stem = strings.TrimSuffix(strings.TrimSuffix(path.Base(file), ".gz"), ".zst")
	extension := path.Ext(stem)
	return strings.TrimSuffix(stem, extension), Named(strings.TrimPrefix(extension, "."))
}

// Kind says how a field was written.
type Kind uint8

// The kinds. Bare and Quoted are from CSV, which has no types, and the later ones from JSON.
const (
	Null Kind = iota
	Bare
	Quoted
	String
	Number
	Bool
	Nested
)

// Field is one named value.
type Field struct {
	Name []byte
	Kind Kind
	// Text is UTF-8, with quotes and escapes taken off;
	// for Nested it is JSON as it was written, and null is then no NULL.
	Text []byte
}

// NoOffset is the Offset of a record whose place in its file is not known, as in one that is not UTF-8.
const NoOffset = -1

// Record is one row of input. It is valid until the next is read.
type Record struct {
	// Line is where the record starts, from 1.
	Line int64
	// Offset is its first byte's place in the unpacked input, or NoOffset.
	Offset int64
	Fields []Field
	// Raw is the record as it was written.
	Raw []byte
	// Problem is set if the record is malformed. Fields then has those that came whole before the fault.
	// Reading can go on after it.
	Problem error
	End     End
}

// End says whether a record could be longer in a later reading of its file.
type End uint8

// The ends. Only the last records of the input are other than Ended.
const (
	Ended End = iota
	// Unended has no line end after it, and may be whole or not.
	Unended
	// CutShort is, by its format, only the start of a record.
	CutShort
)

// Reader reads records.
type Reader interface {
	// Next returns the next record, or nil at the end. After an error nothing more can be read.
	Next() (*Record, error)
	// Notes tells what was unusual about the input so far, and how it was taken.
	Notes() []string
}

// NewReader returns a reader of a file as people save it:
// it finds a CSV's header below any title, and its separator from the rows.
func NewReader(r io.Reader, f Format, e charset.Encoding) (Reader, error) {
	in, err := newInput(r, e, loadAdvice)
	if err != nil {
		return nil, err
	}
	return newReader(in, f, newCSVReader)
}

// NewUploadReader is NewReader for what a machine sends.
// A CSV's first row is its header, which alone says what the separator is.
func NewUploadReader(r io.Reader, f Format, e charset.Encoding) (Reader, error) {
	in, err := newInput(r, e, uploadAdvice)
	if err != nil {
		return nil, err
	}
	return newReader(in, f, newCSVUpload)
}

func newReader(in *input, f Format, newCSV func(*input) (*csvReader, error)) (Reader, error) {
	first := bytes.TrimSpace(in.window())
	if f == Unknown && (bytes.HasPrefix(first, []byte("{")) || startsJSONArray(first)) {
		f = JSON
	}
	if f == JSON || f == NDJSON {
		return newJSONReader(in, f), nil
	}
	return newCSV(in)
}

// startsJSONArray tells [{"a": 1}] from a CSV header such as [id],[name].
func startsJSONArray(b []byte) bool {
	rest, ok := bytes.CutPrefix(b, []byte("["))
	rest = bytes.TrimSpace(rest)
	return ok && (len(rest) == 0 || rest[0] == '{' || rest[0] == ']')
}

// RowError says why a record cannot be a row.
type RowError struct {
	Line int64
	// Column is "" if the record is wrong as a whole.
	Column string
	Cause  error
}

func (e *RowError) Error() string {
	if e.Column == "" {
		return fmt.Sprintf("line %d: %v", e.Line, e.Cause)
	}
	return fmt.Sprintf("line %d, column %s: %v", e.Line, refusal.Excerpt(e.Column), e.Cause)
}

// Code returns refusal.BadRow.
func (e *RowError) Code() refusal.Code { return refusal.BadRow }

func (e *RowError) Unwrap() error { return e.Cause }

func errorAt(line int64, format string, args ...any) error {
	return &RowError{Line: line, Cause: fmt.Errorf(format, args...)}
}
