package db

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/batchpool"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
	"github.com/hitherto-db/hitherto/internal/storage"
)

const (
	// chunkBytes is how many bytes of decoded rows an upload holds.
	chunkBytes = 1 << 20
	// pieceBytes is how many it decodes before it may have to give way, which takes a fraction of a millisecond.
	pieceBytes = 32 << 10
)

// Appender is the one way for rows to get into an upload. It holds each to its table's types and rules and to the
// sender's token, and notes what it says of its source. A bad row is an error, or with Quarantine a reject.
type Appender struct {
	upload  *Upload
	table   *schema.Table
	decoder *format.Decoder
	// copied is set while the rows are no news of their sources.
	copied bool
	// revising is set while they take the place of stored ones, and so are counted as that and not as late.
	revising bool
	// revised has the numbers of those among all its rows.
	revised bitset.Set
	// keys has those of the rows in the body, once a statement has asked.
	keys *storage.KeySet
	// intrudes is set if its rows may replace readings by which an agent leaves out others.
	intrudes bool
	// widened is set once the upload has added a column.
	widened bool
	// appended numbers the typed rows, as if they were lines.
	appended int64
	// flushed counts those that are in the upload's body.
	flushed int64

	// rows are those that are not in the upload's body yet, or nil. total is shown them before they go there.
	rows  *schema.Batch
	total format.ClosingTotal
}

// Table returns the appender for a table. Read what its rows are made from through Open.
func (u *Upload) Table(name string) (*Appender, error) {
	if t := u.draft.byName[schema.FoldCase(name)]; t != nil {
		return u.appenders[t.ID], nil
	}
	t, err := u.db.Table(name)
	if err != nil {
		return nil, err
	}
	commands := map[*schema.Table]string{schema.Views: "view", schema.Goals: "goal", schema.Alerts: "alert"}
	if command, own := commands[t]; own {
		return nil, refusal.Errorf(refusal.BadRequest, "%s cannot be uploaded to; use hitherto %s", t.Name, command)
	}
	if t.IsSystem() && t != schema.Rejects {
		return nil, refusal.Errorf(refusal.BadRequest, "%s cannot be uploaded to", t.Name)
	}
	if err := u.db.store.Admit(t, u.options.Priority); err != nil {
		return nil, err
	}
	return u.appender(t)
}

// sourceColumn returns the one that says whom a row speaks for, or schema.None.
func sourceColumn(t *schema.Table) int {
	if t == schema.Rejects {
		return schema.RejectSource
	}
	return t.Source
}

func (u *Upload) appender(t *schema.Table) (*Appender, error) {
	if a := u.appenders[t.ID]; a != nil {
		if a.table != t {
			return nil, storage.ErrRedefined
		}
		return a, nil
	}
	by, source := u.options.By, sourceColumn(t)
	if by.Bound() && source == schema.None {
		return nil, refusal.Errorf(refusal.Denied, "table %s has no source, and token %q is bound to its own",
			t.Name, by.Name)
	}
	a := &Appender{upload: u, table: t, decoder: u.newDecoder(t)}
	a.intrudes = t.Keyed() && t.ToleranceColumn() != schema.None && !u.options.isOwnAgent()
	u.appenders[t.ID], u.tables = a, append(u.tables, t)
	return a, nil
}

// newDecoder returns one that gives rows the upload's source, and holds them to its token.
func (u *Upload) newDecoder(t *schema.Table) *format.Decoder {
	d, by, source := format.NewDecoder(t, u.named), u.options.By, sourceColumn(t)
	if u.named != u.options.Source || t == schema.Rejects && u.named != "" {
		_ = d.Default(source, u.options.Source) // any name is a text
	}
	d.SetNow(u.vouches.received)
	if rules := d.Check; by.Bound() {
		d.Check = func(row []schema.Value, deleted bool) (int, error) {
			column, err := rules(row, deleted)
			if err != nil || row[source].IsNull() {
				return column, err
			}
			return source, by.SpeakFor(row[source].Bytes)
		}
	}
	return d
}

// Definition returns the table, whose columns give the order and the types of a row's values.
func (a *Appender) Definition() *schema.Table { return a.table }

// Append adds a row, or the delete of its key. It keeps none of its bytes. A source that is NULL is the upload's.
func (a *Appender) Append(values []schema.Value, deleted bool) error {
	a.appended++
	row, problem := a.decoder.DecodeValues(values, deleted, a.appended)
	if problem != nil {
		return a.reject(a.decoder.RecordOf(values, deleted), problem)
	}
	return a.add(row)
}

// AppendBatch is Append for each row of a batch for the table, but quicker.
func (a *Appender) AppendBatch(rows *schema.Batch) error {
	u, t := a.upload, a.table
	values := make([]schema.Value, len(t.Columns))
	if u.options.statement || !a.decoder.Admits(rows) {
		for i := range rows.Len() {
			if err := a.Append(rows.Row(i, values), rows.IsDelete(i)); err != nil {
				return err
			}
		}
		return nil
	}
	for i := 0; i < rows.Len() && t.Source != schema.None; i++ {
		if err := u.vouches.addRow(t, rows.Row(i, values), a.copied); err != nil {
			return err
		}
	}
	a.appended, u.content.Rows = a.appended+int64(rows.Len()), u.content.Rows+int64(rows.Len())
	a.buffer().AppendRange(rows, 0, rows.Len())
	return u.grown(rows.Size())
}

