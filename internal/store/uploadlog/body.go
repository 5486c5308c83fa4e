package uploadlog

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/disk"
)

const (
	// spoolBytes is how much of a body waits for its commit in memory.
	spoolBytes  = 4 << 20
	spoolSuffix = ".spool"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Chunk describes one encoded batch.
type Chunk struct {
	Table schema.TableID
	Rows  int
	// Bytes is the size in the log.
	Bytes    int
	checksum uint32
	// offset is where the chunk is in its segment, once it is there.
	offset int64
}

// Body collects the rows of an upload before it is committed. All the work
// that grows with an upload's size happens here, and not in the sequencer.
type Body struct {
	log    *Log
	chunks []Chunk

	// The encoded chunks are the first spooled bytes of a frame in spool, followed by tail.
	spool   *segment
	spooled int64
	tail    []byte
}

// NewBody returns an empty body. Close it after use.
func (l *Log) NewBody() *Body { return &Body{log: l} }

// Add appends rows for a table. It does not keep the batch.
func (b *Body) Add(table schema.TableID, rows *schema.Batch) error {
	if len(b.tail) >= spoolBytes {
		if err := b.spoolTail(); err != nil {
			return fmt.Errorf("spool upload: %w", err)
		}
	}
	b.AddInMemory(table, rows)
	return nil
}

// AddInMemory is Add for a caller that cannot take an error.
func (b *Body) AddInMemory(table schema.TableID, rows *schema.Batch) {
	if rows.Len() == 0 {
		return
	}
	start := len(b.tail)
	b.tail = appendBatch(b.tail, rows)
	encoded := b.tail[start:]
	b.chunks = append(b.chunks, Chunk{Table: table, Rows: rows.Len(), Bytes: len(encoded), checksum: crc32.Checksum(encoded, castagnoli)})
}

func (b *Body) spoolTail() error {
	if b.spool == nil {
		path := filepath.Join(b.log.dir, rand.Text()+spoolSuffix)
		file, err := b.log.fs.Open(path, disk.Create)
		if err != nil {
			return err
		}
		b.spool = &segment{path: path, file: file}
		if err := b.spool.writeHeader(); err != nil {
			return err
		}
	}
	if _, err := b.spool.file.WriteAt(b.tail, segmentHeaderSize+frameHeaderSize+b.spooled); err != nil {
		return err
	}
	b.spooled, b.tail = b.spooled+int64(len(b.tail)), b.tail[:0]
	// Syncing as it grows leaves the commit little to wait for.
	return b.spool.file.Sync()
}

// Spooled reports whether the body has outgrown memory.
func (b *Body) Spooled() bool { return b.spooled > 0 }

// Size returns the bytes that the body will take in the log.
func (b *Body) Size() int64 { return b.spooled + int64(len(b.tail)) }

// Close removes a spool that did not become part of the log.
func (b *Body) Close() error {
	if b.spool == nil {
		return nil
	}
	return errors.Join(b.spool.file.Close(), b.log.fs.Remove(b.spool.path))
}
