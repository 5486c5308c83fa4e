package engine

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Column describes a column of an answer.
type Column = protocol.Column

// A page of more than largePage bytes has a huge row. The server makes a few copies to send one,
// so all such pages together get only a part of the queries' memory, and wait their turn for it.
const largePage = 2 * protocol.PageBytes

func (c Config) largePageBytes() int64 { return min(c.MemoryBytes/4, math.MaxInt32) }

// Rows is an answer that is computed as it is read.
type Rows struct {
	Columns []Column

	session *Session
	forms   []protocol.Form
	// reply is the last that came. Its page is read into page, which takes held of the engine's largePages.
	reply     *protocol.Reply
	page      protocol.Page
	held      int64
	row, size int
	err       error
}

// Query starts a query, with params as $1, $2 and so on.
func (s *Session) Query(sql string, params []schema.Value) (*Rows, error) {
	return s.query(&protocol.Request{Op: protocol.Query, SQL: sql, Params: params, Turns: s.turns})
}

// maxKeptBytes is the size of the longest SQL that is kept prepared.
const maxKeptBytes = 4 << 10

// QueryViews is Query for one that reads names which are bound, and may well come again.
// DuckDB plans such a query anew each time that it runs, so to keep it prepared only saves the parse and a bind.
func (s *Session) QueryViews(sql string, params []schema.Value) (*Rows, error) {
	request := &protocol.Request{Op: protocol.Query, SQL: sql, Params: params, Turns: s.turns}
	if len(sql) <= maxKeptBytes {
		request.Kept = fmt.Sprint(s.changes, " ", sql)
	}
	return s.query(request)
}

func (s *Session) query(request *protocol.Request) (*Rows, error) {
	reply, err := s.call(request)
	if err == nil && reply.Params != len(request.Params) {
		err = errParams(reply.Params, len(request.Params))
	}
	if err != nil {
		return nil, err
	}
	r := &Rows{Columns: reply.Columns, session: s, forms: reply.Forms, page: make(protocol.Page, len(reply.Forms))}
	for i, form := range r.forms {
		r.page[i].Type = form.Type()
	}
	r.take(reply)
	r.row = -1
	return r, nil
}

func errParams(want, got int) error {
	return refusal.Errorf(refusal.BadRequest, "the number of parameters must be %d for this query, and is %d",
		want, got)
}

// take reads the page of a reply, if it has one.
func (r *Rows) take(reply *protocol.Reply) {
	r.reply, r.row, r.size = reply, 0, 0
	if r.releasePage(); reply.Page == nil {
		return
	}
	s, size := r.session, int64(0)
	for _, column := range reply.Page {
		size += int64(column.Size())
	}
	if r.err = r.reserve(size); r.err != nil {
		s.spoiled = true
	} else if s.ReadPage(reply.Page, r.page) != nil {
		r.err = s.fail(s.ctx)
	} else {
		r.size = r.page[0].Len()
	}
}

func (r *Rows) reserve(size int64) error {
	e := r.session.engine
	switch most := e.config.largePageBytes(); {
	case size <= largePage:
		return nil
	case size > most:
		return refusal.Errorf(refusal.OutOfMemory, "a row of the answer takes about %d MiB, and the limit is %d MiB; "+
			"narrow it, or raise the server's --query-memory", size>>20, most>>20)
	case e.largePages.Acquire(r.session.ctx, size) != nil:
		return context.Cause(r.session.ctx)
	}
	r.held = size
	return nil
}

func (r *Rows) releasePage() {
	if r.held > 0 {
		for i, v := range r.page {
			r.page[i] = schema.Vector{Type: v.Type}
		}
		r.session.engine.largePages.Release(r.held)
		r.held = 0
	}
}

// Next moves to the next row. When it returns false, check Err.
func (r *Rows) Next() bool {
	for r.row++; r.row >= r.size; {
		if r.err != nil || r.reply.Last {
			return false
		}
		var reply *protocol.Reply
		if reply, r.err = r.session.receive(); r.err == nil {
			r.take(reply)
		}
	}
	return true
}

// TakePage returns the page that Next has just begun, and has Next go on to the one after. It is valid until then.
func (r *Rows) TakePage() []schema.Vector {
	r.row = r.size
	return r.page
}

// Err returns the error that ended the rows early, if any.
func (r *Rows) Err() error { return r.err }

// IsNull reports whether a cell of the current row is NULL.
func (r *Rows) IsNull(column int) bool { return r.page[column].IsNull(r.row) }

// Bytes returns a TEXT, UUID or BYTEA cell of the current row, or nil for NULL. It is valid until Next is called.
func (r *Rows) Bytes(column int) []byte { return r.page[column].BytesOrNil(r.row) }

// Int returns a BIGINT cell of the current row, which must not be NULL.
func (r *Rows) Int(column int) int64 { return r.page[column].Words[r.row] }

// Value returns a cell of the current row that has the type t.
func (r *Rows) Value(column int, t schema.Type) schema.Value {
	switch {
	case r.IsNull(column):
		return schema.Value{}
	case t.HasBytes():
		return schema.Value{Type: t, Bytes: slices.Clone(r.Bytes(column))}
	}
	return schema.Value{Type: t, Word: r.Int(column)}
}

// Time returns a DATE, TIMESTAMP or TIMESTAMPTZ cell of the current row, which must not be NULL.
// For an infinity it returns only the sign.
func (r *Rows) Time(column int) (_ time.Time, infinity int) {
	v := r.page[column].At(r.row)
	return v.Time(), v.Infinity()
}

// AppendJSON appends a cell of the current row as JSON.
func (r *Rows) AppendJSON(dst []byte, column int) []byte {
	return r.forms[column].AppendJSON(dst, r.page[column].At(r.row))
}

// Close abandons what is left of the query.
func (r *Rows) Close() {
	s := r.session
	if r.err == nil && !r.reply.Last && s.Send(&protocol.Request{Op: protocol.Stop}) != nil {
		r.err = s.fail(s.ctx)
	}
	for r.row = r.size; r.Next(); r.row = r.size { //nolint:revive // the pages on their way are dropped
	}
	r.releasePage()
}
