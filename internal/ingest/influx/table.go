package influx

import (
	"bytes"
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// HostTag names the source of a point, unless the user says otherwise.
const HostTag = "host"

// These columns tell apart the points of one source and microsecond.
var (
	seriesColumn = schema.Column{Name: "_series", Type: schema.BigInt}
	nanosColumn  = schema.Column{Name: "_nanos", Type: schema.BigInt}
	extraColumn  = schema.Column{Name: schema.ExtraName, Type: schema.JSON}
	// measurementTag is added to the points of a measurement that is spelled otherwise than its table.
	measurementTag = []byte("_measurement")
)

// NewTable returns the table for a measurement, as yet without tags and fields.
func NewTable(name, sourceTag string) *schema.Table {
	t := schema.NewTable(name, schema.Column{Name: sourceTag, Type: schema.Text},
		schema.Column{Name: "time", Type: schema.Timestamp}, seriesColumn, nanosColumn)
	t.Source, t.Time, t.Key = 0, 1, []int{0, 2, 1, 3}
	return t
}

// Table is one that can get more columns.
type Table interface {
	Definition() *schema.Table
	// Offer adds a column unless there is one of its name. It returns schema.None if there can be none.
	Offer(schema.Column) (int, error)
}

// Rows makes those of one table from points. A value that cannot be in the column of its very name goes to _extra.
type Rows struct {
	table     Table
	sourceTag string
	orHost    bool
	nameless  []byte
	// These are columns, or schema.None in a table that was made by hand.
	source, time, series, nanos int
	// tags and fields remember where each of the last point's went: points mostly repeat their names.
	tags, fields []target
	byName       map[string]target
	// types has those of the columns, but Null for the ones above and _extra, which no tag or field may fill.
	types []schema.Type

	// Values is the row. Its first columns are never moved, but it grows with the table.
	Values []schema.Value
	// tagged marks the columns that the last point's tags have filled.
	tagged []bool
	extra  []member
	parser format.ObjectParser
}

type target struct {
	name   string
	column int
}

// member is one of the object in _extra.
type member struct{ name, json []byte }

// NewRows takes the sources from a tag, by default the one that the source column is named for or else HostTag.
// Points that have none get nameless.
func NewRows(table Table, sourceTag, nameless string) *Rows {
	t := table.Definition()
	r := &Rows{
		table: table, sourceTag: sourceTag, nameless: []byte(nameless), byName: map[string]target{},
		source: t.Source, time: t.Time, series: t.Find(seriesColumn.Name), nanos: t.Find(nanosColumn.Name),
	}
	if t.Source != schema.None && sourceTag == "" {
		r.sourceTag = t.Columns[t.Source].Name
		r.orHost = r.sourceTag != HostTag
	}
	if t.Time == schema.None {
		r.time = t.Find("time")
	}
	r.fit()
	return r
}

// Merges reports whether the table is keyed by series and time, as NewTable makes it.
func (r *Rows) Merges() bool {
	t := r.table.Definition()
	return t.Windowed() && slices.Equal(t.SortOrder(), schema.Order{r.source, r.series, r.time, r.nanos})
}

// fit follows the table's columns.
func (r *Rows) fit() {
	for _, c := range r.table.Definition().Columns[len(r.types):] {
		if slices.Contains([]int{r.source, r.time, r.series, r.nanos}, len(r.types)) || c.Type == schema.JSON {
			c.Type = schema.Null
		}
		r.types, r.tagged, r.Values = append(r.types, c.Type), append(r.tagged, false), append(r.Values, schema.Value{})
	}
}

// Begin starts a row from a stored one, which may be nil.
func (r *Rows) Begin(stored []schema.Value) {
	clear(r.Values)
	if r.extra = r.extra[:0]; stored == nil {
		return
	}
	copy(r.Values, stored)
	column := r.table.Definition().Find(schema.ExtraName)
	if column == schema.None || r.Values[column].IsNull() {
		return
	}
	fields, err := r.parser.Parse(r.Values[column].Bytes)
	if err != nil { // SQL may have put any JSON there
		fields = []format.Field{{Name: []byte(schema.ExtraName), Kind: format.Nested, Text: r.Values[column].Bytes}}
	}
	for _, f := range fields {
		switch f.Kind {
		case format.String:
			f.Text = schema.AppendJSONString(nil, f.Text)
		case format.Null:
			f.Text = []byte("null")
		}
		r.extra = append(r.extra, member{f.Name, f.Text})
	}
}

// Add puts a point in the row, in place of the fields of the same names. The row then has the point's bytes.
func (r *Rows) Add(p *Point) error {
	clear(r.tagged)
	r.set(r.source, schema.Value{Type: schema.Text, Bytes: r.nameless})
	if r.orHost && p.Tag(HostTag) != nil {
		r.Values[r.source].Bytes = p.Tag(HostTag)
	}
	if string(p.Measurement) != r.table.Definition().Name {
		p.Tags = append(p.Tags, Tag{measurementTag, p.Measurement})
	}
	for i := range p.Tags {
		tag := &p.Tags[i]
		v := schema.Value{Type: schema.Text, Bytes: tag.Value}
		if r.source != schema.None && string(tag.Name) == r.sourceTag {
			if r.Values[r.source] = v; r.sourceTag == r.table.Definition().Columns[r.source].Name {
				continue
			}
		}
		switch column, err := r.target(&r.tags, i, tag.Name, schema.Text); {
		case err != nil:
			return err
		case column != schema.None && r.types[column] == schema.Text:
			r.Values[column], r.tagged[column] = v, true
		default:
			r.keep(slices.Concat(tag.Name, []byte("::tag")), v)
		}
	}
	for i := range p.Fields {
		f := &p.Fields[i]
		switch column, err := r.target(&r.fields, i, f.Name, f.Value.Type); {
		case err != nil:
			return err
		case column == schema.None || r.tagged[column] || !convert(&r.Values[column], &f.Value, r.types[column]):
			r.keep(bytes.Clone(f.Name), f.Value)
		}
	}
	micros, nanos := p.Nanos/1000, p.Nanos%1000
	if nanos < 0 {
		micros, nanos = micros-1, nanos+1000
	}
	r.set(r.time, schema.Value{Type: schema.Timestamp, Word: micros})
	r.set(r.nanos, schema.IntValue(nanos))
	r.set(r.series, schema.IntValue(p.Series))
	return nil
}

func (r *Rows) set(column int, v schema.Value) {
	if column != schema.None {
		r.Values[column] = v
	}
}

// target returns the column of just that name, which it adds if it can, or schema.None.
func (r *Rows) target(last *[]target, position int, name []byte, t schema.Type) (int, error) {
	if position < len(*last) && (*last)[position].name == string(name) {
		return (*last)[position].column, nil
	}
	found, known := r.byName[string(name)]
	if !known {
		if t == schema.JSON {
			t = schema.BigInt
		}
		column, err := r.table.Offer(schema.Column{Name: string(name), Type: t})
		if err != nil {
			return schema.None, err
		}
		r.fit()
		if column != schema.None && r.table.Definition().Columns[column].Name != string(name) {
			column = schema.None
		}
		if found = (target{string(name), column}); len(r.byName) < maxFields {
			r.byName[found.name] = found
		}
	}
	for len(*last) <= position {
		*last = append(*last, target{})
	}
	(*last)[position] = found
	return found.column, nil
}

// convert sets a column of a type, if that holds the value exactly.
func convert(to, v *schema.Value, t schema.Type) bool {
	const exact = 1 << 53
	switch {
	case v.Type == t:
		*to = *v
	case v.Type == schema.BigInt && t == schema.Double && -exact <= v.Word && v.Word <= exact:
		*to = schema.FloatValue(float64(v.Word))
	case v.Type == schema.Double && t == schema.BigInt && v.Float() == float64(int64(v.Float())%exact):
		*to = schema.IntValue(int64(v.Float()))
	default:
		return false
	}
	return true
}

func (r *Rows) keep(name []byte, v schema.Value) {
	r.extra = append(r.extra, member{name, v.AppendJSON(nil)})
}

// Finish gives the row its _extra. It reports false if that is needed and the table can have none.
func (r *Rows) Finish() (ok bool, err error) {
	if len(r.extra) == 0 {
		return true, nil
	}
	column, err := r.table.Offer(extraColumn)
	if column == schema.None {
		return false, err
	}
	r.fit()
	slices.Reverse(r.extra) // so that the last of a name stays
	slices.SortStableFunc(r.extra, func(a, b member) int { return bytes.Compare(a.name, b.name) })
	var object []byte
	for _, m := range slices.CompactFunc(r.extra, func(a, b member) bool { return bytes.Equal(a.name, b.name) }) {
		object = append(format.AppendName(object, m.name), m.json...)
	}
	object[0] = '{'
	r.Values[column] = schema.Value{Type: schema.JSON, Bytes: append(object, '}')}
	return true, nil
}

// Whole reports whether the row leaves nothing of any other with its key, and so has no need of that.
func (r *Rows) Whole() bool {
	columns := r.table.Definition().Columns
	for i := range r.Values {
		t := r.Values[i].Type
		if t == schema.Null && !columns[i].Dropped || t == schema.JSON {
			return false
		}
	}
	return len(r.extra) == 0
}
