package fulltext

import (
	"io"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/base/bitset"
)

// Index is that of one file, opened. It is safe for concurrent use.
type Index struct {
	file     io.ReaderAt
	rows     int64
	segments []dictionary
}

// Open reads what a search of a file with so many rows needs to start, and says how many bytes of memory that takes.
func Open(file io.ReaderAt, rows int64, segments []Segment) (index *Index, size int, err error) {
	index = &Index{file: file, rows: rows}
	for _, s := range segments {
		d, err := readDictionary(file, s)
		if err != nil {
			return nil, 0, err
		}
		index.segments, size = append(index.segments, d), size+int(s.Directory)+48*len(d)
	}
	return index, size, nil
}

type search struct {
	*Index
	reader
	query *Query
}

var searches = sync.Pool{New: func() any { return new(search) }}

// Search returns the rows that match.
func (x *Index) Search(q *Query) (bitset.Set, error) {
	s := searches.Get().(*search)
	defer searches.Put(s)
	s.Index, s.query, s.reader.file, s.err = x, q, x.file, nil
	rows := s.evaluate(q.root)
	s.Index, s.reader.file = nil, nil
	return rows, s.err
}

func (s *search) evaluate(e expression) bitset.Set {
	switch e.operator {
	case "":
		return s.phrase(&s.query.phrases[e.phrase])
	case not:
		// Every text has the empty term, and NULL does not.
		return s.phrase(&phrase{words: [][]byte{nil}}).Without(s.evaluate(e.operands[0]))
	}
	rows := s.evaluate(e.operands[0])
	for _, operand := range e.operands[1:] {
		if e.operator == or {
			rows.Unite(s.evaluate(operand))
		} else if rows.Len() > 0 {
			rows.Intersect(s.evaluate(operand))
		}
	}
	return rows
}

func (s *search) phrase(p *phrase) bitset.Set {
	rows := bitset.New(s.rows)
	add := func(row int64) {
		if row < s.rows {
			rows.Add(row)
		} else {
			s.err = errMalformed
		}
	}
	for _, d := range s.segments {
		if len(p.words) == 1 {
			d.find(&s.reader, p.words[0], p.prefix, func(e entry) { s.each(e.rows, add) })
		} else if starts := s.starts(d, p); len(starts) > 0 {
			s.rowsOf(d, starts, add)
		}
	}
	return rows
}

// starts returns the positions in a segment at which a phrase does. It begins with the rarest word.
func (s *search) starts(d dictionary, p *phrase) (starts []int64) {
	type word struct {
		place, size int64
		lists       []extent
	}
	words := make([]word, len(p.words))
	for i := range words {
		w := &words[i]
		w.place = int64(i)
		d.find(&s.reader, p.words[i], p.isPrefix(i), func(e entry) {
			w.size, w.lists = w.size+e.positions.size, append(w.lists, e.positions)
		})
	}
	slices.SortFunc(words, func(a, b word) int { return int(a.size - b.size) })
	for i, w := range words {
		var kept []int64
		for _, list := range w.lists {
			left := starts
			s.each(list, func(position int64) {
				start := position - w.place
				if len(left) > 0 && left[0] < start {
					skip, _ := slices.BinarySearch(left, start)
					left = left[skip:]
				}
				if i == 0 || len(left) > 0 && left[0] == start {
					kept = append(kept, start)
				}
			})
		}
		if starts = kept; len(starts) == 0 {
			return nil
		}
		slices.Sort(starts)
	}
	return starts
}

// rowsOf visits the row of each position. The empty term has the position at which each row starts.
func (s *search) rowsOf(d dictionary, positions []int64, visit func(row int64)) {
	d.find(&s.reader, nil, false, func(e entry) {
		var starts []int64
		s.each(e.positions, func(start int64) { starts = append(starts, start) })
		s.each(e.rows, func(row int64) {
			for starts = starts[min(1, len(starts)):]; len(positions) > 0 &&
				(len(starts) == 0 || positions[0] < starts[0]); positions = positions[1:] {
				visit(row)
			}
		})
	})
}
