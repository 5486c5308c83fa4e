package tablefile

import (
	"math"

	"github.com/parquet-go/parquet-go/format"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// method is a way to store a page.
type method struct {
	encoding format.Encoding
	// aligned gives each difference or number whole bytes. That is larger, but a compressor sees only bytes.
	aligned    bool
	compressor compressor
}

// These are tried on numbers. The first is for pages too small to be worth a trial, and the later ones are slower.
var (
	integerMethods = []method{
		{format.DeltaBinaryPacked, false, uncompressed},
		{format.DeltaBinaryPacked, true, huffman},    // gauges and counters
		{format.DeltaBinaryPacked, false, repeating}, // regular times
		{format.RLEDictionary, false, uncompressed},  // a few values that lie far apart
		{format.DeltaBinaryPacked, true, repeating},  // rare steps
	}
	doubleMethods = []method{
		{format.Plain, false, uncompressed},
		{format.RLEDictionary, false, uncompressed},       // a few decimals
		{format.RLEDictionary, true, thorough},            // whole numbers
		{format.ByteStreamSplit, false, huffmanByEighths}, // noise
		{format.Plain, false, repeating},                  // many decimals
	}
	// mixedMethod is never far from the best for constants, counters or gauges.
	mixedMethod = method{format.Plain, false, thorough}
)

const (
	sampleRows = 2048
	// entryCost is about what an entry of the first page's dictionary costs that page, once the chunk shares it.
	entryCost = 1
	// What is slower has to be this much smaller.
	worthwhile = 0.9
)

// choose returns the best method for the chunk that starts with the values of so many rows,
// and the best for the pages that come after its dictionary is full.
func (c *columnWriter) choose(v *schema.Vector, rows int) (best, plain method) {
	compressor := c.compressor
	methods := integerMethods
	switch t := v.Type; {
	case t.FixedSize() > 0:
		return method{format.RLEDictionary, false, compressor}, method{format.Plain, false, compressor}
	case t.HasBytes():
		return method{format.RLEDictionary, false, compressor}, method{format.DeltaLengthByteArray, false, compressor}
	case t == schema.Boolean:
		best = method{format.Plain, false, compressor}
		return best, best
	case t == schema.Double:
		if c.mixed && compressor != uncompressed {
			return mixedMethod, mixedMethod
		}
		methods = doubleMethods
	}
	if compressor == uncompressed || rows < sampleRows {
		return methods[0], methods[0]
	}
	sample := &schema.Vector{Type: v.Type, Words: v.Words[:min(sampleRows, v.Len())]}
	repeats := c.dictionary.add(sample) && c.dictionary.add(v)
	defer c.dictionary.reset()
	least, leastPlain := math.Inf(1), math.Inf(1)
	for _, m := range methods {
		if m.encoding == format.ByteStreamSplit && c.forTrino {
			continue
		}
		size := math.Inf(1)
		if m.encoding != format.RLEDictionary {
			size = c.bytesPerValue(sample, m, 0)
		} else if repeats { // a sample would show too few of the entries, and of their repeats
			size = c.bytesPerValue(v, m, entryCost*c.dictionary.entries.Len())
		}
		if size < leastPlain*worthwhile && m.encoding != format.RLEDictionary {
			plain, leastPlain = m, size
		}
		if size < least*worthwhile {
			best, least = m, size
		}
	}
	if best.encoding != format.RLEDictionary {
		plain = best
	}
	return best, plain
}

func (c *columnWriter) bytesPerValue(v *schema.Vector, m method, besides int) float64 {
	return float64(besides+len(c.compress(c.encode(v, &c.dictionary, m), m.compressor))) / float64(v.Len())
}
