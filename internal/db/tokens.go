package db

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Token is a grant that is stored, as a row of schema.Tokens.
type Token struct {
	access.Grant
	Created time.Time
	// A token is Suspended by a restore, since it may have been revoked after the backup. It lets nobody in until it is resumed.
	Suspended bool
}

// Pass is a client's admission.
type Pass struct {
	Token
	// Life ends, with ErrRevoked, when the client must be cut off.
	Life context.Context

	digest access.Digest
	// verifier is nil for a token of the first release, until a client has offered its secret.
	verifier atomic.Pointer[access.Verifier]
	offered  atomic.Bool
	end      context.CancelCauseFunc
}

func newPass(t Token, digest access.Digest, verifier *access.Verifier) *Pass {
	p := &Pass{Token: t, digest: digest}
	p.verifier.Store(verifier)
	p.Life, p.end = context.WithCancelCause(context.Background())
	return p
}

func passOf(row storage.NamedRow) *Pass {
	grant := access.Grant{Name: row.Name(), Role: access.Role(row.Text(1)), Source: row.Text(2), Sources: row.Text(3)}
	return newPass(Token{grant, row[5].Time(), row[6].Word != 0}, access.Digest(row.Text(4)), access.ParseVerifier(row.Text(7)))
}

func (p *Pass) row(verifier *access.Verifier) storage.NamedRow {
	row := textRow(p.Name, string(p.Role), p.Source, p.Sources, string(p.digest))
	return append(row, schema.TimeValue(p.Created), schema.BoolValue(p.Suspended), schema.TextValue(verifier.String()))
}

// The errors of admission.
var (
	ErrNoToken = refusal.Errorf(refusal.Unauthorized, "this server needs one of its tokens: give it with --token or HITHERTO_TOKEN")
	ErrRevoked = refusal.Errorf(refusal.Unauthorized, "the token has been revoked, or the server now needs one")

	errSuspended = refusal.Errorf(refusal.Unauthorized,
		"the token is suspended, since the database was restored; an admin ends that with 'hitherto token resume'")
)

type tokens struct {
	// editing is held from the check of a change until it is in memory.
	editing sync.Mutex
	// loaded is the seq at which they were last read.
	loaded atomic.Int64

	mu       sync.RWMutex
	byDigest map[access.Digest]*Pass
	// byName has the passes of each folded name, one for each spelling.
	byName map[string][]*Pass
	// given is the admin's of the Options, or nil. open is everybody's while there is no token, and else nil.
	given, open *Pass
}

// add needs the lock.
func (all *tokens) add(p *Pass) {
	name := schema.Fold(p.Name)
	all.byName[name], all.byDigest[p.digest] = append(all.byName[name], p), p
}

// remove needs the lock.
func (all *tokens) remove(p *Pass) {
	name := schema.Fold(p.Name)
	p.end(ErrRevoked)
	delete(all.byDigest, p.digest)
	if all.byName[name] = slices.DeleteFunc(all.byName[name], func(other *Pass) bool { return other == p }); len(all.byName[name]) == 0 {
		delete(all.byName, name)
	}
}

// replace changes them all in one step, so that there is no moment with no token.
func (all *tokens) replace(old, next []*Pass) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, p := range old {
		all.remove(p)
	}
	for _, p := range next {
		all.add(p)
	}
	switch none := len(all.byDigest) == 0; {
	case none && all.open == nil:
		all.open = newPass(Token{}, "", nil)
	case !none && all.open != nil:
		all.open.end(ErrRevoked)
		all.open = nil
	}
}

// named returns the passes of a name, in whichever case.
func (all *tokens) named(name string) []*Pass {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return slices.Clone(all.byName[schema.Fold(name)])
}

// stored returns all passes but the given one, by their names.
func (all *tokens) stored() (passes []*Pass) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(all.byName)) {
		passes = append(passes, all.byName[name]...)
	}
	return passes
}

func (all *tokens) init(adminSecret string) {
	all.byDigest, all.byName = map[access.Digest]*Pass{}, map[string][]*Pass{}
	if adminSecret != "" {
		token := Token{Grant: access.Grant{Name: "the token file's", Role: access.Admin}}
		all.given = newPass(token, access.DigestOf(adminSecret), access.VerifierOf(adminSecret))
		all.byDigest[all.given.digest] = all.given
	}
}

func (db *DB) loadTokens() error {
	all := &db.tokens
	all.editing.Lock()
	defer all.editing.Unlock()
	rows, seq, err := db.store.NamedRows(schema.Tokens)
	if err != nil {
		return err
	}
	// One that has not changed keeps its pass, and so its clients.
	stale := map[access.Digest]*Pass{}
	for _, p := range all.stored() {
		stale[p.digest] = p
	}
	var added []*Pass
	for _, row := range rows {
		p := passOf(row)
		if known := stale[p.digest]; known != nil && known.Suspended == p.Suspended {
			known.verifier.CompareAndSwap(nil, p.verifier.Load())
			delete(stale, p.digest)
		} else {
			added = append(added, p)
		}
	}
	all.replace(slices.Collect(maps.Values(stale)), added)
	all.loaded.Store(int64(seq))
	return nil
}

// Guarded reports whether clients need a token.
func (db *DB) Guarded() bool {
	db.tokens.mu.RLock()
	defer db.tokens.mu.RUnlock()
	return db.tokens.open == nil
}

// Admit returns the pass of a secret. While there is no token, any that is local gets one with no Role.
func (db *DB) Admit(ctx context.Context, secret string, local bool) (*Pass, error) {
	find := func() *Pass {
		all := &db.tokens
		all.mu.RLock()
		defer all.mu.RUnlock()
		if local && all.open != nil {
			return all.open
		}
		return all.byDigest[access.DigestOf(secret)] // how long this takes tells only of the digest
	}
	if db.alone { // whoever can open the directory can do anything to it
		return &Pass{Life: context.Background()}, nil
	}
	if secret == "" && find() == nil {
		return nil, ErrNoToken
	}
	p, err := db.admit(ctx, find)
	if err == nil {
		db.addVerifier(ctx, p, secret)
	}
	return p, err
}

func (db *DB) admit(ctx context.Context, find func() *Pass) (*Pass, error) {
	p := find()
	if p == nil || p.Suspended { // another server may have just made it, or resumed it
		if err := db.CatchUp(ctx); err != nil {
			return nil, err
		}
		p = find()
	}
	switch {
	case p == nil:
		return nil, ErrNoToken
	case p.Suspended:
		return nil, errSuspended
	}
	return p, nil
}
