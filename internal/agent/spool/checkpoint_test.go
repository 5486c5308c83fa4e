package spool

import (
	"strings"
	"testing"
)

// FuzzCheckpoint checks that whatever is taken for a checkpoint is stored again without change.
func FuzzCheckpoint(f *testing.F) {
	long, _ := (&Checkpoint{Writer: Writer{Host: strings.Repeat("x", plainBytes)}}).Encode()
	f.Add(long)
	f.Add(`{"hitherto_agent":1,"batch":{"run":"r","number":2,"upto":{"entry":1,"at":9}},` +
		`"hosts":{"a":"2006-03-15T14:20:00Z"},` +
		`"tails":[{"glob":"/a","table":"t","files":[{"name":"/a\\xff","offset":7,"head":{"size":3,"sum":1}}]}]}`)
	f.Fuzz(func(t *testing.T, state string) {
		l, err := DecodeCheckpoint(state)
		if err != nil {
			return
		}
		first, err := l.Encode()
		if err != nil {
			return
		}
		if l, err = DecodeCheckpoint(first); err != nil {
			t.Fatal(err)
		}
		if second, err := l.Encode(); second != first {
			t.Fatalf("%s became %s, %v", first, second, err)
		}
	})
}
