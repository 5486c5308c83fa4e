package ingest

import "bytes"

// Seams returns the places at which a piece can be parted without changing its records, in order and all above 0.
// They count bytes of its decoded text, or in a Whole piece records. There, the last comes after all of them.
func (o Options) Seams(p Piece) (seams []int) {
	if !p.Whole {
		return o.Dialect.Seams(p.Header, p.Decoded())
	}
	records := 0
	for range o.records(p, nil) {
		records++
		if records > p.First && (p.End == 0 || records < p.End) {
			seams = append(seams, records)
		}
	}
	return seams
}

// Slice returns what lies between two of Seams. 0 stands for the piece's start, or its end.
func (p Piece) Slice(from, to int) Piece {
	if p.Whole {
		// Its text can be read only from the start, and so is kept.
		if p.First = max(p.First, from); to > 0 {
			p.End = to
		}
		return p
	}
	if to > 0 {
		p.Text = p.Text[:p.Encoding.RawSize(p.Text, to)]
	}
	skipped := p.Text[:p.Encoding.RawSize(p.Text, from)]
	p.Line += int64(bytes.Count(p.Encoding.Decode(skipped, true), []byte("\n")))
	p.Offset, p.Text = p.Offset+int64(len(skipped)), p.Text[len(skipped):]
	return p
}
