package pgwire

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/serve/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/serve/pgwire/pgvalue"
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
	// lookup is its translation once that has proved to be a lookup, which is the same for all plain parameters.
	lookup *pgsql.Translation
}

type column struct {
	name string
	oid  uint32
}

func columnsOf(from []engine.Column, names pgsql.Names) []column {
	columns := make([]column, len(from))
	for i, c := range names.Apply(from) {
		columns[i] = column{strings.ReplaceAll(c.Name, "\x00", ""), pgvalue.OID(c.Type)}
	}
	return columns
}

func (s *session) prepare(sql string, types []uint32) (_ *prepared, err error) {
	p := &prepared{sql: sql}
	if sql != "" {
		if p.command, err = pgsql.Parse(sql); err != nil {
			return nil, err
		}
	}
	n := pgsql.CountParams(sql)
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
		return "SELECT current_setting(" + schema.QuoteText(c.Name) + ") AS " + schema.QuoteName(cmp.Or(knownSettings[c.Name].name, c.Name)), true
	case pgsql.Write:
		return c.SQL, false
	case pgsql.Define:
		return c.SQL, false
	case pgsql.Declare:
		return c.SQL, false
	case pgsql.CopyTo:
		return c.SQL, false
	}
	return "", false
}

// signature describes a statement whose parameters are placeholders.
func (s *session) signature(ctx context.Context, sql string, params []pgvalue.Param) (*pgsql.Translation, query.Signature, error) {
	t, err := pgsql.Translate(sql, params, false, s)
	if err != nil {
		return nil, query.Signature{}, err
	}
	request := query.Request{SQL: t.SQL}
	request.Local = s.localTables(nil)
	signature, err := s.tx.Signature(ctx, request, len(t.Params))
	return t, signature, err
}

func placeholders(types []uint32) []pgvalue.Param {
	params := make([]pgvalue.Param, len(types))
	for i, oid := range types {
		params[i] = pgvalue.Placeholder(oid)
	}
	return params
}

const maxOpenParams = 32

// guesses are tried in turn for a parameter whose type is open. A DECIMAL takes whole numbers and fractions alike.
var guesses = []string{"TEXT", "DECIMAL", "BIGINT", "INTEGER", "INTERVAL", "TIMESTAMPTZ"}

// inferParams gives a type to each that the client did not. It is text where the engine cannot tell.
func (s *session) inferParams(ctx context.Context, p *prepared) error {
	sql, _ := s.sqlOf(p.command)
	suffix := map[int]string{}
	infer := func(params []pgvalue.Param) (open []int, err error) {
		t, signature, err := s.signature(ctx, sql, params)
		for i, engineType := range signature.Params {
			n := t.Params[i]
			if slices.Contains(t.InList, n) {
				suffix[n] = "[]"
			}
			if p.params[n] == 0 && engineType == "" {
				open = append(open, n)
			} else if p.params[n] == 0 {
				p.params[n] = pgvalue.OID(engineType + suffix[n])
			}
		}
		return open, err
	}
	if sql != "" && slices.Contains(p.params, 0) {
		open, err := infer(placeholders(p.params))
		if err != nil {
			return err
		}
		// The engine gives up at the first that it cannot tell, so each gets a turn alone. Nor can it choose among a function's types.
		for _, n := range open[:min(len(open), maxOpenParams)] {
			params := slices.Repeat([]pgvalue.Param{{Form: "NULL", Items: []string{"NULL"}}}, len(p.params))
			params[n] = pgvalue.Param{}
			_, _ = infer(params) // then it stays open
			for i := 0; p.params[n] == 0 && i < len(guesses); i++ {
				params[n].Form = cmp.Or(pgvalue.Placeholder(pgvalue.OID(guesses[i])).Form, "CAST(NULL AS TEXT)")
				if _, err := infer(params); err == nil {
					p.params[n] = pgvalue.OID(guesses[i] + suffix[n])
				}
			}
		}
	}
	for i, oid := range p.params {
		p.params[i] = cmp.Or(oid, pgtype.TextOID)
	}
	return nil
}

// describe works out the types of a statement's parameters and columns.
func (s *session) describe(ctx context.Context, p *prepared) error {
	if err := s.inferParams(ctx, p); err != nil {
		return err
	}
	if fetch, ok := p.command.(pgsql.Fetch); ok && s.portals[fetch.Name] != nil {
		p.columns = s.portals[fetch.Name].columns
	}
	sql, rows := s.sqlOf(p.command)
	if !rows {
		return nil
	}
	params := placeholders(p.params)
	t, signature, err := s.signature(ctx, sql, params)
	if err == nil && slices.Contains(signature.Params, "") {
		// Text is cast to what it meets. Where it meets nothing it stays text, and only a string can stand for both.
		for i, n := range t.Params {
			if signature.Params[i] == "" {
				params[n].Form = "CAST(NULL AS TEXT)"
			}
		}
		t, signature, err = s.signature(ctx, sql, params)
	}
	if err == nil {
		p.columns = columnsOf(signature.Columns, t.Names)
	}
	return err
}

// expects returns the columns as which an answer from some tables is sent.
func (p *prepared) expects(actual []column, tables []*schema.Table, on query.Engine) ([]column, error) {
	// The values of parameters can change the type of an expression, and what it is called. So can Trino, which did not describe the statement.
	fits := func(told, c column) bool {
		return told == c || (len(p.params) > 0 || on == query.Trino) && pgvalue.Holds(told.oid, c.oid) &&
			(told.name == c.name || !slices.ContainsFunc(tables, func(t *schema.Table) bool { return t.Find(c.name) != schema.None }))
	}
	switch {
	case p.columns == nil:
		p.columns = actual
	case slices.EqualFunc(p.columns, actual, fits):
	case on == query.Trino:
		changed := *errChanged
		changed.detail = "Trino may give an expression another type than it was prepared with. CAST it."
		return nil, &changed
	default:
		return nil, errChanged
	}
	return p.columns, nil
}
