package db

import (
	"context"
	"maps"
	"slices"
	"strings"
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
	// A token is Suspended by a restore, since it may have been revoked after the backup.
	// It lets nobody in until it is resumed.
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

func (t Token) row(digest access.Digest, verifier *access.Verifier) storage.NamedRow {
	row := textRow(t.Name, string(t.Role), t.Source, t.Sources, string(digest))
	var expires schema.Value
	if !t.Expires.IsZero() {
		expires = schema.TimeValue(t.Expires)
	}
	return append(row, schema.TimeValue(t.Created), schema.BoolValue(t.Suspended), schema.TextValue(verifier.String()),
		schema.TextValue(t.Tables), expires)
}

func tokenOf(row storage.NamedRow) Token {
	t := Token{Created: row[5].Time(), Suspended: row[6].Word != 0, Grant: access.Grant{
		Name: row.Name(), Role: access.Role(row.Text(1)), Source: row.Text(2), Sources: row.Text(3),
		Tables: row.Text(8),
	}}
	if !row[9].IsNull() {
		t.Expires = row[9].Time()
	}
	return t
}

// terms says what a token may do, for people.
func (t Token) terms() string {
	terms := []string{"role " + string(t.Role)}
	for _, limit := range [][2]string{{"tables", t.Tables}, {"source", t.Source}, {"sources", t.Sources}} {
		if limit[1] != "" {
			terms = append(terms, limit[0]+" "+schema.QuoteText(limit[1]))
		}
	}
	if !t.Expires.IsZero() {
		terms = append(terms, "expires "+t.Expires.UTC().Format(time.RFC3339))
	}
	if t.Suspended {
		terms = append(terms, "suspended")
	}
	return strings.Join(terms, ", ")
}

// The errors of admission.
var (
	ErrNoToken = refusal.Errorf(refusal.Unauthorized,
		"this server needs one of its tokens: give it with --token or HITHERTO_TOKEN")
	ErrRevoked = refusal.Errorf(refusal.Unauthorized,
		"the token has been revoked or has expired, or the server now needs one")

	errSuspended = refusal.Errorf(refusal.Unauthorized,
		"the token is suspended, since the database was restored; an admin ends that with 'hitherto token resume'")
)

// passes has those of the stored tokens, and of the admin's in the Options.
type passes struct {
	mu       sync.RWMutex
	byDigest map[access.Digest]*Pass
	expiring map[*Pass]struct{}
	// open is everybody's while there is no token, and else nil.
	open *Pass
}

func (db *DB) newTokens(adminSecret string) *registry[*Pass] {
	db.passes.byDigest, db.passes.expiring = map[access.Digest]*Pass{}, map[*Pass]struct{}{}
	var given []*Pass
	if adminSecret != "" {
		token := Token{Grant: access.Grant{Name: "the token file's", Role: access.Admin}}
		given = append(given, newPass(token, access.DigestOf(adminSecret), access.VerifierOf(adminSecret)))
	}
	db.passes.replace(nil, given)
	return &registry[*Pass]{
		db: db, table: schema.Tokens, noun: "token", ifTaken: "revoke it first, or choose another name",
		decode:  db.passOf,
		changed: func(_ context.Context, _ schema.Seq, removed, added []*Pass) { db.passes.replace(removed, added) },
	}
}

// passOf lets a token that has only gained its verifier keep its pass, and so its clients.
func (db *DB) passOf(row storage.NamedRow) (*Pass, error) {
	token := tokenOf(row)
	digest, verifier := access.Digest(row.Text(4)), access.ParseVerifier(row.Text(7))
	for _, known := range objects(db.tokens.entries(row.Name())) {
		if known.digest == digest && known.Suspended == token.Suspended {
			known.verifier.CompareAndSwap(nil, verifier)
			return known, nil
		}
	}
	return newPass(token, digest, verifier), nil
}

// replace changes them all in one step, so that there is no moment with no token.
func (all *passes) replace(removed, added []*Pass) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, p := range removed {
		p.end(ErrRevoked)
		delete(all.byDigest, p.digest)
		delete(all.expiring, p)
	}
	for _, p := range added {
		if all.byDigest[p.digest] = p; !p.Expires.IsZero() {
			all.expiring[p] = struct{}{}
		}
	}
	switch none := len(all.byDigest) == 0; {
	case none && all.open == nil:
		all.open = newPass(Token{}, "", nil)
	case !none && all.open != nil:
		all.open.end(ErrRevoked)
		all.open = nil
	}
}

// first returns a pass for which a test holds, or nil.
func (all *passes) first(test func(*Pass) bool) *Pass {
	all.mu.RLock()
	listed := slices.Collect(maps.Values(all.byDigest))
	all.mu.RUnlock()
	if i := slices.IndexFunc(listed, test); i >= 0 {
		return listed[i]
	}
	return nil
}

// Guarded reports whether clients need a token.
func (db *DB) Guarded() bool {
	db.passes.mu.RLock()
	defer db.passes.mu.RUnlock()
	return db.passes.open == nil
}

// Admit returns the pass of a secret. While there is no token, any that is local gets one with no Role.
func (db *DB) Admit(ctx context.Context, secret string, local bool) (*Pass, error) {
	find := func() *Pass {
		all := &db.passes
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
	case !p.Expires.IsZero() && p.expired(db.Now()):
		return nil, errExpired
	}
	return p, nil
}
