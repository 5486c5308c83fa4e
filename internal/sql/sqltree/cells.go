package sqltree

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const maxExponent = 8

var (
	operators = map[string]Operator{"+": Add, "-": Subtract, "*": Multiply, "/": Divide}
	powers    = strings.Fields(`^ ** pow power`)
	// mathFunctions, like the pureFunctions, are known not to be aggregates.
	mathFunctions = append(strings.Fields(`pi exp ln log log2 log10 sqrt cbrt sin cos tan radians degrees
		year month day hour minute second dayofweek week epoch date_part sign least greatest`), powers...)
)

// measure returns the column that an expression is, if that is a number whose change moves no term.
func (c *compiler) measure(n node) (Input, bool) {
	input, ok := c.column(n)
	if !ok {
		return input, false
	}
	o := c.Occurrences[input.Occurrence]
	kind := o.Table.Columns[input.Column].Type
	return input, (kind == schema.BigInt || kind == schema.Double) &&
		!slices.Contains(o.Table.Key, input.Column) && !slices.Contains(o.Deciding, input.Column)
}

func (c *compiler) column(n node) (Input, bool) {
	ref := c.names.column(n)
	if ref == nil || !slices.Contains(c.sites, ref.Occurrence) {
		return Input{}, false
	}
	return Input{Ref: schema.Ref{Occurrence: slices.Index(c.sites, ref.Occurrence), Column: ref.Column}}, true
}

func (c *compiler) isMeasure(n node) bool {
	_, is := c.measure(n)
	return is
}

func hasColumns(n node) (has bool) {
	walk(n, func(n node) { has = has || n.text("class") == "COLUMN_REF" })
	return has
}

func (c *compiler) compileCells() {
	list := c.root.children("select_list")
	c.Grouped = len(c.root.list("group_sets")) > 0 || (selection{node: c.root}).groupsByAll() ||
		slices.ContainsFunc(list, func(n node) bool { return contains(n, isAggregate) })
	c.Cells = make([]*Expr, len(list))
	isStatic := func(item node) bool {
		return c.Grouped && !contains(item, isAggregate) || !c.Grouped && !contains(item, c.isMeasure)
	}
	// The static columns come first, since what they use is no measure in the others.
	static := make([]bool, len(list))
	for i, item := range list {
		if static[i] = isStatic(item); static[i] {
			c.statics = append(c.statics, item)
			c.markDeciding(item)
		}
	}
	for i, item := range list {
		switch {
		case static[i]:
		case c.Grouped:
			c.Cells[i] = c.compile(item, c.outerLeaf)
		default:
			c.Cells[i] = c.aggregate(Sum, c.compile(item, c.innerLeaf))
		}
	}
}

// compile turns arithmetic into an Expr, down to the parts for which leaf returns one.
func (c *compiler) compile(n node, leaf func(node) *Expr) *Expr {
	e := leaf(n)
	if e != nil || !c.step() {
		return e
	}
	name, operands := schema.FoldCase(n.name()), n.arguments()
	operator, isOperator := operators[name]
	switch {
	case castsToDouble(n):
		return c.compile(n.child("child"), leaf)
	case !isPlainCall(n):
	case isOperator && len(operands) == 2:
		return &Expr{
			Operator: operator, Left: c.compile(operands[0], leaf), Right: c.compile(operands[1], leaf),
			Exact: !contains(n, c.isFloat),
		}
	case name == "-" && len(operands) == 1:
		return &Expr{Operator: Negate, Left: c.compile(operands[0], leaf)}
	case slices.Contains(powers, name) && len(operands) == 2 && ordinal(operands[1]) >= 1 &&
		ordinal(operands[1]) <= maxExponent:
		return &Expr{Operator: Power, Left: c.compile(operands[0], leaf), Index: ordinal(operands[1])}
	}
	c.refuse("it computes with more than + - * /, whole powers, and plain sum, avg, count, min and max")
	return nil
}

func castsToDouble(n node) bool {
	return n.text("type") == "OPERATOR_CAST" &&
		slices.Contains([]string{"double", "float8"}, schema.FoldCase(n.child("type_expr").name()))
}

// isFloat reports whether an expression is certainly a DOUBLE, and so makes one of the arithmetic around it.
func (c *compiler) isFloat(n node) bool {
	if input, ok := c.column(n); ok {
		return c.Occurrences[input.Occurrence].Table.Columns[input.Column].Type == schema.Double
	}
	name := schema.FoldCase(n.name())
	return castsToDouble(n) || name == "/" || slices.Contains(powers, name) || functions[name] == Avg
}

