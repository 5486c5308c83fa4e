package pgwire

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/dialect"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// query starts that of a portal, and sends its report.
func (s *session) query(p *portal, sql string) (*cursor, []column, error) {
	c := &cursor{began: time.Now(), cancel: func(error) {}}
	t, err := s.start(c, p, sql)
	if t.Translation == nil {
		return nil, nil, err
	}
	if !t.Current(environment{s}) { // a table was changed meanwhile
		c.cancel(nil)
		c.close(nil)
		return s.query(p, sql)
	}
	if err == nil {
		err = s.noteAnswer(c.result.Answer, t)
	}
	if err != nil {
		c.cancel(nil)
		c.close(err)
		return nil, nil, err
	}
	return c, columnsOf(t.Columns, c.result.Answer.Columns), nil
}

// start gives a cursor its result, by the quickest way that there is.
func (s *session) start(c *cursor, p *portal, sql string) (t translated, err error) {
	var template string
	var values []pgvalue.Param
	if len(p.params) == 0 && p.statement.translation == nil && len(sql) <= maxKeptBytes {
		template, values = dialect.Template(sql)
		if c.result, t = s.lookUpTemplate(template, values); c.result != nil {
			return t, nil
		}
	}
	if t, err = s.translate(p.statement, sql, p.params); err != nil {
		return translated{}, err
	}
	if c.result = s.tx.Lookup(s.life, t.request, t.timeout); c.result == nil {
		return t, s.runOnEngine(c, t)
	}
	if template != "" {
		s.keepTemplate(template, values)
	}
	return t, nil
}

func (s *session) checkCursors() error {
	open := 0
	for range s.cursors {
		open++
	}
	if open >= maxCursors {
		return errorf(limitExceeded, "a session has at most %d unfinished answers; fetch or close one", maxCursors)
	}
	return nil
}

func (s *session) runOnEngine(c *cursor, t translated) (err error) {
	if err := s.checkCursors(); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(s.life)
	c.cancel = cancel
	defer s.busy(cancel, true)()
	c.result, err = s.tx.Exec(ctx, t.request, t.timeout)
	s.noteIncomplete(err)
	return err
}

// noteAnswer has the effects of a query on the session.
func (s *session) noteAnswer(answer *query.Answer, t translated) error {
	if answer == nil || len(answer.Columns) > maxColumns {
		return errorf(limitExceeded, "an answer has 1 to %d columns", maxColumns)
	}
	for _, set := range t.Sets {
		if err := s.set(set); err != nil {
			return err
		}
	}
	if answer.ReadsStored() {
		s.seen, s.tx.read = max(s.seen, answer.Snapshot.Seq), true
	}
	// A look at the report's tables, or at the catalog, does not replace the report.
	if answer.Report != nil && (answer.ReadsStored() || t.Report) {
		s.sendReport(answer.Report, answer.Snapshot, t.Report || !answer.ReadsLocal())
	}
	if answer.Warning != nil {
		s.sendWarning(answer.Warning)
	}
	if slices.Contains(answer.Missed, "rejected") {
		s.notify(warning, "The answer is incomplete: rows that it needs may be in hitherto.rejects.")
	} else if answer.Missed != nil {
		s.notify(warning, "The answer is incomplete: the sources had not reported as far as hitherto."+
			answer.Missed[0]+" asks by the timeout.")
	}
	return nil
}

// maxColumns is as many as the protocol can count.
const maxColumns = 1<<15 - 1

// change runs a statement that writes or defines. Unless it is alone, it is part of the transaction.
func (s *session) change(p *portal, sql string, alone bool) (tag string, err error) {
	if err := s.checkWritable(); err != nil {
		return "", err
	}
	// A write cannot be taken back if it turns out to have been translated for an old definition.
	asked := time.Now()
	if err := s.briefly(false, s.server.db.CatchUp); err != nil {
		return "", err
	}
	t, err := s.translate(p.statement, sql, p.params)
	if err != nil {
		return "", err
	}
	if t.Report || t.Sets != nil {
		return "", errorf(notSupported, "recencyReport and set_config are for queries; "+
			"to keep a report, use CREATE TABLE … AS SELECT * FROM recency($$…$$)")
	}
	// The database then need not catch up again. It must where it tries more than once, as for a definition or a wait.
	write, isWrite := p.statement.command.(pgsql.Write)
	if isWrite && !t.request.Waits() {
		t.request.Asked = asked
	}
	if write.Returns {
		if err := s.checkReturning(p, t); err != nil {
			return "", err
		}
	}
	ctx, cancel := context.WithCancelCause(s.life)
	c, done := &cursor{began: time.Now(), cancel: cancel}, s.busy(cancel, true)
	// Only in a transaction can a write wait for the sources of what it reads.
	if alone = alone && !t.request.Waits(); alone {
		c.result, err = s.server.db.ExecAs(ctx, s.pass.Grant, t.request, t.timeout)
	} else {
		c.result, err = s.tx.Exec(ctx, t.request, t.timeout)
	}
	if done(); err != nil {
		cancel(nil)
		s.noteIncomplete(err)
		return "", err
	}
	result := c.result
	if result.Answer != nil {
		p.cursor = c
	} else {
		c.close(nil)
	}
	if alone {
		s.noteCommit(result.Receipt)
	}
	prefix := map[string]string{
		"INSERT": "INSERT 0 ", "UPDATE": "UPDATE ", "DELETE": "DELETE ", "CREATE TABLE AS": "SELECT ",
	}[result.Command]
	if prefix != "" {
		return fmt.Sprint(prefix, result.Receipt.Rows), nil
	}
	return result.Command, nil
}

