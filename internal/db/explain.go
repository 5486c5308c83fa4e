package db

import (
	"context"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

// Explain says how a query would run, what it would read, and why its report would list what it does.
func (db *DB) Explain(ctx context.Context, request query.Request, timeout time.Duration) (*query.Explanation, error) {
	s, err := statement.Parse(request.SQL)
	if err != nil {
		return nil, err
	}
	q, isQuery := s.(statement.Query)
	if !isQuery || request.Waits() {
		return nil, refusal.Errorf(refusal.BadRequest,
			"only a query can be explained, and it does not wait for sources")
	}
	ctx, cancel := withTimeout(ctx, db.timeoutFor(access.From(ctx), timeout))
	defer cancel()
	request.SQL = q.SQL
	return db.queries.Explain(ctx, request, false)
}

// explain answers with the same in words, a line to a row.
func (tx *Transaction) explain(ctx context.Context, s statement.Explain, request query.Request) (*query.Answer, error) {
	write, sql, err := tx.readsOf(ctx, s.Of, request)
	if err != nil {
		return nil, err
	}
	var explained client.Explanation
	if sql != "" {
		reading := request
		if reading.SQL = sql; write != "" {
			reading = part(sql, request)
		}
		reading.Pin, reading.Uncommitted = tx.pin, tx.uncommitted(ctx)
		e, err := tx.db.queries.Explain(ctx, reading, s.Analyze)
		if err != nil && write != "" {
			return nil, unquoted{err}
		} else if err != nil {
			return nil, err
		}
		for _, t := range e.Tables {
			if err := tx.checkReadable(t.Table); err != nil {
				return nil, err
			}
		}
		explained = e.Public()
	}
	if write != "" {
		step := &client.PlanStep{Name: write}
		if explained.Plan.Root != nil {
			step.Inputs = []*client.PlanStep{explained.Plan.Root}
		}
		explained.Plan.Root = step
	}
	text := terminal.Plan(explained.Plan, s.Costs, s.Timing)
	if sql != "" {
		text += "\n" + terminal.Reads(explained, tx.db.Now().UTC())
	}
	var rows [][]string
	for line := range strings.Lines(text) {
		rows = append(rows, []string{strings.TrimSuffix(line, "\n")})
	}
	// The report on these lines would pass for the query's.
	lines := query.Request{After: request.After, Asked: request.Asked, MaxStaleness: request.MaxStaleness}
	lines.SQL, lines.Params = literalQuery(rows, statement.ExplainColumn)
	return tx.run(ctx, derived(lines.SQL, lines))
}

// readsOf says what a statement writes, and returns the query for the rows that it reads. Either may be "".
func (tx *Transaction) readsOf(
	ctx context.Context, s statement.Statement, request query.Request,
) (write, sql string, err error) {
	var c choice
	var target statement.Target
	switch s := s.(type) {
	case statement.Query:
		return "", s.SQL, nil
	case statement.CreateAs:
		err = tx.by.Need("creating a table", access.Write)
		if err == nil && !s.IfNotExists {
			err = tx.checkFree(s.Table)
		}
		return "Create table " + s.Table, s.Query, err
	case statement.Insert:
		if write, target = "Insert into ", s.Target; s.Rows == nil {
			sql = s.Query
		}
		c.table, err = tx.toInsert(s)
	case statement.Delete:
		write, target = "Delete from ", s.Target
		c, err = tx.toDelete(ctx, s, request)
	case statement.Update:
		write, target = "Update ", s.Target
		c, err = tx.toUpdate(ctx, s, request)
	}
	if err == nil && target.Returning != "" {
		err = drain(tx.runMade(ctx, part(target.Returned()+" LIMIT 0", request)))
	}
	if err != nil {
		return "", "", err
	}
	if c.from != "" {
		sql, _ = c.query()
	}
	return write + c.table.Name, sql, nil
}

// toInsert returns the table of an INSERT, if that has the columns and the key which the statement names.
func (tx *Transaction) toInsert(s statement.Insert) (*schema.Table, error) {
	t, err := tx.writable(s.Table)
	if err != nil {
		return nil, err
	}
	for _, name := range s.Columns {
		if t.Find(name) == schema.None && schema.FoldCase(name) != schema.OpName {
			return nil, errNoColumn(t, name)
		}
	}
	return t, (&upsert{tx: tx, Insert: s, table: t}).check()
}
