package load

import (
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// prefix identifies the first records of a file, whatever its name, line ends and compression.
type prefix struct {
	Records int64 `json:"records"`
	// Digest is of all the records, and Before of all but the last.
	Digest uint64 `json:"digest"`
	Before uint64 `json:"before"`
	// The last record's text may go on in a later reading: with more lines, or if it was Unended within its line.
	LastBytes int    `json:"last_bytes"`
	LastSum   uint64 `json:"last_sum"`
	Unended   bool   `json:"unended,omitempty"`
	// Steps has the Digest at 2, 3, 4… records, a quarter more each time. They tell a shorter copy of the file.
	Steps []uint64 `json:"steps"`
}

// trace is what is kept of a record until the records before it have been dealt with.
type trace struct {
	raw  []byte
	line int64
	// hash identifies the record. key is the hash of the row's key, and time is the row's time.
	hash, key uint64
	time      int64
	// problem is why it is rejected, or is unparsed and so only a message, or else has a value beside its column.
	problem            *format.RowError
	rejected, unparsed bool
	unended            bool
	// telling is as in a sample.
	telling bool
}

func (l *loader) traceOf(r *format.Record) trace {
	t := trace{raw: r.Raw, line: r.Line, unended: r.End != format.Ended}
	// Records other than a log's count by their fields, so that saving a file again changes none.
	if l.Dialect != nil || r.Problem != nil {
		t.hash = xxhash.Sum64(r.Raw)
		return t
	}
	for i := range r.Fields {
		t.hash = hashField(t.hash, xxh3.Hash(r.Fields[i].Name), r.Fields[i].Text)
	}
	return t
}

// appendTraces is traceOf for each row of a grid.
func appendTraces(traces []trace, g *format.Grid) []trace {
	names := make([]uint64, len(g.Names))
	for i, name := range g.Names {
		names[i] = xxh3.Hash(name)
	}
	for i, row := range g.Rows {
		var hash uint64
		for column, name := range names {
			hash = hashField(hash, name, g.Field(i, column).Text)
		}
		traces = append(traces, trace{raw: row.Raw, line: row.Line, hash: hash})
	}
	return traces
}

func hashField(before, name uint64, text []byte) uint64 { return mix(before+name, xxh3.Hash(text)) }

// mix adds a word to a hash. For any one hash, no two words give the same.
func mix(hash, word uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	hash = (hash + odd + word) * odd
	hash = (hash ^ hash>>32) * odd
	return hash ^ hash>>29
}

// chain keeps the prefix of the records so far.
type chain struct {
	prefix
	byText   bool
	nextStep int64
}

func (l *loader) newChain() *chain { return &chain{byText: l.Dialect != nil, nextStep: 2} }

// add takes in the next record.
func (c *chain) add(r *trace) {
	c.Records, c.Before, c.Digest = c.Records+1, c.Digest, mix(c.Digest, r.hash)
	c.LastBytes, c.LastSum, c.Unended = len(r.raw), r.hash, r.unended
	if !c.byText && c.Unended {
		c.LastSum = xxhash.Sum64(r.raw)
	}
	if c.Records == c.nextStep {
		c.Steps, c.nextStep = append(c.Steps, c.Digest), c.nextStep+max(1, c.nextStep/4)
	}
}

// continues reports whether a record, which was just added, is the last of p with more text at its end.
func (c *chain) continues(p prefix, raw []byte) bool {
	if c.Before != p.Before || len(raw) <= p.LastBytes {
		return false
	}
	return (p.Unended || c.byText && raw[p.LastBytes] == '\n') && xxhash.Sum64(raw[:p.LastBytes]) == p.LastSum
}

// seemsStartOf reports whether a longer prefix has the same records as far as can be told,
// which is for four fifths of them.
func (p prefix) seemsStartOf(longer prefix) bool {
	n := len(p.Steps)
	return n > 0 && p.Records < longer.Records && n <= len(longer.Steps) && p.Steps[n-1] == longer.Steps[n-1]
}

const sampleSize = 32

// sample is the least hashes of a file's records, in order. A file that has some of them is the same one, changed.
type sample struct {
	Hashes []uint64 `json:"hashes"`
	// Telling is set if these records would not come again in a new file, as lines with no time do in a log.
	Telling bool `json:"telling,omitempty"`
}

func (s *sample) add(hash uint64, telling bool) {
	if telling && !s.Telling {
		s.Hashes, s.Telling = s.Hashes[:0], true
	}
	if telling != s.Telling || len(s.Hashes) == sampleSize && hash >= s.Hashes[sampleSize-1] {
		return
	}
	if i, found := slices.BinarySearch(s.Hashes, hash); !found {
		s.Hashes = slices.Insert(s.Hashes[:min(len(s.Hashes), sampleSize-1)], i, hash)
	}
}

// shows reports whether a file with so many of the hashes is the one that was sampled.
func (s *sample) shows(found int) bool { return s.Telling && found > 0 || 2*found > len(s.Hashes) }
