package load

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/format"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/terminal"
)

const (
	// A load that is resumed must cut the same batches, so changing this needs a new name for the streams.
	defaultBatchBytes = 8 << 20
	maxAttempts       = 30
)

// batch is one upload.
type batch struct {
	ingest.Parts
	number   int64
	rawBytes int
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
	return l.streamFor(f.digest, fmt.Sprintf("%q", l.Settings(f.name)))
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
				l.totals.Earlier += b.Read
			} else if err := l.sendBatch(ctx, stream, b); err != nil {
				return fmt.Errorf("%w\n%s", err, l.resumeAdvice())
			}
			l.totals.Read += b.Read
			l.totals.Stored += b.Stored
			l.totals.Rejected += b.Rejected
		}
		return nil
	})
	return group.Wait()
}

// sendBatch settles a batch only now that those before it are stored, and never one that an earlier load stored.
func (l *loader) sendBatch(ctx context.Context, stream string, b *batch) error {
	if err := l.converter.Settle(ctx, &b.Parts); err != nil {
		return err
	}
	return l.upload(ctx, stream, b.number, b.List)
}

// cutBatches ends batches by the size of the records as they were written, which no flag changes.
// It uses a batch's memory again once emit has taken the next.
func (l *loader) cutBatches(f *file, r *records, emit func(*batch) error) error {
	if err := l.converter.Start(f.name, f.owner, l.began, f.undated); err != nil {
		return err
	}
	b, spare := &batch{number: 1}, &batch{}
	err := r.each(func(record *format.Record) error {
		if b.rawBytes >= cmp.Or(l.BatchBytes, defaultBatchBytes) {
			if err := emit(b); err != nil {
				return err
			}
			spare.Reset()
			spare.number, spare.rawBytes = b.number+1, 0
			b, spare = spare, b
		}
		// The allowance for each column bounds a batch of short records for a wide table.
		b.rawBytes += len(record.Raw) + 4*len(record.Fields) + 16
		switch problem := l.converter.Add(record, &b.Parts); {
		case problem == nil:
		case l.Quarantine:
			l.converter.Reject(record, problem, &b.Parts)
		default:
			return problem
		}
		return nil
	})
	if err != nil || b.Read == 0 {
		return err
	}
	return emit(b)
}

// upload sends parts until the server stores or refuses them.
func (l *loader) upload(ctx context.Context, stream string, number int64, parts func() []client.Part) error {
	for attempt := 1; ; attempt++ {
		u := client.Upload{Parts: parts(), Source: l.Source, KeepRecency: true, Stream: stream, Batch: number}
		_, err := l.client.Upload(ctx, u)
		delay, behind := time.Duration(0), false
		if refused, ok := errors.AsType[*client.Error](err); ok {
			// A server that is behind will catch up, however long that takes.
			delay, behind = refused.RetryAfter, refused.Status == http.StatusTooManyRequests
		} else if _, lost := errors.AsType[*url.Error](err); lost {
			delay = time.Second
		}
		if delay == 0 || attempt >= maxAttempts && !behind || ctx.Err() != nil {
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
func (l *loader) vouch(ctx context.Context, latest ingest.Latest) error {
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
		if l.tables[0].Time == schema.None {
			through = schema.TimeValue(l.began)
		}
		rows = schema.AppendJSONString(append(rows, `{"source":`...), source)
		rows = append(through.AppendJSON(append(rows, `,"through":`...)), "}\n"...)
	}
	return l.upload(ctx, stream, 1, func() []client.Part {
		return []client.Part{{Table: "_through", Format: client.NDJSON, Body: bytes.NewReader(rows)}}
	})
}
