package spool

import (
	"github.com/hitherto-db/hitherto/internal/agent/config"
	"github.com/hitherto-db/hitherto/internal/agent/journal"
)

// Mark is a place between two records of a batch. The zero Mark is its start, or as the end of a part, its end.
type Mark struct {
	Entry int `json:"entry"`
	// At is a place in that entry, as ingest.Options.Seams gives it, or 0.
	At int `json:"at"`
}

// has reports whether a mark lies within the batch.
func (b *Batch) has(m Mark) bool {
	entry := 0
	for p := range b.Pieces {
		if entry == m.Entry {
			return m.At >= 0 && (p.Whole || m.At <= len(p.Decoded()))
		}
		entry++
	}
	return m == Mark{}
}

// Part returns the batch's records from one mark up to another, under an ID that says how far they go.
// It has the State of the whole batch.
func (b *Batch) Part(from, upto Mark) *Batch {
	part := &Batch{ID: b.ID, After: b.After, State: b.State, Input: b.Input}
	part.ID.Upto = upto
	start := 0
	for i, e := range b.Entries {
		p := e.piece(b.text[start:])
		if start += e.Bytes; i < from.Entry {
			continue
		}
		if upto != (Mark{}) && i >= upto.Entry {
			if i > upto.Entry || upto.At == 0 {
				break
			}
			p.Piece = p.Slice(0, upto.At)
		}
		if i == from.Entry {
			p = p.From(from.At)
		}
		part.Reject(p, e.Cause)
	}
	return part
}

// EarlyPart is Part for one that stops short of the batch's end. Its checkpoint has an input's positions after it.
func (b *Batch) EarlyPart(in *config.Input, from, upto Mark) (*Batch, error) {
	c, err := DecodeCheckpoint(b.State)
	if err != nil {
		return nil, err
	}
	positions, rest := c.Positions(in), b.Part(upto, Mark{})
	for _, e := range rest.Entries {
		positions.Unread(e.piece(rest.text))
		rest.text = rest.text[e.Bytes:]
	}
	part := b.Part(from, upto)
	if c.Batch = part.ID; in.Kind == config.Journal {
		c.Cursors[in.Key()] = journal.LastCursor(part.text)
	}
	part.State, err = c.Encode()
	return part, err
}
