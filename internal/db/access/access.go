// Package access says what a client may do: its role, and its tables and sources. It is pure.
package access

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Role is a kind of token.
type Role string

// The roles. A writer cannot read, so that a machine's token gives away nothing of the others.
const (
	Admin Role = "admin"
	Read  Role = "read"
	Write Role = "write"
)

// Grant is what a client may do. Its zero value is the server's own, which may do anything.
type Grant struct {
	// Name is its token's.
	Name string
	Role Role
	// It may be bound to one Source, or to the Sources that match a LIKE pattern.
	Source, Sources string
	// Tables, if it is set, is as in a schema.Limit.
	Tables string
	// Expires is when it ends, or zero for never.
	Expires time.Time
}

// Validate checks one that is to be stored.
func (g Grant) Validate() error {
	switch {
	case g.Role != Admin && g.Role != Read && g.Role != Write:
		return fmt.Errorf("the role %s is not admin, read or write", refusal.Excerpt(string(g.Role)))
	case g.Role == Admin && (g.Bound() || g.Tables != ""):
		return errors.New("only a read or a write token can be limited to tables or sources")
	case g.Source != "" && g.Sources != "":
		return errors.New("a token is bound to one source or to a pattern, not both")
	case strings.Contains(g.Sources+g.Tables, "*"):
		return errors.New("a pattern is that of LIKE, with % for any text and not *")
	case g.Bound():
		if err := schema.CheckName("source", g.Source+g.Sources); err != nil {
			return err
		}
	}
	if g.Tables != "" {
		for pattern := range strings.SplitSeq(g.Tables, ",") {
			if err := schema.CheckName("table", strings.TrimSpace(pattern)); err != nil {
				return fmt.Errorf("the patterns of tables: %w", err)
			}
		}
	}
	return schema.CheckName("token", g.Name)
}

// Limit returns what it sees. A writer's sources say only whom it speaks for, since it reads no rows.
func (g Grant) Limit() schema.Limit {
	if g.Role == Write {
		return schema.Limit{Tables: g.Tables}
	}
	return schema.Limit{Tables: g.Tables, Source: g.Source, Sources: g.Sources}
}

// Is reports whether the grant has one of some roles, or is an admin's.
func (g Grant) Is(roles ...Role) bool {
	return g.Role == "" || g.Role == Admin || slices.Contains(roles, g.Role)
}

// Need refuses what takes one of some roles, or with none an admin.
func (g Grant) Need(what string, roles ...Role) error {
	if g.Is(roles...) {
		return nil
	}
	needed := "admin"
	for _, role := range roles {
		needed = string(role) + " or " + needed
	}
	return refusal.Errorf(refusal.Denied, "%s takes the role %s, and token %q has %s", what, needed, g.Name, g.Role)
}

// Bound reports whether it speaks only for some sources.
func (g Grant) Bound() bool { return g.Source != "" || g.Sources != "" }

// SpeakFor refuses a source that is not the grant's.
func (g Grant) SpeakFor(source []byte) error {
	switch {
	case g.Source != "" && g.Source != string(source):
		return refusal.Errorf(refusal.Denied, "token %q is for the source %q, and not %s",
			g.Name, g.Source, refusal.Excerpt(source))
	case g.Sources != "" && !schema.Matches(source, []byte(g.Sources)):
		return refusal.Errorf(refusal.Denied, "token %q is for sources like %q, and not %s",
			g.Name, g.Sources, refusal.Excerpt(source))
	}
	return nil
}

// SourceFor returns the source of a request that names one, or none. A token for one source need not.
func (g Grant) SourceFor(named string) (string, error) {
	if named == "" {
		return g.Source, nil
	}
	return named, g.SpeakFor([]byte(named))
}

// NewSecret returns that of a new token. Its start lets scanners find one that has leaked.
func NewSecret() string { return "hitherto_" + rand.Text() }

// Digest is that by which a secret is found. One of 128 random bits needs no salt, and no slow hash.
type Digest string

// DigestOf returns a secret's.
func DigestOf(secret string) Digest {
	sum := sha256.Sum256([]byte(secret))
	return Digest(hex.EncodeToString(sum[:]))
}
