package tablefile

import (
	"math/bits"

	"github.com/hitherto-db/hitherto/internal/schema"
)

// filter is a Bloom filter of a file's keys. All the bits of a key are in one word, so a test costs one cache miss.
type filter []uint64

const (
	// With these, about one absent key in 250 passes.
	filterBitsPerKey = 16
	filterHashes     = 6
	// A filter is made once its file has been searched for every rowsPerSearch of its rows, which takes about as long.
	rowsPerSearch = 1024
)

func (f filter) place(hash uint64) (word *uint64, mask uint64) {
	i, _ := bits.Mul64(hash, uint64(len(f)))
	for range filterHashes {
		mask, hash = mask|1<<(hash%64), hash/64
	}
	return &f[i], mask
}

// mayHave reports false only if the file has no key with the hash.
func (f *openFile) mayHave(hash uint64, s *Search) (bool, error) {
	keys := f.filter.peek()
	if keys == nil {
		if f.searches.Add(1) <= f.rows/rowsPerSearch {
			return true, nil
		}
		var err error
		if keys, err = f.filter.get(f.cache, func() (*filter, int, error) { return f.makeFilter(s) }); err != nil {
			return false, err
		}
		f.searches.Store(0)
	}
	word, mask := keys.place(hash)
	return *word&mask == mask, nil
}

func (f *openFile) makeFilter(s *Search) (*filter, int, error) {
	made, key := make(filter, 1+f.rows*filterBitsPerKey/64), make(schema.Key, len(s.order))
	for from := int64(0); from < f.rows; from += readRows {
		keys, err := s.readKeys(f, from, min(from+readRows, f.rows))
		if err != nil {
			return nil, 0, err
		}
		for i := range keys.len() {
			for k := range key {
				key[k] = keys[k].At(i)
			}
			word, mask := made.place(key.Hash())
			*word |= mask
		}
	}
	return &made, 8 * len(made), nil
}