func isPlainCall(n node) bool {
	return n.text("class") == "FUNCTION" &&
		n.only("function_name", "qualified_name", "arguments", "is_operator", "order_bys") &&
		len(n.child("order_bys").list("orders")) == 0 &&
		!slices.ContainsFunc(n.children("arguments"), func(a node) bool { return a.text("name") != "" })
}

func mayAggregate(n node) bool {
	name := schema.FoldCase(n.name())
	return n.text("class") == "FUNCTION" && !slices.Contains(pureFunctions, name) &&
		!slices.Contains(mathFunctions, name)
}

// outerLeaf takes an aggregate, or what is the same for all groups.
func (c *compiler) outerLeaf(n node) *Expr {
	function, arguments := functions[schema.FoldCase(n.name())], n.arguments()
	switch {
	case !hasColumns(n) && !contains(n, mayAggregate):
		return c.constantInput(n)
	case function == "" || !isPlainCall(n) || len(arguments) > 1 || len(arguments) == 0 && function != Count:
		return nil
	case len(arguments) == 0:
		return c.aggregate(Count, nil)
	}
	argument := arguments[0]
	// To count a column, it is enough to know where it is NULL.
	input, ok := c.column(argument)
	if ok && function == Count {
		return c.aggregate(Count, c.input(input))
	}
	return c.aggregate(function, c.compile(argument, c.innerLeaf))
}

// innerLeaf takes a measure, or what has none.
func (c *compiler) innerLeaf(n node) *Expr {
	if input, ok := c.measure(n); ok {
		return c.input(input)
	}
	if contains(n, c.isMeasure) {
		return nil
	}
	c.markDeciding(n)
	return c.constantInput(n)
}

func (c *compiler) input(input Input) *Expr {
	i := slices.Index(c.Inputs, input)
	if i < 0 || input.Constant {
		i, c.Inputs = len(c.Inputs), append(c.Inputs, input)
	}
	return &Expr{Operator: OfInput, Index: i}
}

func (c *compiler) constantInput(n node) *Expr {
	c.constants = append(c.constants, n)
	return c.input(Input{Constant: true})
}

func (c *compiler) aggregate(function Function, of *Expr) *Expr {
	c.Aggregates = append(c.Aggregates, Aggregate{function, of})
	return &Expr{Operator: OfAggregate, Index: len(c.Aggregates) - 1}
}

func calling(function string, arguments ...node) node {
	list := make([]any, len(arguments))
	for i, argument := range arguments {
		list[i] = map[string]any{"name": "", "expression": map[string]any(unnamed(argument))}
	}
	return node{
		"class": "FUNCTION", "type": "FUNCTION", "function_name": function,
		"qualified_name": map[string]any{"path": []any{function}},
		"arguments":      list, "order_bys": map[string]any{"type": "ORDER_MODIFIER", "orders": []any{}},
	}
}

// unnamed keeps an alias from taking the place of a column.
func unnamed(n node) node {
	n = maps.Clone(n)
	n["alias"] = ""
	return n
}

// stored returns a column in the form in which it can be read as a schema.Value.
func (c *compiler) stored(occurrence, column int) node {
	definition := c.Occurrences[occurrence].Table.Columns[column]
	ref := node{
		"class": "COLUMN_REF", "type": "COLUMN_REF",
		"column_names": []any{c.Query.Occurrences[c.sites[occurrence]].Alias, definition.Name},
	}
	if definition.Type == schema.Boolean {
		return casting(ref, "BIGINT")
	}
	return ref
}

func (c *compiler) listing(unparse func([]byte) (string, error)) (string, error) {
	items := slices.Clone(c.statics)
	for i, o := range c.Occurrences {
		for _, column := range o.Table.Key {
			items = append(items, c.stored(i, column))
		}
	}
	constants := c.constants
	for _, input := range c.Inputs {
		if input.Constant {
			items, constants = append(items, casting(unnamed(constants[0]), "DOUBLE")), constants[1:]
		} else {
			items = append(items, c.stored(input.Occurrence, input.Column))
		}
	}
	query := maps.Clone(c.root)
	query["modifiers"], query["group_expressions"], query["group_sets"], query["aggregate_handling"] =
		[]any{}, []any{}, []any{}, "STANDARD_HANDLING"
	list := make([]any, len(items))
	for i, item := range items {
		list[i] = map[string]any(unnamed(item))
	}
	query["select_list"] = list
	tree, err := json.Marshal(node{"statements": []node{{"node": query}}})
	if err != nil {
		return "", err
	}
	return unparse(tree)
}
