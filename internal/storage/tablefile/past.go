package tablefile

import (
	"fmt"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Seqs is a range of uploads, with both its ends.
type Seqs struct {
	Least    schema.Seq `json:"least"`
	Greatest schema.Seq `json:"greatest"`
}

func (s Seqs) String() string {
	if s.Least == s.Greatest {
		return fmt.Sprint("upload ", s.Least)
	}
	return fmt.Sprintf("uploads %d to %d", s.Least, s.Greatest)
}

// with returns the range, which may be nil, widened to the rows of a batch that has some.
func (s *Seqs) with(b *schema.Batch) *Seqs {
	wider := Seqs{schema.Seq(slices.Min(b.Seqs().Words)), schema.Seq(slices.Max(b.Seqs().Words))}
	if s != nil {
		wider = Seqs{min(wider.Least, s.Least), max(wider.Greatest, s.Greatest)}
	}
	return &wider
}

// SeqsIn returns the range of the file's seqs, given that it has the rows of the uploads after one and up to another.
func (f *File) SeqsIn(after, through schema.Seq) Seqs {
	if f.Traits.Seqs == nil {
		return Seqs{after + 1, through}
	}
	return *f.Traits.Seqs
}

// Past describes a file of a table's history.
type Past struct {
	Kind PastKind `json:"kind"`
	// No snapshot from the upload Until on has any of its rows. Ended is a time after that upload, in microseconds.
	Until schema.Seq `json:"until"`
	Ended int64      `json:"ended"`
}

// PastKind says what such a file holds.
type PastKind string

// The kinds.
const (
	// Gone files have rows that steps have left out, each after a column of its own Until, in the order of their seqs.
	Gone PastKind = "gone"
	// An Expired file was one of the table's own until all its rows had expired.
	Expired PastKind = "expired"
	// A Clock file has the time of each group of uploads, with the first one's seq.
	Clock PastKind = "clock"
)
