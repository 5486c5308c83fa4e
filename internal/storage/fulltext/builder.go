package fulltext

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// An index is made in segments, so that its builder's memory is bounded. docs/formats.md describes one.
const (
	segmentWords = 8 << 20
	segmentTerms = 1 << 19
	blockTerms   = 32
)

// Segment says where one is in its file.
type Segment struct {
	// Offset is where it starts, and Size is its length. Its last Directory bytes list the blocks of its dictionary.
	Offset    int64 `json:"offset"`
	Size      int64 `json:"size"`
	Directory int64 `json:"directory"`
}

// Builder makes the segments of an index. Its zero value is ready.
//
// It notes each word as the number of its term, and meanwhile adds up how long the term's lists will be.
// A second pass can then write every entry straight to its place.
type Builder struct {
	words words
	// short has the terms of up to eight bytes, by those.
	short map[uint64]uint32
	long  map[string]uint32
	terms []term
	// spellings has the terms' bytes, and ends where each ends.
	spellings []byte
	ends      []uint32
	// positions has the terms of all texts. Each text starts with the empty term, 0, so no phrase can span two.
	positions []uint32
	rows      []uint32
}

// term has its two lists.
type term struct{ rows, positions list }

// list is ascending numbers, stored as differences. end is first its size, and then where to write.
type list struct{ last, end uint32 }

func (l *list) measure(n uint32) {
	l.last, l.end = n, l.end+uint32(bits.Len32(n-l.last|1)+6)/7
}

func (l *list) write(dst []byte, n uint32) {
	//nolint:gosec // a varint is short
	l.last, l.end = n, l.end+uint32(binary.PutUvarint(dst[l.end:], uint64(n-l.last)))
}

// Add indexes the text of a row. Rows must ascend, and one that is left out matches no search.
func (b *Builder) Add(row uint32, text []byte) {
	if b.short == nil {
		b.short, b.long = map[uint64]uint32{}, map[string]uint32{}
	}
	start := len(b.positions)
	b.rows, b.words.rest = append(b.rows, row), text
	for word := []byte{}; word != nil; word = b.words.next() {
		b.positions = append(b.positions, b.number(word))
	}
	// In a loop of its own, the processor can wait for the memory of many terms at once.
	for i := start; i < len(b.positions); i++ {
		// Both count from 1, so that 0 means none yet.
		t := &b.terms[b.positions[i]]
		if t.positions.measure(uint32(i + 1)); t.rows.last != row+1 {
			t.rows.measure(row + 1)
		}
	}
}

func (b *Builder) number(word []byte) uint32 {
	next := uint32(len(b.terms))
	if len(word) <= 8 {
		var key uint64
		for _, c := range word {
			key = key<<8 | uint64(c)
		}
		if id, known := b.short[key]; known {
			return id
		}
		b.short[key] = next
	} else {
		if id, known := b.long[string(word)]; known {
			return id
		}
		b.long[string(word)] = next
	}
	b.terms, b.spellings = append(b.terms, term{}), append(b.spellings, word...)
	b.ends = append(b.ends, uint32(len(b.spellings)))
	return next
}

func (b *Builder) spelling(id uint32) []byte {
	if id == 0 {
		return nil
	}
	return b.spellings[b.ends[id-1]:b.ends[id]]
}

// Full reports whether the segment should be finished.
func (b *Builder) Full() bool {
	return len(b.positions) >= segmentWords || len(b.terms) >= segmentTerms
}

// Finish returns the segment of the rows since the last, which is empty if there are none.
// Its offset is for the caller to set.
func (b *Builder) Finish() ([]byte, Segment) {
	if len(b.rows) == 0 {
		return nil, Segment{}
	}
	dictionary, directory, listBytes := b.layOut()
	data := make([]byte, listBytes, int(listBytes)+len(dictionary)+len(directory))
	rows, row := b.rows, uint32(0)
	for i, id := range b.positions {
		if id == 0 {
			row, rows = rows[0]+1, rows[1:]
		}
		t := &b.terms[id]
		if t.positions.write(data, uint32(i+1)); t.rows.last != row {
			t.rows.write(data, row)
		}
	}
	clear(b.short)
	clear(b.long)
	b.terms, b.spellings, b.ends, b.positions, b.rows =
		b.terms[:0], b.spellings[:0], b.ends[:0], b.positions[:0], b.rows[:0]
	data = append(append(data, dictionary...), directory...)
	return data, Segment{Size: int64(len(data)), Directory: int64(len(directory))}
}

// layOut gives each list its place, in the order of the terms.
func (b *Builder) layOut() (dictionary, directory []byte, listBytes uint32) {
	ids := make([]uint32, len(b.terms))
	for i := range ids {
		ids[i] = uint32(i)
	}
	slices.SortFunc(ids, func(i, j uint32) int { return bytes.Compare(b.spelling(i), b.spelling(j)) })
	for block := range slices.Chunk(ids, blockTerms) {
		blockStart, listStart, previous := len(dictionary), listBytes, []byte(nil)
		for _, id := range block {
			t, word, shared := &b.terms[id], b.spelling(id), 0
			for shared < len(previous) && previous[shared] == word[shared] {
				shared++
			}
			dictionary = append(appendNumbers(dictionary, shared, int(t.rows.end), int(t.positions.end),
				len(word)-shared), word[shared:]...)
			rowBytes, positionBytes := t.rows.end, t.positions.end
			*t = term{list{end: listBytes}, list{end: listBytes + rowBytes}}
			previous, listBytes = word, listBytes+rowBytes+positionBytes
		}
		first := b.spelling(block[0])
		directory = append(appendNumbers(directory, len(dictionary)-blockStart, int(listBytes-listStart), len(first)),
			first...)
	}
	return dictionary, directory, listBytes
}

func appendNumbers(dst []byte, numbers ...int) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}
