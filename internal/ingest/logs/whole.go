package logs

import (
	"bytes"
	"iter"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// crEvidence is how much text without an LF shows that its lines end in CR, and not that one line is unfinished.
const crEvidence = 32 << 10

// Whole returns the length of the longest prefix of b that is certainly whole records, with their line ends.
// b starts where a record does, header is from Header, and atEnd says that b reaches the file's present end.
func (d *Dialect) Whole(b, header []byte, atEnd bool) int {
	if d.name == CSV {
		return format.CSVHeader(header).Whole(b)
	}
	end := format.LineEnd(b)
	if end == '\r' {
		if len(b) < crEvidence {
			return 0
		}
		b = b[:len(b)-1] // it may be half of a CRLF
	}
	t := text{b[:bytes.LastIndexByte(b, end)+1], end}
	switch {
	case d.first != nil:
		return t.lastStart(d.first.Match)
	case d.name == "syslog" && !atEnd:
		return wholeSyslog(t)
	case d.fragments != nil:
		return wholeMessages(t, d.fragments())
	case d.name == HTCondor:
		for at, line := range t.backward() {
			if endsEvent(line) {
				return at + bytes.IndexByte(t.b[at:], end) + 1
			}
		}
		return 0
	}
	return len(t.b)
}

// MayEnd reports whether b can be the end of a file's records:
// it ends with a line end, and not inside an HTCondor event.
func (d *Dialect) MayEnd(b []byte) bool {
	t := text{b, format.LineEnd(b)}
	if len(b) == 0 || b[len(b)-1] != t.end {
		return false
	}
	if d.name == HTCondor {
		for _, line := range t.backward() {
			if endsEvent(line) || startsEvent(line) {
				return endsEvent(line)
			}
		}
	}
	return true
}

// IsBanner reports whether text has lines but no record that names fields.
// Records are worth a wait then, since a table is made from the first.
func (d *Dialect) IsBanner(text []byte) bool {
	if !d.Infers() || d.name == CSV {
		return false
	}
	records := d.Piece(nil, text, 1)
	first, _ := records.Next()
	for r := first; r != nil; r, _ = records.Next() {
		if r.Problem == nil {
			return false
		}
	}
	return first != nil
}

// Seams returns the places between the records of a piece, at which it can be parted without changing any.
func (d *Dialect) Seams(header, b []byte) (seams []int) {
	records, last := d.Piece(header, b, 1), 0
	_, _ = records.Next() // what comes before the first record goes with it
	for r, _ := records.Next(); r != nil; r, _ = records.Next() {
		// The lines of a container's two streams can lie between each other.
		at, mingled := int(r.Offset), d.fragments != nil
		if at > last && (!mingled || d.Whole(b[last:at], header, false) == at-last) {
			seams, last = append(seams, at), at
		}
	}
	return seams
}

// text is whole lines, each closed by the byte end.
type text struct {
	b   []byte
	end byte
}

// backward yields where each line starts and what a reader would see of it, from the last to the first.
func (t text) backward() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for b := t.b; len(b) > 0; {
			at := bytes.LastIndexByte(b[:len(b)-1], t.end) + 1
			if !yield(at, cleanLine(b[at:])) {
				return
			}
			b = b[:at]
		}
	}
}

// lastStart returns the place of the last line that matches, or 0.
func (t text) lastStart(matches func(line []byte) bool) int {
	for at, line := range t.backward() {
		if matches(line) {
			return at
		}
	}
	return 0
}

func cleanLine(raw []byte) []byte {
	line := format.TrimLine(raw)
	if utf8.Valid(line) {
		return line
	}
	return charset.Mend(line)
}
