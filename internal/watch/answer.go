package watch

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Limits on an answer, each push of which is whole.
const (
	MaxRows  = 10_000
	MaxBytes = 4 << 20
)

// exactDigits is how many digits a float64 certainly holds. A number of more is compared as text.
const exactDigits = 15

// answer is a query's rows. Its slots are the cells to which a tolerance applies, and all else is its shape.
type answer struct {
	columns []engine.Column
	rows    [][]cell
	shape   uint64
	// numbers has each slot's value. It is all that changes while the shape stays.
	numbers []float64
	// computed marks the columns whose slots are kept up, so that their text is out of date.
	computed []bool
	margin   query.Margin
}

type cell struct {
	json   string
	number float64
	// slot is noSlot for a cell that is part of the shape.
	slot int
}

const noSlot = -1

// floating is the scale of a column of floats.
const floating = -1

// scaleOf returns the digits after the point in a column of numbers.
func scaleOf(c engine.Column) (scale int, isNumber bool) {
	switch {
	case c.Type == "DOUBLE" || c.Type == "FLOAT":
		return floating, true
	case strings.HasSuffix(c.Type, "INT") || strings.HasSuffix(c.Type, "INTEGER"):
		return 0, true
	case strings.HasPrefix(c.Type, "DECIMAL") && strings.HasSuffix(c.Type, ")"):
		scale, err := strconv.Atoi(c.Type[strings.IndexByte(c.Type, ',')+1 : len(c.Type)-1])
		return scale, err == nil
	}
	return 0, false
}

// draft is an answer whose rows are still coming.
type draft struct {
	answer
	ordered bool
	// These say of each column whether it has numbers, whether those are exact, and whether they may be slots.
	numeric, exact, tolerant []bool
	size                     int
	text                     []byte
}

func newDraft(columns []engine.Column, nature *query.Nature) *draft {
	n := len(columns)
	d := &draft{
		answer: answer{columns: columns}, ordered: nature.Ordered,
		numeric: make([]bool, n), exact: make([]bool, n), tolerant: make([]bool, n),
	}
	for i, c := range columns {
		scale, isNumber := scaleOf(c)
		d.numeric[i], d.exact[i], d.tolerant[i] = isNumber, scale != floating, isNumber && !nature.Identifies(i, c.Name)
	}
	return d
}

// add takes a row's cells as JSON, in their order. Those that it returns have their slots once the draft is finished.
func (d *draft) add(appendJSON func(dst []byte, column int) []byte) ([]cell, error) {
	row := make([]cell, len(d.columns))
	for i := range row {
		d.text = appendJSON(d.text[:0], i)
		// In JSON, a line end can only be between values. An event has to be one line.
		row[i] = cell{json: strings.Map(spaceForLineEnd, string(d.text)), number: math.NaN(), slot: noSlot}
		if d.size += len(d.text) + 1; !d.numeric[i] {
			continue
		}
		if number, err := strconv.ParseFloat(row[i].json, 64); err == nil {
			row[i].number = number
			if d.tolerant[i] && (!d.exact[i] || countDigits(d.text) <= exactDigits) {
				row[i].slot = 0
			}
		}
	}
	d.rows = append(d.rows, row)
	if len(d.rows) > MaxRows || d.size > MaxBytes {
		return nil, refusal.Errorf(refusal.TooLarge,
			"a watch's answer has at most %d rows and %d MiB; narrow it, or add a LIMIT", MaxRows, MaxBytes>>20)
	}
	return row, nil
}

func (d *draft) finish() *answer {
	// The engine may give the same rows in another order each time.
	if !d.ordered {
		slices.SortFunc(d.rows, compareRows)
	}
	d.number()
	return new(d.answer)
}

func readAnswer(a *query.Answer, nature *query.Nature) (*answer, error) {
	d := newDraft(a.Columns, nature)
	for a.Next() {
		if _, err := d.add(a.AppendJSON); err != nil {
			return nil, err
		}
	}
	return d.finish(), a.Err()
}

func spaceForLineEnd(r rune) rune {
	if r == '\n' || r == '\r' {
		return ' '
	}
	return r
}

func countDigits(number []byte) (digits int) {
	for _, c := range number {
		if '0' <= c && c <= '9' {
			digits++
		}
	}
	return digits
}

// compareRows goes by the shape first,
// so that no change within a tolerance moves a row past one that it can be told from.
func compareRows(a, b []cell) int {
	for i := range a {
		if order := cmp.Compare(a[i].slot, b[i].slot); order != 0 {
			return order
		}
		if a[i].slot == noSlot && a[i].json != b[i].json {
			return cmp.Or(cmp.Compare(a[i].number, b[i].number), strings.Compare(a[i].json, b[i].json))
		}
	}
	return slices.CompareFunc(a, b, func(a, b cell) int { return cmp.Compare(a.number, b.number) })
}

// number numbers the slots, and sums up the rest.
func (a *answer) number() {
	var shape []byte
	for _, c := range a.columns {
		shape = strconv.AppendQuote(strconv.AppendQuote(shape, c.Name), c.Type)
	}
	for _, row := range a.rows {
		for i := range row {
			if c := &row[i]; c.slot == noSlot {
				shape = append(shape, c.json...)
			} else {
				c.slot, a.numbers = len(a.numbers), append(a.numbers, c.number)
			}
			shape = append(shape, 0)
		}
	}
	a.shape = xxhash.Sum64(shape)
}

// appendRows appends the rows as JSON, with the slots as they were when numbers was copied.
func (a *answer) appendRows(dst []byte, numbers []float64) []byte {
	dst = append(dst, '[')
	for r, row := range a.rows {
		if r > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, '[')
		for i, c := range row {
			if c.slot == noSlot || a.computed == nil || !a.computed[i] {
				dst = append(dst, c.json...)
			} else if scale, _ := scaleOf(a.columns[i]); scale == floating {
				dst = schema.AppendFloat(dst, numbers[c.slot], 64)
			} else {
				dst = strconv.AppendFloat(dst, numbers[c.slot]+0, 'f', scale, 64)
			}
			dst = append(dst, ',')
		}
		dst[len(dst)-1] = ']'
	}
	return append(dst, ']')
}
