package dialect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// expr is a translated expression.
type expr struct {
	// sql can stand anywhere without parentheses.
	sql string
	typ Type
	// bare, unless it is "", is a constant without its cast.
	// It is enough beside a column, and lookups and reports know only that form.
	bare string
	// name is that of a column which is only this, or "". A cast replaces a weak one.
	name        string
	weaklyNamed bool

	// size is a DECIMAL that holds all values of a numeric, or Null if none is known. A new table or view gets it.
	size schema.Type

	constant *constant
	// param is the number of the parameter that it is, or 0.
	param int
	// items has those of an array that is written out, or the fields of a row.
	items []expr
	// whole is set for a row that is one value, as a table's is, and not a list that is written out.
	// Its NULLs equal each other.
	whole bool
	// absent, unless it is "", is the condition under which such a row is itself NULL.
	absent string
	shortcuts
}

func (e expr) unlessAbsent(sql string) string {
	if e.absent == "" {
		return sql
	}
	return "CASE WHEN " + e.absent + " THEN NULL ELSE " + sql + " END"
}

var volatileCalls = []string{"random()", "gen_random_uuid()", `"uuid"()`, `"uuidv4"()`, `"uuidv7"()`}

// isVolatile reports whether a value may differ each time that it is written.
func (e expr) isVolatile() bool {
	return e.constant == nil &&
		slices.ContainsFunc(volatileCalls, func(call string) bool { return strings.Contains(e.sql, call) })
}

func (e expr) named(name string) expr {
	e.name, e.weaklyNamed = name, false
	return e
}

func (e expr) bareSQL() string { return cmp.Or(e.bare, e.sql) }

func condition(format string, args ...any) expr {
	return expr{sql: "(" + fmt.Sprintf(format, args...) + ")", typ: boolean}
}

func not(e expr) expr { return condition("NOT %s", e.sql) }

func notIf(negated bool, e expr) expr {
	if negated {
		return not(e)
	}
	return e
}

func joinSQL(values []expr, between string) string {
	sql := make([]string, len(values))
	for i, v := range values {
		sql[i] = v.sql
	}
	return strings.Join(sql, between)
}

// connect joins conditions with AND or OR.
func connect(word string, terms ...expr) expr {
	if len(terms) == 0 {
		return truth(word == "AND")
	}
	return condition("%s", joinSQL(terms, " "+word+" "))
}

// The operators, from the loosest binding.
const (
	orLevel = iota + 1
	andLevel
	notLevel
	isLevel
	compareLevel
	patternLevel
	otherLevel
	addLevel
	multiplyLevel
	powerLevel
	zoneLevel
	signLevel
)

var (
	symbolLevels = map[string]int{
		"=": compareLevel, "==": compareLevel, "<>": compareLevel, "!=": compareLevel, "<": compareLevel,
		"<=": compareLevel, ">": compareLevel, ">=": compareLevel,
		"+": addLevel, "-": addLevel, "*": multiplyLevel, "/": multiplyLevel, "//": multiplyLevel, "%": multiplyLevel,
		"^": powerLevel, "**": powerLevel,
	}
	wordLevels = map[string]int{
		"or": orLevel, "and": andLevel, "is": isLevel, "isnull": isLevel, "notnull": isLevel, "collate": zoneLevel,
		"between": patternLevel, "in": patternLevel, "like": patternLevel, "ilike": patternLevel,
		"similar": patternLevel, "overlaps": patternLevel,
	}
)

// level returns that of the operator that comes next, or 0.
func (c *translator) level() int {
	switch t := c.peek(0); {
	case isOperator(t):
		return cmp.Or(symbolLevels[t.Text], otherLevel)
	case t.Kind != sqltext.Word:
		return 0
	case c.at("NOT", "NULL"):
		return isLevel
	case t.Is("NOT") && wordLevels[nameOf(c.peek(1))] == patternLevel, t.Is("GLOB") && c.peek(1).Kind == sqltext.String:
		return patternLevel
	case c.at("OPERATOR", "("):
		return otherLevel
	case c.at("AT", "TIME", "ZONE"):
		return zoneLevel
	default:
		return wordLevels[nameOf(t)]
	}
}

func (c *translator) expr() expr { return c.exprAbove(0) }

// exprAbove reads an expression, up to an operator that binds no tighter than a level.
func (c *translator) exprAbove(level int) expr {
	defer c.descend()()
	e := c.scope.regrouped(c.prefixed())
	for next := c.level(); next > level; next = c.level() {
		e = c.spend(c.scope.regrouped(c.infix(e, next)))
	}
	return e
}

func (c *translator) exprs() (list []expr) {
	c.list(func() { list = append(list, c.expr()) })
	return list
}

func (c *translator) asCondition(e expr) expr {
	if e.typ == unknown {
		return c.cast(e, boolean)
	}
	if e.name == "regexp_matches" && e.typ.array {
		failf(mismatch, "regexp_matches gives rows here, as in PostgreSQL; for a condition, write text ~ pattern")
	}
	return e
}

