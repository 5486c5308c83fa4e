package sqltree

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Fit is how a SELECT can read a rollup in the place of its table.
//
// The rollup's keys keep the names of their columns, and its bucket that of its time. So the SELECT stays as it was
// written, but that its aggregates merge partial ones.
type Fit struct {
	*Rollup
	// Named is the table in the FROM, which for metrics is not the stored one. View is as for FitOptions.Rollups.
	Named *schema.Table
	View  string
	// Within is the SELECT's range of the bucket's time, which it leaves to whoever gives it the groups.
	// Whole is the part of that in which whole buckets serve. The rest has to be added up from the rows.
	Within, Whole schema.Predicate
	// Used has the places of the parts that it reads.
	Used []int

	g      *groupedBlock
	p      *planner
	edits  []Edit
	merged []mergedCall
	// from and to are the ends of Whole. The latter is outside.
	from, to int64
	zoned    bool
	// why is "" if it fits.
	why string
}

type mergedCall struct {
	call node
	sql  string
	// filters is set if the call's FILTER is left to the merge.
	filters bool
}

// FitOptions is what a fit depends on, besides the query.
type FitOptions struct {
	Environment
	Functions
	// Rollups returns those that may serve a mention of a stored table, the best first.
	// view is the one of those put into the query whose text has the mention, or "".
	Rollups func(table *schema.Table, view string) []*Rollup
}

// Fits returns one for each SELECT of the query that a rollup can serve.
func (t *Tree) Fits(options FitOptions) (fits []*Fit) {
	for _, b := range t.blocks {
		if f := t.fitBlock(b, options); f != nil {
			fits = append(fits, f)
		}
	}
	return fits
}

func (t *Tree) fitBlock(b *selectBlock, options FitOptions) *Fit {
	for _, mention := range b.tables {
		g := groupedBy(b, mention, options.Table, options.Functions)
		if g == nil {
			continue
		}
		view := t.viewWith(b.node)
		for _, r := range options.Rollups(g.stored(), view) {
			if f := r.fit(g, options.Environment); f.why == "" {
				f.View = view
				return f
			}
		}
	}
	return nil
}

// viewWith returns the folded name of the outermost WITH query that has a SELECT, or "".
func (t *Tree) viewWith(block node) (name string) {
	for _, entry := range t.root.child("cte_map").children("map") {
		walk(entry, func(n node) {
			if n.is(block) {
				name = schema.FoldCase(entry.text("key"))
			}
		})
	}
	return name
}

func (r *Rollup) fit(g *groupedBlock, environment Environment) *Fit {
	f := &Fit{Rollup: r, Named: g.table, g: g, from: math.MinInt64, to: math.MaxInt64}
	p, names := g.planner(environment)
	f.p = p
	if !g.hasGroups() {
		f.refuse("it has no GROUP BY and no aggregate, so it would be a copy of the table; use CREATE VIEW")
		return f
	}
	for _, column := range g.joinedBy() {
		f.useColumn(column)
	}
	f.filter(names)
	for _, n := range g.joins {
		f.cover(n, beforeGroups)
	}
	for _, n := range slices.Concat(g.children("select_list"), g.children("group_expressions")) {
		f.cover(n, inGroups)
	}
	f.cover(g.child("having"), inHaving)
	f.cover(g.child("qualify"), inGroups)
	for _, n := range g.children("modifiers") {
		if !isOrderByAll(n.children("orders")) {
			f.cover(n, asKey)
		}
	}
	if len(f.Used) == 0 { // it must read something
		f.use(f.Keys)
	}
	if f.from >= f.to {
		f.refuse("its range of time has no whole bucket")
	}
	if f.from > math.MinInt64 {
		f.Whole.Terms = append(f.Whole.Terms, schema.Against(f.timeRef(), schema.Ge, timeAt(f.from)))
	}
	if f.to < math.MaxInt64 {
		f.Whole.Terms = append(f.Whole.Terms, schema.Against(f.timeRef(), schema.Lt, timeAt(f.to)))
	}
	return f
}

func (f *Fit) timeRef() schema.Ref { return schema.Ref{Column: f.Parts[0].Column} }

func (f *Fit) refuse(format string, args ...any) { f.why = cmp.Or(f.why, fmt.Sprintf(format, args...)) }

func (f *Fit) use(place int) {
	if !slices.Contains(f.Used, place) {
		f.Used = append(f.Used, place)
	}
}

// hasColumn reports whether the rollup has a column as it is.
func (f *Fit) hasColumn(column int) bool {
	return column >= 0 && (f.keyOf(column) > 0 || f.keyOf(column) == 0 && f.Width <= 1)
}

