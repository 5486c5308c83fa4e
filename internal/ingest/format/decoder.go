package format

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Row is a checked row of a table. It is valid until the next is decoded.
type Row struct {
	Values []schema.Value
	Delete bool
	// Plain is set, for a record in JSON, if a decoder with nothing but the source would make the same row of it.
	Plain bool
	// Undated is set if the row's time is not the record's own, but the one given to Date.
	Undated bool
	// Defaulted lists the columns that have their DEFAULT, since the record lacks them.
	Defaulted []int
	// Misfit tells of the first value of a log's record that was kept beside its column, since it does not fit there.
	Misfit *RowError
}

// Where a field goes, if not to a column.
const (
	toNowhere = -1 - iota
	toOp
	toExtra
)

// Decoder makes rows of a table from records.
type Decoder struct {
	// Check is asked of each row. It starts as the table's schema.Rules.
	Check func(row []schema.Value, deleted bool) (column int, _ error)

	table  *schema.Table
	styles []Style
	// otherStyles are those of fields that have no column, by their folded names. Only rejects need them.
	otherStyles map[string]Style
	// source is the name that every row must have, or nil.
	source []byte
	// sourceFrom is the column from which the source is copied, or schema.None.
	// local is the name for localhost, or nil.
	sourceFrom int
	local      []byte
	// nameless is the source of rows that name none, or nil.
	nameless []byte
	// log is set by ReadAsLog, and documents by ReadAsDocuments. date is what Date gave.
	log, documents bool
	date           columnValue
	// sharesSource is set if a field with the source column's name may mean something else.
	sharesSource    bool
	fixed, defaults []columnValue
	// declared has the table's own DEFAULTs, which count last.
	declared []columnValue

	// targets remembers where each field of the last record went: records mostly repeat their names.
	targets []target
	byName  map[string]int
	// direct is set once a record has shown that each field has a column of its own.
	direct bool

	row Row
	// filled has the field that each column was taken from, and last the field _op.
	filled []*Field
	extra  extra
	made   []byte
	// items reads those of a list, and item has the bytes of the last.
	items ObjectParser
	item  []byte
}

type columnValue struct {
	column int
	value  schema.Value
}

type target struct {
	name   []byte
	column int
}

// NewDecoder returns a decoder for rows of t. Unless source is "", it fills the
// source column, and a row that names another source is refused.
func NewDecoder(t *schema.Table, source string) *Decoder {
	n := len(t.Columns)
	d := &Decoder{
		table: t, styles: make([]Style, n), extra: newExtra(t), sourceFrom: schema.None, byName: map[string]int{},
		otherStyles: map[string]Style{}, Check: t.Rules(source).Check,
		row: Row{Values: make([]schema.Value, n)}, filled: make([]*Field, n+1),
	}
	if d.SetNow(time.Now()); source != "" {
		d.source = []byte(source)
	}
	return d
}

// SetStyle says how a column is spelled.
func (d *Decoder) SetStyle(column int, style Style) { d.styles[column] = style }

// Begin starts the records of another reader, in the zero Style but for the clocks, which may be nil.
func (d *Decoder) Begin(clocks schema.Clocks) {
	d.direct, d.targets = false, d.targets[:0]
	for i := range d.styles {
		d.styles[i] = Style{Times: Times{Clocks: clocks}}
	}
}

// Fix gives a column the same value in every row. A record that has another value there is refused.
func (d *Decoder) Fix(column int, text string) error { return d.give(&d.fixed, column, text) }

// Default gives a column a value in the rows that have none.
func (d *Decoder) Default(column int, text string) error { return d.give(&d.defaults, column, text) }

// Date sets the Times.Before of a column, and gives it the time missing in the rows that have none. Either may be NULL.
func (d *Decoder) Date(column int, before, missing schema.Value) {
	d.styles[column].Times.Before, d.date = before, columnValue{column, missing}
}

