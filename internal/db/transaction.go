package db

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/query/engine"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Transaction is statements whose rows and definitions take effect together, or not at all. Its queries see them.
// It is for one goroutine at a time. Close it.
//
// It takes no locks. A row that it inserts meets whatever has that key at the commit, as in any upload.
// But a statement must not change a row that it never saw, so then the commit is refused.
type Transaction struct {
	db *DB
	by access.Grant
	// single is set for a statement on its own, which commits as it ends.
	single bool
	// keepsRecency is set if its rows vouch for nothing.
	keepsRecency bool
	priority     pace.Priority
	// pin is nil if each query takes its own snapshot.
	pin *query.Pin

	upload *Upload
	draft  draft
	// edits has those of its statements. addEdits puts the latest into the upload.
	edits    []*edits
	addEdits func(*edits) error
	// counted has the upload up to which the rows of each table that it empties are among its revisions.
	counted map[*schema.Table]schema.Seq

	// clearing is its DELETE from hitherto.rejects, which cannot be part of an upload with other rows.
	clearing *clearing
	writes   int
	// spoiled is the error of a write that stopped halfway.
	spoiled error
}

// Begin starts a transaction, in which each query takes a snapshot of its own.
func (db *DB) Begin(by access.Grant) *Transaction { return &Transaction{db: db.For(by), by: by} }

// KeepSnapshot says whether the queries from now on share a snapshot. One that is kept already stays.
func (tx *Transaction) KeepSnapshot(keep bool) {
	switch {
	case tx.pin.Held():
	case !keep:
		tx.pin = nil
	case tx.pin == nil:
		tx.pin = &query.Pin{}
	}
}

// KeepRecency has its rows make their sources known in their tables, and vouch for nothing.
func (tx *Transaction) KeepRecency() { tx.keepsRecency = true }

// SetPriority gives that of its upload, unless it has begun to write. Exec takes it from the request.
func (tx *Transaction) SetPriority(p pace.Priority) { tx.priority = p }

// HasSnapshot reports whether the transaction keeps one, and with it every file that the pipeline has replaced since.
func (tx *Transaction) HasSnapshot() bool { return tx.pin.Held() }

// DropSnapshot lets go of that. Later queries fail, but the transaction can still commit.
func (tx *Transaction) DropSnapshot() { tx.pin.Release() }

// Writes counts the statements that have changed something, or begun to.
func (tx *Transaction) Writes() int { return tx.writes }

// Close drops what was not committed. Answers that are still being read are not affected.
func (tx *Transaction) Close() {
	tx.pin.Release()
	tx.dropUpload()
	for _, e := range tx.edits {
		e.close()
	}
	tx.edits = nil
}

func (tx *Transaction) dropUpload() {
	if tx.upload != nil {
		tx.upload.Close()
	}
	tx.upload = nil
}

// uncommitted returns what the transaction would store if it were committed now, or nil.
func (tx *Transaction) uncommitted(ctx context.Context) *query.Uncommitted {
	u := tx.upload
	if u == nil {
		return nil
	}
	body := sync.OnceValues(func() (*wal.Body, error) {
		if err := u.judge(ctx); err != nil {
			return nil, err
		}
		return u.verdict.Body, nil
	})
	return &query.Uncommitted{Body: body, Tables: u.tables, Defined: tx.draft.byName, Views: tx.queriesIn(&tx.draft)}
}

func (tx *Transaction) run(ctx context.Context, request query.Request) (*query.Answer, error) {
	request.Pin, request.Uncommitted = tx.pin, tx.uncommitted(ctx)
	if request.Barred = tx.by.Need("reading a table", access.Read); request.Barred != nil {
		request.Report = noReport // which could list every source
	}
	answer, err := tx.db.queries.Run(ctx, request)
	if err != nil {
		return nil, err
	}
	for _, t := range answer.Tables() {
		if err := tx.checkReadable(t); err != nil {
			answer.Close()
			return nil, err
		}
	}
	return answer, nil
}

func (tx *Transaction) checkReadable(t *schema.Table) error {
	if t == schema.Rejects && tx.clearing != nil {
		return refusal.Errorf(refusal.InTransaction,
			"rejects are deleted only at the end of this transaction; commit first")
	}
	return tx.draft.checkNotAltered(t)
}

// writable returns a table that the transaction may add rows to.
func (tx *Transaction) writable(name string) (*schema.Table, error) {
	if err := tx.by.Need("writing", access.Write); err != nil {
		return nil, err
	}
	t, err := tx.userTable(name)
	if err != nil {
		return nil, err
	}
	return t, tx.draft.checkNotAltered(t)
}

