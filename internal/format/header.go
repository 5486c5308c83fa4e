package format

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"

	"github.com/hitherto-db/hitherto/internal/refusal"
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
}

func sampleShapes(b []byte, separator byte) []rowShape {
	r := csvReader{input: &input{buf: b, eof: true}, csvSplitter: csvSplitter{separator: separator}}
	var shapes []rowShape
	for len(shapes) < sampleRows {
		record, _ := r.nextRow() // the window may well end inside quotes
		if record == nil {
			break
		}
		shape := rowShape{width: len(record.Fields), comment: bytes.HasPrefix(record.Raw, []byte("#"))}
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

// findHeader takes the first row that is not blank, unless a later one is clearly the
// header: it has no numbers, it is as wide as what follows, and all before it is a title.
func findHeader(b []byte, separator byte) layout {
	shapes := sampleShapes(b, separator)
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
	best := findHeader(b, ',')
	for _, separator := range []byte{';', '\t', '|'} {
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

func newCSVReader(in *input) (*csvReader, error) {
	var l layout
	if m := separatorLine.FindSubmatch(in.window()); m != nil {
		in.pos, in.line = in.pos+len(m[0]), 2
		l = findHeader(in.window(), m[1][0])
	} else {
		l = bestLayout(in.window())
	}
	r := &csvReader{input: in, csvSplitter: csvSplitter{separator: l.separator}}
	for row := 0; ; row++ {
		record, err := r.nextRow()
		switch {
		case record == nil:
			return r, err
		case !anyFilled(record.Fields):
		case row < l.titleRows:
			r.notes = append(r.notes, fmt.Sprintf("line %d, above the header, was skipped: %s", record.Line, refusal.Excerpt(record.Raw)))
		default:
			return r, r.setHeader(record)
		}
	}
}

func (r *csvReader) setHeader(header *Record) error {
	if header.Problem != nil {
		return &RowError{Line: header.Line, Cause: header.Problem}
	}
	fields := header.Fields
	r.width = len(fields)
	r.padded = r.width > 1 && bytes.Count(header.Raw, []byte{r.separator, ' '}) == r.width-1
	for isBlank(fields[len(fields)-1]) {
		fields = fields[:len(fields)-1]
	}
	seen := map[string]bool{}
	for i, f := range fields {
		name := string(bytes.TrimSpace(f.Text))
		if name == "" {
			name = fmt.Sprintf("column%d", i+1)
		}
		if seen[schema.Fold(name)] {
			return errorAt(header.Line, "the header has %s twice", refusal.Excerpt(name))
		}
		seen[schema.Fold(name)] = true
		r.names = append(r.names, []byte(name))
	}
	return nil
}
