package statement

import (
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// Target is the table whose rows a statement writes. Its Alias is filled in if the statement has none.
type Target struct {
	Table, Alias string
	// Returning is a select list over those rows, or "".
	Returning string
}

// Insert is INSERT INTO Table (Columns) Query.
type Insert struct {
	Target
	Columns []string
	Query   string
	// Rows has the expressions of Query, if that is VALUES and no more.
	Rows       [][]string
	OnConflict *OnConflict
	// Plain is the statement up to the end of Query.
	Plain string
}

// OnConflict says what becomes of a row whose key is there already. With no Set, that is nothing.
type OnConflict struct {
	// It may name the key by its Columns, or as a Constraint.
	Columns    []string
	Constraint string
	Set        []Assignment
	Where      string
}

// Assignment gives a column the value of an expression.
type Assignment struct{ Column, Value string }

// Update is UPDATE. Where is "true" if the statement has none, and Using has its FROM, or is "".
type Update struct {
	Target
	Set          []Assignment
	Using, Where string
}

// Delete is DELETE. Its Using and its Where are as in an Update.
type Delete struct {
	Target
	Using, Where string
}

// Truncate is TRUNCATE.
type Truncate struct{ Tables []string }

func (Insert) statement()   {}
func (Update) statement()   {}
func (Delete) statement()   {}
func (Truncate) statement() {}

// target reads a name, and an alias unless one of some keywords follows.
func (p *parser) target(next ...string) Target {
	t := Target{Table: p.TableName()}
	t.Alias = strings.TrimPrefix(t.Table, "hitherto.")
	if p.Accept("AS") || next != nil && p.Token.IsName() && !slices.ContainsFunc(next, p.At) {
		t.Alias = p.Name("an alias")
	}
	return t
}

func (p *parser) insert(sql string) Insert {
	p.Expect("INTO")
	s := Insert{Target: p.target()}
	// A parenthesis opens either the column list or the query.
	ahead := *p
	if ahead.Accept("(") && !slices.ContainsFunc([]string{"(", "SELECT", "WITH", "VALUES", "FROM"}, ahead.At) {
		s.Columns = p.NameList()
	}
	start, ends := p.Token.Start, []string{"ON CONFLICT", "RETURNING"}
	if s.Columns == nil && p.Accept("DEFAULT", "VALUES") {
		s.Columns, s.Rows = []string{}, [][]string{{}}
	} else if ahead := *p; ahead.Accept("VALUES") {
		rows := ahead.tuples()
		if !ahead.Failed() && ahead.endsClause(ends) {
			s.Rows, *p = rows, ahead
		}
	}
	if s.Rows == nil {
		p.clause("VALUES or a query", ends...)
	}
	if !p.Failed() {
		s.Query, s.Plain = strings.TrimSpace(sql[start:p.Token.Start]), sql[:p.Token.Start]
	}
	if p.Accept("ON", "CONFLICT") {
		s.OnConflict = p.onConflict()
	}
	s.Returning = p.returning()
	return s
}

func (p *parser) tuples() [][]string {
	var rows [][]string
	for more := true; more; more = p.Accept(",") && p.At("(") {
		var row []string
		p.List(func() { row = append(row, p.Expression()) })
		rows = append(rows, row)
	}
	return rows
}

func (p *parser) onConflict() *OnConflict {
	c := &OnConflict{}
	if p.Accept("ON", "CONSTRAINT") {
		c.Constraint = p.Name("the name of the key")
	} else if p.At("(") {
		c.Columns = p.NameList()
	}
	if p.Accept("DO", "NOTHING") {
		return c
	}
	if !p.Accept("DO", "UPDATE", "SET") {
		p.Expected("DO NOTHING or DO UPDATE SET")
	}
	c.Set, c.Where = p.assignments(), p.where()
	return c
}

func (p *parser) update() Update {
	p.Accept("ONLY")
	s := Update{Target: p.target("SET")}
	p.Expect("SET")
	if s.Set = p.assignments(); p.Accept("FROM") {
		s.Using = p.tables()
	}
	s.Where, s.Returning = p.where(), p.returning()
	return s
}

func (p *parser) assignments() (set []Assignment) {
	for more := true; more; more = p.Accept(",") {
		if !p.At("(") {
			column := p.Name("a column name")
			p.Expect("=")
			set = append(set, Assignment{column, p.clause("a value", ",", "FROM", "WHERE", "RETURNING")})
			continue
		}
		columns := p.NameList()
		p.Expect("=")
		p.Accept("ROW")
		if ahead := *p; ahead.Accept("(", "SELECT") {
			p.Refusef(refusal.Unsupported, "a subquery sets one column; for several, use UPDATE … FROM")
		}
		var values []string
		if p.List(func() { values = append(values, p.clause("a value", ",", ")")) }); len(values) != len(columns) {
			p.Refusef(refusal.Syntax, "SET has %d columns, and %d values for them", len(columns), len(values))
			return nil
		}
		for i, column := range columns {
			set = append(set, Assignment{column, values[i]})
		}
	}
	return set
}

func (p *parser) delete() Delete {
	p.Expect("FROM")
	p.Accept("ONLY")
	s := Delete{Target: p.target("USING", "WHERE", "RETURNING", "ORDER", "LIMIT")}
	if p.Accept("USING") {
		s.Using = p.tables()
	}
	s.Where, s.Returning = p.where(), p.returning()
	return s
}

func (p *parser) truncate() (s Truncate) {
	p.Accept("TABLE")
	for more := true; more; more = p.Accept(",") {
		p.Accept("ONLY")
		s.Tables = append(s.Tables, p.TableName())
	}
	// No table has a sequence, or refers to another.
	_ = p.Accept("RESTART", "IDENTITY") || p.Accept("CONTINUE", "IDENTITY")
	_ = p.Accept("CASCADE") || p.Accept("RESTRICT")
	return s
}

// These would end a part of a statement that goes into a query, where it could then name other rows.
var queryTails = []string{"UNION", "INTERSECT", "EXCEPT", "GROUP BY", "ORDER BY", "HAVING", "QUALIFY", "LIMIT"}

func (p *parser) tables() string {
	return p.clause("a table", slices.Concat(queryTails, []string{"WHERE", "RETURNING"})...)
}

func (p *parser) where() string {
	if !p.Accept("WHERE") {
		return "true"
	}
	return p.clause("a condition", slices.Concat(queryTails, []string{"RETURNING"})...)
}

func (p *parser) returning() string {
	if !p.Accept("RETURNING") {
		return ""
	}
	return p.clause("a column", slices.Concat(queryTails, []string{"FROM", "WHERE"})...)
}

func (p *parser) endsClause(ends []string) bool {
	return p.Token.Kind == sqltext.End || slices.ContainsFunc(ends, func(end string) bool {
		first, second, pair := strings.Cut(end, " ")
		if !pair || !p.At(first) {
			return p.At(first)
		}
		ahead := *p
		return ahead.Accept(first, second)
	})
}

// clause returns the text up to the next of some keywords that is in no brackets, or else to the end.
// That text cannot close a bracket that is put around it, nor end in a comment.
func (p *parser) clause(what string, ends ...string) string {
	var first, last sqltext.Token
	for depth := 0; p.Token.Kind != sqltext.End; {
		// After these, a keyword is a name, or part of IS DISTINCT FROM.
		bound := last.Is(".") || last.Is("AS") || last.Is("DISTINCT") && p.At("FROM")
		if depth == 0 && !bound && p.endsClause(ends) {
			break
		}
		switch {
		case p.At("(") || p.At("[") || p.At("{"):
			depth++
		case p.At(")") || p.At("]") || p.At("}"):
			if depth--; depth < 0 {
				p.Expected("nothing more")
			}
		}
		if last = p.Advance(); first.Kind == sqltext.End {
			first = last
		}
		if depth > 0 && p.Token.Kind == sqltext.End {
			p.Expected("a closing parenthesis")
		}
	}
	if first.Kind == sqltext.End {
		p.Expected(what)
	}
	if p.Failed() {
		return ""
	}
	return p.Between(first, last)
}

// From returns the target as the FROM of a query has it.
func (t Target) From() string { return schema.QuoteName(t.Table) + " AS " + schema.QuoteName(t.Alias) }

// Returned returns a query that has the columns of the statement's RETURNING.
func (t Target) Returned() string { return "SELECT " + t.Returning + " FROM " + t.From() }
