package db

import (
	"context"

	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/storage"
)

// AdmitByProof is Admit for a client that has proved its secret by SCRAM. It also returns the server's proof.
func (db *DB) AdmitByProof(ctx context.Context, exchange, proof []byte) (_ *Pass, signature []byte, _ error) {
	p, err := db.admit(ctx, func() *Pass { return db.passes.proved(exchange, proof) })
	if err != nil {
		return nil, nil, err
	}
	return p, p.verifier.Load().Sign(exchange), nil
}

// proved returns the pass that a proof is of, or nil. A proof does not say which, so each is tried.
func (all *passes) proved(exchange, proof []byte) (found *Pass) {
	// A fleet has a writer's for each machine, and few others.
	for _, writers := range []bool{false, true} {
		if found == nil {
			found = all.first(func(p *Pass) bool {
				return (p.Role == access.Write) == writers && p.verifier.Load().Accepts(exchange, proof)
			})
		}
	}
	return found
}

// Unprovable returns the name of a token in force that has no verifier, or "" if all have.
// The first release kept none, and one can be made only from the secret.
func (db *DB) Unprovable() (name string) {
	if p := db.passes.first(func(p *Pass) bool { return p.verifier.Load() == nil && !p.Suspended }); p != nil {
		return p.Name
	}
	return ""
}

// addVerifier stores that of a token which lacks one.
// It is tried once, so that a server that cannot write is not slowed.
func (db *DB) addVerifier(ctx context.Context, p *Pass, secret string) {
	if p.verifier.Load() != nil || p.digest == "" || p.offered.Swap(true) {
		return
	}
	verifier := access.VerifierOf(secret)
	// The token works without.
	_, _ = db.tokens.edit(ctx, func() (names []string, rows []storage.NamedRow, _ error) {
		for _, e := range db.tokens.entries(p.Name) { // it is not among them if it has been revoked
			if e.object == p {
				names, e.row = []string{p.Name}, p.row(p.digest, verifier)
			}
			rows = append(rows, e.row)
		}
		return names, rows, nil
	})
}
