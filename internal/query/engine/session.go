package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

var errSpoiled = errors.New("the session with the SQL engine has failed")

// Session runs statements one at a time until its context ends.
type Session struct {
	*connection
	engine *Engine
	ctx    context.Context
	// disarm keeps the end of ctx from abandoning the connection, unless it has.
	disarm        func()
	inTransaction bool
	// uncommitted is set if it has bound a name in the transaction.
	uncommitted bool
	atClose     []func()
	// lent counts its rowsets.
	lent int
	// masked counts the connection's slots that it has filled. The next request carries those that are unsent.
	masked int
	unsent map[int64]protocol.Mask
	// turns is the loan of GiveWay, or 0.
	turns int64
}

// Session waits for a connection, which is in UTC. Close the session after use.
func (e *Engine) Session(ctx context.Context) (*Session, error) { return e.SessionIn(ctx, nil) }

// SessionIn is Session in a time zone.
func (e *Engine) SessionIn(ctx context.Context, zone *Zone) (*Session, error) {
	return e.SessionFor(ctx, zone, "")
}

// SessionFor is SessionIn for an audience. No name is bound in it but by sessions that had the same.
func (e *Engine) SessionFor(ctx context.Context, zone *Zone, audience string) (*Session, error) {
	release := func() {}
	if ctx.Value(outOfTurn{}) == nil {
		if e.slots.Acquire(ctx, 1) != nil {
			return nil, context.Cause(ctx)
		}
		release = func() { e.slots.Release(1) }
	}
	p, err := e.running()
	if err != nil {
		release()
		return nil, err
	}
	return p.newSession(ctx, zone, audience, release)
}

type outOfTurn struct{}

// OutOfTurn returns a context whose sessions wait for no others. It is for work that holds up uploads, since clients
// may take long over their answers, and for a moment's work by a caller that may have a session.
func OutOfTurn(ctx context.Context) context.Context { return context.WithValue(ctx, outOfTurn{}, true) }

// Beside returns a session that can work while s does, and read what s has been lent. Close it first.
// It does not wait its turn, or sessions that all wanted a second would wait for ever.
func (s *Session) Beside(ctx context.Context) (*Session, error) {
	return s.process.newSession(ctx, s.zone, s.audience, func() {})
}

// newSession calls closed at the session's end, or if there is none.
func (p *process) newSession(ctx context.Context, zone *Zone, audience string, closed func()) (*Session, error) {
	c, isNew, err := p.connect(zone, audience)
	if err != nil {
		closed()
		return nil, err
	}
	s := &Session{
		connection: c, engine: p.engine, ctx: ctx, atClose: []func(){closed}, unsent: map[int64]protocol.Mask{},
	}
	abandoned := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		c.abandon()
		close(abandoned)
	})
	s.disarm = func() {
		if !stop() {
			<-abandoned
			c.spoiled = true
		}
	}
	if isNew {
		var greeting *protocol.Reply
		if greeting, err = s.receive(); err == nil {
			c.number = greeting.Number
		}
	}
	if err == nil {
		err = s.enter(zone)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close ends the session. Its Rows must be closed first.
func (s *Session) Close() {
	if s.uncommitted {
		// A transaction that has failed would take a COMMIT for a ROLLBACK, but it refuses a query.
		s.spoiled = s.exec("SELECT 1; COMMIT") != nil
	} else if s.inTransaction {
		s.post("ROLLBACK")
	}
	s.disarm()
	for slot := range s.unsent {
		s.masks[slot] = unknownSet()
	}
	s.release()
	for _, f := range slices.Backward(s.atClose) {
		f()
	}
}

// call sends a request, and returns its first reply.
func (s *Session) call(r *protocol.Request) (*protocol.Reply, error) {
	if s.spoiled {
		return nil, cmp.Or(context.Cause(s.ctx), errSpoiled)
	}
	r.Masks = s.unsent
	if s.Send(r) != nil {
		return nil, s.fail(s.ctx)
	}
	clear(s.unsent)
	return s.receive()
}

// post sends a statement that cannot fail on a sound connection, and leaves its reply to the next call.
func (s *Session) post(sql string) {
	_ = s.Send(&protocol.Request{Op: protocol.Exec, SQL: sql}) // the next call would fail too, and say why
	s.owed++
}

func (s *Session) receive() (*protocol.Reply, error) {
	reply, err := s.Reply()
	for ; s.owed > 0 && err == nil; s.owed-- {
		if reply.Failure != "" {
			s.spoiled = true
			return nil, classify(reply.Failure, s.engine.config)
		}
		reply, err = s.Reply()
	}
	switch {
	case err != nil || s.ctx.Err() != nil:
		return nil, s.fail(s.ctx)
	case reply.Failure != "":
		return nil, classify(reply.Failure, s.engine.config)
	}
	return reply, nil
}

// Bind makes a table name stand for a query, in this session only.
// Names that an earlier session bound may still be bound.
func (s *Session) Bind(name, query string) error {
	if s.views[schema.FoldCase(name)] == query {
		return nil
	}
	delete(s.views, schema.FoldCase(name))
	if err := s.exec("CREATE OR REPLACE TEMP VIEW " + schema.QuoteName(name) + " AS " + query); err != nil {
		return err
	}
	s.views[schema.FoldCase(name)] = query
	s.uncommitted = s.inTransaction
	return nil
}

// BindFunction makes a table function of one text stand for a rowset for each of its arguments, in this session only.
func (s *Session) BindFunction(name string, results map[string]*schema.Rowset) error {
	var cases string
	for argument, rows := range results {
		cases += fmt.Sprintf(" WHEN %s THEN %s", schema.QuoteText(argument), s.lendRows(rows))
	}
	return s.exec(fmt.Sprintf("CREATE OR REPLACE TEMP MACRO %s(argument) AS TABLE FROM %s(CASE argument%s END)",
		schema.QuoteName(name), protocol.RowsFunction, cases))
}

// BindMacro makes a function stand for an expression of its parameters, in this session.
func (s *Session) BindMacro(name, parameters, expression string) error {
	return s.exec(fmt.Sprintf("CREATE OR REPLACE TEMP MACRO %s(%s) AS %s", name, parameters, expression))
}

// BindEmptyFunction is BindFunction for a query that is only planned.
func (s *Session) BindEmptyFunction(name string, columns []schema.Column) error {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = fmt.Sprintf("NULL::%s AS %s", c.Type, schema.QuoteName(c.Name))
	}
	return s.exec(fmt.Sprintf("CREATE OR REPLACE TEMP MACRO %s(argument) AS TABLE SELECT %s",
		schema.QuoteName(name), strings.Join(items, ", ")))
}

