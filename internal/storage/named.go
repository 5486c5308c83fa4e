package storage

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
)

// NamedRow is a row of a system table such as the tokens or the views. Its first column is a name, and its key.
type NamedRow []schema.Value

// Name returns the row's.
func (r NamedRow) Name() string { return r.Text(0) }

// Text returns a column of that type, with "" for NULL.
func (r NamedRow) Text(column int) string { return string(r[column].Bytes) }

// NamedRows returns all the rows of one of those tables by their names, and the upload as of which that is.
func (s *Store) NamedRows(t *schema.Table) ([]NamedRow, schema.Seq, error) {
	v := s.Snapshot()
	defer v.Release()
	rows, err := namedRows(t, v.Rows(s.replica.Life, t))
	return rows, v.Head().Seq, err
}

// NamedRows is the store's, at a cut and within the snapshot's limit.
func (v *Snapshot) NamedRows(ctx context.Context, t *schema.Table, cut Cut) ([]NamedRow, error) {
	scan, err := v.Scan(ctx, Want{Table: t, Cut: cut})
	if err != nil {
		return nil, err
	}
	return namedRows(t, scan.stream())
}

func namedRows(t *schema.Table, stored compact.Stream) (rows []NamedRow, _ error) {
	for b, err := range stored {
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", t.Name, err)
		}
		for i := range b.Len() {
			row := make(NamedRow, len(t.Columns))
			for column := range row {
				row[column] = b.Vectors[column].At(i)
				row[column].Bytes = bytes.Clone(row[column].Bytes)
			}
			rows = append(rows, row)
		}
	}
	slices.SortFunc(rows, func(a, b NamedRow) int { return schema.Compare(a[0], b[0]) })
	return rows, nil
}

// EditNamedRows stores some rows and deletes others, as one upload. A name that is in both is stored.
// It gives ErrOvertaken if another server has changed the table since it was read.
func (s *Store) EditNamedRows(
	ctx context.Context, t *schema.Table, read schema.Seq, put []NamedRow, remove []string, audit ...AuditEntry,
) (Receipt, error) {
	return s.EditAndLog(ctx, t, read, put, remove, nil, audit...)
}

// EditAndLog is EditNamedRows for an upload that also adds rows to other system tables.
func (s *Store) EditAndLog(
	ctx context.Context, t *schema.Table, read schema.Seq, put []NamedRow, remove []string,
	logged map[*schema.Table]*schema.Batch, audit ...AuditEntry,
) (Receipt, error) {
	body := s.NewBody()
	body.AddInMemory(t.ID, NamedBatch(t, put, remove))
	tables := []*schema.Table{t}
	for other, rows := range logged {
		body.AddInMemory(other.ID, rows)
		tables = append(tables, other)
	}
	return s.Commit(ctx, Upload{Body: body, Tables: tables, Read: ReadAt{t: read}, Audit: audit})
}

// NamedBatch returns the rows of such an edit.
func NamedBatch(t *schema.Table, put []NamedRow, remove []string) *schema.Batch {
	batch := schema.NewBatch(t)
	for _, name := range remove {
		key := make(NamedRow, len(t.Columns))
		key[0] = schema.TextValue(name)
		batch.Append(key, true)
	}
	for _, row := range put {
		batch.Append(row, false)
	}
	return batch
}

// Written returns no less than the last upload with rows for a table, of those since the store was opened.
func (s *Store) Written(t *schema.Table) schema.Seq { return s.replica.Changed(t) }
