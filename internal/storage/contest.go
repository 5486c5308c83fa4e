package storage

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// In a table that goes ByTime, a row that is older than what its key has is superseded: it never enters the log.
// So all that comes after the log knows one rule, that the later upload wins.
//
// An upload is judged against a snapshot before it goes to the sequencer. That only checks whether what has been
// committed since would change a ruling, and if so the upload is judged again.

// ErrContested means that uploads since a Verdict may have changed it. Judge again; behind shut gates that ends.
var ErrContested = errors.New("another upload has written some of the same keys")

// Terms say how an upload's rows are to be judged.
type Terms struct {
	// ByUpload has them all win.
	ByUpload bool
	// Undelete has them win against deletes that had no time.
	Undelete bool
	// Stream, unless it is "", does that for its own earlier deletes, since those are known to have come first.
	Stream string
}

// Contest follows the rows of an upload as they go into its body.
type Contest struct {
	store  *Store
	terms  Terms
	tables []*entries
}

// NewContest starts one.
func (s *Store) NewContest(terms Terms) *Contest { return &Contest{store: s, terms: terms} }

// Enter must be shown each batch of the body, in order.
func (c *Contest) Enter(t *schema.Table, rows *schema.Batch) {
	if !t.ByTime() {
		return
	}
	i := slices.IndexFunc(c.tables, func(e *entries) bool { return e.table == t })
	if i < 0 {
		i, c.tables = len(c.tables), append(c.tables, newEntries(t))
	}
	c.tables[i].add(rows, c.store.ledgers.sliceRows)
}

// entries are an upload's rows for one table.
type entries struct {
	table *schema.Table
	// form has the columns of the table's order, and then the row's number and its time.
	form *schema.Table
	// kept has them in that form, or is nil if they are too many.
	kept *schema.Batch
	rows int64
	// plain is set while there is no delete, and no row is older than one before it.
	plain            bool
	earliest, latest int64
}

func newEntries(t *schema.Table) *entries {
	form := compact.Keys(t)
	form.Key = append(form.Key, len(form.Key))
	form.Columns = append(form.Columns, schema.Column{Type: schema.BigInt}, schema.Column{Type: schema.Timestamp})
	for i := range form.Columns {
		form.Columns[i].Name = strconv.Itoa(i)
	}
	return &entries{
		table: t, form: form, kept: schema.NewBatch(form), plain: true, earliest: math.MaxInt64, latest: noTime,
	}
}

func (e *entries) numberColumn() int { return len(e.table.Key) }
func (e *entries) timeColumn() int   { return len(e.table.Key) + 1 }

// entryBytes is about what a row takes while it is judged.
const entryBytes = 192

func isFull(slice *schema.Batch, sliceRows int) bool {
	return slice.Len() > sliceRows || slice.Size() > sliceRows*entryBytes/2
}

func (e *entries) add(rows *schema.Batch, sliceRows int) {
	times := rows.Column(e.table.Time)
	for row := range rows.Len() {
		if at := compact.TimeAt(times, row); at != noTime {
			e.plain = e.plain && at >= e.latest
			e.earliest, e.latest = min(e.earliest, at), max(e.latest, at)
		}
		e.plain = e.plain && !rows.IsDelete(row)
	}
	if e.kept != nil && isFull(e.kept, sliceRows) {
		e.kept = nil
	} else if e.kept != nil {
		e.appendTo(e.kept, rows, e.rows)
	}
	e.rows += int64(rows.Len())
}

// appendTo puts rows in the form, and numbers them from first on.
func (e *entries) appendTo(to, rows *schema.Batch, first int64) {
	n := rows.Len()
	for i, column := range e.table.SortOrder() {
		to.Vectors[i].AppendRange(rows.Column(column), 0, n)
	}
	numbers := to.Column(e.numberColumn())
	numbers.Words = slices.Grow(numbers.Words, n)
	for row := range int64(n) {
		numbers.Words = append(numbers.Words, first+row)
	}
	to.Column(e.timeColumn()).AppendRange(rows.Column(e.table.Time), 0, n)
	to.Seqs().AppendRange(rows.Seqs(), 0, n)
	to.Deletes().AppendRange(rows.Deletes(), 0, n)
}

// inSlices streams entries that were too many to keep. They are sorted on disk, so that
// those of a key are in the order of their arrival, and no other key comes between.
func (c *Contest) inSlices(ctx context.Context, e *entries, body *wal.Body) compact.Stream {
	return func(yield func(*schema.Batch, error) bool) {
		worker := c.store.replica.Worker
		worker.Files = worker.Scratch
		files, err := worker.Sort(ctx, e.form, e.reread(body), e.rows)
		if err != nil {
			yield(nil, cmp.Or(context.Cause(ctx), Unwritable(err)))
			return
		}
		defer worker.Scratch.Remove(files...) //nolint:errcheck // the next start empties the scratch directory
		slice := schema.NewBatch(e.form)
		for b, err := range compact.ReadFiles(worker.Scratch, e.form, files...) {
			if err != nil {
				yield(nil, err)
				return
			}
			if slice.AppendRange(b, 0, b.Len()); isFull(slice, c.store.ledgers.sliceRows/8) {
				if !yield(slice, nil) {
					return
				}
				slice.Reset()
			}
		}
		if slice.Len() > 0 {
			yield(slice, nil)
		}
	}
}

func (e *entries) reread(body *wal.Body) compact.Stream {
	return func(yield func(*schema.Batch, error) bool) {
		b, first := schema.NewBatch(e.form), int64(0)
		for rows, err := range body.Batches(e.table, 0) {
			if b.Reset(); err == nil {
				e.appendTo(b, rows, first)
			}
			if first += int64(b.Len()); !yield(b, err) {
				return
			}
		}
	}
}
