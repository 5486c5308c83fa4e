package db

import (
	"context"
	"maps"
	"slices"

	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// AdmitByProof is Admit for a client that has proved its secret by SCRAM. It also returns the server's proof.
func (db *DB) AdmitByProof(ctx context.Context, exchange, proof []byte) (_ *Pass, signature []byte, _ error) {
	p, err := db.admit(ctx, func() *Pass { return db.tokens.proved(exchange, proof) })
	if err != nil {
		return nil, nil, err
	}
	return p, p.verifier.Load().Sign(exchange), nil
}

// proved returns the pass that a proof is of, or nil. A proof does not say which, so each is tried.
func (all *tokens) proved(exchange, proof []byte) *Pass {
	all.mu.RLock()
	passes := slices.Collect(maps.Values(all.byDigest))
	all.mu.RUnlock()
	// A fleet has a writer's for each machine, and few others.
	for _, writers := range []bool{false, true} {
		for _, p := range passes {
			if (p.Role == access.Write) == writers && p.verifier.Load().Accepts(exchange, proof) {
				return p
			}
		}
	}
	return nil
}

// Unprovable returns the name of a token in force that has no verifier, or "" if all have.
// The first release kept none, and one can be made only from the secret.
func (db *DB) Unprovable() (name string) {
	db.tokens.mu.RLock()
	defer db.tokens.mu.RUnlock()
	for _, p := range db.tokens.byDigest {
		if p.verifier.Load() == nil && !p.Suspended {
			return p.Name
		}
	}
	return ""
}

// addVerifier stores that of a token which lacks one. It is tried once, so that a server that cannot write is not slowed.
func (db *DB) addVerifier(ctx context.Context, p *Pass, secret string) {
	all := &db.tokens
	if p.verifier.Load() != nil || p.digest == "" || p.offered.Swap(true) {
		return
	}
	verifier := access.VerifierOf(secret)
	_, _ = whenCurrent(ctx, db, func() (receipt Receipt, err error) { // the token works without
		all.editing.Lock()
		defer all.editing.Unlock()
		if p.Life.Err() != nil { // to store it would undo its revocation
			return receipt, nil
		}
		if receipt, err = db.editNamed(ctx, schema.Tokens, &all.loaded, []storage.NamedRow{p.row(verifier)}, nil); err == nil {
			p.verifier.Store(verifier)
		}
		return receipt, err
	})
}