// readBatches adds rows in the format Batches.
func (a *Appender) readBatches(r io.Reader) error {
	var buf bytes.Buffer
	rows := batchpool.Get(asSent(a.table, a.upload.vouches.received))
	defer batchpool.Put(rows)
	for {
		err := format.ReadBatch(r, &buf, rows)
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that was cut off
			return nil
		}
		if errors.Is(err, codec.ErrMalformed) {
			err = fmt.Errorf("%w; if a column's type has just been changed, load the file again", err)
		}
		if err != nil {
			return inputError(a.table.Name, err)
		}
		if err := a.AppendBatch(rows); err != nil {
			return err
		}
	}
}

// appendRecords adds rows that are text.
// It takes the ordinary ones straight from the reader behind next, unless that is nil.
func (a *Appender) appendRecords(next Records, reader format.Reader, clocks schema.Clocks) error {
	u, t := a.upload, a.table
	// A total is that of these rows alone.
	if err := u.flush(); err != nil {
		return err
	}
	a.total = format.NewClosingTotal(t, reader)
	decoder := a.decoder
	decoder.Begin(clocks)
	for {
		row := decoder.Quick(reader)
		for row == nil {
			record, err := next()
			if record == nil {
				return err
			}
			if record, err = a.total.Check(record, a.rows); err != nil {
				return inputError(t.Name, err)
			}
			var problem *format.RowError
			if row, problem = decoder.Decode(record); problem != nil {
				if err := a.reject(record, problem); err != nil {
					return err
				}
			}
		}
		if err := a.add(row); err != nil {
			return err
		}
	}
}

// add takes a row that has passed the checks.
func (a *Appender) add(row *format.Row) error {
	u, t := a.upload, a.table
	if u.content.Rows++; t == schema.Rejects {
		return u.addSentReject(row.Values)
	}
	if row.Delete && u.options.Interval == 0 || u.options.statement || a.intrudes {
		u.noteEdit(t)
	}
	if row.Delete {
		u.noteDelete(t, row.Values)
	}
	var err error
	if !a.revising {
		err = u.vouches.addRow(t, row.Values, a.copied)
	} else if a.noteRevising(); t.Source != schema.None {
		_, err = u.vouches.claim(row.Values[t.Source].Bytes)
	}
	if err != nil {
		return err
	}
	a.buffer().Append(row.Values, row.Delete)
	return u.grown(format.SizeOf(row.Values))
}

// buffer returns the batch to append to. Call grown after that.
func (a *Appender) buffer() *schema.Batch {
	if a.rows == nil {
		a.rows, a.upload.buffering = batchpool.Get(a.table), append(a.upload.buffering, a)
	}
	return a.rows
}

func (u *Upload) grown(size int) error {
	size += 16 // a row also has a seq, and a mark for deletes
	if u.pieceLeft -= size; u.pieceLeft < 0 {
		u.pieceLeft = pieceBytes
		u.turn.Await()
	}
	if u.buffered += size; u.buffered < chunkBytes {
		return nil
	}
	return u.flush()
}

// flush moves the appenders' rows to the body.
func (u *Upload) flush() error {
	for _, a := range u.buffering {
		if err := u.db.CheckUploadSize(u.body.Size()); err != nil {
			return err
		}
		if err := u.body.Add(a.table.ID, a.rows); err != nil {
			return storage.Unwritable(err)
		}
		a.flushed += int64(a.rows.Len())
		a.total.Add(a.rows)
		a.noteKeys(a.rows)
		u.contest.Enter(a.table, a.rows)
		batchpool.Put(a.rows)
		a.rows = nil
	}
	u.buffering, u.buffered = u.buffering[:0], 0
	return nil
}

func (a *Appender) reject(record *format.Record, problem *format.RowError) error {
	u, t := a.upload, a.table
	switch {
	case u.options.Quarantine:
	case refusal.CodeOf(problem.Cause) == refusal.Denied:
		return fmt.Errorf("table %s, line %d: %w", t.Name, problem.Line, problem.Cause)
	default:
		return inputError(t.Name, problem)
	}
	u.countReject(t.Name, problem)
	row, named := a.decoder.RejectRow(u.vouches.received, u.options.Source, "", record, problem)
	if named != nil && u.options.By.SpeakFor(named) != nil {
		// Neither the reject nor a retry of it may speak for a source that the sender cannot.
		row = format.RejectRow(u.vouches.received, u.options.Source, t.Name, "", record, problem)
	}
	return u.addReject(row)
}

// Reject keeps input that cannot be a row at all. Its table and its source are "" if they are not known.
func (u *Upload) Reject(table, source string, line int64, raw []byte, cause error) error {
	problem := &format.RowError{Line: line, Cause: cause}
	if !u.options.Quarantine {
		return inputError(table, problem)
	}
	if schema.CheckName("source", source) != nil || u.options.By.SpeakFor([]byte(source)) != nil {
		source = u.options.Source
	}
	u.countReject(table, problem)
	return u.addReject(format.RejectRow(u.vouches.received, source, table, "", &format.Record{Raw: raw}, problem))
}

func (u *Upload) countReject(table string, problem *format.RowError) {
	if u.content.Rejected++; u.problem == nil {
		if u.problem = problem; table != "" {
			u.problem = inputError(table, problem)
		}
	}
}

// noteEdit tells the senders that keep a table equal to something, as a scan does, to look at their rows again.
// Of a table with no key, load has only to know that it may have been filled from a copy, so the first edit is enough.
func (u *Upload) noteEdit(t *schema.Table) {
	if t == u.lastEdited || slices.Contains(u.edits, t.Name) {
		return
	}
	u.lastEdited = t
	first := u.db.Tables().ByID(t.ID) == nil || u.db.Edited(t) == 0
	if t.Keyed() && (t.Source != schema.None || holdsMetrics(t)) || !t.Keyed() && first {
		u.edits = append(u.edits, t.Name)
	}
}
