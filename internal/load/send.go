package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

const (
	// A load that is resumed must cut the same batches, so changing this needs a new name for the streams.
	defaultBatchBytes = 8 << 20
	maxAttempts       = 30
)

// batch is one upload's rows and rejects, as NDJSON.
type batch struct {
	number        int64
	rows, rejects []byte
	totals        Totals
	rawBytes      int
}

func (l *loader) sendFiles(ctx context.Context) error {
	var notes []string
	err := l.pass(ctx, "loading", func(f *file, r *records) error {
		before := l.totals
		err := l.sendFile(ctx, f, r)
		switch earlier := l.totals.Earlier - before.Earlier; {
		case earlier == 0 || err != nil:
		case earlier == l.totals.Read-before.Read:
			notes = append(notes, f.name+" was already loaded into this table, so no row was stored twice; --again loads it anyway")
		default:
			notes = append(notes, fmt.Sprintf("%s: resumed after the %s already loaded", f.name, terminal.Count(earlier, "record")))
		}
		return err
	})
	for _, note := range notes {
		l.console.Note(note)
	}
	return err
}

func (l *loader) fileStream(f *file) string {
	return l.streamFor(f.digest, fmt.Sprintf("%q", f.settings(l.Set)))
}

// sendFile encodes each batch while the one before is on its way.
func (l *loader) sendFile(ctx context.Context, f *file, r *records) error {
	stream := l.fileStream(f)
	position, err := l.client.Stream(ctx, l.Source, stream)
	if err != nil {
		return err
	}
	batches := make(chan *batch)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		return l.cutBatches(f, r, func(b *batch) error {
			select {
			case batches <- b:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	})
	group.Go(func() error {
		for b := range batches {
			if b.number <= position.Batch {
				l.totals.Earlier += b.totals.Read
			} else if err := l.upload(ctx, stream, b.number, map[string][]byte{l.table.Name: b.rows, schema.Rejects.Name: b.rejects}); err != nil {
				return fmt.Errorf("%w\n%s", err, l.resumeAdvice())
			}
			l.totals.Read += b.totals.Read
			l.totals.Stored += b.totals.Stored
			l.totals.Rejected += b.totals.Rejected
		}
		return nil
	})
	return group.Wait()
}

// cutBatches ends batches by the size of the records as they were written, which no flag changes.
func (l *loader) cutBatches(f *file, r *records, emit func(*batch) error) error {
	decoder, err := l.decoder(f)
	if err != nil {
		return err
	}
	rows, rejects := newRowEncoder(l.table), newRowEncoder(schema.Rejects)
	b := &batch{number: 1}
	err = r.each(func(record *format.Record) error {
		if b.rawBytes >= cmp.Or(l.BatchBytes, defaultBatchBytes) {
			if err := emit(b); err != nil {
				return err
			}
			b = &batch{number: b.number + 1, rows: make([]byte, 0, len(b.rows)*9/8)}
		}
		b.totals.Read++
		// The allowance for each column bounds a batch of short records for a wide table.
		b.rawBytes += len(record.Raw) + 4*len(record.Fields) + 16
		switch row, problem := decoder.Decode(record); {
		case problem == nil:
			b.totals.Stored++
			b.rows = rows.append(b.rows, row)
		case l.Quarantine:
			b.totals.Rejected++
			b.rejects = rejects.append(b.rejects, &format.Row{Values: format.RejectRow(l.began, l.Source, l.table.Name, f.name, record, problem)})
		default:
			return problem
		}
		return nil
	})
	if err != nil || b.totals.Read == 0 {
		return err
	}
	return emit(b)
}

// rowEncoder holds `,"name":` for each column.
type rowEncoder [][]byte

func newRowEncoder(t *schema.Table) rowEncoder {
	e := make(rowEncoder, len(t.Columns))
	for i, c := range t.Columns {
		e[i] = append(schema.AppendJSONString([]byte{','}, c.Name), ':')
	}
	return e
}

func (e rowEncoder) append(dst []byte, row *format.Row) []byte {
	start := len(dst)
	if row.Delete {
		dst = append(dst, `,"_op":"delete"`...)
	}
	for i, v := range row.Values {
		if !v.IsNull() || i == 0 {
			dst = v.AppendJSON(append(dst, e[i]...))
		}
	}
	dst[start] = '{'
	return append(dst, "}\n"...)
}

// upload sends NDJSON parts, by table, until the server stores or refuses them.
func (l *loader) upload(ctx context.Context, stream string, number int64, parts map[string][]byte) error {
	for attempt := 1; ; attempt++ {
		u := client.Upload{Source: l.Source, KeepRecency: true, Stream: stream, Batch: number}
		for _, table := range slices.Sorted(maps.Keys(parts)) {
			if len(parts[table]) > 0 {
				u.Parts = append(u.Parts, client.Part{Table: table, Format: client.NDJSON, Body: bytes.NewReader(parts[table])})
			}
		}
		_, err := l.client.Upload(ctx, u)
		var delay time.Duration
		if refused, ok := errors.AsType[*client.Error](err); ok {
			delay = refused.RetryAfter
		} else if _, lost := errors.AsType[*url.Error](err); lost {
			delay = time.Second
		}
		if delay == 0 || attempt == maxAttempts || ctx.Err() != nil {
			return err
		}
		if attempt == 1 {
			l.console.Note(fmt.Sprintf("%v; trying again", err))
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// vouch sends the last batch, which moves the recency of the sources. Rows need not
// be in time order, within a file or among files, so no earlier batch could.
func (l *loader) vouch(ctx context.Context, latest latestTimes) error {
	var files []string
	for _, f := range l.files {
		files = append(files, l.fileStream(f))
	}
	stream := l.streamFor(files...)
	position, err := l.client.Stream(ctx, l.Source, stream)
	if err != nil || position.Batch > 0 || len(latest) == 0 {
		return err
	}
	var rows []byte
	for _, source := range slices.Sorted(maps.Keys(latest)) {
		through := *latest[source]
		if l.table.Time == schema.None {
			through = schema.TimeValue(l.began)
		}
		rows = schema.AppendJSONString(append(rows, `{"source":`...), source)
		rows = append(through.AppendJSON(append(rows, `,"through":`...)), "}\n"...)
	}
	return l.upload(ctx, stream, 1, map[string][]byte{"_through": rows})
}
