package storage

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/compact"
)

// noTime is that of a row which has none, and of a key which has no row. It supersedes nothing.
const noTime = compact.NoTime

// fingerprint stands for a key within one process. Its seed is secret, so no sender can make two that are the same.
type fingerprint = xxh3.Uint128

var fingerprintSeed = rand.Uint64()

// stamp is what an upload has left at a key.
type stamp struct {
	key fingerprint
	standing
}

type standing struct {
	// time is no less than that of a delete, and exactly that of a row.
	time    int64
	deleted bool
	// owner is a hash of the source, if only that can write the key.
	owner uint16
}

// stamper makes the stamps of a table's rows.
type stamper struct {
	key schema.Order
	// owner is the source column if the key has that, or None.
	owner, time int
	// received is the time of the deletes that have none.
	received int64
	encoded  []byte
}

func newStamper(t *schema.Table, received int64) *stamper {
	s := &stamper{key: t.SortOrder(), owner: schema.None, time: t.Time, received: received}
	if slices.Contains(t.Key, t.Source) {
		s.owner = t.Source
	}
	return s
}

// stamper returns one for the entries in their form.
func (e *entries) stamper() *stamper {
	key := e.form.Key[:len(e.table.Key)]
	return &stamper{key: key, owner: slices.Index(e.table.SortOrder(), e.table.Source), time: e.timeColumn()}
}

func (s *stamper) fingerprint(b *schema.Batch, row int) fingerprint {
	s.encoded = appendKey(s.encoded[:0], b, s.key, row)
	return xxh3.Hash128Seed(s.encoded, fingerprintSeed)
}

func (s *stamper) standing(b *schema.Batch, row int) standing {
	st := standing{time: compact.TimeAt(&b.Vectors[s.time], row), deleted: b.IsDelete(row), owner: s.ownerOf(b, row)}
	if st.deleted && st.time == noTime {
		st.time = s.received
	}
	return st
}

func (s *stamper) ownerOf(b *schema.Batch, row int) uint16 {
	if s.owner == schema.None {
		return 0
	}
	return uint16(xxh3.Hash(b.Vectors[s.owner].Bytes(row)))
}

// appendKey gives the same bytes for keys that are equal, and only for those. They are stored, in schema.Deletes.
// Vector.AppendKey would tell -0 from 0.
func appendKey(to []byte, b *schema.Batch, columns []int, row int) []byte {
	for _, column := range columns {
		v := &b.Vectors[column]
		if v.Type.HasBytes() {
			text := v.Bytes(row)
			to = append(binary.AppendUvarint(to, uint64(len(text))), text...)
			continue
		}
		word := uint64(v.Words[row])
		switch f := math.Float64frombits(word); {
		case v.Type != schema.Double:
		case f == 0:
			word = 0
		case math.IsNaN(f):
			word = math.MaxUint64
		}
		to = binary.BigEndian.AppendUint64(to, word)
	}
	return to
}

// keyMap is a map that takes fingerprints for the hashes that they are, and so is several times as quick as Go's.
type keyMap[V any] struct {
	slots []keySlot[V]
	len   int
}

type keySlot[V any] struct {
	key   fingerprint
	value V
}

func (m *keyMap[V]) slot(key fingerprint) *keySlot[V] {
	for i := key.Lo; ; i++ {
		slot := &m.slots[i&uint64(len(m.slots)-1)]
		if slot.key == key || slot.key == (fingerprint{}) {
			return slot
		}
	}
}

// A map that is too large for the processor's caches is warmed for so many keys at a time.
const warmedKeys = 32

// warm reads a key's slot. With no branch on the results of several calls, their misses of the cache overlap.
func (m *keyMap[V]) warm(key fingerprint) uint64 {
	if m.len == 0 {
		return 0
	}
	return m.slots[key.Lo&uint64(len(m.slots)-1)].key.Hi
}

// get returns nil for a key that is not there.
func (m *keyMap[V]) get(key fingerprint) *V {
	if m.len == 0 {
		return nil
	}
	if slot := m.slot(key); slot.key == key {
		return &slot.value
	}
	return nil
}

// put adds a key unless it is there. The pointer is valid until the next call.
func (m *keyMap[V]) put(key fingerprint) *V {
	if 2*m.len >= len(m.slots) {
		m.grow()
	}
	slot := m.slot(key)
	if slot.key != key {
		slot.key = key
		m.len++
	}
	return &slot.value
}

func (m *keyMap[V]) grow() {
	old := m.slots
	m.slots = make([]keySlot[V], max(8, 4*len(old)))
	for _, slot := range old {
		if slot.key != (fingerprint{}) {
			*m.slot(slot.key) = slot
		}
	}
}
