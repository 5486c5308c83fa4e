package pgwire

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgvalue"
)

// An answer that waits for its client holds one of the engine's few sessions.
// These limit them, for one client and for all.
const maxCursors, maxWaiting = 8, 32

// portal is a statement with its parameters, and then its answer.
type portal struct {
	statement *prepared
	params    []pgvalue.Param
	formats   formats
	size      int
	// heldFrom is the transaction that declared it, if it is to outlast the commit of that.
	heldFrom *transaction
	started  bool

	// cursor is nil if it gives no rows. That of a FETCH is borrowed from another portal, and left counts down.
	cursor   *cursor
	borrowed bool
	columns  []column
	left     int64
	// tag follows the rows of a RETURNING.
	tag string
}

// cursor is an answer that is being read.
type cursor struct {
	// result is nil once the rows have ended, and then err says if they did so early.
	result *db.Result
	err    error
	cancel context.CancelCauseFunc
	began  time.Time
	// waiting is nil until it is counted among those that wait.
	waiting chan struct{}
}

// wait counts an answer that is left unfinished, or closes it if too many are.
func (s *session) wait(c *cursor) error {
	if c.result == nil || c.waiting != nil || c.result.Answer.Stats.LookedUp {
		return nil
	}
	select {
	case s.server.waiting <- struct{}{}:
		c.waiting = s.server.waiting
		return nil
	default:
		c.close(errorf(noResources,
			"the server has %d answers that wait to be fetched, which is the limit; fetch this one whole", maxWaiting))
		return c.err
	}
}

func (c *cursor) close(err error) {
	if c.result != nil {
		c.result.Close()
		c.cancel(nil)
		c.result, c.err = nil, err
		if c.waiting != nil {
			<-c.waiting
		}
	}
}

func (s *session) addPortal(name string, p *portal) error {
	switch {
	case name != "" && s.portals[name] != nil:
		return errorf(duplicateCursor, "cursor %s exists already", refusal.Excerpt(name))
	case len(s.portals) > maxPortals:
		return errorf(limitExceeded, "a session has at most %d portals", maxPortals)
	}
	if err := s.makeRoom(name, p.size); err != nil {
		return err
	}
	s.setPortal(name, p)
	return nil
}

// setPortal closes any of that name. With nil it adds none.
func (s *session) setPortal(name string, p *portal) {
	old := s.portals[name]
	if old != nil && old.cursor != nil && !old.borrowed && old.cursor.result != nil {
		old.cursor.close(errNoCursor(name))
	}
	if old != nil {
		s.portalBytes -= old.size
		delete(s.portals, name)
	}
	if p != nil {
		s.portals[name], s.portalBytes = p, s.portalBytes+p.size
	}
}

func anyPortal(*portal) bool { return true }

func (s *session) closePortals(which func(*portal) bool) {
	for name, p := range s.portals {
		if which(p) {
			s.setPortal(name, nil)
		}
	}
}

// cursors yields those that are unfinished.
func (s *session) cursors(yield func(*cursor) bool) {
	for _, p := range s.portals {
		if p.cursor != nil && !p.borrowed && p.cursor.result != nil && !yield(p.cursor) {
			return
		}
	}
}

// expire lets go of what a client has kept for too long, and returns when to look again, or zero.
func (s *session) expire() (next time.Time) {
	due := func(deadline time.Time) bool {
		if time.Until(deadline) <= 0 {
			return true
		}
		if next.IsZero() || deadline.Before(next) {
			next = deadline
		}
		return false
	}
	for c := range s.cursors {
		if due(c.result.Deadline) {
			c.close(errorf(cancelled, "the rest of the answer was not fetched within the statement's timeout"))
		}
	}
	if s.tx.HasSnapshot() && due(s.tx.snapshotEnd(s.server.SnapshotLife)) {
		s.tx.DropSnapshot()
	}
	return next
}

// open starts a portal that gives rows. Others have effects, which wait for execute.
func (s *session) open(p *portal) (err error) {
	err = s.tx.admits(p.statement.command)
	if err != nil || p.started {
		return err
	}
	if c, ok := p.statement.command.(pgsql.Execute); ok {
		return s.openExecuted(p, c)
	}
	c, ok := p.statement.command.(pgsql.Write)
	if ok && c.Returns {
		return s.describeReturning(p)
	}
	var actual []column
	if fetch, ok := p.statement.command.(pgsql.Fetch); ok {
		from := s.portals[fetch.Name]
		if from == nil || from.cursor == nil {
			return errNoCursor(fetch.Name)
		}
		p.cursor, actual, p.borrowed, p.left = from.cursor, from.columns, true, fetch.Count
	} else if sql, rows := s.sqlOf(p.statement.command); rows {
		if p.cursor, actual, err = s.query(p, sql); err != nil {
			return err
		}
		p.left = math.MaxInt64
	} else {
		return nil
	}
	if p.columns, err = p.statement.expects(actual, query.Engine(s.settings.get("hitherto.engine"))); err == nil {
		err = p.formats.check(len(p.columns), "columns")
	}
	p.started = true
	if err != nil {
		p.cursor.close(err)
	}
	return err
}

