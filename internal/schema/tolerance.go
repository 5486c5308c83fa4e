package schema

// ToleranceName is that of a JSON column in which a row says how far its source's readings may have moved from its own
// numbers, such as {"temp": 0.5}. A null stands for any amount. Being part of the row, it is right at every snapshot.
const ToleranceName = "_tolerance"

// ToleranceColumn returns the table's, or None.
func (t *Table) ToleranceColumn() int {
	column := t.Find(ToleranceName)
	if column == None || t.Columns[column].Type != JSON {
		return None
	}
	return column
}

// AddToleranceSQL returns the statement that gives a table one. Unlike any other ALTER, a writer may send it.
func AddToleranceSQL(table string) string {
	return "ALTER TABLE " + QuoteName(table) + " ADD COLUMN IF NOT EXISTS " + ToleranceName + " JSON"
}

// IsReading reports whether a column holds numbers that can have a tolerance.
func (t *Table) IsReading(column int) bool {
	c := t.Columns[column]
	return !c.Dropped && !t.Identifies(column) && (c.Type == BigInt || c.Type == Double || c.Type.IsDecimal())
}
