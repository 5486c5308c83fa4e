package sketch_test

import (
	"bytes"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/query/engine/sketch"
)

var kinds = map[string]func() sketch.Sketch{
	"distinct": sketch.Distinct, "quantiles": sketch.Quantiles, "moments": sketch.Moments,
}

// inParts returns the merge of the sketches of random parts.
func inParts(t *testing.T, r *rand.Rand, empty func() sketch.Sketch, words []uint64) sketch.Sketch {
	whole := empty()
	for len(words) > 0 {
		part, n := empty(), 1+r.IntN(len(words))
		for _, word := range words[:n] {
			part.Add(word)
		}
		if err := whole.Merge(part.Append(nil)); err != nil {
			t.Fatal(err)
		}
		words = words[n:]
	}
	return whole
}

func TestDistinctCountsAreWithinTheirError(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 10, 1000, 10_000, 100_000} {
		const trials = 20
		var squares float64
		for range trials {
			hashes := make([]uint64, n)
			for i := range hashes {
				hashes[i] = r.Uint64()
			}
			s := inParts(t, r, sketch.Distinct, slices.Concat(hashes, hashes[:n/2]))
			if !bytes.Equal(s.Append(nil), inParts(t, r, sketch.Distinct, hashes).Append(nil)) {
				t.Fatalf("the sketch of %d depends on its parts", n)
			}
			count, _ := s.Value(0)
			squares += math.Pow(count/float64(n)-1, 2)
		}
		if deviation := math.Sqrt(squares / trials); deviation > 0.025 {
			t.Errorf("counts of %d are off by %.3f", n, deviation)
		}
	}
}

func TestQuantilesAreCloseInRank(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for name, draw := range map[string]func() float64{
		"few":       func() float64 { return float64(r.IntN(500) - 100) },
		"narrow":    func() float64 { return 293 + r.Float64() },
		"both ways": r.NormFloat64,
		"wide":      func() float64 { return math.Exp(8 * r.NormFloat64()) },
	} {
		values, words := make([]float64, 50_000), []uint64{math.Float64bits(math.NaN())}
		for i := range values {
			values[i] = draw()
			words = append(words, math.Float64bits(values[i]))
		}
		s := inParts(t, r, sketch.Quantiles, words)
		if !bytes.Equal(s.Append(nil), inParts(t, r, sketch.Quantiles, words).Append(nil)) {
			t.Errorf("%s: the sketch depends on its parts", name)
		}
		slices.Sort(values)
		for _, share := range []float64{0, 0.01, 0.5, 0.9, 0.999, 1} {
			rank, slack := max(0, int(math.Ceil(share*50_000))-1), 50
			if name == "few" || share == 0 || share == 1 {
				slack = 0
			}
			got, _ := s.Value(share)
			if got < values[max(0, rank-slack)] || got > values[min(len(values)-1, rank+slack)] {
				t.Errorf("%s: quantile %v is %v, want %v", name, share, got, values[rank])
			}
		}
	}
}

func TestVarianceOfLargeValues(t *testing.T) {
	var words []uint64
	for i := range 1001 {
		words = append(words, math.Float64bits(1e12+float64(i)))
	}
	got, _ := inParts(t, rand.New(rand.NewPCG(5, 6)), sketch.Moments, words).Value(0)
	if math.Abs(got-83_500) > 0.1 {
		t.Errorf("got %v", got)
	}
}

// TestLayouts pins what tables of expired totals store.
func TestLayouts(t *testing.T) {
	for name, want := range map[string]string{
		"distinct":  "0200019a1303",
		"quantiles": "fffffffffffff73f9a9999999999f1bf0002fffffffffffffffb3f019bb3e6cc99b3e6fc7f01",
		"moments":   "0000000000000040646666666666eebf8fc2f5285ccf2040",
	} {
		s := kinds[name]()
		s.Add(math.Float64bits(1.1))
		s.Add(math.Float64bits(-3))
		if got := hex.EncodeToString(s.Append(nil)); got != want {
			t.Errorf("%s is %s", name, got)
		}
	}
}

func FuzzMerge(f *testing.F) {
	for _, empty := range kinds {
		s := empty()
		s.Add(7)
		f.Add(s.Append(nil))
	}
	f.Fuzz(func(_ *testing.T, encoded []byte) {
		for _, empty := range kinds {
			if s := empty(); s.Merge(encoded) == nil {
				s.Value(0.5)
				s.Append(nil)
			}
		}
	})
}
