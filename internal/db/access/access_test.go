package access_test

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
	"testing"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db/access"
)

func TestWhichGrantsCanBeStored(t *testing.T) {
	for g, why := range map[access.Grant]string{
		{Name: "t", Role: access.Admin}:                "",
		{Name: "t", Role: access.Write, Source: "m1"}:  "",
		{Name: "t", Role: access.Write, Sources: "m%"}: "",
		{Name: "t"}: "not admin, read or write",
		{Name: "t", Role: access.Read, Sources: "m%", Tables: "a, b%"}: "",
		{Name: "t", Role: access.Read, Tables: "a,"}:                   "cannot be empty",
		{Name: "t", Role: access.Admin, Tables: "a"}:                   "only a read or a write token",
		{Name: "t", Role: access.Admin, Sources: "m%"}:                 "only a read or a write token",
		{Name: "t", Role: access.Write, Source: "m1", Sources: "%"}:    "not both",
		{Name: "t", Role: access.Write, Sources: "m*"}:                 "that of LIKE",
		{Name: "t", Role: access.Write, Source: "m\n"}:                 "source",
		{Role: access.Read}: "token",
	} {
		err := g.Validate()
		if (err == nil) != (why == "") || err != nil && !strings.Contains(err.Error(), why) {
			t.Errorf("%+v gave %v, want %q", g, err, why)
		}
	}
}

func TestWhatEachRoleMayDo(t *testing.T) {
	needs := map[string][]access.Role{"manage": nil, "read": {access.Read}, "write": {access.Write}}
	for role, allowed := range map[access.Role]string{
		"": "manage read write", access.Admin: "manage read write", access.Read: "read", access.Write: "write",
	} {
		for what, roles := range needs {
			err := access.Grant{Name: "t", Role: role}.Need(what, roles...)
			if (err == nil) != strings.Contains(allowed, what) || err != nil && refusal.CodeOf(err) != refusal.Denied {
				t.Errorf("for the role %q to %s gave %v", role, what, err)
			}
		}
	}
}

func TestWhomAGrantSpeaksFor(t *testing.T) {
	const denied = "denied"
	one, some := access.Grant{Source: "m_"}, access.Grant{Sources: "m_"}
	for _, c := range []struct {
		grant       access.Grant
		named, want string
	}{
		{access.Grant{}, "any", "any"},
		{one, "", "m_"}, {one, "m_", "m_"}, {one, "m1", denied}, {one, "M_", denied},
		{some, "", ""}, {some, "m1", "m1"}, {some, "m12", denied}, {some, "M1", denied}, {some, "xm1", denied},
	} {
		got, err := c.grant.SourceFor(c.named)
		if err != nil && refusal.CodeOf(err) == refusal.Denied {
			got = denied
		}
		if got != c.want {
			t.Errorf("%+v for %q gave %q, %v", c.grant, c.named, got, err)
		}
	}
}

// Digests are stored, so they must stay what they are.
func TestDigestIsSHA256(t *testing.T) {
	if got := access.DigestOf("abc"); got != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" {
		t.Errorf("got %s", got)
	}
}

func mac(key []byte, message string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(message))
	return h.Sum(nil)
}

// prove is the client's side of SCRAM: its proof, and the signature that it expects.
func prove(t *testing.T, secret, exchange string) (proof, signature []byte) {
	salted, err := pbkdf2.Key(sha256.New, secret, []byte(access.Salt), access.Iterations, sha256.Size)
	if err != nil {
		t.Fatal(err)
	}
	proof = mac(salted, "Client Key")
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, mac(stored[:], exchange))
	return proof, mac(mac(salted, "Server Key"), exchange)
}

func TestVerifierAcceptsOnlyAProofOfItsSecret(t *testing.T) {
	secret, exchange := access.NewSecret(), []byte("the messages so far")
	v := access.ParseVerifier(access.VerifierOf(secret).String())
	proof, signature := prove(t, secret, string(exchange))
	if !v.Accepts(exchange, proof) || !hmac.Equal(v.Sign(exchange), signature) {
		t.Error("a client and a stored verifier of the same secret do not agree")
	}
	another, _ := prove(t, access.NewSecret(), string(exchange))
	if v.Accepts(exchange, another) || v.Accepts([]byte("other messages"), proof) || v.Accepts(exchange, proof[1:]) {
		t.Error("a wrong proof was accepted")
	}
	for _, text := range []string{"", "not hex", v.String()[2:]} {
		none := access.ParseVerifier(text)
		if none.Accepts(exchange, proof) || none.String() != "" {
			t.Errorf("%q is taken for a verifier", text)
		}
	}
}
