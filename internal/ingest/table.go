package ingest

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// TableNames lists the tables that the rows go to: one, or for htcondor the events and then the jobs.
func (o Options) TableNames() []string {
	name := o.Table
	if name == "" {
		name = o.Dialect.TableName()
	}
	if o.is(logs.HTCondor) {
		return []string{name, strings.TrimSuffix(name, "_events") + "_jobs"}
	}
	return []string{name}
}

// DerivesRows reports whether some rows are worked out from those that they replace, and so win whatever their times.
func (o Options) DerivesRows() bool { return o.is(logs.HTCondor) }

// NewTables returns a definition for each of TableNames: the format's own, or one inferred from a sample.
// It returns nil if that takes a record and the sample has none that can be a row.
func (o Options) NewTables(sample iter.Seq[Piece]) ([]*schema.Table, error) {
	if !o.infers() {
		return o.Define(Inferred{})
	}
	var survey *format.Survey
	usable := false
	for p := range sample {
		if survey == nil {
			o.Times.Now = cmp.Or(p.Read, o.Times.Now, time.Now())
			survey = o.NewSurvey(nil)
		}
		usable = o.surveyPiece(survey, p) || usable
	}
	if !usable {
		return nil, nil
	}
	found, err := o.Infer(survey)
	if err != nil {
		return nil, err
	}
	return o.Define(found)
}

// NeedsRecord reports whether NewTables would return nil for a sample.
func (o Options) NeedsRecord(sample iter.Seq[Piece]) bool {
	if !o.infers() {
		return false
	}
	for p := range sample {
		if o.surveyPiece(o.NewSurvey(nil), p) {
			return false
		}
	}
	return true
}

// NewSurvey starts a survey of records for a table, which is nil if it is to be inferred.
func (o Options) NewSurvey(t *schema.Table) *format.Survey {
	survey := format.NewSurvey(t, o.Times)
	if o.Dialect != nil {
		survey.AddNames(o.Dialect.Groups())
	}
	return survey
}

// Inferred is what the input says of a table for it.
type Inferred struct {
	Columns []schema.Column
	// Time names the column that seems to hold each record's time, or is "".
	Time string
}

// add appends a column, unless there is one for its name.
func (found *Inferred) add(name string, t schema.Type) {
	if name != "" && format.FindColumn(schema.NewTable("t", found.Columns...), name) == schema.None {
		found.Columns = append(found.Columns, schema.Column{Name: name, Type: t})
	}
}

// Infer returns a column for each field of a survey.
func (o Options) Infer(survey *format.Survey) (found Inferred, err error) {
	for _, f := range survey.Fields {
		t := survey.Type(f)
		isKey := slices.ContainsFunc(o.Key, func(name string) bool {
			return schema.FoldCase(name) == schema.FoldCase(f.Name)
		})
		if o.Dialect != nil && !isKey {
			t = survey.LogType(f)
		}
		// In logfmt, a key that never has a value is likelier a word of a message that lacks its quotes.
		isWord := o.is(logs.Logfmt) && f.OnlyBools()
		if f.Name != schema.OpName && !isWord {
			found.Columns = append(found.Columns, schema.Column{Name: f.Name, Type: t})
		}
	}
	if o.Dialect == nil || !o.infers() {
		return found, nil
	}
	if found.Time, err = o.inferTime(survey); len(o.Key) > 0 {
		return found, err
	}
	// Lines that are no records need a place, even if they are all that there is so far.
	if len(found.Columns) == 0 && (survey.Problem != nil || len(survey.Fields) > 0) {
		found.Time = cmp.Or(o.TimeColumn, logs.TimeColumn)
		found.add(o.SourceColumn, schema.Text)
		found.add(found.Time, schema.Timestamp)
	}
	if len(found.Columns) > 0 && !o.is(logs.CSV) {
		found.add(messageColumn(found.Columns), schema.Text)
	}
	return found, err
}

// inferTime holds a pattern to the name of its group, since the user chose that.
func (o Options) inferTime(survey *format.Survey) (string, error) {
	name := survey.TimeField()
	called := slices.IndexFunc(survey.Fields, (*format.FieldSurvey).CalledTime)
	if name != "" || o.TimeColumn != "" || !o.is(logs.Regex) || called < 0 {
		return name, nil
	}
	f := survey.Fields[called]
	if !f.HasValues() {
		return f.Name, nil
	}
	const advice = "say how they are written, such as '%d/%m/%y %H:%M:%S', or give the group another name"
	return "", &OptionError{
		"time_format", fmt.Errorf("the group %s does not hold times in a known form; %s", f.Name, advice),
	}
}

