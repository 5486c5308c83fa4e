package trino

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Column describes a column of an answer.
type Column struct{ Name, Type string }

// Rows is an answer that is fetched as it is read, a page at a time.
type Rows struct {
	Columns []Column

	client *Client
	ctx    context.Context
	// next is where the next page is, or "" after the last. Cancelling reads it from another goroutine.
	next atomic.Pointer[string]
	// stop ends ctx, and stopped is closed once Trino has been told.
	stop    context.CancelFunc
	stopped chan struct{}

	types   []*dataType
	waiting [][]json.RawMessage
	row     []schema.Value
	err     error
}

// Query starts a query, with params as $1, $2 and so on, and waits for its first rows.
// Unqualified tables are those of the named schema. Close, or the end of ctx, cancels it in Trino.
func (c *Client) Query(ctx context.Context, schemaName, sql string, params []schema.Value) (*Rows, error) {
	sql, err := bind(sql, params)
	if err != nil {
		return nil, err
	}
	first, err := c.submit(ctx, schemaName, sql)
	if err != nil {
		return nil, err
	}
	r := &Rows{client: c, stopped: make(chan struct{})}
	r.ctx, r.stop = context.WithCancel(ctx)
	r.err = r.take(first)
	context.AfterFunc(r.ctx, func() {
		defer close(r.stopped)
		if next := *r.next.Load(); next != "" {
			c.cancel(ctx, next)
		}
	})
	if r.fill(); r.err != nil {
		r.Close()
		return nil, r.err
	}
	return r, nil
}

func (r *Rows) take(p *page) error {
	r.next.Store(&p.NextURI)
	if p.Error != nil {
		return p.Error.refusal()
	}
	if r.types == nil {
		for _, c := range p.Columns {
			t, err := newDataType(c.Type)
			if err != nil {
				return fmt.Errorf("the type of Trino's column %q: %w", c.Name, err)
			}
			r.Columns, r.types = append(r.Columns, Column{c.Name, t.name}), append(r.types, t)
		}
		r.row = make([]schema.Value, len(r.types))
	}
	r.waiting = p.Data
	return nil
}

// fill polls until there are rows, or will be no more.
func (r *Rows) fill() {
	for r.err == nil && len(r.waiting) == 0 && *r.next.Load() != "" {
		var p *page
		if p, r.err = r.client.fetch(r.ctx, http.MethodGet, *r.next.Load(), "", http.Header{}); r.err == nil {
			r.err = r.take(p)
		}
	}
}

// Next moves to the next row. When it returns false, check Err.
func (r *Rows) Next() bool {
	r.fill()
	if r.err != nil || len(r.waiting) == 0 {
		return false
	}
	if r.err = context.Cause(r.ctx); r.err == nil {
		r.err, r.waiting = r.decode(r.waiting[0]), r.waiting[1:]
	}
	return r.err == nil
}

func (r *Rows) decode(cells []json.RawMessage) (err error) {
	if len(cells) != len(r.types) {
		return fmt.Errorf("a row from Trino has %d cells for %d columns", len(cells), len(r.types))
	}
	for i, cell := range cells {
		if r.row[i], err = r.types[i].decode(cell); err != nil {
			return fmt.Errorf("column %q from Trino: %s is not a %s: %w",
				r.Columns[i].Name, refusal.Excerpt([]byte(cell)), r.Columns[i].Type, err)
		}
	}
	return nil
}

// Err returns the error that ended the rows early, if any.
func (r *Rows) Err() error { return r.err }

// IsNull reports whether a cell of the current row is NULL.
func (r *Rows) IsNull(column int) bool { return r.row[column].IsNull() }

// Bytes returns a TEXT, UUID or BYTEA cell of the current row, or nil for NULL.
func (r *Rows) Bytes(column int) []byte { return r.row[column].Bytes }

// Int returns an integer cell of the current row, a DOUBLE's bits or a time's microseconds.
func (r *Rows) Int(column int) int64 { return r.row[column].Word }

// Time returns a DATE, TIMESTAMP or TIMESTAMPTZ cell of the current row. Trino has no infinite times.
func (r *Rows) Time(column int) (_ time.Time, infinity int) { return r.row[column].Time(), 0 }

// Value returns a cell of the current row that has the type t.
func (r *Rows) Value(column int, t schema.Type) schema.Value {
	v := r.row[column]
	if !v.IsNull() {
		v.Type = t
	}
	return v
}

// AppendJSON appends a cell of the current row as JSON.
func (r *Rows) AppendJSON(dst []byte, column int) []byte {
	return r.row[column].AppendJSON(dst)
}

// Close abandons what is left of the query.
func (r *Rows) Close() {
	r.stop()
	<-r.stopped
}
