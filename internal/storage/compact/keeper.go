package compact

import (
	"context"
	"math"
	"slices"
	"sync"

	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/storage/manifest"
	"github.com/hitherto-db/hitherto/internal/storage/tablefile"
)

// Keeper writes the rows that one job leaves out to files of the table's history. A nil one keeps nothing.
//
// So the history costs by the rows that are replaced, deleted or expired. To keep the replaced files instead would
// cost a whole table for each fold.
type Keeper struct {
	worker Worker
	gone   *schema.Table
	until  schema.Seq
	write  func(Stream) ([]tablefile.File, error)

	mu    sync.Mutex
	rows  *schema.Batch
	files []tablefile.File
	err   error
}

// goneTable is the definition of a table's Gone files. Its own column comes first, since the table may gain more.
func goneTable(t *schema.Table) *schema.Table {
	gone := schema.NewTable(t.Name, schema.Column{Name: "_gone\tat", Type: schema.BigInt})
	gone.ID = t.ID
	for _, c := range withoutPaths(t).Columns {
		if c.Initial != nil {
			c.Initial = &schema.Value{Type: c.Type, Word: c.Initial.Word, Bytes: c.Initial.Bytes}
		}
		gone.Columns = append(gone.Columns, c)
	}
	return gone
}

// clockTable is that of the Clock files.
var clockTable = &schema.Table{
	ID: schema.Streams.ID, Name: "clock", Source: schema.None, Time: 0, Order: schema.Order{schema.SeqColumn, 0},
	Columns: []schema.Column{{Name: "time", Type: schema.Timestamp, NotNull: true}},
}

// NewKeeper returns one for a job whose step ends with an upload.
func (w Worker) NewKeeper(ctx context.Context, t *schema.Table, until schema.Seq) *Keeper {
	k := &Keeper{worker: w, gone: goneTable(t), until: until}
	k.write = func(rows Stream) ([]tablefile.File, error) {
		return w.writePast(ctx, k.gone, rows, tablefile.Past{Kind: tablefile.Gone, Until: until})
	}
	return k
}

func (w Worker) writePast(
	ctx context.Context, as *schema.Table, rows Stream, past tablefile.Past,
) ([]tablefile.File, error) {
	files, err := w.write(ctx, as, rows, math.MaxInt64)
	for i := range files {
		files[i].Traits.Past = &past
	}
	return files, err
}

// replaced keeps row i of a, which row j of b replaces. No snapshot has had it if one upload wrote both.
func (k *Keeper) replaced(a *schema.Batch, i int, b *schema.Batch, j int) {
	if k != nil && a.Seqs().Words[i] != b.Seqs().Words[j] {
		k.keep(a, i)
	}
}

func (k *Keeper) keep(b *schema.Batch, i int) {
	if k != nil {
		k.Add(b, i, k.until)
	}
}

// Add keeps row i of b, which no snapshot has from an upload on.
func (k *Keeper) Add(b *schema.Batch, i int, until schema.Seq) {
	if k == nil {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.rows == nil {
		k.rows = schema.NewBatch(k.gone)
	}
	k.rows.Vectors[0].Append(schema.IntValue(int64(until)))
	for column := range b.Vectors {
		to := &k.rows.Vectors[1+column]
		if k.gone.ID == schema.Streams.ID && recency.OnlyForSenders(b, i, column) {
			to.Append(schema.Value{})
		} else {
			to.AppendRange(&b.Vectors[column], i, i+1)
		}
	}
	if k.rows.Len()%16 == 0 && int64(k.rows.Size()) >= k.worker.FileBytes/4 {
		k.flush()
	}
}

func (k *Keeper) flush() {
	if k.err == nil {
		var files []tablefile.File
		files, k.err = k.write(k.worker.sortInMemory(k.gone, k.rows))
		k.files = append(k.files, files...)
	}
	k.rows.Reset()
}

// Finish returns the files. If it fails, the caller must remove those that the worker Wrote.
func (k *Keeper) Finish() ([]tablefile.File, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.rows != nil {
		k.flush()
	}
	return k.files, k.err
}

// WriteClock returns a file of ticks that ascend by their seqs.
func (w Worker) WriteClock(ctx context.Context, ticks []manifest.Tick) ([]tablefile.File, error) {
	b := schema.NewBatch(clockTable)
	for i, tick := range ticks {
		b.Append([]schema.Value{{Type: schema.Timestamp, Word: tick.Time}}, false)
		b.Seqs().Words[i] = int64(tick.Seq)
	}
	return w.writePast(ctx, clockTable, Once(b), tablefile.Past{Kind: tablefile.Clock, Until: ticks[len(ticks)-1].Seq})
}

// ReadClock shows each tick of a Clock file.
func (w Worker) ReadClock(f tablefile.File, visit func(manifest.Tick)) error {
	for b, err := range ReadFiles(w.Files, clockTable, f) {
		if err != nil {
			return err
		}
		for i, seq := range b.Seqs().Words {
			visit(manifest.Tick{Seq: schema.Seq(seq), Time: b.Vectors[0].Words[i]})
		}
	}
	return nil
}

// Gather makes one file of several of a table's history, which are of one kind.
func (w Worker) Gather(ctx context.Context, t *schema.Table, files []tablefile.File) ([]tablefile.File, error) {
	past, as := *files[0].Traits.Past, goneTable(t)
	if past.Kind == tablefile.Clock {
		as = clockTable
	}
	var streams []Stream
	for _, f := range slices.Backward(files) {
		past.Until, past.Ended = max(past.Until, f.Traits.Past.Until), max(past.Ended, f.Traits.Past.Ended)
		streams = append(streams, ReadFiles(w.Files, as, f))
	}
	return w.writePast(ctx, as, w.merge(as, streams...), past)
}
