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
	for _, name := range db.tokens.names() {
		for _, p := range objects(db.tokens.entries(name)) {
			list = append(list, p.Token)
		}
	}
	return list
}

// keepsAnAdmin reports whether somebody could still manage the tokens without some of them.
func (db *DB) keepsAnAdmin(without []*Pass) bool {
	return db.alone ||
		db.passes.first(func(p *Pass) bool { return db.isAdmin(p) && !slices.Contains(without, p) }) != nil
}

func (db *DB) isAdmin(p *Pass) bool {
	return p.Role == access.Admin && !p.Suspended && !p.expired(db.Now())
}

// CreateToken returns a new token's secret, which is not kept.
func (db *DB) CreateToken(ctx context.Context, g access.Grant) (secret string, err error) {
	if err := g.Validate(); err != nil {
		return "", refusal.Errorf(refusal.BadRequest, "%w", err)
	}
	secret = access.NewSecret()
	token := Token{Grant: g, Created: db.Now().UTC().Truncate(time.Second)}
	if token.expired(db.Now()) {
		return "", refusal.Errorf(refusal.BadRequest, "the token would have expired already, at %s",
			g.Expires.UTC().Format(time.RFC3339))
	}
	_, err = db.tokens.add(ctx, token.row(access.DigestOf(secret), access.VerifierOf(secret)), func() error {
		if g.Role != access.Admin && !db.keepsAnAdmin(nil) {
			return refusal.Errorf(refusal.BadRequest,
				"the first token must have the role admin, or nobody could make another")
		}
		return nil
	})
	return secret, err
}

// RevokeToken removes a token, and cuts off whoever is using it.
func (db *DB) RevokeToken(ctx context.Context, name string) error {
	_, err := db.tokens.remove(ctx, name, func(old []*Pass) error {
		if slices.ContainsFunc(old, db.isAdmin) && !db.keepsAnAdmin(old) {
			return refusal.Errorf(refusal.BadRequest, "token %q is the last admin's; make another first", old[0].Name)
		}
		return nil
	})
	return err
}

// ResumeTokens ends the suspension of the tokens with some names, or with none of all.
// It returns how many were suspended.
func (db *DB) ResumeTokens(ctx context.Context, wanted []string) (resumed int, err error) {
	_, err = db.tokens.edit(ctx, func() (names []string, rows []storage.NamedRow, _ error) {
		for _, name := range wanted {
			if db.tokens.entries(name) == nil {
				return nil, nil, db.tokens.errMissing(name)
			}
		}
		for _, name := range db.tokens.names() {
			if len(wanted) > 0 &&
				!slices.ContainsFunc(wanted, func(w string) bool { return schema.FoldCase(w) == name }) {
				continue
			}
			spellings := objects(db.tokens.entries(name))
			if !slices.ContainsFunc(spellings, func(p *Pass) bool { return p.Suspended }) {
				continue
			}
			names = append(names, name)
			for _, p := range spellings {
				rows = append(rows, Token{Grant: p.Grant, Created: p.Created}.row(p.digest, p.verifier.Load()))
			}
		}
		resumed = len(rows)
		return names, rows, nil
	})
	return resumed, err
}
