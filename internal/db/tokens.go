package db

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hitherto-db/hitherto/internal/access"
	"github.com/hitherto-db/hitherto/internal/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Token is a grant that is stored, as a row of schema.Tokens.
type Token struct {
	access.Grant
	Created time.Time
}

// Pass is a client's admission.
type Pass struct {
	Token
	// Life ends, with ErrRevoked, when the client must be cut off.
	Life context.Context

	digest access.Digest
	end    context.CancelCauseFunc
}

func newPass(t Token, digest access.Digest) *Pass {
	p := &Pass{Token: t, digest: digest}
	p.Life, p.end = context.WithCancelCause(context.Background())
	return p
}

// The errors of admission.
var (
	ErrNoToken = refusal.Errorf(refusal.Unauthorized, "this server needs one of its tokens: give it with --token or HITHERTO_TOKEN")
	ErrRevoked = refusal.Errorf(refusal.Unauthorized, "the token has been revoked, or the server now needs one")
)

type tokens struct {
	// editing is held from the check of a change until it is in memory.
	editing sync.Mutex
	// loaded is the seq at which they were last read.
	loaded atomic.Int64

	mu       sync.RWMutex
	byDigest map[access.Digest]*Pass
	byName   map[string]*Pass
	// given is the admin's of the Options, or nil. open is everybody's while there is no token, and else nil.
	given, open *Pass
}

// put stores a pass under its folded name, or with nil removes that. It needs the lock.
func (all *tokens) put(name string, p *Pass) {
	if old := all.byName[name]; old != nil {
		old.end(ErrRevoked)
		delete(all.byDigest, old.digest)
		delete(all.byName, name)
	}
	if p != nil {
		all.byName[name], all.byDigest[p.digest] = p, p
	}
}

// settle needs the lock.
func (all *tokens) settle() {
	switch none := len(all.byDigest) == 0; {
	case none && all.open == nil:
		all.open = newPass(Token{}, "")
	case !none && all.open != nil:
		all.open.end(ErrRevoked)
		all.open = nil
	}
}

func (all *tokens) init(adminSecret string) {
	all.byDigest, all.byName = map[access.Digest]*Pass{}, map[string]*Pass{}
	if adminSecret != "" {
		all.given = newPass(Token{Grant: access.Grant{Name: "the token file's", Role: access.Admin}}, access.DigestOf(adminSecret))
		all.byDigest[all.given.digest] = all.given
	}
}

func (db *DB) loadTokens() error {
	all := &db.tokens
	all.editing.Lock()
	defer all.editing.Unlock()
	v := db.store.View()
	defer v.Release()
	type row struct {
		Token
		digest access.Digest
	}
	stored := map[string]row{}
	for b, err := range v.Versions(schema.Tokens) {
		if err != nil {
			return err
		}
		for i := range b.Len() {
			text := func(column int) string { return string(b.Vectors[column].At(i).Bytes) }
			if delete(stored, schema.Fold(text(0))); !b.IsDelete(i) {
				grant := access.Grant{Name: text(0), Role: access.Role(text(1)), Source: text(2), Sources: text(3)}
				stored[schema.Fold(grant.Name)] = row{Token{grant, b.Vectors[5].At(i).Time()}, access.Digest(text(4))}
			}
		}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	for name, p := range all.byName {
		if stored[name].digest != p.digest {
			all.put(name, nil)
		}
	}
	for name, r := range stored {
		if all.byName[name] == nil {
			all.put(name, newPass(r.Token, r.digest))
		}
	}
	all.settle()
	all.loaded.Store(int64(v.Head().Seq))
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
	p := find()
	if p == nil && secret != "" { // another server may have just made it
		if err := db.CatchUp(ctx); err != nil {
			return nil, err
		}
		p = find()
	}
	if p == nil {
		return nil, ErrNoToken
	}
	return p, nil
}

// Tokens lists those that are stored, by their names.
func (db *DB) Tokens() []Token {
	db.tokens.mu.RLock()
	defer db.tokens.mu.RUnlock()
	var list []Token
	for _, name := range slices.Sorted(maps.Keys(db.tokens.byName)) {
		list = append(list, db.tokens.byName[name].Token)
	}
	return list
}

// keepsAnAdmin reports whether somebody could still manage the tokens without one of them.
func (db *DB) keepsAnAdmin(without *Pass) bool {
	db.tokens.mu.RLock()
	defer db.tokens.mu.RUnlock()
	for _, p := range db.tokens.byDigest {
		if p != without && p.Role == access.Admin {
			return true
		}
	}
	return db.alone
}

func (db *DB) findToken(name string) *Pass {
	db.tokens.mu.RLock()
	defer db.tokens.mu.RUnlock()
	return db.tokens.byName[schema.Fold(name)]
}

// CreateToken returns a new token's secret, which is not kept.
func (db *DB) CreateToken(ctx context.Context, g access.Grant) (secret string, err error) {
	if err := g.Validate(); err != nil {
		return "", refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	db.tokens.editing.Lock()
	defer db.tokens.editing.Unlock()
	switch {
	case db.findToken(g.Name) != nil:
		return "", refusal.Errorf(refusal.Exists, "token %q exists already; revoke it first, or choose another name", g.Name)
	case g.Role != access.Admin && !db.keepsAnAdmin(nil):
		return "", refusal.Errorf(refusal.BadRequest, "the first token must have the role admin, or nobody could make another")
	}
	secret = access.NewSecret()
	p := newPass(Token{g, db.Now().UTC().Truncate(time.Second)}, access.DigestOf(secret))
	return secret, db.storeToken(ctx, g.Name, p, map[string]string{
		"name": g.Name, "role": string(g.Role), "source": g.Source, "sources": g.Sources, "digest": string(p.digest), "created": p.Created.Format(time.RFC3339),
	})
}

// RevokeToken removes a token, and cuts off whoever is using it.
func (db *DB) RevokeToken(ctx context.Context, name string) error {
	db.tokens.editing.Lock()
	defer db.tokens.editing.Unlock()
	p := db.findToken(name)
	switch {
	case p == nil:
		return refusal.Errorf(refusal.NotFound, "there is no token %s", refusal.Excerpt(name))
	case p.Role == access.Admin && !db.keepsAnAdmin(p):
		return refusal.Errorf(refusal.BadRequest, "token %q is the last admin's; make another first", p.Name)
	}
	return db.storeToken(ctx, name, nil, map[string]string{"name": p.Name, schema.OpName: "delete"})
}

func (db *DB) storeToken(ctx context.Context, name string, p *Pass, row map[string]string) error {
	if _, err := db.writeSystemRow(ctx, schema.Tokens, row); err != nil {
		return err
	}
	db.tokens.mu.Lock()
	defer db.tokens.mu.Unlock()
	db.tokens.put(schema.Fold(name), p)
	db.tokens.settle()
	return nil
}
