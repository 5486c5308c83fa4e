// Package dialect translates PostgreSQL's SQL into the engine's,
// so that a statement gets PostgreSQL's answer or an error.
//
// It gives each expression the type that PostgreSQL would, and looks up each operator, cast and function by those
// types in one table, functions.txt.
// What PostgreSQL has no meaning for is left to the engine, which then tells its type.
//
// PostgreSQL's part of a translation depends on no setting of the engine. So reports, lookups and the text index,
// which see only the translation, cannot take it in another sense than the query does,
// and a view keeps the meaning that it was written in.
package dialect

import (
	"regexp"
	"strconv"
	"time"

	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
)

// Session is what a statement can ask of its own.
type Session interface {
	Setting(name string) (value string, err error)
	ProcessID() uint32
	// Began returns the start of the transaction that the client asked for, or zero.
	Began() time.Time
	// Table returns the stored table of a name, or nil.
	Table(name string) *schema.Table
	// Catalog returns what there is to list, without the columns of views.
	Catalog() pgcatalog.Catalog
	// Describe returns the columns of a query in the engine's SQL, with their types as a cast names them.
	Describe(sql string) ([]engine.Column, error)
	// Interrupted returns why a translation that has taken so long is to stop, or nil.
	Interrupted(taken time.Duration) error
}

// Column is one of an answer's.
type Column struct {
	Name string
	// OID is 0 if PostgreSQL has no such type.
	OID uint32
}

// Translation is a statement in the engine's SQL.
type Translation struct {
	SQL string
	// Columns is nil if only the engine can tell them.
	Columns []Column
	// Types has that of each parameter: the client's, or else the one that its use implies.
	Types []uint32
	// Report is set if the statement calls recencyReport.
	Report bool
	// ListsColumns is set if it reads a part of the catalog that has the columns of views.
	ListsColumns bool
	// NeedsZone is set if a part of it is the engine's own, and so may go by the engine's time zone.
	NeedsZone bool
	// DefinesView is set for CREATE VIEW.
	DefinesView bool
	// Sets has its calls of set_config.
	Sets []pgsql.Set

	// slots has the client's parameter, from 0, for each of the SQL's.
	slots        []int
	zone, engine string
	// tables has what each name that was asked for stood for, which may be nil.
	tables map[string]*schema.Table
	// specific is set if more than those went into it, such as a parameter's value.
	specific bool
}

// Describe translates a statement whose parameters have no values yet, and may have the type 0.
// Its SQL has stand-ins for them.
func Describe(sql string, params []pgvalue.Param, session Session) (*Translation, error) {
	return translate(sql, &translator{session: session, params: params})
}

// Translate translates a statement for these parameters.
func Translate(sql string, params []pgvalue.Param, session Session) (*Translation, error) {
	return translate(sql, &translator{session: session, params: params, bound: true})
}

// Current reports whether the tables are still defined as they were for the translation.
func (t *Translation) Current(session Session) bool {
	for name, table := range t.tables {
		if session.Table(name) != table {
			return false
		}
	}
	return true
}

func (c *translator) table(name string) *schema.Table {
	t := c.session.Table(name)
	if _, asked := c.tables[name]; !asked {
		c.tables[name] = t
	}
	return t
}

// Reusable reports whether Translate would give the same again, whatever the values of the parameters.
func (t *Translation) Reusable(session Session) bool {
	zone, engine := settingsOf(session)
	return !t.specific && zone == t.zone && engine == t.engine && t.Current(session)
}

// settingsOf returns those on which any translation depends.
func settingsOf(session Session) (zone, engine string) {
	zone, _ = session.Setting("timezone") // every session has them
	engine, _ = session.Setting("hitherto.engine")
	return zone, engine
}

