package dialect

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// call is one of a function or an operator.
type call struct {
	name      string
	arguments []expr
	// labels has the names of the arguments that are given by name, by their places.
	labels map[int]string
	modifiers
}

// modifiers are what only an aggregate or a window function has. Each text starts with a space, or is "".
type modifiers struct {
	distinct            bool
	order, within       []sortKey
	nulls, filter, over string
}

// aggregate writes a call that has the modifiers.
func (m modifiers) aggregate(name, arguments string) string {
	if m.distinct {
		arguments = "DISTINCT " + arguments
	}
	sql := name + "(" + arguments + orderBy(m.order) + m.nulls + ")"
	if m.within != nil {
		sql += " WITHIN GROUP (" + orderBy(m.within) + ")"
	}
	return sql + m.filter + m.over
}

// function translates a call that the statement has only implied.
func (c *translator) function(name string, arguments ...expr) expr {
	return c.dispatch(&call{name: name, arguments: arguments})
}

func kindOf(name string) kind {
	if entries := table()[name]; len(entries) > 0 {
		return entries[0].kind
	}
	return scalar
}

// call reads what follows the name of a function.
func (c *translator) call(name string, first ...expr) expr {
	if e, ok := c.keywordCall(name); ok {
		return e
	}
	call := &call{name: name, arguments: first}
	start, after := c.pos, c.skip(c.pos)
	if c.token(after).Is("FILTER") && c.token(after+1).Is("(") {
		after = c.skip(after + 1)
	}
	outer := c.scope.inAggregate
	if kindOf(name) == aggregate && !c.token(after).Is("OVER") {
		c.scope.inAggregate = true
		defer func() { c.scope.inAggregate = outer }()
	}
	c.arguments(call)
	if c.accept("WITHIN", "GROUP", "(") {
		c.expect("ORDER", "BY")
		call.within = c.sortKeys(c.expr)
		c.expect(")")
	}
	if c.accept("FILTER", "(") {
		c.accept("WHERE")
		call.filter = " FILTER (WHERE " + c.asCondition(c.expr()).sql + ")"
		c.expect(")")
	}
	if c.at("OVER", "(") || c.at("OVER") && c.peek(1).IsName() {
		c.pos++
		call.over = " OVER " + c.window()
	}
	if c.template == nil && strings.HasSuffix(name, "_agg") && !call.distinct && call.order == nil && call.over == "" {
		call.order = c.givenOrder(name)
	}
	if c.template != nil && kindOf(name) == aggregate {
		call.modifiers = c.template.modifiers
		if call.distinct && c.token(start+2).Is("*") {
			refuseDistinct(call) // which would be of the squares
		}
	}
	return c.dispatch(call).named(name)
}

func (c *translator) arguments(call *call) {
	c.expect("(")
	call.distinct = c.acceptAny("DISTINCT", "ALL") == "DISTINCT"
	if !c.accept("*") && !c.at(")") {
		c.list(func() { c.argument(call) })
	}
	if c.accept("ORDER", "BY") {
		call.order = c.sortKeys(c.expr)
	}
	if c.peek(1).Is("NULLS") && c.acceptAny("IGNORE", "RESPECT") != "" {
		call.nulls = " " + c.peek(-1).Text + " " + c.next().Text
	}
	c.expect(")")
}

func (c *translator) argument(call *call) {
	switch {
	case c.at("VARIADIC"):
		failf(notSupported, "VARIADIC is not supported; write the arguments out")
	case c.at("LAMBDA") && c.peek(1).IsName() && (c.peek(2).Is(":") || c.peek(2).Is(",")) && call.arguments != nil:
		call.arguments = append(call.arguments, c.lambda(call))
		return
	case c.peek(0).IsName() && (c.peek(1).Is("=>") || c.peek(1).Is(":") && c.peek(2).Is("=")):
		if call.labels == nil {
			call.labels = map[int]string{}
		}
		call.labels[len(call.arguments)] = c.name()
		_ = c.accept("=>") || c.accept(":", "=")
	}
	call.arguments = append(call.arguments, c.expr())
}

// noteUse lets a test find the entries that it has never run.
var noteUse = func(Session, *entry) {}