// Unset undoes Fix and Default.
func (d *Decoder) Unset() { d.fixed, d.defaults, d.made = d.fixed[:0], d.defaults[:0], d.made[:0] }

func (d *Decoder) give(to *[]columnValue, column int, text string) error {
	var v schema.Value
	if err := d.convert(&v, column, &Field{Kind: Quoted, Text: charset.Mend([]byte(text))}); err != nil {
		return err
	}
	v.Bytes = bytes.Clone(v.Bytes)
	*to = append(slices.DeleteFunc(*to, func(old columnValue) bool { return old.column == column }),
		columnValue{column, v})
	return nil
}

// FindColumn returns the column of t that a field of this name fills, or schema.None.
// Besides case, it overlooks spaces and hyphens where the column has underscores.
func FindColumn(t *schema.Table, name string) int {
	if column := t.Find(name); column != schema.None {
		return column
	}
	return t.Find(strings.NewReplacer(" ", "_", "-", "_").Replace(strings.TrimSpace(name)))
}

func (d *Decoder) target(position int, name []byte) int {
	if position < len(d.targets) && bytes.Equal(d.targets[position].name, name) {
		return d.targets[position].column
	}
	column := d.find(name)
	if position == len(d.targets) {
		d.targets = append(d.targets, target{})
	}
	d.targets[position] = target{append(d.targets[position].name[:0], name...), column}
	return column
}

func (d *Decoder) find(name []byte) int {
	column, known := d.byName[string(name)]
	if known {
		return column
	}
	switch column = FindColumn(d.table, string(name)); {
	case string(name) == schema.OpName:
		column = toOp
	case column == schema.None && d.extra.column != schema.None:
		column = toExtra
	}
	if len(d.byName) < 2*schema.MaxColumns && len(name) <= schema.MaxNameBytes {
		d.byName[string(name)] = column
	}
	return column
}

var errRepeated = errors.New("the row has this field twice")

// Decode checks a record against the table's types and constraints.
func (d *Decoder) Decode(r *Record) (*Row, *RowError) {
	if r.Problem != nil {
		return nil, &RowError{Line: r.Line, Cause: r.Problem}
	}
	d.reset()
	clear(d.filled)
	direct := !d.sharesSource
	for i := range r.Fields {
		f := &r.Fields[i]
		column := d.target(i, f.Name)
		if err := d.take(column, f); err != nil {
			return nil, &RowError{r.Line, string(f.Name), err}
		}
		direct = direct && column >= 0
	}
	if d.direct = direct; d.row.Misfit != nil {
		d.row.Misfit.Line = r.Line
	}
	if column, err := d.completeRecord(); err != nil {
		return nil, &RowError{r.Line, d.table.Columns[column].Name, err}
	}
	return &d.row, nil
}

func (d *Decoder) reset() {
	clear(d.row.Values)
	d.row.Delete, d.row.Plain, d.made = false, len(d.fixed) == 0, d.made[:0]
	d.row.Undated, d.row.Misfit, d.row.Defaulted = false, nil, d.row.Defaulted[:0]
	d.extra.reset()
}

func (d *Decoder) take(column int, f *Field) error {
	switch column {
	case toNowhere:
		return refusal.Errorf(refusal.UnknownField,
			"table %s has no such column; add it, or a JSON column %s to take all such fields",
			d.table.Name, schema.ExtraName)
	case toExtra:
		return d.takeExtra(f)
	case toOp:
		return d.takeOp(f)
	}
	if column == d.table.Source && d.sharesSource && f.Kind != Null && !bytes.Equal(f.Text, d.source) {
		d.row.Plain = false
		return d.extra.add(f)
	}
	if d.log {
		return d.takeFromLog(column, f)
	}
	if d.filled[column] != nil {
		return errRepeated
	}
	d.filled[column] = f
	return d.convert(&d.row.Values[column], column, f)
}

func (d *Decoder) takeExtra(f *Field) error {
	err := d.extra.add(f)
	d.row.Plain = d.row.Plain && !d.extra.reworked
	return err
}

