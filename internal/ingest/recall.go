package ingest

import (
	"bytes"
	"os"

	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// maxEnds is how many pieces are remembered: more than the files that one input follows.
	maxEnds = 1 << 15
	// recallBytes is how far back in a file the line before a piece is looked for.
	recallBytes = 4 << 20
)

type place struct {
	file   string
	offset int64
}

// resume follows Start. It finds the line before a piece, or else the first time in the piece.
func (c *Converter) resume(p Piece) {
	sequence := !c.options.is(logs.Plain) && !c.table.Keyed() &&
		(c.timeColumn != schema.None || c.options.SourceColumn != "")
	var known bool
	c.before, known = c.ends.Get(place{p.File, p.Offset})
	if sequence && !known && p.Offset > 0 {
		c.recall(p)
	}
	if !p.Before.IsZero() {
		c.before.time = schema.TimeValue(p.Before)
	}
	if !sequence || !c.before.time.IsNull() || c.timeColumn == schema.None {
		return
	}
	start := c.before
	for r := range c.options.records(p, nil) {
		if _, _ = c.Decode(r); !c.before.time.IsNull() {
			c.undated = c.before.time
			break
		}
	}
	c.before = start
}

// recall reads what precedes a piece in its file, as after a restart.
// It finds nothing if the file no longer has the piece.
func (c *Converter) recall(p Piece) {
	file, err := os.Open(p.File)
	if err != nil {
		return
	}
	defer file.Close() //nolint:errcheck // nothing was written
	proof := p.Text[:min(len(p.Text), 1<<10)]
	for size := int64(recallBytes >> 8); size <= recallBytes; size <<= 4 {
		start := max(0, p.Offset-size)
		text := make([]byte, p.Offset-start+int64(len(proof)))
		n, _ := file.ReadAt(text, start)
		if n < len(text) || !bytes.HasSuffix(text, proof) {
			return
		}
		if text = p.Encoding.Decode(text[:p.Offset-start], true); start > 0 {
			_, text, _ = bytes.Cut(text, []byte("\n"))
		}
		c.before = before{}
		for r := range c.options.records(Piece{Header: p.Header, Text: text, Line: 1}, nil) {
			_, _ = c.Decode(r)
		}
		found := c.timeColumn == schema.None ||
			!c.before.time.IsNull() && !c.options.Times.NearChange(c.before.time.Time())
		if found || start == 0 {
			return
		}
	}
}