func (f *Fit) useColumn(column int) {
	switch {
	case f.hasColumn(column):
		f.use(f.keyOf(column))
	case column == unclear:
		f.refuse(unclearColumn)
	default:
		f.refuse("it needs column %q outside its aggregates, and does not group by it", f.Table.Columns[column].Name)
	}
}

// filter takes the WHERE, which must have the rollup's own conditions.
func (f *Fit) filter(names *names) {
	missing := slices.Clone(f.conditions)
	for _, n := range conjuncts(f.g.child("where_clause")) {
		isIt := func(own node) bool { return f.g.isOwn(n) && sameExpression(own, f.g.bare(n)) }
		switch {
		case slices.ContainsFunc(f.conditions, isIt):
			missing = slices.DeleteFunc(missing, isIt)
			f.edits = append(f.edits, replacing(n, constantOf("BOOLEAN", "true")))
		case f.takeRange(n, names):
			// It stays for the sake of its parameters.
			always := operator("CONJUNCTION", "CONJUNCTION_OR", constantOf("BOOLEAN", "true"), n)
			f.edits = append(f.edits, replacing(n, always))
		default:
			f.cover(n, beforeGroups)
		}
	}
	if len(missing) > 0 {
		f.refuse("the rollup lacks some of its rows")
	}
}

// takeRange reports whether a condition only bounds the time that the buckets are of.
func (f *Fit) takeRange(n node, names *names) bool {
	isOther := func(inner node) bool {
		return inner.text("class") == "SUBQUERY" ||
			inner.text("class") == "COLUMN_REF" && !tellsTime(inner) && f.g.column(inner) != f.Parts[0].Column
	}
	if f.Width <= 1 || contains(n, isOther) {
		return false
	}
	p := f.p.predicate(f.g.bare(n), names)
	bounds := p.Terms
	if p.Op != schema.And {
		bounds = []schema.Predicate{p}
	}
	isBound := func(p schema.Predicate) bool {
		return slices.Contains([]schema.Op{schema.Gt, schema.Ge, schema.Lt, schema.Le}, p.Op) && p.Other == nil &&
			p.Column == f.timeRef() && !p.Values[0].IsNull() && max(p.Values[0].Word, -p.Values[0].Word) < 4*longest
	}
	if f.p.err != nil || len(bounds) == 0 || !all(bounds, isBound) {
		return false
	}
	for _, bound := range bounds {
		time := bound.Values[0].Word
		if bound.Op == schema.Gt || bound.Op == schema.Le {
			time++
		}
		if bound.Op == schema.Gt || bound.Op == schema.Ge {
			f.narrow(time, math.MaxInt64)
		} else {
			f.narrow(math.MinInt64, time)
		}
	}
	f.Within.Terms = append(f.Within.Terms, bounds...)
	return true
}

// narrow keeps to the buckets that are all from one time on, and before another.
func (f *Fit) narrow(from, to int64) {
	if f.use(0); from > math.MinInt64 {
		f.from = max(f.from, f.start(from+f.Width-1))
	}
	if to < math.MaxInt64 {
		f.to = min(f.to, f.start(to))
	}
}

// stage is where in a SELECT an expression stands.
type stage int

const (
	beforeGroups stage = iota
	inGroups
	// The engine takes a name for an alias, and not for a column that is no group, anywhere in HAVING,
	// and where it is a whole key of ORDER BY or DISTINCT ON.
	inHaving
	asKey
)

// cover makes an expression one of the rollup's parts.
func (f *Fit) cover(n node, at stage) {
	g := f.g
	switch class := n.text("class"); {
	case n == nil:
	case g.isAggregate(n):
		f.aggregate(n)
	case class == "STAR" || class == "POSITIONAL_REFERENCE":
		f.refuse("it must name its columns")
	case g.isVolatile(n):
		f.refuse("%s() can give another value each time", n.name())
	case class == "COLUMN_REF":
		column := g.column(n)
		if column != schema.None && (at < inHaving || !f.hidesColumn(n)) {
			f.useColumn(column)
		}
	case class == "SUBQUERY" && at != beforeGroups:
		f.refuse("it can have a subquery only in WHERE or ON")
	case class != "" && (at != inHaving || !contains(n, f.hidesColumn)) && f.coverWhole(n):
	case class == "SUBQUERY" || class == "LAMBDA": // whose names may be its own
		walk(n, func(inner node) {
			if column := g.column(inner); column != schema.None {
				f.useColumn(column)
			} else if g.isVolatile(inner) || class == "LAMBDA" && g.isAggregate(inner) {
				f.refuse("it cannot have %s() there", inner.name())
			}
		})
	default:
		if at == asKey && class != "" && class != "COLLATE" {
			at = inGroups
		}
		for _, inner := range n.inside() {
			f.cover(inner, at)
		}
	}
}

