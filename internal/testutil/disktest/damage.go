package disktest

import (
	"runtime"
	"slices"
	"testing"
)

// Damage returns a copy of data with some bits flipped from a place on, and some bytes lost at its end.
func Damage(data []byte, at int, flips []byte, lost int) []byte {
	data = slices.Clone(data)
	for i, bits := range flips {
		data[(at+i)%len(data)] ^= bits
	}
	return data[:len(data)-lost%len(data)]
}

// LimitAllocation fails a test if, by the call of done, a reader has taken far more memory than a small input needs.
func LimitAllocation(t *testing.T) (done func()) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	return func() {
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 128<<20 {
			t.Errorf("it allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
		}
	}
}
