package access

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
)

// All verifiers have one salt, since a client is told it before it has shown which token it has.
// That is sound, as would be a single iteration:
// a salt and slowness guard against guessing, and nobody guesses 128 random bits. Some clients take no fewer.
const (
	Salt       = "hitherto's tokens"
	Iterations = 4096
)

// Verifier is what SCRAM-SHA-256 (RFC 5802) keeps of a secret. It can check a client's proof, but not make one.
type Verifier struct{ storedKey, serverKey []byte }

// VerifierOf returns a secret's.
func VerifierOf(secret string) *Verifier {
	// it fails only for other lengths
	salted, _ := pbkdf2.Key(sha256.New, secret, []byte(Salt), Iterations, sha256.Size)
	stored := sha256.Sum256(sign(salted, []byte("Client Key")))
	return &Verifier{stored[:], sign(salted, []byte("Server Key"))}
}

// ParseVerifier undoes String, and returns nil for any other text.
func ParseVerifier(text string) *Verifier {
	keys, err := hex.DecodeString(text)
	if err != nil || len(keys) != 2*sha256.Size {
		return nil
	}
	return &Verifier{keys[:sha256.Size], keys[sha256.Size:]}
}

// String returns it as it is stored, which for nil is "".
func (v *Verifier) String() string {
	if v == nil {
		return ""
	}
	return hex.EncodeToString(v.storedKey) + hex.EncodeToString(v.serverKey)
}

// Accepts reports whether a proof was made from the secret, for this exchange of messages. A nil one accepts none.
func (v *Verifier) Accepts(exchange, proof []byte) bool {
	if v == nil || len(proof) != sha256.Size {
		return false
	}
	clientKey := sign(v.storedKey, exchange)
	subtle.XORBytes(clientKey, clientKey, proof)
	stored := sha256.Sum256(clientKey)
	return hmac.Equal(stored[:], v.storedKey)
}

// Sign returns the server's own proof for an exchange.
func (v *Verifier) Sign(exchange []byte) []byte { return sign(v.serverKey, exchange) }

func sign(key, message []byte) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	return mac.Sum(nil)
}