func (d *Decoder) takeOp(f *Field) error {
	seen := &d.filled[len(d.filled)-1]
	if d.log && d.extra.column != schema.None && (*seen != nil || !d.isOp(f)) {
		return d.keep(f)
	}
	if *seen != nil {
		return errRepeated
	}
	*seen = f
	switch string(f.Text) {
	case "", "upsert", "insert":
		return nil
	case "delete":
		if d.row.Delete = d.table.Keyed(); !d.row.Delete {
			return d.errNoKey()
		}
		return nil
	}
	return fmt.Errorf(`%s is not "delete" or "upsert"`, refusal.Excerpt(f.Text))
}

func (d *Decoder) errNoKey() error {
	return fmt.Errorf("table %s has no key, so its rows cannot be deleted", d.table.Name)
}

// fill gives the row what the record left out. With an error it returns the first column to blame.
func (d *Decoder) fill() (blamed int, err error) {
	values := d.row.Values
	blame := func(column int, cause error) {
		if err == nil {
			blamed, err = column, cause
		}
	}
	if len(d.extra.object) > 0 {
		blame(d.extra.column, d.extra.finish(values))
		d.row.Plain = d.row.Plain && !d.extra.reworked
	}
	for _, fixed := range d.fixed {
		column, v := fixed.column, fixed.value
		own := values[column]
		if !own.IsNull() && schema.Compare(own, v) != 0 {
			const differs = "the row has %s, but the column is set to %s for all rows"
			blame(column, fmt.Errorf(differs, refusal.Excerpt(own.String()), refusal.Excerpt(v.String())))
		} else {
			values[column] = v
		}
	}
	for _, given := range d.defaults {
		if values[given.column].IsNull() {
			values[given.column], d.row.Plain = given.value, false
		}
	}
	if !d.date.value.IsNull() && values[d.date.column].IsNull() && !d.row.Delete {
		values[d.date.column], d.row.Plain, d.row.Undated = d.date.value, false, true
	}
	if d.table.Source != schema.None {
		d.fillSource(values)
	}
	return blamed, err
}

// complete fills and checks the row. With an error it returns the column to blame.
func (d *Decoder) complete() (int, error) {
	if column, err := d.fill(); err != nil {
		return column, err
	}
	return d.Check(d.row.Values, d.row.Delete)
}

// completeRecord is complete for a row that was made of fields, and so can lack some.
func (d *Decoder) completeRecord() (int, error) {
	if column, err := d.fill(); err != nil {
		return column, err
	}
	d.fillLacking()
	return d.Check(d.row.Values, d.row.Delete)
}

// convert sets v, which is NULL, to a field's value. Values are filled in
// place here and below, since copying them took a fifth of an upload's time.
func (d *Decoder) convert(v *schema.Value, column int, f *Field) error {
	switch t := d.table.Columns[column].Type; {
	case f.Kind == Null:
	case t == schema.Text && f.Kind != Nested:
		v.Type, v.Bytes = t, f.Text
	case t == schema.Text, t == schema.JSON:
		return d.convertJSON(v, t, f)
	case t.HasBytes():
		return d.convertToBytes(v, t, &d.styles[column], f)
	default:
		if f.Kind <= Quoted || t == schema.Date || t == schema.Timestamp && !d.styles[column].Times.changesNothing(f) {
			d.row.Plain = false
		}
		return d.styles[column].parse(v, t, f)
	}
	return nil
}

func (d *Decoder) convertJSON(v *schema.Value, t schema.Type, f *Field) (err error) {
	start := len(d.made)
	if f.Kind == String {
		d.made = schema.AppendJSONString(d.made, f.Text)
	} else if len(f.Text) > 0 {
		d.made, err = appendCompactJSON(d.made, f.Text)
	}
	text := d.made[start:]
	if len(text) > 0 && (f.Kind == Nested || string(text) != "null") {
		v.Type, v.Bytes = t, text
	}
	return err
}
