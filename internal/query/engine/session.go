package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxViews is how many views an idle connection keeps for the next query.
const maxViews = 32

type connection struct {
	handle duckdb.Connection
	number int64
	// views maps the folded name of each temporary view to its SQL.
	views map[string]string
	zone  *Zone
	// spoiled is set if nobody knows what zone it is in.
	spoiled bool
}

// connectionNumbers has those in use. They are used again, since a mask has few bits for one.
var connectionNumbers sync.Map

func newConnection() *connection {
	for number := int64(0); ; number++ {
		if _, taken := connectionNumbers.LoadOrStore(number, nil); !taken {
			return &connection{number: number, views: map[string]string{}}
		}
	}
}

func (c *connection) close() {
	duckdb.Disconnect(&c.handle)
	connectionNumbers.Delete(c.number)
}

// Session runs statements one at a time until its context ends.
type Session struct {
	*connection
	engine *Engine
	ctx    context.Context
	// disarm stops any interrupting, and reports whether there was none.
	disarm         func() bool
	inTransaction  bool
	loans, atClose []func()
	// masked counts the files for which it has been lent masks.
	masked  int64
	giveWay func(context.Context)
}

// Session waits for a connection, which is in UTC. Close the session after use.
func (e *Engine) Session(ctx context.Context) (*Session, error) { return e.SessionIn(ctx, nil) }

// SessionIn is Session in a time zone.
func (e *Engine) SessionIn(ctx context.Context, zone *Zone) (*Session, error) {
	if e.slots.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	s, err := e.newSession(ctx, zone)
	if err != nil {
		e.slots.Release(1)
		return nil, err
	}
	s.atClose = append(s.atClose, func() { e.slots.Release(1) })
	return s, nil
}

// Beside returns a session that can work while s does, and read what s has been lent. Close it first.
// It does not wait its turn, or sessions that all wanted a second would wait for ever.
func (s *Session) Beside(ctx context.Context) (*Session, error) {
	return s.engine.newSession(ctx, s.zone)
}

func (e *Engine) newSession(ctx context.Context, zone *Zone) (*Session, error) {
	c, err := e.connect(zone)
	if err != nil {
		return nil, err
	}
	closing, stopped := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		// An interrupt that comes just before a statement starts is forgotten.
		for {
			duckdb.Interrupt(c.handle)
			select {
			case <-closing:
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
	s := &Session{connection: c, engine: e, ctx: ctx, disarm: func() bool {
		if stop() {
			return true
		}
		close(closing)
		<-stopped
		return false
	}}
	if err := s.enter(zone); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// connect prefers a connection that is in the zone already.
func (e *Engine) connect(zone *Zone) (*connection, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for i, c := range slices.Backward(e.idle) {
		if c.zone.String() == zone.String() || i == 0 {
			e.idle = slices.Delete(e.idle, i, i+1)
			return c, nil
		}
	}
	c := newConnection()
	if duckdb.Connect(e.db, &c.handle) == duckdb.StateError {
		c.close()
		return nil, errors.New("cannot connect to the SQL engine")
	}
	return c, nil
}

// Close ends the session. Its Rows must be closed first.
func (s *Session) Close() {
	e, clean := s.engine, s.disarm() && (!s.inTransaction || s.exec("ROLLBACK") == nil)
	for _, end := range s.loans { // before the next session on the connection uses their numbers
		end()
	}
	e.mu.Lock()
	keep := clean && !s.spoiled && len(e.idle) < maxIdle && len(s.views) <= maxViews
	if keep {
		e.idle = append(e.idle, s.connection)
	}
	e.mu.Unlock()
	if !keep {
		s.close()
	}
	for _, f := range slices.Backward(s.atClose) {
		f()
	}
}

// Bind makes a table name stand for a query, in this session only.
// Names that an earlier session bound may still be bound.
func (s *Session) Bind(name, query string) error {
	if s.views[schema.Fold(name)] == query {
		return nil
	}
	delete(s.views, schema.Fold(name))
	if err := s.exec("CREATE OR REPLACE TEMP VIEW " + schema.QuoteName(name) + " AS " + query); err != nil {
		return err
	}
	s.views[schema.Fold(name)] = query
	return nil
}

// BindFunction makes a table function of one text stand for a rowset for each of its arguments, in this session only.
func (s *Session) BindFunction(name string, results map[string]*Rowset) error {
	var cases string
	for argument, rows := range results {
		cases += fmt.Sprintf(" WHEN %s THEN %d", schema.QuoteText(argument), s.lendRows(rows))
	}
	return s.exec(fmt.Sprintf("CREATE OR REPLACE TEMP MACRO %s(argument) AS TABLE FROM %s(CASE argument%s END)", schema.QuoteName(name), rowsFunction, cases))
}

// BindEmptyFunction is BindFunction for a query that is only planned.
func (s *Session) BindEmptyFunction(name string, columns []schema.Column) error {
	items := make([]string, len(columns))
	for i, c := range columns {
		items[i] = fmt.Sprintf("NULL::%s AS %s", c.Type, schema.QuoteName(c.Name))
	}
	return s.exec(fmt.Sprintf("CREATE OR REPLACE TEMP MACRO %s(argument) AS TABLE SELECT %s", schema.QuoteName(name), strings.Join(items, ", ")))
}

// Check finds the faults that a query shows without being run.
func (s *Session) Check(sql string, params int) error {
	r := &Rows{session: s}
	defer r.Close()
	return r.prepare(sql, params)
}

// Describe returns the columns that a query's answer would have, without running it.
func (s *Session) Describe(sql string) ([]Column, error) {
	r := &Rows{session: s}
	defer r.Close()
	if duckdb.Prepare(s.handle, sql, &r.statement) == duckdb.StateError {
		return nil, s.failure(duckdb.PrepareError(r.statement))
	}
	for i := range duckdb.PreparedStatementColumnCount(r.statement) {
		r.addColumn(duckdb.PreparedStatementColumnName(r.statement, i), duckdb.PreparedStatementColumnLogicalType(r.statement, i))
	}
	return r.Columns, nil
}

// DescribeExactly is Describe with the types as a cast names them, where an answer would say only JSON or TEXT. The query has no parameters.
func (s *Session) DescribeExactly(sql string) (columns []Column, _ error) {
	rows, err := s.Query("DESCRIBE (\n"+sql+"\n)", nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		columns = append(columns, Column{string(rows.Bytes(0)), string(rows.Bytes(1))})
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
	words, _ := s.text("SELECT string_agg(keyword_name, $1) FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')", " ")
	return strings.Fields(string(words))
}

func (s *Session) text(sql, argument string) ([]byte, error) {
	rows, err := s.Query(sql, []schema.Value{schema.TextValue(argument)})
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	if !rows.Next() {
		return nil, rows.Err()
	}
	return slices.Clone(rows.Bytes(0)), nil
}

func (s *Session) exec(sql string) error {
	var result duckdb.Result
	defer duckdb.DestroyResult(&result)
	if duckdb.Query(s.handle, sql, &result) == duckdb.StateError {
		// This SQL is ours, and is of no use to the reader.
		message, _, _ := strings.Cut(duckdb.ResultError(&result), "\n\nLINE ")
		return s.failure(message)
	}
	return nil
}

// failure returns the error for one of the engine's messages.
func (s *Session) failure(message string) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return classify(message, s.engine.config)
}
