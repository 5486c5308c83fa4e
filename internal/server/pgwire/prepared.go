package pgwire

import (
	"cmp"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// prepared is a statement. Its query is planned anew for each snapshot.
type prepared struct {
	sql string
	// size is that of the message that made it, and of its parameters' types.
	size int
	// command is nil for an empty statement.
	command pgsql.Command
	// params has the type of each, or 0 until that is known.
	params []uint32
	// columns are those that the client was last told of, and so expects.
	columns []column
	// translation is the latest, which may do again.
	translation *dialect.Translation
}

func (s *session) prepare(sql string, types []uint32) (_ *prepared, err error) {
	p := &prepared{sql: sql}
	if sql != "" {
		if p.command, err = pgsql.Parse(sql); err != nil {
			return nil, err
		}
	}
	n := 0
	if _, namesAnother := p.command.(pgsql.Prepare); !namesAnother {
		n = pgsql.CountParams(sql)
	}
	if n > math.MaxUint16 {
		return nil, errorf(limitExceeded, "a statement has at most %d parameters", math.MaxUint16)
	}
	p.params = make([]uint32, max(n, len(types)))
	for i, oid := range types {
		if oid != pgtype.UnknownOID {
			p.params[i] = oid
		}
	}
	return p, s.tx.admits(p.command)
}

// sqlOf returns the part of a command that the database runs, or "". It reports whether the client gets that as rows.
func (s *session) sqlOf(command pgsql.Command) (sql string, rows bool) {
	switch c := command.(type) {
	case pgsql.Query:
		return c.SQL, true
	case pgsql.Show:
		if c.Name == "" {
			return "SELECT name, setting, short_desc AS description FROM pg_catalog.pg_settings", true
		}
		return "SELECT current_setting(" + schema.QuoteText(c.Name) + ") AS " +
			schema.QuoteName(cmp.Or(knownSettings[c.Name].name, c.Name)), true
	case pgsql.Write:
		return c.SQL, c.Returns
	case pgsql.Define:
		return c.SQL, false
	case pgsql.Declare:
		return c.SQL, false
	case pgsql.CopyTo:
		return c.SQL, false
	}
	return "", false
}

// inferParams gives a type to each that the client did not. It returns nil for a statement that is not translated.
func (s *session) inferParams(p *prepared) (t *dialect.Translation, err error) {
	if sql, _ := s.sqlOf(p.command); sql != "" {
		params := make([]pgvalue.Param, len(p.params))
		for i, oid := range p.params {
			params[i].OID = oid
		}
		if t, err = s.translation(sql, params, true); err != nil {
			return nil, err
		}
		p.params = t.Types
	}
	for i, oid := range p.params {
		p.params[i] = cmp.Or(oid, pgtype.TextOID)
	}
	return t, nil
}

// describe works out the types of a statement's parameters and columns.
func (s *session) describe(p *prepared) error {
	t, err := s.inferParams(p)
	if err != nil {
		return err
	}
	if c, ok := p.command.(pgsql.Execute); ok {
		named, err := s.executed(c)
		if err == nil {
			err = s.describe(named)
			p.columns = named.columns
		}
		return err
	}
	fetch, ok := p.command.(pgsql.Fetch)
	if ok && s.portals[fetch.Name] != nil {
		p.columns = s.portals[fetch.Name].columns
	}
	if _, rows := s.sqlOf(p.command); !rows {
		return nil
	}
	p.columns, err = s.columnsFor(t)
	return err
}

// columnsFor asks the engine only for what a translation does not know.
func (s *session) columnsFor(t *dialect.Translation) (_ []column, err error) {
	actual := make([]engine.Column, len(t.Columns))
	if t.Columns == nil || slices.ContainsFunc(t.Columns, func(c dialect.Column) bool { return c.OID == 0 }) {
		if actual, err = s.columns(t.SQL, false); err != nil {
			return nil, err
		}
	}
	return columnsOf(t.Columns, actual), nil
}

// expects returns the columns as which an answer is sent.
func (p *prepared) expects(actual []column, on query.Engine) ([]column, error) {
	switch {
	case p.columns == nil:
		p.columns = actual
	case slices.Equal(p.columns, actual):
	case on != query.Trino:
		return nil, errChanged
	// Trino did not describe the statement, and has its own names and types for expressions.
	case !slices.EqualFunc(p.columns, actual, func(told, c column) bool { return pgvalue.Fits(told.oid, c.oid) }):
		changed := *errChanged
		changed.detail = "Trino may give an expression another type than it was prepared with. CAST it."
		return nil, &changed
	}
	return p.columns, nil
}
