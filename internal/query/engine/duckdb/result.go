package duckdb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/hitherto-db/hitherto/internal/query/engine/protocol"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// result is a prepared query, and then its answer, which is computed as it is fetched.
type result struct {
	statement capi.PreparedStatement
	// kept is set if the statement is the connection's.
	kept    bool
	handle  capi.Result
	params  int
	columns []protocol.Column
	cells   []*cells
}

func (r *result) prepare(c *connection, sql, keepAs string) error {
	r.statement, r.kept = c.kept[keepAs]
	if !r.kept && capi.Prepare(c.handle, sql, &r.statement) == capi.StateError {
		return errors.New(capi.PrepareError(r.statement))
	}
	if keepAs != "" && !r.kept {
		if len(c.kept) == maxKept {
			c.dropKept()
		}
		c.kept[keepAs], r.kept = r.statement, true
	}
	r.params = int(capi.NParams(r.statement))
	for i := range capi.PreparedStatementColumnCount(r.statement) {
		r.addColumn(capi.PreparedStatementColumnName(r.statement, i),
			capi.PreparedStatementColumnLogicalType(r.statement, i))
	}
	return nil
}

// paramTypes has the types that would hold the parameters' values.
func (r *result) paramTypes() []schema.Type {
	types := make([]schema.Type, r.params)
	for i := range types {
		if capi.ParamType(r.statement, capi.IdxT(i+1)) == capi.TypeInvalid {
			continue
		}
		c := newCells(capi.ParamLogicalType(r.statement, capi.IdxT(i+1)))
		types[i] = c.form.Type()
		if strings.HasSuffix(c.typeName, "INT") || strings.HasSuffix(c.typeName, "INTEGER") {
			types[i] = schema.BigInt
		}
	}
	return types
}

func (r *result) addColumn(name string, t capi.LogicalType) {
	c := newCells(t)
	r.columns, r.cells = append(r.columns, protocol.Column{Name: name, Type: c.typeName}), append(r.cells, c)
}

func (r *result) readable() bool {
	return !slices.ContainsFunc(r.cells, func(c *cells) bool { return !c.readable() })
}

// start runs a query, unless it can tell beforehand that its parameters are wrong or that it could not read the answer.
func (r *result) start(c *connection, sql string, request *protocol.Request) error {
	if err := r.prepare(c, sql, request.Kept); err != nil {
		return err
	}
	if r.params != len(request.Params) || r.params == 0 && !r.readable() {
		return nil
	}
	for i, v := range request.Params {
		if bind(r.statement, capi.IdxT(i+1), v) == capi.StateError {
			return errors.New(capi.PrepareError(r.statement))
		}
	}
	if err := r.execute(request.Turns); err != nil {
		return err
	}
	r.columns, r.cells = nil, nil
	for i := range capi.ColumnCount(&r.handle) {
		r.addColumn(capi.ColumnName(&r.handle, i), capi.ColumnLogicalType(&r.handle, i))
	}
	return nil
}

func (r *result) close() {
	capi.DestroyResult(&r.handle)
	if r.kept {
		capi.ClearBindings(r.statement)
	} else {
		capi.DestroyPrepare(&r.statement)
	}
	*r = result{}
}

// query sends all replies but the last, which it fills in.
func (c *connection) query(ctx context.Context, r *result, request *protocol.Request, reply *protocol.Reply) error {
	err := r.start(c, request.SQL, request)
	reply.Params = r.params
	if err != nil || r.params != len(request.Params) {
		return err
	}
	if reply.Columns = r.columns; !r.readable() {
		// DuckDB prints the rarer types itself.
		items := make([]string, len(r.cells))
		for i, c := range r.cells {
			items[i] = c.readableAs(fmt.Sprintf("#%d", i+1))
		}
		r.close()
		request.Kept = ""
		if err := r.start(c, "SELECT "+strings.Join(items, ", ")+" FROM (\n"+request.SQL+"\n)", request); err != nil {
			return err
		}
	}
	page := make(protocol.Page, len(r.cells))
	for _, column := range r.cells {
		reply.Forms = append(reply.Forms, column.form)
	}
	for ctx.Err() == nil {
		chunk := capi.FetchChunk(r.handle)
		if chunk.Ptr == nil {
			if message := capi.ResultError(&r.handle); message != "" {
				return errors.New(message)
			}
			break
		}
		if err := c.send(chunk, r.cells, reply, page); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// send takes over a chunk, and sends its rows in as many pages as they fill.
func (c *connection) send(chunk capi.DataChunk, columns []*cells, reply *protocol.Reply, page protocol.Page) error {
	defer capi.DestroyDataChunk(&chunk)
	for i, column := range columns {
		column.load(capi.DataChunkGetVector(chunk, capi.IdxT(i)))
	}
	room := 1 + protocol.PageBytes/len(columns)
	for from, size := 0, int(capi.DataChunkGetSize(chunk)); from < size; {
		to := min(size, from+1+room/8) // words take room too
		for i, column := range columns {
			to = column.fill(&page[i], from, to, room)
		}
		for i, column := range columns {
			if page[i].Len() > to-from { // a later one was full sooner
				column.fill(&page[i], from, to, room)
			}
		}
		if err := c.Answer(reply, page); err != nil {
			return err
		}
		*reply, from = protocol.Reply{}, to
	}
	return nil
}
