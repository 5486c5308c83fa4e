package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Row is a checked row of a table. It is valid until the next is decoded.
type Row struct {
	Values []schema.Value
	Delete bool
}

// Where a field goes, if not to a column.
const (
	toNowhere = -1 - iota
	toOp
	toExtra
)

// Decoder makes rows of a table from records.
type Decoder struct {
	table  *schema.Table
	styles []Style
	// source is the name that every row must have, or nil.
	source []byte
	fixed  map[int]schema.Value
	extra  int

	// targets remembers where each field of the last record went: records mostly repeat their names.
	targets []target
	// required lists the columns that cannot be NULL.
	required []int

	row        Row
	filled     []bool
	extraNames map[string]bool
	extraJSON  []byte
	made       []byte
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
		table: t, styles: make([]Style, n), extra: t.Find(schema.ExtraName),
		row: Row{Values: make([]schema.Value, n)}, filled: make([]bool, n+1),
	}
	if source != "" {
		d.source = []byte(source)
	}
	for i := range t.Columns {
		if !t.Nullable(i) {
			d.required = append(d.required, i)
		}
	}
	return d
}

// SetStyle says how a column is spelled.
func (d *Decoder) SetStyle(column int, style Style) { d.styles[column] = style }

// Fix gives a column the same value in every row. A record that has another value there is refused.
func (d *Decoder) Fix(column int, text string) error {
	var v schema.Value
	if err := d.convert(&v, column, &Field{Kind: Quoted, Text: []byte(text)}); err != nil {
		return err
	}
	if d.fixed == nil {
		d.fixed = map[int]schema.Value{}
	}
	v.Bytes = bytes.Clone(v.Bytes)
	d.fixed[column] = v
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
	column := FindColumn(d.table, string(name))
	switch {
	case string(name) == schema.OpName:
		column = toOp
	case column == schema.None && d.extra != schema.None:
		column = toExtra
	}
	if position == len(d.targets) {
		d.targets = append(d.targets, target{})
	}
	d.targets[position] = target{append(d.targets[position].name[:0], name...), column}
	return column
}

var errRepeated = errors.New("the row has this field twice")

// Decode checks a record against the table's types and constraints.
func (d *Decoder) Decode(r *Record) (*Row, *RowError) {
	if r.Problem != nil {
		return nil, &RowError{Line: r.Line, Cause: r.Problem}
	}
	clear(d.row.Values)
	clear(d.filled)
	d.row.Delete, d.made, d.extraJSON = false, d.made[:0], d.extraJSON[:0]
	for i := range r.Fields {
		f := &r.Fields[i]
		if err := d.take(d.target(i, f.Name), f); err != nil {
			return nil, &RowError{r.Line, string(f.Name), err}
		}
	}
	if column, err := d.complete(); err != nil {
		return nil, &RowError{r.Line, d.table.Columns[column].Name, err}
	}
	return &d.row, nil
}

func (d *Decoder) take(column int, f *Field) error {
	switch column {
	case toNowhere:
		return fmt.Errorf("table %s has no such column; add it, or a JSON column %s to take all such fields", d.table.Name, schema.ExtraName)
	case toExtra:
		return d.takeExtra(f)
	case toOp:
		return d.takeOp(f)
	}
	if d.filled[column] {
		return errRepeated
	}
	d.filled[column] = true
	return d.convert(&d.row.Values[column], column, f)
}

func (d *Decoder) takeOp(f *Field) error {
	seen := &d.filled[len(d.filled)-1]
	if *seen {
		return errRepeated
	}
	*seen = true
	switch string(f.Text) {
	case "", "upsert", "insert":
		return nil
	case "delete":
		if d.row.Delete = true; !d.table.Keyed() {
			return fmt.Errorf("table %s has no key, so its rows cannot be deleted", d.table.Name)
		}
		return nil
	}
	return fmt.Errorf(`%s is not "delete" or "upsert"`, refusal.Excerpt(f.Text))
}

