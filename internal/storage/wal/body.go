package wal

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/schema/batchpool"
	"github.com/hitherto-db/hitherto/internal/schema/codec"
	"github.com/hitherto-db/hitherto/internal/storage/disk"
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
	Bytes int
	// Deletes is set if some of the rows are. Version 1, in which only keys were deleted, did not say so.
	Deletes  bool
	checksum uint32
	// start is where it is in its body.
	start int64
	// These say where the chunk is, once it is in the log.
	segment *segment
	offset  int64
}

// Body collects the rows of an upload before it is committed. All the work
// that grows with an upload's size happens here, and not in the sequencer.
type Body struct {
	fs     disk.FS
	dir    string
	chunks []Chunk
	// ids has those that provisional ones stand for.
	ids map[schema.TableID]schema.TableID

	// The encoded chunks are the first spooled bytes of a frame in spool, followed by tail.
	spool   *segment
	spooled int64
	tail    []byte

	// One piece is written from spare while the next is decoded.
	writing errgroup.Group
	spare   []byte

	// In a cluster, Pack copies the chunks to an offset in an object.
	object string
	offset int64
}

// NewBody returns an empty body. Close it after use.
func (l *Log) NewBody() *Body { return &Body{fs: l.fs, dir: l.dir} }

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
	// It is taken to grow to four times what it has, since append would copy it too often.
	size := rows.Size()
	if size > spoolBytes/8 && size > cap(b.tail)-len(b.tail) {
		b.tail = slices.Grow(b.tail, min(3*int(b.Size()), max(0, spoolBytes+size-len(b.tail))))
	}
	start := len(b.tail)
	b.tail = codec.AppendBatch(b.tail, rows)
	encoded := b.tail[start:]
	b.chunks = append(b.chunks, Chunk{
		Table: table, Rows: rows.Len(), Bytes: len(encoded), checksum: crc32.Checksum(encoded, castagnoli),
		Deletes: slices.Contains(rows.Deletes().Words, 1), start: b.spooled + int64(start),
	})
}

// Spool returns once all of it is on the disk, so that its commit has little left to write.
func (b *Body) Spool() error {
	if err := b.spoolTail(); err != nil {
		return err
	}
	return b.Wait()
}

func (b *Body) spoolTail() error {
	if b.spool == nil {
		path := filepath.Join(b.dir, rand.Text()+spoolSuffix)
		file, err := b.fs.Open(path, disk.Create)
		if err != nil {
			return err
		}
		b.spool = &segment{path: path, file: file}
		if err := b.spool.writeHeader(); err != nil {
			return err
		}
	}
	if err := b.Wait(); err != nil {
		return err
	}
	file, piece, offset := b.spool.file, b.tail, segmentHeaderSize+frameHeaderSize+b.spooled
	b.spooled, b.tail, b.spare = b.spooled+int64(len(piece)), b.spare[:0], piece
	b.writing.Go(func() error {
		if _, err := file.WriteAt(piece, offset); err != nil {
			return err
		}
		// Syncing as it grows leaves the commit little to wait for.
		return file.Sync()
	})
	return nil
}

// Wait waits for the spool's writes, and reports any that failed. Append does so too, but holds up the log meanwhile.
func (b *Body) Wait() error { return b.writing.Wait() }

// Batches yields the rows that were added for a table, as if the body had been committed at seq.
// Each batch is valid until the next, or the end.
func (b *Body) Batches(t *schema.Table, seq schema.Seq) iter.Seq2[*schema.Batch, error] {
	return func(yield func(*schema.Batch, error) bool) {
		batch := batchpool.Get(t)
		defer batchpool.Put(batch)
		var buf []byte
		for _, c := range b.chunks {
			if c.Table != t.ID {
				continue
			}
			batch.Reset()
			err := b.read(batch, c, seq, &buf)
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

// ReadChunk adds to a batch the rows of one call of Add, counted from 0. Several goroutines may read at once.
func (b *Body) ReadChunk(batch *schema.Batch, chunk int) error {
	return b.read(batch, b.chunks[chunk], 0, new([]byte))
}

func (b *Body) read(batch *schema.Batch, c Chunk, seq schema.Seq, buf *[]byte) (err error) {
	if c.start >= b.spooled {
		return codec.DecodeBatch(batch, b.tail[c.start-b.spooled:][:c.Bytes], seq)
	}
	if err = b.Wait(); err == nil {
		*buf, err = b.spool.readChecked(*buf, segmentHeaderSize+frameHeaderSize+c.start, int64(c.Bytes), c.checksum)
	}
	if err != nil {
		return err
	}
	return codec.DecodeBatch(batch, *buf, seq)
}

// Identify says which ids the tables have got whose rows were added under provisional ones.
// It replaces any earlier call.
func (b *Body) Identify(ids map[schema.TableID]schema.TableID) { b.ids = ids }

// logged returns the chunks as the log is to have them.
func (b *Body) logged() []Chunk {
	if len(b.ids) == 0 {
		return b.chunks
	}
	chunks := slices.Clone(b.chunks)
	for i, c := range chunks {
		chunks[i].Table = cmp.Or(b.ids[c.Table], c.Table)
	}
	return chunks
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
	_ = b.Wait() // what it wrote is being removed
	return errors.Join(b.spool.file.Close(), b.fs.Remove(b.spool.path))
}