// Values returns those of the SQL's parameters.
func (t *Translation) Values(params []pgvalue.Param, session Session) (_ []schema.Value, err error) {
	values := make([]schema.Value, len(t.slots))
	for i, n := range t.slots {
		if values[i], err = engineValue(params[n], typeOfOID(t.Types[n]), t.zone, now(session)); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// translator reads a statement and writes its translation, in one pass. It gives up by a panic with a failure.
type translator struct {
	*Translation
	session Session
	params  []pgvalue.Param
	// paramTypes has unknown for a parameter until its first use decides.
	paramTypes []Type
	bound      bool
	// padding stands on both sides of each parameter.
	padding string

	cursor
	scope *scope
	// aliases counts the items of FROM and the WITH queries in all the queries that are open.
	aliases int
	// tableNames has each name that was taken for a table's or a view's.
	tableNames []string
	// template is nil unless the cursor is in one of the table's.
	template *call
	// unqualified is set where a column cannot be written with its table.
	unqualified bool
	// readsStored is set if the statement names a table that is not the session's own.
	readsStored  bool
	depth, steps int
	started      time.Time
}

type failure struct{ error }

// The SQLSTATEs of what the translator refuses.
const (
	notSupported    = "0A000"
	badValue        = "22023"
	badText         = "22P02"
	syntaxError     = "42601"
	ambiguousColumn = "42702"
	noColumn        = "42703"
	ambiguousCall   = "42725"
	mismatch        = "42804"
	noCast          = "42846"
	noFunction      = "42883"
	noTable         = "42P01"
	noParameter     = "42P02"
	tooComplex      = "54001"
)

func failf(state, format string, args ...any) { panic(failure{pgfunc.Errorf(state, format, args...)}) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return value
}

// try returns the error with which a part of the work gives up.
func try(work func()) (err error) {
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case failure:
			err = fault.error
		default:
			panic(fault)
		}
	}()
	work()
	return nil
}

func translate(sql string, c *translator) (*Translation, error) {
	c.Translation, c.scope, c.started = &Translation{tables: map[string]*schema.Table{}}, &scope{}, time.Now()
	c.zone, c.engine = settingsOf(c.session)
	for _, p := range c.params {
		c.paramTypes = append(c.paramTypes, typeOfOID(p.OID))
	}
	explain, explained, err := statement.CutExplain(sql)
	if err != nil {
		return nil, err
	}
	if err = try(func() { c.SQL = explain + c.statement(explained) }); explain != "" {
		c.Columns, c.Sets = []Column{{statement.ExplainColumn, text.oid()}}, nil
	}
	// A session that has chosen Trino has chosen its SQL.
	if c.engine == "trino" && c.readsStored {
		if typed := c.forTrino(sql); typed != "" {
			c.SQL, c.Columns, c.NeedsZone, err = typed, nil, true, nil
		}
	}
	if err != nil {
		return nil, err
	}
	for i, p := range c.params {
		if p.OID == 0 {
			p.OID = c.paramTypes[i].orText().oid()
		}
		c.Types = append(c.Types, p.OID)
	}
	if c.ListsColumns = pgcatalog.ListsColumns(c.SQL); c.bound {
		c.numberSlots()
	} else {
		c.SQL = slotMark.ReplaceAllStringFunc(c.SQL, func(mark string) string {
			return c.sample(c.paramTypes[markedParam(mark)]).sql
		})
	}
	return c.Translation, nil
}

// A parameter is a mark until the end, since the engine wants them numbered without gaps, and some are never written.
// No SQL has a NUL of its own.
var slotMark = regexp.MustCompile("\x00[0-9]+\x00")

func markOf(param int) string { return "\x00" + strconv.Itoa(param) + "\x00" }

func markedParam(mark string) int {
	n, _ := strconv.Atoi(mark[1 : len(mark)-1]) // the pattern has checked it
	return n
}

func (c *translator) numberSlots() {
	numbered := map[string]string{}
	c.SQL = slotMark.ReplaceAllStringFunc(c.SQL, func(mark string) string {
		if numbered[mark] == "" {
			c.slots = append(c.slots, markedParam(mark))
			numbered[mark] = c.padding + "$" + strconv.Itoa(len(c.slots)) + c.padding
		}
		return numbered[mark]
	})
}
