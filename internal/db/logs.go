package db

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/hitherto-db/hitherto/internal/ingest/format"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// Logs is the part of an upload that one body of a collector's makes.
type Logs struct {
	upload *Upload
	body   []byte
	sender Sender
	// identity is a hash of the sender and its token. The same body from another is no retry.
	identity uint64
	// times has the rows' own, and precise is set if one of them is finer than a millisecond.
	times   span
	precise bool
	// documents counts those that have each digest, if the sender is Piecemeal.
	documents map[digest]int
	// size is that of the rows so far, in which a stream's labels or a resource count each time.
	size int64
}

// Sender is what a request says besides its body.
type Sender struct {
	// URL is where it was sent. The same body means other rows at another.
	URL string
	// The rows that name no source have the first that there is of Source, the token's, and Address.
	Source, Address string
	// Piecemeal is set for one that retries a body's documents one by one, as rsyslog does. It names its connection.
	Piecemeal string
}

// Logs starts them. It is for an upload of Collect, and at most once.
func (u *Upload) Logs(body []byte, sender Sender) *Logs {
	u.logs = &Logs{
		upload: u, body: body, sender: sender, times: noSpan, documents: map[digest]int{},
		identity: xxh3.Hash(fmt.Appendf(nil, "%q %q %q", sender.URL, sender.Address, u.options.By.Name)),
	}
	return u.logs
}

func (l *Logs) nameless() string {
	return cmp.Or(l.sender.Source, l.upload.options.Source, l.sender.Address)
}

// admit holds the next row or reject to the limits, which a small body can unpack to far more than.
func (l *Logs) admit(size int) error {
	l.size += int64(size)
	return cmp.Or(checkRows(l.upload.content.Rows+l.upload.content.Rejected+1), l.upload.db.CheckUploadSize(l.size))
}

func (l *Logs) noteTime(v schema.Value) {
	l.times.add(recency.Instant(v.Word))
	l.precise = l.precise || v.Word%time.Millisecond.Microseconds() != 0
}

// LogTable takes the rows of a protocol that has a table of its own, which the user may have made with more columns.
type LogTable struct {
	logs     *Logs
	appender *Appender
	own      *schema.Table
	// columns has the place of each of own's.
	columns []int
	row     []schema.Value
}

// Table makes t, which has a source and a time, or gives the table of its name the columns that that lacks.
func (l *Logs) Table(t *schema.Table) (*LogTable, error) {
	a, err := l.upload.Make(t)
	table := &LogTable{logs: l, appender: a, own: t, columns: make([]int, len(t.Columns))}
	for i := 0; i < len(t.Columns) && err == nil; i++ {
		table.columns[i], err = a.Column(t.Columns[i])
	}
	if errors.Is(err, ErrUnmade) {
		return nil, noRoom("%w", err) // no row could be stored, and the sender is to keep them
	} else if err != nil {
		return nil, err
	}
	table.row = make([]schema.Value, len(a.table.Columns))
	return table, nil
}

// Append adds a row of the protocol's table, whose source and time may be NULL.
func (t *LogTable) Append(row []schema.Value) error {
	size := format.SizeOf(row)
	if size > format.MaxRecordBytes { // the appender would first write it all as JSON
		longest := slices.MaxFunc(row, func(a, b schema.Value) int { return len(a.Bytes) - len(b.Bytes) })
		return t.Reject(row[t.own.Source].Bytes, longest.Bytes, format.ErrTooLong)
	}
	if err := t.logs.admit(size); err != nil {
		return err
	}
	for i, column := range t.columns {
		t.row[column] = row[i]
	}
	if source := &t.row[t.columns[t.own.Source]]; source.IsNull() {
		*source = schema.TextValue(t.logs.nameless())
	}
	if at := &t.row[t.columns[t.own.Time]]; at.IsNull() {
		*at = schema.TimeValue(t.logs.upload.vouches.received)
	} else {
		t.logs.noteTime(*at)
	}
	t.appender.decoder.FillNulls(t.row)
	return t.appender.Append(t.row, false)
}

// Reject keeps the next entry, which cannot be a row. Its source may be nil.
func (t *LogTable) Reject(source, raw []byte, cause error) error {
	if err := t.logs.admit(len(raw)); err != nil {
		return err
	}
	if t.appender.appended++; source == nil {
		source = []byte(t.logs.nameless())
	}
	return t.logs.upload.Reject(t.own.Name, string(source), t.appender.appended, raw, cause)
}
