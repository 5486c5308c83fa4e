package series

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltree"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// maxLabels is how many series' labels a deriver remembers.
const maxLabels = 1 << 14

// deriver gives rows the columns of a Summary that are not stored: a sample's labels, and JSON paths.
type deriver struct {
	*sqltree.Summary
	columns []int
	// labels returns those of a series, by its key. They never change, and known has some.
	labels func(schema.Key) ([]byte, error)
	known  map[string][]byte
}

// newDeriver returns nil if there is nothing to derive. It also lists the stored columns that the Summary reads.
func newDeriver(s *sqltree.Summary, labels func(schema.Key) ([]byte, error)) (_ *deriver, columns []int) {
	columns = s.Test.Inputs()
	for _, key := range s.Keys {
		columns = append(columns, key.Inputs()...)
	}
	for _, m := range s.Measures {
		columns = slices.Concat(columns, m.Of.Inputs(), m.By.Inputs())
	}
	for _, ref := range s.Where.Refs() {
		columns = append(columns, ref.Column)
	}
	for _, path := range s.Paths {
		columns = append(columns, path.Column)
	}
	if s.Sliding != nil {
		columns = append(columns, s.Sliding.Column)
	}
	if s.Series != nil {
		columns = append(columns, s.Series.Key...)
	}
	slices.Sort(columns)
	columns = slices.DeleteFunc(slices.Compact(columns), func(c int) bool { return c >= len(s.Stored.Columns) })
	if s.Table == s.Stored || len(s.Table.Columns) == len(s.Stored.Columns) {
		return nil, columns
	}
	return &deriver{Summary: s, columns: columns, labels: labels, known: map[string][]byte{}}, columns
}

// derive returns a batch that has just some rows of another, with those columns too.
func (d *deriver) derive(from *schema.Batch, rows []int32) (b *schema.Batch, err error) {
	b = schema.NewBatch(d.Table)
	for _, column := range d.columns {
		b.Vectors[column].AppendRows(&from.Vectors[column], rows)
	}
	if d.Series != nil {
		err = d.addLabels(b, len(rows))
	}
	derived := b.Columns()[len(d.Table.Columns)-len(d.Paths):]
	for i := 0; i < len(d.Paths) && err == nil; i++ {
		path := tablefile.PathColumn{Keys: d.Paths[i].Keys, Type: d.Paths[i].Wanted.Type()}
		if derived[i], err = path.Extract(&b.Vectors[d.Paths[i].Column]); err != nil {
			err = errValue
		}
	}
	return b, err
}

func (d *deriver) addLabels(b *schema.Batch, rows int) (err error) {
	var key []byte
	for row := range rows {
		key = key[:0]
		for _, column := range d.Series.Key {
			key = b.Vectors[column].AppendKey(key, row)
		}
		labels, known := d.known[string(key)]
		if !known {
			if labels, err = d.labels(d.Series.SortOrder().Key(b, row)); err != nil {
				return err
			}
			if len(d.known) >= maxLabels {
				clear(d.known)
			}
			d.known[string(key)] = labels
		}
		b.Vectors[len(d.Stored.Columns)].Append(schema.Value{Type: schema.JSON, Bytes: labels})
	}
	return nil
}
