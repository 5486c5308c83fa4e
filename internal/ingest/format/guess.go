package format

import (
	"bytes"
	"regexp"
	"slices"
)

// This is all the guessing at a CSV file's layout: its separator, and the title above its header. It is for files
// that load and the agent read. No upload comes here, nor to the guessing at decimal marks, which is in marks.go.

const (
	sampleRows   = 40
	maxTitleRows = 20
)

var numberLike = regexp.MustCompile(`^[-+]?[.,]?\d[-\d.,:/TZ+ ]*$`)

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

// isOneColumn reports whether rows are one column with separators in its text,
// rather than a title and then a header at rows[header].
// Unless something sets a title off, it takes two of three signs:
// a name of one word, a space after each separator, and no numbers.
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
		if i > first && isTitle && s.filled > 1 && s.filled >= s.width-1 && !s.value && !s.comment &&
			shapes[i+1].width == s.width {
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
	rivals := slices.DeleteFunc([]byte{';', '\t', '|'}, func(separator byte) bool {
		return bytes.IndexByte(b, separator) < 0
	})
	// The usual file shows by two rows that it has no title.
	// The search would take as long as all the rest of a small upload.
	s := sampleShapes(b, ',', 2)
	if len(rivals) == 0 && len(s) == 2 && s[0].width > 1 && s[0].filled == s[0].width && s[1].width == s[0].width &&
		!s[0].comment {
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
