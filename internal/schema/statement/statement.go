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

	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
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

// Delete is DELETE FROM Table Tail, where Tail holds any alias and WHERE clause.
type Delete struct {
	Table string
	Tail  string
}

func (Query) statement()      {}
func (ShowTables) statement() {}
func (Describe) statement()   {}
func (Create) statement()     {}
func (Alter) statement()      {}
func (Drop) statement()       {}
func (Insert) statement()     {}
func (Delete) statement()     {}

// Parse reads one statement. Its errors have the code refusal.BadSQL.
func Parse(sql string) (Statement, error) {
	s, err := parse(sql)
	if err != nil {
		return nil, refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	return s, nil
}

// ParseTable reads a definition as schema.Table.SQL writes it.
func ParseTable(sql string, id schema.TableID, version schema.Seq) (*schema.Table, error) {
	s, err := parse(sql)
	if err != nil {
		return nil, fmt.Errorf("table definition: %w", err)
	}
	create, ok := s.(Create)
	if !ok {
		return nil, fmt.Errorf("%s is not a table definition", refusal.Excerpt(sql))
	}
	create.Table.ID, create.Table.Version = id, version
	return create.Table, nil
}

func parse(sql string) (Statement, error) {
	// The engine would take a NUL for the end of the statement.
	if !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		return nil, errors.New("SQL must be UTF-8 text without NUL bytes")
	}
	all, rest := Split(sql)
	if rest != "" {
		all = append(all, rest)
	}
	if len(all) != 1 {
		return nil, fmt.Errorf("send one statement at a time, not %d", len(all))
	}
	var s Statement
	switch p := newParser(all[0]); {
	case p.accept("CREATE"):
		s = p.create()
		return s, p.finish()
	case p.accept("ALTER"):
		s = p.alter()
		return s, p.finish()
	case p.accept("DROP"):
		p.expect("TABLE")
		s = Drop{IfExists: p.accept("IF", "EXISTS"), Table: p.tableName()}
		return s, p.finish()
	case p.accept("INSERT"):
		s = p.insert()
		return s, p.finish()
	case p.accept("DELETE"):
		p.expect("FROM")
		s = p.delete()
		return s, p.finish()
	case p.at("UPDATE"):
		return nil, errors.New("there is no UPDATE: INSERT the whole row, and it replaces the one with its key")
	case p.accept("SHOW", "TABLES"):
		return ShowTables{}, p.finish()
	case p.accept("DESCRIBE") || p.accept("DESC"):
		if s = (Describe{p.tableName(), all[0]}); p.finish() == nil {
			return s, nil
		}
	}
	return Query{all[0]}, nil
}

func (p *parser) insert() Insert {
	p.expect("INTO")
	s := Insert{Table: p.tableName()}
	// A parenthesis opens either the column list or the query.
	if ahead := *p; ahead.accept("(") && !ahead.at("(") && !ahead.at("SELECT") && !ahead.at("WITH") && !ahead.at("VALUES") && !ahead.at("FROM") {
		s.Columns = p.nameList()
	}
	if ahead := *p; ahead.accept("VALUES") {
		if rows := ahead.tuples(); ahead.finish() == nil {
			s.Rows = rows
		}
	}
	if s.Query = p.rest(); s.Query == "" {
		p.expected("VALUES or a query")
	}
	return s
}

func (p *parser) tuples() [][]string {
	var rows [][]string
	for more := true; more; more = p.accept(",") && p.at("(") {
		var row []string
		p.list(func() { row = append(row, p.expression()) })
		rows = append(rows, row)
	}
	return rows
}

// delete admits only an alias and a WHERE clause, since the tail is run as
// part of a query, where a join or a UNION would name rows that do not match.
func (p *parser) delete() Delete {
	s := Delete{Table: p.tableName()}
	if p.accept("AS") || p.token.kind != endOfInput && !p.at("WHERE") {
		s.Tail = "AS " + schema.QuoteName(p.name("WHERE"))
	}
	if p.token.kind == endOfInput {
		return s
	}
	p.expect("WHERE")
	// Reading the condition inside parentheses proves that it cannot close them.
	inner := newParser("(" + p.rest() + "\n)")
	s.Tail += " WHERE (" + inner.parenthesized() + ")"
	if err := inner.finish(); err != nil {
		p.failf("%w", err)
	}
	return s
}
