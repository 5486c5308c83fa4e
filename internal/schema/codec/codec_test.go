package codec

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDifferencesAreVarints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	words := []int64{0, math.MinInt64, math.MaxInt64, -1, 0}
	for range 2000 {
		words = append(words, words[len(words)-1]+int64(random.Uint64())>>random.IntN(64))
	}
	var want []byte
	for i, word := range words[1:] {
		want = binary.AppendVarint(want, word-words[i])
	}
	got := make([]int64, len(words)-1)
	d := NewDecoder(want)
	d.differences(got)
	if d.Finish() != nil || !slices.Equal(got, words[1:]) {
		t.Error("varints were misread")
	}
	if !bytes.Equal(appendDifferences(nil, words[1:]), want) {
		t.Error("varints were miswritten")
	}
}
