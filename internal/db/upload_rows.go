package db

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/charset"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// chunkBytes is how many bytes of decoded rows an upload holds for a table.
const chunkBytes = 1 << 20

// chunks has the batches of past uploads. To grow one anew costs a small upload as much as to fill it.
var chunks sync.Pool

func emptyChunk(t *schema.Table) *schema.Batch {
	b, ok := chunks.Get().(*schema.Batch)
	if !ok || !slices.EqualFunc(b.Columns(), t.Columns, func(v schema.Vector, c schema.Column) bool { return v.Type == c.Type }) {
		return schema.NewBatch(t)
	}
	b.Reset()
	return b
}

// meter counts an upload's input, and digests it if a retry may have to be recognised.
type meter struct {
	*Upload
	r io.Reader
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	m.read += int64(n)
	if err := m.hold(m.read); err != nil {
		return 0, err
	}
	if m.options.Batch > 0 {
		_, _ = m.digest.Write(p[:n]) // never fails
	}
	return n, err
}

// open starts reading one part. It returns nil if the part only had to be digested.
// Whatever goes wrong with its bytes is the sender's fault.
func (u *Upload) open(name string, f format.Format, e charset.Encoding, r io.Reader) (records format.Reader, err error) {
	_, _ = u.digest.WriteString("\x00" + schema.Fold(name) + "\x00") // never fails
	switch r, err = format.Decompress(r); {
	case err != nil:
	case u.repeat:
		_, err = io.Copy(io.Discard, meter{u, r})
	default:
		records, err = format.NewUploadReader(meter{u, r}, f, e)
	}
	if err != nil {
		return nil, inputError(name, err)
	}
	return records, nil
}

func inputError(table string, err error) error {
	if refusal.CodeOf(err) == refusal.Internal {
		return refusal.Errorf(refusal.BadRequest, "table %s: reading the body: %w", table, err)
	}
	return fmt.Errorf("table %s, %w", table, err)
}

// AddRows decodes and checks rows for a table. The input may be compressed.
func (u *Upload) AddRows(table string, f format.Format, e charset.Encoding, r io.Reader) error {
	t, err := u.db.Table(table)
	if err != nil && !u.repeat {
		return err
	}
	if command, own := map[*schema.Table]string{schema.Views: "view", schema.Goals: "goal"}[t]; own {
		return refusal.Errorf(refusal.BadRequest, "%s cannot be uploaded to; use hitherto %s", t.Name, command)
	}
	if t == schema.Revisions {
		return refusal.Errorf(refusal.BadRequest, "%s cannot be uploaded to", t.Name)
	}
	if !u.repeat {
		if err := u.db.store.Admit(t); err != nil {
			return err
		}
	}
	return u.addRows(table, t, f, e, r)
}

func (u *Upload) addRows(name string, t *schema.Table, f format.Format, e charset.Encoding, r io.Reader) error {
	records, err := u.open(name, f, e, r)
	if records == nil {
		return err
	}
	return u.addRecords(t, func() (*format.Record, error) { return nextRecord(t, records) }, records, nil, false)
}

// nextRecord returns nil at the end of a part, unless all that the part had was a header for another table.
func nextRecord(t *schema.Table, records format.Reader) (*format.Record, error) {
	record, err := records.Next()
	if record == nil && err == nil {
		err = format.CheckHeader(t, records)
	}
	if err != nil {
		return nil, inputError(t.Name, err)
	}
	return record, nil
}

// use notes that the upload writes a table.
func (u *Upload) use(t *schema.Table) error {
	if i := slices.IndexFunc(u.tables, func(other *schema.Table) bool { return other.ID == t.ID }); i < 0 {
		u.tables = append(u.tables, t)
	} else if u.tables[i] != t {
		return storage.ErrRedefined
	}
	return nil
}

