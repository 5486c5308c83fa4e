package db

import (
	"cmp"
	"context"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// MaxStateBytes is the limit on an upload's _state.
const MaxStateBytes = 1 << 20

// Receipt says what became of an upload.
type Receipt struct {
	storage.Receipt
	Rows, Rejected int64
	// Problem is what was wrong with the first row that was rejected.
	Problem error
}

// Upload is an upload being put together. None of it is visible before Commit,
// and after an error it can only be closed.
type Upload struct {
	db      *DB
	options UploadOptions
	// named is the source that the sender gave. The options may have that of its token instead.
	named string
	body  *wal.Body
	// written is nil until restart is called. It then has the rows that statements wrote.
	written *wal.Body
	tables  []*schema.Table
	contest *storage.Contest
	// verdict is the latest that was reached, or nil.
	verdict *storage.Verdict
	vouches *vouches
	state   *string
	recalls []*storage.Recall
	revised statementRevisions
	// audited has its entries of hitherto.audit, besides those of its tables' definitions.
	audited []storage.AuditEntry
	// logs is set if a collector sends those.
	logs *Logs
	// draft has the tables that it makes or changes, or that its transaction does.
	draft draft
	// storedCount is the number of the users' tables, once Make has needed it.
	storedCount int
	newColumns  int
	// unmade counts the names that it vouches for, and that the registry has yet to hear of.
	unmade int

	// appenders has one for each of the tables.
	// Those that are buffering have so many bytes that are not in the body yet.
	appenders map[schema.TableID]*Appender
	buffering []*Appender
	buffered  int
	// turn is asked for again once so many more bytes are decoded as are left of the piece.
	turn      *pace.Turn
	pieceLeft int
	// onceWriters have rows that later uploads need not repeat.
	onceWriters []*onceWriter

	rejectCounts recency.Rejects
	// unplaced has the sources of those that name no table, if its token is limited to some.
	unplaced map[string]bool
	// problem is that of its first reject.
	problem error
	// replaces is nil unless its rejects take the place of all earlier ones, which are then so many.
	replaces *int64
	// These are as in a recency.Delivery.
	retried []recency.Pair
	edits   []string
	deletes map[recency.Pair]bool
	// lastEdited spares noteEdit a look for each row.
	lastEdited *schema.Table

	digest  *xxhash.Digest
	read    int64
	share   Share
	content recency.Content
	// repeat is set if the batch has the number of the stream's last. It is then only digested:
	// it was stored, even if its tables have since changed so as to refuse it.
	repeat bool
}

// NewUpload starts an upload. Close it after use.
func (db *DB) NewUpload(options UploadOptions) (_ *Upload, err error) {
	db, named := db.For(options.By), options.Source
	if options.Source, err = options.By.SourceFor(options.Source); err != nil {
		return nil, err
	}
	if err := options.validate(); err != nil {
		return nil, refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	if err := db.CheckStream(options); err != nil {
		return nil, err
	}
	gone := func(id schema.TableID) bool { return db.Tables().ByFirstID(id) == nil }
	if slices.ContainsFunc(options.TableIDs, gone) {
		return nil, storage.ErrDropped
	}
	if options.After > 0 {
		if err := db.Require(options.After); err != nil {
			return nil, refusal.Errorf(refusal.Conflict, "%s", err.Error())
		}
	}
	if options.Batch > 0 && db.MissingSources() != nil {
		return nil, db.MissingSources()
	}
	u := &Upload{
		db: db, options: options, named: named, body: db.store.NewBody(), vouches: db.newVouches(options.Sent),
		digest: xxhash.New(), share: db.NewShare(options.Priority), contest: db.store.NewContest(options.terms()),
		turn: db.store.Cores().Turns.ForUpload(options.Priority),
	}
	u.appenders, u.unplaced = map[schema.TableID]*Appender{}, map[string]bool{}
	// The sequencer decides again. Looking now keeps a bad row from hiding a wrong number.
	switch last := db.PositionFor(options.By, options.Source, options.Stream); options.Batch {
	case 0, last.Batch + 1:
	case last.Batch:
		u.repeat, u.content = true, last.Content
	default:
		return nil, &recency.WrongBatchError{Stream: options.Stream, Sent: options.Batch, Last: last.Batch}
	}
	u.options.Tables = slices.Clone(options.Tables)
	for i, name := range options.Tables {
		u.options.Tables[i], err = u.vouchedTable(name)
		if err != nil && !u.repeat {
			return nil, err
		}
	}
	return u, nil
}

// Close drops what was not committed.
func (u *Upload) Close() {
	_ = u.body.Close() // the next start removes a spool that is left
	if u.written != nil {
		_ = u.written.Close()
	}
	u.verdict.Close()
	u.share.Release()
	u.turn.Leave()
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
	return u.behindGates(ctx, u.storedTables(), nil, func() (Receipt, error) { return u.commit(ctx, vouches, nil) })
}

func (u *Upload) commit(ctx context.Context, vouches []recency.Vouch, read storage.ReadAt) (Receipt, error) {
	if err := u.flush(); err != nil {
		return Receipt{}, err
	}
	o := u.options
	sources, limits := u.db.store.Head().Sources, u.db.limits
	last := u.db.PositionFor(o.By, o.Source, o.Stream)
	err := cmp.Or(limits.checkSources(sources, vouches, o), limits.checkState(sources, o, last, u.state))
	if err != nil {
		return Receipt{}, err
	}
	if err := u.judge(ctx); err != nil {
		return Receipt{}, err
	}
	if o.Priority != pace.Low || u.body.Size() < chunkBytes { // else it has its body to write yet
		u.turn.Leave()
	}
	if u.logs.isRetry() {
		return u.receipt(storage.Receipt{Seq: u.db.Seq(), Duplicate: true}), nil
	}
	u.content.Digest, u.content.Superseded = u.digest.Sum64(), u.verdict.Count()-u.verdict.Superseded[schema.Bodies]
	delivery := recency.Delivery{
		Source: o.Source, Stream: o.Stream, Pattern: o.By.Sources, Batch: o.Batch, Content: u.content, State: u.state,
		Interval: o.Interval, Vouches: vouches, Hearsay: u.vouches.hearsay(), Awake: recency.At(u.db.opened),
		Problem: u.vouches.problem(o), Tables: u.streamTables(vouches),
		Rejects: u.rejectCounts, Replaces: u.replaces, Retried: u.retried, Edits: u.edits, Deletes: u.deletes,
	}
	receipt, err := u.db.store.Commit(ctx, storage.Upload{
		Body: u.verdict.Body, Definitions: u.draft.definitions, Tables: u.tables, Read: read, Needs: o.TableIDs,
		Delivery: delivery, Late: u.revisions, Verdict: u.verdict, Recalls: u.recalls,
		Audit: append(u.definitionEntries(), u.audited...), Priority: o.Priority,
	})
	if err == nil && !receipt.Duplicate {
		for _, w := range u.onceWriters {
			w.committed()
		}
		for _, r := range receipt.Revisions {
			if r.Basis != recency.Statement {
				u.db.late.add(LateKind{r.Table, r.Basis}, r.Rows)
			}
		}
		for t, rows := range u.verdict.Superseded {
			if !t.Hidden() {
				u.db.superseded.add(t.Name, rows)
			}
		}
	}
	return u.receipt(receipt), err
}

func (u *Upload) receipt(stored storage.Receipt) Receipt {
	return Receipt{stored, u.content.Rows, u.content.Rejected, u.problem}
}
