package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/partials"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
	"github.com/hitherto-db/hitherto/internal/storage/wal"
)

// Partials returns where rollups keep theirs. Those of a file go when it does.
func (s *Store) Partials() *partials.Dir { return s.replica.partials }

// AfterSnapshots calls a function once those that there are now have been released.
func (s *Store) AfterSnapshots(remove func() error) { s.replica.Retire(remove) }

// Settled returns the files of a table that no step is likely to replace soon. They are not lent yet.
func (v *Snapshot) Settled(t *schema.Table) (files []tablefile.File) {
	for _, f := range filesOf(v.Runs(t, v.Head())) {
		if f.run.Stage == manifest.Authority && f.Traits.Layout != tablefile.Partial {
			files = append(files, *f.File)
		}
	}
	return files
}

// Open lends those files of a scan that was wanted Unopened which are still in it.
func (v *Snapshot) Open(ctx context.Context, s *Scan) error {
	for i, f := range s.Files {
		if f.Path == "" {
			local, err := v.Lend(ctx, []tablefile.File{f.File})
			if err != nil {
				return err
			}
			s.Files[i].LocalFile = local[0]
		}
	}
	return nil
}

// A table's rows may be outlived by their totals, in other tables. They then expire only in an upload that adds those.

var errOutlived = errors.New("the table's totals have to be kept")

// Expirer has the rows of such a table that are past their retention at some time go, by Store.Expire.
type Expirer func(ctx context.Context, t *schema.Table, now time.Time) error

// SetExpirer gives the pipeline one. Until then, those tables keep their rows.
func (s *Store) SetExpirer(e Expirer) { s.replica.expirer.Store(&e) }

// expire is the step.
func (s *stepper) expire(ctx context.Context, t *schema.Table, now time.Time) error {
	err := s.sequencer.expire(ctx, t, now)
	if !errors.Is(err, errOutlived) {
		return err
	} else if e := s.replica.expirer.Load(); e != nil {
		return (*e)(ctx, t, now)
	}
	return nil
}

// Expiring is an expiry with the totals of the rows that it removes.
type Expiring struct {
	Table  *schema.Table
	Expiry schema.Expiry
	// Totals has rows for the tables that are Outliving it. They are as of the upload Read.
	Totals    *wal.Body
	Outliving []*schema.Table
	Read      schema.Seq
}

// Expire commits one, however full the disk is. The table's gate must be shut.
func (s *Store) Expire(ctx context.Context, e Expiring) error {
	if err := e.Totals.Wait(); err != nil {
		return Unwritable(err)
	}
	_, err := s.sequencer.submit(ctx, e.Totals, func(g *group, next *wal.Upload) (schema.Seq, error) {
		// Totals since then may be of the same rows, from a server that also takes itself for the leader.
		changed := func(t *schema.Table) bool { return s.Written(t) > e.Read }
		switch {
		case g.tables.ByID(e.Table.ID) != e.Table || !slices.Equal(g.tables.Outliving(e.Table), e.Outliving):
			return 0, ErrRedefined
		case changed(e.Table) || slices.ContainsFunc(e.Outliving, changed):
			return 0, ErrOvertaken
		}
		next.Expiry = &wal.Expiry{Table: e.Table.ID, Expiry: e.Expiry}
		next.Expiry.Seq = next.Seq
		return 0, nil
	})
	return err
}
