package uploadlog

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"path/filepath"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/store/disk"
)

// spillBytes is how much of a body waits for its commit in memory.
const spillBytes = 4 << 20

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
// that grows with an upload's size, but for one copy, happens here and not in the sequencer.
type Body struct {
	fs       disk.FS
	spillDir string
	chunks   []Chunk

	// The encoded chunks are the spill file's bytes followed by tail.
	spill     disk.File
	spillPath string
	spilled   int64
	tail      []byte
}

// NewBody returns an empty body that spills into the directory. Close it after use.
func NewBody(fs disk.FS, spillDir string) *Body { return &Body{fs: fs, spillDir: spillDir} }

// Add appends rows for a table. It does not keep the batch.
func (b *Body) Add(table schema.TableID, rows *schema.Batch) error {
	if len(b.tail) >= spillBytes {
		if err := b.spillTail(); err != nil {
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

func (b *Body) spillTail() (err error) {
	if b.spill == nil {
		b.spillPath = filepath.Join(b.spillDir, rand.Text()+".upload")
		if b.spill, err = b.fs.Open(b.spillPath, disk.Create); err != nil {
			return err
		}
	}
	if _, err := b.spill.WriteAt(b.tail, b.spilled); err != nil {
		return err
	}
	b.spilled, b.tail = b.spilled+int64(len(b.tail)), b.tail[:0]
	return nil
}

// Size returns the bytes that the body will take in the log.
func (b *Body) Size() int64 { return b.spilled + int64(len(b.tail)) }

func (b *Body) reader() io.Reader {
	if b.spill == nil {
		return bytes.NewReader(b.tail)
	}
	return io.MultiReader(io.NewSectionReader(b.spill, 0, b.spilled), bytes.NewReader(b.tail))
}

// Close removes any spill file.
func (b *Body) Close() error {
	if b.spill == nil {
		return nil
	}
	return errors.Join(b.spill.Close(), b.fs.Remove(b.spillPath))
}
