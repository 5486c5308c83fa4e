package load

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"time"

	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const defaultBatchBytes = 8 << 20

func (l *loader) batchBytes() int { return cmp.Or(l.BatchBytes, defaultBatchBytes) }

// batchShare goes by a record as it was written, which no flag changes.
// The allowance for each column bounds a batch of short records.
func batchShare(r *format.Record) int { return shareOf(r.Raw, len(r.Fields)) }

func shareOf(raw []byte, fields int) int { return len(raw) + 4*fields + 16 }

// batch is one upload, or a block's share of one.
type batch struct {
	// rows are for the first table, in the format Batches. Parts has the rest, and counts all.
	rows []byte
	ingest.Parts
	// earlier counts the records that were passed over.
	earlier ingest.Counts
	// size adds up each record's batchShare.
	size int
	// prefix is that of the file once this is stored, and last is its last time.
	prefix prefix
	last   time.Time
}

// bytes returns its size as it is sent.
// Rows that take next to none still cost the server, and so count by their records.
func (b *batch) bytes() int { return max(len(b.rows)+b.Size(), b.size/4) }

// nextBuffer returns room for a batch's rows: that of the batch before the last.
func (l *loader) nextBuffer() []byte {
	l.buffers[0], l.buffers[1] = l.buffers[1], l.buffers[0]
	if l.buffers[0] == nil {
		l.buffers[0] = make([]byte, 0, l.batchBytes()*9/8)
	}
	return l.buffers[0]
}

// packing makes batches of what a plan leaves of a file.
type packing struct {
	*loader
	file *file
	plan
	// follow is shown the traces of all records in turn, and adds them to chain.
	follow func([]trace) error
	chain  *chain
	// emit may use a batch's rows until it has been given the next.
	emit func(*batch) error

	batch *batch
	// These are found in the records so far.
	firstRow            *firstRow
	firstTime, lastTime time.Time
}

// run does other jobs in the same pass. It emits at least one batch, which may be empty.
func (p *packing) run(r *records, others ...job) error {
	p.batch = &batch{rows: p.nextBuffer()}
	if err := r.run(append(others, p.begin)...); err != nil {
		return err
	}
	return p.emit(p.batch)
}

// packer is a packing's worker. It serves one block after another.
type packer struct {
	*packing
	block     *block
	converter *ingest.Converter
	latest    ingest.Latest

	// number is that of the last record in its file.
	number int64
	traces []trace
	out    batch
	// rows are not in out yet, and take so many bytes.
	rows     *schema.Batch
	rowBytes int
	first    *firstRow
	// dated is the first time that the converter has had in the block, and last the last.
	dated, last time.Time
	// follows is set if it knows the time before that.
	// unplaced is set if it needs to, since the clocks may repeat the hour.
	follows, unplaced bool
}

func (p *packing) begin(b *block) (_ worker, err error) {
	if len(p.idle) == 0 {
		w := &packer{latest: ingest.Latest{}, rows: schema.NewBatch(p.tables[0])}
		if w.converter, _, err = p.newConverter(); err != nil {
			return nil, err
		}
		p.idle = append(p.idle, w)
	}
	w := p.idle[len(p.idle)-1]
	p.idle, w.packing, w.block = p.idle[:len(p.idle)-1], p, b
	w.reset(b.open == nil)
	if b.open == nil && b.number > 0 {
		return w, nil // it goes on from its last block
	}
	return w, p.start(w.converter, p.file, p.file.follows)
}

func (w *packer) reset(follows bool) {
	w.out.Reset()
	w.rows.Reset()
	w.out = batch{rows: w.out.rows[:0], Parts: w.out.Parts}
	w.number, w.traces, w.rowBytes, w.first = w.block.before, w.traces[:0], 0, nil
	w.dated, w.last, w.follows, w.unplaced = time.Time{}, time.Time{}, follows, false
}

func (w *packer) visit(r *format.Record) (err error) {
	if w.unplaced {
		return nil
	}
	w.traces = append(w.traces, w.traceOf(r))
	t := &w.traces[len(w.traces)-1]
	switch w.number++; {
	case w.number <= w.stored:
		w.countEarlier(w.passOver(r))
	case w.number == w.stored+1 && w.storedBytes > 0:
		err = w.add(w.restOf(r), t)
	default:
		err = w.add(r, t)
	}
	if err != nil || w.block.open != nil {
		return err
	}
	err, w.traces = w.follow(w.traces), w.traces[:0]
	return err
}

