package schema

// Rowset is rows that are made as they are read, with no file between.
type Rowset struct {
	Columns []Column
	Len     int
	Row     RowFunc
	// Read takes the place of Row for rows that are stored by columns. It returns some columns of the rows
	// from one up to end, which is at most to. It may leave rows out, and is called from several goroutines.
	Read func(from, to int, columns []int) (page []Vector, end int, err error)
}

// RowFunc fills in row i, for each i below a rowset's Len, or reports false to leave it out.
// It may reuse the cells' bytes, and is called from several goroutines.
type RowFunc func(i int, cells []Value) bool
