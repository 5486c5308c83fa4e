package schema

// ExpiredTable returns the name of the table in which a materialized view keeps the totals of rows that have expired.
func ExpiredTable(view string) string { return view + "_expired" }

// Outliving returns the tables that have the totals of a table's expired rows, by their ids.
func (s Tables) Outliving(t *Table) []*Table {
	var outliving []*Table
	for _, other := range s.all {
		if other.Outlives != "" && FoldCase(other.Outlives) == FoldCase(t.Name) {
			outliving = append(outliving, other)
		}
	}
	return outliving
}