// dispatch translates a call by the table. One that PostgreSQL has no function for is the engine's.
func (c *translator) dispatch(call *call) expr {
	defer c.descend()()
	for _, a := range call.arguments {
		c.spend(a)
	}
	for _, f := range table()[call.name] {
		switch {
		case f.params != nil:
		case f.class == refused:
			failf(notSupported, "%s is not supported; %s", call.name, f.text)
		case f.class == inCode:
			if e, ok := c.coded(call); ok {
				noteUse(c.session, f)
				return e
			}
		}
	}
	return c.resolved(call)
}

// resolved is dispatch for the entries that have types.
func (c *translator) resolved(call *call) expr {
	if call.within != nil && kindOf(call.name) == window {
		return c.function(call.name, call.within[0].value) // the table has rank(x) WITHIN GROUP as rank(any)
	}
	if call.labels == nil && call.within == nil {
		if f := resolve(call.name, call.arguments); f != nil {
			return c.apply(f, call)
		}
	}
	return c.engineCall(call)
}

func (c *translator) apply(f *entry, given *call) expr {
	if f.class == refused {
		failf(notSupported, "%s is not supported; %s", signature(f.name, given.arguments), f.text)
	}
	if f.kind == scalar && (given.distinct || given.order != nil || given.filter+given.over != "") {
		failf("42809", "%s is not an aggregate or a window function", f.name)
	}
	c.NeedsZone = c.NeedsZone || f.name == "time_bucket_gapfill" // which becomes the engine's time_bucket
	variable, _ := f.variable(given.arguments)
	concrete := func(t Type) Type {
		switch {
		case !t.isVariable():
			return t
		case t.item() == exactType && variable.hasKey():
			failf(notSupported, "%s is not supported; cast to float8 or text", signature(f.name, given.arguments))
		case t.array:
			return variable.arrayOf()
		}
		return variable
	}
	call := *given
	call.arguments = slices.Clone(given.arguments)
	for i, p := range f.params {
		if p != anyType {
			call.arguments[i] = c.cast(call.arguments[i], concrete(p))
		}
	}
	size := schema.Null
	if f.result == numeric && len(f.params) > 0 && f.params[0] == numeric {
		if e, ok := c.fixedCall(&call); ok {
			return e
		}
		size = c.sizeOfCall(&call)
	}
	for i, p := range f.params {
		if f.class != as && p != anyType && !concrete(p).fixed {
			call.arguments[i] = c.asText(call.arguments[i])
		}
	}
	c.scope.returnsSets = c.scope.returnsSets || f.setOf
	e := c.write(f, &call, concrete(f.result))
	e.size = cmp.Or(size, e.size)
	return e
}

func refuseDistinct(call *call) {
	failf(notSupported, "DISTINCT is not supported in this aggregate of %s; select the distinct values in a subquery",
		call.arguments[0].typ)
}

// write returns a call whose arguments have the types of its entry.
func (c *translator) write(f *entry, call *call, result Type) expr {
	var sql string
	switch noteUse(c.session, f); {
	case f.class == as:
		return c.expand(f.text, call, result)
	case f.class == inEngine:
		return c.fill(f, call, result)
	case f.class == inGo && f.zoned:
		sql = f.text + "(" + joinSQL(append([]expr{quoted(c.zone)}, call.arguments...), ", ") + ")"
	case f.class == inGo:
		sql = f.text + "(" + joinSQL(call.arguments, ", ") + ")"
	case f.name == "::":
		sql = castSQL(call.arguments[0].sql, result.engine())
	case isOperatorName(f.name) && len(f.params) == 1:
		sql = "(" + f.name + " " + call.arguments[0].sql + ")"
	case isOperatorName(f.name):
		sql = "(" + joinSQL(call.arguments, " "+f.name+" ") + ")"
	default:
		sql = call.aggregate(f.name, joinSQL(call.arguments, ", "))
	}
	return f.resultOf(sql, result)
}

func (f *entry) resultOf(sql string, result Type) expr {
	if f.setOf {
		sql = "unnest(" + sql + ")"
	}
	// The engine often gives a wider type, in which the next operation would not overflow as it should.
	if (result == int2 || result == int4 || result == float4) && !strings.HasSuffix(sql, " AS "+result.engine()+")") {
		sql = castSQL(sql, result.engine())
	}
	return expr{sql: sql, typ: result}
}

