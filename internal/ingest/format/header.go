package format

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([ -~\t])"?[ ,;\t]*(\r\n|\r|\n)`)

func isPadded(r *Record, separator byte) bool {
	return len(r.Fields) > 1 && bytes.Count(r.Raw, []byte{separator, ' '}) == len(r.Fields)-1
}

func newCSVReader(in *input) (*csvReader, error) { return openCSV(in, false) }

func openCSV(in *input, lenient bool) (*csvReader, error) {
	r, header, err := seekHeader(in)
	if r.lenient = lenient; header == nil {
		return r, err
	}
	return r, r.setHeader(header)
}

func newCSVUpload(in *input) (*csvReader, error) {
	r := &csvReader{input: in, advice: "; the first line of an upload is its header, and gives the separator"}
	var err error
	if r.separator = in.takeSeparatorLine(); r.separator == 0 {
		if r.separator, err = headerSeparator(in.window()); err != nil {
			return nil, err
		}
	}
	header, err := r.skipToHeader(0)
	if header == nil {
		return r, err
	}
	return r, r.setHeader(header)
}

// headerSeparator returns the one separator that the first line has outside quotes, or a comma if it has none.
func headerSeparator(b []byte) (separator byte, err error) {
	start, inQuotes := len(b)-len(bytes.TrimLeft(b, " \r\n")), false
	for _, c := range b[start:] {
		switch {
		case c == '"':
			inQuotes = !inQuotes
		case inQuotes:
		case c == '\r' || c == '\n':
			return cmp.Or(separator, ','), nil
		case c == separator || c != ',' && c != ';' && c != '\t' && c != '|':
		case separator != 0:
			const advice = "put quotes around the names, or start with a line such as sep=;"
			return 0, errorAt(1+countLines(b[:start]),
				"the header has both %q and %q, so its separator is not known; %s", separator, c, advice)
		default:
			separator = c
		}
	}
	return cmp.Or(separator, ','), nil
}

// takeSeparatorLine reads a line such as sep=; and returns its separator, or 0 if there is no such line.
func (in *input) takeSeparatorLine() byte {
	m := separatorLine.FindSubmatch(in.window())
	if m == nil {
		return 0
	}
	in.pos, in.line = in.pos+len(m[0]), 2
	return m[1][0]
}

func (r *csvReader) skipToHeader(titleRows int) (*Record, error) {
	for row := 0; ; row++ {
		record, err := r.nextRow()
		switch {
		case record == nil:
			return nil, err
		case !anyFilled(record.Fields):
		case row < titleRows:
			r.notes = append(r.notes,
				fmt.Sprintf("line %d, above the header, was skipped: %s", record.Line, refusal.Excerpt(record.Raw)))
		default:
			return record, nil
		}
	}
}

func (r *csvReader) setHeader(header *Record) error {
	if header.Problem != nil {
		return &RowError{Line: header.Line, Cause: header.Problem}
	}
	fields := header.Fields
	r.width = len(fields)
	r.padded, r.headerLine, r.oneLine = isPadded(header, r.separator), header.Line, !r.ended
	for isBlank(fields[len(fields)-1]) {
		fields = fields[:len(fields)-1]
	}
	seen := map[string]bool{}
	for i, f := range fields {
		name := string(bytes.TrimSpace(f.Text))
		if name == "" {
			name = fmt.Sprintf("column%d", i+1)
		}
		if seen[schema.FoldCase(name)] && !r.lenient {
			return errorAt(header.Line, "the header has %s twice", refusal.Excerpt(name))
		}
		seen[schema.FoldCase(name)] = true
		r.names = append(r.names, []byte(name))
	}
	return nil
}

// CheckHeader is for a reader that has reached its end. With no record to decode, any line of text
// would pass for a CSV header, and so for an empty file; this refuses one that does not describe t.
func CheckHeader(t *schema.Table, r Reader) error {
	csv, ok := r.(*csvReader)
	if !ok || csv.hasRecords {
		return nil
	}
	unknown := slices.DeleteFunc(slices.Clone(csv.names), func(name []byte) bool {
		return string(name) == schema.OpName || FindColumn(t, string(name)) != schema.None
	})
	// _extra would take any name, so it excuses only a whole line that also names a column.
	if len(unknown) == 0 || t.Find(schema.ExtraName) != schema.None && len(unknown) < len(csv.names) && !csv.oneLine {
		return nil
	}
	advice := "send JSON objects, or CSV with a header and then rows"
	if csv.oneLine {
		advice += " (curl -d drops a file's line ends; use --data-binary)"
	}
	return errorAt(csv.headerLine, "the input was read as a CSV header with no rows, but table %s has no column %s; %s",
		t.Name, refusal.Excerpt(unknown[0]), advice)
}
