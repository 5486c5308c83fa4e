package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/pace"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

var (
	// ErrOvertaken means that another upload has changed what the caller had read.
	ErrOvertaken = refusal.Errorf(refusal.Unavailable, "other servers keep changing the table; send this again")
	// ErrRedefined means that a table was altered, dropped or created since the caller looked.
	ErrRedefined = refusal.Errorf(refusal.Redefined, "the table's definition changed meanwhile; send this again")
	// ErrDropped refuses an upload that is for a table which is gone.
	ErrDropped = refusal.Errorf(refusal.Conflict,
		"a table that this upload is for has been dropped or renamed, with the rows that were sent to it before")
)

// Upload is a checked upload, ready to commit.
type Upload struct {
	Body *wal.Body
	// Definitions take effect with the rows, which may be for the tables that they create.
	Definitions []Definition
	// Tables are the definitions against which the rows were checked.
	Tables   []*schema.Table
	Delivery recency.Delivery
	// Late tells which of its rows are from before the sources' marks, which only the sequencer knows. It may be nil.
	Late func(highest func(source, table string) recency.Mark) ([]recency.Revision, error)
	// Needs has tables that must not have been dropped.
	Needs []schema.TableID
	// Read has the tables that it rests on. Their gates must be shut.
	Read ReadAt
	// Verdict is the one that has given the Body. It may be nil.
	Verdict *Verdict
	// Recalls have the keys whose stored rows it has taken values from.
	Recalls []*Recall
	Audit   []AuditEntry
	// Priority is the one that its sender has asked for.
	Priority pace.Priority
}

// ReadAt has the upload as of which each of some tables was read.
type ReadAt map[*schema.Table]schema.Seq

// Receipt says what became of an upload.
type Receipt struct {
	Seq       schema.Seq
	Duplicate bool
	// Revisions has the late rows of one that is new, and Late counts them for a duplicate too.
	Revisions []recency.Revision
	Late      int64
	// Superseded counts the rows that were not stored, since their keys had later ones.
	Superseded int64
}

// NewBody returns an empty body for an upload. Close it after the commit.
func (s *Store) NewBody() *wal.Body { return s.log.NewBody() }

// Commit makes an upload durable and visible.
func (s *Store) Commit(ctx context.Context, u Upload) (Receipt, error) {
	if len(u.Tables)+len(u.Definitions) == 0 {
		u.Priority = pace.Heartbeat
	}
	if err := u.Body.Wait(); err != nil {
		return Receipt{}, Unwritable(err)
	}
	var revisions []recency.Revision
	var late, superseded int64
	decide := func(g *group, next *wal.Upload) (_ schema.Seq, err error) {
		if u.missesTable(g.tables) {
			return 0, ErrDropped
		}
		if g.sources.Missing() != nil && u.needsSources() {
			return 0, AwaitsSources(g.sources.Missing())
		}
		original, err := g.sources.Duplicate(u.Delivery)
		if original.Seq != 0 || err != nil {
			revisions, late, superseded = nil, original.Late, original.Superseded
			return original.Seq, err
		}
		if err := s.admit(g, u); err != nil {
			return 0, err
		}
		defined, err := redefine(g.tables, u.Definitions, next, u.Delivery.Replaces != nil)
		if err != nil {
			return 0, err
		}
		for t, seq := range u.Read {
			if s.Changed(t) > seq {
				return 0, ErrOvertaken
			}
		}
		// The sequencer adds rejects of its own, which pass no gate.
		seen := u.Delivery.Replaces
		if seen != nil && *seen != g.sources.Rejected() {
			return 0, ErrOvertaken
		}
		if err := u.Verdict.uphold(g); err != nil {
			return 0, err
		}
		for _, r := range u.Recalls {
			if err := r.uphold(s, g); err != nil {
				return 0, err
			}
		}
		if u.Late != nil {
			if revisions, err = u.Late(defined.highest(g.sources)); err != nil {
				return 0, Unwritable(err)
			}
		}
		defined.apply(g, next, u.Body)
		g.audit(u.Audit, next)
		s.pipeline.backpressure.charge(u)
		g.room -= 2 * u.Body.Size() // in the log, and sorted
		u.Verdict.record(g, next.Seq)
		g.bodies = append(g.bodies, groupBody{Body: u.Body})
		late, superseded = g.deliver(u.Delivery, revisions, next), u.Delivery.Superseded
		return 0, nil
	}
	receipt, err := s.sequencer.submitAt(ctx, u.Priority, u.Body, decide)
	if err == nil {
		receipt.Revisions, receipt.Late, receipt.Superseded = revisions, late, superseded
	}
	return receipt, err
}

