package tablefile

import (
	"sort"

	"github.com/hitherto-db/hitherto/internal/base/gallop"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Locate calls found with each of a file's rows whose key is that of one of some rows of a batch.
// The batch's first vectors are the columns of the table's order, and the rows ascend by those.
// With sorted, the file is in that order too, and only the extents that may have a key are read.
func (s *Search) Locate(
	file *File, sorted bool, wanted *schema.Batch, rows []int32, found func(row int64, wanted int32),
) error {
	if len(rows) == 0 {
		return nil
	}
	f, err := s.open(file)
	if err != nil {
		return err
	}
	order := make(schema.Order, len(s.order))
	for i := range order {
		order[i] = i
	}
	if !sorted {
		return s.locateByScan(f, order, wanted, rows, found)
	}
	// Where most extents have a key, to read on is quicker than to look for each.
	dense := int64(len(rows))*extentRows > f.rows
	for next := int64(0); len(rows) > 0 && next < f.rows; {
		start, end := next, min(next+readRows, f.rows)
		if !dense {
			if start, end, err = s.extentOfKey(f, order.Key(wanted, int(rows[0])), true); err != nil {
				return err
			}
		}
		if end <= next { // the key is before the file, or between two extents
			rows = rows[1:]
			continue
		}
		stretch, err := s.readKeys(f, start, end)
		if err != nil {
			return err
		}
		stored, n := &schema.Batch{Vectors: stretch}, stretch.len()
		for at := 0; len(rows) > 0; rows = rows[1:] {
			c := -1
			at = gallop.Search(at, n, func(i int) bool { return order.Compare(stored, i, wanted, int(rows[0])) < 0 })
			if at < n {
				c = order.Compare(stored, at, wanted, int(rows[0]))
			}
			if c < 0 {
				break
			} else if c == 0 {
				found(start+int64(at), rows[0])
			}
		}
		next = end
	}
	return nil
}

func (s *Search) locateByScan(
	f *openFile, order schema.Order, wanted *schema.Batch, rows []int32, found func(int64, int32),
) error {
	for start := int64(0); start < f.rows; start += readRows {
		stretch, err := s.readKeys(f, start, min(start+readRows, f.rows))
		if err != nil {
			return err
		}
		stored := &schema.Batch{Vectors: stretch}
		for row := range stretch.len() {
			i, equal := sort.Find(len(rows), func(i int) int {
				return order.Compare(stored, row, wanted, int(rows[i]))
			})
			if equal {
				found(start+int64(row), rows[i])
			}
		}
	}
	return nil
}
