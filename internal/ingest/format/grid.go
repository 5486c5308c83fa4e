package format

import (
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Grid is a piece of CSV in which every row is ordinary. To take it column by column gives what its records
// would, in a third of the time. Whatever cannot take it so is left to read those.
type Grid struct {
	Names [][]byte
	Rows  []GridRow
	// fields go row by row. integers has a column's values if they are all written as a BIGINT is.
	fields   []Field
	integers [][]int64
}

// GridRow has the Line and Raw of a Record.
type GridRow struct {
	Line int64
	Raw  []byte
}

// Field returns one, without its name.
func (g *Grid) Field(row, column int) *Field { return &g.fields[row*len(g.Names)+column] }

// Read uses up a reader that a Divider has opened, and reports whether that had a grid.
func (g *Grid) Read(piece Reader) bool {
	r, ok := piece.(*csvReader)
	if !ok || r.padded || r.width != len(r.names) || r.width == 0 {
		return false
	}
	g.Names, g.Rows, g.fields = r.names, g.Rows[:0], g.fields[:0]
	for len(r.window()) > 0 {
		start := len(g.fields)
		g.fields = slices.Grow(g.fields, r.width)[:start+r.width]
		raw := r.ordinaryRow(g.fields[start:])
		if raw == nil {
			return false
		}
		g.Rows = append(g.Rows, GridRow{r.line, raw})
		r.pass(raw)
	}
	g.integers = slices.Grow(g.integers[:0], r.width)[:r.width]
	for column := range g.integers {
		g.integers[column] = g.appendIntegers(g.integers[column][:0], column)
	}
	r.hasRecords = len(g.Rows) > 0
	return r.hasRecords
}

// appendIntegers appends all of a column's values, or none.
func (g *Grid) appendIntegers(dst []int64, column int) []int64 {
	for row := range g.Rows {
		n, ok := parsePlainInt(g.Field(row, column).Text)
		if !ok {
			return dst[:0]
		}
		dst = append(dst, n)
	}
	return dst
}

// AddGrid is Add for each of its records.
func (s *Survey) AddGrid(g *Grid) {
	for column, name := range g.Names {
		if len(s.Fields) > schema.MaxColumns+1 {
			return
		}
		if f := s.field(column, name); !s.addExtremes(f, g, column) {
			for row := range g.Rows {
				s.add(f, g.Field(row, column), g.Rows[row].Line)
			}
		}
	}
}

// addExtremes only counts a column's integers, if none can show more than the least and the greatest do.
func (s *Survey) addExtremes(f *FieldSurvey, g *Grid, column int) bool {
	integers, n := g.integers[column], &f.numbers
	if len(integers) == 0 || !f.notCompactHour || f.timeName {
		return false
	}
	extremes := []int64{slices.Min(integers), slices.Max(integers)}
	if !n.needsNoExample(extremes[0]) || !n.needsNoExample(extremes[1]) {
		return false
	}
	for _, extreme := range extremes {
		s.add(f, &Field{Kind: Bare, Text: strconv.AppendInt(nil, extreme, 10)}, 0)
	}
	others := int64(len(integers) - len(extremes))
	f.values, n.point.fitting, n.comma.fitting = f.values+others, n.point.fitting+others, n.comma.fitting+others
	return true
}

// DecodeGrid fills an empty batch as Decode would, and reports false if any row needs that. Each time in the column
// sequence, which may be schema.None, is placed by the one before it.
func (d *Decoder) DecodeGrid(g *Grid, sequence int, rows *schema.Batch) bool {
	if d.log || len(g.Rows)*len(rows.Vectors) > maxBatchCells/4 {
		return false
	}
	for i, name := range g.Names {
		column := d.target(i, name)
		if column < 0 || rows.Vectors[column].Len() > 0 ||
			!d.decodeColumn(g, i, column, column == sequence, &rows.Vectors[column]) {
			return false
		}
	}
	for _, fixed := range d.fixed {
		if rows.Vectors[fixed.column].Len() > 0 {
			return false
		}
	}
	// What an empty record gets is what each of these gets in the other columns.
	d.reset()
	clear(d.filled)
	_, _ = d.fill() // only values of its own can fail
	d.direct = false
	d.fillLacking()
	rows.Seqs().AppendRepeated(schema.IntValue(0), len(g.Rows))
	rows.Deletes().AppendRepeated(schema.BoolValue(false), len(g.Rows))
	for column, v := range d.row.Values {
		if rows.Vectors[column].Len() == 0 {
			rows.Vectors[column].AppendRepeated(v, len(g.Rows))
		}
	}
	return d.keepsRules(rows)
}

func (d *Decoder) decodeColumn(g *Grid, from, column int, inSequence bool, to *schema.Vector) bool {
	if to.Type == schema.BigInt && len(g.integers[from]) > 0 {
		to.Words = append(to.Words, g.integers[from]...)
		return true
	}
	for row := range g.Rows {
		var v schema.Value
		if d.made = d.made[:0]; d.convert(&v, column, g.Field(row, from)) != nil {
			return false
		}
		to.Append(v)
		if inSequence && !v.IsNull() {
			d.styles[column].Times.Before = v
		}
	}
	return true
}
