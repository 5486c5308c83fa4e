package relay

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/cache"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/coherency/wire"
)

const (
	// trustTime is how long a token that the server has accepted is let in without asking again.
	trustTime = 5 * time.Second
	maxTokens = 10_000
)

// access remembers when the server last accepted each token.
type access struct {
	accepted cache.LRU[credential, time.Time]
	// rechecks has those of the feeds that have outlasted that. mu makes one step of reading an entry and replacing it.
	mu       sync.Mutex
	rechecks cache.LRU[string, recheck]
}

// credential is a token, and whether it may have come from another machine.
// A server with no token accepts only those that have not.
type credential struct {
	token   string
	exposed bool
	// limited is set in the entry of one that the server knows, but does not let read everything.
	limited bool
}

type recheck struct {
	began   time.Time
	refused bool
}

func (a *access) trusts(c credential) bool {
	accepted, _ := a.accepted.Get(c)
	return time.Since(accepted) < trustTime
}

func (r *Relay) callerFor(token string) wire.Caller {
	caller := r.caller
	caller.Token = token
	return caller
}

// Guarded reports whether the relay has a token. If not, it can only work with a server that needs none.
func (r *Relay) Guarded() bool { return r.config.Token != "" }

// Revoked reports whether a token that was let in no longer is.
// The server is asked in the background, so that no feed waits for it.
func (r *Relay) Revoked(ctx context.Context, token string) bool {
	a := &r.access
	if a.trusts(credential{token: token, exposed: r.config.Exposed}) {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	last, _ := a.rechecks.Get(token)
	if time.Since(last.began) > trustTime {
		a.rechecks.Add(token, recheck{time.Now(), last.refused})
		go r.recheck(ctx, token)
	}
	return last.refused
}

func (r *Relay) recheck(ctx context.Context, token string) {
	e, answered := errors.AsType[*client.Error](r.CheckAccess(ctx, token, false))
	refused := answered && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden)
	r.access.mu.Lock()
	defer r.access.mu.Unlock()
	r.access.rechecks.Add(token, recheck{time.Now(), refused})
}

// CheckToken is CheckAccess for what the relay asks of the server with the caller's own token.
// That need only be one of the server's, which then decides what it sees.
func (r *Relay) CheckToken(ctx context.Context, token string, forwarded bool) error {
	c := credential{token, forwarded || r.config.Exposed, true}
	if r.access.trusts(c) {
		return nil
	}
	err := r.CheckAccess(ctx, token, forwarded)
	e, answered := errors.AsType[*client.Error](err)
	if answered && e.Status == http.StatusForbidden {
		r.access.accepted.Add(c, time.Now())
		return nil
	}
	return err
}

// CheckAccess has the server say whether a token may read everything.
// forwarded is set for a request that may have begun on another machine.
func (r *Relay) CheckAccess(ctx context.Context, token string, forwarded bool) error {
	c := credential{token: token, exposed: forwarded || r.config.Exposed}
	if r.access.trusts(c) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, wire.Patience)
	defer cancel()
	path := wire.AccessPath
	if c.exposed {
		path += "?" + wire.ExposedParam
	}
	body, err := r.callerFor(token).Open(ctx, http.MethodGet, wire.Peer{}, path, nil, nil)
	if err == nil {
		err = readJSON(body, new(struct{}))
	}
	if err != nil {
		return fromServer(err)
	}
	r.access.accepted.Add(c, time.Now())
	return nil
}

// fromServer leaves a refusal as it is, and makes anything else worth a retry.
func fromServer(err error) error {
	if _, refused := errors.AsType[*client.Error](err); refused {
		return err
	}
	return refusal.Errorf(refusal.Unavailable, "the relay cannot reach its server: %w", err)
}
