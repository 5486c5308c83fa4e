package query

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
)

// Derived tables are not stored: their rows are made from the snapshot, for each query that reads them.
var (
	sourcesTable = &schema.Table{
		ID: -3, Name: "hitherto.sources", Key: []int{0}, Source: 0, Time: schema.None, Columns: []schema.Column{
			{Name: "source", Type: schema.Text},
			{Name: "recency", Type: schema.Timestamp},
			{Name: "last_contact", Type: schema.Timestamp},
			{Name: "state", Type: schema.Text},
			{Name: "problem", Type: schema.Text},
		},
	}
	sourceTablesTable = &schema.Table{
		ID: -7, Name: "hitherto.source_tables", Key: []int{0, 1}, Source: 0, Time: schema.None,
		Columns: []schema.Column{
			{Name: "source", Type: schema.Text},
			{Name: "table_name", Type: schema.Text},
			{Name: "recency", Type: schema.Timestamp},
			{Name: "basis", Type: schema.Text},
			{Name: "lateness_seconds", Type: schema.Double},
			{Name: "period_seconds", Type: schema.Double},
			{Name: "ended", Type: schema.Boolean},
		},
	}
	storageTable = &schema.Table{
		ID: -4, Name: "hitherto.storage", Source: schema.None, Time: schema.None, Columns: []schema.Column{
			{Name: "table_name", Type: schema.Text},
			{Name: "stage", Type: schema.Text},
			{Name: "level", Type: schema.BigInt},
			{Name: "first_seq", Type: schema.BigInt},
			{Name: "last_seq", Type: schema.BigInt},
			{Name: "file", Type: schema.Text},
			{Name: "rows", Type: schema.BigInt},
			{Name: "bytes", Type: schema.BigInt},
			{Name: "damage", Type: schema.Text},
		},
	}
)

// DerivedTables lists them.
func DerivedTables() []*schema.Table {
	return []*schema.Table{sourcesTable, sourceTablesTable, storageTable}
}

func derivedTable(name string) *schema.Table {
	name = schema.FoldCase(name)
	for _, t := range DerivedTables() {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// qualifiedNames lists the system tables that a query can read.
func qualifiedNames() (names []string) {
	for _, t := range slices.Concat(schema.NewTables().All(), DerivedTables()) {
		if !t.Hidden() {
			names = append(names, t.Name)
		}
	}
	return names
}

// derive returns the rows of a derived table, or nil for a stored one.
func (s *snapshot) derive(t *schema.Table) *schema.Rowset {
	switch t {
	case sourcesTable:
		return sourceRows(s.fleet(), s.reporter.AsOf)
	case sourceTablesTable:
		return sourceTableRows(s.fleet())
	case storageTable:
		rows := slices.Collect(s.storageRows)
		return &schema.Rowset{Columns: t.Columns, Len: len(rows), Row: func(i int, cells []schema.Value) bool {
			copy(cells, rows[i])
			return true
		}}
	}
	return nil
}

func sourceRows(sources recency.Fleet, asOf recency.Instant) *schema.Rowset {
	describe := sources.Describe(asOf)
	return &schema.Rowset{
		Columns: sourcesTable.Columns, Len: int(sources.IDs()), Row: func(i int, cells []schema.Value) bool {
			source, exists := describe(recency.ID(i))
			cells[0].SetText(source.Name)
			cells[1], cells[2] = source.Recency.Value(), source.LastContact.Value()
			cells[3].SetText(string(source.State))
			setUnlessEmpty(&cells[4], source.Problem)
			return exists
		},
	}
}

func sourceTableRows(sources recency.Fleet) *schema.Rowset {
	count, at := sources.SourceTables()
	return &schema.Rowset{Columns: sourceTablesTable.Columns, Len: count, Row: func(i int, cells []schema.Value) bool {
		row, exists := at(i)
		cells[0].SetText(row.Source)
		cells[1].SetText(row.Table)
		cells[2], cells[4] = row.Recency.Value(), schema.FloatValue(row.Lateness)
		setUnlessEmpty(&cells[3], string(row.Basis))
		if cells[5], cells[6] = (schema.Value{}), schema.BoolValue(row.Ended); row.Period > 0 {
			cells[5] = schema.FloatValue(row.Period)
		}
		return exists
	}}
}

func setUnlessEmpty(cell *schema.Value, text string) {
	if cell.SetText(text); text == "" {
		*cell = schema.Value{}
	}
}

// storageRows describes the files as they are now, whatever the cut.
func (s *snapshot) storageRows(yield func([]schema.Value) bool) {
	text, number := schema.TextValue, schema.IntValue
	head := s.stored.Head()
	sorted := head.Seq - schema.Seq(s.stored.Backlog().Uploads)
	for _, t := range head.Tables.All() {
		name := t.Name
		if t == schema.Streams { // only for its history, which can be large
			name = sourcesTable.Name
		} else if t.Hidden() {
			continue
		}
		if s.stored.Limit().Sifts(t) {
			continue
		}
		for _, run := range s.stored.Runs(t, head) {
			for _, f := range manifest.AllFiles([]manifest.Run{run}) {
				stage := run.Stage
				if f.Traits.Past != nil {
					stage = manifest.InHistory
				}
				var damage schema.Value
				if err := s.stored.DamageOf(f); err != nil {
					damage = text(err.Error())
				}
				if (!t.Hidden() || stage == manifest.InHistory) && !yield([]schema.Value{
					text(name), text(string(stage)), number(int64(run.Level)), number(int64(run.After + 1)),
					number(int64(run.Through)),
					text(f.Name), number(f.Rows), number(f.Bytes), damage,
				}) {
					return
				}
			}
		}
		size := s.stored.UnsortedSize(t, sorted, head.Seq)
		if size.Rows > 0 && !t.Hidden() && !yield([]schema.Value{
			text(t.Name), text(string(manifest.Unsorted)), {}, number(int64(sorted + 1)), number(int64(head.Seq)),
			{}, number(size.Rows), number(size.Bytes), {},
		}) {
			return
		}
	}
}
