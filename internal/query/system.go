package query

import (
	"iter"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/catalog"
	"github.com/hitherto-db/hitherto/internal/store/pipeline"
)

// Derived tables are not stored: their rows are made from the snapshot, for each query that reads them.
var (
	sourcesTable = &schema.Table{ID: -3, Name: "hitherto.sources", Key: []int{0}, Source: 0, Time: schema.None, Columns: []schema.Column{
		{Name: "source", Type: schema.Text},
		{Name: "recency", Type: schema.Timestamp},
		{Name: "last_contact", Type: schema.Timestamp},
		{Name: "state", Type: schema.Text},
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
func (s *snapshot) derive(t *schema.Table) pipeline.Stream {
	switch t {
	case sourcesTable:
		return inBatches(t, s.sourceRows)
	case storageTable:
		return inBatches(t, s.storageRows)
	}
	return nil
}

func inBatches(t *schema.Table, rows iter.Seq[[]schema.Value]) pipeline.Stream {
	return func(yield func(*schema.Batch, error) bool) {
		b := schema.NewBatch(t)
		for row := range rows {
			if b.Len() == 4096 {
				if !yield(b, nil) {
					return
				}
				b.Reset()
			}
			b.Append(row, false)
		}
		if b.Len() > 0 {
			yield(b, nil)
		}
	}
}

func (s *snapshot) sourceRows(yield func([]schema.Value) bool) {
	for name, source := range s.cut.Sources.All() {
		state := schema.TextValue(string(source.State(s.asOf)))
		if !yield([]schema.Value{schema.TextValue(name), source.Recency.Value(), source.LastContact.Value(), state}) {
			return
		}
	}
}

// storageRows describes the files as they are now, whatever the cut.
func (s *snapshot) storageRows(yield func([]schema.Value) bool) {
	text, number := schema.TextValue, schema.IntValue
	head := s.view.Head()
	sorted := head.Seq - schema.Seq(s.view.Backlog().Uploads)
	for _, t := range head.Tables.All() {
		if t == schema.Streams {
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
