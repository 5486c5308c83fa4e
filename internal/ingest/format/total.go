package format

import (
	"bytes"
	"math"
	"regexp"
	"slices"
)

var totalLabel = regexp.MustCompile(`^(?i:(grand ?|sub-?)?totals?|sum)( ?:)?$`)

// Total judges whether the last row of a CSV file sums up the others, as a spreadsheet's does,
// or is a row that has such a name.
type Total struct {
	// Row is a copy of the row.
	Row     Record
	columns []totalColumn
	above   int64
}

type totalColumn struct {
	// sums has the column's sum for each way of writing numbers, and filled counts its values.
	sums   [DecimalComma + 1]float64
	filled int64
}

// NewTotal returns nil unless a record is a CSV row whose first value is a word such as Total.
func NewTotal(reader Reader, r *Record) *Total {
	if _, isCSV := reader.(*csvReader); !isCSV {
		return nil
	}
	first := labelOf(r)
	if first < 0 || len(r.Fields) == 1 || !isTotalLabel(bytes.TrimSpace(r.Fields[first].Text)) {
		return nil
	}
	t := &Total{Row: *r, columns: make([]totalColumn, len(r.Fields))}
	t.Row.Raw, t.Row.Fields = bytes.Clone(r.Raw), slices.Clone(r.Fields)
	for i := range t.Row.Fields {
		t.Row.Fields[i].Text = bytes.Clone(r.Fields[i].Text)
	}
	return t
}

// labelOf returns the place of a row's first value, or -1.
func labelOf(r *Record) int {
	return slices.IndexFunc(r.Fields, func(f Field) bool { return !isBlank(f) })
}

// isTotalLabel spares most rows the pattern.
func isTotalLabel(text []byte) bool {
	if len(text) < len("sum") || len(text) > len("grand totals :") {
		return false
	}
	switch string([]byte{text[0] | 0x20, text[1] | 0x20, text[2] | 0x20}) {
	case "gra", "sub", "sum", "tot":
		return totalLabel.Match(text)
	}
	return false
}

// Add takes in a row above the last.
func (t *Total) Add(r *Record) {
	t.above++
	for i, f := range r.Fields {
		if isBlank(f) {
			continue
		}
		t.columns[i].filled++
		for _, digits := range []Digits{DecimalPoint, DecimalComma} {
			n, _, _ := digits.read(f.Text)
			t.columns[i].sums[digits] += n
		}
	}
}

// SumsUp reports whether the row has the sum of a column, or is blank where every row above has a value.
func (t *Total) SumsUp() bool {
	for i, f := range t.Row.Fields {
		if isBlank(f) && t.above > 0 && t.columns[i].filled == t.above {
			return true
		}
		for _, digits := range []Digits{DecimalPoint, DecimalComma} {
			n, decimals, ok := digits.read(f.Text)
			slack := math.Abs(n) * 1e-12
			if decimals > 0 {
				// A spreadsheet adds numbers up before it rounds them.
				slack += math.Pow10(-decimals) * math.Sqrt(float64(t.above))
			}
			if ok && n != 0 && math.Abs(n-t.columns[i].sums[digits]) <= slack {
				return true
			}
		}
	}
	return false
}

// read returns a number that is written this way, and how many decimals it shows.
func (d Digits) read(text []byte) (n float64, decimals int, ok bool) {
	if text, ok = d.plain(bytes.TrimSpace(text)); !ok {
		return 0, 0, false
	}
	_, fraction, _ := bytes.Cut(text, []byte("."))
	n, ok = parseFloat(text)
	return n, len(fraction), ok
}
