package ingest

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Converter makes rows from the records of one input:
// with Convert from pieces, or with Start, Row and Settle from files.
type Converter struct {
	// Keep, if set, is shown each row for a keyed table, spelled in one way, and says whether to add it.
	// A delete is spelled as its key.
	Keep func(key Key, row []byte) bool
	// Amend, if set, can change each row but a delete, before that.
	Amend func(*format.Row)

	options Options
	table   *schema.Table
	decoder *format.Decoder
	encoder format.RowEncoder
	// verbatim is set if records are JSON, which can often be sent as it is.
	verbatim bool
	// survey holds what all pieces so far have shown, and styles what was learnt from a survey:
	// for each column, and for the other fields.
	survey      *format.Survey
	styles      map[int]format.Style
	otherStyles map[string]format.Style
	// jobs is nil but for htcondor.
	jobs *jobTable

	// timeColumn is the one that a log's rows always have a value in, or schema.None.
	// message names the field for a line that does not parse.
	timeColumn int
	message    []byte
	asLine     format.Record
	// host is Options.Host.
	host []byte

	file, owner string
	read        time.Time
	// undated is the time of the rows that come before the file's first time.
	undated schema.Value
	// follows is File.Follows, or NULL.
	follows schema.Value
	before  before
	// ends remembers how recent pieces ended. It goes by place, since a piece may be converted again.
	ends cache.LRU[place, before]
}

