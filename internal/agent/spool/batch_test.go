package spool

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cespare/xxhash/v2"
)

// FuzzBatch gives each file a right checksum, to get past that. A batch that is taken must be the sum of its parts.
func FuzzBatch(f *testing.F) {
	f.Add(`{"id":{"run":"r","number":1},"entries":[{"file":"a","line":1,"bytes":2},{"bytes":2,"cause":"no"}]}` + "\na\nb\n")
	f.Add(`{"entries":[{"bytes":9}]}` + "\nshort")
	path := filepath.Join(f.TempDir(), "1"+extension)
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(path, append(fmt.Appendf(nil, firstLine, version, xxhash.Sum64String(content)), content...), 0o600); err != nil {
			t.Fatal(err)
		}
		b, err := readFile(path, new([]byte))
		if err != nil {
			return
		}
		var whole []byte
		for p := range b.Pieces {
			whole = append(whole, p.Text...)
		}
		if parts := string(b.Part(Mark{}, Mark{Entry: 1}).text) + string(b.Part(Mark{Entry: 1}, Mark{}).text); parts != string(whole) {
			t.Fatalf("the parts of %q are %q", whole, parts)
		}
	})
}

func TestWideEntryOfTheFirstReleaseKeepsItsPlaces(t *testing.T) {
	b := Batch{Entries: []Entry{{Offset: 2, Line: 1, Bytes: 5, Wide: true}}, text: []byte("é\nb\n")}
	var got []string
	for p := range b.Part(Mark{At: 3}, Mark{}).Pieces {
		got = append(got, fmt.Sprintf("%d %d %q", p.Offset, p.Line, p.Decoded()))
	}
	if len(got) != 1 || got[0] != `6 2 "b\n"` {
		t.Errorf("got %q", got)
	}
}
