package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

func (l *loader) fetchTables(ctx context.Context) error {
	l.existing = nil
	for _, name := range l.TableNames() {
		t, err := ingest.FetchTable(ctx, l.client, name)
		if err != nil {
			return err
		}
		l.existing = append(l.existing, t)
	}
	return nil
}

func (l *loader) tableIDs() []int64 {
	ids := make([]int64, len(l.tables))
	for i, t := range l.tables {
		ids[i] = int64(t.ID)
	}
	return ids
}

// droppedTable returns a table that is known to be gone, though another may have its name, or nil.
func (l *loader) droppedTable(ctx context.Context) *schema.Table {
	for _, t := range l.tables {
		now, err := ingest.FetchTable(ctx, l.client, t.Name)
		if err == nil && (now == nil || now.ID != t.ID) {
			return t
		}
	}
	return nil
}

// chooseSource finds the source of a log for which the user gave none.
func (l *loader) chooseSource() (notes []string) {
	t := l.tables[0]
	switch {
	case l.Dialect == nil, l.Source != "", l.SourceColumn != "", t != nil && t.Source == schema.None:
	case l.Dialect.NamesHost():
		l.SourceColumn = logs.HostColumn
	case t != nil && t.Source != t.Find(logs.SourceColumn) && l.fills(t, t.Source):
		l.SourceColumn = t.Columns[t.Source].Name
	default:
		l.Source = l.Host
		notes = append(notes, fmt.Sprintf("The source is this machine, %s; --source names another.", l.Host))
	}
	return notes
}

// fills reports whether the records or the settings have values for a column.
func (l *loader) fills(t *schema.Table, column int) bool {
	return slices.ContainsFunc(l.survey.Fields, func(f *format.FieldSurvey) bool {
		return format.FindColumn(t, f.Name) == column
	}) ||
		slices.ContainsFunc(l.Set, func(s ingest.Setting) bool { return format.FindColumn(t, s.Column) == column })
}

// defineTables makes up the tables that do not exist.
func (l *loader) defineTables() error {
	if !slices.Contains(l.tables, nil) {
		return nil
	}
	found, err := l.Infer(l.survey)
	if err != nil {
		return err
	}
	if len(found.Columns) == 0 && (l.Dialect == nil || l.Dialect.Infers()) {
		return cmp.Or(l.survey.Problem, errors.New("the input has no fields to make a table from"))
	}
	defined, err := l.Define(found)
	for i, t := range defined {
		if l.tables[i] == nil {
			l.tables[i] = t
		}
	}
	return err
}

// checkAndCreate checks the files against their tables, and then creates those that are missing.
// If another load gets in first, it checks them again, against that one's table.
func (l *loader) checkAndCreate(ctx context.Context) (ingest.Latest, error) {
	latest, err := l.checkFiles(ctx)
	for i := 0; i < len(l.tables) && err == nil; i++ {
		if l.existing[i] != nil {
			continue
		}
		err = l.createTable(ctx, l.tables[i])
		if err != nil && l.fetchTables(ctx) == nil && l.existing[i] != nil {
			return l.checkAndCreate(ctx)
		}
	}
	return latest, err
}

func (l *loader) createTable(ctx context.Context, t *schema.Table) error {
	created, err := l.client.Exec(ctx, t.SQL())
	if err != nil {
		return err
	}
	t.ID = schema.TableID(created.Snapshot.Seq)
	clear(l.copies) // an earlier table of the name may have left streams
	l.console.Note(describe(t))
	return nil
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
		for role, has := range map[string]bool{
			"source": i == t.Source, "time": i == t.Time, "key": slices.Contains(t.Key, i),
		} {
			if has {
				roles = append(roles, role)
			}
		}
		slices.Sort(roles)
		b.WriteString(strings.TrimRight(fmt.Sprintf("\n  %-*s  %-11s  %s",
			width, c.Name, c.Type, strings.Join(roles, ", ")), " "))
	}
	if t.Kind() == schema.Reference {
		b.WriteString("\nWithout --source or --source-column, its rows add no source to a report.")
	}
	return b.String()
}
