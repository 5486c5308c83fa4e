package tablefile

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Groups returns the spans of those of a file's row groups that may have values in some domains, by column.
func (d *Dir) Groups(t *schema.Table, file *File, domains map[int]schema.Domain) (spans []Span, _ error) {
	f, err := d.openForSearch(file)
	if err != nil {
		return nil, err
	}
	defer f.close()
	for g, group := range f.parquet.Metadata().RowGroups {
		wanted := true
		for column, domain := range domains {
			if column >= f.columns {
				continue
			}
			statistics, kind := &group.Columns[column].MetaData.Statistics, t.Columns[column].Type
			wanted = wanted && domain.Meets(schema.Domain{Null: statistics.NullCount > 0, Intervals: []schema.Interval{
				{Low: boundOf(statistics.MinValue, kind), High: boundOf(statistics.MaxValue, kind)},
			}})
		}
		if wanted {
			spans = append(spans, Span{f.groupStarts[g], f.groupStarts[g+1]})
		}
	}
	return spans, nil
}

// boundOf reads one of a chunk's statistics. It is NULL if there is none.
func boundOf(stored []byte, t schema.Type) schema.Value {
	switch {
	case len(stored) > 0 && len(stored) == plainSize(t):
		v := schema.Value{Type: t}
		setPlain(&v, stored)
		return v
	case len(stored) > 0 && (t == schema.Text || t == schema.Bytea):
		return schema.Value{Type: t, Bytes: stored}
	case len(stored) == 8 && !t.HasBytes():
		return schema.Value{Type: t, Word: int64(binary.LittleEndian.Uint64(stored))}
	}
	return schema.Value{}
}

// ReadGroup yields the rows of a span that starts with a row group, with only some of the table's columns.
// Those past its own are paths, which the file must have. It goes past the cache, which a scan would only empty.
func (d *Dir) ReadGroup(
	t *schema.Table, file *File, group Span, columns []int, paths ...PathColumn,
) iter.Seq2[Page, error] {
	return func(yield func(Page, error) bool) {
		f, err := d.openForSearch(file)
		if err != nil {
			yield(Page{}, err)
			return
		}
		defer f.close()
		r := &Reader{file: f, columns: make([]columnReader, len(f.pages))}
		page, step := Page{Batch: schema.NewBatch(t)}, min(pageRows, 1+file.Rows*2*readBytes/max(1, file.RawBytes))
		places := slices.Clone(columns)
		page.Vectors = page.Columns()
		for _, p := range paths {
			page.Vectors = append(page.Vectors, schema.Vector{Type: p.Type})
		}
		for i, column := range columns {
			if column >= len(t.Columns) {
				p := paths[column-len(t.Columns)]
				leaf, _ := f.parquet.Schema().Lookup(p.path().Column(file.Traits.Paths[p.path()]))
				places[i] = leaf.ColumnIndex
			} else if _, stored := f.column(t, column); !stored {
				places[i] = schema.None
			}
		}
		for page.First = group.From; page.First < group.To; page.First += step {
			page.Reset()
			page.Rows = int(min(step, group.To-page.First))
			for i, column := range columns {
				if v := &page.Vectors[column]; places[i] == schema.None {
					v.AppendRepeated(t.Columns[column].Unstored(), page.Rows)
				} else if err := r.readFrom(v, places[i], page.First, page.Rows); err != nil {
					yield(page, fmt.Errorf("table file %s: %w", file.Name, err))
					return
				}
			}
			if !yield(page, nil) {
				return
			}
		}
	}
}

// Page is so many Rows from the First on. Only some of its vectors are filled.
type Page struct {
	*schema.Batch
	First int64
	Rows  int
}

// readFrom is read for a reader that starts at a row group.
func (r *Reader) readFrom(v *schema.Vector, column int, row int64, rows int) error {
	if c := &r.columns[column]; c.pages == nil {
		table, err := r.file.pageTable(column)
		if err != nil {
			return err
		}
		c.pages = (*table)[table.find(row):]
	}
	return r.read(v, column, rows)
}
