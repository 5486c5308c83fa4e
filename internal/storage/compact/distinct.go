package compact

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// Between these numbers of rows, to hash them is worth trying before a sort. It takes 12 bytes a row.
const leastHashed, mostHashed = 1 << 18, 8 << 20

// AreDistinct reports whether so many rows surely have no delete, and no key twice. That is usual in a first load.
func AreDistinct(t *schema.Table, rows Stream, count int64) bool {
	keys := Keys(t)
	if count < leastHashed || count > mostHashed ||
		slices.ContainsFunc(keys.Columns, func(c schema.Column) bool { return c.Type == schema.Double }) {
		return false
	}
	seen, seed := make(hashSet, 1+count*3/2), maphash.MakeSeed()
	var hashes []uint64
	for b, err := range KeysOf(t, rows) {
		if err != nil || slices.Contains(b.Deletes().Words, 1) {
			return false
		}
		hashes = append(hashes[:0], make([]uint64, b.Len())...)
		for column := range keys.Columns {
			mixIn(hashes, &b.Vectors[column], seed)
		}
		if slices.ContainsFunc(hashes, seen.add) {
			return false
		}
	}
	return true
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
