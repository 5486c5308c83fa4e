package wal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"testing"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
	"github.com/hitherto-db/hitherto/internal/testutil/disktest"
)

// Damage leaves the uploads that were written, or a refusal. Only the last frame may pass for one that was torn.
func FuzzDamagedSegment(f *testing.F) {
	segment, firstEnd := twoFrames(f)
	for _, at := range []int{0, 8, segmentHeaderSize, segmentHeaderSize + 4, firstEnd - 1, firstEnd, len(segment) - 1} {
		f.Add(uint16(at), []byte{0x80}, uint16(0))
		f.Add(uint16(at), bytes.Repeat([]byte{0xff}, 8), uint16(3))
	}
	f.Fuzz(func(t *testing.T, at uint16, flips []byte, lost uint16) {
		damaged := disktest.Damage(segment, int(at), flips, int(lost))
		dir := dirWith(t, damaged)
		_, problems := Check(disk.OS{}, dir, 0, 3)
		l, _, err := Open(disk.OS{}, dir, 0, 3)
		whole := bytes.Equal(damaged, segment)
		if whole != (err == nil) || whole != (problems == nil) {
			t.Fatalf("with all acknowledged, Open gave %v, and Check %v", err, problems)
		} else if whole {
			must(t, l.Close())
		}
		_, texts, err := reopen(t, dirWith(t, damaged), 0)
		all := []string{"a", "b", "c"}
		if err == nil && (len(texts) == 2 || !slices.Equal(texts, all[:len(texts)])) {
			t.Errorf("it recovered %q", texts)
		}
	})
}

var everyType = schema.NewTable("t",
	schema.Column{Name: "a", Type: schema.Text}, schema.Column{Name: "b", Type: schema.Double},
	schema.Column{Name: "c", Type: schema.BigInt}, schema.Column{Name: "d", Type: schema.Boolean})

func encodedRows() []byte {
	b := schema.NewBatch(everyType)
	b.Append([]schema.Value{schema.TextValue("text"), {}, schema.IntValue(-300), schema.BoolValue(true)}, false)
	b.Append([]schema.Value{{}, schema.FloatValue(0.5), {}, {}}, true)
	return codec.AppendBatch(nil, b)
}

// useRows touches every value that reads without an error.
func useRows(t *testing.T, uploads []*Upload) {
	for _, u := range uploads {
		for _, c := range u.Chunks {
			b := schema.NewBatch(everyType)
			if new(Reader).Read(b, u, c) != nil {
				continue
			}
			for i := range b.Vectors {
				v := &b.Vectors[i]
				if v.Len() != c.Rows || len(v.Nulls) > c.Rows {
					t.Fatalf("vector %d has %d values and %d NULLs for %d rows", i, v.Len(), len(v.Nulls), c.Rows)
				}
				for row := range c.Rows {
					v.At(row)
				}
			}
		}
	}
}

// Whatever is under checksums that are right is read or refused, in a segment and in a cluster's frame.
func FuzzSealedFrame(f *testing.F) {
	rows := encodedRows()
	index := func(change func(*Chunk)) []byte {
		c := Chunk{Table: 1, Rows: 2, Bytes: len(rows), checksum: crc32.Checksum(rows, castagnoli)}
		change(&c)
		return encodeFrameIndex([]*Upload{{Seq: 1, Chunks: []Chunk{c}}})
	}
	f.Add(rows, index(func(*Chunk) {}), int64(0))
	f.Add(rows, index(func(*Chunk) {}), int64(math.MinInt64))
	f.Add(rows, index(func(c *Chunk) { c.Bytes = 1 << 30 }), int64(0))
	f.Add(rows, index(func(c *Chunk) { c.Bytes = -1 }), int64(0))
	f.Add(rows, index(func(c *Chunk) { c.Rows = 3 }), int64(0))
	f.Add([]byte{}, []byte{1, 0}, int64(0))                                      // no upload
	f.Add([]byte{1, 0, byte(schema.Boolean), 2, 0, 0, 0}, []byte(nil), int64(0)) // more NULLs than rows
	f.Fuzz(func(t *testing.T, chunks, index []byte, slack int64) {
		if len(index) == 0 && len(chunks) > 0 {
			c := Chunk{Table: 1, Rows: int(chunks[0]), Bytes: len(chunks), checksum: crc32.Checksum(chunks, castagnoli)}
			index = encodeFrameIndex([]*Upload{{Seq: 1, Chunks: []Chunk{c}}})
		}
		defer disktest.LimitAllocation(t)()
		h := frameHeader{int64(len(chunks)) + slack, int64(len(index)), crc32.Checksum(index, castagnoli)}
		dir := dirWith(t, slices.Concat(segmentHeader(7), h.encode(7), chunks, index))
		if l, found, err := Open(disk.OS{}, dir, 0, 0); err == nil {
			useRows(t, found.Uploads)
			must(t, l.Close())
		}

		frame := slices.Concat(binary.AppendUvarint(nil, uint64(len(index))), index, []byte{0, 0}, chunks)
		frame = binary.LittleEndian.AppendUint32(frame, crc32.Checksum(frame, castagnoli))
		shared := Shared{Objects: disk.OS{}, Disk: disk.OS{}, Dir: dir, Own: dir}
		if uploads, err := shared.Take(frame, nil); err == nil {
			useRows(t, uploads)
			must(t, shared.Drop(uploads))
		}
	})
}