// execute sends up to most rows of a portal, or all for 0. With last, no more of an implicit transaction follows.
func (s *session) execute(p *portal, most int64, last bool) error {
	if err := s.open(p); err != nil {
		return err
	}
	switch {
	case p.statement.command == nil:
		s.send(&pgproto3.EmptyQueryResponse{})
		return nil
	case p.cursor != nil:
		return s.sendRows(p, most, last)
	case p.started:
		return errorf(noCursor, "the portal has been run already")
	}
	p.started = true
	tag, err := s.perform(p, last)
	switch {
	case err != nil:
		return err
	case p.cursor != nil:
		p.tag, p.left = tag, math.MaxInt64
		return s.sendRows(p, most, last)
	}
	return s.complete(tag, last)
}

// complete ends a command that has effects. A client is not told of success before the commit, if that can be helped.
func (s *session) complete(tag string, last bool) error {
	if last && !s.tx.explicit && s.tx.Writes() > 0 {
		if err := s.end(true); err != nil {
			return err
		}
	}
	s.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	return nil
}

// describeReturning gives a portal the columns of a write, without its effects.
func (s *session) describeReturning(p *portal) error {
	if p.statement.columns == nil {
		if err := s.describe(p.statement); err != nil {
			return err
		}
	}
	p.columns = p.statement.columns
	return p.formats.check(len(p.columns), "columns")
}

func (s *session) sendRows(p *portal, most int64, last bool) error {
	suspends := most > 0 && most <= p.left
	if !suspends {
		most = p.left
	}
	sent, err := s.readRows(p.cursor, most, p.columns, p.formats, func(dst []byte, row rowEncoder) ([]byte, error) {
		return appendMessage(dst, 'D', row.appendFields)
	})
	if p.left -= sent; err != nil {
		return err
	}
	if suspends && sent == most {
		if err := s.wait(p.cursor); err != nil {
			return err
		}
		s.send(&pgproto3.PortalSuspended{})
		return nil
	}
	tag := fmt.Sprint("SELECT ", sent)
	switch p.statement.command.(type) {
	case pgsql.Write:
		return s.complete(p.tag, last)
	case pgsql.Show:
		tag = "SHOW"
	case pgsql.Fetch:
		tag = fmt.Sprint("FETCH ", sent)
	}
	s.send(&pgproto3.CommandComplete{CommandTag: []byte(tag)})
	return nil
}

// readRows has up to most rows added to the output.
func (s *session) readRows(
	c *cursor, most int64, columns []column, f formats, add func([]byte, rowEncoder) ([]byte, error),
) (sent int64, err error) {
	if c.result == nil {
		return 0, c.err
	}
	answer, deadline := c.result.Answer, c.result.Deadline.Add(drainTime)
	if !answer.Stats.LookedUp {
		defer s.busy(c.cancel, true)()
	}
	row := rowEncoder{isNull: answer.IsNull}
	for i, column := range columns {
		row.cells = append(row.cells, s.values().Encoder(answer, i, column.oid, f.binary(i)))
	}
	for ; sent < most; sent++ {
		if !answer.Next() {
			if answer.Err() == nil && answer.MissedTarget(time.Since(c.began)-c.result.Waited) {
				s.notify(successful, "The answer missed its target latency.")
			}
			c.close(answer.Err())
			return sent, c.err
		}
		out, err := add(s.out, row)
		if err == nil {
			s.out = out
			err = s.flushIfFull(deadline)
		}
		if err != nil {
			c.close(err)
			return sent, err
		}
	}
	return sent, nil
}

// rowEncoder writes the current row of an answer.
type rowEncoder struct {
	isNull func(column int) bool
	cells  []pgvalue.Encoder
}

// appendFields writes their number, and each after its length.
func (r rowEncoder) appendFields(dst []byte) (_ []byte, err error) {
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(r.cells)))
	for i, encode := range r.cells {
		if dst = binary.BigEndian.AppendUint32(dst, math.MaxUint32); r.isNull(i) {
			continue
		}
		start := len(dst)
		if dst, err = encode(dst); err != nil {
			return nil, errorf(notSupported,
				"column %d cannot be sent as the type that was announced; cast it to TEXT: %v", i+1, err)
		}
		binary.BigEndian.PutUint32(dst[start-4:], uint32(len(dst)-start))
	}
	return dst, nil
}

func appendMessage(dst []byte, kind byte, appendBody func([]byte) ([]byte, error)) ([]byte, error) {
	start := len(dst) + 1
	dst, err := appendBody(append(dst, kind, 0, 0, 0, 0))
	if err == nil && len(dst)-start > 1<<30 {
		err = errorf(limitExceeded, "a row holds at most 1 GiB")
	}
	if err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return dst, nil
}
