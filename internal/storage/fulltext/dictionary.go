package fulltext

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sort"
)

var errMalformed = errors.New("its text index is malformed")

// dictionary is a segment's directory of blocks of terms, which is all of it that is held in memory.
type dictionary []block

type block struct {
	first []byte
	// terms is where the block is, and lists is where those of its first term are.
	terms extent
	lists int64
}

// extent is a part of a file.
type extent struct{ offset, size int64 }

// entry has a term's lists.
type entry struct{ rows, positions extent }

// numbers reads varints and bytes. Past the end it returns zeros, and sets failed.
type numbers struct {
	rest   []byte
	failed bool
}

func (n *numbers) next() int64 {
	v, size := binary.Uvarint(n.rest)
	if size <= 0 || v >= 1<<32 {
		n.rest, n.failed = nil, true
		return 0
	}
	n.rest = n.rest[size:]
	return int64(v)
}

func (n *numbers) bytes() (b []byte) {
	size := n.next()
	if size > int64(len(n.rest)) {
		n.rest, n.failed = nil, true
		return nil
	}
	b, n.rest = n.rest[:size], n.rest[size:]
	return b
}

func readDictionary(file io.ReaderAt, s Segment) (d dictionary, err error) {
	// No size is believed until the segment's end has been found in the file.
	if _, err := file.ReadAt(make([]byte, 1), s.Offset+s.Size-1); err != nil {
		return nil, err
	} else if s.Offset < 0 || s.Directory < 0 || s.Directory > s.Size {
		return nil, errMalformed
	}
	n := numbers{rest: make([]byte, s.Directory)}
	if _, err := file.ReadAt(n.rest, s.Offset+s.Size-s.Directory); err != nil {
		return nil, err
	}
	var termBytes, listBytes int64
	for len(n.rest) > 0 {
		terms, lists := n.next(), n.next()
		d = append(d, block{n.bytes(), extent{s.Offset + termBytes, terms}, s.Offset + listBytes})
		termBytes, listBytes = termBytes+terms, listBytes+lists
	}
	if n.failed || listBytes+termBytes+s.Directory != s.Size {
		return nil, errMalformed
	}
	for i := range d {
		d[i].terms.offset += listBytes
	}
	return d, nil
}

// find calls visit for a word's entry, or with prefix for those of all words that start with it.
func (d dictionary) find(r *reader, word []byte, prefix bool, visit func(entry)) {
	after := sort.Search(len(d), func(i int) bool { return bytes.Compare(d[i].first, word) > 0 })
	for i := max(0, after-1); i < len(d) && (i < after || prefix && bytes.HasPrefix(d[i].first, word)) &&
		r.err == nil; i++ {
		n, at, term := numbers{rest: r.read(&r.block, d[i].terms)}, d[i].lists, r.term[:0]
		for len(n.rest) > 0 {
			shared, rows, positions, suffix := n.next(), n.next(), n.next(), n.bytes()
			if n.failed || shared > int64(len(term)) || at+rows+positions > d[0].terms.offset {
				r.err = errMalformed
				return
			}
			term = append(term[:shared], suffix...)
			if bytes.HasPrefix(term, word) && (prefix || len(term) == len(word)) {
				if visit(entry{extent{at, rows}, extent{at + rows, positions}}); !prefix {
					break
				}
			}
			at += rows + positions
		}
		r.term = term
	}
}

// reader reads lists from a file, and keeps the first error.
type reader struct {
	file              io.ReaderAt
	block, term, list []byte
	err               error
}

func (r *reader) read(buffer *[]byte, e extent) []byte {
	if *buffer = append((*buffer)[:0], make([]byte, e.size)...); r.err == nil {
		_, r.err = r.file.ReadAt(*buffer, e.offset)
	}
	if r.err != nil {
		return nil
	}
	return *buffer
}

// each visits the numbers of a list, counted from 0.
func (r *reader) each(e extent, visit func(int64)) {
	n := numbers{rest: r.read(&r.list, e)}
	for at := int64(-1); len(n.rest) > 0; {
		step := n.next()
		if at += step; step == 0 {
			r.err = errMalformed
			return
		}
		visit(at)
	}
}
