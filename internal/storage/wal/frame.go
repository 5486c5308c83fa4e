package wal

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"time"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
)

// A frame is one group commit: a header, the chunks of its uploads, and their index.
// docs/formats.md has the layout.
const (
	frameMagic      = "\xf1UPL"
	frameHeaderSize = 4 + 8 + 4 + 4 + 4
	// maxChunkBytes is past any batch, and keeps a sum of sizes from overflowing.
	maxChunkBytes = 1 << 36
	// deletesFlag is added to the checksum of a chunk that has any.
	deletesFlag = 1 << 32
	// expiryInJSON stands for the column of an expiry that has cases.
	expiryInJSON = 1 << 16
)

// Upload is an entry of the log.
type Upload struct {
	Seq schema.Seq
	// Acknowledged is read just before the upload is written, so it is never later than the reply.
	Acknowledged time.Time
	// Definition is set if the upload creates, alters or drops a table.
	Definition *Definition
	// Expiry is set if it removes a table's old rows instead.
	Expiry *Expiry
	Chunks []Chunk
}

// Definition gives a table its definition, as schema.Table.SQL writes it. With no SQL it drops the table.
type Definition struct {
	Table schema.TableID
	SQL   string
}

// Expiry is one of a table's.
type Expiry struct {
	Table schema.TableID
	schema.Expiry
}

// Size returns the bytes of the upload's rows in the log.
func (u *Upload) Size() int64 {
	var size int64
	for _, c := range u.Chunks {
		size += int64(c.Bytes)
	}
	return size
}

// place records that the upload's chunks start at an offset in a segment, and returns their end.
func (u *Upload) place(s *segment, offset int64) int64 {
	for i := range u.Chunks {
		u.Chunks[i].segment, u.Chunks[i].offset = s, offset
		offset += int64(u.Chunks[i].Bytes)
	}
	return offset
}

type frameHeader struct {
	chunkBytes, indexBytes int64
	indexChecksum          uint32
}

// The segment's salt keeps a header inside a user's row from passing for a real one.
func (h frameHeader) encode(salt uint32) []byte {
	b := binary.LittleEndian.AppendUint64([]byte(frameMagic), uint64(h.chunkBytes))
	b = binary.LittleEndian.AppendUint32(b, uint32(h.indexBytes))
	b = binary.LittleEndian.AppendUint32(b, h.indexChecksum)
	return binary.LittleEndian.AppendUint32(b, crc32.Update(salt, castagnoli, b))
}

func decodeFrameHeader(b []byte, salt uint32) (frameHeader, bool) {
	if len(b) < frameHeaderSize || string(b[:4]) != frameMagic ||
		binary.LittleEndian.Uint32(b[20:]) != crc32.Update(salt, castagnoli, b[:20]) {
		return frameHeader{}, false
	}
	return frameHeader{
		int64(binary.LittleEndian.Uint64(b[4:])), int64(binary.LittleEndian.Uint32(b[12:])),
		binary.LittleEndian.Uint32(b[16:]),
	}, true
}

func encodeFrameIndex(uploads []*Upload) []byte {
	b := make([]byte, 0, 64*len(uploads))
	b = binary.AppendUvarint(b, uint64(uploads[0].Seq))
	b = binary.AppendUvarint(b, uint64(len(uploads)))
	for _, u := range uploads {
		b = binary.AppendVarint(b, u.Acknowledged.UnixMicro())
		b = u.appendTableChange(b)
		b = binary.AppendUvarint(b, uint64(len(u.Chunks)))
		for _, c := range u.Chunks {
			b = binary.AppendVarint(b, int64(c.Table))
			b = binary.AppendUvarint(b, uint64(c.Rows))
			b = binary.AppendUvarint(b, uint64(c.Bytes))
			checksum := uint64(c.checksum)
			if c.Deletes {
				checksum += deletesFlag
			}
			b = binary.AppendUvarint(b, checksum)
		}
	}
	return b
}

// appendTableChange tells an expiry from a definition by the sign of its table, which is a user's and so positive.
// A system table follows a 0. It can only be emptied, unless it keeps its rows for a time.
func (u *Upload) appendTableChange(b []byte) []byte {
	e := u.Expiry
	if e != nil && e.Table < 0 {
		b = binary.AppendUvarint(binary.AppendVarint(b, 0), uint64(-e.Table))
		if schema.Expiring(e.Table) != nil {
			b = binary.AppendVarint(b, e.Before)
		}
		return b
	}
	if e := u.Expiry; e != nil {
		b = binary.AppendVarint(b, -int64(e.Table))
		if e.Cases == nil {
			return binary.AppendVarint(binary.AppendUvarint(b, uint64(e.Column)), e.Before)
		}
		text, _ := json.Marshal(e.Expiry) // it has nothing that JSON cannot say
		return append(binary.AppendUvarint(binary.AppendUvarint(b, expiryInJSON), uint64(len(text))), text...)
	}
	var definition Definition
	if u.Definition != nil {
		definition = *u.Definition
	}
	b = binary.AppendVarint(b, int64(definition.Table))
	return append(binary.AppendUvarint(b, uint64(len(definition.SQL))), definition.SQL...)
}

func (u *Upload) decodeTableChange(d *codec.Decoder) error {
	switch table := schema.TableID(d.Varint()); {
	case table < 0:
		u.Expiry = &Expiry{-table, schema.Expiry{Seq: u.Seq, Column: int(d.Uvarint())}}
		if u.Expiry.Column == expiryInJSON {
			return json.Unmarshal(d.Bytes(d.Count()), &u.Expiry.Expiry)
		}
		u.Expiry.Before = d.Varint()
	case table > 0:
		u.Definition = &Definition{table, string(d.Bytes(d.Count()))}
	default:
		system := -schema.TableID(d.Uvarint())
		if t := schema.Expiring(system); t != nil {
			u.Expiry = &Expiry{system, schema.Expiry{Seq: u.Seq, Column: t.Time, Before: d.Varint()}}
		} else if system < 0 {
			u.Expiry = &Expiry{system, schema.Expiry{Seq: u.Seq, Before: schema.Everything}}
		}
	}
	return nil
}

func decodeFrameIndex(index []byte) ([]*Upload, error) {
	d := codec.NewDecoder(index)
	first := schema.Seq(d.Uvarint())
	uploads := make([]*Upload, d.Count())
	if len(uploads) == 0 {
		return nil, codec.ErrMalformed
	}
	for i := range uploads {
		u := &Upload{Seq: first + schema.Seq(i), Acknowledged: time.UnixMicro(d.Varint())}
		if u.decodeTableChange(d) != nil {
			return nil, codec.ErrMalformed
		}
		for range d.Count() {
			c := Chunk{Table: schema.TableID(d.Varint()), Rows: int(d.Uvarint()), Bytes: int(d.Uvarint())}
			checksum := d.Uvarint()
			c.checksum, c.Deletes = uint32(checksum), checksum&deletesFlag != 0
			if c.Rows <= 0 || c.Rows > c.Bytes || c.Bytes > maxChunkBytes { // a row takes a byte at least
				return nil, codec.ErrMalformed
			}
			u.Chunks = append(u.Chunks, c)
		}
		uploads[i] = u
	}
	return uploads, d.Finish()
}
