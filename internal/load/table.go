package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const defaultSourceColumn = "source"

func (l *loader) surveyFiles(ctx context.Context, existing *schema.Table) error {
	l.survey = format.NewSurvey(existing, l.Times)
	var notes []string
	err := l.pass(ctx, "reading", func(f *file, r *records) error {
		l.survey.AddHeader(r.Reader)
		err := r.each(func(record *format.Record) error {
			l.survey.Add(record)
			return nil
		})
		for _, note := range r.Notes() {
			notes = append(notes, f.name+": "+note)
		}
		return err
	})
	for _, note := range notes {
		l.console.Note(note)
	}
	return err
}

// inferTable makes a definition from the survey and the flags.
func (l *loader) inferTable() (*schema.Table, error) {
	t := schema.NewTable(l.Table)
	for _, f := range l.survey.Fields {
		if f.Name != schema.OpName {
			t.Columns = append(t.Columns, schema.Column{Name: f.Name, Type: l.survey.Type(f)})
		}
	}
	if len(t.Columns) == 0 {
		return nil, cmp.Or(l.survey.Problem, errors.New("the input has no fields to make a table from"))
	}
	if l.Source != "" && t.Find(defaultSourceColumn) == schema.None {
		t.Columns = slices.Insert(t.Columns, 0, schema.Column{Name: defaultSourceColumn})
	}
	for _, s := range l.Set {
		if column := format.FindColumn(t, s.Column); column == schema.None {
			t.Columns = append(t.Columns, schema.Column{Name: s.Column, Type: schema.Text})
		}
	}
	if extra := t.Find(schema.ExtraName); extra != schema.None {
		t.Columns[extra].Type = schema.JSON
	}
	if err := l.applyFlags(t); err != nil {
		return nil, err
	}
	if t.Source != schema.None {
		t.Columns[t.Source].Type = schema.Text
	}
	if t.Time != schema.None {
		t.Columns[t.Time].Type = schema.Timestamp
	}
	return t, t.Validate()
}

// applyFlags sets the source, time and key of t to what the flags say, if they say anything.
func (l *loader) applyFlags(t *schema.Table) (err error) {
	find := func(flag, name string) int {
		column := format.FindColumn(t, name)
		if column == schema.None && err == nil {
			names := make([]string, len(t.Columns))
			for i, c := range t.Columns {
				names[i] = c.Name
			}
			err = fmt.Errorf("%s: there is no column %q, only %s", flag, name, strings.Join(names, ", "))
		}
		return column
	}
	if l.SourceColumn != "" {
		t.Source = find("--source-column", l.SourceColumn)
	} else if l.Source != "" && t.Source == schema.None {
		t.Source = find("--source", defaultSourceColumn)
	}
	if l.TimeColumn != "" {
		t.Time = find("--time", l.TimeColumn)
	}
	if len(l.Key) == 0 {
		return err
	}
	t.Key = nil
	for _, name := range l.Key {
		if column := find("--key", name); !slices.Contains(t.Key, column) {
			t.Key = append(t.Key, column)
		}
	}
	switch hasSource := slices.Contains(t.Key, t.Source); {
	case err != nil:
	case l.Shared && (hasSource || t.Source == schema.None):
		err = errors.New("--shared needs a source, and a key without the source column")
	case !l.Shared && !hasSource && t.Source != schema.None:
		t.Key = slices.Insert(t.Key, 0, t.Source)
	}
	return err
}

// checkFlags refuses flags that ask for another table than the one that exists.
func (l *loader) checkFlags() error {
	t, asked := l.table, l.table.Clone()
	err := l.applyFlags(asked)
	sorted := func(columns []int) []int { return slices.Sorted(slices.Values(columns)) }
	if err == nil && (asked.Source != t.Source || asked.Time != t.Time || !slices.Equal(sorted(asked.Key), sorted(t.Key))) {
		err = errors.New("the flags ask for another source column, time or key")
	}
	if err != nil {
		return fmt.Errorf("%w. The table exists as:\n  %s", err, t.SQL())
	}
	return nil
}

func (l *loader) chooseStyles() error {
	l.styles = map[int]format.Style{}
	for _, f := range l.survey.Fields {
		column := format.FindColumn(l.table, f.Name)
		if column == schema.None {
			continue
		}
		style, notes, err := l.survey.Style(f, l.table.Columns[column].Type)
		if err != nil {
			return err
		}
		l.styles[column] = style
		for _, note := range notes {
			l.console.Note(note)
		}
	}
	return nil
}

func (l *loader) decoder(f *file) (*format.Decoder, error) {
	d := format.NewDecoder(l.table, l.Source)
	for _, s := range f.settings(l.Set) {
		column := format.FindColumn(l.table, s.Column)
		if column == schema.None {
			return nil, fmt.Errorf("--set: table %s has no column %q", l.table.Name, s.Column)
		}
		d.SetStyle(column, format.Style{Times: l.Times})
		if err := d.Fix(column, s.Value); err != nil {
			return nil, fmt.Errorf("--set %s: %w", s.Column, err)
		}
	}
	for column, style := range l.styles {
		d.SetStyle(column, style)
	}
	return d, nil
}

// describe says what was chosen for a new table.
func describe(t *schema.Table) string {
	var b strings.Builder
	fmt.Fprintf(&b, "Created the %s table %s:", t.Kind(), t.Name)
	width := 0
	for _, c := range t.Columns {
		width = max(width, len(c.Name))
	}
	for i, c := range t.Columns {
		var roles []string
		for role, has := range map[string]bool{"source": i == t.Source, "time": i == t.Time, "key": slices.Contains(t.Key, i)} {
			if has {
				roles = append(roles, role)
			}
		}
		slices.Sort(roles)
		b.WriteString(strings.TrimRight(fmt.Sprintf("\n  %-*s  %-11s  %s", width, c.Name, c.Type, strings.Join(roles, ", ")), " "))
	}
	if t.Kind() == schema.Reference {
		b.WriteString("\nWithout --source or --source-column, its rows add no source to a report.")
	}
	return b.String()
}
