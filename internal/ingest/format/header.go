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

const (
	sampleRows   = 40
	maxTitleRows = 20
)

var (
	separatorLine = regexp.MustCompile(`^"?(?i:sep)=([ -~\t])"?[ ,;\t]*(\r\n|\r|\n)`)
	numberLike    = regexp.MustCompile(`^[-+]?[.,]?\d[-\d.,:/TZ+ ]*$`)
)

// layout is one reading of the start of a CSV file.
type layout struct {
	separator byte
	// titleRows come before the header.
	titleRows int
	width     int
	// fitting counts the sampled rows that are as wide as the header.
	fitting int
}

// rowShape is what the search for the header needs to know of a row.
type rowShape struct {
	width, filled  int
	comment, value bool
	// spaced is set if the row has a space in it, and prose if one follows each separator.
	spaced, prose bool
}

func sampleShapes(b []byte, separator byte, rows int) []rowShape {
	r := csvReader{input: &input{buf: b, eof: true}, csvSplitter: csvSplitter{separator: separator}}
	var shapes []rowShape
	for len(shapes) < rows {
		record, _ := r.nextRow() // the window may well end inside quotes
		if record == nil {
			break
		}
		shape := rowShape{width: len(record.Fields), comment: bytes.HasPrefix(record.Raw, []byte("#"))}
		shape.spaced = bytes.ContainsRune(bytes.TrimSpace(record.Raw), ' ')
		shape.prose = isPadded(record, separator)
		for _, f := range record.Fields {
			if !isBlank(f) {
				shape.filled++
				shape.value = shape.value || numberLike.Match(f.Text)
			}
		}
		shapes = append(shapes, shape)
	}
	return shapes
}

func isPadded(r *Record, separator byte) bool {
	return len(r.Fields) > 1 && bytes.Count(r.Raw, []byte{separator, ' '}) == len(r.Fields)-1
}

// isOneColumn reports whether rows are one column with separators in its text, rather than a title and then a header at rows[header].
// Unless something sets a title off, it takes two of three signs: a name of one word, a space after each separator, and no numbers.
func isOneColumn(rows []rowShape, header int) bool {
	if slices.ContainsFunc(rows[:header], func(s rowShape) bool { return s.width > 1 || s.filled == 0 || s.comment }) {
		return false
	}
	oneWord, prose := !rows[0].spaced, rows[header].prose
	noNumbers := !slices.ContainsFunc(rows[header:], func(s rowShape) bool { return s.value })
	return oneWord && prose || noNumbers && (oneWord || prose)
}

// findHeader takes the first row that is not blank, unless a later one is clearly the
// header: it has no numbers, it is as wide as what follows, and all before it is a title.
func findHeader(b []byte, separator byte) layout {
	shapes := sampleShapes(b, separator, sampleRows)
	first := max(0, slices.IndexFunc(shapes, func(s rowShape) bool { return s.filled > 0 }))
	at := func(header int) layout {
		l := layout{separator: separator, titleRows: header}
		for i, s := range shapes[header:] {
			if i == 0 {
				l.width = s.width
			}
			if s.width == l.width && s.filled > 0 {
				l.fitting++
			}
		}
		return l
	}
	widest := 0
	for i := first; i < min(len(shapes)-1, maxTitleRows); i++ {
		s, afterGap := shapes[i], i > first && shapes[i-1].filled == 0
		isTitle := widest <= 1 || afterGap && widest < s.filled
		if i > first && isTitle && s.filled > 1 && s.filled >= s.width-1 && !s.value && !s.comment && shapes[i+1].width == s.width {
			if isOneColumn(shapes[first:], i-first) {
				break
			}
			return at(i)
		}
		if !s.comment || s.width == shapes[len(shapes)-1].width {
			widest = max(widest, s.filled)
		}
		if s.width > 1 && s.filled == s.width && s.width == shapes[i+1].width && widest > 1 {
			break
		}
	}
	return at(first)
}

func bestLayout(b []byte) layout {
	rivals := slices.DeleteFunc([]byte{';', '\t', '|'}, func(separator byte) bool { return bytes.IndexByte(b, separator) < 0 })
	// The usual file shows by two rows that it has no title. The search would take as long as all the rest of a small upload.
	if s := sampleShapes(b, ',', 2); len(rivals) == 0 && len(s) == 2 && s[0].width > 1 && s[0].filled == s[0].width && s[1].width == s[0].width && !s[0].comment {
		return layout{separator: ',', width: s[0].width}
	}
	best := findHeader(b, ',')
	for _, separator := range rivals {
		l := findHeader(b, separator)
		switch {
		case l.width < 2:
		case best.width < 2, l.fitting > best.fitting,
			l.fitting == best.fitting && l.titleRows <= best.titleRows && l.width > best.width:
			best = l
		}
	}
	return best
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
			return 0, errorAt(1+countLines(b[:start]), "the header has both %q and %q, so its separator is not known; %s", separator, c, advice)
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

// seekHeader reads up to and including the header, which is nil if there is none.
func seekHeader(in *input) (*csvReader, *Record, error) {
	var l layout
	if separator := in.takeSeparatorLine(); separator != 0 {
		l = findHeader(in.window(), separator)
	} else {
		l = bestLayout(in.window())
	}
	r := &csvReader{input: in, csvSplitter: csvSplitter{separator: l.separator}}
	header, err := r.skipToHeader(l.titleRows)
	return r, header, err
}

func (r *csvReader) skipToHeader(titleRows int) (*Record, error) {
	for row := 0; ; row++ {
		record, err := r.nextRow()
		switch {
		case record == nil:
			return nil, err
		case !anyFilled(record.Fields):
		case row < titleRows:
			r.notes = append(r.notes, fmt.Sprintf("line %d, above the header, was skipped: %s", record.Line, refusal.Excerpt(record.Raw)))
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
		if seen[schema.Fold(name)] && !r.lenient {
			return errorAt(header.Line, "the header has %s twice", refusal.Excerpt(name))
		}
		seen[schema.Fold(name)] = true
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
	return errorAt(csv.headerLine, "the input was read as a CSV header with no rows, but table %s has no column %s; %s", t.Name, refusal.Excerpt(unknown[0]), advice)
}
