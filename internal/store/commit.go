package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/uploadlog"
)

var (
	errClosed = refusal.Errorf(refusal.Unavailable, "the server is shutting down")

	// ErrRedefined means that a table was altered, dropped or created since the caller looked.
	ErrRedefined = refusal.Errorf(refusal.Unavailable, "the table's definition changed meanwhile; send this again")
)

// Upload is a checked upload, ready to commit.
type Upload struct {
	Body *uploadlog.Body
	// Tables are the definitions against which the rows were checked.
	Tables   []*schema.Table
	Delivery recency.Delivery
	// Read has the tables that it rests on. Their gates must be shut.
	Read ReadAt
}

// Receipt says what became of an upload.
type Receipt struct {
	Seq       schema.Seq
	Duplicate bool
}

// NewBody returns an empty body for an upload. Close it after the commit.
func (s *Store) NewBody() *uploadlog.Body {
	if s.member != nil {
		return s.member.log.NewBody()
	}
	return s.log.NewBody()
}

// Commit makes an upload durable and visible.
func (s *Store) Commit(ctx context.Context, u Upload) (Receipt, error) {
	if err := u.Body.Settle(); err != nil {
		return Receipt{}, Unwritable(err)
	}
	return s.submit(ctx, u.Body, func(g *group, next *uploadlog.Upload) (schema.Seq, error) {
		if original, err := g.sources.Duplicate(u.Delivery); original != 0 || err != nil {
			return original, err
		}
		if g.logFull {
			return 0, errLogFull
		}
		if g.lacksRoom(u.Body) && !slices.Contains(u.Tables, schema.Tokens) { // a revocation cannot wait
			return 0, errDiskFull
		}
		for _, t := range u.Tables {
			if g.tables.ByID(t.ID) != t {
				return 0, ErrRedefined
			}
			if err := s.Admit(t); err != nil {
				return 0, err
			}
		}
		if err := s.checkRead(u.Read); err != nil {
			return 0, err
		}
		g.room -= 2 * u.Body.Size() // in the log, and sorted
		g.sources.Deliver(u.Delivery, next.Seq, recency.At(next.Acknowledged))
		return 0, nil
	})
}

// Define replaces the definition old with t. Without old it creates a table, and without t it drops one. read is as in an Upload.
func (s *Store) Define(ctx context.Context, old, t *schema.Table, read ReadAt) (Receipt, error) {
	return s.submit(ctx, s.NewBody(), func(g *group, next *uploadlog.Upload) (_ schema.Seq, err error) {
		switch err := s.checkRead(read); {
		case err != nil:
			return 0, err
		case old == nil && g.tables.ByName(t.Name) == nil:
			next.Definition = &uploadlog.Definition{Table: schema.TableID(next.Seq)}
		case old != nil && g.tables.ByID(old.ID) == old:
			next.Definition = &uploadlog.Definition{Table: old.ID}
		default:
			return 0, ErrRedefined
		}
		if t != nil {
			next.Definition.SQL = t.SQL()
		}
		if g.tables, err = define(g.tables, next); err != nil {
			return 0, refusal.Errorf(refusal.BadSQL, "%w", err)
		}
		return 0, nil
	})
}

// expire removes the rows of a table whose time is before an instant, unless the table has been redefined.
func (s *Store) expire(ctx context.Context, t *schema.Table, before time.Time) error {
	_, err := s.submit(ctx, s.NewBody(), func(g *group, next *uploadlog.Upload) (schema.Seq, error) {
		if g.tables.ByID(t.ID) != t {
			return 0, ErrRedefined
		}
		next.Expiry = &uploadlog.Expiry{Table: t.ID, Expiry: schema.Expiry{Seq: next.Seq, Column: t.Time, Before: before.UnixMicro()}}
		return 0, nil
	})
	if errors.Is(err, ErrRedefined) {
		return nil
	}
	return err
}

// EditSources commits a change to the sources that is not an upload of theirs.
// If change fails, it must have changed nothing.
func (s *Store) EditSources(ctx context.Context, change func(*recency.Edit) error) (Receipt, error) {
	return s.submit(ctx, s.NewBody(), func(g *group, _ *uploadlog.Upload) (schema.Seq, error) {
		return 0, change(g.sources)
	})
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
