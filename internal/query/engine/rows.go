package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Column describes a column of an answer.
type Column struct{ Name, Type string }

// Rows is an answer that is computed as it is read.
type Rows struct {
	Columns []Column

	session   *Session
	statement duckdb.PreparedStatement
	result    duckdb.Result
	cells     []*cells
	chunk     duckdb.DataChunk
	row, size int
	err       error
}

// Query starts a query, with params as $1, $2 and so on.
func (s *Session) Query(sql string, params []schema.Value) (*Rows, error) {
	r := &Rows{session: s}
	err := r.start(sql, params)
	if columns := r.Columns; err == nil && !r.readable() {
		// The engine prints the rarer types itself.
		items := make([]string, len(r.cells))
		for i, c := range r.cells {
			items[i] = c.readableAs(fmt.Sprintf("#%d", i+1))
		}
		r.Close()
		r = &Rows{session: s}
		err = r.start("SELECT "+strings.Join(items, ", ")+" FROM (\n"+sql+"\n)", params)
		r.Columns = columns
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rows) readable() bool {
	return !slices.ContainsFunc(r.cells, func(c *cells) bool { return !c.readable() })
}

func (r *Rows) prepare(sql string, params int) error {
	if duckdb.Prepare(r.session.handle, sql, &r.statement) == duckdb.StateError {
		return r.session.failure(duckdb.PrepareError(r.statement))
	}
	if want := int(duckdb.NParams(r.statement)); want != params {
		return refusal.Errorf(refusal.BadRequest, "the number of parameters must be %d for this query, and is %d", want, params)
	}
	return nil
}

// start runs the query, unless it can tell beforehand that it could not read the answer.
func (r *Rows) start(sql string, params []schema.Value) error {
	s := r.session
	if err := r.prepare(sql, len(params)); err != nil {
		return err
	}
	if len(params) == 0 {
		for i := range duckdb.PreparedStatementColumnCount(r.statement) {
			r.addColumn(duckdb.PreparedStatementColumnName(r.statement, i), duckdb.PreparedStatementColumnLogicalType(r.statement, i))
		}
		if !r.readable() {
			return nil
		}
	}
	for i, v := range params {
		if bind(r.statement, duckdb.IdxT(i+1), v) == duckdb.StateError {
			return s.failure(duckdb.PrepareError(r.statement))
		}
	}
	if err := r.execute(); err != nil {
		return err
	}
	r.Columns, r.cells = nil, nil
	for i := range duckdb.ColumnCount(&r.result) {
		r.addColumn(duckdb.ColumnName(&r.result, i), duckdb.ColumnLogicalType(&r.result, i))
	}
	return nil
}

func (r *Rows) addColumn(name string, t duckdb.LogicalType) {
	c := newCells(t)
	r.Columns, r.cells = append(r.Columns, Column{name, c.typeName}), append(r.cells, c)
}

func bind(statement duckdb.PreparedStatement, index duckdb.IdxT, v schema.Value) duckdb.State {
	switch v.Type {
	case schema.Null:
		return duckdb.BindNull(statement, index)
	case schema.Boolean:
		return duckdb.BindBoolean(statement, index, v.Word != 0)
	case schema.BigInt:
		return duckdb.BindInt64(statement, index, v.Word)
	case schema.Double:
		return duckdb.BindDouble(statement, index, v.Float())
	case schema.Timestamp:
		return duckdb.BindTimestampTZ(statement, index, duckdb.NewTimestamp(v.Word))
	}
	return duckdb.BindVarcharLength(statement, index, string(v.Bytes), duckdb.IdxT(len(v.Bytes)))
}

// Next moves to the next row. When it returns false, check Err.
func (r *Rows) Next() bool {
	for r.row++; r.row >= r.size; {
		duckdb.DestroyDataChunk(&r.chunk)
		if r.err = context.Cause(r.session.ctx); r.err != nil {
			return false
		}
		if r.chunk = duckdb.FetchChunk(r.result); r.chunk.Ptr == nil {
			if message := duckdb.ResultError(&r.result); message != "" {
				r.err = r.session.failure(message)
			} else {
				r.err = context.Cause(r.session.ctx)
			}
			return false
		}
		r.row, r.size = 0, int(duckdb.DataChunkGetSize(r.chunk))
		for i, c := range r.cells {
			c.load(duckdb.DataChunkGetVector(r.chunk, duckdb.IdxT(i)))
		}
	}
	return true
}

// EndsChunk reports whether the current row is the last of those that the engine handed over together.
func (r *Rows) EndsChunk() bool { return r.row == r.size-1 }

// Err returns the error that ended the rows early, if any.
func (r *Rows) Err() error { return r.err }

// Bytes returns a TEXT cell of the current row, or nil for NULL. It is valid until Next leaves the chunk.
func (r *Rows) Bytes(column int) []byte {
	if c := r.cells[column]; !c.isNull(r.row) {
		return c.bytes(r.row)
	}
	return nil
}

// Value returns a cell of the current row that has the type t. A BOOLEAN must have been cast to BIGINT.
func (r *Rows) Value(column int, t schema.Type) schema.Value {
	switch {
	case r.cells[column].isNull(r.row):
		return schema.Value{}
	case t.HasBytes():
		return schema.Value{Type: t, Bytes: slices.Clone(r.Bytes(column))}
	}
	return schema.Value{Type: t, Word: r.Int(column)}
}

// IsNull reports whether a cell of the current row is NULL.
func (r *Rows) IsNull(column int) bool { return r.cells[column].isNull(r.row) }

// Time returns a DATE, TIMESTAMP or TIMESTAMPTZ cell of the current row, which must not be NULL. For an infinity it returns only the sign.
func (r *Rows) Time(column int) (_ time.Time, infinity int) { return r.cells[column].time(r.row) }

// Int returns a BIGINT cell of the current row, which must not be NULL.
func (r *Rows) Int(column int) int64 { return *at[int64](r.cells[column].data, r.row) }

// AppendJSON appends a cell of the current row as JSON.
func (r *Rows) AppendJSON(dst []byte, column int) []byte {
	return r.cells[column].appendJSON(dst, r.row)
}

// Close abandons what is left of the query.
func (r *Rows) Close() {
	duckdb.DestroyDataChunk(&r.chunk)
	duckdb.DestroyResult(&r.result)
	duckdb.DestroyPrepare(&r.statement)
}
