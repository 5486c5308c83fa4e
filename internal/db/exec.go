package db

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/sqltext"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Result is the outcome of a statement. Close it.
type Result struct {
	// Answer is set for a query or a RETURNING, and the fields below for any statement that is not a query.
	Answer *query.Answer
	// Command names what was done, such as CREATE TABLE or INSERT.
	Command string
	Receipt Receipt

	// Deadline is when the statement is cancelled.
	Deadline time.Time
	// Waited is how long it waited for sources before it ran.
	Waited time.Duration
	cancel context.CancelFunc
	// lent has the rows that a RETURNING reads.
	lent *edits
}

// Close ends the statement.
func (r *Result) Close() {
	if r.Answer != nil {
		r.Answer.Close()
	}
	if r.lent != nil {
		r.lent.close()
		r.lent = nil
	}
	r.cancel()
}

// Exec runs one statement of any kind, for at most timeout, or the default if that is 0.
// A query with a Wait may first wait for as long again.
func (db *DB) Exec(ctx context.Context, request query.Request, timeout time.Duration) (*Result, error) {
	return db.ExecAs(ctx, access.Grant{}, request, timeout)
}

// ExecAs is Exec for a client.
func (db *DB) ExecAs(
	ctx context.Context, by access.Grant, request query.Request, timeout time.Duration,
) (*Result, error) {
	for {
		tx := &Transaction{db: db.For(by), by: by, single: true}
		result, err := tx.Exec(ctx, request, timeout)
		tx.Close()
		// It starts again if a definition has got in first, unless it is a session's write, translated for the old one.
		if tx.draft.isEmpty() && request.Local != nil || !errors.Is(err, storage.ErrRedefined) {
			return result, err
		}
	}
}

// Exec is the DB's, inside the transaction, where a statement that writes what it reads can wait for sources too.
// A Receipt counts the statement's rows, and has a seq only if it took effect at once.
func (tx *Transaction) Exec(ctx context.Context, request query.Request, timeout time.Duration) (*Result, error) {
	clocks, err := tx.db.queries.Clocks(ctx, request.TimeZone)
	if err != nil {
		return nil, err
	}
	s, err := statement.ParseIn(request.SQL, clocks)
	if err == nil {
		err = tx.permit(s, request)
	}
	if err == nil && request.AsOf != nil && !readsPast(s) {
		err = refusal.Errorf(refusal.BadRequest, "as_of is for a query, also that of INSERT … SELECT or "+
			"CREATE TABLE … AS; leave it out to change the present")
	}
	if err != nil {
		return nil, err
	}
	timeout, tx.priority = cmp.Or(timeout, tx.db.queryTimeout), request.Priority
	if _, explains := s.(statement.Explain); explains { // a session's wait is for its queries
		request.Wait = query.Wait{}
	}
	if !request.Waits() {
		return tx.exec(ctx, s, request, timeout)
	}
	_, isQuery := s.(statement.Query)
	if !isQuery && tx.single {
		return nil, refusal.Errorf(refusal.BadRequest, "only a query can wait for sources")
	}
	return tx.execWhenComplete(ctx, s, request, timeout)
}

// readsPast reports whether a statement can be as of the past: it then writes nothing, or only what its query gives.
func readsPast(s statement.Statement) bool {
	switch s := s.(type) {
	case statement.Insert:
		return s.Rows == nil
	case statement.CreateAs:
		return true
	}
	return statement.OnlyReads(s)
}

// permit refuses the kinds of statement that the client may not send. Tables are checked as they are read and written.
func (tx *Transaction) permit(s statement.Statement, request query.Request) error {
	switch s := s.(type) {
	case statement.Alter:
		if request.SQL == schema.AddToleranceSQL(s.Table) { // as a collector can add any column
			return tx.by.Need("adding a tolerance", access.Write)
		}
	case statement.Query:
		if request.Local != nil { // a writer's driver asks about its session, and the catalog
			return nil
		}
		return tx.by.Need("a query", access.Read)
	case statement.Explain:
		return tx.by.Need("EXPLAIN", access.Read)
	case statement.ShowTables, statement.Describe, statement.ShowCreate:
		return nil
	case statement.Insert, statement.Update, statement.Delete:
		return tx.by.Need("writing", access.Write)
	case statement.Truncate:
		return tx.by.Need("emptying a table")
	case statement.Create, statement.CreateAs: // an agent makes its own
		return tx.by.Need("creating a table", access.Write)
	case statement.CreateView, statement.DropView:
		return tx.by.Need("changing a view")
	}
	return tx.by.Need("altering or dropping a table")
}

