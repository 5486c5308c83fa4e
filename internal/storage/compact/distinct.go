package compact

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// maxDistinctRows bounds the memory of CheckDistinct, at 12 bytes a row.
const maxDistinctRows = 8 << 20

// CheckDistinct passes on a stream of so many rows, and sets distinct if it can tell that no key comes twice.
// That is usual in a first load, whose readers then have no versions to resolve.
func CheckDistinct(t *schema.Table, rows Stream, count int64, distinct *bool) Stream {
	if !t.Keyed() || count > maxDistinctRows ||
		slices.ContainsFunc(t.Key, func(column int) bool { return t.Columns[column].Type == schema.Double }) {
		return rows
	}
	return func(yield func(*schema.Batch, error) bool) {
		seen, seed := make(hashSet, 1+count*3/2), maphash.MakeSeed()
		var hashes []uint64
		*distinct = true
		for b, err := range rows {
			if err == nil && *distinct {
				hashes = append(hashes[:0], make([]uint64, b.Len())...)
				for _, column := range t.Key {
					mixIn(hashes, &b.Vectors[column], seed)
				}
				*distinct = !slices.ContainsFunc(hashes, seen.add)
			}
			if !yield(b, err) {
				return
			}
		}
	}
}

func mixIn(hashes []uint64, v *schema.Vector, seed maphash.Seed) {
	for i, hash := range hashes {
		if hash = bits.RotateLeft64(hash, 23); v.Type.HasBytes() {
			hashes[i] = hash ^ maphash.Bytes(seed, v.Bytes(i))
		} else {
			hashes[i] = hash ^ maphash.Comparable(seed, v.Words[i])
		}
	}
}

// hashSet has room for more than it is given. A map would take three times as long.
type hashSet []uint64

// add reports whether the set may have had the hash.
func (s hashSet) add(hash uint64) bool {
	hash |= 1
	i, _ := bits.Mul64(hash, uint64(len(s)))
	for s[i] != 0 && s[i] != hash {
		if i++; i == uint64(len(s)) {
			i = 0
		}
	}
	had := s[i] != 0
	s[i] = hash
	return had
}
