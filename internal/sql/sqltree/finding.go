package sqltree

import (
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Finding says how to look up the terms of an Arithmetic. A term is one row: that of the Values,
// and then all the columns of each occurrence. It passes their Filters, and is Equal in some pairs of its columns.
type Finding struct {
	// Values has the rows of the query's VALUES, or else one with no columns.
	Values [][]schema.Value
	// Starts has where the columns of each occurrence do, and then the width of a term.
	Starts []int
	Equal  [][2]int
	// Statics has the column for each static one of the answer, and Constants a DOUBLE for each constant input.
	Statics   []int
	Constants []*Scalar
}

// field is a column of a term, and the name of its item of FROM.
type field struct {
	item, name string
	at         int
	kind       schema.Type
}

type finder struct {
	*compiler
	found Finding
	// joined counts the occurrences so far.
	joined int
}

// finding returns nil unless the query joins its tables and at most one VALUES by equalities, and needs no sorting.
func (c *compiler) finding() *Finding {
	f := &finder{compiler: c}
	from := c.root.child("from_table")
	if len(c.root.child("cte_map").list("map")) > 0 || len(c.root.list("modifiers")) > 0 || !f.readValues(from) {
		return nil
	}
	if f.found.Values == nil {
		f.found.Values = [][]schema.Value{nil}
	}
	f.found.Starts = []int{len(f.found.Values[0])}
	for i, o := range c.Occurrences {
		f.found.Starts = append(f.found.Starts, f.found.Starts[i]+len(o.Table.Columns))
	}
	fields := f.fieldsOf(from)
	if fields == nil || !f.equate(c.conditions, fields) || !f.readCells(fields) {
		return nil
	}
	return new(f.found)
}

// readValues reports false if FROM has more than tables and one plain VALUES.
func (f *finder) readValues(n node) bool {
	if n.text("type") == "JOIN" {
		return f.readValues(n.child("left")) && f.readValues(n.child("right"))
	} else if n.text("type") == "BASE_TABLE" {
		return isPlainTable(n)
	}
	query := n.child("subquery").child("node")
	list, items := query.child("from_table"), query.children("select_list")
	if f.found.Values != nil || !n.only("subquery", "column_name_alias") || list.text("type") != "EXPRESSION_LIST" ||
		!list.only("values") || !query.only("cte_map", "select_list", "from_table", "aggregate_handling") ||
		(selection{node: query}).groupsByAll() || len(items) != 1 || !isWholeStar(items[0], "") {
		return false
	}
	for _, row := range list.list("values") {
		var values []schema.Value
		for cell := range nodesIn(row) {
			values = append(values, f.valueOf(cell))
		}
		f.found.Values = append(f.found.Values, values)
	}
	width := len(n.list("column_name_alias"))
	return all(f.found.Values, func(row []schema.Value) bool { return len(row) == width }) && f.unifyValues()
}

// valueOf returns a text, an integer or a float, and for anything else NULL.
func (f *finder) valueOf(n node) schema.Value {
	v, ok := f.parameter(n)
	if !ok {
		kinds := map[string]schema.Type{"STRING": schema.Text, "INTEGER": schema.BigInt, "NUMERIC": schema.Double}
		v, ok = f.literal(n, kinds[n.child("literal").text("kind")])
	}
	if !ok || v.Type != schema.Text && v.Type != schema.BigInt && v.Type != schema.Double {
		return schema.Value{}
	}
	return v
}

// unifyValues reports whether each column has only texts or only numbers, which it then gives one type.
func (f *finder) unifyValues() bool {
	rows := f.found.Values
	for column, first := range rows[0] {
		floats := slices.ContainsFunc(rows, func(row []schema.Value) bool { return row[column].Type == schema.Double })
		for _, row := range rows {
			v := &row[column]
			if v.IsNull() || v.Type.IsNumber() != first.Type.IsNumber() {
				return false
			} else if floats && v.Type == schema.BigInt {
				*v = schema.FloatValue(float64(v.Word))
			}
		}
	}
	return true
}

// fieldsOf returns those of a part of FROM, or nil if it joins by more than equalities.
func (f *finder) fieldsOf(n node) (fields []field) {
	alias := schema.FoldCase(aliasOf(n))
	switch n.text("type") {
	case "BASE_TABLE":
		for i, c := range f.Occurrences[f.joined].Table.Visible() {
			fields = append(fields, field{alias, schema.FoldCase(c.Name), f.found.Starts[f.joined] + i, c.Type})
		}
		f.joined++
		return fields
	case "SUBQUERY":
		for i, name := range n.texts("column_name_alias") {
			fields = append(fields, field{alias, schema.FoldCase(name), i, f.found.Values[0][i].Type})
		}
		return fields
	}
	left, right := f.fieldsOf(n.child("left")), f.fieldsOf(n.child("right"))
	fields = slices.Concat(left, right)
	using := all(n.texts("using_columns"), func(name string) bool {
		return f.equal(fieldNamed(columnNamed(name), left), fieldNamed(columnNamed(name), right))
	})
	if left == nil || right == nil || !using || !f.equate(conjuncts(n.child("condition")), fields) {
		return nil
	}
	return fields
}

// fieldNamed may take the first with a name: the engine allows several only where they are equal.
func fieldNamed(n node, fields []field) *field {
	path := columnPath(n)
	for i, own := range fields {
		if slices.Equal(path, []string{own.name}) || slices.Equal(path, []string{own.item, own.name}) {
			return &fields[i]
		}
	}
	return nil
}

func (f *finder) equate(conditions []node, fields []field) bool {
	return all(conditions, func(n node) bool {
		return n.text("type") == "COMPARE_EQUAL" && n.only("left", "right") &&
			f.equal(fieldNamed(n.child("left"), fields), fieldNamed(n.child("right"), fields))
	})
}

func (f *finder) equal(a, b *field) bool {
	if a == nil || b == nil || a.kind != b.kind || a.kind == schema.Double || !a.kind.Ordered() {
		return false
	}
	f.found.Equal = append(f.found.Equal, [2]int{min(a.at, b.at), max(a.at, b.at)})
	return true
}

func (f *finder) readCells(fields []field) bool {
	for _, n := range f.statics {
		// A DOUBLE of the VALUES may be a DECIMAL, which is written otherwise.
		own := fieldNamed(n, fields)
		if own == nil || own.kind == schema.Double && own.at < f.found.Starts[0] {
			return false
		}
		f.found.Statics = append(f.found.Statics, own.at)
	}
	ofTerm := scalars{f.planner, func(n node) *Scalar {
		if own := fieldNamed(n, fields); own != nil {
			return &Scalar{Operator: OfInput, Type: own.kind, Index: own.at}
		}
		return nil
	}}
	for _, n := range f.constants {
		f.found.Constants = append(f.found.Constants, converted(ofTerm.compile(n), schema.Double))
	}
	// The static columns have to be just what tells the groups apart.
	return !slices.Contains(f.found.Constants, nil) && all(f.root.children("group_expressions"), func(n node) bool {
		own := fieldNamed(n, fields)
		return ordinal(n) > 0 || own != nil && slices.Contains(f.found.Statics, own.at)
	})
}
