package spool

import (
	"fmt"
	"testing"
)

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