// needsSources reports whether the upload reads or changes what is known of them.
func (u Upload) needsSources() bool {
	sourced := func(t *schema.Table) bool { return t.Source != schema.None }
	freesName := func(d Definition) bool { return d.Old != nil && (d.New == nil || d.New.Name != d.Old.Name) }
	return u.Delivery.Touches() || slices.ContainsFunc(u.Tables, sourced) ||
		slices.ContainsFunc(u.Definitions, freesName)
}

// AwaitsSources turns why they are Missing into a refusal for which senders keep their rows. It leaves nil alone.
func AwaitsSources(why error) error {
	if why == nil {
		return nil
	}
	return refusal.Later(5*time.Second, refusal.Errorf(refusal.Unavailable, "%w", why))
}

// missesTable reports whether one that the upload needs is gone, or is not under the name that the sender has for it.
// The sender would else vouch there for rows that went with the table.
func (u Upload) missesTable(tables schema.Tables) bool {
	if len(u.Needs) == 0 {
		return false
	}
	named, stranger := map[schema.TableID]bool{}, false
	note := func(t *schema.Table) {
		if t != nil && slices.Contains(u.Needs, t.FirstID()) {
			named[t.FirstID()] = true
		} else if t == nil || !t.IsSystem() {
			stranger = true
		}
	}
	for _, t := range u.Tables {
		note(t)
	}
	for _, v := range u.Delivery.Vouches {
		for _, in := range v.Tables {
			note(tables.ByName(in.Table))
		}
	}
	return slices.ContainsFunc(u.Needs, func(id schema.TableID) bool {
		t := tables.ByFirstID(id)
		return t == nil || t.FirstName != "" && stranger && !named[id]
	})
}

// admit refuses an upload for which there is no room, or whose rows were checked against a definition that is gone.
func (s *Store) admit(g *group, u Upload) error {
	switch {
	case len(u.Definitions) > 0 && len(u.Tables) == 0: // to drop a table is the way to make room
		return nil
	case g.logUsed >= u.Priority.Share():
		return errLogFull
	case g.lacksRoom(u.Body) && !slices.Contains(u.Tables, schema.Tokens): // a revocation cannot wait
		return errDiskFull
	}
	for _, t := range u.Tables {
		// That the Old of a definition is still there, redefine sees to.
		defined := func(d Definition) bool { return d.New == t }
		if g.tables.ByID(t.ID) != t && !slices.ContainsFunc(u.Definitions, defined) {
			return ErrRedefined
		}
		if err := s.Admit(t, u.Priority); err != nil {
			return err
		}
	}
	return nil
}

// expire removes the rows of a table that are past their retention at some time, unless it has been redefined.
func (q *sequencer) expire(ctx context.Context, t *schema.Table, now time.Time) error {
	_, err := q.submit(ctx, q.log.NewBody(), func(g *group, next *wal.Upload) (schema.Seq, error) {
		if g.tables.ByID(t.ID) != t {
			return 0, ErrRedefined
		}
		if len(g.tables.Outliving(t)) > 0 {
			return 0, errOutlived
		}
		next.Expiry = &wal.Expiry{Table: t.ID, Expiry: t.ExpiryAt(now)}
		next.Expiry.Seq = next.Seq
		return 0, nil
	})
	if errors.Is(err, ErrRedefined) {
		return nil
	}
	return err
}

// EditSources commits a change to the sources that is not an upload of theirs.
// If change fails, it must have changed nothing.
func (s *Store) EditSources(ctx context.Context, change func(*recency.Edit, schema.Tables) error) (Receipt, error) {
	return s.sequencer.submit(ctx, s.NewBody(), func(g *group, _ *wal.Upload) (schema.Seq, error) {
		if why := g.sources.Missing(); why != nil {
			return 0, AwaitsSources(why)
		}
		return 0, change(g.sources, g.tables)
	})
}

// AwaitCommits returns once the uploads that this process has already given their times are visible, or have failed.
func (s *Store) AwaitCommits(ctx context.Context) error {
	// This repeats nothing, and so is no upload, but it is answered only after the groups before it.
	_, err := s.sequencer.submit(ctx, s.NewBody(), func(*group, *wal.Upload) (schema.Seq, error) { return 1, nil })
	return err
}

// Unwritable turns a failed write into a refusal that is worth a retry. It keeps
// only the root cause, since the rest names the server's files.
func Unwritable(err error) error {
	for {
		inner := errors.Unwrap(err)
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			inner = joined.Unwrap()[0]
		}
		if inner == nil {
			return refusal.Errorf(refusal.Unavailable, "the server cannot write to its disk: %w", err)
		}
		err = inner
	}
}

// InDoubt is for a failure after which an upload may be stored all the same.
func InDoubt(err error) error {
	return refusal.Errorf(refusal.InDoubt,
		"%w; this upload may or may not be stored, so only one with a batch number is safe to send again", err)
}