func (w *packer) visitAll(g *format.Grid) bool {
	isNew := w.number > w.stored || w.number == w.stored && w.storedBytes == 0
	ok := isNew && w.converter.Rows(g, w.rows)
	if ok {
		w.dated, w.last = w.converter.TimeSpan(w.rows)
	}
	if !ok || w.Times.NearChange(w.dated) {
		w.reset(false)
		return false
	}
	w.traces = appendTraces(w.traces, g)
	row := format.Row{Values: make([]schema.Value, len(w.tables[0].Columns))}
	for i := range w.traces {
		w.rows.Row(i, row.Values)
		w.traces[i].telling = true
		w.count(&row, &w.traces[i])
		w.out.size += shareOf(w.traces[i].raw, len(g.Names))
	}
	w.done()
	return true
}

// noteTime follows the decoding of a record.
func (w *packer) noteTime() {
	if !w.dated.IsZero() {
		return
	}
	w.dated = w.converter.LastTime()
	w.unplaced = !w.follows && !w.dated.IsZero() && w.Times.NearChange(w.dated)
}

func (w *packer) add(r *format.Record, t *trace) error {
	row, problem := w.converter.Row(r, &w.out.Parts)
	w.noteTime()
	w.out.size += batchShare(r)
	t.telling = w.Dialect == nil || problem == nil && !row.Undated && !w.dated.IsZero()
	switch {
	case w.unplaced:
		return nil
	case problem != nil && !w.Quarantine:
		return problem
	case problem != nil:
		t.problem, t.rejected = problem, true
		w.converter.Reject(r, problem, &w.out.Parts)
		return nil
	}
	t.problem, t.unparsed = row.Misfit, r.Problem != nil
	w.count(row, t)
	w.rows.Append(row.Values, row.Delete)
	if w.rowBytes += format.SizeOf(row.Values); w.rowBytes >= format.BatchBytes {
		w.done()
	}
	return nil
}

func (w *packer) count(row *format.Row, t *trace) {
	table := w.tables[0]
	if t.key = hashKey(table, row.Values); table.Time != schema.None {
		t.time = row.Values[table.Time].Word
	}
	if w.first == nil && row.Misfit == nil {
		w.first = w.newFirstRow(w.file, row)
	}
	w.latest.Add(table, row, w.began)
	w.out.Read++
	w.out.Stored++
}

// done encodes the rows so far.
func (w *packer) done() {
	if w.rows.Len() > 0 {
		w.out.rows = format.AppendBatch(w.out.rows, w.rows)
	}
	w.rows.Reset()
	w.rowBytes = 0
}

// passOver decodes a record that is stored, since the next may need its time.
// It reports whether it fits the table as it is.
func (w *packer) passOver(r *format.Record) bool {
	var problem *format.RowError
	if w.replay {
		_, problem = w.converter.Row(r, &w.out.Parts)
		w.out.size += batchShare(r)
	} else {
		_, problem = w.converter.Decode(r)
	}
	w.noteTime()
	return problem == nil && r.Problem == nil
}

func (w *packer) countEarlier(fits bool) {
	if w.out.earlier.Read++; fits {
		w.out.earlier.Stored++
	} else {
		w.out.earlier.Rejected++
	}
}

var errContinued = errors.New("these lines go on from a record that is stored")

// restOf returns what to store of a record that has become longer:
// the lines that it has gained, or all of it if its last line has.
func (w *packer) restOf(r *format.Record) *format.Record {
	if w.tables[0].Keyed() || w.file.past.grownLine > 0 {
		return r
	}
	w.passOver(r)
	stored, rest := r.Raw[:w.storedBytes+1], r.Raw[w.storedBytes+1:]
	line := r.Line + int64(bytes.Count(stored, []byte("\n")))
	return &format.Record{Line: line, Offset: format.NoOffset, Raw: rest, Problem: errContinued}
}

// repeat does the block again, now that the time before it is known.
func (w *packer) repeat() error {
	w.reset(true)
	if err := w.start(w.converter, w.file, w.lastTime); err != nil {
		return err
	}
	_, err := w.block.read(w.block.open(), math.MaxInt, w)
	return err
}

func (w *packer) finish() error {
	if w.unplaced {
		if err := w.repeat(); err != nil {
			return err
		}
	}
	if err := w.follow(w.traces); err != nil {
		return err
	}
	p := w.packing
	p.firstRow, p.firstTime = cmp.Or(p.firstRow, w.first), cmp.Or(p.firstTime, w.dated)
	p.lastTime, p.idle = cmp.Or(w.last, w.converter.LastTime(), p.lastTime), append(p.idle, w)
	return p.take(&w.out)
}

// take adds a block's share to the batch, or to the next if that is full.
func (p *packing) take(share *batch) error {
	if p.batch.bytes() >= p.batchBytes() && share.size > 0 {
		if err := p.emit(p.batch); err != nil {
			return err
		}
		p.batch = &batch{rows: p.nextBuffer()}
	}
	b := p.batch
	b.Append(&share.Parts)
	b.earlier.Add(share.earlier)
	b.rows, b.size = append(b.rows, share.rows...), b.size+share.size
	b.prefix, b.last = p.chain.prefix, p.lastTime
	return nil
}
