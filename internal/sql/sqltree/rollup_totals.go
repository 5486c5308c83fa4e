package sqltree

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// sketchPrefix starts the names of the engine's aggregates for package sketch. They are not safe in a window.
const sketchPrefix = "hitherto_sketch"

// partialForm is an aggregate whose values for the parts of a group can be merged. $1 and $2 are its arguments.
// The condition, if there is one, is on the rows that count.
type partialForm struct{ call, condition string }

var (
	countedRows = partialForm{call: "count(*)"}
	counted     = partialForm{call: "count($1)"}
	summed      = partialForm{call: "sum($1)"}
	least       = partialForm{call: "min($1)"}
	greatest    = partialForm{call: "max($1)"}
	moments     = partialForm{call: sketchPrefix + "_moments($1::DOUBLE)"}
	quantiles   = partialForm{call: sketchPrefix + "_quantiles($1::DOUBLE)"}
	// A rollup that adds numbers up has all of these, so that it serves each of them. The PostgreSQL port's sum of
	// floats asks for the last two.
	ofNumbers = []partialForm{counted, summed, least, greatest}
)

// merge makes an aggregate from partial ones, which are $1 and $2 in its SQL. Each call ends in a semicolon, for
// a FILTER. $3 is the share of a quantile.
type merge struct {
	arguments int
	partials  []partialForm
	sql       string
}

var merges = func() map[string]merge {
	const count, variance = "coalesce(sum($1);, 0)::BIGINT", sketchPrefix + "ed_variance($1, %d);"
	all := map[string]merge{
		"count_star": {0, []partialForm{countedRows}, count},
		"count":      {1, []partialForm{counted}, count},
		"count_if":   {1, []partialForm{{call: "count_if($1)"}}, "sum($1);"},
		"avg":        {1, []partialForm{summed, counted}, "sum($1);::DOUBLE / sum($2);"},
		"var_pop":    {1, []partialForm{moments}, fmt.Sprintf(variance, 0)},
		"var_samp":   {1, []partialForm{moments}, fmt.Sprintf(variance, 1)},
		"approx_count_distinct": {
			1, []partialForm{{sketchPrefix + "_distinct(hash($1))", "$1 IS NOT NULL"}},
			"coalesce(" + sketchPrefix + "ed_distinct($1, 0);, 0)::BIGINT",
		},
		"approx_quantile": {
			2, []partialForm{quantiles, least}, "cast_to_type(" + sketchPrefix + "ed_quantile($1, $3);, min($2))",
		},
	}
	for _, name := range strings.Fields("sum min max bool_and bool_or bit_and bit_or bit_xor") {
		all[name] = merge{1, []partialForm{{call: name + "($1)"}}, name + "($1);"}
	}
	for _, end := range []string{"min", "max"} {
		forms := []partialForm{{call: "arg_" + end + "($1, $2)"}, {end + "($2)", "$1 IS NOT NULL"}}
		all["arg_"+end] = merge{2, forms, "arg_" + end + "($1, $2);"}
		all["arg"+end], all[end+"_by"] = all["arg_"+end], all["arg_"+end]
	}
	for _, of := range []string{"_pop", "_samp"} {
		all["stddev"+of] = merge{1, []partialForm{moments}, "sqrt(" + all["var"+of].sql + ")"}
	}
	all["countif"], all["mean"] = all["count_if"], all["avg"]
	all["variance"], all["stddev"] = all["var_samp"], all["stddev_samp"]
	return all
}()

// partial is one of a rollup's aggregates.
type partial struct {
	partialForm
	arguments []node
	filter    node
}

func sameExpression(a, b node) bool {
	return a == nil && b == nil || a != nil && alike(a, b) && alike(b, a)
}

func (p partial) is(other partial) bool {
	return p.partialForm == other.partialForm && slices.EqualFunc(p.arguments, other.arguments, sameExpression) &&
		sameExpression(p.filter, other.filter)
}

func (p partial) expression(c *composer) node {
	var conditions, names []string
	if p.filter != nil {
		conditions = append(conditions, c.name(p.filter))
	}
	if p.condition != "" {
		conditions = append(conditions, p.condition)
	}
	for i, argument := range p.arguments {
		names = append(names, "$"+strconv.Itoa(i+1), c.name(argument))
	}
	return c.expression(strings.NewReplacer(names...).Replace(p.call + filtering(conditions...)))
}

func filtering(conditions ...string) string {
	if len(conditions) == 0 {
		return ""
	}
	return " FILTER (" + strings.Join(conditions, " AND ") + ")"
}

// merging is how a call of an aggregate is made from partial ones, which have no filter yet.
type merging struct {
	sql      string
	partials []partial
}

// mergingOf says why not, if the call cannot be.
func (g *groupedBlock) mergingOf(call node) (m merging, why string) {
	name, arguments := schema.FoldCase(call.name()), call.arguments()
	if name == "count" && len(arguments) == 0 {
		name = "count_star"
	}
	how, known := merges[name]
	switch {
	case call.flag("distinct"):
		return m, "the DISTINCT values of parts cannot be added up; use approx_count_distinct, or group by them too"
	case name == "median" || strings.HasPrefix(name, "quantile"):
		return m, name + "() needs every value; use approx_quantile"
	case !known || len(arguments) != how.arguments || len(call.child("order_bys").list("orders")) > 0 ||
		!call.only("function_name", "qualified_name", "arguments", "order_bys", "filter") ||
		!all(call.children("arguments"), func(argument node) bool { return argument.only("expression") }):
		return m, "this " + name + "() cannot be merged from parts; those that can are count, sum, avg, min, max, " +
			"stddev, variance, arg_min, arg_max, bool_and, bool_or, approx_count_distinct and approx_quantile"
	}
	if m.sql = how.sql; name == "approx_quantile" {
		share, err := strconv.ParseFloat(arguments[1].child("literal").text("text"), 64)
		if err != nil || !(share >= 0 && share <= 1) {
			return m, "approx_quantile takes one number from 0 to 1 here"
		}
		m.sql, arguments = strings.Replace(m.sql, "$3", schema.FloatValue(share).SQL(), 1), arguments[:1]
	}
	isUnclear := func(n node) bool { return g.column(n) == unclear }
	switch {
	case contains(call, isUnclear):
		return m, unclearColumn
	case slices.ContainsFunc(arguments, hasCollation):
		return m, name + "() cannot take COLLATE here; use lower()"
	case !all(arguments, g.isOwn):
		return m, fmt.Sprintf("%s() can take only columns of %s; those of other tables go outside it, as in "+
			"sum(energy) * min(price)", name, g.table.Name)
	}
	for i := range arguments {
		arguments[i] = g.bare(arguments[i])
	}
	for _, form := range how.partials {
		m.partials = append(m.partials, partial{partialForm: form, arguments: arguments})
	}
	return m, ""
}

func hasCollation(n node) bool {
	return contains(n, func(inner node) bool { return inner.text("class") == "COLLATE" })
}

// ignoresRepeats reports whether a call gives the same, however often each of its rows comes.
func ignoresRepeats(call node) bool {
	name := schema.FoldCase(call.name())
	return call.flag("distinct") || len(call.arguments()) == 1 &&
		slices.Contains([]string{"min", "max", "any_value", "bool_and", "bool_or"}, name)
}
