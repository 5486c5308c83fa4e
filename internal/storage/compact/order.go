package compact

import (
	"encoding/binary"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// Below radixRows, and past radixDepth bytes into a text, comparing is quicker.
	radixRows  = 48
	radixDepth = 256
	// A word has wordBytes of a text, and then how many were left, up to one more.
	wordBytes = 7
)

// sortedRows returns the numbers of b's rows in the table's order, without those that a later row replaces.
// It gives those to a keeper, which may be nil.
func sortedRows(t *schema.Table, b *schema.Batch, keeper *Keeper) []int32 {
	s := sorter{batch: b, order: fullOrder(t), keyed: t.Keyed(), keeper: keeper}
	for _, column := range s.order {
		s.ranks = append(s.ranks, ranksOf(b.Column(column)))
	}
	rows := make([]int32, b.Len())
	for i := range rows {
		rows[i] = int32(i)
	}
	s.sort(rows, make([]uint64, len(rows)), 0, 0)
	return slices.DeleteFunc(rows, func(row int32) bool { return row == replaced })
}

const replaced = -1

// SortRows sorts some numbers of a batch's rows.
func SortRows(order schema.Order, b *schema.Batch, rows []int32) {
	s := sorter{batch: b, order: order, ranks: make([][]uint16, len(order))}
	s.sort(rows, make([]uint64, len(rows)), 0, 0)
}

// fullOrder is the table's, with ties in the order of their uploads. Windows can be read in any other.
func fullOrder(t *schema.Table) schema.Order {
	if t.Windowed() && !t.Keyed() {
		return append(slices.Clip(t.SortOrder()), schema.SeqColumn)
	}
	return t.SortOrder()
}

// sorter sorts stably, by a word of the keys at a time, and then sorts each stretch that is still tied by the next.
// So it reads little of each key, and only once, where comparisons would miss the cache again and again.
type sorter struct {
	batch  *schema.Batch
	order  schema.Order
	keyed  bool
	keeper *Keeper
	// ranks has, for each column of the order, what stands for its texts, or nil.
	ranks [][]uint16

	spareRows  []int32
	spareWords []uint64
}

// sort takes rows that are equal in some columns of the order, and in some bytes of the next.
func (s *sorter) sort(rows []int32, words []uint64, column, depth int) {
	if column == len(s.order) {
		for i := 0; s.keyed && i < len(rows)-1; i++ {
			s.replace(rows, i)
		}
		return
	}
	v, ranks := s.batch.Column(s.order[column]), s.ranks[column]
	byBytes := v.Type.HasBytes() && ranks == nil
	if byBytes && (len(rows) < radixRows || depth > radixDepth) {
		s.compare(rows, s.order[column:])
		return
	}
	if fill(words, v, ranks, rows, depth); len(rows) < radixRows {
		insert(rows, words)
	} else {
		s.radix(rows, words)
	}
	for len(rows) > 0 {
		n := 1
		for n < len(rows) && words[n] == words[0] {
			n++
		}
		switch {
		case n == 1:
		case words[0] == 0 && len(v.Nulls) > 0:
			s.compare(rows[:n], s.order[column:]) // NULL is tied with the least value
		case byBytes && byte(words[0]) > wordBytes:
			s.sort(rows[:n], words[:n], column, depth+wordBytes)
		default:
			s.sort(rows[:n], words[:n], column+1, 0)
		}
		rows, words = rows[n:], words[n:]
	}
}

func (s *sorter) compare(rows []int32, order schema.Order) {
	compare := func(i, j int32) int { return order.Compare(s.batch, int(i), s.batch, int(j)) }
	slices.SortFunc(rows, func(i, j int32) int {
		if c := compare(i, j); c != 0 {
			return c
		}
		return int(i - j)
	})
	for i := 0; s.keyed && i < len(rows)-1; i++ {
		if compare(rows[i], rows[i+1]) == 0 {
			s.replace(rows, i)
		}
	}
}

// replace takes out one of some sorted rows, whose key the next has too.
func (s *sorter) replace(rows []int32, i int) {
	s.keeper.replaced(s.batch, int(rows[i]), s.batch, int(rows[i+1]))
	rows[i] = replaced
}

// fill gives each row a word that is ordered as its value is.
func fill(words []uint64, v *schema.Vector, ranks []uint16, rows []int32, depth int) {
	const sign = 1 << 63
	for i, row := range rows {
		switch {
		case v.IsNull(int(row)):
			words[i] = 0
		case ranks != nil:
			words[i] = uint64(ranks[row])
		case v.Type.HasBytes():
			var word [8]byte
			rest := v.Bytes(int(row))[depth:]
			if len(rest) > wordBytes {
				word = [8]byte(rest)
			} else {
				copy(word[:], rest)
			}
			words[i] = binary.BigEndian.Uint64(word[:])&^0xff | uint64(min(len(rest), wordBytes+1))
		case v.Type == schema.Double:
			words[i] = uint64(schema.FloatRank(v.Words[row])) ^ sign
		default:
			words[i] = uint64(v.Words[row]) ^ sign
		}
	}
}

// insert sorts a few rows by their words.
func insert(rows []int32, words []uint64) {
	for i, word := range words {
		row := rows[i]
		for ; i > 0 && words[i-1] > word; i-- {
			rows[i], words[i] = rows[i-1], words[i-1]
		}
		rows[i], words[i] = row, word
	}
}

// radix sorts by each byte in which the words differ, from the lowest.
func (s *sorter) radix(rows []int32, words []uint64) {
	if slices.IsSorted(words) {
		return
	}
	var differing uint64
	for _, word := range words {
		differing |= word ^ words[0]
	}
	if len(s.spareRows) < len(rows) {
		s.spareRows, s.spareWords = make([]int32, len(rows)), make([]uint64, len(rows))
	}
	fromRows, fromWords, toRows, toWords := rows, words, s.spareRows[:len(rows)], s.spareWords[:len(rows)]
	for shift := 0; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var places [256]int32
		for _, word := range fromWords {
			places[byte(word>>shift)]++
		}
		var next int32
		for i, count := range places {
			places[i], next = next, next+count
		}
		for i, word := range fromWords {
			place := &places[byte(word>>shift)]
			toRows[*place], toWords[*place] = fromRows[i], word
			*place++
		}
		fromRows, fromWords, toRows, toWords = toRows, toWords, fromRows, fromWords
	}
	if &fromRows[0] != &rows[0] {
		copy(rows, fromRows)
		copy(words, fromWords)
	}
}
