package db

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/access"
	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store"
	"github.com/hitherto-db/hitherto/internal/store/uploadlog"
)

// Limits on an upload.
const (
	MaxStateBytes = 1 << 20
	maxProblem    = 1000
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

// UploadOptions are the URL parameters of an upload. docs/http.md says what each means.
type UploadOptions struct {
	Source string
	// Through is nil to let the rows vouch, and points to recency.Never to leave recency alone.
	Through *recency.Instant
	// Tables is nil to vouch for all.
	Tables     []string
	TableIDs   []schema.TableID
	Sent       time.Time
	Interval   time.Duration
	Stream     string
	Batch      int64
	After      schema.Seq
	Quarantine bool
	Problem    string
	// By is who sends it.
	By access.Grant

	// statement is set if SQL makes it.
	statement bool
}

func (o UploadOptions) validate() error {
	for what, name := range map[string]string{"source": o.Source, "stream": o.Stream} {
		if name != "" {
			if err := schema.CheckName(what, name); err != nil {
				return err
			}
		}
	}
	switch {
	case o.Batch < 0 || o.Batch > 0 && o.Stream == "":
		return errors.New("batch counts from 1, and needs a stream")
	case o.Interval != 0 && o.Interval < time.Millisecond:
		return errors.New("interval must be at least 1ms")
	case o.Problem != "" && (o.Source == "" || o.Interval == 0):
		return errors.New("problem needs source and interval")
	case len(o.Problem) > maxProblem || !utf8.ValidString(o.Problem):
		return fmt.Errorf("problem must be UTF-8 text of at most %d bytes", maxProblem)
	}
	return nil
}

// Receipt says what became of an upload.
type Receipt struct {
	store.Receipt
	Rows, Rejected int64
}

// Upload is an upload being put together. None of it is visible before Commit,
// and after an error it can only be closed.
type Upload struct {
	db      *DB
	options UploadOptions
	// named is the source that the sender gave. The options may have that of its token instead.
	named   string
	body    *uploadlog.Body
	tables  []*schema.Table
	vouches *vouches
	state   *string
	// definitions are those of its transaction.
	definitions []store.Definition
	// unmade counts the names that it vouches for, and that the registry has yet to hear of.
	unmade int

	// rejects has those that are not in the body yet, and rejectCounts counts them all.
	rejects      *schema.Batch
	rejectCounts recency.Rejects
	// replaces is nil unless they take the place of all earlier ones, which are then so many.
	replaces *int64
	// These are as in a recency.Delivery.
	retried []recency.Pair
	edits   []string
	deletes map[recency.Pair]bool

	digest *xxhash.Digest
	read   int64
	// held is its share of Limits.HeldBytes.
	held    int64
	content recency.Content
	// repeat is set if the batch has the number of the stream's last. It is then only digested:
	// it was stored, even if its tables have since changed so as to refuse it.
	repeat bool
}

// NewUpload starts an upload. Close it after use.
func (db *DB) NewUpload(options UploadOptions) (_ *Upload, err error) {
	named := options.Source
	if options.Source, err = options.By.SourceFor(options.Source); err != nil {
		return nil, err
	}
	if err := options.validate(); err != nil {
		return nil, refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	if slices.ContainsFunc(options.TableIDs, func(id schema.TableID) bool { return db.Tables().ByID(id) == nil }) {
		return nil, store.ErrDropped
	}
	if options.After > 0 {
		if err := db.Require(options.After); err != nil {
			return nil, refusal.Errorf(refusal.Conflict, "%s", err.Error())
		}
	}
	u := &Upload{db: db, options: options, named: named, body: db.store.NewBody(), vouches: db.newVouches(options.Sent), digest: xxhash.New()}
	// The sequencer decides again. Looking now keeps a bad row from hiding a wrong number.
	switch last := db.Position(options.Source, options.Stream); options.Batch {
	case 0, last.Batch + 1:
	case last.Batch:
		u.repeat, u.content = true, last.Content
	default:
		return nil, &recency.WrongBatchError{Stream: options.Stream, Sent: options.Batch, Last: last.Batch}
	}
	u.options.Tables = slices.Clone(options.Tables)
	for i, name := range options.Tables {
		if u.options.Tables[i], err = u.vouchedTable(name); err != nil && !u.repeat {
			return nil, err
		}
	}
	return u, nil
}

// Close drops what was not committed.
func (u *Upload) Close() {
	_ = u.body.Close() // the next start removes a spool that is left
	u.release()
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
func (u *Upload) open(name string, f format.Format, r io.Reader) (records format.Reader, err error) {
	_, _ = u.digest.WriteString("\x00" + schema.Fold(name) + "\x00") // never fails
	switch r, err = format.Decompress(r); {
	case err != nil:
	case u.repeat:
		_, err = io.Copy(io.Discard, meter{u, r})
	default:
		records, err = format.NewUploadReader(meter{u, r}, f)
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
func (u *Upload) AddRows(table string, f format.Format, r io.Reader) error {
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
	return u.addRows(table, t, f, r)
}

func (u *Upload) addRows(name string, t *schema.Table, f format.Format, r io.Reader) error {
	records, err := u.open(name, f, r)
	if records == nil {
		return err
	}
	return u.addRecords(t, func() (*format.Record, error) { return nextRecord(t, records) }, records, false)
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
		return store.ErrRedefined
	}
	return nil
}

// addRecords takes the ordinary ones straight from the reader behind next, unless that is nil. Copied ones are no news of their sources.
func (u *Upload) addRecords(t *schema.Table, next Records, reader format.Reader, copied bool) error {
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
	if checked {
		reader = nil
	}
	decoder, batch := format.NewDecoder(t, u.named), emptyChunk(t)
	defer chunks.Put(batch)
	if u.named != u.options.Source || t == schema.Rejects && u.named != "" {
		_ = decoder.Default(source, u.options.Source) // any name is a text
	}
	for held := 0; ; {
		row, size := decoder.Quick(reader)
		for row == nil {
			record, err := next()
			if err != nil {
				return err
			}
			if record == nil {
				return u.store(t, batch)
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
			held, err = 0, u.store(t, batch)
		}
		if err != nil {
			return err
		}
	}
}

// noteEdit tells the senders that keep a table equal to something, as a scan does, to look at their rows again.
func (u *Upload) noteEdit(t *schema.Table) {
	if t.Keyed() && t.Source != schema.None && !slices.Contains(u.edits, t.Name) {
		u.edits = append(u.edits, t.Name)
	}
}

func (u *Upload) store(t *schema.Table, batch *schema.Batch) error {
	defer batch.Reset()
	if err := u.db.CheckUploadSize(u.body.Size()); err != nil {
		return err
	}
	if err := u.body.Add(t.ID, batch); err != nil {
		return store.Unwritable(err)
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

// SetState takes the sender's own bookkeeping, to be committed with the rows.
func (u *Upload) SetState(r io.Reader) error {
	state, err := io.ReadAll(io.LimitReader(r, MaxStateBytes+1))
	switch {
	case err != nil:
		return refusal.Errorf(refusal.BadRequest, "reading _state: %w", err)
	case len(state) > MaxStateBytes:
		return refusal.Errorf(refusal.TooLarge, "_state holds at most %d MiB", MaxStateBytes>>20)
	case u.options.Batch == 0:
		return refusal.Errorf(refusal.BadRequest, "_state needs stream and batch")
	case !utf8.Valid(state):
		return refusal.Errorf(refusal.BadRequest, "_state must be UTF-8 text")
	}
	u.state = new(string(state))
	return nil
}

// Commit makes the upload durable and visible, or recognises it as a retry.
func (u *Upload) Commit(ctx context.Context) (Receipt, error) {
	vouches, err := u.vouches.resolve(u.options, u.tables, u.content.Rows+u.content.Rejected == 0)
	if err != nil {
		return Receipt{}, err
	}
	leave, err := u.db.gates.pass(ctx, u.tables)
	if err != nil {
		return Receipt{}, err
	}
	defer leave()
	return u.commit(ctx, vouches, nil)
}

func (u *Upload) commit(ctx context.Context, vouches []recency.Vouch, read store.ReadAt) (Receipt, error) {
	if u.rejects != nil {
		if err := u.store(schema.Rejects, u.rejects); err != nil {
			return Receipt{}, err
		}
	}
	o := u.options
	if err := u.db.limits.checkSources(u.db.store.Head().Sources, vouches, o); err != nil {
		return Receipt{}, err
	}
	u.content.Digest = u.digest.Sum64()
	delivery := recency.Delivery{
		Source: o.Source, Stream: o.Stream, Batch: o.Batch, Content: u.content, State: u.state, Interval: o.Interval, Vouches: vouches,
		Problem: u.vouches.problem(o), Rejects: u.rejectCounts, Replaces: u.replaces, Retried: u.retried, Edits: u.edits, Deletes: u.deletes,
	}
	receipt, err := u.db.store.Commit(ctx, store.Upload{
		Body: u.body, Definitions: u.definitions, Tables: u.tables, Read: read, Needs: o.TableIDs, Delivery: delivery, Late: u.revisions,
	})
	u.db.late.add(receipt.Revisions)
	return Receipt{receipt, u.content.Rows, u.content.Rejected}, err
}