// beginUpload does nothing if there is one already.
func (tx *Transaction) beginUpload() (err error) {
	if tx.clearing != nil {
		return errMixed
	}
	if tx.upload == nil {
		options := UploadOptions{By: tx.by, Undelete: true, Priority: tx.priority, statement: true}
		tx.upload, err = tx.db.NewUpload(options)
	}
	return err
}

// finish ends a statement that has no rows to count.
func (tx *Transaction) finish(ctx context.Context) (Receipt, error) {
	if tx.single {
		return tx.Commit(ctx)
	}
	return Receipt{}, nil
}

// Records gives one at each call, and nil at their end.
type Records func() (*format.Record, error)

// write ends a statement with rows that fill appends, which vouch for their sources if they are news.
func (tx *Transaction) write(
	ctx context.Context, t *schema.Table, news bool, fill func(*Appender) error,
) (Receipt, error) {
	rows, err := tx.add(t, news, fill)
	if err == nil && tx.single {
		return tx.Commit(ctx)
	}
	return Receipt{Rows: rows}, err
}

// add puts such rows into the upload, and counts them.
func (tx *Transaction) add(t *schema.Table, news bool, fill func(*Appender) error) (int64, error) {
	if err := tx.beginUpload(); err != nil {
		return 0, err
	}
	u := tx.upload
	before := u.content.Rows
	tx.writes++
	a, err := u.appender(t)
	if err == nil {
		a.copied, a.appended = !news, 0
		err = fill(a)
	}
	if err == nil {
		err = u.flush() // for its later queries to see
	}
	if err != nil {
		tx.spoiled = err
		return 0, err
	}
	return u.content.Rows - before, nil
}

// Commit makes the transaction's changes durable and visible. If there are none, the receipt has the latest seq.
func (tx *Transaction) Commit(ctx context.Context) (Receipt, error) {
	u, ctx := tx.upload, access.With(ctx, tx.by)
	switch {
	case tx.spoiled != nil:
		return Receipt{}, tx.spoiled
	case tx.clearing != nil:
		return tx.db.clearRejects(ctx, tx.clearing.choice, tx.clearing.through)
	case tx.isEmpty():
		return tx.db.unchanged(), nil
	}
	if err := tx.awaitRoom(ctx); err != nil {
		return Receipt{}, err
	}
	if err := tx.reviseEmptied(ctx); err != nil {
		return Receipt{}, err
	}
	// Nobody else can write to the tables that it creates, so those need no gates.
	passed := slices.DeleteFunc(slices.Clone(u.tables), func(t *schema.Table) bool { return t.ID.Provisional() })
	var shut []*schema.Table
	for _, e := range tx.edits {
		if e.rests() && !slices.Contains(shut, e.table) {
			shut = append(shut, e.table)
		}
	}
	passed, shut = append(passed, tx.draft.restsOn()...), append(shut, tx.draft.restsOn()...)
	if len(tx.draft.views) > 0 {
		defer tx.db.views.reload(context.WithoutCancel(ctx)) //nolint:errcheck // the next statement tries again
	}
	u.draft, ctx = tx.draft, engine.OutOfTurn(ctx) // it queries only behind shut gates
	attempt := func() (Receipt, error) {
		head, read := tx.db.Seq(), storage.ReadAt{}
		if err := tx.checkEdits(ctx); err != nil {
			return Receipt{}, err
		} else if tx.isEmpty() {
			return tx.db.unchanged(), nil
		}
		vouches, err := tx.vouches()
		if err != nil {
			return Receipt{}, err
		}
		if err := tx.settle(ctx); err != nil {
			return Receipt{}, err
		}
		for _, t := range shut {
			read[t] = head
		}
		return tx.upload.commit(ctx, vouches, read) // the check may have made it anew
	}
	return u.behindGates(ctx, passed, shut, func() (Receipt, error) { return untilUndisturbed(attempt) })
}

func (tx *Transaction) isEmpty() bool {
	return tx.upload == nil || tx.upload.content.Rows == 0 && tx.draft.isEmpty()
}

func (tx *Transaction) vouches() ([]recency.Vouch, error) {
	u := tx.upload
	if len(u.tables) == 0 {
		return nil, nil
	}
	options := u.options
	if tx.keepsRecency {
		options.Through = new(recency.Never)
	}
	return u.vouches.resolve(options, u.tables, false)
}

// awaitRoom waits while the pipeline is far behind, since the client of a transaction would not try again.
func (tx *Transaction) awaitRoom(ctx context.Context) error {
	began, priority := time.Now(), tx.upload.options.Priority
	for _, t := range tx.upload.tables {
		for !tx.single && tx.db.store.Admit(t, priority) != nil && time.Since(began) < tx.db.queryTimeout {
			if err := bell.Sleep(ctx, time.Second); err != nil {
				return err
			}
		}
	}
	return nil
}
