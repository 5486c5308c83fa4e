package statement

import (
	"fmt"
	"strings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// Insert is INSERT INTO Table (Columns) Query.
type Insert struct {
	Table   string
	Columns []string
	Query   string
	// Rows has the expressions of Query, if that is VALUES and no more.
	Rows [][]string
}

// Delete is DELETE FROM Table AS Alias WHERE Where. The last two are filled in if the statement has none.
type Delete struct{ Table, Alias, Where string }

// From returns the end of a query for the rows that it deletes.
func (s Delete) From() string {
	return fmt.Sprintf("FROM %s AS %s WHERE (%s)", schema.QuoteName(s.Table), schema.QuoteName(s.Alias), s.Where)
}

func (Insert) statement() {}
func (Delete) statement() {}

func (p *parser) insert() Insert {
	p.Expect("INTO")
	s := Insert{Table: p.TableName()}
	// A parenthesis opens either the column list or the query.
	ahead := *p
	if ahead.Accept("(") && !ahead.At("(") && !ahead.At("SELECT") && !ahead.At("WITH") && !ahead.At("VALUES") &&
		!ahead.At("FROM") {
		s.Columns = p.NameList()
	}
	if ahead := *p; ahead.Accept("VALUES") {
		switch rows := ahead.tuples(); {
		case ahead.At("ON"):
			p.Refusef(refusal.Unsupported, "there is no ON CONFLICT: a row always replaces the one with its key")
		case ahead.At("RETURNING"):
			p.Refusef(refusal.Unsupported, "there is no RETURNING: a row is stored as it was given")
		case ahead.Finish() == nil:
			s.Rows = rows
		}
	}
	if s.Query = p.Rest(); s.Query == "" {
		p.Expected("VALUES or a query")
	}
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

// delete admits only an alias and a WHERE clause, since the tail is run as
// part of a query, where a join or a UNION would name rows that do not match.
func (p *parser) delete() Delete {
	s := Delete{Table: p.TableName(), Where: "true"}
	s.Alias = strings.TrimPrefix(s.Table, "hitherto.")
	if p.Accept("AS") || p.Token.Kind != sqltext.End && !p.At("WHERE") {
		s.Alias = p.Name("WHERE")
	}
	if p.Token.Kind == sqltext.End {
		return s
	}
	p.Expect("WHERE")
	// Reading the condition inside parentheses proves that it cannot close them.
	inner := newParser("(" + p.Rest() + "\n)")
	s.Where = inner.Parenthesized()
	if err := inner.Finish(); err != nil {
		p.Failf("%w", err)
	}
	return s
}
