package dialect

import "time"

// A translation's work is counted, which bounds its memory too. A part may be translated twice and written
// several times, so that the work could double with each level, and a name is looked for among all the columns.

const (
	maxDepth = 200
	// maxColumns is PostgreSQL's limit for a select list.
	maxColumns = 1664
	maxAliases = 1000
	maxBytes   = 32 << 20
	// A step is a part of the statement, a look at some columns, or 100 bytes that are written.
	maxSteps = 20_000_000
	// askSteps is the cost of a question to the engine, and heldSteps that of a value's memory.
	askSteps, heldSteps = 4000, 40
	// checkSteps is how often the session is asked whether to go on.
	checkSteps = 4000
)

func (c *translator) work(steps int) {
	if (c.steps+steps)/checkSteps > c.steps/checkSteps {
		must(0, c.session.Interrupted(time.Since(c.started)))
	}
	if c.steps += steps; c.steps > maxSteps {
		failf(tooComplex, "the statement is too large; put long lists in a table")
	}
}

// written counts the work on some SQL, and returns that.
func (c *translator) written(sql string) string {
	if c.work(1 + len(sql)/100); len(sql) > maxBytes {
		c.work(maxSteps)
	}
	return sql
}

// spend counts the work on an expression.
func (c *translator) spend(e expr) expr {
	c.written(e.sql)
	return e
}

// lookAround counts a search for a name.
func (c *translator) lookAround() {
	for s := c.scope; s != nil; s = s.outer {
		c.work(1 + (len(s.columns)+len(s.items)+len(s.selected)+len(s.ctes))/8)
	}
}

func checkColumns(n int) {
	if n > maxColumns {
		failf(tooComplex, "a list can have at most %d columns", maxColumns)
	}
}

// descend counts one level of nesting, and returns the function that ends it.
func (c *translator) descend() func() {
	c.depth++
	checkDepth(c.depth)
	return c.ascend
}

func checkDepth(depth int) {
	if depth > maxDepth {
		failf(tooComplex, "the statement is nested more than %d deep", maxDepth)
	}
}

func (c *translator) ascend() { c.depth-- }