// checkReturning refuses, before it has any effect, a write whose rows would not be as the client was told.
func (s *session) checkReturning(p *portal, t translated) error {
	if err := s.checkCursors(); err != nil {
		return err
	}
	columns, err := s.columnsFor(t.Translation)
	if err == nil {
		_, err = p.statement.expects(columns, query.LocalEngine)
	}
	return err
}

// isAlone reports whether a statement is all that its transaction changes.
func (s *session) isAlone(last bool) bool { return last && !s.tx.explicit && s.tx.Writes() == 0 }

// define makes a change of a table part of the transaction. Where that would have later or earlier statements refused,
// and the client has not asked for a transaction, it commits those before and then the change.
func (s *session) define(p *portal, c pgsql.Define, last bool) (tag string, err error) {
	if s.tx.explicit || !c.Alters {
		tag, err = s.change(p, c.SQL, s.isAlone(last))
		if s.tx.explicit || !errors.Is(err, db.ErrWritten) {
			return tag, err
		}
	}
	if err = s.commitSoFar(); err == nil {
		tag, err = s.change(p, c.SQL, true)
	}
	if err == nil {
		err = s.commitSoFar()
	}
	return tag, err
}

// perform runs a command that gives no rows, and returns its tag.
func (s *session) perform(p *portal, last bool) (tag string, err error) {
	switch c := p.statement.command.(type) {
	case pgsql.Write:
		return s.change(p, c.SQL, s.isAlone(last))
	case pgsql.Define:
		return s.define(p, c, last)
	case pgsql.CopyFrom:
		return s.copyFrom(c)
	case pgsql.CopyTo:
		return s.copyTo(p, c)
	case pgsql.Set:
		if c.Value == nil {
			return "RESET", s.set(c)
		}
		return "SET", s.set(c)
	case pgsql.Declare:
		return "DECLARE CURSOR", s.declare(c, p.params, last)
	case pgsql.Close:
		if c.Name == "" {
			s.closePortals(anyPortal)
		} else if s.portals[c.Name] == nil {
			return "", errNoCursor(c.Name)
		}
		s.setPortal(c.Name, nil)
		return "CLOSE CURSOR", nil
	case pgsql.CreateIndex:
		return "CREATE INDEX", s.createIndex(c)
	case pgsql.DropIndex:
		return "DROP INDEX", s.dropIndex(c)
	case pgsql.Prepare:
		return "PREPARE", s.prepareNamed(c)
	case pgsql.Deallocate:
		if c.Name == "" {
			s.statements = preparedSet{}
			return "DEALLOCATE ALL", nil
		}
		_, err := s.statement(c.Name)
		s.statements.remove(c.Name)
		return "DEALLOCATE", err
	case pgsql.Discard:
		return "DISCARD " + c.What, s.discard(c.What)
	}
	return s.control(p.statement.command)
}

func (s *session) declare(c pgsql.Declare, params []pgvalue.Param, last bool) error {
	p := &portal{statement: &prepared{sql: c.SQL, command: pgsql.Query{SQL: c.SQL}}, params: params}
	if c.Hold {
		p.heldFrom = s.tx
	} else if !s.tx.explicit && last {
		return errorf(noTransaction, "a cursor needs a transaction, or WITH HOLD")
	}
	if err := s.addPortal(c.Name, p); err != nil {
		return err
	}
	err := s.open(p)
	if err == nil {
		err = s.wait(p.cursor)
	}
	if err != nil {
		s.setPortal(c.Name, nil)
	}
	return err
}

func (s *session) discard(what string) error {
	if what == "ALL" {
		if s.tx.explicit {
			return errorf(activeTransaction, "DISCARD ALL cannot run inside a transaction")
		}
		s.closePortals(anyPortal)
		s.statements = preparedSet{}
		s.settings.keep(false, noName)
	}
	if what == "ALL" || what == "TEMP" {
		s.report = nil
	}
	return nil
}

func (s *session) set(c pgsql.Set) error {
	mode, isDefault := strings.CutPrefix(c.Name, "default_")
	switch now := s.settings.get(mode); {
	case !strings.HasPrefix(mode, "transaction_"):
	case isDefault && s.tx.explicit: // which keeps the mode that it has
		if err := s.settings.set(pgsql.Set{Name: mode, Value: &now}); err != nil {
			return err
		}
	case c.Name == "transaction_isolation" && (s.tx.read || s.tx.Writes() > 0) &&
		(c.Value == nil || schema.FoldCase(*c.Value) != now):
		return errorf(activeTransaction, "the isolation level must be set before the transaction's first query")
	}
	if err := s.settings.set(c); err != nil {
		return err
	}
	if c.Name == "transaction_isolation" {
		s.keepSnapshot()
	}
	return nil
}
