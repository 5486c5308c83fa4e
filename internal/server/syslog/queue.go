package syslog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/semaphore"

	"github.com/hitherto-db/hitherto/internal/base/bell"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/ingest"
	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/ingest/logs"
	"github.com/hitherto-db/hitherto/internal/schema"
)

const (
	// A batch is stored once it has batchBytes, or is as old as linger. The next can fill meanwhile.
	batchBytes = 4 << 20
	linger     = 200 * time.Millisecond
	// messageBytes is what a message takes beside its text.
	messageBytes = 128
	// unnamed is the source of a message that names no machine, until the sender's address takes its place.
	unnamed = "localhost"
)

type message struct {
	logs.Frame
	peer     string
	received time.Time
}

func (m message) size() int64 { return int64(cap(m.Text) + messageBytes) }

// queue has the messages of all connections on their way into uploads.
type queue struct {
	messages chan message
	room     *semaphore.Weighted
}

func newQueue() *queue {
	return &queue{make(chan message, batchBytes/messageBytes), semaphore.NewWeighted(2 * batchBytes)}
}

// add waits for room.
func (q *queue) add(ctx context.Context, m message) error {
	if err := q.room.Acquire(ctx, m.size()); err != nil {
		return err
	}
	select {
	case q.messages <- m:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// next returns a batch, which is empty once the queue is closed and drained.
func (q *queue) next() (batch []message, size int64) {
	var due <-chan time.Time
	for size < batchBytes {
		select {
		case m, open := <-q.messages:
			if !open {
				return batch, size
			}
			if batch, size = append(batch, m), size+m.size(); due == nil {
				due = time.After(linger)
			}
		case <-due:
			return batch, size
		}
	}
	return batch, size
}

// store commits batches until the queue is closed. It tries each again until ctx ends.
func (q *queue) store(ctx context.Context, database *db.DB, log *slog.Logger) error {
	// Numbers keep a batch from being stored twice, if a cluster's reply to its commit is lost.
	options := db.UploadOptions{Stream: "syslog-" + rand.Text(), Quarantine: true}
	for batch, size := q.next(); batch != nil; batch, size = q.next() {
		options.Batch++
		for delay := linger; ; delay = min(2*delay, 5*time.Second) {
			_, err := database.Collect(ctx, options, func(u *db.Upload) error { return fill(u, batch) })
			if err == nil {
				break
			}
			if delay == linger {
				log.Warn("syslog cannot be stored for now, so its senders are held up", "error", err)
			}
			if bell.Sleep(ctx, delay) != nil {
				return fmt.Errorf("at least %d messages of syslog were not stored: %w", len(batch)+len(q.messages), err)
			}
		}
		q.room.Release(size)
	}
	return nil
}

func fill(u *db.Upload, batch []message) error {
	dialect, err := logs.New("syslog", "", "")
	if err != nil {
		return err
	}
	options := ingest.Options{
		Dialect: dialect, SourceColumn: logs.HostColumn, Host: unnamed, Times: format.Times{Zone: time.Local},
	}
	a, err := u.Make(dialect.Table(dialect.TableName()))
	if err != nil {
		return err
	}
	t, parse := a.Definition(), dialect.Parser()
	rows, err := ingest.NewConverter(options, []*schema.Table{t}, nil)
	if err != nil {
		return fmt.Errorf("table %s: %w", t.Name, err)
	}
	// The time of arrival gives a message its year.
	var started time.Time
	for _, m := range batch {
		if !utf8.Valid(m.Text) {
			m.Text = bytes.ToValidUTF8(m.Text, []byte("\ufffd"))
		}
		record := parse(m.Text)
		if m.received.Sub(started) > time.Minute {
			started = m.received
			if err := rows.Start(ingest.File{Read: m.received, Written: m.received}); err != nil {
				return err
			}
		}
		if err := appendTo(u, a, rows, record, m); err != nil {
			return err
		}
	}
	return nil
}

func field(r *format.Record, name string) []byte {
	for _, f := range r.Fields {
		if string(f.Name) == name {
			return f.Text
		}
	}
	return nil
}

func appendTo(u *db.Upload, a *db.Appender, rows *ingest.Converter, record *format.Record, m message) error {
	t, cause := a.Definition(), cmp.Or(m.Problem, record.Problem)
	if cause == nil {
		row, problem := rows.Decode(record)
		if problem == nil {
			if string(row.Values[t.Source].Bytes) == unnamed {
				row.Values[t.Source] = schema.TextValue(m.peer)
			}
			if row.Undated && t.Time != schema.None { // it has that of the last message, which may be another's
				row.Values[t.Time] = schema.TimeValue(m.received)
			}
			return a.Append(row.Values, false)
		}
		cause = problem.Cause
	}
	return u.Reject(t.Name, string(field(record, logs.HostColumn)), 0, m.Text, fmt.Errorf("from %s: %w", m.peer, cause))
}
