package db

import (
	"cmp"
	"iter"
	"slices"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Documents are JSON objects for a table that makes itself. A new field adds a column,
// and whatever cannot be in one is kept in _extra.
type Documents struct {
	Table string
	// Records is gone through again if they have new fields.
	Records iter.Seq2[*format.Record, error]

	// A table that is made gets these. With no TimeColumn it is a field that holds times, or else a column for
	// the time of arrival. Key has TEXT columns, which with the source are its key.
	SourceColumn, TimeColumn string
	Key                      []string
	// SourceField is where a record names its source, as in format.Finder. Without it that is the first that there is
	// of the hostFields, after the source column's own field if the column is not SourceColumn.
	SourceField string
	// Rejected, unless it is nil, is told of each record that is.
	Rejected func(line int64, cause error)
}

// hostFields and timeFields are what collectors call a record's machine and its time, best first.
var (
	hostFields = []string{"host.name", "host", "hostname", "fromhost"}
	timeFields = []string{"@timestamp", "timestamp", "time", "ts", "timereported", "date"}
)

// AddDocuments adds a row for each of them.
func (l *Logs) AddDocuments(d Documents) error {
	u := l.upload
	a, err := l.tableFor(d)
	if u.costsOnlyItsRows(err) {
		return l.rejectAll(d, err)
	} else if a == nil {
		return err
	}
	t, surveyed, sourceFields := a.table, false, []string(nil)
	if t.Source != schema.None {
		sourceFields = d.sourceFields(t.Columns[t.Source].Name)
	}
	if a.readAsDocuments(); t.Find(schema.ExtraName) == schema.None {
		if surveyed, err = true, a.addColumnsFor(d.Records); err != nil {
			return err
		}
	}
	var timeName string // is set if records may call their time otherwise
	if t.Time != schema.None && d.TimeColumn == "" && slices.Contains(timeFields, t.Columns[t.Time].Name) {
		timeName = t.Columns[t.Time].Name
	}
	var finder format.Finder
	var unplaced []format.Field
	for record, err := range d.Records {
		if err != nil {
			return inputError(t.Name, err)
		}
		if err := l.admit(len(record.Raw)); err != nil {
			return err
		}
		unplaced = a.decoder.Unplaced(unplaced[:0], record)
		if len(unplaced) > 0 && !surveyed {
			if surveyed, err = true, a.addColumnsFor(d.Records); err != nil {
				return err
			}
		}
		if timeName != "" && finder.Text(record.Fields, []string{timeName}) == nil {
			giveTime(record, timeName, finder.Text(record.Fields, timeFields))
		}
		source := finder.Text(record.Fields, sourceFields)
		if t.Source != schema.None && source == nil {
			source = []byte(l.nameless())
		}
		if record.Problem != nil {
			d.tell(record.Line, record.Problem)
			err = u.Reject(t.Name, string(source), record.Line, record.Raw, record.Problem)
		} else {
			err = l.addDocument(a, d, *record, source)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d Documents) sourceFields(column string) []string {
	switch {
	case d.SourceField != "":
		return []string{d.SourceField}
	case column == d.SourceColumn:
		return hostFields
	}
	return append([]string{column}, hostFields...)
}

// giveTime spares a record the time of its arrival, which would say that its source has got that far.
func giveTime(record *format.Record, name string, text []byte) {
	if text == nil {
		return
	}
	if _, err := new(format.Times).Parse(string(text)); err == nil {
		record.Give(name, text)
	}
}

func (d Documents) tell(line int64, cause error) {
	if d.Rejected != nil {
		d.Rejected(line, cause)
	}
}

func (l *Logs) addDocument(a *Appender, d Documents, record format.Record, source []byte) error {
	t := a.table
	if t.Source != schema.None {
		record.Give(t.Columns[t.Source].Name, source)
	}
	row, problem := a.decoder.Decode(&record)
	if problem != nil {
		d.tell(record.Line, problem)
		return a.reject(&record, problem)
	}
	if t.Time != schema.None && !row.Undated {
		l.noteTime(row.Values[t.Time])
	}
	l.noteDocument(t, row.Values)
	return a.add(row)
}

func (l *Logs) rejectAll(d Documents, cause error) error {
	var finder format.Finder
	for record, err := range d.Records {
		if err != nil {
			return inputError(d.Table, err)
		}
		if err := l.admit(len(record.Raw)); err != nil {
			return err
		}
		source := cmp.Or(string(finder.Text(record.Fields, d.sourceFields(d.SourceColumn))), l.nameless())
		d.tell(record.Line, cause)
		if err := l.upload.Reject(d.Table, source, record.Line, record.Raw, cause); err != nil {
			return err
		}
	}
	return nil
}

// tableFor returns nil if there is neither a table nor a record.
func (l *Logs) tableFor(d Documents) (*Appender, error) {
	if l.upload.has(d.Table) {
		return l.upload.Table(d.Table)
	}
	survey, empty := format.NewSurvey(nil, format.Times{}), true
	survey.CallTimes(timeFields)
	for record, err := range d.Records {
		if err != nil {
			return nil, inputError(d.Table, err)
		}
		survey.Add(record)
		empty = false
	}
	if empty {
		return nil, nil
	}
	arrival := "time"
	takesName := func(f *format.FieldSurvey) bool { return f.Name == arrival && f.HasValues() }
	if slices.ContainsFunc(survey.Fields, takesName) {
		arrival = "received"
	}
	t := schema.NewTable(d.Table, schema.Column{Name: d.SourceColumn, Type: schema.Text},
		schema.Column{Name: cmp.Or(d.TimeColumn, survey.TimeField(), arrival), Type: schema.Timestamp})
	t.Source, t.Time = 0, 1
	if d.Key != nil {
		t.Key, t.UploadWins = []int{t.Source}, true
	}
	for _, name := range d.Key {
		t.Key = append(t.Key, len(t.Columns))
		t.Columns = append(t.Columns, schema.Column{Name: name, Type: schema.Text})
	}
	return l.upload.Make(t)
}

// readAsDocuments sets up the decoder, which each new column replaces.
func (a *Appender) readAsDocuments() {
	if a.decoder.ReadAsDocuments(); a.table.Time != schema.None {
		a.decoder.Date(a.table.Time, schema.Value{}, schema.TimeValue(a.upload.vouches.received))
	}
}

// addColumnsFor adds _extra, and one for each field that has a value, as far as it can.
func (a *Appender) addColumnsFor(records iter.Seq2[*format.Record, error]) error {
	survey, unplaced := format.NewSurvey(nil, format.Times{}), &format.Record{}
	for record, err := range records {
		if err != nil {
			return inputError(a.table.Name, err)
		}
		unplaced.Fields, unplaced.Problem = a.decoder.Unplaced(unplaced.Fields[:0], record), record.Problem
		survey.Add(unplaced)
	}
	defer a.readAsDocuments()
	for _, f := range slices.DeleteFunc(survey.Fields, func(f *format.FieldSurvey) bool { return !f.HasValues() }) {
		if format.FindColumn(a.table, f.Name) != schema.None {
			continue
		}
		if _, err := a.Offer(schema.Column{Name: f.Name, Type: survey.LogType(f)}); err != nil {
			return err
		}
	}
	_, err := a.Offer(schema.Column{Name: schema.ExtraName, Type: schema.JSON})
	return err
}
