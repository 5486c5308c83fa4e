package schema

// Last stands for those of a table's rows that have the greatest time of their series, and those that have no time.
type Last struct {
	// Series lists the columns in which the rows of one are equal.
	Series []int
	// Values lists columns whose last value is wanted. Rows in which one is NULL count as another series.
	Values []int
}
