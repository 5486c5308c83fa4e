package db

import (
	"context"
	"slices"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// Tokens lists those that are stored, by their names.
func (db *DB) Tokens() (list []Token) {
	for _, p := range db.tokens.stored() {
		list = append(list, p.Token)
	}
	return list
}

// keepsAnAdmin reports whether somebody could still manage the tokens without some of them.
func (db *DB) keepsAnAdmin(without []*Pass) bool {
	db.tokens.mu.RLock()
	defer db.tokens.mu.RUnlock()
	for _, p := range db.tokens.byDigest {
		if isAdmin(p) && !slices.Contains(without, p) {
			return true
		}
	}
	return db.alone
}

func isAdmin(p *Pass) bool { return p.Role == access.Admin && !p.Suspended }

func errNoSuchToken(name string) error {
	return refusal.Errorf(refusal.NotFound, "there is no token %s", refusal.Excerpt(name))
}

// CreateToken returns a new token's secret, which is not kept.
func (db *DB) CreateToken(ctx context.Context, g access.Grant) (secret string, err error) {
	if err := g.Validate(); err != nil {
		return "", refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	secret = access.NewSecret()
	verifier := access.VerifierOf(secret)
	return secret, db.editTokens(ctx, func() (_, next []*Pass, _ error) {
		switch {
		case len(db.tokens.named(g.Name)) > 0:
			return nil, nil, refusal.Errorf(refusal.Exists, "token %q exists already; revoke it first, or choose another name", g.Name)
		case g.Role != access.Admin && !db.keepsAnAdmin(nil):
			return nil, nil, refusal.Errorf(refusal.BadRequest, "the first token must have the role admin, or nobody could make another")
		}
		token := Token{Grant: g, Created: db.Now().UTC().Truncate(time.Second)}
		return nil, []*Pass{newPass(token, access.DigestOf(secret), verifier)}, nil
	})
}

// RevokeToken removes a token, and cuts off whoever is using it.
func (db *DB) RevokeToken(ctx context.Context, name string) error {
	return db.editTokens(ctx, func() (old, _ []*Pass, _ error) {
		switch old = db.tokens.named(name); {
		case len(old) == 0:
			return nil, nil, errNoSuchToken(name)
		case slices.ContainsFunc(old, isAdmin) && !db.keepsAnAdmin(old):
			return nil, nil, refusal.Errorf(refusal.BadRequest, "token %q is the last admin's; make another first", old[0].Name)
		}
		return old, nil, nil
	})
}

// ResumeTokens ends the suspension of the tokens with some names, or with none of all. It returns how many were suspended.
func (db *DB) ResumeTokens(ctx context.Context, names []string) (resumed int, err error) {
	err = db.editTokens(ctx, func() (old, next []*Pass, _ error) {
		wanted := map[string]bool{}
		for _, name := range names {
			if wanted[schema.Fold(name)] = true; len(db.tokens.named(name)) == 0 {
				return nil, nil, errNoSuchToken(name)
			}
		}
		for _, p := range db.tokens.stored() {
			if p.Suspended && (len(names) == 0 || wanted[schema.Fold(p.Name)]) {
				old, next = append(old, p), append(next, newPass(Token{Grant: p.Grant, Created: p.Created}, p.digest, p.verifier.Load()))
			}
		}
		resumed = len(next)
		return old, next, nil
	})
	return resumed, err
}

// editTokens makes the change that decide returns. That either removes the old passes, or has next ones with all their names.
func (db *DB) editTokens(ctx context.Context, decide func() (old, next []*Pass, _ error)) error {
	all := &db.tokens
	_, err := whenCurrent(ctx, db, func() (Receipt, error) {
		all.editing.Lock()
		defer all.editing.Unlock()
		old, next, err := decide()
		if err != nil || len(old)+len(next) == 0 {
			return Receipt{}, err
		}
		var put []storage.NamedRow
		var remove []string
		for _, p := range next {
			put = append(put, p.row(p.verifier.Load()))
		}
		if len(next) == 0 {
			for _, p := range old {
				remove = append(remove, p.Name)
			}
		}
		receipt, err := db.editNamed(ctx, schema.Tokens, &all.loaded, put, remove)
		if err == nil {
			all.replace(old, next)
		}
		return receipt, err
	})
	return err
}