// addRecords takes the ordinary ones straight from the reader behind next, unless that is nil. Copied ones are no news of their sources.
func (u *Upload) addRecords(t *schema.Table, next Records, reader format.Reader, clocks schema.Clocks, copied bool) error {
	if err := u.use(t); err != nil {
		return err
	}
	by, source := u.options.By, t.Source
	if t == schema.Rejects {
		source = schema.RejectSource
	}
	if by.Bound() && source == schema.None {
		return refusal.Errorf(refusal.Denied, "table %s has no source, and token %q is bound to its own", t.Name, by.Name)
	}
	// The decoder sees to a source that the upload names. Else a row needs its record, to be rejected by.
	checked := by.Bound() && (u.named == "" || t == schema.Rejects)
	total, quick := format.NewClosingTotal(t, reader), reader
	if checked {
		quick = nil
	}
	decoder, batch := format.NewDecoder(t, u.named), emptyChunk(t)
	defer chunks.Put(batch)
	for i := 0; clocks != nil && i < len(t.Columns); i++ {
		decoder.SetStyle(i, format.Style{Times: format.Times{Clocks: clocks}})
	}
	if u.named != u.options.Source || t == schema.Rejects && u.named != "" {
		_ = decoder.Default(source, u.options.Source) // any name is a text
	}
	for held := 0; ; {
		row, size := decoder.Quick(quick)
		for row == nil {
			record, err := next()
			if err != nil {
				return err
			}
			if record == nil {
				return u.store(t, batch)
			}
			if record, err = total.Check(record, batch); err != nil {
				return inputError(t.Name, err)
			}
			var problem *format.RowError
			if row, problem = decoder.Decode(record); problem == nil && checked && !row.Values[source].IsNull() {
				if err := by.SpeakFor(row.Values[source].Bytes); err != nil && !u.options.Quarantine {
					return fmt.Errorf("table %s, line %d: %w", t.Name, record.Line, err)
				} else if err != nil {
					row, problem = nil, &format.RowError{Line: record.Line, Column: t.Columns[source].Name, Cause: err}
				}
			}
			if problem == nil {
				size = len(record.Raw)
			} else if err := u.reject(t, decoder, record, problem); err != nil {
				return err
			}
		}
		if u.content.Rows++; t == schema.Rejects {
			if err := u.addSentReject(row.Values); err != nil {
				return err
			}
			continue
		}
		if row.Delete && u.options.Interval == 0 || u.options.statement {
			u.noteEdit(t)
		}
		if row.Delete {
			u.noteDelete(t, row.Values)
		}
		err := u.vouches.addRow(t, row.Values, copied)
		batch.Append(row.Values, row.Delete)
		if held += size + 8*len(batch.Vectors); err == nil && held >= chunkBytes {
			total.Add(batch)
			held, err = 0, u.store(t, batch)
		}
		if err != nil {
			return err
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
	if t.Keyed() && t.Source != schema.None || !t.Keyed() && first {
		u.edits = append(u.edits, t.Name)
	}
}

func (u *Upload) store(t *schema.Table, batch *schema.Batch) error {
	defer batch.Reset()
	if err := u.db.CheckUploadSize(u.body.Size()); err != nil {
		return err
	}
	if err := u.body.Add(t.ID, batch); err != nil {
		return storage.Unwritable(err)
	}
	return nil
}

func (u *Upload) reject(t *schema.Table, decoder *format.Decoder, record *format.Record, problem *format.RowError) error {
	if !u.options.Quarantine {
		return inputError(t.Name, problem)
	}
	u.content.Rejected++
	row, named := decoder.RejectRow(u.vouches.received, u.options.Source, "", record, problem)
	if named != nil && u.options.By.SpeakFor(named) != nil {
		// Neither the reject nor a retry of it may speak for a source that the sender cannot.
		row = format.RejectRow(u.vouches.received, u.options.Source, t.Name, "", record, problem)
	}
	if err := u.use(schema.Rejects); err != nil {
		return err
	}
	return u.addReject(row)
}
