package tablefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/fulltext"
)

// A file's text index lies between its row groups, where other readers do not look.
// So it has the file's checksum, and its life.
const textKey = "hitherto.text"

// textFooter is the value of textKey.
type textFooter struct {
	Rules    string             `json:"rules"`
	Column   int                `json:"column"`
	Segments []fulltext.Segment `json:"segments"`
}

func readTextFooter(file *parquet.File) (footer textFooter, err error) {
	if value, found := file.Lookup(textKey); found {
		err = json.Unmarshal([]byte(value), &footer)
	}
	return footer, err
}

func indexName(t *schema.Table) string { return fmt.Sprint(t.Text[0], " ", fulltext.Rules) }

// LacksIndex reports whether the table wants a text index that the file does not have.
func (f File) LacksIndex(t *schema.Table) bool {
	return len(t.Text) > 0 && f.Traits.Index != indexName(t)
}

type indexer struct {
	working sync.WaitGroup
	footer  textFooter
	builder fulltext.Builder
	// finished has the bytes of the footer's last segments, which are yet to get their places.
	finished [][]byte
}

func newIndexer(column int) *indexer {
	return &indexer{footer: textFooter{Rules: fulltext.Rules, Column: column}}
}

// add indexes the file's rows from first on.
func (x *indexer) add(b *schema.Batch, first int64) {
	v := &b.Vectors[x.footer.Column]
	for i := range v.Ends {
		if !v.IsNull(i) {
			x.builder.Add(uint32(first)+uint32(i), v.Bytes(i))
		}
		if x.builder.Full() {
			x.endSegment()
		}
	}
}

func (x *indexer) endSegment() {
	if data, segment := x.builder.Finish(); len(data) > 0 {
		x.finished, x.footer.Segments = append(x.finished, data), append(x.footer.Segments, segment)
	}
}

func (x *indexer) put(w *Writer) {
	x.working.Wait()
	for i, data := range x.finished {
		x.footer.Segments[len(x.footer.Segments)-len(x.finished)+i].Offset = w.offset()
		w.put(data)
	}
	x.finished = nil
}

func (x *indexer) finish(w *Writer) format.KeyValue {
	x.endSegment()
	x.put(w)
	value, err := json.Marshal(x.footer)
	w.err = errors.Join(w.err, err)
	return format.KeyValue{Key: textKey, Value: string(value)}
}

// textIndex has no Index if the file has none that this release can use.
type textIndex struct {
	*fulltext.Index
	column int
}

func (f *openFile) textIndex() (*textIndex, error) {
	return f.text.get(f.cache, func() (*textIndex, int, error) {
		footer, err := readTextFooter(f.parquet)
		if err != nil || footer.Rules != fulltext.Rules {
			return &textIndex{}, 0, err
		}
		index, size, err := fulltext.Open(f.file, f.rows, footer.Segments)
		return &textIndex{index, footer.Column}, size, err
	})
}

// Matching returns the rows of a file whose text in a column matches, or nil if there is no index to tell.
func (d *Dir) Matching(file *File, column int, q *fulltext.Query) (rows bitset.Set, err error) {
	f, err := d.openForSearch(file)
	if err != nil {
		return nil, err
	}
	defer f.close()
	index, err := f.textIndex()
	if err == nil && index.Index != nil && index.column == column {
		rows, err = index.Search(q)
	}
	if err != nil {
		return nil, fmt.Errorf("table file %s: %w", file.Name, err)
	}
	return rows, nil
}

// ReadRows appends some rows of a file to the listed vectors of a batch.
func (s *Search) ReadRows(file *File, rows bitset.Set, b *schema.Batch, vectors []int) error {
	f, err := s.open(file)
	if err != nil {
		return err
	}
	list := slices.AppendSeq(make([]int64, 0, rows.Len()), rows.All())
	for _, vector := range vectors {
		if column, stored := f.column(s.table, vector); !stored {
			b.Vectors[vector].AppendRepeated(s.table.Columns[vector].Unstored(), len(list))
		} else if err := f.pick(&b.Vectors[vector], room(b, &b.Vectors[vector]), column, list, &s.scratch); err != nil {
			return err
		}
	}
	return nil
}
