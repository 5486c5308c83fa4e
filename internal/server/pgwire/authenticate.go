package pgwire

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/hitherto-db/hitherto/internal/coherency/wire"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
)

// authenticate gives a connection its pass. The server has to choose a method before it knows the client's token,
// so it can choose SCRAM only if every token has a verifier.
func (s *server) authenticate(ctx context.Context, c *conn) (err error) {
	if c.pass, err = s.db.Admit(ctx, "", wire.IsLocal(c.LocalAddr())); err == nil {
		return nil
	}
	if name := s.db.Unprovable(); name == "" {
		err = s.checkProof(ctx, c)
	} else {
		if _, known := s.warned.LoadOrStore(name, true); !known {
			s.Log.Warn("PostgreSQL's clients are asked for their tokens in place of SCRAM, "+
				"until this one from the last release is used or revoked", "token", name)
		}
		err = s.checkPassword(ctx, c)
	}
	switch {
	case errors.Is(err, db.ErrNoToken):
		return errorf(invalidPassword, "password authentication failed: the password must be a token of this server")
	case err != nil && !errors.Is(err, io.EOF): // psql hangs up to ask its user
		return describe(err, "")
	}
	return err
}

// challenge sends a request of authentication, and returns the body of the reply.
func (c *conn) challenge(request pgproto3.BackendMessage) ([]byte, error) {
	c.send(request)
	if err := c.flush(); err != nil {
		return nil, err
	}
	kind, size, err := c.header()
	if err != nil {
		return nil, err
	}
	if kind != 'p' || size > maxStartupBytes {
		return nil, errorf(protocolViolation, "expected a password")
	}
	return c.body(size)
}

func (s *server) checkPassword(ctx context.Context, c *conn) error {
	password, err := c.challenge(&pgproto3.AuthenticationCleartextPassword{})
	if err == nil {
		c.pass, err = s.db.Admit(ctx, strings.TrimSuffix(string(password), "\x00"), false)
	}
	return err
}

const scram = "SCRAM-SHA-256"

var errNotSCRAM = errorf(protocolViolation, "expected a message of %s, without channel binding", scram)

// checkProof is the server's side of RFC 5802.
// The libraries for that find a verifier by the user's name, which here is free.
func (s *server) checkProof(ctx context.Context, c *conn) error {
	encode := base64.StdEncoding.EncodeToString
	reply, err := c.challenge(&pgproto3.AuthenticationSASL{AuthMechanisms: []string{scram}})
	if err != nil {
		return err
	}
	var initial pgproto3.SASLInitialResponse
	if initial.Decode(reply) != nil || initial.AuthMechanism != scram {
		return errNotSCRAM
	}
	binding, clientFirst, _ := strings.Cut(string(initial.Data), ",,")
	fields := strings.Split(clientFirst, ",")
	if binding != "n" && binding != "y" || len(fields) < 2 || !strings.HasPrefix(fields[0], "n=") ||
		!strings.HasPrefix(fields[1], "r=") {
		return errNotSCRAM
	}

	nonce := fields[1] + rand.Text()
	serverFirst := fmt.Sprintf("%s,s=%s,i=%d", nonce, encode([]byte(access.Salt)), access.Iterations)
	if reply, err = c.challenge(&pgproto3.AuthenticationSASLContinue{Data: []byte(serverFirst)}); err != nil {
		return err
	}
	clientFinal, encoded, _ := strings.Cut(string(reply), ",p=")
	proof, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || clientFinal != "c="+encode([]byte(binding+",,"))+","+nonce {
		return errNotSCRAM
	}

	var signature []byte
	c.pass, signature, err = s.db.AdmitByProof(ctx, []byte(clientFirst+","+serverFirst+","+clientFinal), proof)
	if err == nil {
		c.send(&pgproto3.AuthenticationSASLFinal{Data: []byte("v=" + encode(signature))})
	}
	return err
}