// Define returns a definition for each of TableNames. found is not used if the format has tables of its own.
func (o Options) Define(found Inferred) ([]*schema.Table, error) {
	names := o.TableNames()
	var tables []*schema.Table
	if o.infers() {
		o.TimeColumn = cmp.Or(o.TimeColumn, found.Time)
		tables = append(tables, o.inferredTable(names[0], found.Columns))
	} else {
		tables = append(tables, o.Dialect.Table(names[0]))
	}
	if o.is(logs.HTCondor) {
		tables = append(tables, logs.JobsTable(names[1]))
	}
	for _, t := range tables {
		for _, s := range o.Set {
			addColumn(t, s.Column)
		}
	}
	t := tables[0]
	if extra := t.Find(schema.ExtraName); extra != schema.None {
		t.Columns[extra].Type = schema.JSON
	}
	if err := o.applyRoles(t); err != nil {
		return nil, err
	}
	if t.Source != schema.None {
		t.Columns[t.Source].Type = schema.Text
	}
	if t.Time != schema.None {
		t.Columns[t.Time].Type = schema.Timestamp
	}
	for _, t := range tables {
		if err := t.Validate(); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

func addColumn(t *schema.Table, name string) {
	if format.FindColumn(t, name) == schema.None {
		t.Columns = append(t.Columns, schema.Column{Name: name, Type: schema.Text})
	}
}

func (o Options) inferredTable(name string, columns []schema.Column) *schema.Table {
	t := schema.NewTable(name, slices.Clone(columns)...)
	if o.Dialect != nil {
		// A log is not refused for a field that cannot be a column, since _extra takes it.
		// Half the columns are left for later.
		t.Columns = slices.DeleteFunc(t.Columns, func(c schema.Column) bool {
			return schema.NewTable("t", c).Validate() != nil ||
				o.UploadSource() != "" && schema.FoldCase(c.Name) == logs.SourceColumn
		})
		t.Columns = t.Columns[:min(len(t.Columns), schema.MaxColumns/2)]
		if len(columns) > 0 {
			t.Columns = append(slices.DeleteFunc(t.Columns, isExtra),
				schema.Column{Name: schema.ExtraName, Type: schema.JSON})
		}
	}
	if o.UploadSource() != "" && t.Find(logs.SourceColumn) == schema.None {
		t.Columns = slices.Insert(t.Columns, 0, schema.Column{Name: logs.SourceColumn, Type: schema.Text})
	}
	if o.Source != "" && o.SourceColumn != "" {
		addColumn(t, o.SourceColumn) // the sample may be all from this machine, and name none
	}
	return t
}

func isExtra(c schema.Column) bool { return schema.FoldCase(c.Name) == schema.ExtraName }

// applyRoles sets the source, time and key of t to what the options say, if they say anything.
func (o Options) applyRoles(t *schema.Table) (err error) {
	find := func(option, name string) int {
		column := format.FindColumn(t, name)
		if column == schema.None && err == nil {
			var names []string
			for _, c := range t.Visible() {
				names = append(names, c.Name)
			}
			err = &OptionError{option, fmt.Errorf("there is no column %q, only %s", name, strings.Join(names, ", "))}
		}
		return column
	}
	switch {
	// A format's own table keeps its source column, so that it serves single machines and log servers at once.
	case o.SourceColumn != "" && !o.infers() && t.Source != schema.None:
		column := find("source_column", o.SourceColumn)
		if err == nil && t.Columns[column].Type != schema.Text {
			err = &OptionError{"source_column", fmt.Errorf("the column %q is not TEXT", o.SourceColumn)}
		}
	case o.SourceColumn != "":
		t.Source = find("source_column", o.SourceColumn)
	case o.Source != "" && t.Source == schema.None:
		t.Source = find("source", logs.SourceColumn)
	}
	if o.TimeColumn != "" {
		t.Time = find("time", o.TimeColumn)
	}
	if len(o.Key) == 0 {
		return err
	}
	t.Key = nil
	for _, name := range o.Key {
		if column := find("key", name); !slices.Contains(t.Key, column) {
			t.Key = append(t.Key, column)
		}
	}
	switch hasSource := slices.Contains(t.Key, t.Source); {
	case err != nil:
	case o.Shared && (hasSource || t.Source == schema.None):
		err = &OptionError{"shared", errors.New("it needs a source, and a key without the source column")}
	case !o.Shared && !hasSource && t.Source != schema.None:
		t.Key = slices.Insert(t.Key, 0, t.Source)
	}
	return err
}

// OptionError is an option that the table cannot take.
type OptionError struct {
	// Option is spelled as in the agent's configuration.
	Option string
	Cause  error
}

func (e *OptionError) Error() string { return e.Option + ": " + e.Cause.Error() }

// checkRoles refuses options that ask for another table than the one that exists.
func (o Options) checkRoles(t *schema.Table) error {
	asked := t.Clone()
	// A log may go to a reference table or a shared one, if that is what the user made for it.
	if o.Dialect != nil {
		if t.Source == schema.None && o.SourceColumn == "" {
			o.Source = ""
		}
		o.Shared = o.Shared || t.Kind() == schema.Shared
	}
	err := o.applyRoles(asked)
	sorted := func(columns []int) []int { return slices.Sorted(slices.Values(columns)) }
	if err == nil &&
		(asked.Source != t.Source || asked.Time != t.Time || !slices.Equal(sorted(asked.Key), sorted(t.Key))) {
		err = errors.New("the options ask for another source column, time or key")
	}
	if err != nil {
		return fmt.Errorf("%w. The table exists as:\n  %s", err, t.SQL())
	}
	return nil
}