// Lookup is Exec for a query that is known to ask only for a few keys, and so takes microseconds.
// For any other statement it returns nil.
func (tx *Transaction) Lookup(ctx context.Context, request query.Request, timeout time.Duration) *Result {
	request.Pin, request.Uncommitted = tx.pin, tx.uncommitted(ctx)
	if tx.clearing != nil || !tx.by.Is(access.Read) {
		return nil
	}
	answer := tx.db.queries.Lookup(ctx, request)
	if answer == nil {
		return nil
	}
	return &Result{Answer: answer, Deadline: time.Now().Add(tx.db.timeoutFor(tx.by, timeout)), cancel: func() {}}
}

// timeoutFor returns how long a client gets that asks for some time, or with 0 for the default.
func (db *DB) timeoutFor(by access.Grant, asked time.Duration) time.Duration {
	if asked = cmp.Or(asked, db.queryTimeout); by.Is() {
		return asked
	}
	return min(asked, max(maxTimeout, db.queryTimeout))
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, timeout,
		refusal.Errorf(refusal.Timeout, "the statement was cancelled at its timeout of %s", duration.Approx(timeout)))
}

func (tx *Transaction) exec(
	ctx context.Context, s statement.Statement, request query.Request, timeout time.Duration,
) (_ *Result, err error) {
	// The server runs some statements as its own for the client of ctx.
	timeout = min(tx.db.timeoutFor(tx.by, timeout), tx.db.timeoutFor(access.From(ctx), timeout))
	r := &Result{Deadline: time.Now().Add(timeout)}
	ctx, r.cancel = withTimeout(access.With(ctx, tx.by), timeout)
	request.Asked, request.Pin = cmp.Or(request.Asked, time.Now()), tx.pin
	var tolerance time.Duration
	_, isQuery := s.(statement.Query)
	_, explains := s.(statement.Explain)
	if isQuery || explains {
		tolerance = request.Tolerance(tx.db.Seq())
	} else {
		request.Engine = query.LocalEngine
	}
	// A query checks its After against its own snapshot.
	err = tx.db.catchUp(ctx, request.Asked, tolerance)
	if err == nil && !isQuery {
		err = tx.db.Require(request.After)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	switch s := s.(type) {
	case statement.Query, statement.ShowTables, statement.Describe, statement.ShowCreate:
		r.Answer, err = tx.run(ctx, tx.asQuery(s, request))
	case statement.Explain:
		r.Answer, err = tx.explain(ctx, s, request)
	case statement.Create:
		r.Command = "CREATE TABLE"
		r.Receipt, err = tx.create(ctx, s)
	case statement.CreateAs:
		r.Command = "CREATE TABLE AS"
		r.Receipt, err = tx.createAs(ctx, s, request)
	case statement.Alter:
		r.Command = "ALTER TABLE"
		r.Receipt, err = tx.alter(ctx, s, request)
	case statement.Drop:
		r.Command = "DROP TABLE"
		r.Receipt, err = tx.drop(ctx, s)
	case statement.CreateView:
		r.Command = "CREATE " + viewNoun(s.Materialized)
		r.Receipt, err = tx.createView(ctx, s, request)
	case statement.DropView:
		r.Command = "DROP " + viewNoun(s.Materialized)
		r.Receipt, err = tx.dropView(ctx, s)
	case statement.Insert:
		r.Command = "INSERT"
		err = tx.insert(ctx, s, request, r)
	case statement.Update:
		r.Command = "UPDATE"
		err = tx.update(ctx, s, request, r)
	case statement.Truncate:
		r.Command = "TRUNCATE TABLE"
		r.Receipt, err = tx.truncate(ctx, s)
	case statement.Delete:
		r.Command = "DELETE"
		err = tx.delete(ctx, s, request, r)
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// asQuery returns the request that answers a statement which only reads.
func (tx *Transaction) asQuery(s statement.Statement, request query.Request) query.Request {
	switch s := s.(type) {
	case statement.Query:
		request.SQL = s.SQL
	case interface{ Returned() string }: // only to be described
		request.SQL, _ = sqltext.Renumber(s.Returned())
	case statement.Explain: // likewise
		request.SQL, request.Params = literalQuery(nil, statement.ExplainColumn)
	case statement.ShowTables:
		request.SQL, request.Params = tx.showTables()
	case statement.Describe:
		request.SQL, request.Params = tx.describe(s)
	case statement.ShowCreate:
		request.SQL, request.Params = tx.showCreate(s.Name)
	}
	return request
}
