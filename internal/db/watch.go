package db

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/relay/origin"
	"github.com/hitherto-db/hitherto/internal/sql/statement"
	"github.com/hitherto-db/hitherto/internal/watch"
)

// Watches returns the hub, for relays and metrics.
// Closing it ends all watches, and leaves the rest of the database open.
func (db *DB) Watches() *watch.Hub { return db.watches }

// Relays returns the server's side of relays.
func (db *DB) Relays() *origin.Origin { return db.relays }

// Watch subscribes to a query.
func (db *DB) Watch(ctx context.Context, r watch.Request) (_ *watch.Subscription, err error) {
	if r.SQL, err = watchable(r.SQL); err != nil {
		return nil, err
	}
	r.Limit = db.limit
	return db.watches.Subscribe(ctx, r)
}

func watchable(sql string) (string, error) {
	s, err := statement.Parse(sql)
	if err != nil {
		return "", err
	}
	q, isQuery := s.(statement.Query)
	if !isQuery {
		return "", refusal.Errorf(refusal.BadRequest, "only a query can be watched")
	}
	return q.SQL, nil
}
