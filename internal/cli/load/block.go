package load

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
)

// A file is read in blocks of records. Those of CSV and NDJSON are read side by side, on all cores.
// Those of a log are read in turn, since a line may take its time and its source from the one before.

// blocksPerBatch makes a block small enough for a core's cache.
const blocksPerBatch = 64

// maxCores bounds the memory for blocks. What is done in turn would leave more of them idle.
const maxCores = 16

// job is one thing that a pass does. It is called for each block in turn, and returns the worker for that.
type job func(*block) (worker, error)

type worker interface {
	// visit is given the block's records, perhaps while those of other blocks are visited.
	visit(*format.Record) error
	// visitAll takes them at once instead, or reports false.
	visitAll(*format.Grid) bool
	// done follows the last visit, on its goroutine.
	done()
	// finish is called for each block in turn.
	finish() error
}

type block struct {
	file *file
	// number counts from 0. before counts the records before it, but in a first pass, which skips none, may be 0.
	number int
	before int64
	// open returns a reader of the block.
	// It is nil if blocks are read in turn; a record is then valid only during its visit.
	open func() format.Reader

	text    []byte
	grid    format.Grid
	reading sync.WaitGroup
	workers []worker
	reader  format.Reader
	records int64
	err     error
}

// run does jobs for the records that are to be loaded, and then checks that the file is as it was in earlier passes.
func (r *records) run(jobs ...job) (err error) {
	blocks := make([]block, 1)
	if r.divider != nil {
		blocks = make([]block, 2*min(runtime.GOMAXPROCS(0), maxCores))
	}
	defer func() {
		for i := range blocks {
			blocks[i].reading.Wait()
		}
	}()
	for begun, finished, more := 0, 0, true; more || finished < begun; {
		if more && begun < finished+len(blocks) {
			more, err = r.begin(&blocks[begun%len(blocks)], begun, jobs)
			begun++
		} else {
			err = r.finish(&blocks[finished%len(blocks)])
			finished++
		}
		if err = cmp.Or(err, context.Cause(r.ctx)); err != nil {
			return err
		}
	}
	return r.checkDigest()
}

// begin has a block read, and reports whether more may follow.
func (r *records) begin(b *block, number int, jobs []job) (more bool, err error) {
	b.file, b.number, b.before, b.workers = r.file, number, r.file.recordsBefore(number), b.workers[:0]
	if r.divider != nil {
		if b.open, more, err = r.divider.Take(&b.text, r.blockBytes); err != nil {
			return false, err
		}
	}
	for _, job := range jobs {
		w, err := job(b)
		if err != nil {
			return false, err
		}
		b.workers = append(b.workers, w)
	}
	if r.divider == nil {
		return b.read(r.Reader, r.blockBytes, b.workers...)
	}
	b.reading.Go(func() { b.err = b.readPiece() })
	return more, nil
}

// readPiece reads a block that was divided off: as a grid where that will do, and otherwise record by record.
func (b *block) readPiece() error {
	workers := b.workers
	b.reader = b.open()
	isGrid := b.grid.Read(b.reader)
	b.records = int64(len(b.grid.Rows))
	if isGrid && (b.file.end == 0 || b.before+b.records < b.file.end) {
		workers = slices.DeleteFunc(slices.Clone(workers), func(w worker) bool { return w.visitAll(&b.grid) })
	}
	if len(workers) == 0 {
		return nil
	}
	b.reader = b.open()
	_, err := b.read(b.reader, math.MaxInt, workers...)
	return err
}

// read has workers visit about so many bytes of records, and reports whether more may follow.
func (b *block) read(reader format.Reader, size int, workers ...worker) (more bool, _ error) {
	count, end := int64(0), b.file.end
	defer func() {
		b.records = count
		for _, w := range workers {
			w.done()
		}
	}()
	for size > 0 {
		record, err := reader.Next()
		if record == nil {
			return false, err
		}
		count, size = count+1, size-batchShare(record)
		if end > 0 && b.before+count >= end {
			continue
		}
		for _, w := range workers {
			if err := w.visit(record); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (r *records) finish(b *block) error {
	if b.reading.Wait(); b.err != nil {
		return b.err
	}
	if r.divider != nil {
		r.divider.Join(b.reader)
	}
	if f := r.file; b.number == len(f.blockEnds) {
		f.blockEnds = append(f.blockEnds, f.recordsBefore(b.number)+b.records)
	}
	for _, w := range b.workers {
		if err := w.finish(); err != nil {
			return err
		}
	}
	return nil
}

// recordsBefore returns 0 if the blocks before this one have yet to be read.
func (f *file) recordsBefore(block int) int64 {
	if block == 0 || block > len(f.blockEnds) {
		return 0
	}
	return f.blockEnds[block-1]
}
