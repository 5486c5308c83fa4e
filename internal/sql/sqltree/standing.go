package sqltree

import (
	"cmp"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Standing is a query on one table whose answer follows from partial aggregates, which can be kept up as rows
// come and go. Its expressions have a group's keys as their inputs, and its measures as their aggregates.
type Standing struct {
	Summary
	Cells []*Scalar
	// Having may be nil.
	Having *Scalar
	Order  []SortKey
	// Limit is -1 if there is none.
	Limit, Offset int
	// Grouped is unset for a query of rows. Its keys are the columns that it uses, and a group stands for equal rows.
	Grouped bool
}

// Summary says which rows count, in which groups, and what is kept of them. Its expressions are of a row.
type Summary struct {
	// Table has the columns of Stored, then a sample's labels if Series is set, and then one for each of the Paths.
	Table, Stored, Series *schema.Table `json:"-"`
	Paths                 []HiddenPath
	// A row must pass Where, which reads only stored columns, and Test, which may be nil.
	Where schema.Predicate
	Test  *Scalar
	// Sliding is nil unless the rows must also be recent.
	Sliding *Sliding
	Keys    []*Scalar
	// Measures starts with count(*).
	Measures []Measure
}

// Sliding is the condition that a column is at least now(), less a Span of microseconds.
type Sliding struct {
	Column int
	Span   int64
}

// Outlasts reports whether an expiry takes none of the rows that count at an instant, or later.
func (s *Summary) Outlasts(e schema.Expiry, now time.Time) bool {
	return s.Sliding != nil && e.SparesFrom(s.Sliding.Column, now.UnixMicro()-s.Sliding.Span)
}

// Measure is an aggregate of the rows in which its arguments are not NULL. Only ArgMin and ArgMax have a By.
type Measure struct {
	Function Function
	Of, By   *Scalar
}

// The functions that only a Measure has.
const (
	VarSample     Function = "var_samp"
	VarPopulation Function = "var_pop"
	ArgMin        Function = "arg_min"
	ArgMax        Function = "arg_max"
)

var (
	variances  = map[string]Function{"variance": VarSample, "var_samp": VarSample, "var_pop": VarPopulation}
	deviations = map[string]Function{"stddev": VarSample, "stddev_samp": VarSample, "stddev_pop": VarPopulation}
	argChoices = map[string]Function{
		"arg_min": ArgMin, "argmin": ArgMin, "min_by": ArgMin, "arg_max": ArgMax, "argmax": ArgMax, "max_by": ArgMax,
	}
)

// Type returns that of its result.
func (m Measure) Type() schema.Type {
	switch {
	case m.Function == Count:
		return schema.BigInt
	case m.Function == Avg:
		return schema.Double
	case m.Function == Sum && m.Of.Type.IsDecimal():
		wide, _ := schema.DecimalOf(exactDigits, m.Of.Type.Scale())
		return wide
	}
	return m.Of.Type
}

// SortKey is an expression of ORDER BY. The Ordering's Item is not used.
type SortKey struct {
	*Scalar
	Ordering
}

// ErrNotStanding is for a query that is not a plain SELECT from one table.
var ErrNotStanding = errors.New("it is not a plain SELECT from one table")

var errExpression = errors.New("it has a function, a cast or a type that only the engine can compute with")

type standingReader struct {
	Standing
	series  *seriesReader
	planner *planner
	names   *names
	// list is the select list, with its star spelled out. aliased has those of its Cells that have an alias.
	list    []node
	aliased map[string]*Scalar
	// inHaving is set while that is read.
	inHaving bool
}

// Standing compiles the query, or says why it cannot be. It takes for granted that the engine accepts the query.
func (t *Tree) Standing(table func(string) *schema.Table, params []schema.Value) (*Standing, error) {
	n, from := t.root, t.root.child("from_table")
	if n.text("type") != "SELECT_NODE" || len(t.Tables) != 1 || t.UsesSeq || table(t.Tables[0]).IsSystem() ||
		!n.only("modifiers", "cte_map", "select_list", "from_table", "where_clause", "aggregate_handling",
			"group_expressions", "group_sets", "having") ||
		len(n.child("cte_map").list("map")) > 0 || !isPlainTable(from) || !(selection{node: n}).plainGroups() {
		return nil, ErrNotStanding
	}
	r := &standingReader{aliased: map[string]*Scalar{}}
	r.Limit, r.Measures = -1, []Measure{{Function: Count}}
	if !r.readFrom(t, table(t.Tables[0]), params) {
		return nil, errExpression
	}
	for _, step := range []func(node) error{r.readWhere, r.readKeys, r.readCells, r.readModifiers} {
		if err := step(r.series.root); err != nil {
			return nil, err
		}
	}
	return new(r.Standing), r.planner.err // a copy, which does not keep the tree alive
}

func (r *standingReader) readFrom(t *Tree, named *schema.Table, params []schema.Value) bool {
	r.Table, r.Stored = named, named
	if named.Parts != nil {
		r.Table, r.Stored, r.Series = named.Parts.Samples.Clone(), named.Parts.Samples, named.Parts.Series
		r.Table.Columns = append(r.Table.Columns, r.Series.Columns[schema.SeriesLabels])
	}
	from := t.root.child("from_table")
	r.series = &seriesReader{Series: Series{Table: r.Table, root: t.root, alias: schema.FoldCase(aliasOf(from))}}
	if t.UsesPaths && !r.series.addPaths() || r.Series != nil && len(r.Stored.Columns) > len(schema.Samples.Columns) {
		return false
	}
	r.Table, r.Paths = r.series.Table, r.series.Paths
	environment := Environment{Table: func(string) *schema.Table { return r.Table }, Params: params}
	r.planner = &planner{Environment: environment, aliases: map[string]bool{}}
	r.names = &names{from: r.planner.from(from, site{})}
	for _, item := range r.series.root.children("select_list") {
		if !isWholeStar(item, r.series.alias) {
			r.list = append(r.list, item)
			continue
		}
		for _, c := range named.Visible() {
			r.list = append(r.list, columnNamed(c.Name))
		}
	}
	return true
}

func (r *standingReader) columnOf(n node) int {
	return r.Table.Find(columnName(n, r.Table, r.series.alias))
}

// ofRow compiles an expression of one row.
func (r *standingReader) ofRow(n node) *Scalar { return scalars{r.planner, r.rowLeaf}.compile(n) }

func (r *standingReader) rowLeaf(n node) *Scalar {
	if column := r.columnOf(n); column != schema.None {
		return &Scalar{Operator: OfInput, Type: r.Table.Columns[column].Type, Index: column}
	}
	if item := r.series.item(n); item.Function == Bucket {
		of := &Scalar{Operator: OfInput, Type: schema.Timestamp, Index: item.Column}
		return &Scalar{Operator: ToBucket, Type: of.Type, Operands: []*Scalar{of}, Bucket: &item}
	}
	p := r.planner.leaf(n, r.names)
	return keepIf(isPlain(p), &Scalar{Operator: Passes, Type: schema.Boolean, Test: &p})
}

func (r *standingReader) readWhere(root node) error {
	isDerived := func(ref schema.Ref) bool { return ref.Column >= len(r.Stored.Columns) }
	for _, n := range conjuncts(root.child("where_clause")) {
		if sliding := r.sliding(n); sliding != nil {
			if r.Sliding != nil {
				return errors.New("it has two conditions on now()")
			}
			r.Sliding = sliding
			continue
		}
		p := r.planner.predicate(n, r.names)
		if isPlain(p) && !slices.ContainsFunc(p.Refs(), isDerived) {
			r.Where.Terms = append(r.Where.Terms, p)
			continue
		}
		r.Test = comparing(schema.And, cmp.Or(r.Test, constantScalar(schema.BoolValue(true))), r.ofRow(n))
		if r.Test == nil && contains(n, func(n node) bool { return clockType(n) != "" }) {
			return errors.New("it uses now() otherwise than in time > now() - INTERVAL …")
		} else if r.Test == nil {
			return errExpression
		}
	}
	return nil
}

// sliding returns nil unless a condition is one.
func (r *standingReader) sliding(n node) *Sliding {
	op, left, right := comparisons[n.text("type")], n.child("left"), n.child("right")
	if op == schema.Lt || op == schema.Le {
		op, left, right = op.Mirror(), right, left
	}
	column := r.Stored.Find(columnName(left, r.Table, r.series.alias))
	span, ok := r.beforeNow(right)
	if !ok || op != schema.Gt && op != schema.Ge || !n.only("left", "right") ||
		column == schema.None || r.Stored.Columns[column].Type != schema.Timestamp {
		return nil
	}
	if op == schema.Gt {
		span--
	}
	return &Sliding{column, span}
}

// beforeNow returns by how much an expression is, if that is always the same in UTC.
func (r *standingReader) beforeNow(n node) (span int64, ok bool) {
	if clockType(n) == "TIMESTAMPTZ" && r.columnOf(n) == schema.None {
		return 0, columnPath(n) != nil || isCall(n, schema.FoldCase(n.name()), 0)
	}
	var by interval
	switch sign := signs[n.name()]; {
	case isCall(n, "ago", 1):
		if by, ok = intervalOf(n.arguments()[0]); !ok {
			by, ok = parseInterval(stringOf(n.arguments()[0]))
		}
	case sign != 0 && isOperator(n, n.name()):
		if span, ok = r.beforeNow(n.arguments()[0]); ok {
			by, ok = intervalOf(n.arguments()[1])
			by = by.times(-sign)
		}
	}
	span += by.nominal()
	return span, ok && by.months == 0 && max(span, -span) < longest/4
}

func (r *standingReader) readKeys(root node) error {
	byAll := selection{node: root}.groupsByAll()
	r.Grouped = len(root.list("group_sets")) > 0 || root.child("having") != nil ||
		slices.ContainsFunc(r.list, func(n node) bool { return contains(n, summarizes) })
	keys := root.children("group_expressions")
	for _, item := range r.list {
		if byAll && !contains(item, summarizes) && hasColumns(item) {
			keys = append(keys, item)
		}
	}
	for _, n := range keys {
		place := ordinal(n) - 1
		if r.columnOf(n) == schema.None && columnPath(n) != nil {
			place = r.aliasPlace(n)
		}
		if place >= 0 && place < len(r.list) {
			n = r.list[place]
		}
		key := r.ofRow(n)
		if key == nil || key.Type == schema.Double || !key.Type.Ordered() { // whose equal values differ in their bytes
			return errors.New("it is grouped by a DOUBLE, or by what only the engine can compute")
		}
		r.Keys = append(r.Keys, key)
	}
	r.Grouped = r.Grouped || len(r.Keys) > 0
	if !r.Grouped && r.Sliding == nil && (!r.Stored.Keyed() || r.Stored.Windowed()) {
		return errors.New("it picks rows from all time; add a condition such as time > now() - INTERVAL 5 MINUTE")
	}
	return nil
}

// aliasPlace returns that of the one item of the select list that has a name as its alias, or -1.
func (r *standingReader) aliasPlace(name node) int {
	has := func(item node) bool {
		return slices.Equal(columnPath(name), []string{schema.FoldCase(item.text("alias"))})
	}
	place := slices.IndexFunc(r.list, has)
	if slices.ContainsFunc(r.list[place+1:], has) {
		return -1
	}
	return place
}

// ofGroup compiles an expression of a group.
func (r *standingReader) ofGroup(n node) *Scalar { return scalars{r.planner, r.groupLeaf}.compile(n) }

func (r *standingReader) groupLeaf(n node) *Scalar {
	if summarizes(n) {
		return r.aggregate(n)
	}
	e := r.ofRow(n)
	if e != nil && (!r.inHaving || !contains(n, r.hidesColumn)) {
		key := r.keyPlace(e)
		if key < 0 && !r.Grouped && len(e.Inputs()) > 0 {
			key, r.Keys = len(r.Keys), append(r.Keys, e)
		}
		if key >= 0 {
			return &Scalar{Operator: OfInput, Type: e.Type, Index: key}
		}
	}
	// The engine takes a name for a column if it can, and then for an alias.
	if place := r.aliasPlace(n); place >= 0 {
		return r.aliased[columnPath(n)[0]]
	}
	return nil
}

func (r *standingReader) keyPlace(e *Scalar) int {
	return slices.IndexFunc(r.Keys, func(key *Scalar) bool { return reflect.DeepEqual(key, e) })
}

// hidesColumn reports whether a name is an alias, and no key. In HAVING it is then never taken for a column.
func (r *standingReader) hidesColumn(n node) bool {
	path := columnPath(n)
	return len(path) == 1 && r.aliased[path[0]] != nil && r.keyPlace(r.ofRow(n)) < 0
}

func (r *standingReader) aggregate(n node) *Scalar {
	name, filter, call := schema.FoldCase(n.name()), n.child("filter"), maps.Clone(n)
	delete(call, "filter")
	if !r.Grouped || !isPlainCall(call) {
		return nil
	}
	arguments := scalars{r.planner, r.rowLeaf}.each(n.arguments()...)
	m := Measure{Function: cmp.Or(functions[name], variances[name], deviations[name], argChoices[name])}
	switch {
	case m.Function == Count && len(arguments) == 0 && filter == nil:
		return r.measure(m)
	case m.Function == Count && len(arguments) == 0:
		m.Of = constantScalar(schema.BoolValue(true))
	case argChoices[name] != "" && len(arguments) == 2:
		m.Of, m.By = arguments[0], arguments[1]
	case argChoices[name] == "" && len(arguments) == 1:
		m.Of = arguments[0]
	}
	if filter != nil {
		m.Of = choose(r.ofRow(filter), m.Of, constantScalar(schema.Value{}))
	}
	isWord := func(e *Scalar) bool { return e != nil && e.Type != schema.Null && !e.Type.HasBytes() }
	switch m.Function {
	case Count:
		return r.measureIf(m.Of != nil, m)
	case Min, Max:
		return r.measureIf(isWord(m.Of), m)
	case ArgMin, ArgMax:
		return r.measureIf(isWord(m.Of) && isWord(m.By), m)
	case Sum, Avg:
		return r.measureIf(isNumeric(m.Of), m)
	case VarSample, VarPopulation:
		m.Of = converted(m.Of, schema.Double)
		if deviations[name] != "" {
			return applying("sqrt", r.measureIf(m.Of != nil, m))
		}
		return r.measureIf(m.Of != nil, m)
	}
	return nil
}

func (r *standingReader) measureIf(ok bool, m Measure) *Scalar {
	if !ok {
		return nil
	}
	return r.measure(m)
}

func (r *standingReader) measure(m Measure) *Scalar {
	i := slices.IndexFunc(r.Measures, func(known Measure) bool { return reflect.DeepEqual(known, m) })
	if i < 0 {
		i, r.Measures = len(r.Measures), append(r.Measures, m)
	}
	return &Scalar{Operator: OfAggregate, Type: m.Type(), Index: i}
}

func (r *standingReader) readCells(root node) error {
	for _, item := range r.list {
		cell := r.ofGroup(item)
		if cell == nil || cell.Type == schema.Null {
			return errExpression
		}
		r.Cells, r.aliased[schema.FoldCase(item.text("alias"))] = append(r.Cells, cell), cell
	}
	if having := root.child("having"); having != nil {
		r.inHaving = true
		r.Having, r.inHaving = r.ofGroup(having), false
		if r.Having == nil || r.Having.Type != schema.Boolean {
			return errExpression
		}
	}
	return nil
}

func (r *standingReader) readModifiers(root node) error {
	for _, n := range root.children("modifiers") {
		var ok bool
		switch n.text("type") {
		case "ORDER_MODIFIER":
			ok = n.only("orders") && all(n.children("orders"), r.addSortKey)
		case "LIMIT_MODIFIER":
			ok = n.only("limit", "offset", "limit_type") && n.text("limit_type") == "ROW_COUNT" &&
				readCount(n.child("limit"), &r.Limit) && readCount(n.child("offset"), &r.Offset)
		}
		if !ok {
			return errors.New("it has DISTINCT, or an ORDER BY or a LIMIT that only the engine can follow")
		}
	}
	return nil
}

// readCount leaves a count as it is if there is no expression.
func readCount(n node, count *int) bool {
	value, err := strconv.ParseUint(n.child("literal").text("text"), 10, 30)
	if err == nil {
		*count = int(value)
	}
	return n == nil || err == nil && n.child("literal").text("kind") == "INTEGER"
}

func (r *standingReader) addSortKey(by node) bool {
	n, key := by.child("expression"), SortKey{Ordering: Ordering{
		Descending: by.text("type") == "DESCENDING", NullsFirst: by.text("null_order") == "NULLS FIRST",
	}}
	switch place := max(ordinal(n)-1, r.aliasPlace(n)); {
	case place >= 0 && place < len(r.Cells):
		key.Scalar = r.Cells[place]
	case len(columnPath(n)) == 1 && r.aliased[columnPath(n)[0]] != nil: // two items have that alias
	case n.text("class") != "CONSTANT" && n.text("class") != "PARAMETER":
		key.Scalar = r.ofGroup(n)
	}
	r.Order = append(r.Order, key)
	return key.Scalar != nil && key.Type.Ordered() && by.only("null_order", "expression")
}
