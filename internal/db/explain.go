package db

import (
	"cmp"
	"context"
	"fmt"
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
	ctx, cancel := withTimeout(ctx, cmp.Or(timeout, db.queryTimeout))
	defer cancel()
	request.SQL = q.SQL
	return db.queries.Explain(ctx, request, false)
}

// explain answers with the same in words, a line to a row.
func (tx *Transaction) explain(ctx context.Context, s statement.Explain, request query.Request) (*query.Answer, error) {
	write, sql, err := tx.readsOf(s.Of)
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
		if err != nil {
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
func (tx *Transaction) readsOf(s statement.Statement) (write, sql string, err error) {
	var t *schema.Table
	switch s := s.(type) {
	case statement.Query:
		return "", s.SQL, nil
	case statement.CreateAs:
		return "Create table " + s.Table, s.Query, tx.by.Need("creating a table", access.Write)
	case statement.Insert:
		if t, err = tx.writable(s.Table); s.Rows == nil {
			sql = s.Query
		}
		write = "Insert into "
	case statement.Delete:
		t, err = tx.writable(s.Table)
		write, sql = "Delete from ", choice{from: s.From(), alias: s.Alias, where: s.Where}.outline()
	case statement.Update:
		c := choice{from: s.From(), alias: s.Alias, where: s.Where}
		if t, err = tx.writable(s.Table); err == nil {
			c.set, err = assignmentsTo(t, s.Set, tx.db.Now())
		}
		if s.Using != "" {
			c = c.joined(s.Using)
		}
		write, sql = "Update ", c.outline()
	}
	if err != nil {
		return "", "", err
	}
	return write + t.Name, sql, nil
}

// outline returns the choice's query, less what only keeps track of the rows.
func (c choice) outline() string {
	items := []string{schema.QuoteName(c.alias) + ".*"}
	for _, a := range c.set {
		items = append(items, "("+a.value+")")
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(items, ", "), c.from, c.condition())
}