func (d *Decoder) takeExtra(f *Field) (err error) {
	if len(d.extraJSON) == 0 {
		d.extraNames = map[string]bool{}
	}
	if d.extraNames[string(f.Name)] {
		return errRepeated
	}
	d.extraNames[string(f.Name)] = true
	d.extraJSON = append(schema.AppendJSONString(append(d.extraJSON, ','), f.Name), ':')
	switch f.Kind {
	case Null:
		d.extraJSON = append(d.extraJSON, "null"...)
	case Bare, Quoted, String:
		d.extraJSON = schema.AppendJSONString(d.extraJSON, f.Text)
	default:
		d.extraJSON, err = appendCompactJSON(d.extraJSON, f.Text)
	}
	return err
}

// complete fills in what the record left out, and checks the row. With an error it returns the column to blame.
func (d *Decoder) complete() (int, error) {
	t, values := d.table, d.row.Values
	if len(d.extraJSON) > 0 {
		if !values[d.extra].IsNull() {
			return d.extra, errors.New("the row has both this field and others that are not columns")
		}
		d.extraJSON[0] = '{'
		d.extraJSON = append(d.extraJSON, '}')
		if _, err := appendCompactJSON(nil, d.extraJSON); err != nil {
			return d.extra, err
		}
		values[d.extra] = schema.Value{Type: schema.JSON, Bytes: d.extraJSON}
	}
	for column, v := range d.fixed {
		if own := values[column]; !own.IsNull() && schema.Compare(own, v) != 0 {
			return column, fmt.Errorf("the row has %s, but the column is set to %s for all rows", refusal.Excerpt(own.String()), refusal.Excerpt(v.String()))
		}
		values[column] = v
	}
	if t.Source != schema.None {
		if err := d.checkSource(&values[t.Source]); err != nil {
			return t.Source, err
		}
	}
	for _, column := range d.required {
		switch {
		case !values[column].IsNull():
		case t.Identifies(column):
			return column, errors.New("a key column needs a value")
		case !d.row.Delete:
			return column, errors.New("a NOT NULL column needs a value")
		}
	}
	for i := range t.Checks {
		if check := &t.Checks[i]; !d.row.Delete && check.Eval(values) == schema.False {
			column := check.Refs()[0].Column
			return column, fmt.Errorf("%s fails CHECK (%s)", refusal.Excerpt(values[column].String()), t.CheckSQL(*check))
		}
	}
	return 0, nil
}

func (d *Decoder) checkSource(v *schema.Value) error {
	switch {
	case v.IsNull() && d.source == nil:
		return errors.New("the row names no source, and none was given for all rows")
	case v.IsNull():
		*v = schema.Value{Type: schema.Text, Bytes: d.source}
	case d.source != nil && !bytes.Equal(v.Bytes, d.source):
		return fmt.Errorf("the row names source %s, but these rows are from %s", refusal.Excerpt(v.Bytes), refusal.Excerpt(d.source))
	}
	if err := schema.CheckName("source", v.Bytes); err != nil {
		return err
	}
	if pattern := d.table.Sources; pattern != "" && !schema.Matches(v.Bytes, []byte(pattern)) {
		return fmt.Errorf("source %s may not write here: the table takes sources like %s", refusal.Excerpt(v.Bytes), schema.QuoteText(pattern))
	}
	return nil
}

// convert sets v, which is NULL, to a field's value. Values are filled in
// place here and below, since copying them took a fifth of an upload's time.
func (d *Decoder) convert(v *schema.Value, column int, f *Field) error {
	switch t := d.table.Columns[column].Type; {
	case f.Kind == Null:
	case t == schema.Text && f.Kind != Nested:
		v.Type, v.Bytes = t, f.Text
	case t.HasBytes():
		return d.convertJSON(v, t, f)
	default:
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
	if text := d.made[start:]; len(text) > 0 && string(text) != "null" {
		v.Type, v.Bytes = t, text
	}
	return err
}
