package query

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
)

// Derived tables are not stored: their rows are made from the snapshot, for each query that reads them.
var (
	sourcesTable = &schema.Table{ID: -3, Name: "hitherto.sources", Key: []int{0}, Source: 0, Time: schema.None, Columns: []schema.Column{
		{Name: "source", Type: schema.Text},
		{Name: "recency", Type: schema.Timestamp},
		{Name: "last_contact", Type: schema.Timestamp},
		{Name: "state", Type: schema.Text},
		{Name: "problem", Type: schema.Text},
	}}
	storageTable = &schema.Table{ID: -4, Name: "hitherto.storage", Source: schema.None, Time: schema.None, Columns: []schema.Column{
		{Name: "table_name", Type: schema.Text},
		{Name: "stage", Type: schema.Text},
		{Name: "level", Type: schema.BigInt},
		{Name: "first_seq", Type: schema.BigInt},
		{Name: "last_seq", Type: schema.BigInt},
		{Name: "file", Type: schema.Text},
		{Name: "rows", Type: schema.BigInt},
		{Name: "bytes", Type: schema.BigInt},
	}}
)

// DerivedTables lists them.
func DerivedTables() []*schema.Table { return []*schema.Table{sourcesTable, storageTable} }

func derivedTable(name string) *schema.Table {
	switch schema.Fold(name) {
	case sourcesTable.Name:
		return sourcesTable
	case storageTable.Name:
		return storageTable
	}
	return nil
}

// derive returns the rows of a derived table, or nil for a stored one.
func (s *snapshot) derive(t *schema.Table) *engine.Rowset {
	switch t {
	case sourcesTable:
		return sourceRows(s.cut.Sources, s.reporter.AsOf)
	case storageTable:
		rows := slices.Collect(s.storageRows)
		return &engine.Rowset{Columns: t.Columns, Len: len(rows), Row: func(i int, cells []schema.Value) bool {
			copy(cells, rows[i])
			return true
		}}
	}
	return nil
}

func sourceRows(sources *recency.Registry, asOf recency.Instant) *engine.Rowset {
	return &engine.Rowset{Columns: sourcesTable.Columns, Len: int(sources.IDs()), Row: func(i int, cells []schema.Value) bool {
		source := sources.At(recency.ID(i))
		cells[0].SetText(sources.Name(recency.ID(i)))
		cells[1], cells[2] = source.Recency.Value(), source.LastContact.Value()
		cells[3].SetText(string(source.State(asOf)))
		if cells[4].SetText(source.Problem()); len(cells[4].Bytes) == 0 {
			cells[4] = schema.Value{}
		}
		return source.Exists()
	}}
}

// storageRows describes the files as they are now, whatever the cut.
func (s *snapshot) storageRows(yield func([]schema.Value) bool) {
	text, number := schema.TextValue, schema.IntValue
	head := s.view.Head()
	sorted := head.Seq - schema.Seq(s.view.Backlog().Uploads)
	for _, t := range head.Tables.All() {
		if t.Hidden() {
			continue
		}
		for _, run := range s.view.Runs(t, head) {
			for _, f := range run.Files {
				if !yield([]schema.Value{
					text(t.Name), text(string(run.Stage)), number(int64(run.Level)), number(int64(run.After + 1)), number(int64(run.Through)),
					text(f.Name), number(f.Rows), number(f.Bytes),
				}) {
					return
				}
			}
		}
		if size := s.view.UnsortedSize(t, sorted, head.Seq); size.Rows > 0 && !yield([]schema.Value{
			text(t.Name), text(string(catalog.Unsorted)), {}, number(int64(sorted + 1)), number(int64(head.Seq)),
			{}, number(size.Rows), number(size.Bytes),
		}) {
			return
		}
	}
}
