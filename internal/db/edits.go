package db

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"strings"
	"sync/atomic"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// edits are the rows that one statement writes, each as it was and as it is to be. They wait on the disk if they
// are many. They become part of an upload, are checked at its commit, and give the rows of RETURNING. Close them.
type edits struct {
	db    *DB
	table *schema.Table
	// deletes is set if no row has an after, and moves if some may have another key than before.
	deletes, moves bool
	// news is set if the rows that had no before vouch for their sources.
	news bool
	// seen is the upload as of which the table was read, or 0 if it was not.
	seen schema.Seq
	// reread fills the edits that take the place of stale ones, whose lost rows have changed since they were read.
	reread func(ctx context.Context, next, stale *edits, lost bitset.Set) error

	// form has the columns below, then the table's for the row before, and then again for the row after.
	form  *schema.Table
	body  *wal.Body
	rows  *schema.Batch
	row   []schema.Value
	bytes int
	// starts has the first row of each chunk of the body.
	starts []int
	count  int
	users  atomic.Int32
}

// The first columns of the form.
const (
	// placeColumn is the order in which RETURNING gives the rows.
	placeColumn = iota
	// seqColumn has that of the row before, or one of those below.
	seqColumn
	beforeColumn
)

const (
	noRow schema.Seq = 0
	// ownRow is one that the transaction has written itself.
	ownRow schema.Seq = -1
)

func (db *DB) newEdits(t *schema.Table, deletes bool) *edits {
	form := schema.NewTable(editsName, schema.Column{Type: schema.BigInt}, schema.Column{Type: schema.BigInt})
	for side := 0; side == 0 || side == 1 && !deletes; side++ {
		for _, c := range t.Columns {
			form.Columns = append(form.Columns, schema.Column{Type: c.Type})
		}
	}
	for i := range form.Columns {
		form.Columns[i].Name = formName(i)
	}
	e := &edits{db: db, table: t, deletes: deletes, form: form, body: db.store.NewBody(), rows: schema.NewBatch(form)}
	e.users.Store(1)
	return e
}

// anew returns empty edits for the same statement.
func (e *edits) anew() *edits {
	next := e.db.newEdits(e.table, e.deletes)
	next.moves, next.news, next.seen, next.reread = e.moves, e.news, e.seen, e.reread
	return next
}

// again returns the edits that take the place of these, some of which are lost.
func (e *edits) again(ctx context.Context, lost bitset.Set) (*edits, error) {
	next := e.anew()
	if err := e.reread(ctx, next, e, lost); err != nil {
		next.close()
		return nil, err
	}
	return next, nil
}

// shared returns them for another user, who must close them too.
func (e *edits) shared() *edits {
	e.users.Add(1)
	return e
}

func (e *edits) close() {
	if e.users.Add(-1) == 0 {
		_ = e.body.Close() // the next start removes a spool that is left
	}
}

// add takes nil for a side that the row does not have. Call flush after the last.
func (e *edits) add(place int64, seq schema.Seq, before, after []schema.Value) error {
	e.row = append(e.row[:0], make([]schema.Value, len(e.form.Columns))...)
	e.row[placeColumn], e.row[seqColumn] = schema.IntValue(place), schema.IntValue(int64(seq))
	copy(e.row[beforeColumn:], before)
	copy(e.row[e.afterColumn():], after)
	return e.addRow(e.row)
}

func (e *edits) addRow(row []schema.Value) error {
	e.rows.Append(row, false)
	if e.count, e.bytes = e.count+1, e.bytes+format.SizeOf(row); e.bytes < chunkBytes {
		return nil
	}
	return e.flush()
}

