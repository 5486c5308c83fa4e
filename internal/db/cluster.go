package db

import (
	"context"
	"errors"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// maxDisturbances is how often a statement starts again for the uploads to other servers that were past their gates.
const maxDisturbances = 20

// CatchUp returns once the database has all that the other servers of its cluster have acknowledged.
// Statements see to that themselves.
func (db *DB) CatchUp(ctx context.Context) error { return db.catchUp(ctx, time.Now(), 0) }

func (db *DB) catchUp(ctx context.Context, asked time.Time, tolerance time.Duration) error {
	if _, _, err := db.store.Reach(ctx, asked, tolerance); err != nil {
		return err
	}
	return db.reloadChanged(ctx)
}

// reloadChanged reads the registries again, if another server may have changed them.
func (db *DB) reloadChanged(ctx context.Context) error {
	return errors.Join(db.tokens.reload(ctx), db.views.reload(ctx), db.goals.reload(ctx), db.alerts.reload(ctx))
}

// followOthers does that for the watches and the scheduler, on a server that gets no requests.
func (db *DB) followOthers(ctx context.Context) {
	for seen := schema.Seq(0); bell.Sleep(ctx, 100*time.Millisecond) == nil; {
		head, err := db.store.HeadAfter(ctx, seen)
		if err == nil && db.reloadChanged(ctx) == nil { // a request would report an error
			seen = head.Seq
			db.recheckGoals(ctx, head.Tables)
		}
	}
}

func (db *DB) keepPublishing(ctx context.Context, period time.Duration) {
	for ticker := time.NewTicker(period); ; {
		err := db.queries.Publish(ctx, period)
		if err != nil && ctx.Err() == nil {
			db.watches.Log.Warn("the tables were not published", "error", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// untilUndisturbed repeats an attempt to read a table and commit, while other servers change that in between.
func untilUndisturbed[T any](attempt func() (T, error)) (result T, err error) {
	for range maxDisturbances {
		if result, err = attempt(); !errors.Is(err, storage.ErrOvertaken) {
			break
		}
	}
	return result, err
}

// whenCurrent is that for an attempt which must first have what they have acknowledged.
func (db *DB) whenCurrent(ctx context.Context, attempt func() (Receipt, error)) (Receipt, error) {
	return untilUndisturbed(func() (Receipt, error) {
		if err := db.CatchUp(ctx); err != nil {
			return Receipt{}, err
		}
		return attempt()
	})
}