// NewConverter returns a converter for tables in the order of TableNames. It refuses options that they cannot take.
// The client is for asking about HTCondor jobs. If it is nil, none is taken to be known.
func NewConverter(o Options, tables []*schema.Table, server *client.Client) (*Converter, error) {
	if names := o.TableNames(); len(tables) != len(names) {
		return nil, fmt.Errorf("the tables %s are needed, but %d were given", strings.Join(names, " and "), len(tables))
	}
	t := tables[0]
	if err := o.checkRoles(t); err != nil {
		return nil, err
	}
	c := &Converter{
		options: o, table: t, decoder: format.NewDecoder(t, o.UploadSource()),
		encoder:  format.NewRowEncoder(t, o.UploadSource() == ""),
		verbatim: o.is(logs.JSON), styles: map[int]format.Style{}, otherStyles: map[string]format.Style{},
		host:       []byte(o.Host),
		timeColumn: timeColumn(t), message: []byte(messageColumn(t.Columns)), ends: cache.New[place, before](maxEnds),
	}
	if o.Dialect != nil {
		c.decoder.ReadAsLog(o.Dialect.OthersColumn())
	}
	switch {
	case o.Dialect == nil || t.Source == schema.None:
	case o.SourceColumn != "":
		c.decoder.TakeSourceFrom(format.FindColumn(t, o.SourceColumn), o.Source)
	case t.Source == t.Find(logs.SourceColumn):
		c.decoder.ShareSourceName()
	}
	if o.is(logs.HTCondor) {
		var err error
		if c.jobs, err = newJobTable(tables[1], o.UploadSource(), server); err != nil {
			return nil, err
		}
	}
	// What depends on a file's name is checked with each file.
	c.setStyles()
	for _, s := range o.Set {
		if err := c.fix(s, strings.Contains(s.Value, stemMark)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Learn takes from a survey how each column is spelled, from the next Start on. It returns notes on
// what was unusual, and the first doubt. The values that a doubt is about are refused.
func (c *Converter) Learn(survey *format.Survey) (notes []string, doubt error) {
	for _, f := range survey.Fields {
		if column := format.FindColumn(c.table, f.Name); column != schema.None {
			style, more, err := survey.Style(f, c.table.Columns[column].Type)
			c.styles[column], notes, doubt = style, append(notes, more...), cmp.Or(doubt, err)
		} else if c.table.Find(schema.ExtraName) == schema.None {
			t := survey.Type(f)
			style, _, _ := survey.Style(f, t) // what is in doubt stays as it was written
			style.NullWords = !t.HasBytes()
			c.decoder.SetOtherStyle(f.Name, style)
			c.otherStyles[f.Name] = style
		}
	}
	return notes, doubt
}

// Agrees reports whether two converters that have only learnt would make the same of every record.
func (c *Converter) Agrees(other *Converter) bool {
	return c.table.StoredSQL() == other.table.StoredSQL() && reflect.DeepEqual(c.options, other.options) &&
		reflect.DeepEqual(c.styles, other.styles) && reflect.DeepEqual(c.otherStyles, other.otherStyles)
}

func (c *Converter) setStyles() {
	c.decoder.SetOtherStyle("", format.Style{Times: c.options.Times})
	for column := range c.table.Columns {
		style, learnt := c.styles[column]
		if !learnt {
			style.Times = c.options.Times
		}
		style.Times.Now = c.options.Times.Now
		c.decoder.SetStyle(column, style)
	}
}

// File is what is known of a file beside its records. A time that is not known is zero.
type File struct {
	Name, Owner string
	// Written is when it was last written to, which places times that have no year.
	Read, Written time.Time
	// First is the first time in a log. The rows before that take it, or else Written.
	First time.Time
	// Follows is the last time of the log before it was rotated. It places a start in an hour that the clocks repeat.
	Follows time.Time
}

// Start begins the records of a file.
func (c *Converter) Start(f File) error {
	c.file, c.owner, c.read = f.Name, f.Owner, cmp.Or(f.Read, time.Now())
	c.undated, c.before = schema.TimeValue(cmp.Or(f.First, f.Written, c.read)), before{}
	if c.follows = (schema.Value{}); !f.Follows.IsZero() {
		c.follows = schema.TimeValue(f.Follows)
	}
	c.options.Times.Now = cmp.Or(f.Written, c.options.Times.Now)
	c.decoder.Unset()
	c.decoder.SetNow(c.read)
	// Settings and what is added here are not spelled as the file is.
	for column := range c.table.Columns {
		c.decoder.SetStyle(column, format.Style{Times: c.options.Times})
	}
	defer c.setStyles()
	for _, s := range c.options.Settings(f.Name) {
		if err := c.fix(s, false); err != nil {
			return err
		}
	}
	if c.options.Dialect == nil {
		return nil
	}
	facts := c.options.Dialect.FromPath(f.Name)
	if c.jobs != nil {
		facts["owner"] = f.Owner
	}
	for name, text := range facts {
		column := c.table.Find(name)
		if text != "" && column != schema.None && c.table.Columns[column].Type == schema.Text {
			if err := c.decoder.Default(column, text); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Converter) fix(s Setting, onlyCheckColumn bool) error {
	column := format.FindColumn(c.table, s.Column)
	switch {
	case column == schema.None:
		return &OptionError{"set", fmt.Errorf("table %s has no column %q", c.table.Name, s.Column)}
	case onlyCheckColumn:
		return nil
	}
	if err := c.decoder.Fix(column, s.Value); err != nil {
		return &OptionError{"set", fmt.Errorf("column %q: %w", s.Column, err)}
	}
	return nil
}

// Add adds a record's row to out, or else changes nothing and says why it cannot be one.
func (c *Converter) Add(r *format.Record, out *Parts) *format.RowError {
	row, problem := c.Decode(r)
	if problem != nil {
		return problem
	}
	if c.Amend != nil && !row.Delete {
		c.Amend(row)
	}
	body := out.body(c.table.Name)
	start := len(*body)
	if c.verbatim && row.Plain && bytes.IndexByte(r.Raw, '\r') < 0 && bytes.IndexByte(r.Raw, '\n') < 0 {
		*body = append(append(*body, r.Raw...), '\n')
	} else {
		*body = c.encoder.Append(*body, row)
	}
	if len(*body)-start > format.MaxRecordBytes {
		*body = (*body)[:start]
		return &format.RowError{Line: r.Line, Cause: format.ErrTooLong}
	}
	if c.Keep != nil && c.table.Keyed() && !c.keeps(row) {
		*body = (*body)[:start]
		return nil
	}
	if c.jobs != nil {
		c.addEvent(r, row, out)
	}
	out.Read++
	out.Stored++
	if c.options.SourceColumn != "" {
		out.latest().Add(c.table, row, c.read)
	}
	return nil
}

// Row is Decode for a caller that sends the row itself. It adds to out what that means for the tables after the first.
func (c *Converter) Row(r *format.Record, out *Parts) (*format.Row, *format.RowError) {
	row, problem := c.Decode(r)
	switch {
	case problem != nil:
		return nil, problem
	case format.SizeOf(row.Values) > format.MaxRecordBytes:
		return nil, &format.RowError{Line: r.Line, Cause: format.ErrTooLong}
	case c.jobs != nil:
		c.addEvent(r, row, out)
	}
	return row, nil
}

// Rows is Row for each record of a grid, which is all that comes after Start.
// It fills an empty batch, or reports false.
func (c *Converter) Rows(g *format.Grid, rows *schema.Batch) bool {
	if c.timeColumn != schema.None {
		c.decoder.Date(c.timeColumn, c.follows, schema.Value{})
	}
	return c.decoder.DecodeGrid(g, c.timeColumn, rows)
}

// TimeSpan returns the first and the last time of its own that a row of a batch has, or zero times.
func (c *Converter) TimeSpan(rows *schema.Batch) (first, last time.Time) {
	if c.timeColumn == schema.None {
		return first, last
	}
	times, n := rows.Column(c.timeColumn), rows.Len()
	for i := 0; i < n && (first.IsZero() || last.IsZero()); i++ {
		if first.IsZero() && !times.IsNull(i) {
			first = times.At(i).Time()
		}
		if last.IsZero() && !times.IsNull(n-1-i) {
			last = times.At(n - 1 - i).Time()
		}
	}
	return first, last
}

// Reject adds to out a record that Add refused.
func (c *Converter) Reject(r *format.Record, problem *format.RowError, out *Parts) {
	out.Read++
	out.Rejected++
	// Where rows name their sources, one that does not could be from any.
	row, _ := c.decoder.RejectRow(c.read, c.options.UploadSource(), c.file, r, problem)
	out.addReject(row)
}

// Key identifies a row of a keyed table. It is text, so it can be compared and saved.
type Key string

// key is the delete of a row.
func (c *Converter) key(row *format.Row) Key {
	values := slices.Clone(row.Values)
	for column := range values {
		if !c.table.Identifies(column) {
			values[column] = schema.Value{}
		}
	}
	return Key(c.encoder.Append(nil, &format.Row{Values: values, Delete: true}))
}

func (c *Converter) keeps(row *format.Row) bool {
	key := c.key(row)
	if row.Delete {
		return c.Keep(key, []byte(key))
	}
	return c.Keep(key, c.encoder.Append(nil, row))
}

// Delete adds to out the delete of a row that Keep was shown. It is not counted as a record.
func (c *Converter) Delete(key Key, out *Parts) {
	body := out.body(c.table.Name)
	*body = append(*body, key...)
}