// hidesColumn reports whether a name is both an alias, and a column that the rollup lacks.
func (f *Fit) hidesColumn(n node) bool {
	column := f.g.column(n)
	if column == schema.None || f.hasColumn(column) {
		return false
	}
	return slices.ContainsFunc(f.g.children("select_list"), func(item node) bool {
		return slices.Equal(columnPath(n), []string{schema.FoldCase(item.text("alias"))})
	})
}

// coverWhole reports whether an expression is a key, or follows from the bucket.
// One that can be had from the keys that are columns is left to those, by which the SELECT may group.
func (f *Fit) coverWhole(n node) bool {
	lacking := func(inner node) bool { return f.g.column(inner) != schema.None && !f.hasColumn(f.g.column(inner)) }
	if !contains(n, lacking) {
		return false
	}
	if s, ok := f.stepsIn(f.g, f.p, n); ok {
		if f.use(0); s.zone != nil {
			f.zoned = true
			f.narrow(zonesFrom, zonesTo)
		}
		return true
	}
	// completeness() would work such a key out again, from the start of the bucket.
	hasTime := func(inner node) bool { return f.Width > 0 && f.g.column(inner) == f.Parts[0].Column }
	if !f.g.isOwn(n) || f.g.completes && contains(n, hasTime) {
		return false
	}
	place := f.expressionPlace(f.g.bare(n))
	if place >= 0 {
		f.use(place)
		f.edits = append(f.edits, replacing(n, columnNamed(f.Parts[place].Name)))
	}
	return place >= 0
}

func (f *Fit) aggregate(call node) {
	if isCall(call, CompletenessFunction, 0) { // which goes by the keys
		return
	}
	m, why := f.g.mergingOf(call)
	filter := call.child("filter")
	switch {
	case why == "" && (filter == nil || f.g.isOwn(filter)) && f.merge(call, m, f.g.bare(filter)):
	case why == "" && filter != nil && f.merge(call, m, nil):
		f.cover(filter, beforeGroups)
	case ignoresRepeats(call):
		before := f.why
		for _, inner := range call.inside() {
			f.cover(inner, beforeGroups)
		}
		if f.why != before {
			f.why = cmp.Or(why, f.why)
		}
	default:
		f.refuse("%s", cmp.Or(why, "the rollup lacks one of its aggregates"))
	}
}

// merge reports whether the rollup has the partial aggregates of a call, with a filter.
func (f *Fit) merge(call node, m merging, filter node) bool {
	var places []int
	for _, wanted := range m.partials {
		wanted.filter = filter
		places = append(places, slices.IndexFunc(f.partials, wanted.is))
	}
	if slices.Contains(places, -1) {
		return false
	}
	for i, place := range places {
		f.use(f.Keys + place)
		m.sql = strings.ReplaceAll(m.sql, "$"+strconv.Itoa(i+1), f.partialName(place))
	}
	f.merged = append(f.merged, mergedCall{call, m.sql, filter == nil && call.child("filter") != nil})
	return true
}

// FromRows returns the SQL of a part, for the rows that have no partials.
func (f *Fit) FromRows(place int) string {
	part := f.Parts[place]
	if place > 0 || !f.zoned {
		return part.SQL
	}
	time := schema.QuoteName(part.Name)
	return fmt.Sprintf("if(epoch_us(%s) BETWEEN %d AND %d, %s, %[1]s)", time, zonesFrom, zonesTo, part.SQL)
}

// Edits returns those after which the SELECT reads the rollup's groups from a table of some name.
func (f *Fit) Edits(engine Planner, name string) ([]Edit, error) {
	mention := maps.Clone(f.g.mention)
	mention["table_name"], mention["qualified_name"] = name, map[string]any{"path": []any{name}}
	edits := append(slices.Clone(f.edits), Edit{old: f.g.mention, replace: func(node) node {
		return withAlias(mention, aliasOf(f.g.mention))
	}})
	if len(f.merged) == 0 {
		return edits, nil
	}
	const hole = RollupPrefix + "filter"
	items := make([]string, len(f.merged))
	for i, m := range f.merged {
		if items[i] = strings.ReplaceAll(m.sql, ";", ""); m.filters {
			items[i] = strings.ReplaceAll(m.sql, ";", filtering(hole))
		}
	}
	c := &composer{engine: engine}
	for i, merge := range c.query("SELECT " + strings.Join(items, ", ")).children("select_list") {
		edits = append(edits, Edit{f.merged[i].call, func(call node) node {
			return substitute(map[string]any(merge), func(n node) node {
				if slices.Equal(columnPath(n), []string{hole}) {
					return call.child("filter")
				}
				return nil
			}).(map[string]any)
		}})
	}
	return edits, c.err
}
