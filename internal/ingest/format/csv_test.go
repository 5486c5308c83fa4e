package format

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFieldEndAgreesWithAPlainSearch(t *testing.T) {
	const alphabet = "aaaaaaaaaaaaaaaaaaaa ,-+;|\t\n\r\x00\x1f\x80\x8a\xac\xff"
	r := rand.New(rand.NewPCG(1, 0))
	for range 50_000 {
		b, separator := make([]byte, r.IntN(40)), ",;|\t"[r.IntN(4)]
		for i := range b {
			b[i] = alphabet[r.IntN(len(alphabet))]
		}
		from := r.IntN(len(b) + 1)
		want := from + slices.IndexFunc(append(slices.Clone(b[from:]), '\n'), func(c byte) bool {
			return c == separator || c == '\n' || c == '\r'
		})
		if got := fieldEnd(b, from, separator); got != want {
			t.Fatalf("in %q from %d, with %q: got %d, want %d", b, from, separator, got, want)
		}
	}
}
