package db

import (
	"context"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
)

// A token that has expired stays stored until it is revoked, so no expiry leaves a server with none, and open to all.

// expiryTick is how long a client may go on after its token's end. A timer would miss a clock that is set.
const expiryTick = 200 * time.Millisecond

var errExpired = refusal.Errorf(refusal.Unauthorized, "the token has expired; ask an admin for another")

func (t Token) expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// keepExpiring cuts off the clients whose tokens expire.
func (db *DB) keepExpiring(ctx context.Context) {
	for bell.Sleep(ctx, expiryTick) == nil {
		db.passes.expire(db.Now)
	}
}

func (all *passes) expire(clock func() time.Time) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	if len(all.expiring) == 0 {
		return
	}
	now := clock()
	for p := range all.expiring {
		if p.expired(now) {
			p.end(ErrRevoked)
		}
	}
}
