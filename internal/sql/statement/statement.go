// Package statement parses the SQL that is Hitherto's own: table definitions,
// and the clauses of those that write rows. Queries are left whole for the engine.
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

// Drop is DROP TABLE.
type Drop struct {
	Table    string
	IfExists bool
	// Cascade drops the views that read it too.
	Cascade bool
}

func (Query) statement()      {}
func (ShowTables) statement() {}
func (Describe) statement()   {}
func (Create) statement()     {}
func (CreateAs) statement()   {}
func (Alter) statement()      {}
func (Drop) statement()       {}

// OnlyReads reports whether a statement changes nothing.
func OnlyReads(s Statement) bool {
	switch s.(type) {
	case Query, ShowTables, Describe, ShowCreate, Explain:
		return true
	}
	return false
}

// Parse reads one statement. Its errors have the code refusal.BadSQL.
func Parse(sql string) (Statement, error) { return ParseIn(sql, nil) }

// ParseIn is Parse in a time zone, which decides the times in a CHECK.
func ParseIn(sql string, clocks schema.Clocks) (Statement, error) {
	s, err := parse(sql, clocks, false)
	if err != nil {
		return nil, refusal.Errorf(refusal.BadSQL, "%w", err)
	}
	return s, nil
}

// ParseTable reads a definition as schema.Table.StoredSQL writes it.
func ParseTable(sql string, id schema.TableID, version schema.Seq) (*schema.Table, error) {
	s, err := parse(sql, nil, true)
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
	// stored is set for a definition that the server has written.
	stored bool
}

func newParser(sql string) *parser { return &parser{Parser: *sqltext.NewParser(sql)} }

func parse(sql string, clocks schema.Clocks, stored bool) (Statement, error) {
	// The engine would take a NUL for the end of the statement.
	if !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		return nil, errors.New("SQL must be UTF-8 text without NUL bytes")
	}
	all := sqltext.Statements(sql)
	if len(all) != 1 {
		return nil, fmt.Errorf("send one statement at a time, not %d", len(all))
	}
	p := newParser(all[0])
	p.clocks, p.stored = clocks, stored
	switch {
	case p.Accept("CREATE"):
		return p.create(), p.Finish()
	case p.Accept("ALTER"):
		return p.alter(), p.Finish()
	case p.Accept("DROP"):
		return p.drop(), p.Finish()
	case p.Accept("INSERT"):
		return p.insert(all[0]), p.Finish()
	case p.Accept("UPDATE"):
		return p.update(), p.Finish()
	case p.Accept("DELETE"):
		return p.delete(), p.Finish()
	case p.Accept("TRUNCATE"):
		return p.truncate(), p.Finish()
	case p.Accept("REFRESH", "MATERIALIZED"):
		return nil, refusal.Errorf(refusal.Unsupported,
			"a materialized view is always up to date, and needs no refresh")
	case p.Accept("EXPLAIN"):
		return p.explain(), p.Finish()
	case p.Accept("SHOW", "CREATE"):
		return p.showCreate(), p.Finish()
	case p.Accept("SHOW", "TABLES"):
		return ShowTables{}, p.Finish()
	case p.Accept("DESCRIBE") || p.Accept("DESC"):
		if s := (Describe{p.TableName(), all[0]}); p.Finish() == nil {
			return s, nil
		}
	}
	return Query{all[0]}, nil
}