func (c *translator) prefixed() expr {
	switch {
	case c.accept("NOT"):
		return not(c.asCondition(c.exprAbove(notLevel - 1)))
	case c.at("-") && c.peek(1).Kind == sqltext.Number && !c.peek(2).Is("::"):
		c.pos++
		c.work(heldSteps)
		return c.number("-" + c.next().Text)
	case c.at("-") || c.at("+"):
		return c.operate(c.next().Text, c.exprAbove(signLevel))
	case c.level() == otherLevel:
		return c.operate(c.operator(), c.exprAbove(otherLevel))
	}
	return c.suffixed(c.primary())
}

// operator reads one that is a symbol.
func (c *translator) operator() string {
	if c.accept("OPERATOR", "(") {
		c.accept("pg_catalog", ".")
		defer c.expect(")")
	}
	if !isOperator(c.peek(0)) {
		c.expected("an operator")
	}
	switch symbol := c.next().Text; symbol {
	case "!=":
		return "<>"
	case "==":
		return "="
	default:
		return symbol
	}
}

func (c *translator) infix(left expr, level int) expr {
	switch {
	case level == orLevel || level == andLevel:
		word, terms := strings.ToUpper(c.peek(0).Text), []expr{c.asCondition(left)}
		for c.accept(word) {
			terms = append(terms, c.asCondition(c.exprAbove(level)))
		}
		return connect(word, terms...)
	case level == isLevel:
		return c.is(left)
	case level == patternLevel:
		return c.membership(left)
	case c.accept("AT", "TIME", "ZONE"):
		return c.function("timezone", c.exprAbove(level), left).named("timezone")
	case c.accept("COLLATE"):
		return c.collate(left)
	}
	return c.rightOf(left, c.operator(), level)
}

// rightOf reads what follows an operator, and applies that.
func (c *translator) rightOf(left expr, operator string, level int) expr {
	if quantifier := c.acceptAny("ANY", "SOME", "ALL"); quantifier != "" {
		return c.quantified(left, operator, quantifier == "ALL")
	}
	return c.operate(operator, left, c.exprAbove(level))
}

func (c *translator) operate(operator string, operands ...expr) expr {
	if symbolLevels[operator] == compareLevel {
		return c.compare(operands[0], operator, operands[1])
	}
	return c.function(operator, operands...)
}

// collate allows the names of the one order that there is, and the engine's own collations.
func (c *translator) collate(e expr) expr {
	c.accept("pg_catalog", ".")
	switch name := c.name(); name {
	case "C", "POSIX", "default", "ucs_basic":
		return e
	case "nocase", "noaccent", "nfc":
		return expr{sql: "(" + c.cast(e, text).sql + " COLLATE " + name + ")", typ: text, name: e.name}
	default:
		failf(notSupported, `the collation %s is not supported; text is ordered by its bytes, as with "C"`,
			schema.QuoteName(name))
		return expr{}
	}
}

// suffixed reads the casts, subscripts and fields after a value.
func (c *translator) suffixed(e expr) expr {
	for {
		switch e = c.spend(c.scope.regrouped(e)); {
		case e.typ == record && e.items == nil: // a function has passed one on, without its fields
			refuseRow()
		case c.accept("::"):
			e = c.castAs(e, c.typeSpec())
		case c.accept("["):
			item := c.subscript(e)
			if e.typ.array && c.at("[") {
				failf(notSupported, "an array has one dimension; for a subscript of an item, write (a[1])[2]")
			}
			item.name, item.weaklyNamed = e.name, e.weaklyNamed
			e = item
		case c.at(".") && c.peek(1).IsName():
			c.pos++
			e = c.member(e, c.name())
		default:
			return e
		}
	}
}

// member reads a field of a value, or a call that has the value as its first argument.
func (c *translator) member(e expr, name string) expr {
	if c.at("(") {
		return c.call(name, e)
	}
	if e.typ == record {
		return oneNamed(e.items, name)
	}
	return c.engineExpr([]expr{e}, func(sql []string) string {
		return "(" + sql[0] + ")." + schema.QuoteName(name)
	}).named(name)
}

// once evaluates a value only once for a use that repeats it, if the repeats could differ.
func (c *translator) once(e expr, use func(expr) expr) expr {
	if !e.isVolatile() || e.typ == record {
		return use(e)
	}
	defer c.descend()()
	name := fmt.Sprint("_value", c.scope.lambdas)
	c.scope.lambdas++
	defer func() { c.scope.lambdas-- }()
	result := use(expr{sql: name, typ: e.typ})
	sql := fmt.Sprintf("list_transform([%s], lambda %s: %s)[1]", e.sql, name, result.sql)
	return expr{sql: sql, typ: result.typ, name: result.name, weaklyNamed: result.weaklyNamed}
}
