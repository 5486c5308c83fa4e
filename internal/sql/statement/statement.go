// Package statement parses the SQL that is Hitherto's own: table definitions,
// and the heads of INSERT and DELETE. Queries are left whole for the engine.
//
// It needs no cgo, so clients can read a definition and check rows against it.
package statement

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
)

// Statement is one of the types below.
type Statement interface{ statement() }

// Query is a statement that only reads.
type Query struct{ SQL string }

// ShowTables is SHOW TABLES.
type ShowTables struct{}

// Describe is DESCRIBE of a table, and SQL its text.
type Describe struct{ Table, SQL string }

// Create is CREATE TABLE.
type Create struct {
	Table       *schema.Table
	IfNotExists bool
}

// CreateAs is CREATE TABLE Table AS Query.
type CreateAs struct {
	Table       string
	IfNotExists bool
	Query       string
	options     []option
}

// Alter is ALTER TABLE. Apply gives its result.
type Alter struct {
	Table    string
	IfExists bool
	changes  []*definition
}

// Drop is DROP TABLE.
type Drop struct {
	Table    string
	IfExists bool
}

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

func (Query) statement()      {}
func (ShowTables) statement() {}
func (Describe) statement()   {}
func (Create) statement()     {}
func (CreateAs) statement()   {}
func (Alter) statement()      {}
func (Drop) statement()       {}
func (Insert) statement()     {}
func (Delete) statement()     {}

// Parse reads one statement. Its errors have the code refusal.BadSQL.
func Parse(sql string) (Statement, error) { return ParseIn(sql, nil) }

// ParseIn is Parse in a time zone, which decides the times in a CHECK.
func ParseIn(sql string, clocks schema.Clocks) (Statement, error) {
	s, err := parse(sql, clocks)
	if err != nil {
		return nil, refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	return s, nil
}

// ParseTable reads a definition as schema.Table.SQL writes it.
func ParseTable(sql string, id schema.TableID, version schema.Seq) (*schema.Table, error) {
	s, err := parse(sql, nil)
	if err != nil {
		return nil, refusal.Errorf(refusal.Internal, "table definition: %w", err)
	}
	create, ok := s.(Create)
	if !ok {
		return nil, fmt.Errorf("%s is not a table definition", refusal.Excerpt(sql))
	}
	create.Table.ID, create.Table.Version = id, version
	return create.Table, nil
}

// parser is the grammar.
type parser struct {
	sqltext.Parser
	clocks schema.Clocks
}

func newParser(sql string) *parser { return &parser{Parser: *sqltext.NewParser(sql)} }

func parse(sql string, clocks schema.Clocks) (Statement, error) {
	// The engine would take a NUL for the end of the statement.
	if !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		return nil, errors.New("SQL must be UTF-8 text without NUL bytes")
	}
	all := sqltext.Statements(sql)
	if len(all) != 1 {
		return nil, fmt.Errorf("send one statement at a time, not %d", len(all))
	}
	p := newParser(all[0])
	p.clocks = clocks
	switch {
	case p.Accept("CREATE"):
		return p.create(), p.Finish()
	case p.Accept("ALTER"):
		return p.alter(), p.Finish()
	case p.Accept("DROP"):
		p.Expect("TABLE")
		return Drop{IfExists: p.Accept("IF", "EXISTS"), Table: p.TableName()}, p.Finish()
	case p.Accept("INSERT"):
		return p.insert(), p.Finish()
	case p.Accept("DELETE"):
		p.Expect("FROM")
		return p.delete(), p.Finish()
	case p.At("UPDATE"):
		return nil, refusal.Errorf(refusal.Unsupported,
			"there is no UPDATE: INSERT the whole row, and it replaces the one with its key")
	case p.Accept("SHOW", "TABLES"):
		return ShowTables{}, p.Finish()
	case p.Accept("DESCRIBE") || p.Accept("DESC"):
		if s := (Describe{p.TableName(), all[0]}); p.Finish() == nil {
			return s, nil
		}
	}
	return Query{all[0]}, nil
}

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