func (e *edits) flush() error {
	if e.rows.Len() == 0 {
		return nil
	}
	if err := e.db.CheckUploadSize(e.body.Size()); err != nil {
		return fmt.Errorf("the statement changes too many rows at once; do it in parts: %w", err)
	}
	if err := e.body.Add(e.form.ID, e.rows); err != nil {
		return storage.Unwritable(err)
	}
	e.starts, e.bytes = append(e.starts, e.count-e.rows.Len()), 0
	e.rows = schema.NewBatch(e.form)
	return nil
}

// addKept adds those of other edits that are not in a set.
func (e *edits) addKept(from *edits, lost bitset.Set) error {
	row := make([]schema.Value, len(e.form.Columns))
	for b, err := range compact.Live(e.form, from.body.Batches(from.form, 0), lost, nil) {
		for i := 0; err == nil && i < b.Len(); i++ {
			err = e.addRow(b.Row(i, row))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *edits) afterColumn() int { return beforeColumn + len(e.table.Columns) }

// sides has some edits as two batches of their table. The seqs of both are those of before.
type sides struct {
	before, after *schema.Batch
	// first is the number of the first among all.
	first int64
}

func (s sides) seq(row int) schema.Seq { return schema.Seq(s.before.Seqs().Words[row]) }

// moved reports whether a stored row gets another key.
func (s sides) moved(t *schema.Table, row int) bool {
	return s.after != nil && s.seq(row) != noRow && schema.Order(t.Key).Compare(s.before, row, s.after, row) != 0
}

// each shows all of them, in order. The batches are valid during the call.
func (e *edits) each(visit func(sides) error) error {
	var s sides
	for b, err := range e.body.Batches(e.form, 0) {
		if err != nil {
			return storage.Unwritable(err)
		}
		side := func(first int) *schema.Batch {
			own := b.Vectors[first : first+len(e.table.Columns)]
			return &schema.Batch{Table: e.table, Vectors: append(slices.Clip(own), b.Vectors[seqColumn], *b.Deletes())}
		}
		if s.before = side(beforeColumn); !e.deletes {
			s.after = side(e.afterColumn())
		}
		if err := visit(s); err != nil {
			return err
		}
		s.first += int64(b.Len())
	}
	return nil
}

// editsName is that by which a query reads them. No user's table starts so.
const editsName = "_edits"

func formName(column int) string { return fmt.Sprint("_", column) }

// side returns a query for the rows before or after, whose columns start at one of the form's, and for more of those.
func (e *edits) side(first int, more ...int) string {
	var items []string
	for i, c := range e.table.Visible() {
		item := formName(first + i)
		if c.Type == schema.JSON { // which is lent as text
			item += "::JSON"
		}
		items = append(items, item+" AS "+schema.QuoteName(c.Name))
	}
	for _, column := range more {
		items = append(items, formName(column))
	}
	return "SELECT " + strings.Join(items, ", ") + " FROM " + editsName
}

// lend lets a request read them.
func (e *edits) lend(request query.Request) query.Request {
	rows := &schema.Rowset{Columns: slices.Clone(e.form.Columns), Len: e.count, Read: e.read}
	for i, c := range rows.Columns {
		if c.Type == schema.JSON {
			rows.Columns[i].Type = schema.Text
		}
	}
	others := request.Local
	request.Local = func(name string) *query.Local {
		if name == editsName {
			return &query.Local{Rowset: rows}
		} else if others != nil {
			return others(name)
		}
		return nil
	}
	return request
}

// read is that of their rowset.
func (e *edits) read(from, to int, columns []int) (page []schema.Vector, end int, _ error) {
	chunk := sort.SearchInts(e.starts, from+1) - 1
	b, first := schema.NewBatch(e.form), e.starts[chunk]
	if err := e.body.ReadChunk(b, chunk); err != nil {
		return nil, 0, storage.Unwritable(err)
	}
	page, end = make([]schema.Vector, len(columns)), min(to, first+b.Len())
	for i, column := range columns {
		page[i].Type = b.Vectors[column].Type
		page[i].AppendRange(&b.Vectors[column], from-first, end-first)
	}
	return page, end, nil
}