var (
	hole           = regexp.MustCompile(`\$\d`)
	aggregateOrArg = regexp.MustCompile(`\{(\w+)\((.*?)\)\}|\$\d`)
)

// fill writes out a template that is in the engine's SQL.
func (c *translator) fill(f *entry, call *call, result Type) expr {
	argument := func(hole string) string { return call.arguments[hole[1]-'1'].sql }
	return c.onceEach(f.text, call, func() expr {
		return f.resultOf("("+aggregateOrArg.ReplaceAllStringFunc(f.text, func(part string) string {
			if inside := aggregateOrArg.FindStringSubmatch(part); inside[1] != "" {
				if call.distinct && !strings.HasPrefix(inside[2], "$") {
					refuseDistinct(call) // which would be of something else than the argument
				}
				return call.aggregate(inside[1], hole.ReplaceAllStringFunc(inside[2], argument))
			}
			return argument(part)
		})+")", result)
	})
}

// expand translates a template that is in PostgreSQL's SQL.
func (c *translator) expand(template string, call *call, result Type) expr {
	return c.onceEach(template, call, func() (e expr) {
		outer, grouped := c.template, c.scope.grouped
		defer func() { c.template, c.scope.grouped = outer, grouped }()
		c.template, c.scope.grouped = call, nil
		c.reading(newCursor(template), func() { e = c.cast(c.expr(), result) })
		return expr{sql: e.sql, typ: e.typ, shortcuts: e.shortcuts}
	})
}

// onceEach is once for all the arguments that a template repeats. Aggregates are left to see different random numbers.
func (c *translator) onceEach(template string, call *call, write func() expr) expr {
	var from func(i int) expr
	from = func(i int) expr {
		switch {
		case i == len(call.arguments) || kindOf(call.name) != scalar:
			return write()
		case strings.Count(template, "$"+strconv.Itoa(i+1)) < 2:
			return from(i + 1)
		}
		return c.once(call.arguments[i], func(e expr) expr {
			call.arguments[i] = e
			return from(i + 1)
		})
	}
	return from(0)
}

// window reads the name or the definition of one.
func (c *translator) window() string {
	if !c.accept("(") {
		return schema.QuoteName(c.name())
	}
	var sql string
	t := c.peek(0)
	if t.IsName() && !reserved.has(t) && !t.Is("PARTITION") && !frameUnits.has(t) {
		sql = schema.QuoteName(c.name())
	}
	if c.accept("PARTITION", "BY") {
		var keys []expr
		c.list(func() { keys = append(keys, c.key(c.expr())) })
		sql += " PARTITION BY " + joinSQL(keys, ", ")
	}
	var order []sortKey
	if c.accept("ORDER", "BY") {
		order = c.sortKeys(c.expr)
		sql += orderBy(order)
	}
	if frameUnits.has(c.peek(0)) {
		sql += c.frame(order)
	}
	c.expect(")")
	return "(" + sql + ")"
}

var (
	frameUnits = wordsOf("rows range groups")
	frameWords = wordsOf("between and unbounded preceding following current row exclude group ties no others")
)

func (c *translator) frame(order []sortKey) string {
	unit := c.next()
	sql := " " + unit.Text
	for !c.at(")") {
		if frameWords.has(c.peek(0)) {
			sql = c.written(sql + " " + c.next().Text)
			continue
		}
		offset, t := c.exprAbove(andLevel), int8Type
		if unit.Is("RANGE") {
			t = rangeOffset(order, offset)
			c.NeedsZone = c.NeedsZone || t == interval
		}
		sql = c.written(sql + " " + c.cast(offset, t).sql)
	}
	return sql
}

// rangeOffset returns the type of a distance in the order of a window.
func rangeOffset(order []sortKey, offset expr) Type {
	if len(order) != 1 || order[0].value.typ.hasKey() {
		failf(notSupported, "RANGE with a distance needs the window's own ORDER BY, of one time, integer or float")
	}
	switch t := order[0].value.typ; {
	case t.fixed:
		return firstKnown(offset.typ, numeric)
	case t.isInteger():
		return firstKnown(offset.typ, int8Type)
	case t.widensTo(float8):
		return float8
	}
	return interval
}