// Check finds the faults that a query shows without being run.
func (s *Session) Check(sql string, params int) error {
	reply, err := s.call(&protocol.Request{Op: protocol.Prepare, SQL: sql})
	if err == nil && reply.Params != params {
		return errParams(reply.Params, params)
	}
	return err
}

// ParameterTypes returns those that a query gives its parameters, or schema.Null where it leaves that open.
func (s *Session) ParameterTypes(sql string) ([]schema.Type, error) {
	reply, err := s.call(&protocol.Request{Op: protocol.Prepare, SQL: sql})
	if err != nil {
		return nil, err
	}
	return reply.ParamTypes, nil
}

// Describe returns the columns that a query's answer would have, without running it.
func (s *Session) Describe(sql string) ([]Column, error) {
	reply, err := s.call(&protocol.Request{Op: protocol.Prepare, SQL: sql})
	if err != nil {
		return nil, err
	}
	return reply.Columns, nil
}

// DescribeExactly is Describe with the types as a cast names them, where an answer would say only JSON or TEXT.
// The query has no parameters.
func (s *Session) DescribeExactly(sql string) (columns []Column, _ error) {
	rows, err := s.Query("DESCRIBE (\n"+sql+"\n)", nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		columns = append(columns, Column{Name: string(rows.Bytes(0)), Type: string(rows.Bytes(1))})
	}
	return columns, rows.Err()
}

// Parse returns the engine's syntax tree for a query, as JSON.
func (s *Session) Parse(sql string) ([]byte, error) {
	return s.text("SELECT json_serialize_sql($1::VARCHAR)::VARCHAR", sql)
}

// Unparse returns the SQL for a syntax tree.
func (s *Session) Unparse(tree []byte) (string, error) {
	sql, err := s.text("SELECT json_deserialize_sql($1::JSON)", string(tree))
	return string(sql), err
}

// Keywords returns the words that are no names unless quoted, or none if the engine fails.
func (s *Session) Keywords() []string {
	words, _ := s.text("SELECT string_agg(keyword_name, $1) FROM duckdb_keywords() WHERE keyword_category "+
		"IN ('reserved', 'type_function')", " ")
	return strings.Fields(string(words))
}

func (s *Session) text(sql, argument string) ([]byte, error) {
	v, err := s.value(sql, schema.TextValue(argument))
	return v.Bytes, err
}

// value returns the one cell of the answer to a fixed query.
func (s *Session) value(sql string, params ...schema.Value) (v schema.Value, _ error) {
	rows, err := s.query(&protocol.Request{Op: protocol.Query, SQL: sql, Params: params, Kept: sql})
	if err != nil {
		return v, err
	}
	defer rows.Close()
	for rows.Next() {
		v = rows.page[0].At(0)
		v.Bytes = slices.Clone(v.Bytes)
	}
	return v, rows.Err()
}

// Scan runs a query, and shows its rows a page at a time, until visit reports false.
func (s *Session) Scan(sql string, params []schema.Value, visit func(page []schema.Vector) bool) error {
	rows, err := s.Query(sql, params)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() && visit(rows.page) {
		rows.row = rows.size
	}
	return rows.Err()
}

// StopClock returns now(), and keeps it so until Close: the engine takes it from the start of the transaction.
func (s *Session) StopClock() (schema.Value, error) {
	s.inTransaction = true
	s.post("BEGIN")
	return s.value("SELECT now()")
}

func (s *Session) exec(sql string) error {
	s.changes++
	_, err := s.call(&protocol.Request{Op: protocol.Exec, SQL: sql})
	return err
}
