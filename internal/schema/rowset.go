package schema

// Rowset is rows that are made as they are read, with no file between.
type Rowset struct {
	Columns []Column
	Len     int
	Row     RowFunc
	// Page takes the place of Row for rows that have to be read first.
	// It returns a function for row i and those after it, up to end.
	Page func(i int) (row RowFunc, end int, err error)
}

// RowFunc fills in row i, for each i below a rowset's Len, or reports false to leave it out.
// It may reuse the cells' bytes, and is called from several goroutines.
type RowFunc func(i int, cells []Value) bool
